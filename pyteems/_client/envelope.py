"""A text or a file as bytes."""

import os
import stat
import struct
from dataclasses import dataclass, field
from pathlib import Path

from pyteems._client.safe_text import safe_file_name
from pyteems._errors import InputError

MAX_TEXT_BYTES = 64 * 1024
MAX_FILE_BYTES = 16 * 2**20
MAX_UNFRAMED_FILE_BYTES = 2**20  # Version 1 takes a larger one for malformed.
_HEADER = struct.Struct("<I8sB")  # the envelope's size, its id, the length of the file name
_MAX_BYTES = _HEADER.size + 255 + MAX_FILE_BYTES


@dataclass(frozen=True)
class Envelope:
    content: bytes
    file_name: str = ""  # Empty for a text.
    uid: bytes = field(default_factory=lambda: os.urandom(8))

    @classmethod
    def of_text(cls, text: str) -> "Envelope":
        try:
            content = text.encode()
        except UnicodeEncodeError:
            raise InputError("the text is not valid Unicode; send it as a file") from None
        if not content:
            raise InputError("the text is empty")
        if len(content) > MAX_TEXT_BYTES:
            raise InputError(
                f"the text has {len(content):,} bytes and the limit is {MAX_TEXT_BYTES:,}; "
                "send it as a file"
            )
        return cls(content)

    @classmethod
    def of_file(cls, path: Path) -> "Envelope":
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path} is not a regular file")
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        if len(content) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is too large: it has {status.st_size:,} bytes "
                f"and the limit is {MAX_FILE_BYTES:,} (16 MiB)"
            )
        return cls(content, safe_file_name(path.name))

    def __bytes__(self) -> bytes:
        name = self.file_name.encode()
        size = _HEADER.size + len(name) + len(self.content)
        return _HEADER.pack(size, self.uid, len(name)) + name + self.content

    @staticmethod
    def size_from(first_piece: bytes) -> int:
        """Raises ValueError for a piece that starts no envelope within the limit."""
        size = int.from_bytes(first_piece[:4], "little")
        if len(first_piece) < _HEADER.size or not _HEADER.size <= size <= _MAX_BYTES:
            raise ValueError("not the start of an envelope")
        return size

    @classmethod
    def describe(cls, first_piece: bytes) -> tuple[str, int]:
        """The file's name, as far as the piece has it, and the size of the content."""
        size, _, name_bytes = _HEADER.unpack_from(first_piece)
        return cls.from_bytes(first_piece).file_name, max(size - _HEADER.size - name_bytes, 0)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Envelope":
        """The file name that comes out is safe to use, whatever went in."""
        _, uid, name_bytes = _HEADER.unpack_from(data)
        name = data[_HEADER.size : _HEADER.size + name_bytes].decode(errors="replace")
        content = data[_HEADER.size + name_bytes :]
        if len(content) > (MAX_FILE_BYTES if name_bytes else MAX_TEXT_BYTES):
            raise ValueError("the letter is over the limit")
        return cls(content, safe_file_name(name) if name_bytes else "", uid)
