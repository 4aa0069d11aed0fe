"""The registry as the checks see it: which engines there are, their files, and fleets for them."""

import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pyteems import _engines
from pyteems._audit.driver import SOURCES, Word
from pyteems._audit.verdicts import CheckFailedError
from pyteems._errors import InputError
from pyteems._files import cache_folder
from pyteems._formats.params import Params, plan_of

_COMPILED_IN = Path(_engines.__file__).with_name("built") / "engines"


def oblivious() -> list[str]:
    """This build's engines that claim to hide the traffic, by their pinned names."""
    return [engine.pinned for engine in _engines.engines() if engine.oblivious]


def insecure() -> list[str]:
    """The others, which serve as controls."""
    return [engine.pinned for engine in _engines.engines() if not engine.oblivious]


def library_of(engine: str) -> Path | None:
    """Nothing for one that is linked into the driver."""
    return None if _engines.is_built_in(engine) else _engines.library(engine)


def loading(engine: str) -> list[Word]:
    """The job after which the driver has the engine."""
    library = library_of(engine)
    return ["engine", _engines.find(engine).number, library] if library else []


def source_of(engine: str) -> Path:
    """For one from a user's file, a copy of the version that was compiled."""
    name, sha256 = _engines.name_of(engine), _engines.sha256_of(engine)
    if not sha256:
        files = sorted((SOURCES / "engines").glob("*.cpp"))
        found = [file for file in files if f'.name = "{name}"' in file.read_text("utf-8")]
    elif _engines.is_built_in(engine):
        found = list((_COMPILED_IN / sha256).glob("*"))
    else:
        found = [_copied(engine)]
    if not found:
        raise CheckFailedError(f"this installation lacks the source of the engine {name}")
    return found[0]


def accepted(params: Params, engine: str) -> Params | None:
    """The fleet with this engine, unless the engine refuses it."""
    with suppress(InputError):
        plan_of(params := replace(params, engine=engine))
        return params
    return None


def fitted(params: Params, engine: str) -> Params:
    """The same, with another number of servers if the engine insists."""
    for servers in (params.servers, 2, 4, 3, 1):
        fleet = replace(params, servers=servers, clients=max(params.clients, 3 * servers))
        if found := accepted(fleet, engine):
            return found
    plan_of(params := replace(params, engine=engine))  # Raises with the engine's own reason.
    return params


def _copied(engine: str) -> Path:
    folder = cache_folder(f"audit/engines/{_engines.sha256_of(engine)}")
    copy, unit = folder / _engines.name_of(engine), _engines.source(engine)
    if unit and not copy.exists():
        draft = folder / str(uuid.uuid4())  # Another check may be doing the same.
        draft.write_bytes(unit.read_bytes().partition(b"#line 1 ")[2].partition(b"\n")[2])
        draft.replace(copy)
    return copy
