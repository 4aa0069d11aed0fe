"""Measures every case in turn, several times over, and divides the best figures."""

from collections.abc import Callable
from typing import Any

from pyteems import _core, _machine
from pyteems._backend import check_backend
from pyteems._bench.cases import Case, Figures
from pyteems._bench.targets import ID, TOKEN, Figure, S, Target, further_targets, main_targets
from pyteems._errors import InputError
from pyteems._formats.schedule import STEPS

FULL_LOG_ROWS = 20
_ROW_BYTES = 256


def run_bench(
    *,
    full: bool,
    only: str,
    log_rows: int,
    repeats: int,
    backend: str,
    progress: Callable[[str], None],
) -> dict[str, Any]:
    """The repeats are interleaved, so that a slow minute cannot favour one side of a ratio."""
    check_backend(backend)
    targets = main_targets() + (further_targets() if full or only else [])
    if not (targets := [target for target in targets if only in target.label]):
        raise InputError(f"no line of the benchmark has {only!r} in its name")
    sides = (side for each in targets for side in (S, each.figure, each.against))
    cases = dict.fromkeys(side.case for side in sides if isinstance(side, Figure))
    runs: dict[Case, list[Figures]] = {case: [] for case in cases}
    for repeat in range(1, repeats + 1):
        for case, figures in runs.items():
            progress(f"round {repeat} of {repeats}: {case}")
            figures.append(case.measure(log_rows, backend))
    return {
        "cpu": _machine.cpu_name(),
        "cores": _machine.physical_cores(),
        "backend": backend,
        "simd": _core.simd(),
        "crypto": _core.crypto(),
        "rows": 2**log_rows,
        "repeats": repeats,
        "S": _best(runs, S),
        "results": [_result(runs, target, log_rows) for target in targets],
        "steps": {case.channel: _shares(runs[case]) for case in (TOKEN, ID) if case in runs},
    }


def _best(runs: dict[Case, list[Figures]], figure: Figure) -> float:
    return min(figures[figure.name] for figures in runs[figure.case])


def _result(runs: dict[Case, list[Figures]], target: Target, log_rows: int) -> dict[str, Any]:
    value = _best(runs, target.figure)
    if isinstance(target.against, Figure):
        unit, against = "s", _best(runs, target.against)
    else:
        unit, against = "bytes", target.against * 2**log_rows * _ROW_BYTES
    most = target.most if log_rows == FULL_LOG_ROWS else None
    return {
        "name": target.label,
        "unit": unit,
        "value": value,
        "against": against,
        "ratio": value / against,
        "target": most,
        "met": None if most is None else value / against <= most,
    }


def _shares(runs: list[Figures]) -> dict[str, float]:
    fastest = min(runs, key=lambda figures: figures["cpu_mean"])
    return {step: fastest[step] / fastest["cpu_mean"] for step in STEPS}


def describe(report: dict[str, Any]) -> str:
    """The report as text, with both sides of each ratio."""

    def amount(value: float, unit: str) -> str:
        return f"{value / report['S']:.3f} S" if unit == "s" else _machine.format_bytes(value)

    lines = [
        "{cores} cores of {cpu}; {backend}, {simd}, {crypto}; best of {repeats}".format_map(report),
        "S = {S:.3f} s: one textbook bitonic sort of {rows} rows of 256 bytes".format_map(report),
        "",
        f"{'':<38}{'measured':>11}{'against':>11}{'ratio':>8}{'at most':>9}",
    ]
    for result in report["results"]:
        verdict = {None: "", True: "met", False: "MISSED"}[result["met"]]
        lines.append(
            f"{result['name']:<38}{amount(result['value'], result['unit']):>11}"
            f"{amount(result['against'], result['unit']):>11}{result['ratio']:>8.3f}"
            f"{result['target'] or '':>9}  {verdict}".rstrip()
        )
    for channel, shares in report["steps"].items():
        parts = ", ".join(f"{step} {share:.0%}" for step, share in shares.items() if share >= 0.005)
        lines += ["", f"{channel} channel's CPU at M=4: {parts}"]
    return "\n".join(lines)
