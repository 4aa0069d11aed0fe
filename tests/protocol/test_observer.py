"""The network sees the same whatever is sent."""

import pytest
from swarm_driver import SwarmRun

from pyteems import Params, Simulation, _core


@pytest.mark.parametrize("engine", ["direct", "waksman"])
@pytest.mark.parametrize(("clients", "servers"), [(2, 3), (1500, 4), (700, 7)])
def test_every_link_carries_the_same_frames_for_every_pattern(clients, servers, engine):
    views = []
    for pattern in _core.TRAFFIC:
        params = Params(clients, servers, token_in=2, id_out=2, engine=engine)
        with SwarmRun(params, pattern, "native", epochs=1) as run:
            run.epoch()
            views.append(run.fleet.frames)
    assert {"bundles", "admit_spread", "deal", "route", "mailboxes"} <= {f.round for f in views[0]}
    assert all(view == views[0] for view in views)


def test_a_grant_looks_like_silence_and_a_parameter_does_not():
    with Simulation(Params(10, 2)) as sim, Simulation(Params(10, 2, id_in=2)) as other:
        sim.grant(1, 2)
        granting = sim.observed()
        sim.step()
        other.step()
        assert sim.observed() == granting != other.observed()
