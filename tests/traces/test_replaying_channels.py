"""Replays on the board and the tally."""

from collections import Counter

import pytest
from trace_support import bursts, teems, write

import pyteems
from pyteems import Simulation, TeemsError


def fates(rows, **settings):
    records = pyteems.replay(rows, records=True, **settings).fillna(0)
    return list(zip(records["outcome"], records["latency"], strict=True))


def test_posts_wait_for_their_senders_slots_and_their_receivers():
    rows = [
        ("a", "b", 0),
        ("a", "c", 0),
        ("d", "e", 0),
        ("f", "e", 0),
        ("g", "e", 0),
        ("a", "b", 90),
    ]
    found = fates(rows, channel="board", follows=2)
    assert found[:2] == [("delivered", 1), ("delivered", 2)]
    assert sorted(found[2:4]) == [("delivered", 1), ("delivered", 2)]
    assert found[4:] == [("not followed", 0), ("delivered", 1)]


def test_a_post_that_is_overwritten_unread_is_dropped():
    rows = [("a", "b", 0), ("a", "b", 0), ("a", "c", 1), ("a", "c", 1)]
    outcomes = Counter(fate for fate, _ in fates(rows, channel="board", post_out=2, post_keep=2))
    assert outcomes == {"delivered": 3, "overwritten": 1}


@pytest.mark.parametrize("seed", range(3))
def test_a_roomy_board_delivers_everything_when_the_id_channel_would(seed):
    rows, roomy = bursts(seed), {"post_in": 64, "post_keep": 64, "follows": 32}
    on_board = fates(rows, channel="board", servers=seed + 1, filter_depth=seed, **roomy)
    assert on_board == fates(rows, channel="id", id_in=64)


def test_a_tally_takes_one_report_in_a_window_and_releases_the_commonest():
    rows = [("a", "x", 0), ("b", "x", 1), ("c", "y", 2), ("a", "z", 3)]
    exact = {"channel": "tally", "tally_window": 10, "tally_insecure_exact": 1}
    assert fates(rows, tally_rows=1, **exact) == [
        ("delivered", 10),
        ("delivered", 9),
        ("not released", 0),
        ("delivered", 17),
    ]
    assert [fate for fate, _ in fates(rows, tally_keys=1, **exact)][1:3] == [
        "delivered",
        "not listed",
    ]


def test_a_sweep_keeps_a_replay_in_which_nothing_is_released(tmp_path):
    rows = [(sender, "x", 0) for sender in range(40)]
    asked = {"channel": ["board", "tally"], "tally_epsilon": [0.1, 20], "tally_delta": 1e-12}
    pyteems.sweep(trace=rows, out=tmp_path, **asked)
    assert sorted(pyteems.load(tmp_path)["delivered"]) == [0, 4, 40]
    shown = teems(
        "replay",
        write(tmp_path / "trace.txt", rows),
        "--channel",
        "tally",
        "--tally-delta",
        "1e-15",
    )
    assert "dropped    40, whose receivers were not" in shown.stdout


@pytest.mark.parametrize(("channel", "method"), [("board", "posts"), ("tally", "tally")])
def test_a_lost_post_or_row_fails_the_replay(channel, method, monkeypatch):
    monkeypatch.setattr(Simulation, method, lambda *_: [])
    settings = {"tally_insecure_exact": 1} if channel == "tally" else {}
    with pytest.raises(TeemsError, match="wrong"):
        pyteems.replay([("a", "b", 0)], channel=channel, **settings)
