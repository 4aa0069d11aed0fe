"""What one server does in an epoch, counted from the schedule that its enclave would run."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from pyteems import _core
from pyteems._formats.params import Params, encode, plan_of
from pyteems._formats.schedule import rounds_of, steps_of

# A step's time for each row goes as this power of log₂(rows). Merges and expansions make one pass
# over memory for every few bits. Any step that is not named here is taken for a sort.
_LOG_POWERS = {
    "ingest": 0,
    "release": 0,
    "route": 1,
    "store": 1,
    "precompute": 3,
    "post": 1,
    "fetch": 1,
    "rank": 0,
}
_SORT_POWER = 2


@dataclass(frozen=True)
class StepWork:
    rows: float  # With padding, and weighted by the step's power of the logarithm.
    calls: float  # One for the step, and one for each peer that it sends to in each round.


@dataclass(frozen=True)
class Work:
    steps: dict[str, StepWork]
    rounds: int
    peer_bytes: int  # That it sends to the other servers.


def work_of(params: Params) -> Work:
    """Without storage, and however the threads share it."""
    return _work_of(replace(params, threads=1, backlog=0))


@lru_cache(maxsize=1024)
def _work_of(params: Params) -> Work:
    clients = plan_of(params).max_clients
    rounds = list(zip(rounds_of(params), _core.traffic(encode(params)), strict=True))
    rows = clients * max(params.token_out + params.id_out, 1)
    # The board's steps pass over a server's cells, and over all the fleet's uploads or requests.
    cells = clients * params.post_keep
    on_board = {
        "post": cells + params.clients * params.post_out,
        "fetch": cells + params.clients * params.post_in,
    }
    steps = {}
    for step in dict.fromkeys((*steps_of(params), "release")):
        own = [traffic for each, traffic in rounds if each.step == step]
        # A step with no round works on what the last one brought.
        rows = max((moved for _, moved, _ in own), default=rows)
        if cells:
            rows = on_board.get(step, rows)
        power = _LOG_POWERS.get(step, _SORT_POWER)
        steps[step] = StepWork(
            rows * math.log2(rows + 2) ** power if power else clients,
            1 + sum(transfers for transfers, _, _ in own) / params.servers,
        )
    return Work(steps, len(rounds), sum(sent for _, (_, _, sent) in rounds))
