"""What must arrive, in plain Python, beside a simulation that has to agree."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from pyteems._audit.verdicts import demand
from pyteems._formats.params import Params
from pyteems._simulation import Message, Simulation, Token

PATTERNS = ("uniform", "idle", "hotspot", "one-server", "zipf")

AWKWARD = [
    Params(1, 1),
    Params(1, 3, id_out=3, id_in=2),
    Params(2, 7, threads=3),
    Params(13, 1, threads=3, token_out=2, token_in=3, id_out=2, id_in=1, msg_size=80),
    Params(23, 3, token_out=3, token_in=1, id_out=1, id_in=4, token_cycle=3, msg_size=64),
    Params(17, 6, token_out=1, token_in=2, id_out=3, id_in=2, token_cycle=2, msg_size=1024),
    Params(31, 7, threads=2, token_in=2, id_in=64, msg_size=272),
    Params(9, 2, token_out=0, token_in=0, id_out=64, id_in=5),
    Params(9, 4, id_out=0, id_in=0),
    Params(5, 2, token_in=0, id_in=0),
    Params(5, 2, token_out=0, id_out=0),
    Params(3, 2, token_out=5, token_in=5, msg_size=16384),
]


def hold_to_model(sim: Simulation, seed: float, patterns: Sequence[str] = PATTERNS) -> int:
    """Runs a token cycle of each pattern. Returns how many messages arrived."""
    model = Model(sim, seed)
    model.grant(patterns[0], most=12)
    for pattern in [*patterns] * sim.params.token_cycle:
        model.send_pattern(pattern)
        model.step_and_check()
    return model.delivered


def receivers(pattern: str, params: Params, rng: random.Random) -> list[int]:
    """One receiver for each client, or none at all."""
    everyone = range(params.clients)
    if pattern == "uniform":
        return rng.sample(everyone, len(everyone))
    if pattern == "hotspot":
        return [rng.choice(everyone)] * len(everyone)
    if pattern == "one-server":
        home = rng.choice(everyone) % params.servers
        return rng.choices(everyone[home :: params.servers], k=len(everyone))
    if pattern == "zipf":
        return rng.choices(everyone, [1 / (rank + 1) for rank in everyone], k=len(everyone))
    return []


class Model:
    """Every validly tokened message arrives, and of k ID messages to a client, min(k, id_in)."""

    def __init__(self, sim: Simulation, seed: float) -> None:
        self.sim, self.params, self.rng = sim, sim.params, random.Random(seed)
        self.tokens: list[Token] = []
        self.sent: dict[tuple[int, str], Counter[Message]] = defaultdict(Counter)
        self.delivered = 0

    def grant(self, pattern: str, most: int) -> None:
        room = self.params.token_in * self.params.token_cycle
        held: Counter[int] = Counter()
        for _ in range(self.params.token_out):
            for sender, receiver in enumerate(receivers(pattern, self.params, self.rng)):
                if held[receiver] < room and len(self.tokens) < most:
                    held[receiver] += 1
                    self.tokens.append(self.sim.grant(receiver, sender))

    def send(
        self, sender: int, receiver: int, token: Token | None = None, *, arrives: bool = True
    ) -> None:
        size = self.rng.choice([0, self.params.max_body, self.rng.randrange(self.params.max_body)])
        body = self.rng.randbytes(size)
        self.sim.send(sender, receiver, body, token)
        channel: Literal["id", "token"] = "token" if token else "id"
        if arrives:
            self.sent[receiver, channel][Message(sender, body, channel)] += 1

    def send_pattern(self, pattern: str) -> None:
        phase = (self.sim.epoch + 1) % self.params.token_cycle
        used: Counter[int] = Counter()
        for token in self.tokens:
            if used[token.sender] < self.params.token_out:
                used[token.sender] += 1
                self.send(token.sender, token.receiver, token, arrives=token.phase == phase)
        for _ in range(self.params.id_out):
            for sender, receiver in enumerate(receivers(pattern, self.params, self.rng)):
                self.send(sender, receiver)

    def step_and_check(self) -> None:
        self.sim.step()
        for client in range(self.params.clients):
            inbox = self.sim.inbox(client)
            for channel in ("token", "id"):
                sent = self.sent[client, channel]
                got = Counter(message for message in inbox if message.channel == channel)
                due = min(sent.total(), self.params.id_in) if channel == "id" else sent.total()
                demand(got <= sent, f"client {client} got a message that was not sent to it")
                demand(
                    got.total() == due,
                    f"client {client} got {got.total()} {channel} messages, and not {due}",
                )
            self.delivered += len(inbox)
        self.sent.clear()
