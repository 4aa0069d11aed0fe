"""What a signed enclave file says of itself."""

import hashlib
import struct
from dataclasses import dataclass
from pathlib import Path

from pyteems._errors import TeemsError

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


def read_image(path: Path) -> Image:
    data = path.read_bytes()
    try:
        start = data.index(_SIGSTRUCT_START)
        modulus, flags, enforced, measurement = _SIGSTRUCT.unpack_from(data, start)
        table, stride, count = _ELF_SEGMENT_TABLE.unpack_from(data)
        segments = [_ELF_SEGMENT.unpack_from(data, table + i * stride) for i in range(count)]
    except (ValueError, struct.error):
        raise TeemsError(f"{path} is not a signed enclave; install pyteems again") from None
    return Image(
        measurement=measurement.hex(),
        signer=hashlib.sha256(modulus).hexdigest(),
        debuggable=bool(flags & DEBUG_FLAG or not enforced & DEBUG_FLAG),
        code_bytes=sum(size for permissions, size in segments if permissions & _EXECUTABLE),
    )
