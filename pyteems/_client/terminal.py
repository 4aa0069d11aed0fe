"""Fits Textual to the user's terminal and keeps its settings out. Call it before the import."""

import codecs
import io
import os
import sys
from functools import partial

from pyteems._errors import InputError

# Textual's other variables log every key, press keys, save screenshots or load a driver.
_HARMLESS = ("TEXTUAL_ANIMATIONS", "TEXTUAL_DISABLE_KITTY_KEY", "TEXTUAL_THEME")
_STALE_SIZES = ("COLUMNS", "LINES")  # They would outrank the terminal's own size.


def prepare_terminal() -> None:
    screen = sys.__stderr__  # Where Textual draws.
    if not (os.isatty(0) and isinstance(screen, io.TextIOWrapper) and screen.isatty()):
        raise InputError(
            "chat needs a terminal on standard input and standard error; "
            "in a script, use send, sync and inbox"
        )
    for name in list(os.environ):
        if name in _STALE_SIZES or (name.startswith("TEXTUAL") and name not in _HARMLESS):
            del os.environ[name]

    from textual.drivers import linux_driver

    # It would read strict UTF-8 in every locale, and end at the first other byte.
    decoder = partial(codecs.getincrementaldecoder(screen.encoding), errors="replace")
    vars(linux_driver)["getincrementaldecoder"] = lambda _: decoder
    codecs.register_error("teems-cells", _same_cells)
    screen.reconfigure(errors="teems-cells")


def _same_cells(error: UnicodeError) -> tuple[str, int]:
    """ASCII in place of what the terminal lacks, and as wide, so that nothing else moves."""
    from rich.cells import cell_len

    assert isinstance(error, UnicodeEncodeError)
    sign = error.object[error.start]
    is_frame = "\u2500" <= sign <= "\u259f"
    stand_in = {"─": "-", "│": "|"}.get(sign, "+") if is_frame else "?" * cell_len(sign)
    return stand_in, error.start + 1
