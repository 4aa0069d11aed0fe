"""The fleet against the model, and against the swarm's own checks at larger sizes."""

import random
from collections import Counter
from dataclasses import replace

import pytest
from swarm_driver import SwarmRun

from pyteems import Params, Simulation, _core, _engines
from pyteems._audit.delivery_model import AWKWARD, PATTERNS, hold_to_model

ENGINES = [engine.pinned for engine in _engines.engines()]


def label(params):
    return f"N{params.clients}-M{params.servers}-T{params.threads}-B{params.msg_size}"


def delivered_by(params, backend, seed, patterns):
    with Simulation(params, backend=backend) as sim:
        return hold_to_model(sim, seed, patterns)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("params", AWKWARD, ids=label)
def test_awkward_sizes_match_the_model(params, engine, backend):
    delivered = delivered_by(replace(params, engine=engine), backend, 1, PATTERNS)
    can_deliver = params.token_out * params.token_in + params.id_out * params.id_in > 0
    assert (delivered > 0) == can_deliver


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("crypto", _core.available_crypto())
@pytest.mark.parametrize("simd", _core.available_simd())
def test_random_fleets_match_the_model_on_every_path(simd, crypto, engine, monkeypatch, backend):
    monkeypatch.setenv("TEEMS_SIMD", simd)
    monkeypatch.setenv("TEEMS_CRYPTO", crypto)
    rng = random.Random(f"{simd} {crypto} {engine}")
    for pattern in PATTERNS:
        params = Params(
            clients=rng.randint(1, 150),
            servers=rng.choice([1, 2, 3, 6, 7]),
            threads=rng.choice([1, 3]),
            msg_size=rng.choice([64, 112, 256]),
            token_out=rng.randint(1, 3),
            token_in=rng.randint(1, 3),
            id_out=rng.randint(1, 3),
            id_in=rng.randint(1, 3),
            token_cycle=rng.randint(1, 3),
            engine=engine,
        )
        delivered = delivered_by(params, backend, rng.random(), (pattern,))
        assert (delivered > 0) == (pattern != "idle")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("pattern", _core.TRAFFIC)
@pytest.mark.parametrize(
    "params",
    [
        Params(3001, 7, token_out=2, token_in=3, id_out=2, id_in=1, token_cycle=2, msg_size=64),
        Params(20011, 1, threads=3, id_in=2, msg_size=64),
        Params(40009, 2, threads=2, id_in=3, msg_size=64),
    ],
    ids=label,
)
def test_swarm_gets_all_its_mail(params, pattern, engine, backend):
    with SwarmRun(replace(params, engine=engine), pattern, backend, epochs=2) as run:
        for _ in range(2):
            tally = run.epoch()
            assert (tally.wrong, tally.missing) == (0, 0)
            assert tally.sent == tally.delivered + tally.dropped
            assert (tally.delivered > 0) == (pattern != "idle")
            if pattern == "hotspot":
                assert tally.delivered == params.token_in + params.id_in


def test_uniform_traffic_uses_every_slot():
    with SwarmRun(Params(500, 3, token_out=2, token_in=2), "uniform", "native", epochs=1) as run:
        assert run.epoch().delivered == 500 * 3


def test_swarm_notices_mail_that_does_not_come():
    with SwarmRun(Params(60, 3), "uniform", "native", epochs=1) as run:
        run.swarm.import_tokens(1, bytes(len(run.swarm.export_tokens(1))))
        tally = run.epoch()
    assert tally.missing == 20
    assert tally.wrong == 20


@pytest.mark.parametrize("servers", [1, 3])
def test_id_winners_and_their_order_are_uniform(servers):
    rounds, senders = 900, 6
    with Simulation(Params(senders, servers, token_out=0, token_in=0, id_in=2)) as sim:
        pairs = Counter()
        for _ in range(rounds):
            for sender in range(senders):
                sim.send(sender, 0, b"")
            sim.step()
            pairs[tuple(message.sender for message in sim.inbox(0))] += 1
    expected = rounds / (senders * (senders - 1))
    assert len(pairs) == senders * (senders - 1)
    # Chi-squared with 29 degrees of freedom passes 110 less than once in 10^10 runs.
    assert sum((count - expected) ** 2 / expected for count in pairs.values()) < 110
