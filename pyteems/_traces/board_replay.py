"""A trace on the board: a label for each pair, which its receiver follows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

import numpy as np

from pyteems._errors import TeemsError
from pyteems._formats.topic import Topic
from pyteems._simulation import Simulation
from pyteems._traces.departures import NEVER, Pair
from pyteems._traces.trace import Integers, Trace

_NUMBER_BYTES = 4


class BoardPlayer:
    """No post expires, so an epoch in which none is sent or waits changes nothing."""

    def __init__(self, sim: Simulation, trace: Trace, followed: Collection[Pair]) -> None:
        self._sim, self._trace = sim, trace
        self.arriving: Integers = np.full(len(trace.senders), NEVER)
        self._topics = {pair: Topic.new() for pair in followed}
        self._waiting: dict[int, set[int]] = defaultdict(set)  # By receiver.
        self._posted: Counter[int] = Counter()
        self._cells: dict[tuple[int, int], int] = {}  # By sender and cell.
        self._online = set(range(sim.params.clients))
        for (receiver, _), topic in self._topics.items():
            sim.follow(receiver, topic.reading_key)
        sim.step()

    def run(self, batches: dict[int, list[int]], tell: Callable[[int], None]) -> None:
        epoch = 0
        for done, (due, batch) in enumerate(batches.items()):
            tell(done)
            while self._waiting and epoch < due:
                self._step(epoch, [])
                epoch += 1
            self._step(due, batch)
            epoch = due + 1
        while self._waiting:
            self._step(epoch, [])
            epoch += 1

    def _step(self, epoch: int, batch: list[int]) -> None:
        sim, trace = self._sim, self._trace
        for number in batch:
            self._post(number)
        # The others' mailboxes would be empty, and reading those would take most of the time.
        online = self._waiting.keys() | {int(trace.senders[number]) for number in batch}
        for client in online ^ self._online:
            sim.set_online(client, client in online)
        self._online = online
        sim.step()
        for client in online:
            waiting, posts = self._waiting.pop(client, set()), sim.posts(client)
            got = {int.from_bytes(post.body): post.reading_key for post in posts}
            if len(got) != min(len(waiting), sim.params.post_in) or not all(
                number in waiting and key == self._topic_of(number).reading_key
                for number, key in got.items()
            ):
                raise TeemsError(f"wrong deliveries in the trace's epoch {epoch}")
            self.arriving[list(got)] = epoch
            waiting.difference_update(got)
            if waiting:
                self._waiting[client] = waiting

    def _post(self, number: int) -> None:
        sender, receivers = int(self._trace.senders[number]), self._trace.receivers
        cell = self._posted[sender] % self._sim.params.post_keep
        self._posted[sender] += 1
        if (old := self._cells.get((sender, cell))) is not None:
            self._waiting[int(receivers[old])].discard(old)
        self._cells[sender, cell] = number
        self._waiting[int(receivers[number])].add(number)
        body = number.to_bytes(_NUMBER_BYTES)
        self._sim.post(sender, self._topic_of(number).posting_key, body, cell=cell)

    def _topic_of(self, number: int) -> Topic:
        return self._topics[int(self._trace.receivers[number]), int(self._trace.senders[number])]
