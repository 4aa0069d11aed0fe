import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyteems._bench.bench import describe, run_bench
from pyteems._bench.cases import Primitive, Yardstick
from pyteems._cli import main

SIDE_BY_SIDE = Path(__file__).parents[2] / "benchmarks/side_by_side.py"


def test_a_small_run_reports_every_main_line_without_verdicts():
    outcome = CliRunner().invoke(main, ["bench", "--log-rows", "10", "--repeats", "1", "--json"])
    report = json.loads(outcome.stdout)
    results = {result["name"]: result for result in report["results"]}
    assert results["sort"]["ratio"] == pytest.approx(
        results["sort"]["value"] / results["sort"]["against"]
    )
    assert 0 < report["S_spread"][0] <= report["S"] <= report["S_spread"][1]
    assert 1.5 < results["token: bytes, M=4 / (N·B/M)"]["ratio"] < 1.6
    assert all(result["met"] is None for result in results.values())
    assert sum(report["steps"]["id"].values()) == pytest.approx(1)
    assert "id channel's CPU at M=4: ingest" in describe(report)


def test_clients_on_their_own_sockets_cost_fewer_ecalls_than_one_each():
    flags = ["--only", "sockets", "--log-rows", "16", "--repeats", "1", "--json"]
    report = json.loads(CliRunner().invoke(main, ["bench", *flags]).stdout)
    cpu, ecalls = report["results"]
    assert cpu["value"] > 0 < cpu["against"]
    assert ecalls["against"] == pytest.approx(4096)
    assert 0 < ecalls["ratio"] < 1
    assert " 4096 " in describe(report)


def test_scatter_takes_two_rounds_with_tokens_and_four_by_id():
    flags = ["--only", "scatter, rounds", "--log-rows", "8", "--repeats", "1", "--json"]
    report = json.loads(CliRunner().invoke(main, ["bench", *flags]).stdout)
    assert [result["ratio"] for result in report["results"]] == [2, 4]


def test_an_old_fleet_is_timed_against_a_fresh_one():
    flags = ["--only", "restarts", "--log-rows", "14", "--repeats", "1", "--json"]
    (result,) = json.loads(CliRunner().invoke(main, ["bench", *flags]).stdout)["results"]
    assert 0 < result["value"] != result["against"] > 0


def compactions(monkeypatch, sorts, plain, one_more):
    """The two lines about compaction, from scripted times: S, plain, S, one more, S, plain, …"""
    times = {"S": iter(sorts), 0: iter(plain), 1: iter(one_more)}
    monkeypatch.setattr(Yardstick, "measure", lambda *_: {"sort": next(times["S"])})
    monkeypatch.setattr(Primitive, "measure", lambda c, *_: {"cpu": next(times[c.extra_rows])})
    return run_bench(
        full=False, only="compact", log_rows=20, repeats=3, backend="native", progress=print
    )


def test_a_machine_that_slows_down_changes_no_ratio(monkeypatch):
    report = compactions(monkeypatch, range(1, 8), [0.09, 0.21, 0.33], [0.15, 0.27, 0.39])
    assert [each["ratio"] for each in report["results"]] == pytest.approx([0.06, 1])
    assert [each["met"] for each in report["results"]] == [True, True]
    assert report["results"][0]["spread"] == pytest.approx([0.045, 0.09])
    assert (report["S"], report["S_spread"]) == (4, [1, 7])


@pytest.mark.parametrize(
    ("plain", "met", "verdict"),
    [
        ([0.07, 0.5, 0.075], True, "met"),
        ([0.07, 0.1, 0.1], None, "within the spread"),
        ([0.085, 0.1, 0.1], False, "MISSED"),
    ],
)
def test_a_line_is_missed_only_beyond_its_spread(plain, met, verdict, monkeypatch):
    report = compactions(monkeypatch, [1] * 7, plain, plain)
    assert report["results"][0]["met"] is met
    assert f" 0.08  {verdict}\n" in describe(report)


def test_two_installations_are_compared_line_by_line(tmp_path):
    def installation(name, sort_seconds):
        results = [
            {"name": "sort", "unit": "s", "value": sort_seconds},
            {"name": "copy", "unit": "s", "value": 1},
            {"name": name, "unit": "s", "value": 1},
        ]
        script = tmp_path / name
        script.write_text(
            f"#!/bin/sh\necho {name} >>'{tmp_path}/order'\n"
            f"echo '{json.dumps({'S': 1, 'results': results})}'\n"
        )
        script.chmod(0o755)
        return script

    command = [sys.executable, SIDE_BY_SIDE, installation("old", 1), installation("new", 1.5)]
    outcome = subprocess.run([*command, "--rounds", "2"], capture_output=True, text=True)
    assert (tmp_path / "order").read_text().split() == ["old", "new", "new", "old"]
    assert outcome.returncode == 1
    verdicts = {line.split()[0]: line.split()[-1] for line in outcome.stdout.splitlines()[1:]}
    assert verdicts == {"S": "same", "sort": "WORSE", "copy": "same"}


def test_a_filter_that_matches_nothing_is_an_error():
    outcome = CliRunner().invoke(main, ["bench", "--only", "nothing"])
    assert outcome.exit_code == 1
    assert "'nothing'" in outcome.stderr
