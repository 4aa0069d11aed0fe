"""JSON values, one after another: one on each line, or each indented over several."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from pyteems._errors import InputError
from pyteems._formats.events import MOST_BODY_BYTES

_MOST_CHARACTERS = 8 * MOST_BODY_BYTES  # With its indentation.
_BETWEEN = re.compile(r"[\s\ufeff]*")


def read_events(readline: Callable[[int], str]) -> Iterator[tuple[int, Any]]:
    """Yields each as soon as it is whole, with the line on which it starts."""
    decoder, lines, size, first = json.JSONDecoder(), list[str](), 0, 1
    while True:
        line = readline(_MOST_CHARACTERS + 1)
        lines.append(line)
        if (size := size + len(line)) > _MOST_CHARACTERS:
            raise InputError(f"line {first}: an event has at most {MOST_BODY_BYTES:,} bytes")
        # Trying after every line of an indented value would take quadratic time.
        if line and len(lines) > 1 and line[0] not in "{}[]":
            continue
        text, at = "".join(lines), 0
        while (start := _skip(text, at)) < len(text):
            first += text.count("\n", at, start)
            try:
                value, at = decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                if line and _skip(text, error.pos) == len(text):
                    lines, size = [text[start:]], len(text) - start
                    break
                raise InputError(_fault(text, start, first, error)) from None
            except (ValueError, RecursionError):
                raise InputError(
                    f"line {first}: it nests too deeply, or a number is too long"
                ) from None
            yield first, value
            first += text.count("\n", start, at)
        else:
            first += text.count("\n", at)
            lines, size = [], 0
        if not line:
            return


def _skip(text: str, at: int) -> int:
    found = _BETWEEN.match(text, at)
    return found.end() if found else at


def _fault(text: str, start: int, first: int, error: json.JSONDecodeError) -> str:
    line = first + text.count("\n", start, min(error.pos, len(text.rstrip())))
    hint = "; JSON has its text in straight double quotes" * bool(
        re.match(r"['“”\u2018\w]", text[error.pos :])
    )
    return f"line {line} is not JSON: {error.msg.lower().removesuffix(' at')}{hint}"
