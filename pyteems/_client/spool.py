"""Mail that is saved but not yet processed: one fixed-size file for each delivery.

It shares no lock with the database, so nothing that depends on content can hold it up.
"""

import os
import struct
import zlib
from dataclasses import astuple
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pyteems._client.continuity import Stamp
from pyteems._client.session import Delivery
from pyteems._files import sync_folder, write_durably
from pyteems._formats.bundles import mail_bytes
from pyteems._formats.params import Params

_SUFFIX = ".delivery"
_SEALED_SUFFIX = ".sealed"  # In an encrypted home: a nonce, and AES-GCM of the same.
_NONCE_BYTES = 12
_VERSION = 2
_BARE_SUFFIXES = {".mailbox": False, ".folded": True}  # Version 1 has no header.
# version, folded, restored, first and last epoch, then the stamp. A CRC-32 ends the file.
_HEADER = struct.Struct("<B??xQQI16sQI")
_CRC_BYTES = 4


class Spool:
    def __init__(self, folder: Path, params: Params, key: bytes, is_encrypted: bool) -> None:
        self._cipher = AESGCM(key)
        self._is_encrypted = is_encrypted
        self._folder = folder
        self._params = params

    def save(self, delivery: Delivery) -> None:
        header = _HEADER.pack(
            *(_VERSION, delivery.folded, delivery.restored, delivery.first_epoch, delivery.epoch),
            *astuple(delivery.stamp),
        )
        if not self._folder.exists():  # Backups and archives drop empty folders.
            self._folder.mkdir(0o700)
            sync_folder(self._folder.parent)
        data, suffix = _with_crc(header + delivery.plain), _SUFFIX
        if self._is_encrypted:
            nonce = os.urandom(_NONCE_BYTES)
            data, suffix = nonce + self._cipher.encrypt(nonce, data, None), _SEALED_SUFFIX
        write_durably(self._folder / f"{delivery.epoch:020}{suffix}", data)

    def waiting(self) -> list[Path]:
        """Oldest first."""
        # A listing can miss a file that appears meanwhile and yet show a later one, so only
        # what is no newer than an earlier listing is known to have no gap.
        newest = max((path.stem for path in self._files()), default="")
        return sorted(path for path in self._files() if path.stem <= newest)

    def read(self, path: Path) -> Delivery | None:
        """None if the file is damaged."""
        data = path.read_bytes()
        if path.suffix == _SEALED_SUFFIX:
            try:
                data = self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
            except (InvalidTag, ValueError):
                return None
        if (folded := _BARE_SUFFIXES.get(path.suffix)) is not None:
            is_whole = len(data) == mail_bytes(self._params, folded)
            return Delivery(int(path.stem), data, folded) if is_whole else None
        if len(data) < _HEADER.size or data != _with_crc(data[:-_CRC_BYTES]):
            return None
        _, folded, restored, first_epoch, epoch, *stamp = _HEADER.unpack_from(data)
        plain = data[_HEADER.size : -_CRC_BYTES]
        return Delivery(epoch, plain, bool(folded), first_epoch, Stamp(*stamp), restored)

    def _files(self) -> list[Path]:
        return [
            path
            for path in self._folder.glob("[0-9]" * 20 + ".*")
            if path.suffix in (_SUFFIX, _SEALED_SUFFIX, *_BARE_SUFFIXES)
        ]


def _with_crc(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CRC_BYTES, "little")
