"""A server's half of a backup: a copy of its files at one epoch, beside the files themselves."""

import shutil
from base64 import b64encode
from pathlib import Path

from pyteems._fleet.messages import Message
from pyteems._service.storage import Storage

_PIECE_BYTES = 2**20


def snapshot_folder(home: Path, server: int) -> Path:
    return home / f".snapshot-{server}"


class Snapshot:
    """Each method answers one of the controller's orders."""

    def __init__(self, home: Path, server: int) -> None:
        self._folder = snapshot_folder(home, server)
        self.discard()

    def take(self, storage: Storage) -> Message:
        self.discard()
        self._folder.mkdir(mode=0o700)
        storage.copy_into(self._folder)
        files = (path for path in self._folder.rglob("*") if path.is_file())
        return {"sizes": {str(it.relative_to(self._folder)): it.stat().st_size for it in files}}

    def read(self, name: str, offset: int) -> Message:
        with (self._folder / name).open("rb") as file:
            file.seek(offset)
            return {"data": b64encode(file.read(_PIECE_BYTES)).decode()}

    def discard(self) -> Message:
        shutil.rmtree(self._folder, ignore_errors=True)
        return {}
