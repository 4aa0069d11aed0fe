"""How often an observer who sees only presence names a user's true contact.

The observer notes who was online in each round of some epochs, and names for each target the user
with the highest score. A tie counts as a fair draw among the tied.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array  # type: ignore[import-untyped]

from pyteems._errors import InputError
from pyteems._formats.text import likely_fix
from pyteems._traces.presence import HABITS, Habits, Presence
from pyteems._traces.trace import Integers, Trace

Floats = NDArray[np.float64]

_DAY_MS = 86_400_000
_MOST_TARGETS = 2000
_LEAST_TARGETS = 100
_MOST_SCORES = 20_000_000  # For each habit and day. Past it, fewer targets are drawn.
_BLOCK_SCORES = 1_000_000


def _intersection(together: Floats, _target: Floats, _other: Floats, _rounds: int) -> Floats:
    """Whoever was there in all of the target's rounds, or failing that in the most."""
    return together


def _disclosure(together: Floats, target: Floats, other: Floats, rounds: int) -> Floats:
    """A user's presence in the target's rounds less that in the rest, times a constant."""
    return together * rounds - np.outer(target, other)


ATTACKS: dict[str, Callable[[Floats, Floats, Floats, int], Floats]] = {
    "intersection": _intersection,
    "disclosure": _disclosure,
}


@dataclass(frozen=True)
class Exposure:
    presence: str
    attack: str
    days: float
    targets: int
    named: float  # The share of targets for whom a true contact was named.
    guessing: float


def measure(trace: Trace, habits: Habits, chosen: Sequence[str]) -> list[Exposure]:
    for name in chosen or [""]:
        if name not in HABITS:
            raise InputError(f"there is no presence {name!r}; {likely_fix(str(name), HABITS)}")
    if (trace.senders == trace.receivers).all():
        raise InputError("nobody in this trace writes to anyone else")
    users, results = len(trace.users), []
    written = trace.epochs(habits.epoch_ms) // habits.window_epochs
    # The longest comes first, so that it meets any limit before the rest is worked out.
    for days, rounds in reversed(list(_horizons(int(written[-1]) + 1, habits))):
        seen = (written < rounds) & (trace.senders != trace.receivers)
        if not seen.any():
            continue
        targets = _targets(trace.senders[seen], users, habits.seed)
        ends = np.stack([trace.senders[seen], trace.receivers[seen]])
        both_ways = np.ones(ends.size, bool), (ends.ravel(), ends[::-1].ravel())
        contacts = csr_array(both_ways, shape=(users, users))
        guessing = float(contacts[targets].nnz / len(targets) / (users - 1))
        for name in dict.fromkeys(chosen):
            named = _attack(HABITS[name](trace, habits, rounds), rounds, targets, contacts)
            results += [
                Exposure(name, attack, days, len(targets), hits / len(targets), guessing)
                for attack, hits in named.items()
            ]
    order = [*HABITS, *ATTACKS]
    return sorted(results, key=lambda x: (order.index(x.presence), order.index(x.attack), x.days))


def _horizons(all_rounds: int, habits: Habits) -> Iterator[tuple[float, int]]:
    """After 1, 2, 4, … days and at the end, each with the rounds that are over by then."""
    round_ms, days = habits.epoch_ms * habits.window_epochs, 1
    while days * _DAY_MS < all_rounds * round_ms:
        yield float(days), days * _DAY_MS // round_ms
        days *= 2
    yield all_rounds * round_ms / _DAY_MS, all_rounds


def _targets(senders: Integers, users: int, seed: int) -> Integers:
    most = min(_MOST_TARGETS, max(_LEAST_TARGETS, _MOST_SCORES // users))
    return np.random.default_rng(seed).permutation(np.unique(senders))[:most]


def _attack(
    presence: Presence, rounds: int, targets: Integers, contacts: csr_array
) -> dict[str, float]:
    """For each attack, the expected number of targets for whom it names a contact."""
    online, repeats = presence
    totals = online @ repeats
    by_round = online.multiply(repeats).T.tocsr()
    hits = dict.fromkeys(ATTACKS, 0.0)
    block = max(1, _BLOCK_SCORES // len(totals))
    for start in range(0, len(targets), block):
        some = targets[start : start + block]
        together, truth = (online[some] @ by_round).toarray(), contacts[some].toarray()
        for name, score in ATTACKS.items():
            scores = score(together, totals[some], totals, rounds).copy()
            scores[np.arange(len(some)), some] = -np.inf
            best = scores == scores.max(axis=1, keepdims=True)
            hits[name] += float(((best & truth).sum(axis=1) / best.sum(axis=1)).sum())
    return hits
