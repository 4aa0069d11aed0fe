"""Files that survive a crash."""

import os
from functools import partial
from pathlib import Path


def write_durably(path: Path, data: bytes, mode: int = 0o600) -> None:
    """After a crash the file is whole, old or absent. For one writer of each file."""
    draft = path.with_name(f".{path.name}.draft")
    with open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
