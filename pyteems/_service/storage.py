"""All that one server of a service keeps on disk: parcels in a database, or a board in a folder."""

import shutil
from pathlib import Path
from typing import Protocol

from pyteems import _core
from pyteems._formats.params import Params, has_board
from pyteems._host.board_log import BoardLog
from pyteems._host.database import Database
from pyteems._host.link import Link
from pyteems._host.state_files import StateFiles

_PATTERNS = ("server-*.sqlite", "server-*.board")


class States(Protocol):
    path: Path

    def last_epoch(self) -> int: ...

    def sealed_states(self, epoch: int) -> list[bytes]: ...


class MailStorage:
    def __init__(self, path: Path, params: Params, create: bool) -> None:
        self.states = self._database = Database(path, params, create=create)

    def restore(self, enclave: _core.Enclave, epoch: int) -> None:
        """The sealed state is all that the enclave needs."""

    def resume_after(self, epoch: int, state: bytes) -> None:
        self._database.resume_after(epoch, state)

    def send_waiting_mail(self, link: Link, first: int, count: int) -> None:
        self._database.send_waiting_mail(link, first, count)

    def save_epoch(self, enclave: _core.Enclave) -> list[str]:
        return self._database.save_epoch(enclave)

    def after_release(self, enclave: _core.Enclave) -> dict[str, int]:
        database = self._database
        return {"store_bytes": database.size_bytes, "set_aside": database.count_set_aside()}

    def forget(self, client: int) -> None:
        self._database.forget(client)

    def copy_into(self, folder: Path) -> None:
        self._database.copy_to(folder / self._database.path.name)


class BoardStorage:
    def __init__(self, folder: Path, params: Params, server: int, create: bool) -> None:
        self.states = StateFiles(folder, create=create)
        self._log = BoardLog(folder, params, server)

    def restore(self, enclave: _core.Enclave, epoch: int) -> None:
        self._log.restore(enclave, epoch)

    def resume_after(self, epoch: int, state: bytes) -> None:
        self.states.resume_after(epoch)
        self._log.resume()

    def send_waiting_mail(self, link: Link, first: int, count: int) -> None:
        """Posts wait with their writers."""

    def save_epoch(self, enclave: _core.Enclave) -> list[str]:
        self._log.save_epoch(enclave)
        self.states.save_epoch(enclave)
        return []

    def after_release(self, enclave: _core.Enclave) -> dict[str, int]:
        self._log.checkpoint_some(enclave)
        return {"store_bytes": self._log.size_bytes, "set_aside": 0}

    def forget(self, client: int) -> None:
        """Its posts stay, or their vanishing would tell readers who wrote them."""

    def copy_into(self, folder: Path) -> None:
        """The log only grows and a checkpoint is replaced whole, so links to them will do."""
        copy = folder / self.states.path.name
        copy.mkdir(mode=0o700)
        for path in self.states.files():
            shutil.copy(path, copy)
        for path in self._log.settled_files():
            (copy / path.name).hardlink_to(path)


Storage = MailStorage | BoardStorage


def open_storage(home: Path, params: Params, server: int, *, create: bool) -> Storage:
    if has_board(params):
        return BoardStorage(home / f"server-{server}.board", params, server, create)
    return MailStorage(home / f"server-{server}.sqlite", params, create)


def stored_in(folder: Path) -> list[Path]:
    return [path for pattern in _PATTERNS for path in folder.glob(pattern)]
