"""The network sees the same whatever is sent."""

import pytest
from swarm_driver import SwarmRun

from pyteems import Params, Simulation, _core, _engines
from pyteems._formats.schedule import rounds_of


@pytest.mark.parametrize("engine", _engines.engines(), ids=lambda engine: engine.name)
@pytest.mark.parametrize(("clients", "servers"), [(2, 3), (1500, 4), (700, 7)])
def test_frames_tell_patterns_apart_only_if_the_engine_says_so(clients, servers, engine):
    views = []
    for pattern in _core.TRAFFIC:
        params = Params(clients, servers, token_in=2, id_out=2, engine=engine.pinned)
        with SwarmRun(params, pattern, "native", epochs=1) as run:
            run.epoch()
            views.append(run.fleet.frames)
    listed = {"bundles", "mailboxes", *(each.name for each in rounds_of(params))}
    assert {frame.round for view in views for frame in view} == listed > {"bundles", "mailboxes"}
    assert all(view == views[0] for view in views) == engine.oblivious


def test_a_grant_looks_like_silence_and_a_parameter_does_not():
    with Simulation(Params(10, 2)) as sim, Simulation(Params(10, 2, id_in=2)) as other:
        sim.grant(1, 2)
        granting = sim.observed()
        sim.step()
        other.step()
        assert sim.observed() == granting != other.observed()
