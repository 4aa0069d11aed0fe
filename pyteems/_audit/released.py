"""Lists every value that the trusted code releases, with the reason that it gives."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pyteems._audit import engines
from pyteems._audit.driver import SOURCES, place_of, trusted_sources, without_comments
from pyteems._audit.verdicts import demand

_DEFINITIONS = (
    *("core/oblivious/secret.hpp", "core/oblivious/raw.hpp", "core/oblivious/taint.cpp"),
    # These two hand the marks on to an engine's library.
    *("core/platform/engine_entry.hpp", "core/platform/engine_loader.cpp"),
)
# From a way out of secrecy to the first string, if that ends a call within the statement.
_RELEASE = re.compile(r'\b(declassify|mark_public)\b(?:[^";]*,\s*((?:"[^"]*"\s*)+)\))?')
# The compiler refuses SecretWord::raw() unless a file includes its definition, or writes one.
_RAW = re.compile(r"\braw\.hpp\b|\bSecretWord\s*::\s*raw\b")
_PRIMITIVE = re.compile(r"core/oblivious/\w+\.cpp")
_PLANTED = {
    "no reason": 'if (declassify(is_real(route), "")) kept++;',
    "bare mark": "mark_public(&route, sizeof route);",
    "raw bits": '#include "oblivious/raw.hpp"',
}


class Release(NamedTuple):
    place: str
    reason: str  # Empty if it gives none.


def check() -> str:
    """Fails for a release without a reason, and for raw bits outside the primitives."""
    found = trusted_releases()
    demand(found, "found no release at all, so the source is missing")
    own = [engines.source_of(each) for each in engines.oblivious()]
    return _judge(found + _releases([file for file in own if not file.is_relative_to(SOURCES)]))


def check_engine(engine: str) -> str:
    """The same for one engine's file."""
    return _judge(_releases([engines.source_of(engine)]))


def control() -> str:
    """Code that releases a value and does not say why."""
    for leak, source in _PLANTED.items():
        caught = any(not release.reason for release in releases_in(leak, source))
        demand(caught, f"the planted leak '{leak}' was not caught")
    return f"caught the planted leaks {', '.join(_PLANTED)}"


def trusted_releases() -> list[Release]:
    """All those in the source that came with this package."""
    platform = sorted((SOURCES / "platform").rglob("*.[ch]pp"))
    return _releases([*trusted_sources("*.[ch]pp"), *platform])


def releases_in(name: str, source: str) -> Iterator[Release]:
    """Those in one file of C++."""
    code = without_comments(source)

    def place(found: re.Match[str]) -> str:
        line = code.count("\n", 0, found.start()) + 1
        return f"{name}:{line}"

    for found in _RELEASE.finditer(code):
        literals = found[2] if found[1] == "declassify" and found[2] else ""
        yield Release(place(found), "".join(re.findall(r'"([^"]*)"', literals)).strip())
    if not _PRIMITIVE.fullmatch(name):
        yield from (Release(place(found), "") for found in _RAW.finditer(code))


def _releases(files: Sequence[Path]) -> list[Release]:
    return [
        release
        for path in files
        if place_of(path) not in _DEFINITIONS
        for release in releases_in(place_of(path), path.read_text("utf-8", "replace"))
    ]


def _judge(found: Sequence[Release]) -> str:
    unexplained = [release.place for release in found if not release.reason]
    demand(not unexplained, f"released without a reason at {', '.join(unexplained)}")
    lines = [f"{release.place}: {release.reason}" for release in found]
    return "\n".join([f"{len(found)} releases, each with its reason", *lines])
