"""Measures every case between two runs of S, several times over, and judges by the spread."""

from collections.abc import Callable
from statistics import fmean, median
from typing import Any, NamedTuple

from pyteems import _core, _machine
from pyteems._backend import check_backend
from pyteems._bench.cases import Case, Figures
from pyteems._bench.targets import (
    ID,
    TOKEN,
    Count,
    Figure,
    S,
    Target,
    further_targets,
    main_targets,
)
from pyteems._errors import InputError
from pyteems._formats.schedule import STEPS

FULL_LOG_ROWS = 20
_ROW_BYTES = 256
_UNITS: dict[type, str] = {Figure: "s", Count: "count"}


class _Run(NamedTuple):
    figures: Figures
    sorts: tuple[float, float]  # S just before and just after.


def run_bench(
    *,
    full: bool,
    only: str,
    log_rows: int,
    repeats: int,
    backend: str,
    progress: Callable[[str], None],
) -> dict[str, Any]:
    """Each run counts in units of the S beside it, so a slow minute slows both sides of a ratio."""
    check_backend(backend)
    targets = main_targets() + (further_targets() if full or only else [])
    if not (targets := [target for target in targets if only in target.label]):
        raise InputError(f"no line of the benchmark has {only!r} in its name")
    sides = (side for each in targets for side in (each.figure, each.against) if side != S)
    runs: dict[Case, list[_Run]] = {side.case: [] for side in sides if isinstance(side, Figure)}
    sorts = [S.case.measure(log_rows, backend)[S.name]]
    for repeat in range(1, repeats + 1):
        for case, so_far in runs.items():
            progress(f"round {repeat} of {repeats}: {case}")
            figures = case.measure(log_rows, backend)
            sorts.append(S.case.measure(log_rows, backend)[S.name])
            so_far.append(_Run(figures, (sorts[-2], sorts[-1])))
    return {
        "cpu": _machine.cpu_name(),
        "cores": _machine.physical_cores(),
        "backend": backend,
        "simd": _core.simd(),
        "crypto": _core.crypto(),
        "rows": 2**log_rows,
        "repeats": repeats,
        "S": median(sorts),
        "S_spread": [min(sorts), max(sorts)],
        "results": [_result(runs, target, log_rows) for target in targets],
        "steps": {case.channel: _shares(runs[case]) for case in (TOKEN, ID) if case in runs},
    }


def _divisors(runs: dict[Case, list[_Run]], target: Target, log_rows: int) -> list[list[float]]:
    """For each round, what the figure is held against, at the pace of each S beside it."""
    own, against = runs[target.figure.case], target.against
    if isinstance(against, Count):
        return [[2**log_rows * against.scale if against.scale else 1] for _ in own]
    if not isinstance(against, Figure):
        return [[against * 2**log_rows * _ROW_BYTES] for _ in own]
    if against == S:
        return [list(run.sorts) for run in own]
    return [
        [other.figures[against.name] / fmean(other.sorts) * sort for sort in run.sorts]
        for run, other in zip(own, runs[against.case], strict=True)
    ]


def _result(runs: dict[Case, list[_Run]], target: Target, log_rows: int) -> dict[str, Any]:
    values = [run.figures[target.figure.name] for run in runs[target.figure.case]]
    rounds = list(zip(values, _divisors(runs, target, log_rows), strict=True))
    ratio = median(value / fmean(divisors) for value, divisors in rounds)
    extremes = [value / divisor for value, divisors in rounds for divisor in divisors]
    most = target.most if log_rows == FULL_LOG_ROWS else None
    return {
        "name": target.label,
        "unit": _UNITS.get(type(target.against), "bytes"),
        "value": median(values),
        "against": median(values) / ratio,
        "ratio": ratio,
        "spread": [min(extremes), max(extremes)],
        "target": most,
        "met": None if most is None or min(extremes) <= most < ratio else ratio <= most,
    }


def _shares(runs: list[_Run]) -> dict[str, float]:
    fastest = min((run.figures for run in runs), key=lambda figures: figures["cpu_mean"])
    return {step: fastest[step] / fastest["cpu_mean"] for step in STEPS}


def describe(report: dict[str, Any]) -> str:
    """The report as text, with both sides of each ratio."""

    def amount(value: float, unit: str) -> str:
        if unit == "count":
            return f"{value:.0f}"
        return f"{value:.3f} s" if unit == "s" else _machine.format_bytes(value)

    lines = [
        "{cores} cores of {cpu}; {backend}, {simd}, {crypto}; median of {repeats}".format(**report),
        "S = {S:.3f} s ({S_spread[0]:.3f} to {S_spread[1]:.3f}):"
        " one textbook bitonic sort of {rows} rows of 256 bytes".format(**report),
        "",
        f"{'':<36}{'measured':>11}{'against':>11}{'ratio':>8}{'spread':>15}{'at most':>9}",
    ]
    for result in report["results"]:
        verdict = {None: "within the spread", True: "met", False: "MISSED"}[result["met"]]
        spread = "{:.3f}–{:.3f}".format(*result["spread"])
        lines.append(
            f"{result['name']:<36}{amount(result['value'], result['unit']):>11}"
            f"{amount(result['against'], result['unit']):>11}{result['ratio']:>8.3f}{spread:>15}"
            + (f"{result['target']:>9}  {verdict}" if result["target"] else "")
        )
    for channel, shares in report["steps"].items():
        parts = ", ".join(f"{step} {share:.0%}" for step, share in shares.items() if share >= 0.005)
        lines += ["", f"{channel} channel's CPU at M=4: {parts}"]
    return "\n".join(lines)
