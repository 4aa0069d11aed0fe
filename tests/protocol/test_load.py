"""The simulated clients' load, sessions and latency, in simulated time."""

import itertools
from collections import Counter

import pytest
from swarm_driver import SwarmRun

from pyteems import Params, _core
from pyteems._formats.histogram import quantile
from pyteems._formats.params import encode

CLIENTS, EPOCHS, PERIOD, TRANSIT = 2000, 10, 0.5, 0.125


def run_under(load, **slots):
    """Returns the messages delivered, those still queued, and the latencies."""
    params, latency = Params(CLIENTS, 2, msg_size=64, **slots), Counter()
    with SwarmRun(params, "uniform", "native", EPOCHS, load) as run:
        for epoch in range(1, EPOCHS + 1):
            tally = run.epoch(epoch * PERIOD, epoch * PERIOD + TRANSIT)
            assert (tally.delivered, tally.wrong) == (tally.sent, 0)
            latency.update(tally.latency)
        return latency.total(), run.swarm.queued(), latency


def test_a_light_load_waits_for_the_next_epoch_and_no_longer():
    delivered, queued, latency = run_under(0.6, token_out=2, token_in=2, id_out=4, id_in=4)
    assert (delivered, queued) == (pytest.approx(0.6 * CLIENTS * EPOCHS * PERIOD, rel=0.04), 0)
    for share in (0.01, 0.5, 0.99):
        assert quantile(latency, share) == pytest.approx(TRANSIT + share * PERIOD, rel=0.04)


def test_messages_queue_in_order_when_the_slots_are_full():
    delivered, queued, latency = run_under(200, token_out=0, token_in=0)
    assert delivered == CLIENTS * EPOCHS
    assert delivered + queued == pytest.approx(200 * CLIENTS * EPOCHS * PERIOD, rel=0.003)
    assert quantile(latency, 0.95) == pytest.approx(EPOCHS * (PERIOD - 1 / 200) + TRANSIT, rel=0.03)


def test_without_a_load_every_slot_is_filled_as_its_epoch_begins():
    assert run_under(0) == (2 * CLIENTS * EPOCHS, 0, {TRANSIT: 2 * CLIENTS * EPOCHS})


@pytest.mark.parametrize(("share", "session"), [(0.3, 4), (0.05, 1), (0.8, 7)])
def test_a_steady_share_is_online_in_sessions_of_one_length(share, session):
    workload = _core.Workload("idle", 5, 100, online=share, session_epochs=session, link_clients=1)
    swarm, online = _core.Swarm(encode(Params(500, 3)), b"", {}, workload), []
    for _ in range(60):
        online.append([swarm.is_online_next(client) for client in range(500)])
        swarm.begin_epoch()
    assert all(online.pop(0))
    assert all(sum(epoch) == pytest.approx(500 * share, abs=4) for epoch in online)
    for client in zip(*online, strict=True):
        runs = [(state, len(list(run))) for state, run in itertools.groupby(client)]
        assert {length for state, length in runs[1:-1] if state} == {session}
