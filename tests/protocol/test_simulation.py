import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pyteems import Message, Params, Simulation, TeemsError


def test_a_message_is_in_the_inbox_for_one_epoch():
    with Simulation(Params(clients=100, servers=3, id_in=2)) as sim:
        token = sim.grant(receiver=7, sender=3)
        sim.send(3, 7, b"hello", token=token)
        sim.step()
        assert sim.inbox(7) == [Message(sender=3, body=b"hello", channel="token")]
        sim.step()
        assert sim.inbox(7) == []


def test_a_grant_leaves_queued_messages_for_the_next_step():
    with Simulation(Params(np.int64(5), 2)) as sim:
        sim.send(np.int32(1), 2, b"\0trailing\0")
        sim.grant(2, 3)
        assert sim.inbox(2) == []
        sim.step()
        assert sim.inbox(2) == [Message(1, b"\0trailing\0", "id")]


def test_refused_calls_lose_nothing():
    with Simulation(Params(5, 2)) as sim:
        sim.grant(2, 3)
        with pytest.raises(ValueError, match="no token slot left to grant"):
            sim.grant(2, 4)
        with pytest.raises(ValueError, match="241 bytes does not fit"):
            sim.send(1, 2, bytes(241))
        with pytest.raises(ValueError, match="receiver must be from 0 to 4"):
            sim.send(1, 5, b"")
        with pytest.raises(TypeError, match="bytes"):
            sim.send(1, 2, "text")
        sim.send(1, 2, bytes(240))
        with pytest.raises(ValueError, match="id_out is 1"):
            sim.send(1, 3, b"")
        sim.step()
        assert sim.inbox(2) == [Message(1, bytes(240), "id")]


def test_a_closed_simulation_refuses_all_but_reading():
    with Simulation(Params(5, 2)) as sim:
        sim.send(1, 2, b"last")
        sim.step()
    for call in (
        sim.step,
        lambda: sim.send(1, 2, b""),
        lambda: sim.grant(1, 2),
        lambda: sim.grant_many([]),
        lambda: sim.set_online(1, False),
    ):
        with pytest.raises(TeemsError, match="closed"):
            call()
    sim.close()
    assert sim.inboxes() == {2: [Message(1, b"last", "id")]}


_FORK = """
import os, signal, sys
from pyteems import Params, Simulation

for epochs in (0, 1):
    with Simulation(Params(4096, 2, threads=3)) as sim:
        sim.step()
        sim.send(1, 2, b"both")
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        else:
            signal.alarm(30)
        if child or epochs:
            sim.step()
            assert sim.inbox(2)[0].body == b"both"
    if not child:
        sys.exit()
"""


def test_a_forked_simulation_works_and_closes_without_its_threads():
    subprocess.run([sys.executable, "-c", _FORK], check=True, cwd=Path(__file__).parents[2])


def test_numpy_values_do_for_plain_ones():
    sizes = {"token_in": np.uint8(2), "engine": np.str_("direct")}
    with Simulation(Params(np.uint64(300), np.int8(2), **sizes), backend=np.str_("native")) as sim:
        first, _ = sim.grant_many(np.array([[7, 255], [7, 4]], np.uint8), epochs=np.int8(127))
        sim.set_online(np.int16(4), np.False_)
        sim.send(np.uint8(255), np.array(7), np.bytes_(b"hi"), first)
        sim.step()
        assert repr(sim.inbox(np.uint8(7))) == repr([Message(255, b"hi", "token")])


@pytest.mark.parametrize("backlog", [0, 2])
def test_an_offline_client_neither_sends_nor_receives(backlog):
    def uploaded():
        return sum(frame.size for frame in sim.observed() if frame.round == "bundles")

    with Simulation(Params(7, 2, backlog=backlog)) as sim:
        token = sim.grant(2, 3)
        everyone = uploaded()
        sim.send(2, 1, b"waits")
        for client in (2, 5):
            sim.set_online(client, False)
        with pytest.raises(ValueError, match="client 2 is offline"):
            sim.grant(2, 4)
        with pytest.raises(ValueError, match="True or False"):
            sim.set_online(2, "no")
        for body in (b"one", b"two"):
            sim.send(3, 2, body, token)
            sim.send(4, 6, body)
            sim.step()
            assert sim.inboxes() == {6: [Message(4, body, "id")]}
            assert uploaded() < everyone - 4 * 256
        sim.set_online(2, True)
        sim.grant(0, 1)
        sim.send(3, 2, b"three", token)
        sim.step()
        kept = [b"one", b"two"] if backlog else []
        assert [message.body for message in sim.inbox(2)] == [*kept, b"three"]
        assert sim.inbox(1) == [Message(2, b"waits", "id")]
        sim.step()
        assert sim.inboxes() == {}


def test_many_receivers_grant_in_one_epoch():
    with Simulation(Params(50, 3, token_in=2, token_out=2)) as sim:
        ring = [(client, (client + 1) % 50) for client in range(50)]
        tokens = sim.grant_many(ring)
        with pytest.raises(ValueError, match="client 9 has no token slot left"):
            sim.grant_many([(8, 20), (9, 20), (9, 21)])
        tokens += sim.grant_many([(8, 30), (9, 21)])
        assert sim.epoch == 2
        for token in tokens:
            sim.send(token.sender, token.receiver, b"", token)
        sim.step()
        arrived = [(to, each.sender) for to, inbox in sim.inboxes().items() for each in inbox]
        assert arrived == sorted([*ring, (8, 30), (9, 21)])


@pytest.mark.parametrize(
    "bad",
    [
        {"clients": 0},
        {"clients": 2**26 + 1},
        {"clients": 1.5},
        {"servers": 257},
        {"threads": True},
        {"msg_size": 72},
        {"id_in": 65},
        {"token_cycle": 0},
        {"engine": "fast"},
    ],
)
def test_a_parameter_past_its_limit_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Params(**{"clients": 4, "servers": 2} | bad)


def test_a_fleet_too_large_for_memory_is_refused_with_both_amounts():
    with pytest.raises(ValueError, match=r"needs .*iB of memory, and .*iB is available"):
        Simulation(Params(2**26, 2, msg_size=16384, id_out=64))


def test_an_unknown_simd_path_is_refused(monkeypatch):
    monkeypatch.setenv("TEEMS_SIMD", "mmx")
    with pytest.raises(TeemsError, match=r"TEEMS_SIMD=mmx .* portable"):
        Simulation(Params(1, 1))
