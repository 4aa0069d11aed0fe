"""When each message of a trace leaves its sender. No sender learns a verdict, so none repeats."""

from collections import Counter

import numpy as np

from pyteems._formats.params import Params
from pyteems._traces.trace import Integers, Trace

NEVER = -1
Pair = tuple[int, int]  # Receiver and sender.


def ranks(trace: Trace) -> dict[Pair, int]:
    """For each pair, how many others wrote to that receiver first."""
    found: dict[Pair, int] = {}
    senders_of: Counter[int] = Counter()
    for pair in zip(trace.receivers.tolist(), trace.senders.tolist(), strict=True):
        if pair not in found:
            found[pair] = senders_of[pair[0]]
            senders_of[pair[0]] += 1
    return found


def by_id(trace: Trace, epoch_ms: int, params: Params) -> Integers:
    """Each message takes its sender's first free slot, oldest first."""
    slots = _Slots(params.id_out, 1)
    messages = zip(trace.senders.tolist(), trace.epochs(epoch_ms).tolist(), strict=True)
    return np.array([slots.take(sender, epoch) for sender, epoch in messages], np.int64)


def by_token(trace: Trace, epoch_ms: int, params: Params, holders: dict[Pair, int]) -> Integers:
    """Likewise, but one for each token, in the epochs whose phase is its holder's rank."""
    cycle = params.token_cycle
    slots = _Slots(params.token_out, cycle)
    last: dict[Pair, int] = {}
    leaving = []
    pairs = zip(trace.receivers.tolist(), trace.senders.tolist(), strict=True)
    for pair, written in zip(pairs, trace.epochs(epoch_ms).tolist(), strict=True):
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
