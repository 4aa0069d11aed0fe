"""A signed enclave, and what it says of itself."""

import hashlib
import struct
from dataclasses import dataclass

from pyteems._errors import TeemsError
from pyteems._sgx.ladder import BUILT, SizeClass

# SIGSTRUCT, from Intel's Software Developer's Manual: its fixed start, and some of its fields.
_SIGSTRUCT_START = bytes.fromhex("06000000e10000000000010000000000")
_SIGSTRUCT = struct.Struct("<128x 384s 416x Q 8x Q 8x 32s")
DEBUG_FLAG = 2

_ELF_SEGMENT_TABLE = struct.Struct("<32x Q 14x H H")
_ELF_SEGMENT = struct.Struct("<4x I 24x Q")
_EXECUTABLE = 1


@dataclass(frozen=True)
class Image:
    measurement: str  # MRENCLAVE
    signer: str  # MRSIGNER
    debuggable: bool
    code_bytes: int


def signed_image(backend: str, size: SizeClass) -> bytes:
    """The file that Intel's signer wrote. The classes share all of it but one section."""
    try:
        image = (BUILT / f"{backend}-image.so").read_bytes()
        signature = size.signature_path(backend).read_bytes()
    except OSError as error:
        raise TeemsError(f"cannot read {error.filename}: {error.strerror}") from None
    start, section = int.from_bytes(signature[:8], "little"), signature[8:]
    return image[:start] + section + image[start + len(section) :]


def read_image(backend: str, size: SizeClass) -> Image:
    data = signed_image(backend, size)
    try:
        start = data.index(_SIGSTRUCT_START)
        modulus, flags, enforced, measurement = _SIGSTRUCT.unpack_from(data, start)
        table, stride, count = _ELF_SEGMENT_TABLE.unpack_from(data)
        segments = [_ELF_SEGMENT.unpack_from(data, table + i * stride) for i in range(count)]
    except (ValueError, struct.error):
        raise TeemsError(
            f"{size.signature_path(backend)} is damaged; install pyteems again"
        ) from None
    return Image(
        measurement=measurement.hex(),
        signer=hashlib.sha256(modulus).hexdigest(),
        debuggable=bool(flags & DEBUG_FLAG or not enforced & DEBUG_FLAG),
        code_bytes=sum(length for permissions, length in segments if permissions & _EXECUTABLE),
    )
