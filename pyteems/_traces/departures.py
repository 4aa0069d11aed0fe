"""When each message of a trace leaves its sender. No sender learns a verdict, so none repeats."""

from collections import Counter
from collections.abc import Container, Iterator

import numpy as np

from pyteems._formats.params import Params
from pyteems._traces.trace import Integers, Trace

NEVER = -1
Pair = tuple[int, int]  # Receiver and sender.


def pairs_of(trace: Trace) -> Iterator[Pair]:
    """For each message."""
    return zip(trace.receivers.tolist(), trace.senders.tolist(), strict=True)


def first_senders(trace: Trace, most: int) -> dict[Pair, int]:
    """Each receiver's first senders, with how many others wrote to it before them."""
    found: dict[Pair, int] = {}
    senders_of: Counter[int] = Counter()
    for pair in pairs_of(trace):
        if pair not in found and senders_of[pair[0]] < most:
            found[pair] = senders_of[pair[0]]
            senders_of[pair[0]] += 1
    return found


def in_turn(
    trace: Trace,
    epoch_ms: int,
    per_epoch: int,
    allowed: Container[Pair] | None = None,
    window: int = 1,
) -> Integers:
    """Each message takes its sender's first free slot, oldest first.

    A `window` of several epochs counts as one.
    """
    slots = _Slots(per_epoch, 1)
    messages = zip(pairs_of(trace), (trace.epochs(epoch_ms) // window).tolist(), strict=True)
    leaving = [
        slots.take(pair[1], epoch) if allowed is None or pair in allowed else NEVER
        for pair, epoch in messages
    ]
    return np.array(leaving, np.int64)


def by_token(trace: Trace, epoch_ms: int, params: Params, holders: dict[Pair, int]) -> Integers:
    """Likewise, but one for each token, in the epochs whose phase is its holder's rank."""
    cycle = params.token_cycle
    slots = _Slots(params.token_out, cycle)
    last: dict[Pair, int] = {}
    leaving = []
    for pair, written in zip(pairs_of(trace), trace.epochs(epoch_ms).tolist(), strict=True):
        if pair in holders:
            earliest = max(written, last.get(pair, NEVER) + 1)
            last[pair] = slots.take(pair[1], earliest + (holders[pair] - earliest) % cycle)
        leaving.append(last.get(pair, NEVER))
    return np.array(leaving, np.int64)


class _Slots:
    """Full epochs point to a later one, so that a long queue is not walked for each message."""

    def __init__(self, per_epoch: int, cycle: int) -> None:
        self._per_epoch, self._cycle = per_epoch, cycle
        self._used: Counter[tuple[int, int]] = Counter()
        self._later: dict[tuple[int, int], int] = {}

    def take(self, sender: int, epoch: int) -> int:
        passed = []
        while (sender, epoch) in self._later:
            passed.append(epoch)
            epoch = self._later[sender, epoch]
        for full in passed:
            self._later[sender, full] = epoch
        self._used[sender, epoch] += 1
        if self._used[sender, epoch] == self._per_epoch:
            del self._used[sender, epoch]
            self._later[sender, epoch] = epoch + self._cycle
        return epoch
