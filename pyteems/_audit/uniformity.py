"""The order that `waksman` reveals, and the one that `shuffle` gives, must be uniform.

Each count is binomial if they are. So exact tails and the union bound keep the chance of a false
alarm, over a whole audit, below FALSE_ALARM.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc  # type: ignore[import-untyped]

from pyteems._audit.driver import run_shipped
from pyteems._audit.verdicts import demand

FALSE_ALARM = 1e-9
_MOST_TAILS = 100_000
_WHOLE_ORDERS_UP_TO = 5


class Sample(NamedTuple):
    routine: str
    rows: int
    distinct_keys: int
    trials: int


_SAMPLES = (
    *(Sample("waksman", 4, distinct, 24_000) for distinct in (1, 2, 4)),
    Sample("waksman", 5, 1, 24_000),
    *(Sample("waksman", 67, distinct, 4_000) for distinct in (1, 67)),
    Sample("shuffle", 4, 1, 48_000),
    Sample("shuffle", 5, 1, 48_000),
    Sample("shuffle", 67, 1, 20_000),
)
_PLANTED = (Sample("biased-shuffle", 4, 1, 24_000), Sample("ties-by-landing", 67, 1, 4_000))


def check() -> str:
    """Draws many orders, for equal, repeated and distinct keys."""
    for sample in _SAMPLES:
        demand(
            is_uniform(_draw(sample)),
            f"{sample.routine} favours some orders of {sample.rows} rows with "
            f"{sample.distinct_keys} distinct keys",
        )
    total = sum(sample.trials for sample in _SAMPLES)
    return f"{total} orders from waksman and shuffle were uniform, also with all keys equal"


def control() -> str:
    """A shuffle with a well-known bias, and a sort that shows where keys repeat."""
    for leak in _PLANTED:
        demand(not is_uniform(_draw(leak)), f"the planted leak '{leak.routine}' was not caught")
    return f"caught the planted leaks {', '.join(leak.routine for leak in _PLANTED)}"


def is_uniform(orders: NDArray[np.int64]) -> bool:
    """Tests one order in each row: where each item lands, what follows what, and whole orders."""
    trials, rows = orders.shape
    if (np.sort(orders) != np.arange(rows)).any():
        return False
    landings = np.bincount((orders + rows * np.arange(rows)).ravel(), minlength=rows * rows)
    neighbours = np.bincount((orders[:, :-1] * rows + orders[:, 1:]).ravel(), minlength=rows * rows)
    # One given item follows another as often as it lands in a given place.
    tests = [(landings, 1 / rows), (neighbours[~np.eye(rows, dtype=bool).ravel()], 1 / rows)]
    if rows <= _WHOLE_ORDERS_UP_TO:
        seen = np.unique(orders @ rows ** np.arange(rows), return_counts=True)[1]
        possible = math.factorial(rows)
        tests.append((np.pad(seen, (0, possible - len(seen))), 1 / possible))
    return all(
        min(bdtr(counts.min(), trials, chance), bdtrc(counts.max() - 1, trials, chance))
        > FALSE_ALARM / _MOST_TAILS
        for counts, chance in tests
    )


def _draw(sample: Sample) -> NDArray[np.int64]:
    output = run_shipped("orders", *sample)
    return np.frombuffer(output, np.uint32).reshape(sample.trials, sample.rows).astype(np.int64)
