"""Sets, changes or removes a home's passphrase, by writing its database anew.

While a home has both databases, the encrypted one counts. So a kill leaves it before or after.
"""

import contextlib
from pathlib import Path

from pyteems._client import downloads
from pyteems._client.exchange import empty_spool
from pyteems._client.home import Home, database_path, disk_errors, online_lock
from pyteems._errors import InputError
from pyteems._files import sync_folder

_LEAST_CHARACTERS = 8


def check(passphrase: str) -> None:
    if len(passphrase) < _LEAST_CHARACTERS or not passphrase.isprintable():
        raise InputError(f"a passphrase has at least {_LEAST_CHARACTERS} printable characters")


def change(home: Home, passphrase: str | None) -> None:
    """Closes the home, unless it raises before it has changed anything."""
    if passphrase is not None:
        check(passphrase)
    folder, target = home.folder, database_path(home.folder, passphrase is not None)
    draft = target.with_name(f".{target.name}.draft")
    with disk_errors(), online_lock(folder):
        empty_spool(home)
        with home.store.alone():
            if passphrase is not None:
                with home.store.writing():
                    downloads.take_in(home)
            home.store.export(draft, passphrase)
            draft.replace(target)
            sync_folder(folder)
            if passphrase is None and home.is_encrypted:
                database_path(folder, is_encrypted=True).unlink()
        home.close()
        _tidy(folder, passphrase)


def _tidy(folder: Path, passphrase: str | None) -> None:
    with contextlib.closing(Home(folder, passphrase)) as home, home.store.writing():
        downloads.review(home)
