"""Secret taint under MemorySanitizer, which runs AVX-512 and also reports a secret divisor.

It has to compile the source anew, so it judges Clang's code and not the shipped one.
"""

import os
import re
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyteems import _core, _engines
from pyteems._audit import engines, instrumented, workloads
from pyteems._audit.driver import Word, need_paths, run
from pyteems._audit.machine_code import lines_of
from pyteems._audit.verdicts import CheckFailedError, Leak, demand_caught, refuse_leaks

_REPORTED = 77
_RUN_OPTIONS = (
    f"halt_on_error=0:poison_in_malloc=0:poison_in_free=0:symbolize=0:exitcode={_REPORTED}"
)
_FRAME = re.compile(r"sanitized\+(0x\w+)")
_MOST_REPORTS = 200
_MOST_FRAMES = 16  # To get out of the depths of a std::sort.


@dataclass(frozen=True)
class TaintedRun:
    output: bytes
    leaks: list[Leak]
    profile: Path  # How often each region of the source was executed.


class Sanitizer:
    """Builds its driver in `folder` at first need, and runs each workload once for all checks."""

    def __init__(
        self, folder: Path, chosen: Sequence[str], jobs_for: Callable[[str], Sequence[Word]]
    ) -> None:
        """`chosen` are the engines, and `jobs_for` gives the workload of an instruction set."""
        self._folder = folder
        self._chosen = chosen
        self._jobs_for = jobs_for
        self._program: Path | None = None
        self._runs: dict[str, TaintedRun] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def check(self, simd: str) -> str:
        """Judges the workload of one instruction set."""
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

    def check_engine(self, engine: str) -> None:
        """Judges one small fleet."""
        refuse_leaks(self.watch("portable", workloads.brief(engine)).leaks)

    def program(self) -> Path:
        """The instrumented driver."""
        with self._locks["build"]:
            if self._program is None:
                own = [engines.source_of(each) for each in self._chosen if _engines.sha256_of(each)]
                self._program = instrumented.build(self._folder, own)
            return self._program

    def workload(self, simd: str) -> TaintedRun:
        """All that runs with this instruction set."""
        with self._locks[simd]:
            if simd not in self._runs:
                self._runs[simd] = self.watch(simd, self._jobs_for(simd))
            return self._runs[simd]

    def watch(self, simd: str, jobs: Sequence[Word]) -> TaintedRun:
        """Runs the jobs, and gathers the sanitizer's reports."""
        profile = self._folder / f"{uuid.uuid4()}.profraw"
        env = {**os.environ, "MSAN_OPTIONS": _RUN_OPTIONS, "LLVM_PROFILE_FILE": str(profile)}
        done = run([self.program(), simd, "stand-in", *jobs], env, tolerated=_REPORTED)
        reports = done.stderr.decode(errors="replace").split("WARNING: MemorySanitizer")[1:]
        stacks = dict.fromkeys(tuple(_FRAME.findall(report)[:_MOST_FRAMES]) for report in reports)
        if done.returncode and not stacks:
            raise CheckFailedError(f"the sanitizer gave up: {done.stderr[-300:]!r}")
        shown = [[int(frame, 16) for frame in stack] for stack in stacks][:_MOST_REPORTS]
        lines = lines_of({at for stack in shown for at in stack}, self.program())
        leaks = [Leak("use", tuple(line for at in stack for line in lines[at])) for stack in shown]
        return TaintedRun(done.stdout, leaks, profile)
