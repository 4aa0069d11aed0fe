"""The steps and rounds of an epoch, as its channels and its engine list them."""

from typing import NamedTuple

from pyteems import _core
from pyteems._formats.params import Params, encode

# Every result has these. An engine may add its own.
STEPS = ("ingest", "admit", "deal", "route", "store", "release", "precompute")


class Round(NamedTuple):
    """An exchange between the servers."""

    name: str
    step: str
    number: int  # In `Progress`. Up to 255 it is also the kind of the round's frames.


def steps_of(params: Params) -> tuple[str, ...]:
    """As `Progress` numbers them. The last is `precompute` if the engine works between epochs."""
    return tuple(name for name, _, _ in _core.steps(encode(params)))


def rounds_of(params: Params) -> tuple[Round, ...]:
    """Those between the close and the release. One server has none."""
    steps, rounds = steps_of(params), _core.rounds(encode(params))
    return tuple(Round(name, steps[step], number) for name, step, number in rounds)
