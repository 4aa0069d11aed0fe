"""What runs under a taint tracker, and the proof that the taint was there all along."""

from collections.abc import Iterable
from dataclasses import replace

from pyteems._audit import engines
from pyteems._audit.channels import CHANNELS
from pyteems._audit.driver import Word, facts_in, words_of
from pyteems._audit.verdicts import demand
from pyteems._formats.params import Params

# Uneven homes, a cycle, double spends, and rows that are no multiple of a vector.
_AWKWARD = Params(
    clients=20, servers=3, msg_size=112, token_out=2, token_in=2, id_out=2, id_in=2, token_cycle=2,
    backlog=3,
)  # fmt: skip
# What `teems serve` runs unless told otherwise.
SERVICE = Params(
    clients=256, servers=2, msg_size=1024, token_out=2, token_in=16, id_out=1, id_in=2,
    token_cycle=2, backlog=16,
)  # fmt: skip
_SHAPES = (  # With the traffic and the number of epochs.
    # With one server no decryption renews the taint: it has to last from bundle to mailbox.
    (replace(_AWKWARD, servers=1), "uniform", 3),
    (Params(9, 2, token_out=0, token_in=0, id_in=9), "uniform", 1),
    (Params(13, 4, id_out=0, id_in=0), "one-server", 2),
    (Params(17, 5), "uniform", 2),
    # Several frames in a round, for real threads to share.
    (Params(520, 2, threads=2, msg_size=528), "uniform", 2),
)
_REMEMBERED_RESTARTS = 1024


def epochs(params: Params, pattern: str = "uniform", count: int = 3) -> list[Word]:
    """A fleet's life: see core/audit/epochs.cpp."""
    return [*engines.loading(params.engine), "epochs", *words_of(params), pattern, count]


def brief(*chosen: str) -> list[Word]:
    """Each engine on the one shape that tries the most."""
    return [word for each in chosen for word in epochs(engines.fitted(_AWKWARD, each), "hotspot")]


def fleets(*chosen: str) -> list[Word]:
    """Each engine on every small shape that it accepts."""
    jobs = brief(*chosen)
    for engine in chosen:
        for shape, pattern, count in _SHAPES:
            if params := engines.accepted(shape, engine):
                jobs += epochs(params, pattern, count)
    return jobs


def service(*chosen: str) -> list[Word]:
    """Each engine on the service's shape, which is too slow for every instruction set."""
    return [word for each in chosen for word in epochs(engines.fitted(SERVICE, each), count=2)]


def _jobs(shapes: Iterable[tuple[Params, str, int]]) -> list[Word]:
    return [word for shape in shapes for word in epochs(*shape)]


BRIEF_CHANNELS = _jobs(shape for each in CHANNELS.values() for shape in each.brief)
BRIEF = brief(*engines.oblivious()) + BRIEF_CHANNELS
SESSIONS: list[Word] = ["sessions", 1]
# Every branch of the protocol. These depend on the crypto provider.
PROTOCOL: list[Word] = [
    *fleets(*engines.oblivious()),
    *(word for servers in (1, 3) for word in ("fleet-sort", *words_of(Params(10, servers)))),
    *SESSIONS,
    "evictions",
    *BRIEF_CHANNELS,
    *_jobs(shape for each in CHANNELS.values() for shape in each.others),
]
LONG_ABSENCE: list[Word] = ["sessions", _REMEMBERED_RESTARTS + 1]

# Every path of the kernels, which depend on the instruction set. Count, width and threads.
KERNELS: list[Word] = [
    *(word for count in (6, 12, 66, 150) for word in ("routines", count, 85, 1)),
    *("routines", 270, 2101, 1),  # Several tiles, which are skewed and fetched ahead.
    *("routines", 270, 2048, 3),  # Rows whose addresses collide in the cache.
    *(word for count in (66, 150) for word in ("routines", count, 64, 1)),  # Rows in panels.
    *("routines", 1101, 128, 1),  # Wide panels.
    *("routines", 1030, 1024, 1),  # Panels in several tiles, which are fetched ahead.
    *("routines", 4104, 8, 3),  # Merges that threads share.
    *("routines", 66006, 1, 3),  # Keys in several tiles, and loops that are split.
    *("waksman", 67, 16, 1),
    *("waksman", 1100, 128, 3),  # Wide panels, which only this network enters upwards.
    *("wide-solver", 67),
    *("tables", 67),
]


def demand_taint_arrived(output: bytes) -> str:
    """Fails unless all that should have been secret was, to the far end. Says how much that was."""
    facts = {name: sum(numbers) for name, numbers in facts_in(output).items()}
    lost = facts.get("untainted", 0)
    demand(lost == 0, f"{lost} keys, plaintexts or messages had lost their taint")
    for name in ("mailed", "tokened", "stored", "folded"):
        demand(facts.get(name), f"no message was {name}, so that code was not tried")
    # Only a fleet with a board tells this.
    demand(facts.get("fetched") != 0, "no post was fetched, so that code was not tried")
    posts = f", and {facts['fetched']} fetched posts" if "fetched" in facts else ""
    return (
        f"no secret branch, address or output; the taint reached {facts['mailed']} mailed, "
        f"{facts['stored']} stored and {facts['folded']} folded messages{posts}"
    )
