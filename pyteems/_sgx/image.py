"""A signed enclave, and what it says of itself."""

import hashlib
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pyteems._errors import InputError, TeemsError
from pyteems._files import read_bounded
from pyteems._sgx.ladder import BUILT, Ladder, SizeClass, classes_in

# SIGSTRUCT, from Intel's Software Developer's Manual: its fixed start, and some of its fields.
_SIGSTRUCT_START = bytes.fromhex("06000000e10000000000010000000000")
_SIGSTRUCT = struct.Struct("<128x 384s 416x Q 8x Q 8x 32s")
DEBUG_FLAG = 2
MOST_BYTES = 64 << 20
_SIMULATION_SYMBOL = b"g_global_data_sim"

_ELF_SEGMENT_TABLE = struct.Struct("<32x Q 14x H H")
_ELF_SEGMENT = struct.Struct("<4x I 24x Q")
_EXECUTABLE = 1


@dataclass(frozen=True)
class Image:
    measurement: str  # MRENCLAVE
    signer: str  # MRSIGNER
    debuggable: bool
    code_bytes: int


def signed_image(backend: str, size: SizeClass, folder: Path | None = None) -> bytes:
    """The file that Intel's signer wrote. The classes share all of it but one section."""
    folder = folder or BUILT
    image = read_bounded(folder / f"{backend}-image.so", MOST_BYTES)
    signature = read_bounded(folder / size.signature_name(backend), MOST_BYTES)
    start, section = int.from_bytes(signature[:8], "little"), signature[8:]
    return image[:start] + section + image[start + len(section) :]


def read_image(backend: str, size: SizeClass) -> Image:
    image = parse_image(signed_image(backend, size))
    if image is None:
        path = BUILT / size.signature_name(backend)
        raise TeemsError(f"{path} is damaged; install pyteems again")
    return image


def parse_image(data: bytes) -> Image | None:
    """None unless the data is a signed enclave."""
    try:
        start = data.index(_SIGSTRUCT_START)
        modulus, flags, enforced, measurement = _SIGSTRUCT.unpack_from(data, start)
        table, stride, count = _ELF_SEGMENT_TABLE.unpack_from(data)
        segments = [_ELF_SEGMENT.unpack_from(data, table + i * stride) for i in range(count)]
    except (ValueError, OverflowError, struct.error):
        return None
    return Image(
        measurement=measurement.hex(),
        signer=hashlib.sha256(modulus).hexdigest(),
        debuggable=bool(flags & DEBUG_FLAG or not enforced & DEBUG_FLAG),
        code_bytes=sum(length for permissions, length in segments if permissions & _EXECUTABLE),
    )


def images_at(path: Path, backend: str, preferred: Callable[[Ladder], SizeClass]) -> list[bytes]:
    """The signed enclaves that a path stands for, with the preferred class first.

    A build keeps no whole one. So the path may also be one of its signatures, or for all of its
    classes its image or the folder of these.
    """
    if size := SizeClass.from_name(path.name, backend):
        images = [signed_image(backend, size, path.parent)]
    elif path.is_dir() or (path.name == f"{backend}-image.so" and path.exists()):
        folder = path if path.is_dir() else path.parent
        ladder = classes_in(folder, backend)
        if not ladder:
            raise InputError(f"{folder} has no {backend}-*.signature, so no signed enclave")
        first = preferred(ladder)
        order = sorted(ladder, key=lambda size: size != first)
        images = [signed_image(backend, size, folder) for size in order]
    else:
        images = [read_bounded(path, MOST_BYTES)]
    for image in images:
        if parse_image(image) is None or (_SIMULATION_SYMBOL in image) != (backend == "sgx-sim"):
            raise InputError(
                f"{path} is not a signed {backend} enclave. A build has its enclaves as"
                f" pyteems/_sgx/built/{backend}-image.so, with the signatures beside it"
            )
    return images
