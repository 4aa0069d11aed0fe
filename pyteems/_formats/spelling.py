"""Short strings that people copy: a prefix with a version, then base32 of bytes and their CRC."""

import base64
import re
import unicodedata
import zlib

from pyteems._errors import InputError

_CHECK_BYTES = 4
_GAP = r"[\W_]*"  # Line breaks, a mail's quoting, hyphens and invisible characters.


def spell(prefix: str, data: bytes, version: int = 1, covered: bytes = b"") -> str:
    """The checksum also holds for `covered`, which the caller writes beside the string."""
    checked = data + zlib.crc32(data + covered).to_bytes(_CHECK_BYTES, "little")
    return prefix + str(version) + base64.b32encode(checked).decode().rstrip("=").lower()


def unspell(
    prefix: str, text: str, size: int, what: str, version: int = 1, covered: bytes = b""
) -> bytes:
    """Reverses `spell`, whatever a chat or a mail put around the string and into it.

    The checksum, not the surroundings, says whether it is whole.
    """
    text = unicodedata.normalize("NFKC", text).lower()
    start, length = f"{prefix}{version}", len(spell(prefix, bytes(size)))
    spread = _GAP.join(start) + rf"(?:{_GAP}[a-z2-7]){{{length - len(start)}}}(?![a-z0-9])"
    candidates = {re.sub(_GAP, "", each) for each in re.findall(f"(?=({spread}))", text)}
    found = []
    for candidate in candidates:
        digits = candidate.removeprefix(start).upper()
        data = base64.b32decode(digits + "=" * (-len(digits) % 8))[:size]
        if spell(prefix, data, version, covered) == candidate:
            found.append(data)
    if len(found) > 1:
        raise InputError(f"this text holds more than one {what}; give just one")
    if not found:
        raise InputError(_fault(prefix, version, re.sub(_GAP, "", text), length, what))
    return found[0]


def version_in(prefix: str, text: str) -> int:
    """Of the first such string in a text, or 0."""
    found = re.search(
        prefix + "([1-9])", re.sub(_GAP, "", unicodedata.normalize("NFKC", text).lower())
    )
    return int(found[1]) if found else 0


def _fault(prefix: str, version: int, letters: str, length: int, what: str) -> str:
    start = f"{prefix}{version}"
    _, started, digits = letters.partition(start)
    if not started and version_in(prefix, letters) > version:
        return f"this {what} is from a newer version of pyteems; upgrade to use it"
    if not started:
        return (
            f"this is not {'an' if what[0] in 'aeiou' else 'a'} {what}: those start with {start!r}"
        )
    if len(start + digits) != length:
        return f"mistyped {what}: it has {len(start + digits)} characters instead of {length}"
    if stray := re.search("[^a-z2-7]", digits):
        return f"mistyped {what}: it cannot contain {stray.group()!r}"
    return f"mistyped {what}: its checksum does not match"
