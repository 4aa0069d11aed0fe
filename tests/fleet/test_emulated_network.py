"""A busy machine only makes things later, so times have lower bounds here, and no upper ones."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest

import pyteems
from pyteems._fleet.runner import Launch
from pyteems._fleet.spec import RunSpec, needs
from pyteems._formats.network import Network
from pyteems._formats.schedule import rounds_of
from pyteems._formats.wire import FRAME
from pyteems._host.emulation import Emulator
from pyteems._host.reactor import Reactor
from pyteems._study.axes import values_of
from pyteems._study.results import with_network_cost

SERVERS = 3
CLIENT = SERVERS  # The first link that is no peer's.


class Receiver(ExitStack):
    """One server's links, in front of an enclave that notes what it is fed, and when."""

    def __init__(self, **network):
        super().__init__()
        self.fed, self.accepts = [], True
        plan = SimpleNamespace(max_frame_bytes=2**16)
        self.reactor = self.enter_context(closing(Reactor(self, plan, 1)))
        self.emulator = Emulator(self.reactor, Network(**network), SERVERS)

    def feed(self, number, data):
        if not self.accepts:
            return 0
        self.fed.append((time.monotonic(), number, bytes(data)))
        return len(data)

    def connect(self, number):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            sender = self.enter_context(socket.create_connection(listener.getsockname()))
            link = self.emulator.link(listener.accept()[0], 2**16)
        link.number = number
        return sender, link

    def got(self, number):
        return b"".join(data for _, link, data in self.fed if link == number)

    async def until(self, condition):
        async with asyncio.timeout(60):
            await self.reactor.wait_until(condition)


def send(sender, data):
    return asyncio.create_task(asyncio.to_thread(sender.sendall, data))


def test_peers_wait_half_a_round_trip_clients_a_whole_one_and_the_end_comes_last():
    async def scenario():
        with Receiver(rtt_ms=100, client_rtt_ms=200) as receiver:
            (peer, _), (client, link) = receiver.connect(0), receiver.connect(CLIENT)
            sent = time.monotonic()
            peer.sendall(b"rows")
            client.sendall(b"bundle")
            client.close()
            await receiver.until(lambda: link.closed)
            delays = {data: at - sent for at, _, data in receiver.fed}
            assert delays[b"rows"] >= 0.049
            assert delays[b"bundle"] >= 0.199

    asyncio.run(scenario())


def test_bytes_travel_while_the_server_computes():
    async def scenario():
        with Receiver(rtt_ms=2000) as receiver:
            peer, link = receiver.connect(0)
            await asyncio.sleep(0.2)  # The kernel starts to stamp packets in the background.
            before = time.monotonic()
            peer.sendall(b"rows")
            after = time.monotonic()
            time.sleep(0.3)
            link.read()
            ((due, *_),) = receiver.emulator._due
            assert before + 0.99 <= due <= after + 1.15

    asyncio.run(scenario())


def test_peers_share_the_rate_and_little_is_held():
    data, rate = np.random.default_rng(1).bytes(2**19), 0.02e9 / 8

    async def scenario():
        with Receiver(link_gbps=0.02) as receiver:
            senders, started, held = [receiver.connect(n)[0] for n in (0, 1)], time.monotonic(), [0]

            def done():
                waiting = (action.args[0] for *_, action in receiver.emulator._due)
                held.append(sum(len(each) for each in waiting if each))
                return sum(len(each) for *_, each in receiver.fed) == 2 * len(data)

            await asyncio.gather(*(send(each, data) for each in senders), receiver.until(done))
            assert receiver.got(0) == receiver.got(1) == data
            carried = np.cumsum([len(each) for *_, each in receiver.fed])
            elapsed = np.array([at - started for at, *_ in receiver.fed])
            assert (carried <= rate * (elapsed + 0.001)).all()
            assert 0 < max(held) < len(data) / 2

    asyncio.run(scenario())


def test_frames_of_the_next_round_wait_and_then_all_arrive():
    data = b"".join(FRAME.pack(1, 17, 0, 2**15) + bytes([n]) * 2**15 for n in range(16))

    async def scenario():
        with Receiver(rtt_ms=20) as receiver:
            (peer, link), receiver.accepts = receiver.connect(0), False
            sending = send(peer, data)
            await receiver.until(lambda: link.received_bytes >= link.frame_limit_bytes)
            await asyncio.sleep(0.05)
            assert link.received_bytes < len(data)
            receiver.accepts = True
            link.offer_held()
            await receiver.until(lambda: receiver.got(0) == data)
            await sending

    asyncio.run(scenario())


def test_each_round_of_a_sweep_pays_its_delay_and_nothing_is_modelled_on_top(tmp_path):
    fleet = {"clients": 64, "servers": SERVERS, "epochs": 1, "channel": "id"}
    pyteems.sweep(out=tmp_path, rtt_ms="0, 40.5", **fleet)
    pyteems.sweep(out=tmp_path, **fleet)
    table = pyteems.load(tmp_path)
    assert list(zip(table["network"], table["rtt_ms"], strict=True)) == [
        ("emulated", 0),
        ("emulated", 40.5),
        ("loopback", 0),
    ]
    rounds = len(rounds_of(RunSpec.from_flat(**fleet).effective))
    assert set(table["rounds"]) == set(pyteems.load(tmp_path, records=True)["rounds"]) == {rounds}
    assert (table["delivered"] == 64).all()
    assert min(table["epoch_max"][1], table["projected"][1]) >= rounds * 0.02
    added = with_network_cost(table, 13)["epoch_mean"] - table["epoch_mean"]
    assert list(added > 0) == [False, False, True]


def test_the_command_limits_the_rate():
    flags = "--clients 2048 --servers 2 --epochs 1 --link-gbps 0.02 --client-rtt-ms 5 --json"
    command = [sys.executable, "-m", "pyteems", "run", *flags.split()]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (result["network"], result["link_gbps"], result["rtt_ms"]) == ("emulated", 0.02, 0)
    assert result["delivered"] == result["sent"] == 4096
    assert result["epoch_max"] >= 0.99 * result["bytes_mean"] * 8 / 0.02e9


@pytest.mark.parametrize("name", ["rtt_ms", "link_gbps", "client_rtt_ms"])
@pytest.mark.parametrize("value", [-1, 1e9, 10**400, np.nan, np.inf, True, "40"], ids=range(7))
def test_bad_values_are_named(name, value):
    with pytest.raises(pyteems.TeemsError, match=f"{name} must be"):
        RunSpec.from_flat(clients=1, servers=1, **{name: value})


def test_a_rate_that_would_round_to_no_limit_is_refused():
    with pytest.raises(pyteems.TeemsError, match=r"at least 0\.001"):
        Network(link_gbps=np.float32(1e-7))


def test_sweeps_take_fractions_and_ranges():
    assert values_of("rtt_ms", "0.5; .25, 1e-1, 20..60:20, 2^7") == [
        0.5,
        0.25,
        0.1,
        20,
        40,
        60,
        128,
    ]
    assert values_of("link_gbps", np.array([1.0, 2.5])) == [1, 2.5]
    for text in ("-1", "nan", "40ms", "1.2.3", "1,1.0"):
        with pytest.raises(pyteems.TeemsError):
            values_of("rtt_ms", text)


def test_one_network_is_one_point_however_it_is_written_and_needs_memory():
    def spec(**network):
        return RunSpec.from_flat(clients=2**16, servers=2, **network)

    assert Launch(spec(rtt_ms=np.int64(40))).name == Launch(spec(rtt_ms=40.0, link_gbps=0)).name
    assert len({Launch(each).name for each in (spec(), spec(rtt_ms=0), spec(rtt_ms=1))}) == 3
    assert needs(spec(rtt_ms=40)).ram_bytes > needs(spec()).ram_bytes
