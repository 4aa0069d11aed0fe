"""The list of checks, and running them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pyteems import _core, _engines
from pyteems._audit import (
    backlog,
    board_delivery,
    chat,
    coverage,
    delivery,
    engines,
    machine_code,
    memcheck,
    released,
    revealed,
    simulated,
    steps,
    tally_delivery,
    uniformity,
    wire,
    workloads,
    worlds,
)
from pyteems._audit.channels import CHANNELS
from pyteems._audit.driver import Word
from pyteems._audit.sanitizer import Sanitizer
from pyteems._audit.verdicts import (
    CannotRunError,
    CheckFailedError,
    NotApplicableError,
    demand_leak,
)
from pyteems._backend import check_backend
from pyteems._errors import InputError, TeemsError
from pyteems._machine import physical_cores

Check = Callable[[], str]
_MOST_AT_ONCE = 4
_SIMD = ("avx512", "avx2", "portable")
_FALLBACKS = (("avx2", "openssl"), ("portable", "openssl"))


@dataclass(frozen=True)
class Outcome:
    """The first line of `detail` sums it up."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    avoidable: bool = False  # Skipped for a reason other than the CPU or an absent SGX SDK.


def run_audit(only: Sequence[str] = (), engine: str | None = None) -> Iterator[Outcome]:
    """Runs all checks, or those whose names start with one of `only`, and yields them in order.

    With an `engine`, which is a name or a file, those that depend on the engine run on it alone.
    """
    check_backend("native")
    if engine is not None:
        _engines.find(engine := _engines.pin(engine))  # A compile error comes before any check.
    with tempfile.TemporaryDirectory(prefix="teems-audit-") as name:
        folder = Path(name)
        checks = _chosen(_engine_checks(folder, engine) if engine else _all_checks(folder), only)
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


def _all_checks(folder: Path) -> dict[str, Check]:
    chosen = engines.oblivious()
    sanitizer = Sanitizer(folder, [*chosen, *engines.insecure()], _sanitized_jobs)
    return {
        "released": released.check,
        "released-control": released.control,
        **_for_each(chosen, "revealed", revealed.check),
        **{f"revealed-{name}": partial(revealed.check_channel, name) for name in CHANNELS},
        "revealed-control": revealed.control,
        **_for_each(chosen, "delivery", delivery.check),
        "delivery-control": delivery.control,
        "delivery-board": board_delivery.check,
        "delivery-board-control": board_delivery.control,
        "delivery-tally": tally_delivery.check,
        "delivery-tally-control": tally_delivery.control,
        **_taint_checks(),
        "taint-control": memcheck.control,
        **_controls("taint", memcheck.check_engine),
        "taint-sgx-sim": partial(simulated.taint, *chosen),
        "taint-sgx-sim-control": simulated.taint_control,
        **{f"sanitizer-{simd}": partial(sanitizer.check, simd) for simd in _SIMD},
        "masks": machine_code.check,
        "masks-control": machine_code.control,
        "trace": steps.check,
        **{f"trace-{'-'.join(path)}": partial(steps.check_fallback, *path) for path in _FALLBACKS},
        **_for_each(chosen, "trace", steps.check_engine),
        **{f"trace-{name}": partial(steps.check_channel, name) for name in CHANNELS},
        "trace-control": steps.control,
        **_controls("trace", steps.check_engine),
        "trace-sgx-sim": partial(simulated.trace, *chosen),
        "trace-sgx-sim-control": simulated.trace_control,
        **_for_each(chosen, "wire", wire.check),
        **{f"wire-{name}": partial(wire.check_channel, name) for name in CHANNELS},
        "wire-control": wire.control,
        **_controls("wire", partial(wire.check, patterns=("uniform", "idle"))),
        "chat": chat.check,
        "chat-board": chat.check_board,
        "worlds": worlds.check,
        "worlds-control": worlds.control,
        "worlds-board": worlds.check_board,
        "worlds-board-control": worlds.control_board,
        "worlds-tally": worlds.check_tally,
        "worlds-tally-control": worlds.control_tally,
        "backlog": partial(backlog.check, *chosen),
        "backlog-control": backlog.control,
        **_controls("backlog", backlog.check),
        "uniformity": uniformity.check,
        "uniformity-control": uniformity.control,
        # Last, so that no thread waits for the sanitizer's build and runs.
        "sanitizer-control": sanitizer.control,
        **_controls("sanitizer", sanitizer.check_engine),
        "coverage": partial(coverage.check, sanitizer),
        "coverage-control": partial(coverage.control, sanitizer),
    }


def _engine_checks(folder: Path, engine: str) -> dict[str, Check]:
    small = workloads.fleets(engine)
    whole = small + workloads.service(engine)
    sanitizer = Sanitizer(folder, [engine], lambda simd: whole if simd == "portable" else small)
    best = _core.available_crypto()[0]
    return {
        "delivery": partial(delivery.check, engine),
        "released": partial(released.check_engine, engine),
        "revealed": partial(revealed.check, engine),
        f"taint-avx2-{best}": partial(memcheck.check, "avx2", best, whole),
        "taint-portable-openssl": partial(memcheck.check, "portable", "openssl", small),
        "taint-control": memcheck.control,
        "masks": partial(machine_code.check, engine),
        "trace": partial(steps.check_engine, engine),
        "wire": partial(wire.check, engine),
        "backlog": partial(backlog.check, engine),
        **{f"sanitizer-{simd}": partial(sanitizer.check, simd) for simd in _SIMD},
        "sanitizer-control": sanitizer.control,
        "coverage": partial(coverage.check_engine, sanitizer, engine),
    }


def _for_each(chosen: Sequence[str], family: str, check: Callable[[str], str]) -> dict[str, Check]:
    return {f"{family}-{_engines.name_of(each)}": partial(check, each) for each in chosen}


def _controls(family: str, check: Callable[[str], object]) -> dict[str, Check]:
    """The same check must find a leak in each engine that hides nothing."""

    def control(engine: str) -> str:
        name = _engines.name_of(engine)
        return f"caught {name}: {demand_leak(name, partial(check, engine))}"

    return _for_each(engines.insecure(), f"{family}-control", control)


def _taint_checks() -> dict[str, Check]:
    """Each provider with each instruction set that valgrind knows. One pair gets all the work."""
    providers, usual = _core.available_crypto(), workloads.SERVICE.engine
    brief = workloads.brief(usual) + workloads.BRIEF_CHANNELS
    jobs = {
        **{(simd, each): brief for simd in ("avx2", "portable") for each in providers},
        ("avx2", providers[0]): workloads.PROTOCOL + workloads.service(usual) + workloads.KERNELS,
        ("portable", "openssl"): [
            *workloads.fleets(usual),
            *workloads.BRIEF_CHANNELS,
            *workloads.SESSIONS,
            *workloads.KERNELS,
        ],
    }
    return {f"taint-{'-'.join(path)}": partial(memcheck.check, *path, jobs[path]) for path in jobs}


def _sanitized_jobs(simd: str) -> list[Word]:
    """Every CPU runs portable code, and so covers the same lines of the protocol."""
    whole = workloads.PROTOCOL + workloads.service(*engines.oblivious()) + workloads.LONG_ABSENCE
    return (whole if simd == "portable" else workloads.BRIEF) + workloads.KERNELS


def _chosen(checks: dict[str, Check], only: Sequence[str]) -> dict[str, Check]:
    for start in only:
        if not any(name.startswith(start) for name in checks):
            raise InputError(f"no check starts with {start!r}; there are {', '.join(checks)}")
    return {name: check for name, check in checks.items() if name.startswith(tuple(only) or "")}
