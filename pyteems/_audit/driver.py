"""Runs the program of core/audit, and reads what it says."""

import platform
import re
import shutil
import signal
import struct
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pyteems import _core
from pyteems._audit.verdicts import CannotRunError, CheckFailedError, NotApplicableError
from pyteems._formats.params import Params, encode

SOURCES = Path(__file__).with_name("core").resolve()
TRUSTED_FOLDERS = ("oblivious", "crypto", "enclave", "channels", "engines")
_DRIVER = Path(__file__).with_name("driver.bin")
_PATIENCE_SECONDS = 900
_COMMENT_OR_TEXT = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*")', re.DOTALL)
_OUR_LINE = re.compile(r"(\w+/\w+\.[ch]pp):[1-9]\d*")
# Whoever compiles an engine from a user's file first copies it into a folder of its own.
_USERS_LINE = re.compile(r"engines/[^/]+/([^/]+\.(?i:cpp|cc|cxx):[1-9]\d*)")

Word = str | int | Path


def shipped_driver() -> Path:
    """The driver that was linked with the extension's own objects."""
    if platform.machine() != "x86_64":
        raise NotApplicableError("the audit's driver needs an x86-64 CPU")
    if not _DRIVER.exists():
        raise CannotRunError("this installation has no audit driver, which needs Linux")
    return _DRIVER


def tool(name: str, package: str) -> str:
    """The path of a program that a check needs."""
    if (path := shutil.which(name)) is None:
        raise CannotRunError(f"{name} is not installed (Debian package: {package})")
    return path


def need_paths(simd: str, provider: str | None = None) -> None:
    """Skips a check of code that cannot run here."""
    if simd not in _core.available_simd():
        raise NotApplicableError(f"this CPU has no {simd}")
    if provider is not None and provider not in _core.available_crypto():
        raise CannotRunError(f"this build has no {provider}")


def run(
    command: Sequence[Word],
    env: dict[str, str] | None = None,
    tolerated: int = 0,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Runs a program to its end, and fails the check unless it ends with 0 or `tolerated`."""
    words = [str(word) for word in command]
    name = Path(words[0]).name
    try:
        done = subprocess.run(
            words, capture_output=True, env=env, cwd=cwd, timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise CheckFailedError(f"{name} did not end within {_PATIENCE_SECONDS} s") from None
    except OSError as error:
        raise CheckFailedError(f"{name} could not run to its end: {error}") from None
    if done.returncode not in (0, tolerated):
        last_lines = done.stderr.decode(errors="replace").strip().splitlines()[-6:]
        how = signal.strsignal(-done.returncode) if done.returncode < 0 else None
        ending = f"{name} ended with status {done.returncode}" + (f" ({how})" if how else "")
        raise CheckFailedError("\n".join([ending, *last_lines]))
    return done


def run_shipped(*job: Word) -> bytes:
    """The output of a job on the paths that new enclaves take, under no tracker."""
    return run([shipped_driver(), _core.simd(), _core.crypto(), *job]).stdout


def words_of(params: Params) -> list[Word]:
    """Parameters as the driver reads them."""
    encoded = encode(params)
    words = struct.iter_unpack("<I", encoded + bytes(-len(encoded) % 4))
    numbers = [number for (number,) in words]
    return [len(numbers), *numbers]


def facts_in(output: bytes) -> dict[str, list[int]]:
    """The numbers that the driver told, by name and in order."""
    facts = defaultdict(list)
    for name, number in re.findall(rb"^(\w+) (\d+)$", output, re.MULTILINE):  # Engines may print.
        facts[name.decode()].append(int(number))
    return facts


def own_lines(places: Iterable[str]) -> tuple[str, ...]:
    """Of places written `path:line`, those in our source, as `core/…:line`, or a user's engine."""
    lines = []
    for place in places:
        if (found := _OUR_LINE.search(place)) and (SOURCES / found[1]).exists():
            lines.append(f"core/{found[0]}")
        elif found := _USERS_LINE.search(place):
            lines.append(found[1])
    return tuple(lines)


def trusted_sources(pattern: str) -> list[Path]:
    """The files of the code that runs inside an enclave on every backend."""
    return [path for name in TRUSTED_FOLDERS for path in sorted((SOURCES / name).rglob(pattern))]


def place_of(path: Path) -> str:
    """How a report names a source file."""
    return f"core/{path.relative_to(SOURCES)}" if path.is_relative_to(SOURCES) else path.name


def without_comments(source: str) -> str:
    """C++ whose lines keep their numbers."""
    return _COMMENT_OR_TEXT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), source)
