"""Who is online in which of an observer's rounds, under each habit of connecting."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array  # type: ignore[import-untyped]

from pyteems._errors import InputError
from pyteems._formats.params import whole_number
from pyteems._traces.trace import MAX_EPOCH_MS, Integers, Trace

_MAX_SIGHTINGS = 25_000_000
_LIMITS = {
    "epoch_ms": (1, MAX_EPOCH_MS),
    "window_epochs": (1, 10**6),
    "session_epochs": (1, 10**6),
    "schedule_epochs": (1, 10**6),
    "seed": (0, 2**64 - 1),
}


@dataclass(frozen=True)
class Habits:
    epoch_ms: int = 60_000
    window_epochs: int = 10  # In one of the observer's rounds.
    session_epochs: int = 30
    schedule_epochs: int = 60
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), low, high))


class Presence(NamedTuple):
    """A column stands for so many equal rounds. Rounds with nobody online have none."""

    online: csr_array  # 1 where a user is online.
    repeats: NDArray[np.float64]


def _to_send(trace: Trace, habits: Habits, rounds: int) -> Presence:
    return _after_sending(trace, habits, rounds, 1)


def _in_sessions(trace: Trace, habits: Habits, rounds: int) -> Presence:
    return _after_sending(trace, habits, rounds, habits.session_epochs)


def _after_sending(trace: Trace, habits: Habits, rounds: int, epochs: int) -> Presence:
    written = trace.epochs(habits.epoch_ms)
    first = written // habits.window_epochs
    last = np.minimum((written + epochs - 1) // habits.window_epochs, rounds - 1)
    lengths = np.maximum(last - first + 1, 0)
    _check_sightings(int(lengths.sum()), "shorten the sessions or widen the window")
    seen_in = np.repeat(first - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
    distinct, online = _matrix(trace, np.repeat(trace.senders, lengths), seen_in)
    return Presence(online, np.ones(len(distinct)))


def _on_schedule(trace: Trace, habits: Habits, rounds: int) -> Presence:
    """One epoch in every so many, each user at a time of its own. Its mail waits for that."""
    users, every, window = len(trace.users), habits.schedule_epochs, habits.window_epochs
    if every <= window:
        return _always(trace, habits, rounds)
    period = min(math.lcm(every, window) // window, rounds)  # Then the rounds repeat.
    visits = np.arange(0, period * window, every)
    _check_sightings(users * len(visits), "make the schedule a multiple of the window")
    offsets = np.random.default_rng(habits.seed).integers(every, size=users)
    seen_in = np.add.outer(offsets, visits).ravel() // window
    who = np.repeat(np.arange(users), len(visits))
    distinct, online = _matrix(trace, who[seen_in < period], seen_in[seen_in < period])
    return Presence(online, ((rounds - 1 - distinct) // period + 1).astype(float))


def _always(trace: Trace, _habits: Habits, rounds: int) -> Presence:
    return Presence(csr_array(np.ones((len(trace.users), 1))), np.array([float(rounds)]))


HABITS: dict[str, Callable[[Trace, Habits, int], Presence]] = {
    "send": _to_send,
    "sessions": _in_sessions,
    "schedule": _on_schedule,
    "always": _always,
}


def _matrix(trace: Trace, who: Integers, seen_in: Integers) -> tuple[Integers, csr_array]:
    distinct, columns = np.unique(seen_in, return_inverse=True)
    shape = len(trace.users), len(distinct)
    return distinct, csr_array((np.ones(len(who), bool), (who, columns)), shape).astype(float)


def _check_sightings(count: int, remedy: str) -> None:
    if count > _MAX_SIGHTINGS:
        raise InputError(
            f"users would be seen {count:,} times, and the limit is {_MAX_SIGHTINGS:,}; {remedy}"
        )
