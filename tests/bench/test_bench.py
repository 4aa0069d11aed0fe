import json

import pytest
from click.testing import CliRunner

from pyteems._bench.bench import describe, run_bench
from pyteems._bench.cases import Primitive, Yardstick
from pyteems._cli import main


def test_a_small_run_reports_every_main_line_without_verdicts():
    outcome = CliRunner().invoke(main, ["bench", "--log-rows", "10", "--repeats", "1", "--json"])
    report = json.loads(outcome.stdout)
    results = {result["name"]: result for result in report["results"]}
    assert results["sort"]["against"] == report["S"] > 0
    assert 1.5 < results["token: bytes, M=4 / (N·B/M)"]["ratio"] < 1.6
    assert all(result["met"] is None for result in results.values())
    assert sum(report["steps"]["id"].values()) == pytest.approx(1)
    assert "id channel's CPU at M=4: ingest" in describe(report)


def test_each_side_is_its_best_and_a_miss_is_called_one(monkeypatch):
    sorts, compactions = iter([3.0, 2.0]), iter([0.2, 0.5])
    monkeypatch.setattr(Yardstick, "measure", lambda *_: {"sort": next(sorts)})
    monkeypatch.setattr(
        Primitive,
        "measure",
        lambda case, *_: {"cpu": 0.22 if case.extra_rows else next(compactions)},
    )
    report = run_bench(
        full=False, only="compact", log_rows=20, repeats=2, backend="native", progress=print
    )
    assert [(round(each["ratio"], 3), each["met"]) for each in report["results"]] == [
        (0.1, False),
        (1.1, True),
    ]
    assert "MISSED" in describe(report)


def test_a_filter_that_matches_nothing_is_an_error():
    outcome = CliRunner().invoke(main, ["bench", "--only", "nothing"])
    assert outcome.exit_code == 1
    assert "'nothing'" in outcome.stderr
