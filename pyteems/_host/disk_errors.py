"""What a server says when its disk fails it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyteems._errors import TeemsError

LOCK_SECONDS = 3  # A server that is being stopped may still hold its files.
RESTORE = "restore the fleet's folder from a backup"


def disk_is_full(path: Path) -> TeemsError:
    return TeemsError(
        f"the disk that holds {path} is full, so no epoch can be committed until space is freed;"
        " nothing is lost"
    )


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_is_full(folder) from None
        raise TeemsError(f"cannot use {error.filename or folder}: {error.strerror}") from None
