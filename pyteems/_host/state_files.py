"""A board's sealed states on disk. With no parcels to keep, an idle epoch writes one page.

Whole states take turns in `state-0` and `state-1`. While the state stays the same, only the trailer
that names a later epoch is written, to `later-0` or `later-1`. So the last two epochs always open.
"""

import os
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._files import locked, privately, sync_folder
from pyteems._host.disk_errors import LOCK_SECONDS, RESTORE, disk_errors

_HEAD = struct.Struct("<16xQ")
_STATES, _TRAILERS = ("state-0", "state-1"), ("later-0", "later-1")


def epoch_of(sealed: bytes) -> int | None:
    """What a sealed state or a trailer says of itself."""
    return _HEAD.unpack_from(sealed)[0] if len(sealed) >= _HEAD.size else None


class _Stored(NamedTuple):
    epoch: int
    name: str
    sealed: bytes


class StateFiles:
    """Nothing changes before `resume_after`."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self.path = folder
        self._next_state = 0
        self._lock = ExitStack()  # For as long as the process runs.
        if not create and not folder.exists():
            raise TeemsError(f"its board {folder} is missing; put it back from where it was moved")
        with disk_errors(folder):
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            try:
                self._lock.enter_context(locked(folder / "lock", wait_seconds=LOCK_SECONDS))
            except BlockingIOError:
                raise TeemsError(f"another server is using {folder}") from None
        if not create and not self._stored(*_STATES):
            raise TeemsError(f"{folder} holds no sealed state; {RESTORE}")

    def last_epoch(self) -> int:
        """The newest that is stored here, which the other servers may lack; 0 if none."""
        return max((each.epoch for each in self._stored(*_STATES, *_TRAILERS)), default=0)

    def sealed_states(self, epoch: int) -> list[bytes]:
        """One, if there is any."""
        if not (whole := self._whole_state(epoch)):
            return []
        if whole.epoch == epoch:
            return [whole.sealed]
        return [whole.sealed + it.sealed for it in self._stored(*_TRAILERS) if it.epoch == epoch]

    def resume_after(self, epoch: int) -> None:
        """Drops what is of any later epoch."""
        whole = self._whole_state(epoch)
        self._next_state = 1 - _STATES.index(whole.name) if whole else 0
        later = {each.name for each in self._stored(*_STATES, *_TRAILERS) if each.epoch > epoch}
        with disk_errors(self.path):
            for path in self.files():
                with open(path, "wb" if path.name in later else "ab", opener=privately) as file:
                    os.fsync(file.fileno())
            sync_folder(self.path)
            sync_folder(self.path.parent)

    def save_epoch(self, enclave: _core.Enclave) -> None:
        """In `storing`."""
        if trailer := enclave.seal_later_epoch():
            self._write(_TRAILERS[enclave.progress().epoch % 2], trailer)
        else:
            self._write(_STATES[self._next_state], enclave.seal_state())
            self._next_state = 1 - self._next_state

    def files(self) -> list[Path]:
        return [self.path / name for name in (*_STATES, *_TRAILERS)]

    def _whole_state(self, epoch: int) -> _Stored | None:
        """The last one up to this epoch."""
        return max((each for each in self._stored(*_STATES) if each.epoch <= epoch), default=None)

    def _stored(self, *names: str) -> list[_Stored]:
        with disk_errors(self.path):
            paths = [path for name in names if (path := self.path / name).exists()]
            found = [(path.name, path.read_bytes()) for path in paths]
        return [_Stored(epoch, name, data) for name, data in found if (epoch := epoch_of(data))]

    def _write(self, name: str, sealed: bytes) -> None:
        """In place, so that the file system has nothing of its own to write."""
        with disk_errors(self.path), (self.path / name).open("r+b") as file:
            file.write(sealed)
            file.flush()
            if os.fstat(file.fileno()).st_size != len(sealed):
                file.truncate()
            os.fdatasync(file.fileno())
