"""Compiles an engine's file into a library, once for each version of it and of this build."""

import codecs
import hashlib
import os
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from pyteems._engines.names import FILE_NAME, NAME_RULE, name_of, sha256_of
from pyteems._errors import InputError, TeemsError
from pyteems._files import cache_folder, read_bounded

_BUILT = Path(__file__).with_name("built")
_MAX_SOURCE_BYTES = 1 << 20
_PATIENCE_SECONDS = 600
_MOST_LINES = 60
_UNIT, _LIBRARY = Path("unit/engine.cpp"), Path("unit/engine.so")
_FLAGS = (
    *("-std=c++20", "-O3", "-DNDEBUG", "-Werror=return-type", "-gdwarf-4", "-g1"),
    *("-shared", "-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden"),
    *("-Wl,--no-undefined", "-Wl,--exclude-libs,ALL", "-Wl,-z,noexecstack"),
)

_texts: dict[str, bytes] = {}  # As they were read, since the file may be edited during a sweep.


def read_engine(path: Path) -> str:
    """Returns the file's pinned name."""
    if not FILE_NAME.fullmatch(path.name):
        raise InputError(f"rename {path}: {NAME_RULE}")
    text = read_bounded(path, _MAX_SOURCE_BYTES)
    if b"\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    engine = f"{path.name}@{hashlib.sha256(text).hexdigest()}"
    _texts[engine] = text
    return engine


def library(engine: str) -> Path | None:
    """The compiled form of an engine from a file, with its symbols and lines."""
    return _compiled(engine) / _LIBRARY if sha256_of(engine) else None


def source(engine: str) -> Path | None:
    """The same engine as one translation unit, which registers it wherever it is linked."""
    return _compiled(engine) / _UNIT if sha256_of(engine) else None


def _compiled(engine: str) -> Path:
    try:
        root = cache_folder("engines").absolute()
        folder = root / hashlib.sha256(engine.encode() + _build_digest()).hexdigest()[:32]
        if (folder / _LIBRARY).exists():
            return folder
        if engine not in _texts:
            raise InputError(f"this version of {name_of(engine)} is not in {root}; name its file")
        with tempfile.TemporaryDirectory(dir=root) as draft:
            _compile(engine, Path(draft))
            (folder / _UNIT.parent).mkdir(parents=True, exist_ok=True)
            for made in (_UNIT, _LIBRARY):  # Another process may be doing the same.
                (draft / made).replace(folder / made)
    except OSError as error:
        raise TeemsError(
            f"cannot keep a compiled engine ({error.filename}: {error.strerror});"
            " set XDG_CACHE_HOME to a folder that you can write"
        ) from None
    return folder


@cache
def _build_digest() -> bytes:
    files = sorted(path for path in _BUILT.rglob("*") if path.is_file())
    if not files:
        raise TeemsError(f"{_BUILT} is missing; install pyteems again")
    return hashlib.sha256(b"".join(map(Path.read_bytes, files)) + repr(_FLAGS).encode()).digest()


def _compile(engine: str, folder: Path) -> None:
    name, text = name_of(engine), _texts[engine].removeprefix(codecs.BOM_UTF8)
    identity = f'"{name}", "{sha256_of(engine)}"'
    (folder / name).write_bytes(text)  # The compiler quotes its lines from here.
    (folder / _UNIT.parent).mkdir()
    head = f'#define TEEMS_SOURCE_FILE {identity}\n#line 1 "{name}"\n'
    (folder / _UNIT).write_bytes(head.encode() + text)
    compiler = os.environ.get("CXX", "").strip() or "c++"
    try:
        done = subprocess.run(
            [
                *shlex.split(compiler),
                *_FLAGS,
                f"-DTEEMS_SOURCE_FILE={identity}",
                *("-I", _BUILT, "-include", "platform/engine_entry.hpp"),
                *(_UNIT, _BUILT / "libteems_trusted.a", "-o", _LIBRARY),
            ],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, ValueError):
        raise TeemsError(
            f"{name} needs a C++20 compiler, and {compiler} cannot be run; install g++ or set CXX"
        ) from None
    except subprocess.TimeoutExpired:
        raise TeemsError(f"{compiler} took over {_PATIENCE_SECONDS} s for {name}") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").expandtabs().splitlines()
        more = [f"… and {len(lines) - _MOST_LINES} more lines"] if len(lines) > _MOST_LINES else []
        raise InputError("\n".join([f"{name} does not compile:", *lines[:_MOST_LINES], *more]))
