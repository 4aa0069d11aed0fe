"""Chooses a unit in which values are easy to read, and writes numbers briefly."""

import math
import re
from typing import Any

import pandas as pd

SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

_TIMES = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}
# Each family goes from its largest unit to its smallest.
_FAMILIES = (
    _TIMES,
    {f"core-{unit}": size for unit, size in _TIMES.items()},
    {"GB": 1e9, "MB": 1e6, "kB": 1e3, "bytes": 1.0},
)
_UNIT = re.compile(r"[(\[]([\w-]+)[)\]]")


def readable_unit(label: str, values: "pd.Series[Any]") -> tuple[str, float]:
    """The label with the largest unit that needs few decimals, and the factor for its values."""
    unit, family = _unit_of(label)
    if not family or not pd.api.types.is_numeric_dtype(values) or not (values > 0).any():
        return label, 1
    least, most = values[values > 0].min() * family[unit], values.max() * family[unit]
    fitting = (name for name, size in family.items() if least >= size or most >= 10 * size)
    chosen = next(fitting, list(family)[-1])
    return label.replace(f"({unit})", f"({chosen})"), family[unit] / family[chosen]


def factor_between(label: str, other_label: str) -> float:
    """For values under one label to stand under another, if both name units of one kind."""
    (unit, family), (other, _) = _unit_of(label), _unit_of(other_label)
    return family[unit] / family[other] if other in family else 1


def _unit_of(label: str) -> tuple[str, dict[str, float]]:
    units = _UNIT.findall(label)
    return next(((unit, each) for each in _FAMILIES for unit in units if unit in each), ("", {}))


def short_number(value: float, least_power: float = 1024) -> str:
    """Keeps the powers of two on a log-2 axis short and exact."""
    if value >= least_power and math.log2(value).is_integer():
        return "2" + "".join(SUPERSCRIPTS[int(digit)] for digit in str(int(math.log2(value))))
    if 0 < value < 1 and math.log2(value).is_integer():
        return f"1/{1 / value:.0f}"
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def decimal_number(value: float, largest: float = 0) -> str:
    """Such as 0.5, 200 or 1.5M. Thousands are abbreviated once `largest` or the value is long."""
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= size and max(abs(value), largest) >= 1e4:
            return f"{value / size:g}{suffix}"
    return f"{round(value, 12) + 0:g}"
