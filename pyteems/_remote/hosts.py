"""Reads `--hosts`: a TOML file, or a list of SSH names."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pyteems._errors import InputError
from pyteems._fleet.launcher import Host
from pyteems._formats.params import whole_number
from pyteems._formats.text import likely_fix, plain_keys, read_text
from pyteems._formats.toml import MAX_TOML_BYTES, TomlError, parse_toml

Hosts = str | os.PathLike[str] | Sequence[str]

VERSION = 1
MAX_HOSTS = 256
_MAX_TEXT_CHARACTERS = 1024
_LIST_KEYS = ("host", "hosts")
_LAYOUT = 'write [[host]] and then name = "lab1" for each host'


@dataclass(frozen=True)
class SshHost:
    """One entry of a hosts file."""

    name: str
    address: str | None = None  # Otherwise the one at which SSH reaches it.
    cores: int | None = None
    ports: range | None = None
    python: str | None = None
    folder: str = "~/.pyteems/builds"
    timeout: float = Host.silence_seconds


def read_hosts(given: Hosts) -> list[SshHost]:
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _names_a_file(given)):
        path = Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib raises for an unknown user)
        text = read_text(path, MAX_TOML_BYTES)
        try:
            return _checked(_from_toml(parse_toml(text)))
        except TomlError as error:
            raise InputError(f"{path} is not valid TOML: {error}; {_LAYOUT}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    if not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
        raise InputError(f"hosts must be a file or a list of SSH names, not {given!r}")
    names = filter(str.strip, given.split(",")) if isinstance(given, str) else given
    return _checked(
        [SshHost(_text("a host's name", name)) for name in islice(names, MAX_HOSTS + 1)]
    )


def _names_a_file(text: str) -> bool:
    has_folder = "/" in text.replace("ssh://", "")
    is_here = os.path.exists(text) and not os.path.isdir(text)  # noqa: PTH110, PTH112
    return has_folder or text.lower().endswith(".toml") or is_here


def _checked(hosts: list[SshHost]) -> list[SshHost]:
    if not hosts:
        raise InputError(f"no host is named; give names such as a,b,c, or in a file {_LAYOUT}")
    if len(hosts) > MAX_HOSTS:
        raise InputError(f"too many hosts are named; the limit is {MAX_HOSTS}")
    name, count = Counter(host.name for host in hosts).most_common(1)[0]
    if count > 1:
        raise InputError(f"{name} is named {count} times; name each host once")
    return hosts


def _from_toml(document: dict[str, Any]) -> list[SshHost]:
    top = plain_keys(document)
    if whole_number("version", top.pop("version", VERSION), 1, 2**31) > VERSION:
        raise InputError("it is for a newer pyteems; upgrade to read it")
    lists = [top.pop(key) for key in _LIST_KEYS if key in top]
    if not all(isinstance(each, list) for each in lists) or top.keys() & {"name", "address"}:
        raise InputError(_LAYOUT)
    for_all = _settings(top, also_known=["host"])
    entries = [entry for each in lists for entry in each][: MAX_HOSTS + 1]
    return [_host(number, entry, for_all) for number, entry in enumerate(entries, 1)]


def _host(number: int, entry: object, for_all: dict[str, Any]) -> SshHost:
    label = f"host {number}"
    try:
        values = plain_keys(entry) if isinstance(entry, dict) else {"name": entry}
        label += f" ({values['name']!s:.80})" if "name" in values else ""
        settings = _settings(values)
        if "name" not in settings:
            raise InputError('it has no name; add name = "..." with what you would type after ssh')
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    return SshHost(**{**for_all, **settings})


def _settings(table: Mapping[str, Any], also_known: Sequence[str] = ()) -> dict[str, Any]:
    for key in table:
        if key not in _READERS:
            fix = likely_fix(key, [*_READERS, *also_known])
            raise InputError(f"there is no setting {key!r}; {fix}")
    return {key: _READERS[key](key, value) for key, value in table.items()}


def _text(key: str, value: object) -> str:
    if isinstance(value, str) and len(value) > _MAX_TEXT_CHARACTERS:
        raise InputError(f"{key} is longer than the limit of {_MAX_TEXT_CHARACTERS} characters")
    if not isinstance(value, str) or not value.strip() or not value.strip().isprintable():
        raise InputError(f"{key} must be one line of text in quotes, not {value!r}")
    return value.strip()


def _address(key: str, value: object) -> str:
    address = _text(key, value).strip("[]")
    if address in ("0.0.0.0", "::", "*"):
        raise InputError(f"peers cannot dial {address}; give one address of that host")
    return address


def _folder(key: str, value: object) -> str:
    if ":" in (folder := _text(key, value)):
        raise InputError(f"{key} cannot contain a colon, where Python would split its search path")
    return folder


def _number(key: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,9}\s*", value):
        value = int(value)
    return whole_number(key, value, least, most)


def _ports(key: str, value: object) -> range:
    ends = re.split(r"-|–|\.\.|:", value) if isinstance(value, str) else [value]
    if isinstance(value, list) or len(ends) > 2:
        raise InputError(f'{key} must be one range, such as "7000-7099", not {value!r}')
    first = _number("a port", ends[0], 1024, 65535)
    return range(first, _number("the last port", ends[-1], first, 65535) + 1)


_READERS: dict[str, Callable[[str, object], object]] = {
    "name": _text,
    "address": _address,
    "cores": lambda key, value: _number(key, value, 1, 65536),
    "ports": _ports,
    "python": _text,
    "folder": _folder,
    "timeout": lambda key, value: _number(key, value, 3, 3600),
}
