"""A service's folder: its settings, manifest, status and count of invitations."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pyteems._errors import InputError, TeemsError
from pyteems._files import write_durably
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.wire import invitation
from pyteems._service.settings import Settings

_VERSION = 1
_STATUS_BYTES = 4096
_LOCK_SECONDS = 1  # `teems status` holds the lock for a moment.


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.manifest_path = self.path / "manifest.toml"
        self.logs = self.path / "logs"
        self._settings_path = self.path / "service.json"
        self._status_path = self.path / "status.json"
        self._invitations_path = self.path / "invitations.json"
        self._lock_path = self.path / "serve.lock"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps a second `teems serve` out."""
        with self._errors():
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self._lock_path.open("a")
        with lock:
            deadline = time.monotonic() + _LOCK_SECONDS
            while not _try_lock(lock, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise InputError(f"another `teems serve` is already running in {self.path}")
                time.sleep(0.05)
            yield

    def settings(self) -> Settings | None:
        """None unless a fleet has been created here."""
        if not self._settings_path.exists():
            return None
        document = self._read(self._settings_path)
        try:
            return Settings.from_json(document)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self._settings_path} is damaged: {error}") from None

    def created_settings(self) -> Settings:
        settings = self.settings()
        if settings is None or not settings.locations:
            raise InputError(f"{self.path} holds no fleet; `teems serve --dir` creates one")
        return settings

    def check_unused(self) -> None:
        """Refuses to create a fleet over what is left of another."""
        for path in (self.manifest_path, *self.path.glob("server-*.sqlite")):
            if path.exists():
                raise InputError(
                    f"{self.path} has {path.name} but no {self._settings_path.name};"
                    " put that file back, or use another folder"
                )

    def save_settings(self, settings: Settings) -> None:
        self._replace(self._settings_path, _dumps(settings.as_json()), 0o600)

    def save_manifest(self, manifest: Manifest) -> None:
        self._replace(self.manifest_path, manifest.dumps(), 0o644)

    def save_status(self, status: dict[str, Any]) -> None:
        """In place and padded, so that a full disk can still be reported."""
        with suppress(OSError):
            self._status_path.touch()
            with self._status_path.open("r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(_dumps(status).ljust(_STATUS_BYTES))
                file.truncate()

    def status(self) -> dict[str, Any]:
        """What the service last reported, and whether it still runs."""
        self.created_settings()
        with self._errors(), self._status_path.open() as file, self._lock_path.open() as lock:
            fcntl.flock(file, fcntl.LOCK_SH)
            status = self._read(self._status_path)
            if _try_lock(lock, fcntl.LOCK_SH):
                status["state"] = "stopped"
            return status

    def invite(self, count: int) -> list[Invitation]:
        """Ids are given out from the top, since an open door fills them from the bottom."""
        settings = self.created_settings()
        with self._errors(), (self.path / "invite.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            path = self._invitations_path
            issued = self._read(path)["issued"] if path.exists() else 0
            left = settings.params.clients - issued
            if count > left:
                raise InputError(f"only {left} of this fleet's {left + issued} ids are uninvited")
            self._replace(path, _dumps({"issued": issued + count}), 0o600)
        return [self.invitation_for(left - 1 - number) for number in range(count)]

    def invitation_for(self, client: int) -> Invitation:
        settings = self.created_settings()
        if not 0 <= client < settings.params.clients:
            raise InputError(f"this fleet's ids are 0 to {settings.params.clients - 1}")
        return Invitation(client, invitation(bytes.fromhex(settings.door_key), client, 1))

    def _read(self, path: Path) -> dict[str, Any]:
        with self._errors():
            data = path.read_bytes()
        try:
            document = dict(json.loads(data))
        except (TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        if (version := document.pop("version", None)) != _VERSION:
            raise InputError(f"{path} has version {version}, and this pyteems reads {_VERSION}")
        return document

    def _replace(self, path: Path, text: str, mode: int) -> None:
        with self._errors():
            write_durably(path, text.encode(), mode)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TeemsError(
                f"cannot use {error.filename or self.path}: {error.strerror}"
            ) from None


def _dumps(document: dict[str, Any]) -> str:
    return json.dumps({"version": _VERSION, **document}, indent=2) + "\n"


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
