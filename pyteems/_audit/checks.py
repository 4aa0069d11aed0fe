"""The list of checks, and running them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pyteems import _core
from pyteems._audit import (
    backlog,
    chat,
    machine_code,
    memcheck,
    released,
    steps,
    uniformity,
    wire,
    worlds,
)
from pyteems._audit.sanitizer import Sanitizer
from pyteems._audit.verdicts import CannotRunError, CheckFailedError, NotApplicableError
from pyteems._backend import check_backend
from pyteems._errors import InputError, TeemsError
from pyteems._machine import physical_cores

Check = Callable[[], str]
_MOST_AT_ONCE = 4
_SIMD = ("avx512", "avx2", "portable")


@dataclass(frozen=True)
class Outcome:
    """The first line of `detail` sums it up."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    avoidable: bool = False  # Skipped for a reason other than the CPU or an absent SGX SDK.


def run_audit(only: Sequence[str] = ()) -> Iterator[Outcome]:
    """Runs all checks, or those whose names start with one of `only`, and yields them in order."""
    check_backend("native")
    with tempfile.TemporaryDirectory(prefix="teems-audit-") as folder:
        checks = _chosen(_all_checks(Sanitizer(Path(folder))), only)
        pool = ThreadPoolExecutor(min(physical_cores(), _MOST_AT_ONCE))
        try:
            yield from pool.map(outcome_of, checks, checks.values())
        finally:
            pool.shutdown(cancel_futures=True)


def outcome_of(name: str, check: Check) -> Outcome:
    """Only a check that returns has passed."""
    try:
        return Outcome(name, "passed", check())
    except CannotRunError as error:
        return Outcome(name, "skipped", str(error), not isinstance(error, NotApplicableError))
    except (CheckFailedError, TeemsError, OSError) as error:
        return Outcome(name, "failed", str(error))


def _all_checks(sanitizer: Sanitizer) -> dict[str, Check]:
    best = _core.available_crypto()[0]
    checks: dict[str, Check] = {
        "released": released.check,
        "released-control": released.control,
        f"taint-avx2-{best}": partial(memcheck.check, "avx2", best, kernels=True),
        "taint-portable-openssl": partial(memcheck.check, "portable", "openssl", kernels=True),
        "taint-control": memcheck.control,
        **{f"sanitizer-{simd}": partial(sanitizer.check, simd) for simd in _SIMD},
    }
    return checks | {
        "masks": machine_code.check,
        "masks-control": machine_code.control,
        "trace": steps.check,
        "trace-control": steps.control,
        "wire-direct": partial(wire.check, "direct"),
        "wire-waksman": partial(wire.check, "waksman"),
        "wire-control": wire.control,
        "chat": chat.check,
        "worlds": worlds.check,
        "worlds-control": worlds.control,
        "backlog": backlog.check,
        "backlog-control": backlog.control,
        "uniformity": uniformity.check,
        "uniformity-control": uniformity.control,
        "sanitizer-control": sanitizer.control,  # Last, so that no thread waits for the build.
    }


def _chosen(checks: dict[str, Check], only: Sequence[str]) -> dict[str, Check]:
    for start in only:
        if not any(name.startswith(start) for name in checks):
            raise InputError(f"no check starts with {start!r}; there are {', '.join(checks)}")
    return {name: check for name, check in checks.items() if name.startswith(tuple(only) or "")}
