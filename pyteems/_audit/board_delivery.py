"""What the board must deliver, in plain Python, beside a simulation that has to agree."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from pyteems._audit.delivery_model import PATTERNS, receivers
from pyteems._audit.verdicts import CheckFailedError, demand
from pyteems._formats.params import Params
from pyteems._formats.topic import Topic
from pyteems._simulated_board import Post
from pyteems._simulation import Simulation

_BOARD = Params(4, 1, msg_size=64, post_out=1, post_in=2, post_keep=3, follows=2)
_FLEETS = [
    replace(_BOARD, clients=1, post_in=1, follows=1),
    replace(_BOARD, clients=2, servers=5, post_out=3, post_keep=9, filter_depth=1),
    replace(_BOARD, clients=23, servers=3, threads=3, post_in=5, follows=3, filter_depth=7),
    replace(_BOARD, clients=41, servers=4, msg_size=1024, post_out=2, post_in=64, post_keep=67),
]
_WRITING_EPOCHS = 3  # So few that no cell is overwritten.


def check() -> str:
    """Runs every traffic pattern on fleets of awkward sizes."""
    delivered = 0
    for params in _FLEETS:
        for pattern in PATTERNS:
            with Simulation(params) as simulation:
                delivered += hold_to_model(simulation, pattern)
    return f"{delivered} posts on {len(_FLEETS)} fleets arrived as the model says"


def control() -> str:
    """The same model must notice each way to break the order of a follow's posts."""
    faults = {
        "losing": lambda posts: posts[1:],
        "repeating": lambda posts: posts + posts[-1:],
        "reordering": lambda posts: posts[::-1],
        "altering": lambda posts: [replace(post, body=b"") for post in posts],
    }
    for name, fault in faults.items():
        with _Faulty(_BOARD) as simulation:
            simulation.fault = fault
            try:
                hold_to_model(simulation, "hotspot")
            except CheckFailedError:
                continue
        raise CheckFailedError(f"the planted fault '{name}' was not caught")
    return f"caught the planted faults {', '.join(faults)}"


class _Faulty(Simulation):
    fault: Callable[[list[Post]], list[Post]]

    def posts(self, client: int) -> list[Post]:
        return self.fault(super().posts(client))


def hold_to_model(sim: Simulation, pattern: str) -> int:
    """Each follow gets its matching posts once, by stamp. Returns how many arrived."""
    params, rng = sim.params, random.Random(1)
    topics = [Topic.new() for _ in range(params.clients)]
    topic_of = receivers(pattern, params, rng)  # By writer.
    least: dict[tuple[int, str], int] = {}  # By reader and key: its filter on the first attribute.
    for reader in range(params.clients):
        for number in sorted(set(rng.choices(topic_of or [0], k=params.follows))):
            follow = reader, topics[number].reading_key
            least[follow] = rng.randrange(3) if params.filter_depth else 0
            sim.follow(*follow, where={0: (least[follow], 9)} if least[follow] else None)

    written: dict[str, list[tuple[bytes, int, int]]] = defaultdict(list)
    got: dict[tuple[int, str], list[Post]] = defaultdict(list)
    # Time for one follow at a time to look at one post in each epoch.
    most = max(Counter(topic_of).values(), default=0) * params.post_out * _WRITING_EPOCHS
    pace = min(params.post_in, params.filter_depth or params.post_in)
    for turn in range(_WRITING_EPOCHS + most * params.follows // pace + 1):
        for writer, number in enumerate(topic_of * (turn < _WRITING_EPOCHS)):
            for _ in range(params.post_out):
                body, value = rng.randbytes(rng.randint(8, params.max_body)), rng.randrange(4)
                sim.post(writer, topics[number].posting_key, body, attributes=(value,))
                written[topics[number].reading_key].append((body, value, sim.epoch + 1))
        sim.step()
        for reader in range(params.clients):
            for post in sim.posts(reader):
                got[reader, post.reading_key].append(post)

    for follow, bound in least.items():
        due = sorted(post for post in written[follow[1]] if post[1] >= bound)
        arrived = sorted((post.body, post.attributes[0], post.epoch) for post in got[follow])
        stamps = [post.stamp for post in got[follow]]
        where = f"client {follow[0]}, with {pattern} traffic and {params}"
        demand(arrived == due, f"posts were lost, added or altered for {where}")
        demand(stamps == sorted(set(stamps)), f"posts were out of order for {where}")
    return sum(map(len, got.values()))
