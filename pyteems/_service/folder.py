"""A service's folder: its settings, manifest, status and locks."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from pyteems._errors import InputError
from pyteems._files import locked, write_durably
from pyteems._formats.manifest import Manifest
from pyteems._service.documents import (
    Document,
    OtherVersionError,
    file_errors,
    read_document,
    read_spare,
    set_aside,
    write_document,
    write_spare,
)
from pyteems._service.members import Members
from pyteems._service.settings import Settings
from pyteems._service.status import StatusFile
from pyteems._service.storage import stored_in

_LOCK_SECONDS = 1  # `teems status` holds the lock for a moment.
_COMMAND_SECONDS = 30


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.manifest_path = self.path / "manifest.toml"
        self.logs = self.path / "logs"
        self.status_file = StatusFile(self.path / "status.json")
        self.members = Members(self.path / "members.sqlite")
        self._settings_path = self.path / "service.json"
        self._lock_path = self.path / "serve.lock"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps a second `teems serve` out."""
        with file_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        with self._holding(self._lock_path, "serve", _LOCK_SECONDS):
            yield

    def settings(self) -> Settings | None:
        """None unless a fleet has been created here."""
        return self._read_settings()[0]

    def repair_settings(self, say: Callable[[str], None]) -> None:
        settings, damage = self._read_settings()
        if settings and damage:
            kept = set_aside(self._settings_path)
            self.save_settings(settings)
            say(f"{damage}. It has been written again from its spare copy{kept}.")

    def created_settings(self) -> Settings:
        settings = self.settings()
        if settings is None or not settings.locations:
            raise InputError(f"{self.path} holds no fleet; `teems serve --dir` creates one")
        return settings

    def check_unused(self) -> None:
        """Refuses to create a fleet over what is left of another."""
        if path := self._remains():
            raise InputError(
                f"{self.path} has {path.name} but no {self._settings_path.name};"
                " put that file back, or use another folder"
            )

    def save_settings(self, settings: Settings) -> None:
        """Writes what has changed, so that a restart needs no room on the disk."""
        if self._read_settings() != (settings, None):
            write_document(self._settings_path, settings.as_json())
        if settings.locations and self._spare_settings() != settings:
            write_spare(self._settings_path, settings.as_json())

    def manifest(self, settings: Settings) -> Manifest | None:
        """None if the file is missing, damaged or another fleet's."""
        with suppress(InputError):
            manifest = Manifest.load(self.manifest_path)
            found = [(entry.key.hex(), entry.evidence.backend) for entry in manifest.servers]
            wanted = [(location.key, settings.backend) for location in settings.locations]
            if (manifest.params, found) == (settings.params, wanted):
                return manifest
        return None

    def save_manifest(self, manifest: Manifest) -> None:
        with file_errors(self.manifest_path):
            write_durably(self.manifest_path, manifest.dumps().encode(), 0o644)

    def status(self) -> Document:
        """What the service last reported, corrected by whether it still runs."""
        return self.status_file.read(self.created_settings(), self.is_served(), time.time())

    def holding(self, command: Literal["invite", "backup"]) -> AbstractContextManager[None]:
        """Lets one such command run at a time."""
        return self._holding(self.path / f"{command}.lock", command, _COMMAND_SECONDS)

    def check_owner(self) -> None:
        """For a command whose files `teems serve` must be able to use."""
        with file_errors(self._lock_path), suppress(FileNotFoundError):
            if (owner := self._lock_path.stat().st_uid) != os.geteuid():
                raise InputError(f"run this as the user who serves {self.path} (uid {owner})")

    def _read_settings(self) -> tuple[Settings | None, str | None]:
        """With what is wrong with the file, if they come from its spare copy."""
        path, spare = self._settings_path, self._spare_settings()
        with file_errors(path):
            if not path.exists():
                return (spare, f"{path} is missing") if spare and self._remains() else (None, None)
        try:
            settings = _settings_from(read_document(path), path)
        except InputError as error:
            if spare and not isinstance(error, OtherVersionError):
                return spare, str(error)
            raise
        if spare and spare.identity != settings.identity and spare.is_same_fleet(settings):
            return spare, f"{path} is damaged: it has other parameters or keys than the fleet"
        return settings, None

    def _spare_settings(self) -> Settings | None:
        document = read_spare(self._settings_path)
        return _settings_from(document, self._settings_path) if document else None

    def _remains(self) -> Path | None:
        paths = self.manifest_path, *stored_in(self.path)
        return next((path for path in paths if path.exists()), None)

    def is_served(self) -> bool:
        with file_errors(self._lock_path):
            try:
                with suppress(FileNotFoundError), locked(self._lock_path, shared=True):
                    pass
            except BlockingIOError:
                return True
        return False

    @contextmanager
    def _holding(self, path: Path, command: str, wait_seconds: float) -> Iterator[None]:
        with ExitStack() as stack:
            with file_errors(path):
                try:
                    stack.enter_context(locked(path, wait_seconds=wait_seconds))
                except BlockingIOError:
                    raise InputError(
                        f"another `teems {command}` is already running in {self.path}"
                    ) from None
            yield


def _settings_from(document: Document, path: Path) -> Settings:
    try:
        return Settings.from_json(document)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
