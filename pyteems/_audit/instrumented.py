"""Compiles the driver anew with Clang, for MemorySanitizer and with a counter on every region.

Objects are cached by their content, so a second audit compiles only what has changed.
"""

import hashlib
import os
import random
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from pyteems import _core
from pyteems._audit.driver import SOURCES, Word, run, shipped_driver, tool, trusted_sources
from pyteems._audit.verdicts import CannotRunError, CheckFailedError
from pyteems._files import cache_folder
from pyteems._machine import physical_cores

_LANGUAGE = ("-std=c++20", "-fPIE", "-gline-tables-only", "-gdwarf-4", f"-I{SOURCES}")
# Only a mark makes a value secret. So the system's C++ library needs no rebuilding.
_SANITIZE = (
    *("-O1", "-fsanitize=memory", "-fsanitize-recover=memory"),
    *("-mllvm", "-msan-poison-stack=0", "-mllvm", "-msan-poison-undef=0"),
)
# Most counts are differences of others, which a lost update would turn from zero to not zero.
_COUNT = ("-fprofile-instr-generate", "-fcoverage-mapping", "-fprofile-update=atomic")
_AVX2 = ("-mavx2", "-mbmi2")
_SIMD_FLAGS = {
    "avx2": _AVX2,
    "avx512": (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"),
}
_COMMON_HEADERS = ("algorithm", "array", "atomic", "memory", "optional", "span", "string", "vector")
_INCLUDE = re.compile(rb'^\s*#\s*include "([^"]+)"', re.MULTILINE)
_KEPT_SECONDS = 7 * 24 * 3600


def build(folder: Path, engines: Sequence[Path] = ()) -> Path:
    """Returns the program, in `folder`. `engines` are the sources of users' engines."""
    shipped_driver()  # Where there is none, its source does not compile either.
    compiler = _Compiler(folder)
    # Of an inline function the linker keeps the first copy, which must be one that counts.
    counted = [*trusted_sources("*.cpp"), *engines, SOURCES / "audit/leaks_unreached.cpp"]
    counted.remove(SOURCES / "oblivious/taint.cpp")
    others = [path for name in ("platform", "audit") for path in (SOURCES / name).glob("*.cpp")]
    sources = [*counted, *sorted(others), SOURCES / "swarm/traffic.cpp"]
    flags = {source: _flags(source, source in counted) for source in sources}
    for source in engines:  # As _engines compiles them. The folder's name is the file's hash.
        identity = f'-DTEEMS_SOURCE_FILE="{source.name}", "{source.parent.name}"'
        flags[source] = (*_SANITIZE, *_COUNT, identity, "-xc++")
    objects = compiler.objects(flags)
    program = folder / "sanitized"
    run([compiler.path, "-fsanitize=memory", _COUNT[0], "-pthread", *objects, "-o", program])
    return program


def _flags(source: Path, counted: bool) -> tuple[str, ...]:
    simd = source.stem.rpartition("_")[2]
    if simd in _SIMD_FLAGS and simd not in _core.available_simd():
        return _SIMD_FLAGS[simd]  # Only linked and never run, so compiled in the quickest way.
    return (*_SIMD_FLAGS.get(simd, ()), *_SANITIZE, *(_COUNT if counted else ()))


class _Compiler:
    def __init__(self, folder: Path) -> None:
        self.path = tool("clang++", "clang")
        self._version = run([self.path, "--version"]).stdout
        self._folder = folder
        self._cache = cache_folder("audit")
        self._read = cache(Path.read_bytes)
        self._try_runtime()

    def objects(self, flags: dict[Path, tuple[str, ...]]) -> list[Path]:
        """One for each source."""
        targets = {source: self._target(source, flags[source]) for source in flags}
        missing = [source for source in flags if not targets[source].exists()]
        random.shuffle(missing)  # Two audits at once then share the work.
        if missing:
            header = self._folder / "common.hpp"
            header.write_text("".join(f"#include <{name}>\n" for name in _COMMON_HEADERS))
            run([self.path, *_LANGUAGE, *_SANITIZE, header, "-o", header.with_suffix(".pch")])
            with ThreadPoolExecutor(physical_cores()) as pool:
                list(
                    pool.map(lambda each: self._compile(each, flags[each], targets[each]), missing)
                )
        for target in targets.values():
            target.touch()
        for old in self._cache.glob("*.o"):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink(missing_ok=True)
        return list(targets.values())

    def _target(self, source: Path, flags: Sequence[str]) -> Path:
        digest = hashlib.sha256(self._version + repr((source, _LANGUAGE, flags)).encode())
        files = [source]
        for file in files:
            digest.update(hashlib.sha256(self._read(file)).digest())
            for name in map(os.fsdecode, _INCLUDE.findall(self._read(file))):
                paths = ((folder / name).resolve() for folder in (file.parent, SOURCES))
                files += [path for path in paths if path.is_file() and path not in files]
        return self._cache / f"{digest.hexdigest()}.o"

    def _compile(self, source: Path, flags: Sequence[str], target: Path) -> None:
        if target.exists():
            return
        words: list[Word] = [*_LANGUAGE, *flags]
        if _AVX2[0] not in flags:
            words += ["-include-pch", self._folder / "common.pch"]
        run([self.path, *words, "-c", source, "-o", target])  # Clang renames it into place.

    def _try_runtime(self) -> None:
        source, program = self._folder / "empty.cpp", self._folder / "empty"
        source.write_text("int main() {}\n")
        try:
            run([self.path, "-fsanitize=memory", source, "-o", program])
            run([program])
        except CheckFailedError as error:
            raise CannotRunError(
                f"Clang's MemorySanitizer does not work here (is libclang-rt-dev missing?): {error}"
            ) from None
