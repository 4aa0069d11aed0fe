"""`teems backup`, and the controller's part in it.

The command asks by making a hidden folder in the fleet's. Between two epochs the controller fills
it with a snapshot of every server, and the command copies that out while the fleet goes on.
"""

import os
import secrets
import shutil
import time
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pyteems._errors import InputError, TeemsError
from pyteems._files import privately, sync_folder
from pyteems._fleet.fleet import Fleet
from pyteems._fleet.messages import Message
from pyteems._service.documents import file_errors, read_document, write_document
from pyteems._service.folder import Folder
from pyteems._service.moves import is_local
from pyteems._service.settings import Location
from pyteems._service.snapshots import snapshot_folder

_REQUESTS = ".backup-*"
_OUTCOME = ".outcome.json"
_LEFT_OUT = shutil.ignore_patterns(".*", "*lock", "*.damaged", "logs", "status.json")
_POLL_SECONDS = 0.05
_RESTART_SECONDS = 60


def back_up(folder: Folder, target: Path) -> int:
    """Copies the fleet to a new folder, and returns the copy's last epoch."""
    settings, target = folder.created_settings(), target.absolute()
    folder.check_owner()
    with file_errors(target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} exists already; name a new folder")
        if target.resolve().is_relative_to(folder.path.resolve()):
            raise InputError(f"{target} lies inside the fleet's folder; name one elsewhere")
    with folder.holding("backup"):
        if folder.is_served():
            return _copy_running(folder, target)
        if remote := [each.host for each in settings.locations if not is_local(each.host)]:
            raise InputError(f"the fleet has data on {remote[0]}, so start it before the backup")
        epoch = int(folder.status()["epoch"])
        with folder.held():
            _copy(folder.path, target)
        return epoch


def _copy_running(folder: Folder, target: Path) -> int:
    request = folder.path / _REQUESTS.replace("*", secrets.token_hex(8))
    with file_errors(request):
        for abandoned in folder.path.glob(_REQUESTS):
            shutil.rmtree(abandoned, ignore_errors=True)
        request.mkdir(mode=0o700)
    try:
        outcome = _outcome(folder, request)
        if "problem" in outcome:
            raise TeemsError(f"the fleet could not be copied: {outcome['problem']}")
        _copy(request, target)
        return int(outcome["epoch"])
    finally:
        shutil.rmtree(request, ignore_errors=True)


def _outcome(folder: Folder, request: Path) -> Message:
    seen_running = time.monotonic()
    while not (request / _OUTCOME).exists():
        time.sleep(_POLL_SECONDS)
        status = folder.status()
        # A long copy holds up the clock, and then the fleet counts as stalled.
        if status["state"] == "running" or (
            status["state"] == "stalled" and any(request.iterdir())
        ):
            seen_running = time.monotonic()
        if status["state"] == "stopped" or time.monotonic() > seen_running + _RESTART_SECONDS:
            cause = f" ({status['problem']})" if status["problem"] else ""
            raise TeemsError(f"the fleet is {status['state']}{cause}, and no backup was taken")
    return read_document(request / _OUTCOME)


def _copy(source: Path, target: Path) -> None:
    """The target appears whole or not at all."""
    draft = target.with_name(f".{target.name}.draft")
    try:
        with file_errors(target):
            shutil.rmtree(draft, ignore_errors=True)
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy_tree(source, draft)
            draft.replace(target)
            sync_folder(target.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _copy_tree(source: Path, target: Path) -> None:
    target.mkdir(mode=0o700)
    for name in _names_to_copy(source):
        if (source / name).is_dir():
            _copy_tree(source / name, target / name)
            continue
        shutil.copy(source / name, target / name)
        with (target / name).open("rb") as copy:
            os.fsync(copy.fileno())
    sync_folder(target)


def _names_to_copy(folder: Path) -> set[str]:
    names = [path.name for path in folder.iterdir()]
    return set(names) - _LEFT_OUT(folder, names)


class Backups:
    """The controller's part, for one start of the servers."""

    def __init__(
        self, folder: Folder, fleet: Fleet, names: Sequence[str], locations: Sequence[Location]
    ) -> None:
        self._home, self._fleet = folder.path, fleet
        self._names, self._locations = names, locations
        self._steps: Iterator[bool] = iter(())

    def work(self, epoch: int) -> bool:
        """Takes a short step, if there is one, while every server has stored just this epoch."""
        if next(self._steps, False):
            return True
        with suppress(OSError):
            for request in self._home.glob(_REQUESTS):
                if not (request / _OUTCOME).exists():
                    self._steps = self._answer(request, epoch)
        return next(self._steps, False)

    def _answer(self, request: Path, epoch: int) -> Iterator[bool]:
        outcome: Message = {"epoch": epoch}
        try:
            for name in _names_to_copy(self._home):
                if not name.startswith("server-") and (self._home / name).is_file():
                    shutil.copy(self._home / name, request / name)
            for server, snapshot in enumerate(self._ask(self._names, "snapshot")):
                yield from self._fetch(server, snapshot["sizes"], request)
        except OSError as error:
            outcome = {"problem": str(error)}
        self._ask(self._names, "discard")
        with suppress(TeemsError):  # The command has gone, or gives up by itself.
            write_document(request / _OUTCOME, outcome)

    def _fetch(self, server: int, sizes: dict[str, int], request: Path) -> Iterator[bool]:
        for name, size in sizes.items():
            path = request / name
            if not path.resolve().is_relative_to(request.resolve()):
                raise OSError(f"server {server} named the file {name}")
            if path.parent != request:
                path.parent.mkdir(mode=0o700, exist_ok=True)
            if is_local(self._locations[server].host):
                (snapshot_folder(self._home, server) / name).replace(path)
                continue
            with open(path, "wb", opener=privately) as file:
                while (offset := file.tell()) < size:
                    (piece,) = self._ask([self._names[server]], "read", file=name, offset=offset)
                    if not file.write(b64decode(piece["data"])):
                        raise OSError(f"server {server}'s copy of {name} has shrunk")
                    yield True

    def _ask(self, names: Sequence[str], kind: str, **fields: object) -> list[Message]:
        self._fleet.tell(names, kind, **fields)
        answers = self._fleet.gather(names, "copied")
        for answer in answers:
            if "problem" in answer:
                raise OSError(answer["problem"])
        return answers
