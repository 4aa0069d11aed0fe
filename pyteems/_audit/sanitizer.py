"""Secret taint under MemorySanitizer, which runs AVX-512 and also reports a secret divisor.

It has to compile the source anew, so it judges Clang's code and not the shipped one.
"""

import os
import re
import threading
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyteems import _core
from pyteems._audit import instrumented, workloads
from pyteems._audit.driver import Word, need_paths, own_lines, run, tool
from pyteems._audit.verdicts import CheckFailedError, Leak, demand_caught, refuse_leaks

_REPORTED = 77
_RUN_OPTIONS = (
    f"halt_on_error=0:poison_in_malloc=0:poison_in_free=0:symbolize=0:exitcode={_REPORTED}"
)
_MOST_REPORTS = 200


@dataclass(frozen=True)
class TaintedRun:
    output: bytes
    leaks: list[Leak]
    profile: Path  # How often each region of the source was executed.


class Sanitizer:
    """Builds its driver in `folder` at first need, and runs each workload once for all checks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._program: Path | None = None
        self._runs: dict[str, TaintedRun] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def check(self, simd: str) -> str:
        """Runs whole epochs, and the routines at large sizes."""
        need_paths(simd)
        done = self.workload(simd)
        refuse_leaks(done.leaks)
        return workloads.demand_taint_arrived(done.output)

    def control(self) -> str:
        """The same watch must catch each kind of leak."""
        planted = ["branch", "address", "divisor", "output", "masked-branch"]
        planted += ["vector-branch"] if "avx512" in _core.available_simd() else []
        for leak in planted:
            demand_caught(leak, "use", self.watch(_core.available_simd()[0], ["leak", leak]).leaks)
        return f"caught the planted leaks {', '.join(planted)}"

    def program(self) -> Path:
        """The instrumented driver."""
        with self._locks["build"]:
            if self._program is None:
                self._program = instrumented.build(self._folder)
            return self._program

    def workload(self, simd: str) -> TaintedRun:
        """All that runs with this instruction set."""
        with self._locks[simd]:
            if simd not in self._runs:
                best = simd == _core.available_simd()[0]
                self._runs[simd] = self.watch(simd, workloads.tainted(every_shape=best))
            return self._runs[simd]

    def watch(self, simd: str, jobs: Sequence[Word]) -> TaintedRun:
        """Runs the jobs, and gathers the sanitizer's reports."""
        profile = self._folder / f"{uuid.uuid4()}.profraw"
        env = {**os.environ, "MSAN_OPTIONS": _RUN_OPTIONS, "LLVM_PROFILE_FILE": str(profile)}
        done = run([self.program(), simd, "stand-in", *jobs], env, tolerated=_REPORTED)
        reports = done.stderr.decode(errors="replace").split("WARNING: MemorySanitizer")[1:]
        stacks = {tuple(re.findall(r"sanitized\+(0x\w+)", report)[:4]) for report in reports}
        if done.returncode and not stacks:
            raise CheckFailedError(f"the sanitizer gave up: {done.stderr[-300:]!r}")
        leaks = [self._leak(stack) for stack in sorted(stacks)[:_MOST_REPORTS]]
        return TaintedRun(done.stdout, leaks, profile)

    def _leak(self, addresses: Sequence[str]) -> Leak:
        places = run([tool("addr2line", "binutils"), "-i", "-e", self.program(), *addresses])
        return Leak("use", own_lines(places.stdout.decode().splitlines()))
