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
    with pytest.raises(TeemsError, match="closed"):
        sim.step()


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
