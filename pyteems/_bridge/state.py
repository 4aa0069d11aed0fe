"""What a bridge keeps in the home: its settings, and how far it has got."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Self

from pyteems._client.home import disk_errors
from pyteems._errors import InputError
from pyteems._files import write_durably
from pyteems._formats.text import read_text

FILE = "xmpp.json"
_VERSION = 1


@dataclass
class State:
    owner: str = ""
    component: str = ""
    secret_file: str = ""
    server: str = "127.0.0.1"
    port: int = 5347
    last_letter: int = 0  # The server has all up to here, except those that are held.
    last_notice: int = 0
    held: list[int] = field(default_factory=list)
    offered: list[str] = field(default_factory=list)  # JIDs' local parts, to the roster.
    receipts: dict[str, list[str]] = field(default_factory=dict)  # By letter: local part, id.
    rooms: dict[str, dict[str, str]] = field(default_factory=dict)  # Each device, with its nick.
    unseen: dict[str, int] = field(default_factory=dict)  # By room: the first that no device has.

    @classmethod
    def load(cls, home: Path) -> Self:
        path, defaults = home / FILE, cls()
        if not path.exists():
            return defaults
        try:
            saved = json.loads(read_text(path))
            if saved["version"] != _VERSION:
                raise ValueError("it is from a newer version of pyteems")
            values = {each.name: saved[each.name] for each in fields(cls)}
            for name, value in values.items():
                if type(value) is not type(getattr(defaults, name)):
                    raise ValueError(f"{name} cannot be {value!r}")
        except (ValueError, KeyError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"cannot use {path} ({cause}); remove it to start anew") from None
        return cls(**values)

    def save(self, home: Path) -> None:
        with disk_errors():
            write_durably(home / FILE, json.dumps({"version": _VERSION, **asdict(self)}).encode())
