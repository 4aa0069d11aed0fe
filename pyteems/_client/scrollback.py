"""The chat's view of one conversation, which reaches further back as the user scrolls up."""

from collections.abc import Callable, Iterator

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from pyteems._client import wording
from pyteems._client.records import Letter

_PAGE_LETTERS = 200
_STATE_STYLES = {"queued": "yellow", "committed": "cyan", "delivered": "green"}


class Scrollback(VerticalScroll, can_focus=False):
    _depth = _drawn_depth = _PAGE_LETTERS
    _shown: list[Letter] | str = ""
    _height_before = 0  # While earlier letters wait to be laid out.

    def compose(self) -> ComposeResult:
        yield Static(id="page")

    def restart(self) -> None:
        """Shows the newest letters, and follows new ones until the user scrolls back."""
        self._depth, self._shown, self._height_before = _PAGE_LETTERS, "", 0
        self.anchor()

    def turn_page(self, step: int) -> None:
        if step < 0 and not self.max_scroll_y:
            self._depth += _PAGE_LETTERS
        self.scroll_relative(y=step * self.size.height, animate=False, immediate=True)

    def show_text(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            self.query_one(Static).update(Text(text))

    def show_letters(self, last: Callable[[int], list[Letter]]) -> None:
        """`last` gives so many of the newest letters. One more is read to learn if there is one."""
        at_top = self.scroll_y == 0 < self.max_scroll_y and not self._height_before
        if at_top and isinstance(self._shown, list) and len(self._shown) > self._depth:
            self._depth += _PAGE_LETTERS
            self._height_before = self.virtual_size.height
        letters = last(self._depth + 1)
        if (letters, self._depth) != (self._shown, self._drawn_depth):
            self._shown, self._drawn_depth = letters, self._depth
            more = [Text("Scroll up for earlier letters", "dim")] * (len(letters) > self._depth)
            self.query_one(Static).update(
                Text("\n").join([*more, *_lines(letters[-self._depth :])])
            )

    def watch_virtual_size(self) -> None:
        """Keeps the place when earlier letters appear above it."""
        if self._height_before:
            grown, self._height_before = self.virtual_size.height - self._height_before, 0
            self.scroll_relative(y=grown, animate=False, immediate=True)


def _lines(letters: list[Letter]) -> Iterator[Text]:
    day = None
    for letter in letters:
        time, received = letter.time.astimezone(), letter.state == "received"
        if day != (day := time.date()):
            yield Text(str(day), "dim underline")
        line = Text.assemble(
            (f"{time:%H:%M} ", "dim"),
            (f"{letter.contact} ", "bold magenta") if received else ("you ", "bold blue"),
            wording.content(letter),
        )
        if not received:
            line.append(f"  {letter.state}", f"italic {_STATE_STYLES[letter.state]}")
        yield line
