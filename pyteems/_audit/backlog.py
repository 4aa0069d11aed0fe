"""A full and an empty backlog must look the same to the host that stores and sends them."""

from pyteems._audit import engines
from pyteems._audit.driver import facts_in, run_shipped
from pyteems._audit.verdicts import demand, demand_no_leak
from pyteems._audit.workloads import epochs
from pyteems._formats.params import Params

_FLEET = Params(clients=12, servers=3, id_in=0, id_out=0, token_cycle=2, backlog=3)
_WITH_ID_MAIL = Params(clients=12, servers=3, backlog=1)
_EPOCHS = 9

Facts = dict[str, list[int]]


def check(*chosen: str) -> str:
    """Compares the size of every frame, state, parcel and fold, up to and past a restart."""
    compared = 0
    for params in (engines.fitted(f, engine) for engine in chosen for f in (_FLEET, _WITH_ID_MAIL)):
        full, empty = _full_and_empty(params)
        alike = _look_alike(full["size"], empty["size"])
        demand_no_leak(alike, "sizes tell a full backlog from an empty")
        compared += len(full["size"])
    return f"all {compared} outputs had the same size with full and with empty backlogs"


def control() -> str:
    """A host that is handed only the cells that are in use."""
    full, empty = (
        facts["size"] + [cells * _FLEET.msg_size for cells in facts["backlog"]]
        for facts in _full_and_empty(_FLEET)
    )
    demand(not _look_alike(full, empty), "the planted leak 'trimmed' was not caught")
    return "caught the planted leak trimmed"


def _look_alike(sizes: list[int], others: list[int]) -> bool:
    return bool(sizes) and sizes == others


def _full_and_empty(params: Params) -> tuple[Facts, Facts]:
    full, empty = (
        facts_in(run_shipped(*epochs(params, pattern, _EPOCHS))) for pattern in ("uniform", "idle")
    )
    cells = (params.token_cycle * params.token_in + (params.id_in > 0)) * params.backlog
    demand(max(full["backlog"]) == cells, "no backlog became full")
    demand(max(empty["backlog"]) == 0, "a silent fleet stored mail")
    return full, empty
