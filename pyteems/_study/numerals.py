"""Numbers as spreadsheets write them: with a decimal point or comma, and grouped thousands."""

import re
from collections.abc import Collection
from decimal import Decimal

_OTHER_MARK = {".": ",", ",": "."}
_GROUP = {mark: rf"[{other}\s'\u2019]" for mark, other in _OTHER_MARK.items()}
_NUMBER = {
    mark: re.compile(
        rf"\+?([1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d*)(?:[{mark}](\d*))?([eE][-+]?\d{{1,2}})?"
    )
    for mark, group in _GROUP.items()
}


class AmbiguousNumberError(ValueError):
    def __init__(self, text: str) -> None:
        self.text = text
        super().__init__(f"could be {read_number(text, '.')} or {read_number(text, ',')}")


def read_number(text: str, mark: str) -> Decimal | None:
    """A number of at least 0 with this decimal mark."""
    match = _NUMBER[mark].fullmatch(text)
    if not match or not (match[1] or match[2]):
        return None
    return Decimal(f"{re.sub(_GROUP[mark], '', match[1])}.{match[2] or ''}{match[3] or ''}")


def decimal_mark(wholes: Collection[str], reals: Collection[str], commas_delimit: bool) -> str:
    """One mark holds for a whole file: the one under which more of its values make sense."""
    texts = [*wholes, *reals]
    readings = {
        mark: [_whole(text, mark) for text in wholes] + [read_number(text, mark) for text in reals]
        for mark in _OTHER_MARK
    }
    valid = {mark: len(texts) - values.count(None) for mark, values in readings.items()}
    mark = "," if valid[","] > valid["."] else "."
    other = _OTHER_MARK[mark]
    pairs = list(zip(texts, readings[mark], readings[other], strict=True))
    doubtful = [text for text, ours, theirs in pairs if ours and theirs and ours != theirs]
    if valid[mark] != valid[other] or commas_delimit:
        # Decimal points elsewhere do not settle 1,455, which another hand may have added.
        grouped = any(other in text and ours and not theirs for text, ours, theirs in pairs)
        doubtful = [] if grouped else [text for text in doubtful if other in text]
    if doubtful:
        raise AmbiguousNumberError(doubtful[0])
    return mark


def _whole(text: str, mark: str) -> Decimal | None:
    number = read_number(text, mark)
    return number if number is not None and number == number.to_integral_value() else None
