"""Plays a trace through real enclaves, in simulated time, and checks every delivery."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from pyteems._errors import TeemsError
from pyteems._formats.params import Params
from pyteems._formats.tally import tally_of
from pyteems._simulation import Message, Simulation, Token
from pyteems._traces import departures
from pyteems._traces.board_replay import BoardPlayer
from pyteems._traces.departures import NEVER, Pair
from pyteems._traces.outcome import Outcome
from pyteems._traces.spec import ReplaySpec
from pyteems._traces.trace import Integers, Trace

Progress = Callable[[str, int, int], None]

_NUMBER_BYTES = 4  # A body is the message's place in the trace.
_REPORTS = 10


def play(trace: Trace, spec: ReplaySpec, progress: Progress = lambda *_: None) -> Outcome:
    def tell(done: int, total: int) -> None:
        if done % -(-total // _REPORTS) == 0:
            progress("replaying", done, total)

    on_channel = {"board": _on_board, "tally": _on_tally}.get(spec.channel, _by_mail)
    return Outcome(trace, spec, *on_channel(trace, spec, tell))


_Tell = Callable[[int, int], None]


def _by_mail(trace: Trace, spec: ReplaySpec, tell: _Tell) -> tuple[Integers, Integers]:
    params = spec.effective
    with Simulation(params, backend=spec.backend) as sim:
        tokens: dict[Pair, Token] = {}
        if spec.channel == "id":
            leaving = departures.in_turn(trace, spec.epoch_ms, params.id_out)
        else:
            holders = departures.first_senders(trace, params.token_in * params.token_cycle)
            leaving = departures.by_token(trace, spec.epoch_ms, params, holders)
            tokens = dict(zip(holders, sim.grant_many(holders), strict=True))
        player = _Player(sim, trace, tokens)
        batches = _batches(leaving)
        for done, batch in enumerate(player.in_turn(batches.values())):
            tell(done, len(batches))
            player.run(batch)
    return leaving, np.where(player.arrived, leaving, NEVER)


def _on_board(trace: Trace, spec: ReplaySpec, tell: _Tell) -> tuple[Integers, Integers]:
    params = spec.effective
    followed = departures.first_senders(trace, params.follows)
    leaving = departures.in_turn(trace, spec.epoch_ms, params.post_out, followed)
    batches = _batches(leaving)
    with Simulation(params, backend=spec.backend) as sim:
        player = BoardPlayer(sim, trace, followed)
        player.run(batches, lambda done: tell(done, len(batches)))
    return leaving, player.arriving


def _on_tally(trace: Trace, spec: ReplaySpec, tell: _Tell) -> tuple[Integers, Integers]:
    """A message is a report of its receiver. One epoch of the enclaves stands for a window."""
    tally = tally_of(spec.params)
    listed = [user for user, _ in Counter(trace.receivers.tolist()).most_common(len(tally.keys))]
    counted = set(listed)
    pairs = {pair for pair in departures.pairs_of(trace) if pair[0] in counted} if listed else None
    windows = departures.in_turn(trace, spec.epoch_ms, 1, pairs, tally.window)
    leaving = np.where(windows == NEVER, NEVER, (windows + 1) * tally.window - 1)
    arriving, batches = np.full(len(leaving), NEVER), _batches(leaving)
    params = replace(spec.effective, tally=replace(tally, window=1, keys=list(map(str, listed))))
    with Simulation(params, backend=spec.backend) as sim:
        for done, (epoch, batch) in enumerate(batches.items()):
            tell(done, len(batches))
            keys = [b"%d" % receiver for receiver in trace.receivers[batch]]
            for sender, key in zip(trace.senders[batch], keys, strict=True):
                sim.report(sender, key, 1)
            sim.step()
            released = {row.key: row.count for row in sim.tally()}
            if not _is_possible(params, Counter(keys), released):
                raise TeemsError(f"a wrong release for the trace's message {batch[0] + 1}")
            arriving[batch] = [epoch if key in released else NEVER for key in keys]
    return leaving, arriving


def _is_possible(params: Params, counts: Counter[bytes], released: dict[bytes, int]) -> bool:
    tally = tally_of(params)
    if not (tally.keys or released.keys() <= counts.keys()):
        return False
    highest = [count for _, count in counts.most_common(tally.rows)]
    return not tally.insecure_exact or (
        all(counts[key] == count for key, count in released.items())
        and list(filter(None, released.values())) == highest
    )


def _batches(leaving: Integers) -> dict[int, list[int]]:
    """The messages of each epoch that has any, in the order of the epochs."""
    by_epoch = defaultdict(list)
    for number, epoch in enumerate(leaving.tolist()):
        if epoch != NEVER:
            by_epoch[epoch].append(number)
    return dict(sorted(by_epoch.items()))


class _Player:
    def __init__(self, sim: Simulation, trace: Trace, tokens: dict[Pair, Token]) -> None:
        self._sim, self._trace, self._tokens = sim, trace, tokens
        self.arrived = np.zeros(len(trace.senders), bool)

    def in_turn(self, batches: Iterable[list[int]]) -> Iterator[list[int]]:
        """Yields each batch when the enclaves' next epoch has its phase.

        No epoch affects another, so one of another phase goes ahead in place of an idle one.
        """
        batches, by_phase = list(batches), defaultdict(list)
        for batch in reversed(batches):
            token = self._tokens.get(self._pair(batch[0]))
            by_phase[token.phase if token else 0].append(batch)
        cycle = self._sim.params.token_cycle if self._tokens else 1
        for _ in batches:
            while not (due := by_phase[(self._sim.epoch + 1) % cycle]):
                self._sim.step()
            yield due.pop()

    def run(self, batch: list[int]) -> None:
        params = self._sim.params
        sent: dict[tuple[int, Message], int] = {}
        for number in batch:
            receiver, sender = pair = self._pair(number)
            body, token = number.to_bytes(_NUMBER_BYTES), self._tokens.get(pair)
            self._sim.send(sender, receiver, body, token)
            sent[receiver, Message(sender, body, "token" if token else "id")] = number
        self._sim.step()
        due = Counter(receiver for receiver, _ in sent)
        if not self._tokens:
            due = Counter({receiver: min(count, params.id_in) for receiver, count in due.items()})
        got = [(to, message) for to, inbox in self._sim.inboxes().items() for message in inbox]
        if Counter(to for to, _ in got) != due or len(sent.keys() & got) != len(got):
            raise TeemsError(f"wrong deliveries in the epoch of the trace's message {batch[0] + 1}")
        self.arrived[[sent[each] for each in got]] = True

    def _pair(self, number: int) -> Pair:
        return int(self._trace.receivers[number]), int(self._trace.senders[number])
