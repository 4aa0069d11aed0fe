"""Invariants 2 and 3 in plain Python, beside a simulation that must agree with them."""

import random
from collections import Counter, defaultdict

from pyteems import Message

PATTERNS = ("uniform", "idle", "hotspot", "one-server", "zipf")


def receivers(pattern, params, rng):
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
    def __init__(self, sim, seed):
        self.sim, self.params, self.rng = sim, sim.params, random.Random(seed)
        self.tokens = []
        self.sent = defaultdict(Counter)
        self.delivered = 0

    def grant(self, pattern, most):
        room = self.params.token_in * self.params.token_cycle
        held = Counter()
        for _ in range(self.params.token_out):
            for sender, receiver in enumerate(receivers(pattern, self.params, self.rng)):
                if held[receiver] < room and len(self.tokens) < most:
                    held[receiver] += 1
                    self.tokens.append(self.sim.grant(receiver, sender))

    def send(self, sender, receiver, token=None, *, arrives=True):
        size = self.rng.choice([0, self.params.max_body, self.rng.randrange(self.params.max_body)])
        body = self.rng.randbytes(size)
        self.sim.send(sender, receiver, body, token)
        channel = "token" if token else "id"
        if arrives:
            self.sent[receiver, channel][Message(sender, body, channel)] += 1

    def send_pattern(self, pattern):
        phase = (self.sim.epoch + 1) % self.params.token_cycle
        used = Counter()
        for token in self.tokens:
            if used[token.sender] < self.params.token_out:
                used[token.sender] += 1
                self.send(token.sender, token.receiver, token, arrives=token.phase == phase)
        for _ in range(self.params.id_out):
            for sender, receiver in enumerate(receivers(pattern, self.params, self.rng)):
                self.send(sender, receiver)

    def step_and_check(self):
        self.sim.step()
        for client in range(self.params.clients):
            inbox = self.sim.inbox(client)
            by_token = Counter(m for m in inbox if m.channel == "token")
            by_id = Counter(m for m in inbox if m.channel == "id")
            assert by_token == self.sent[client, "token"]
            assert by_id <= self.sent[client, "id"]
            assert by_id.total() == min(self.sent[client, "id"].total(), self.params.id_in)
            self.delivered += len(inbox)
        self.sent.clear()
