"""The public parameters, over their whole range."""

import random
from collections import Counter
from dataclasses import astuple

import numpy as np
import pytest

from pyteems import Params, TeemsError, _engines
from pyteems._fleet.spec import RunSpec, needs
from pyteems._formats.params import _LIMITS, plan_of
from pyteems._formats.schedule import rounds_of


def draw(rng, low, high):
    """Either end, or a number of any magnitude between."""
    return rng.choice([low, high, max(low, round(high ** rng.random()))])


@pytest.mark.parametrize("engine", [engine.pinned for engine in _engines.engines()])
def test_any_parameters_get_a_sound_plan_or_a_reason(engine):
    rng, outcomes = random.Random(engine), Counter()
    for _ in range(1000):
        values = {name: draw(rng, *limits) for name, limits in _LIMITS.items()}
        params = Params(**values | {"msg_size": values["msg_size"] // 16 * 16}, engine=engine)
        try:
            plan = plan_of(params)
        except TeemsError as error:
            outcomes[str(error).partition(":")[0]] += 1
            continue
        outcomes["planned"] += 1
        slots = max(params.token_out + params.id_out, params.token_in + params.id_in)
        assert plan.max_clients * slots * params.msg_size < plan.memory_bytes < 2**50, params
        assert bool(rounds_of(params)) == (params.servers > 1)
    assert outcomes.keys() == {
        "planned",
        "a server would hold 2^31 rows or more",
        "a client's backlogs would pass 64 MiB",
    }


def test_too_many_rows_are_refused_before_any_work():
    with pytest.raises(TeemsError, match=r"2\^31 rows or more: add servers"):
        needs(RunSpec.from_flat(clients=2**26, servers=1, token_in=64))


def test_numpy_values_become_plain_ones():
    given = Params(np.int64(2**20), np.uint8(200), id_in=np.array(3), engine=np.str_("waksman"))
    assert given == Params(2**20, 200, id_in=3, engine="waksman")
    assert {type(value) for value in astuple(given)} == {int, str, type(None)}
    spec = RunSpec(given, np.str_("id"), np.int8(2), np.str_("zipf"), load=np.float32(0.5))
    assert {type(value) for value in astuple(spec)[1:]} == {int, float, str, type(None)}


@pytest.mark.parametrize("value", [np.True_, np.float64(2.5), np.array([1, 2])], ids=repr)
def test_other_numpy_values_are_refused_like_plain_ones(value):
    with pytest.raises(TeemsError, match="clients must be a whole number"):
        Params(value, 1)
