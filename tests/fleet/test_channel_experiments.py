"""`run`, `sweep`, `plan` and `bench` on the board and the tally."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner

import pyteems
from pyteems import Tally, TeemsError
from pyteems._cli import main
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.spec import RunSpec


def run(channel, **settings):
    given = {"clients": 30, "servers": 3, "msg_size": 64, "channel": channel} | settings
    return run_experiment(RunSpec.from_flat(**given)).summary()


def counts(summary):
    return tuple(summary[name] for name in ("sent", "delivered", "dropped", "waiting"))


def teems(*words):
    return CliRunner().invoke(main, " ".join(map(str, words)).split())


def test_each_pattern_on_the_board_delivers_what_it_should():
    assert counts(run("board", traffic="pairs", post_out=2, post_in=2)) == (180, 180, 0, 0)
    # Each reads 2 of 30 posts in an epoch, and the others expire after two epochs.
    one_topic = run("board", traffic="one-topic", post_in=2, post_keep=2)
    assert counts(one_topic) == (90, 180, 30 * (26 + 28), 30 * (28 + 30))
    assert counts(run("board", traffic="idle")) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "settings",
    [
        {"traffic": "zipf", "filter_depth": 3, "threads": 2, "post_in": 3, "epochs": 12},
        {"traffic": "zipf", "online": 0.5, "session_epochs": 2, "backlog": 1, "epochs": 12},
        {"traffic": "one-server", "sockets": "per-client", "load": 30, "epoch_ms": 10},
    ],
)
def test_the_board_passes_its_clients_check_with_filters_absence_and_a_load(settings):
    summary = run("board", post_keep=5, **settings)
    assert summary["delivered"] > 0 < summary["step_match"]
    assert ("step_save" in summary) == ("backlog" in settings)


def test_a_tally_releases_the_common_keys_and_no_others():
    assert counts(run("tally", tally_insecure_exact=1)) == (90, 90, 0, 0)
    assert counts(run("tally", tally_delta=1e-15)) == (90, 0, 90, 0)
    poll = run("tally", tally_keys=3, tally_window=3, epochs=4, sockets="per-client", backlog=1)
    assert counts(poll) == (40, 30, 0, 20)
    assert poll["rounds"] == 11
    zipf = run("tally", clients=5000, traffic="zipf", online=0.8, session_epochs=2)
    assert zipf["delivered"] > 0 < zipf["dropped"]


def test_the_command_says_what_became_of_posts_and_reports():
    board = teems("run --clients 8 --servers 2 --channel board --follows 2 --traffic PAIRS")
    assert "24 sent; to their followers 24 delivered, 0 still waiting" in board.stdout
    tally = teems("run --clients 400 --servers 1 --channel tally --traffic one-topic")
    assert "1,200 sent, 1,200 under released keys, 0 under others" in tally.stdout


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"follows": 3}, "follows needs the channel board, not both"),
        ({"channel": "board", "tally_rows": 3}, "tally_rows needs the channel tally, not board"),
        ({"channel": "id", "tally": Tally(1, 1, 1)}, "needs the channel tally"),
        ({"channel": "board", "post_in": 0}, "post_in"),
        ({"channel": "tally", "tally_epsilon": 0}, "tally_epsilon must be from"),
        ({"channel": "tally", "tally_window": 4}, "needs at least as many measured ones"),
        ({"channel": "tally", "tally": Tally(1, 1, 1), "tally_rows": 2}, "either"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_launch(settings, cause):
    with pytest.raises(TeemsError, match=cause):
        RunSpec.from_flat(clients=8, servers=1, **settings)


def test_a_sweep_gives_each_channel_its_own_settings_and_resumes(tmp_path):
    flags = "--clients 16 --servers 2 --epochs 1 --channel id,board,tally --follows 1,2"
    command = f"sweep {flags} --tally-delta 1e-9 --out {tmp_path}"
    assert teems(command).exit_code == 0
    launches = {path: path.stat().st_mtime_ns for path in tmp_path.glob("launches/*.json")}
    assert teems(command).exit_code == 0
    assert {path: path.stat().st_mtime_ns for path in tmp_path.glob("launches/*.json")} == launches
    for table in pd.read_csv(tmp_path / "summary.csv"), pyteems.load(tmp_path / "summary.csv"):
        assert table[["channel", "follows", "tally_delta"]].values.tolist() == [
            ["board", 1, 0],
            ["board", 2, 0],
            ["id", 0, 0],
            ["tally", 0, 1e-9],
        ]
    assert teems("plot", tmp_path, "--out", tmp_path / "figure.png").exit_code == 0
    assert "tally" in teems("table", tmp_path).stdout.lower()


@pytest.mark.parametrize(
    ("channel", "settings", "more"),
    [
        ("board", {"post_keep": 8, "follows": 2}, {}),
        ("tally", {"tally_rows": 9}, {"tally_window": 60}),
    ],
)
def test_a_plan_counts_the_rounds_and_bytes_that_a_run_has(channel, settings, more, tmp_path):
    asked = {"servers": 3, "threads": 1, "sockets": "shared", "backlog": 0}
    plan = pyteems.plan(
        900, channel=channel, calibration_clients=128, out=tmp_path, **asked, **settings, **more
    )
    assert plan.items() >= (settings | more).items()
    summary = run(channel, clients=900, msg_size=256, epochs=1, **settings)
    assert plan["rounds"] == summary["rounds"]
    assert plan["bytes"] == pytest.approx(summary["bytes_max"], rel=0.02)
    again = pyteems.plan(900, results=tmp_path, **asked, **more)
    assert again["cpu"] == pytest.approx(plan["cpu"], rel=0.05)
    assert again.items() >= (settings | more).items()


def test_the_benchmark_has_lines_for_both():
    def ratios(only):
        outcome = teems("bench --log-rows 12 --repeats 1 --json --only", only)
        return {each["name"]: each for each in json.loads(outcome.stdout)["results"]}

    board = ratios("board")
    assert len(board) == 6
    assert board["board, 256 × 1024: memory / cells"]["against"] == pytest.approx(2**20)
    assert all(line["value"] > 0 for line in (board | ratios("tally")).values())
