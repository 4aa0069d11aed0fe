"""Lists every value that the trusted code releases, with the reason that it gives."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pyteems._audit.driver import SOURCES, TRUSTED_FOLDERS
from pyteems._audit.verdicts import demand

_DEFINITIONS = (
    *("core/oblivious/secret.hpp", "core/oblivious/taint.cpp"),
    # These two hand the marks on to an engine's library.
    *("core/platform/engine_entry.hpp", "core/platform/engine_loader.cpp"),
)
_COMMENT_OR_TEXT = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*")', re.DOTALL)
# From a way out of secrecy to the first string, if that ends a call within the statement.
_RELEASE = re.compile(r'\b(declassify|mark_public)\b(?:[^";]*,\s*((?:"[^"]*"\s*)+)\))?')
_PLANTED = {
    "no reason": 'if (declassify(is_real(route), "")) kept++;',
    "bare mark": "mark_public(&route, sizeof route);",
}


class Release(NamedTuple):
    place: str
    reason: str  # Empty if it gives none.


def check() -> str:
    """Fails for a release without a reason."""
    found = trusted_releases()
    demand(found, "found no release at all, so the source is missing")
    unexplained = [release.place for release in found if not release.reason]
    demand(not unexplained, f"released without a reason at {', '.join(unexplained)}")
    lines = [f"{release.place}: {release.reason}" for release in found]
    return "\n".join([f"{len(found)} releases, each with its reason", *lines])


def control() -> str:
    """Code that releases a value and does not say why."""
    for leak, source in _PLANTED.items():
        caught = any(not release.reason for release in releases_in(leak, source))
        demand(caught, f"the planted leak '{leak}' was not caught")
    return f"caught the planted leaks {', '.join(_PLANTED)}"


def trusted_releases() -> list[Release]:
    """All those in the source that came with this package."""
    files = {
        f"core/{path.relative_to(SOURCES)}": path
        for folder in (*TRUSTED_FOLDERS, "platform")
        for path in sorted((SOURCES / folder).rglob("*.[ch]pp"))
    }
    return [
        release
        for name, path in files.items()
        if name not in _DEFINITIONS
        for release in releases_in(name, path.read_text(encoding="utf-8"))
    ]


def releases_in(name: str, source: str) -> Iterator[Release]:
    """Those in one file of C++."""
    code = _COMMENT_OR_TEXT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), source)
    for found in _RELEASE.finditer(code):
        literals = found[2] if found[1] == "declassify" and found[2] else ""
        line = code.count("\n", 0, found.start()) + 1
        yield Release(f"{name}:{line}", "".join(re.findall(r'"([^"]*)"', literals)).strip())
