"""What the network sees between real server processes and their clients."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from pyteems import _core
from pyteems._audit import engines
from pyteems._audit.driver import run_shipped, words_of
from pyteems._audit.proxy import LOOPBACK, ProxiedLauncher, Proxy, Recording
from pyteems._audit.verdicts import demand, demand_leak, demand_no_leak
from pyteems._fleet.channel_settings import params_on
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.spec import WARM_UP_EPOCHS, RunSpec
from pyteems._formats import wire
from pyteems._formats.params import Params, encode, on_channel
from pyteems._formats.schedule import rounds_of

_FLEET = Params(clients=700, servers=3, id_out=2)  # Each link needs several frames in an epoch.
_EPOCHS = 3  # With those that grant tokens, so that granting is compared with silence too.
_BLANK = bytes(32)

View = dict[tuple[str, str], list[tuple[int, int]]]  # By sender and receiver: kinds and lengths.


def check(engine: str, patterns: Sequence[str] = _core.TRAFFIC) -> str:
    """Records a run of each traffic pattern."""
    return _compare(engines.fitted(_FLEET, engine), "both", patterns)


def check_channel(name: str) -> str:
    """The same for a channel beside the mail, alone."""
    alone = params_on(name, {"clients": _FLEET.clients, "servers": _FLEET.servers})
    return _compare(on_channel(alone, name), name, ("idle", "uniform", "hotspot"))


def _compare(params: Params, channel: str, patterns: Sequence[str]) -> str:
    runs = {pattern: _record(params, channel, pattern) for pattern in patterns}
    view = judge(runs, _bodies())
    links = params.servers * (params.servers + 1)
    demand(len(view) == links, f"the proxy saw {len(view)} of {links} one-way links")
    kinds = {kind for frames in view.values() for kind, _ in frames}
    demand({wire.Kind.bundles, wire.Kind.mailboxes} <= kinds, "the proxy saw no whole epoch")
    rounds = [each.name for each in rounds_of(params) if min(each.number, wire.LAST_KIND) in kinds]
    demand(rounds or params.servers == 1, "the proxy saw no round")
    return (
        f"{sum(map(len, view.values()))} frames on {links} one-way links were alike for "
        f"{len(runs)} traffic patterns, and showed no body\nrounds: {', '.join(rounds)}"
    )


def control() -> str:
    """Leaky clients: one drops its padding, and two forget to encrypt."""
    bodies = _bodies()
    size = _FLEET.max_body
    planted = {
        "unpadded": ([os.urandom(size)], [os.urandom(size)] * 2),
        "plain body": ([os.urandom(size)], [b"abc" + bodies[:21] + os.urandom(size - 24)]),
        "plain padding": ([bytes(size)], [os.urandom(size)]),
    }
    for leak, (idle, busy) in planted.items():
        runs = {"idle": _record_leak(idle), "busy": _record_leak(busy)}
        demand_leak(leak, partial(judge, runs, bodies))
    return f"caught the planted leaks {', '.join(planted)}"


def judge(runs: Mapping[str, Sequence[Recording]], bodies: bytes) -> View:
    """Fails unless all runs look alike and show nothing plain. Returns how they look."""
    words = np.frombuffer(bodies, np.uint64)
    words = np.unique(words[words >> np.uint64(56) != 0])  # Whole words only: a body ends in zeros.
    views = {pattern: _view(recordings) for pattern, recordings in runs.items()}
    first, expected = next(iter(views.items()))
    for pattern, view in views.items():
        for link in sorted(expected.keys() | view.keys()):
            demand_no_leak(
                view.get(link) == expected.get(link),
                f"the frames from {link[0]} to {link[1]} tell {pattern} from {first} traffic",
            )
        for recording in runs[pattern]:
            for stream in (recording.inward, recording.outward):
                place = f"in the clear on a link of {recording.server}, with {pattern} traffic"
                demand_no_leak(_BLANK not in stream, f"padding is {place}")
                demand_no_leak(not _holds_any(bytes(stream), words), f"a body is {place}")
    return expected


def _holds_any(stream: bytes, words: np.ndarray) -> bool:
    """Whether two of the sorted words stand side by side, which chance does not bring about."""
    for start in range(min(8, len(stream))):
        seen = np.frombuffer(stream, np.uint64, (len(stream) - start) // 8, start)
        # A sieve on the top bits first, as a search for every word would take long.
        sieve = np.zeros(1 << 22, bool)
        sieve[words >> np.uint64(42)] = True
        likely = sieve[seen >> np.uint64(42)]
        pairs = np.flatnonzero(likely[:-1] & likely[1:])
        known = [words[np.searchsorted(words, each) % len(words)] == each
                 for each in (seen[pairs], seen[pairs + 1])]  # fmt: skip
        if (known[0] & known[1]).any():
            return True
    return False


def _bodies() -> bytes:
    return run_shipped("bodies", *words_of(_FLEET), _EPOCHS)


def _record(params: Params, channel: str, pattern: str) -> list[Recording]:
    granting = _core.Swarm(encode(params), b"", {}, _core.Workload(pattern, 0, 1)).setup_epochs
    spec = RunSpec(params, channel, epochs=_EPOCHS - WARM_UP_EPOCHS - granting, traffic=pattern)
    with closing(Proxy()) as proxy:
        run_experiment(spec, launcher=ProxiedLauncher(proxy))
    return proxy.recordings


def _record_leak(payloads: Sequence[bytes]) -> list[Recording]:
    with closing(Proxy()) as proxy, socket.create_server((LOOPBACK, 0)) as listener:
        port = proxy.stand_before("leak", listener.getsockname()[1])
        with socket.create_connection((LOOPBACK, port)) as client:
            for payload in payloads:
                client.sendall(wire.FRAME.pack(wire.VERSION, wire.Kind.bundles, 0, len(payload)))
                client.sendall(payload)
        with listener.accept()[0] as server, server.makefile("rb") as stream:
            stream.read()
    return proxy.recordings


def _view(recordings: Sequence[Recording]) -> View:
    view: View = {}
    for recording in recordings:
        _, kind, peer, _ = wire.FRAME.unpack_from(recording.inward)
        caller = f"server-{peer}" if kind == wire.Kind.peer_handshake else "clients"
        view.setdefault((caller, recording.server), []).extend(frames_in(recording.inward))
        view.setdefault((recording.server, caller), []).extend(frames_in(recording.outward))
    return view


def frames_in(stream: bytearray) -> list[tuple[int, int]]:
    """The kind and length of each frame."""
    frames, at = [], 0
    while at + wire.FRAME.size <= len(stream):
        _, kind, _, length = wire.FRAME.unpack_from(stream, at)
        frames.append((kind, length))
        at += wire.FRAME.size + length
    demand(at == len(stream), "a link carried bytes that are no whole frame")
    return frames
