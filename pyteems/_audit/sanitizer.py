"""Secret taint under MemorySanitizer, which runs AVX-512 and also reports a secret divisor.

It has to compile the source anew, so it judges Clang's code and not the shipped one.
"""

import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyteems import _core
from pyteems._audit import workloads
from pyteems._audit.driver import (
    SOURCES,
    TRUSTED_FOLDERS,
    Word,
    need_paths,
    own_lines,
    run,
    shipped_driver,
    tool,
)
from pyteems._audit.verdicts import (
    CannotRunError,
    CheckFailedError,
    Leak,
    demand_caught,
    refuse_leaks,
)
from pyteems._machine import physical_cores

_LANGUAGE = ("-std=c++20", "-fPIE", "-gline-tables-only", "-gdwarf-4", f"-I{SOURCES}")
# Only a mark makes a value secret. So the system's C++ library needs no rebuilding.
_SANITIZE = (
    *("-fsanitize=memory", "-fsanitize-recover=memory"),
    *("-mllvm", "-msan-poison-stack=0", "-mllvm", "-msan-poison-undef=0"),
)
_REPORTED = 77
_RUN_OPTIONS = (
    f"halt_on_error=0:poison_in_malloc=0:poison_in_free=0:symbolize=0:exitcode={_REPORTED}"
)
_AVX2 = ("-mavx2", "-mbmi2")
_SIMD_FLAGS = {
    "avx2": _AVX2,
    "avx512": (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"),
}
_COMMON_HEADERS = ("algorithm", "array", "atomic", "memory", "optional", "span", "string", "vector")
_MOST_REPORTS = 200


class Sanitizer:
    """Builds its own driver in `folder` at first need, for AVX-512 or else for portable code."""

    def __init__(self, folder: Path) -> None:
        self.simd = "avx512" if "avx512" in _core.available_simd() else "portable"
        self._folder = folder
        self._program = folder / "sanitized"
        self._building = threading.Lock()

    def check(self, simd: str) -> str:
        """Runs whole epochs, and the routines at large sizes."""
        need_paths(simd)
        output, leaks = self._watch(workloads.PROTOCOL + workloads.KERNELS)
        refuse_leaks(leaks)
        return workloads.demand_taint_arrived(output)

    def control(self) -> str:
        """The same watch must catch each kind of leak."""
        planted = ["branch", "address", "divisor", "output"]
        planted += ["vector-branch"] if self.simd == "avx512" else []
        for leak in planted:
            demand_caught(leak, "use", self._watch(["leak", leak])[1])
        return f"caught the planted leaks {', '.join(planted)}"

    def _watch(self, jobs: Sequence[Word]) -> tuple[bytes, list[Leak]]:
        with self._building:
            if not self._program.exists():
                self._build()
        env = {**os.environ, "MSAN_OPTIONS": _RUN_OPTIONS}
        done = run([self._program, self.simd, "stand-in", *jobs], env, tolerated=_REPORTED)
        reports = done.stderr.decode(errors="replace").split("WARNING: MemorySanitizer")[1:]
        stacks = {tuple(re.findall(r"sanitized\+(0x\w+)", report)[:4]) for report in reports}
        if done.returncode and not stacks:
            raise CheckFailedError(f"the sanitizer gave up: {done.stderr[-300:]!r}")
        return done.stdout, [self._leak(stack) for stack in sorted(stacks)[:_MOST_REPORTS]]

    def _leak(self, addresses: Sequence[str]) -> Leak:
        places = run([tool("addr2line", "binutils"), "-i", "-e", self._program, *addresses])
        return Leak("use", own_lines(places.stdout.decode().splitlines()))

    def _build(self) -> None:
        shipped_driver()  # Where there is none, its source does not compile either.
        compiler = tool("clang++", "clang")
        self._try_runtime(compiler)
        header = self._folder / "common.hpp"
        header.write_text("".join(f"#include <{name}>\n" for name in _COMMON_HEADERS))
        run([compiler, *_LANGUAGE, *_SANITIZE, "-O2", header, "-o", header.with_suffix(".pch")])
        folders = (*TRUSTED_FOLDERS, "platform", "audit")
        sources = [path for name in folders for path in sorted((SOURCES / name).glob("*.cpp"))]
        sources.remove(SOURCES / "oblivious/taint.cpp")
        sources.append(SOURCES / "swarm/traffic.cpp")
        with ThreadPoolExecutor(physical_cores()) as pool:
            objects = list(pool.map(lambda source: self._compile(compiler, source), sources))
        run([compiler, "-fsanitize=memory", "-pthread", *objects, "-o", self._program])

    def _try_runtime(self, compiler: str) -> None:
        source, program = self._folder / "empty.cpp", self._folder / "empty"
        source.write_text("int main() {}\n")
        try:
            run([compiler, "-fsanitize=memory", source, "-o", program])
            run([program])
        except CheckFailedError as error:
            raise CannotRunError(
                f"Clang's MemorySanitizer does not work here (is libclang-rt-dev missing?): {error}"
            ) from None

    def _compile(self, compiler: str, source: Path) -> Path:
        simd = source.stem.rpartition("_")[2]
        flags: list[Word] = [*_SIMD_FLAGS.get(simd, ())]
        if simd not in (*_SIMD_FLAGS, "portable"):
            flags += [*_SANITIZE, "-O2", "-include-pch", self._folder / "common.pch"]
        elif simd == self.simd:
            flags += [*_SANITIZE, "-O2"]
        # Otherwise it is only linked and never run, so it is compiled in the quickest way.
        target = self._folder / f"{source.parent.name}-{source.stem}.o"
        run([compiler, *_LANGUAGE, *flags, "-c", source, "-o", target])
        return target
