"""Plays a trace through real enclaves, in simulated time, and checks every delivery."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from pyteems._errors import TeemsError
from pyteems._simulation import Message, Simulation, Token
from pyteems._traces import departures
from pyteems._traces.departures import NEVER, Pair
from pyteems._traces.outcome import Outcome
from pyteems._traces.spec import ReplaySpec
from pyteems._traces.trace import Integers, Trace

Progress = Callable[[str, int, int], None]

_NUMBER_BYTES = 4  # A body is the message's place in the trace.
_REPORTS = 10


def play(trace: Trace, spec: ReplaySpec, progress: Progress = lambda *_: None) -> Outcome:
    params = spec.effective
    with Simulation(params, backend=spec.backend) as sim:
        tokens: dict[Pair, Token] = {}
        if spec.channel == "id":
            leaving = departures.by_id(trace, spec.epoch_ms, params)
        else:
            room = params.token_in * params.token_cycle
            holders = {pair: rank for pair, rank in departures.ranks(trace).items() if rank < room}
            leaving = departures.by_token(trace, spec.epoch_ms, params, holders)
            tokens = dict(zip(holders, sim.grant_many(holders), strict=True))
        player = _Player(sim, trace, tokens)
        batches = _batches(leaving)
        for done, batch in enumerate(player.in_turn(batches)):
            if done % -(-len(batches) // _REPORTS) == 0:
                progress("replaying", done, len(batches))
            player.run(batch)
    return Outcome(trace, spec, leaving, player.arrived)


def _batches(leaving: Integers) -> list[list[int]]:
    """The messages of each epoch that has any."""
    by_epoch = defaultdict(list)
    for number, epoch in enumerate(leaving.tolist()):
        if epoch != NEVER:
            by_epoch[epoch].append(number)
    return [by_epoch[epoch] for epoch in sorted(by_epoch)]


class _Player:
    def __init__(self, sim: Simulation, trace: Trace, tokens: dict[Pair, Token]) -> None:
        self._sim, self._trace, self._tokens = sim, trace, tokens
        self.arrived = np.zeros(len(trace.senders), bool)

    def in_turn(self, batches: list[list[int]]) -> Iterator[list[int]]:
        """Yields each batch when the enclaves' next epoch has its phase.

        No epoch affects another, so one of another phase goes ahead in place of an idle one.
        """
        by_phase = defaultdict(list)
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
