"""What an exact tally must release, in plain Python, beside a simulation that has to agree."""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from pyteems._audit.delivery_model import PATTERNS, receivers
from pyteems._audit.verdicts import CheckFailedError, demand
from pyteems._formats.params import Params, Tally
from pyteems._formats.tally import TallyRow, tally_of
from pyteems._simulation import Simulation

_EXACT = Tally(window=1, bound=5, rows=64, insecure_exact=True)
_FLEETS = [
    Params(9, 1, msg_size=64, tally=_EXACT),
    Params(2, 5, msg_size=64, tally=replace(_EXACT, window=3, bound=0)),
    Params(65, 3, threads=3, msg_size=64, tally=replace(_EXACT, rows=3)),
    Params(41, 4, msg_size=64, tally=replace(_EXACT, keys=[f"{key:016}" for key in range(41)])),
]
_Fault = Callable[[list[TallyRow]], list[TallyRow]]


def check() -> str:
    """Runs every traffic pattern on fleets of awkward sizes."""
    rows = sum(_hold_to_model(params, pattern) for params in _FLEETS for pattern in PATTERNS)
    return f"{rows} rows on {len(_FLEETS)} fleets were released as the model says"


def control() -> str:
    """The same model must notice each way to spoil a release."""
    faults: dict[str, _Fault] = {
        "losing": lambda rows: rows[1:],
        "repeating": lambda rows: rows[:-1] + rows[-2:-1],
        "miscounting": lambda rows: [replace(row, sum=row.sum + 1) for row in rows],
    }
    for name, fault in faults.items():
        try:
            _hold_to_model(_FLEETS[0], "uniform", fault)
        except CheckFailedError:
            continue
        raise CheckFailedError(f"the planted fault '{name}' was not caught")
    return f"caught the planted faults {', '.join(faults)}"


def _hold_to_model(params: Params, pattern: str, fault: _Fault = list) -> int:
    tally, rng = tally_of(params), random.Random(1)
    counts, sums = Counter[bytes | str](dict.fromkeys(tally.keys, 0)), Counter[bytes]()
    with Simulation(params) as sim:
        for client, number in enumerate(receivers(pattern, params, rng)):
            key, value = (
                b"%0*d" % (16 if tally.keys else 14 + number % 3, number),
                rng.randint(-9, 9),
            )
            sim.report(client, key, value)
            counts[key] += 1
            sums[key] += max(-tally.bound, min(value, tally.bound))
        for _ in range(tally.window):
            sim.step()
        rows = fault(sim.tally())
    highest = [count for _, count in counts.most_common(tally.rows)]
    right = {row.key for row in rows if (row.count, row.sum) == (counts[row.key], sums[row.key])}
    demand(
        [row.count for row in rows] == highest and len(right) == len(rows),
        f"the release is wrong with {pattern} traffic and {params}",
    )
    return len(rows)
