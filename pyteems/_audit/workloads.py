"""What runs under a taint tracker, and the proof that the taint was there all along."""

from dataclasses import replace

from pyteems._audit.driver import Word, facts_in, words_of
from pyteems._audit.verdicts import demand
from pyteems._formats.params import Params

# Uneven homes, a cycle, double spends, and rows that are no multiple of a vector.
_SERVICE = Params(
    clients=20, servers=3, msg_size=112, token_out=2, token_in=2, id_out=2, id_in=2, token_cycle=2,
    backlog=3,
)  # fmt: skip


def epochs(params: Params, pattern: str = "uniform", count: int = 3) -> list[Word]:
    """A fleet's life: see core/audit/epochs.cpp."""
    return ["epochs", *words_of(params), pattern, count]


# Every branch of the protocol. These depend on the crypto provider.
PROTOCOL: list[Word] = [
    *epochs(_SERVICE, "hotspot"),
    # With one server no decryption renews the taint: it has to last from bundle to mailbox.
    *epochs(replace(_SERVICE, servers=1)),
    *epochs(replace(_SERVICE, servers=1, engine="waksman", backlog=0)),
    *epochs(Params(9, 2, token_out=0, token_in=0, id_in=9, engine="waksman"), count=1),
    *epochs(Params(7, 2, id_out=0, id_in=0), count=2),
    # Several frames in a round, for real threads to share.
    *epochs(Params(300, 2, threads=2, msg_size=512, engine="waksman"), count=2),
]

# Every path of the kernels, which depend on the instruction set. Count, width and threads.
KERNELS: list[Word] = [
    *(word for count in (6, 12, 66, 150) for word in ("routines", count, 85, 1)),
    *("routines", 270, 2101, 1),  # Several tiles, which are skewed and fetched ahead.
    *("routines", 270, 2048, 3),  # Rows whose addresses collide in the cache.
    *(word for count in (66, 150) for word in ("routines", count, 64, 1)),  # Rows in panels.
    *("routines", 2058, 1024, 3),  # Panels in several tiles.
    *("routines", 66006, 1, 3),  # Keys in several tiles, and loops that are split.
    *("waksman", 67, 1),
    *("waksman", 1100, 3),
    *("wide-solver", 67),
    *("tables", 67),
]


def tainted(every_shape: bool) -> list[Word]:
    """The kernels, with all shapes of fleet or with the one that tries the most."""
    return (PROTOCOL if every_shape else epochs(_SERVICE, "hotspot")) + KERNELS


def demand_taint_arrived(output: bytes) -> str:
    """Fails unless all that should have been secret was, to the far end. Says how much that was."""
    facts = {name: sum(numbers) for name, numbers in facts_in(output).items()}
    lost = facts.get("untainted", 0)
    demand(lost == 0, f"{lost} keys, plaintexts or messages had lost their taint")
    for name in ("mailed", "tokened", "stored", "folded"):
        demand(facts.get(name), f"no message was {name}, so that code was not tried")
    return (
        f"no secret branch, address or output; the taint reached {facts['mailed']} mailed, "
        f"{facts['stored']} stored and {facts['folded']} folded messages"
    )
