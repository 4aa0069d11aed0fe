"""One server's board on disk: a log of sealed posts, and a checkpoint of each client's cells.

The log is a row of files with entries of one size. Once it is several times as large as the cells
that it fills, a new file is begun, those clients get checkpoints a few at a time, and the older
files go. A checkpoint is written beside the clock, and only takes the place of the one before it an
epoch later, since the fleet may resume from either of its last two epochs.
"""

import os
import struct
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._files import privately, sync_folder
from pyteems._formats.params import Params, plan_of
from pyteems._host.disk_errors import RESTORE, disk_errors

_HEADER = struct.Struct("<HHI40xQ")  # version, what it holds, client, epoch
_VERSION, _POSTS = 1, 1
LOG_TO_CELLS = 8
_LEAST_LOG_BYTES = 2**20
_PIECE_BYTES = 2**22


class _Entry(NamedTuple):
    file: Path
    offset: int


class BoardLog:
    """Nothing changes before `resume`."""

    def __init__(self, folder: Path, params: Params, server: int) -> None:
        plan = plan_of(params)
        self.folder = folder
        self._clients = range(server, plan.banks * params.servers, params.servers)  # And spares.
        self._entry_bytes, self._cells_bytes = plan.posts_bytes, plan.cells_bytes
        self._buffer = memoryview(bytearray(max(_PIECE_BYTES, self._entry_bytes)))
        self._sizes: dict[Path, int] = {}  # Of the log's files, oldest first, as far as they count.
        self._newest: Path | None = None
        self._logged: set[int] = set()  # The clients that the newest file has posts of.
        self._due: list[int] = []  # For a checkpoint, before the older files can go.
        self._written: list[int] = []  # Their checkpoints have yet to take their places.
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    @property
    def size_bytes(self) -> int:
        """Of the log and the checkpoints."""
        with disk_errors(self.folder):
            checkpoints = sum(1 for _ in self.folder.glob("cells-*"))
        return sum(self._sizes.values()) + checkpoints * self._cells_bytes

    def restore(self, enclave: _core.Enclave, epoch: int) -> None:
        """Gives an enclave, opened from the state of this epoch, its board."""
        with disk_errors(self.folder), ExitStack() as stack:
            logs = sorted(self.folder.glob("log-*"))
            files = {path: stack.enter_context(path.open("rb")).fileno() for path in logs}
            entries = self._index(files, epoch)
            self._newest, self._logged, self._due = max(logs, default=None), set(), []
            for client in self._clients:
                path = self._checkpoint(client)
                pieces = {path: bytearray(path.read_bytes() if path.exists() else b"")}
                covered = _header_of(pieces[path])[3]
                for entry in (entry for at, entry in entries.get(client, ()) if at > covered):
                    data = os.pread(files[entry.file], self._entry_bytes, entry.offset)
                    pieces.setdefault(entry.file, bytearray()).extend(data)
                if enclave.restore_cells(client, b"".join(pieces.values())) != "whole":
                    raise self._damage(enclave, client, pieces, epoch)
                self._logged |= {client} if self._newest in pieces else set()
                self._due += [client] if pieces.keys() - {path, self._newest} else []

    def resume(self) -> None:
        """Drops what is later than the epoch that was restored."""
        with disk_errors(self.folder):
            self.folder.mkdir(mode=0o700, exist_ok=True)
            sync_folder(self.folder.parent)
            for path in self.folder.glob("cells-*.new"):
                path.unlink()
            for path in self.folder.glob("log-*"):
                with path.open("r+b") as log:
                    log.truncate(self._sizes[path])
                    os.fsync(log.fileno())

    def save_epoch(self, enclave: _core.Enclave) -> None:
        """In `storing`, and before the state that names these posts."""
        size, cursor = enclave.seal_posts(0, self._buffer)
        if not size:
            return
        is_new = self._newest is None
        path = self._newest = self._newest or self.folder / f"log-{enclave.progress().epoch:020}"
        with disk_errors(self.folder), open(path, "ab", opener=privately) as log:
            while size:
                log.write(self._buffer[:size])
                self._sizes[path] = self._sizes.get(path, 0) + size
                starts = range(0, size, self._entry_bytes)
                self._logged.update(_HEADER.unpack_from(self._buffer, at)[2] for at in starts)
                size, cursor = enclave.seal_posts(cursor, self._buffer)
            log.flush()
            os.fdatasync(log.fileno())
            if is_new:
                sync_folder(self.folder)

    def checkpoint_some(self, enclave: _core.Enclave) -> None:
        """Once in each epoch, after all servers have stored it. It does not wait for the disk."""
        if self._writing and not self._writing.done():
            return
        if self._writing:
            with disk_errors(self.folder):
                self._writing.result()
        older = [path for path in self._sizes if path != self._newest]
        if not older and self._is_long():
            older, self._due = list(self._sizes), sorted(self._logged)
            self._newest, self._logged = None, set()
        # Enough to stay ahead of the log, however many clients there are.
        count = max(_PIECE_BYTES, len(self._logged) * self._entry_bytes) // self._cells_bytes + 1
        sealed = {client: enclave.seal_cells(client) for client in self._due[:count]}
        finished, self._written, self._due = self._written, list(sealed), self._due[count:]
        needless = [] if sealed else older
        for path in needless:
            del self._sizes[path]
        busy = sealed or finished or needless
        self._writing = (
            self._writer.submit(self._write, finished, needless, sealed) if busy else None
        )

    def settled_files(self) -> list[Path]:
        """The log and the checkpoints, which then stay as they are until the next epoch."""
        if self._writing:
            wait([self._writing])
        checkpoints = (path for path in map(self._checkpoint, self._clients) if path.exists())
        return [*self._sizes, *checkpoints]

    def close(self) -> None:
        self._writer.shutdown()

    def _is_long(self) -> bool:
        cells_bytes = len(self._logged) * self._cells_bytes
        return sum(self._sizes.values()) >= max(_LEAST_LOG_BYTES, LOG_TO_CELLS * cells_bytes)

    def _write(self, finished: list[int], needless: list[Path], sealed: dict[int, bytes]) -> None:
        for path in map(self._checkpoint, finished):
            path.with_suffix(".new").replace(path)
        sync_folder(self.folder)
        for path in needless:
            path.unlink()
        for client, cells in sealed.items():
            with open(self._checkpoint(client).with_suffix(".new"), "wb", opener=privately) as new:
                new.write(cells)
                new.flush()
                os.fdatasync(new.fileno())

    def _checkpoint(self, client: int) -> Path:
        return self.folder / f"cells-{client}"

    def _index(self, files: dict[Path, int], last: int) -> dict[int, list[tuple[int, _Entry]]]:
        """Each client's entries with their epochs. It passes over what a crash left unfinished."""
        entries = defaultdict(list)
        for path, file in files.items():
            self._sizes[path] = 0
            for end in range(self._entry_bytes, os.fstat(file).st_size + 1, self._entry_bytes):
                start = end - self._entry_bytes
                version, holds, client, epoch = _header_of(os.pread(file, _HEADER.size, start))
                if (version, holds) == (_VERSION, _POSTS) and 0 < epoch <= last:
                    entries[client].append((epoch, _Entry(path, start)))
                    self._sizes[path] = end
        return entries

    def _damage(
        self, enclave: _core.Enclave, client: int, pieces: dict[Path, bytearray], epoch: int
    ) -> TeemsError:
        so_far, checkpoint = bytearray(), self._checkpoint(client)
        cause = (
            f"client {client}'s posts in {self.folder} do not end at epoch {epoch}: a log or its"
            f" checkpoint {checkpoint.name} is damaged, missing or from another time"
        )
        for path, data in pieces.items():
            so_far += data
            if enclave.restore_cells(client, so_far) == "damaged":
                cause = f"the board's checkpoint {path} is damaged"
                if path != checkpoint:
                    cause = (
                        f"the board's log {path} is damaged, or what comes before it for client"
                        f" {client} is: an older log, or {checkpoint.name}"
                    )
                break
        return TeemsError(f"{cause}; nothing has been changed, so {RESTORE}")


def _header_of(data: bytes | bytearray) -> tuple[int, ...]:
    return _HEADER.unpack(data[: _HEADER.size].ljust(_HEADER.size, b"\0"))
