"""The fleets on which each channel beside the mail is audited. core/audit has a script for each."""

from dataclasses import replace
from typing import NamedTuple

from pyteems._formats.params import Params, Tally


class Channel(NamedTuple):
    """A shape is a fleet, its traffic and its number of epochs."""

    brief: list[tuple[Params, str, int]]  # For every instruction set and crypto provider.
    others: list[tuple[Params, str, int]]  # With those, they reach all the channel's code.
    traced: list[Params]  # Small enough to be stepped. The first also runs on older CPUs' paths.
    revealed: Params


_NO_MAIL = Params(clients=6, servers=2, msg_size=64, token_out=0, token_in=0, id_out=0, id_in=0)
_SMALL_BOARD = replace(_NO_MAIL, post_out=1, post_in=2, post_keep=2, follows=2)
# Uneven homes, with cells in several pieces of which the last is nobody's.
_AWKWARD_BOARD = replace(
    _NO_MAIL, clients=10, servers=3, msg_size=80, backlog=1, post_out=2, post_in=3, post_keep=37,
    follows=5, filter_depth=2,
)  # fmt: skip
_TALLY = Tally(window=1, bound=5, rows=3, epsilon=20, delta=0.1)
_POLL = replace(_TALLY, bound=0, rows=40, keys=["a", "b", "c"])

CHANNELS = {
    "board": Channel(
        brief=[
            (_AWKWARD_BOARD, "hotspot", 3),
            # With one server no decryption renews the taint. This one has mail too.
            (Params(5, 1, msg_size=64, backlog=2, post_out=2, post_in=2, post_keep=3, follows=3),
             "uniform", 4),
        ],
        others=[
            (replace(_AWKWARD_BOARD, threads=3, filter_depth=0), "one-server", 3),
            (replace(_AWKWARD_BOARD, clients=13, servers=4, threads=2, post_in=1, filter_depth=9,
                     backlog=0), "zipf", 2),
            # The rows of `teems serve --board`, with checkpoints in several chunks.
            (replace(_SMALL_BOARD, msg_size=1024, backlog=1, post_out=2, post_keep=70, follows=70),
             "uniform", 2),
        ],
        traced=[
            replace(_SMALL_BOARD, clients=3, servers=1, filter_depth=2),
            replace(_SMALL_BOARD, backlog=1),
        ],
        revealed=replace(_SMALL_BOARD, filter_depth=2),
    ),
    "tally": Channel(
        brief=[
            (replace(_NO_MAIL, clients=10, servers=3, tally=replace(_TALLY, window=2, delta=0.025)),
             "zipf", 2),
            (Params(5, 1, msg_size=64, backlog=2, tally=_POLL), "hotspot", 3),
        ],
        others=[
            # Noise in several batches, on threads.
            (replace(_NO_MAIL, clients=301, threads=3, tally=replace(_TALLY, epsilon=0.001)),
             "uniform", 1),
            (replace(_SMALL_BOARD, clients=13, servers=4, backlog=1,
                     tally=replace(_TALLY, insecure_exact=True)), "one-server", 2),
        ],
        traced=[
            replace(_NO_MAIL, clients=3, servers=1, tally=_POLL),
            replace(_NO_MAIL, tally=_TALLY),
        ],
        # No key of so few reports passes this threshold, so the release too must be alike.
        revealed=replace(_NO_MAIL, tally=replace(_TALLY, epsilon=1, delta=1e-18)),
    ),
}  # fmt: skip
