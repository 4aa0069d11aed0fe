"""What an epoch declassifies must be distributed alike for any traffic.

A `declassify` silences the trackers whatever its reason. So this counts, over many epochs, how
often each released bit is set. Hoeffding's bound keeps the chance of a false alarm below 10^-9.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pyteems import _core
from pyteems._audit import engines
from pyteems._audit.channels import CHANNELS
from pyteems._audit.driver import facts_in, run_shipped, words_of
from pyteems._audit.uniformity import FALSE_ALARM
from pyteems._audit.verdicts import LeakError, demand, demand_leak
from pyteems._formats.params import Params

_FLEET = Params(clients=9, servers=3, msg_size=64)
_EPOCHS = 1000
_MOST_COMPARISONS = 1000  # In a whole audit.

Words = NDArray[np.uint64]  # One row for each epoch: how many bytes it released, then those.


def check(engine: str, job: str = "releases") -> str:
    """Compares each traffic pattern with silence."""
    return _compare(job, engines.fitted(_FLEET, engine))


def check_channel(name: str) -> str:
    """The same for a channel."""
    return _compare("releases", CHANNELS[name].revealed)


def _compare(job: str, params: Params) -> str:
    idle = _released(job, params, "idle")
    for pattern in sorted(set(_core.TRAFFIC) - {"idle"}):
        if not are_alike(idle, _released(job, params, pattern)):
            raise LeakError(f"the values that it declassifies tell {pattern} from idle traffic")
    most = int(idle[:, 0].max())
    what = f"up to {most} bytes each, alike" if most else "nothing"
    return f"{_EPOCHS} epochs declassified {what} for all {len(_core.TRAFFIC)} traffic patterns"


def control() -> str:
    """An engine that releases whether one slot is in use."""
    demand_leak("one-bit", lambda: check("direct", "planted-releases"))
    return "caught the planted leak one-bit"


def are_alike(one: Words, other: Words) -> bool:
    """Whether no bit is set much more often in one sample than in the other, of the same size."""
    width = max(one.shape[1], other.shape[1])
    first, second = (
        np.unpackbits(np.pad(each, ((0, 0), (0, width - each.shape[1]))).view(np.uint8), 1).sum(0)
        for each in (one, other)
    )
    limit = math.sqrt(len(one) * math.log(2 * len(first) * _MOST_COMPARISONS / FALSE_ALARM))
    return bool(np.abs(first.astype(np.int64) - second.astype(np.int64)).max() <= limit)


def _released(job: str, params: Params, pattern: str) -> Words:
    jobs = [*engines.loading(params.engine), job, *words_of(params), pattern, _EPOCHS]
    facts = facts_in(run_shipped(*jobs))
    sizes = np.array(facts["released_bytes"], np.uint64)
    demand(len(sizes) == _EPOCHS, "the driver did not report on every epoch")
    counts = (sizes + 7) // 8
    words = np.zeros((_EPOCHS, int(counts.max())), np.uint64)
    words[np.arange(words.shape[1]) < counts[:, None]] = np.array(facts["released"], np.uint64)
    return np.column_stack([sizes, words])
