"""Bounded reads, writes that survive a crash, and locks."""

import errno
import fcntl
import os
import select
import stat
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pyteems._errors import InputError, TeemsError

_WRITER_SECONDS = 1  # For a pipe's writer that was started beside this process.
_RETRY_SECONDS = 0.02
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_RECORD_LOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


class NoLocksError(TeemsError):
    """A file system offers no kind of lock."""


def read_bounded(path: Path, limit_bytes: int) -> bytes:
    """All of a file, or of a pipe that has a writer. Every failure is an InputError."""
    try:
        # Opening a pipe would otherwise wait for a writer, for ever.
        with open(path, "rb", opener=lambda name, how: os.open(name, how | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            is_pipe = stat.S_ISFIFO(status.st_mode)
            if is_pipe:
                poll = select.poll()
                poll.register(file, select.POLLIN)
                poll.poll(_WRITER_SECONDS * 1000)
            elif not stat.S_ISREG(status.st_mode):
                raise InputError(f"{path} is a device, not a file")
            os.set_blocking(file.fileno(), True)
            data = file.read(limit_bytes + 1) if status.st_size <= limit_bytes else None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if data is None or len(data) > limit_bytes:
        raise InputError(f"{path} is over the limit of {limit_bytes / 2**20:g} MiB")
    if is_pipe and not data:
        raise InputError(f"{path} is a pipe, and nothing was written to it")
    return data


def write_durably(path: Path, data: bytes, mode: int = 0o600) -> None:
    """After a crash the file is whole, old or absent. For one writer of each file."""
    draft = path.with_name(f".{path.name}.draft")
    with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def privately(path: str, flags: int) -> int:
    """An opener of files that only their owner may read."""
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(
    path: Path, *, shared: bool = False, wait_seconds: float = 0, mode: int = 0o666
) -> Iterator[None]:
    """Holds a lock that the kernel drops with the process. Only an exclusive one makes the file.

    Raises BlockingIOError if another holder outlasts the wait, and otherwise NoLocksError or what
    opening the file raises.
    """
    how = os.O_RDONLY if shared else os.O_RDWR | os.O_CREAT
    descriptor = os.open(path, how | os.O_NONBLOCK, mode)
    try:
        deadline = time.monotonic() + wait_seconds
        while True:
            try:
                _take_lock(descriptor, shared)
                break
            except OSError as error:
                if error.errno in _UNSUPPORTED:
                    raise NoLocksError(
                        f"the file system of {path.parent} has no locks ({error.strerror});"
                        " use a folder on a local disk"
                    ) from None
                if not isinstance(error, BlockingIOError) or time.monotonic() >= deadline:
                    raise
            time.sleep(_RETRY_SECONDS)
        yield
    finally:
        os.close(descriptor)


def _take_lock(descriptor: int, shared: bool) -> None:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno not in _UNSUPPORTED or sys.platform != "linux":
            raise
        # Some cluster file systems have only record locks. This kind belongs to the open file too.
        whole_file = _RECORD_LOCK.pack(fcntl.F_RDLCK if shared else fcntl.F_WRLCK, 0, 0, 0, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, whole_file)


def cache_folder(name: str) -> Path:
    """A folder of the user's own for what can be made again."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pyteems", name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
