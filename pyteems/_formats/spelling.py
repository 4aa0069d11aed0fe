"""Short strings that people copy: a prefix with a version, then base32 of bytes and their CRC."""

import base64
import re
import zlib

from pyteems._errors import InputError

_VERSION = "1"
_CHECK_BYTES = 4


def spell(prefix: str, data: bytes) -> str:
    checked = data + zlib.crc32(data).to_bytes(_CHECK_BYTES, "little")
    return prefix + _VERSION + base64.b32encode(checked).decode().rstrip("=").lower()


def unspell(prefix: str, text: str, size: int, what: str) -> bytes:
    """Reverses `spell`, whatever letter case and line breaks the string picked up on its way."""
    text = "".join(text.split()).strip("\ufeff\"'<>").lower()
    if re.match(prefix + "[2-9]", text):
        raise InputError(f"this {what} is from a newer version of pyteems; upgrade to use it")
    start = prefix + _VERSION
    if not text.startswith(start):
        raise InputError(f"this is not an {what}: those start with {start!r}")
    length = len(spell(prefix, bytes(size)))
    if len(text) != length:
        raise InputError(f"mistyped {what}: it has {len(text)} characters instead of {length}")
    digits = text.removeprefix(start)
    if stray := re.search("[^a-z2-7]", digits):
        raise InputError(f"mistyped {what}: it cannot contain {stray.group()!r}")
    data = base64.b32decode(digits.upper() + "=" * (-len(digits) % 8))[:size]
    if spell(prefix, data) != text:
        raise InputError(f"mistyped {what}: its checksum does not match")
    return data
