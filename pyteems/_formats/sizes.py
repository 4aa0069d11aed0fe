"""Amounts of bytes as people write them."""

import re
from decimal import Decimal

from pyteems._errors import InputError

_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,9})?) ?(?:([kmgt])(i?b|i)?|b|bytes)?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """As in `dd`: MB is 1000 × 1000, and M and MiB are 1024 × 1024."""
    if not (match := _SIZE.fullmatch(text.strip())) or ("." in text and not match[2]):
        raise InputError(f"{text!r} is no size; write one such as 500MB, 1.5GiB or 4096")
    base = 1000 if (match[3] or "").lower() == "b" else 1024
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return int(Decimal(match[1]) * base**power)
