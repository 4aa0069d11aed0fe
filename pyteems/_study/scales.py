"""The scale, limits and ticks of an axis."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.ticker import (
    AutoLocator,
    FixedLocator,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
)

from pyteems._errors import InputError
from pyteems._study.units import decimal_number, short_number

_LONGEST_BAR_RATIO = 8  # A bar that reaches towards 0 must not stretch a log axis without end.
_LOG_MARGIN = 1.25


class Scale:
    """For all the values on one axis. A setting's ticks stand at its values, if they are few."""

    def __init__(
        self,
        values: "pd.Series[Any]",
        bars: "pd.Series[float]",
        chosen: str | None,
        *,
        is_setting: bool,
        decimal: bool,
        log_from_ratio: float,
    ) -> None:
        self._values, self._bars = values, bars.fillna(0)
        self._is_setting, self._decimal = is_setting, decimal
        self._numeric = pd.api.types.is_numeric_dtype(values)
        positive = self._numeric and values.min() > 0
        if chosen == "log" and not positive:
            raise InputError("a log axis needs numbers above 0; leave out the others with --where")
        wide = positive and values.max() >= log_from_ratio * values.min()
        self.log = chosen == "log" if chosen else wide
        self.floor = -math.inf  # Where bars that reach lower are cut.
        if self.log:
            lows = values - self._bars
            kept = lows >= values / _LONGEST_BAR_RATIO
            self.floor = lows.where(kept, values / 2).min()

    def apply(self, axis: Axis) -> None:
        name = "x" if axis is axis.axes.xaxis else "y"
        if not self._numeric:
            axis.axes.set(**{f"{name}margin": 0.25})
            return
        highest = (self._values + self._bars).max()
        if self.log:
            self._apply_log(axis, name)
            limits = (self.floor / _LOG_MARGIN, highest * _LOG_MARGIN)
        else:
            self._apply_linear(axis, highest)
            lowest = 0 if self._values.min() >= 0 else 1.08 * (self._values - self._bars).min()
            limits = (lowest, 1.08 * max(highest, 0) or (0 if lowest else 1))
        if not self._is_setting:
            axis.axes.set(**{f"{name}lim": limits})

    def _apply_log(self, axis: Axis, name: str) -> None:
        distinct = self._values.unique()
        doubling = self._is_setting and np.mean(np.log2(distinct[distinct != 1]) % 1 == 0) > 1 / 3
        binary = doubling if self._is_setting else not self._decimal
        getattr(axis.axes, f"set_{name}scale")("log", base=2 if binary else 10)
        axis.set_minor_formatter(NullFormatter())
        if binary:
            axis.set_major_locator(LogLocator(base=2, numticks=9 if self._decimal else 14))
            number: Callable[[float], str] = short_number
            if self._decimal and distinct.min() < 1:
                number = decimal_number
            elif self._is_setting and distinct.max() > 1024:  # All ticks in one form.
                number = partial(short_number, least_power=1)
            axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
            return
        decades = math.log10(self._values.max() / self.floor)
        steps = (1.0,) if decades > 2.5 else (1.0, 2.0, 5.0)
        axis.set_major_locator(
            LogLocator(subs=steps, numticks=12) if decades > 0.5 else AutoLocator()
        )
        axis.set_major_formatter(FuncFormatter(lambda value, _: decimal_number(value)))

    def _apply_linear(self, axis: Axis, highest: float) -> None:
        distinct = np.sort(self._values.unique()).astype(float)
        whole = bool((distinct % 1 == 0).all())
        apart = (np.diff(distinct) > np.ptp(distinct) / 10).all()
        if self._is_setting and len(distinct) <= 6 and apart:
            axis.set_major_locator(FixedLocator(list(distinct)))
            number = short_number if whole else decimal_number
            axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
        elif self._is_setting or self._decimal:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole))
            axis.set_major_formatter(FuncFormatter(lambda value, _: decimal_number(value, highest)))
