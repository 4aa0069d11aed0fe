"""What the core has registered, and how an engine from a file joins it."""

import base64
import os
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pyteems._engines.compiler import library, read_engine
from pyteems._engines.names import PINNED, is_file_name, name_of, sha256_of
from pyteems._engines.numbers import SHIPPED, number_of_source
from pyteems._errors import InputError
from pyteems._installation import HAS_CORE

if HAS_CORE:
    from pyteems import _core


@dataclass(frozen=True)
class Engine:
    """A way to move mail into its slots."""

    name: str
    number: int  # In the encoded parameters.
    summary: str
    oblivious: bool  # What it claims. `teems audit` checks that.
    sha256: str  # Of its source, if that is not ours.

    @property
    def pinned(self) -> str:
        """Its value in `Params`."""
        return f"{self.name}@{self.sha256}" if self.sha256 else self.name


class Channel(NamedTuple):
    name: str
    summary: str


_loaded: dict[str, Engine] = {}
_portable: dict[str, str] = {}


def _engine(entry: tuple[str, int, bytes, bool, str]) -> Engine:
    name, number, summary, oblivious, sha256 = entry
    return Engine(name, number, summary.decode(errors="replace"), oblivious, sha256)


@cache
def engines() -> tuple[Engine, ...]:
    """Those that were compiled into this build. The messenger alone knows them by number."""
    if not HAS_CORE:
        return tuple(Engine(name, number, "", hides, "") for name, number, hides in SHIPPED)
    return tuple(sorted(map(_engine, _core.engines()), key=lambda engine: engine.number))


def channels() -> tuple[Channel, ...]:
    return tuple(Channel(name, summary.decode()) for name, _, summary, *_ in _core.channels())


def pin(given: object) -> str:
    """The value for `Params` of a name or a file. It reads and hashes a file, and runs nothing."""
    text = str(os.fspath(given)) if isinstance(given, str | os.PathLike) else ""
    names = [engine.name for engine in engines() if not engine.sha256]
    if text.lower() in names:
        return text.lower()
    if PINNED.fullmatch(text):
        return text
    if is_file_name(text) and "\0" not in text:
        return read_engine(Path(os.path.expanduser(text)))  # noqa: PTH111, which raises for ~nobody.
    raise InputError(
        f"engine must be {', '.join(names)} or a C++ file such as mine.cpp, not {given!r}"
    )


def for_service(given: str) -> str:
    """Like `pin`, for a fleet with real users. Its manifest must never make a client run code."""
    for engine in engines():
        if given == engine.pinned or given.lower() == engine.name.lower():
            if not engine.oblivious:
                raise InputError(
                    f"the engine {engine.name} hides nothing, so it is for experiments only"
                )
            return engine.pinned
    if not HAS_CORE and PINNED.fullmatch(given):  # An operator's own, which only servers run.
        return given
    names = ", ".join(engine.name for engine in engines() if engine.oblivious)
    raise InputError(f"a messenger's engine must be one of this build's ({names}), not {given!r}")


def is_built_in(engine: str) -> bool:
    return _compiled_in(engine) is not None


def find(engine: str) -> Engine:
    """By its pinned name. One from a file is compiled if need be, and loaded into this process."""
    return _compiled_in(engine) or _loaded.get(engine) or _load(engine, str(library(engine)))


def number_of(engine: str) -> int:
    """In the encoded parameters. Where there is a core, this loads the engine into it."""
    if not HAS_CORE and sha256_of(engine):
        return number_of_source(sha256_of(engine))
    return find(engine).number


def portable_library(engine: str) -> str:
    """As text, what `adopt` needs in another process of this build, which may have no compiler."""
    if engine not in _portable and not is_built_in(engine) and (path := library(engine)):
        _portable[engine] = base64.b64encode(zlib.compress(path.read_bytes(), 1)).decode()
    return _portable.get(engine, "")


def adopt(engine: str, portable: str) -> None:
    """Loads the library without writing to any disk."""
    if portable and engine not in _loaded:
        # Left open: the loader would take a later file of the same name for this one.
        descriptor = os.memfd_create("engine")
        path = Path(f"/proc/self/fd/{descriptor}")
        path.write_bytes(zlib.decompress(base64.b64decode(portable)))
        _load(engine, str(path))
        _portable[engine] = portable


def _compiled_in(engine: str) -> Engine | None:
    name, sha256 = name_of(engine), sha256_of(engine)
    for each in engines():
        if each.sha256 == sha256 and (sha256 or each.name == name):
            return replace(each, name=name)
    return None


def _load(engine: str, path: str) -> Engine:
    engines()  # Lists the build's own before any other joins them.
    try:
        loaded = _engine(_core.load_engine(os.fsencode(path)))
    except ValueError as error:
        raise InputError(f"cannot load the engine {name_of(engine)}: {error}") from None
    _loaded[engine] = replace(loaded, name=name_of(engine))
    return _loaded[engine]
