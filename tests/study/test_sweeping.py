import asyncio
import errno
import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from study_helpers import CHILD_ENVIRONMENT, CLEAN, HEADER, channel_files, teems

import pyteems
from pyteems._fleet.machine import this_machine
from pyteems._study import reproduction
from pyteems._study.folder import open_folder
from pyteems._study.intervals import half_width
from pyteems._study.provenance import Provenance

SMALL = ["--clients", "16,32", "--servers", 2, "--channel", "id", "--epochs", 2, "--repeats", 2]


def launch_files(folder):
    return {path.name: path.read_bytes() for path in (folder / "launches").glob("*.json")}


def signal_midway(folder, number):
    """Starts the small sweep, and signals it once it has saved one more launch."""
    saved = len(launch_files(folder))
    command = [sys.executable, "-m", "pyteems", "sweep", *map(str, SMALL), "--out", str(folder)]
    with subprocess.Popen(command, env=CHILD_ENVIRONMENT, stderr=subprocess.PIPE) as sweep:
        while len(launch_files(folder)) == saved and sweep.poll() is None:
            time.sleep(0.02)
        sweep.send_signal(number)
        return sweep.communicate()[1].decode(), sweep.returncode


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A sweep that was killed, then interrupted, then finished."""
    folder = tmp_path_factory.mktemp("sweep") / "results"
    endings = [signal_midway(folder, number) for number in (signal.SIGKILL, signal.SIGINT)]
    saved = launch_files(folder)
    return folder, endings, saved, teems("sweep", *SMALL, "--out", folder)


@pytest.fixture
def folder(resumed, tmp_path):
    return shutil.copytree(resumed[0], tmp_path / "copy")


def edit_a_launch(folder, change):
    path = next((folder / "launches").glob("*.json"))
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def test_a_killed_sweep_resumes_with_no_point_lost_or_run_twice(resumed):
    folder, endings, saved, last = resumed
    assert [status for _, status in endings] == [-signal.SIGKILL, 130]
    assert "Traceback" not in endings[1][0]
    assert 2 <= len(saved) < 4
    assert last.exit_code == 0
    assert len(launch_files(folder)) == 4
    assert saved.items() <= launch_files(folder).items()
    assert last.stderr.count("(native)") == 4 - len(saved)


def test_the_summary_pools_the_records(folder):
    assert (
        (folder / "summary.csv")
        .read_text()
        .startswith(f"{HEADER},channel,engine,backend,network,cpu,projected,")
    )
    records = pyteems.load(folder, records=True)
    assert len(records) == len(pd.read_csv(folder / "records.csv")) == 2 * 2 * 2 * 2
    assert list(records["repeat"].drop_duplicates()) == [1, 2]
    row, ours = pyteems.load(folder).set_index("N").loc[32], records[records["N"] == 32]
    expected = {
        "epoch_mean": ours["epoch"].mean(),
        "epoch_stddev": ours["epoch"].std(),
        "epoch_ci95": half_width(list(ours.groupby("repeat")["epoch"].mean())),
        "bytes_max": ours["bytes"].max(),
        "cpu": ours["cpu"].sum() / 4,
        "step_route": ours["step_route"].sum() / 4,
        "delivered": 32 * 2 * 2,
        "launches": 2,
    }
    assert dict(row[list(expected)]) == pytest.approx(expected, abs=1e-6)
    assert row["attestation"] == "skipped"


def test_provenance(folder):
    (origin,) = json.loads((folder / "provenance.json").read_text())["origins"]
    assert (origin["version"], origin["backend"]) == (pyteems.__version__, "native")
    assert {"commit", "simd", "crypto", "cpu", "cores", "epc_bytes", "cores_shared"} < set(origin)


@pytest.mark.parametrize(
    ("name", "value"), [("code", "0123"), ("backend", "sgx-sim"), ("cpu", "Z80")]
)
def test_results_of_another_kind_are_not_mixed_unless_asked(folder, name, value):
    edit_a_launch(folder, lambda stored: stored["provenance"].update({name: value}))
    refused = teems("sweep", *SMALL, "--out", folder)
    assert refused.exit_code == 1
    assert f"{name} was {value} and is now" in refused.stderr
    assert teems("sweep", *SMALL, "--out", folder, "--allow-mixed").exit_code == 0


def test_a_launch_from_a_newer_version_is_refused(folder):
    edit_a_launch(folder, lambda stored: stored.update(format=2))
    assert "newer pyteems" in teems("sweep", *SMALL, "--out", folder).stderr


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:100]),
        lambda path: path.write_text("[" * 100_000),
        lambda path: path.write_text(
            re.sub(r'"records":\[.*?\]', '"records":[]', path.read_text())
        ),
        lambda path: (path.unlink(), os.mkfifo(path)),
    ],
)
def test_a_damaged_launch_costs_only_its_records(folder, damage):
    damage(path := next((folder / "launches").glob("*.json")))
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        assert len(pyteems.load(folder, records=True)) == 3 * 2 * 2


def test_a_sweep_sets_a_damaged_launch_aside_and_runs_it_again(folder):
    (path := next((folder / "launches").glob("*.json"))).write_text("{")
    (folder / "launches" / f"._{path.name}").write_text("macOS's metadata")
    result = teems("sweep", *SMALL, "--out", folder)
    assert (result.exit_code, result.stderr.count("warning: ")) == (0, 1)
    assert path.with_suffix(".damaged").read_text() == "{"
    assert list(pyteems.load(folder)["launches"]) == [2, 2]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_text(path.read_text().replace("\n32,", "\n3?,")),
        lambda path: path.write_text(path.read_text().partition("\n32,")[0]),
    ],
)
def test_a_damaged_summary_costs_nothing(folder, damage):
    columns = ["N", "launches", "epoch_mean", "delivered"]
    before = pyteems.load(folder)[columns]
    damage(folder / "summary.csv")
    with pytest.warns(UserWarning, match="summary.csv.*launches instead"):
        pd.testing.assert_frame_equal(pyteems.load(folder)[columns], before, atol=1e-6)


def test_a_folder_is_locked_where_flock_is_missing(folder, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with open_folder(folder):
        assert "another sweep is writing" in teems("sweep", *SMALL, "--out", folder).stderr


def test_the_commit_is_not_that_of_a_repository_which_the_environment_names(tmp_path, monkeypatch):
    ours = Provenance.of([this_machine()]).commit
    monkeypatch.setenv("GIT_DIR", str(tmp_path))
    assert Provenance.of([this_machine()]).commit == ours


def test_two_sweeps_cannot_write_one_folder(folder):
    with open_folder(folder):
        assert "another sweep is writing" in teems("sweep", *SMALL, "--out", folder).stderr


def test_failed_points_are_recorded_and_the_rest_go_on(tmp_path):
    points = ["--clients", "8,2^26,16", "--servers", 1, "--msg-size", 16384, "--epochs", 1]
    result = teems("sweep", *points, "--out", tmp_path)
    assert result.exit_code == 1
    (failure,) = (json.loads(path.read_text()) for path in (tmp_path / "failures").iterdir())
    assert failure["point"]["clients"] == 2**26
    assert list(pyteems.load(tmp_path)["N"]) == [8, 16]


def test_a_folder_that_cannot_be_written_fails_first(tmp_path):
    (tmp_path / "file").touch()
    result = teems("sweep", *SMALL, "--out", tmp_path / "file" / "results")
    assert result.stderr.startswith("error: cannot write the folder")


def test_results_from_elsewhere_are_not_overwritten(tmp_path):
    assert (
        "would be overwritten" in teems("repro", "--quick", "--dir", channel_files(tmp_path)).stderr
    )
    assert (tmp_path / "id-channel.csv").read_text() == CLEAN


def test_a_dry_run_writes_nothing(tmp_path):
    points = ["--clients", "16,2^26", "--servers", 4, "--msg-size", 16384]
    header, small, large = teems(
        "sweep", *points, "--out", tmp_path, "--dry-run"
    ).stdout.splitlines()
    assert header.split()[-4:] == ["cores", "RAM", "EPC", "fits"]
    assert "yes" in small
    assert "no, too little memory" in large
    assert not list(tmp_path.iterdir())


def test_run_takes_numpy_values_and_works_under_a_running_event_loop():
    async def as_in_jupyter():
        return pyteems.run(
            clients=np.int32(10), servers=np.array(2), channel=np.str_("token"), epochs=1
        )

    (row,) = asyncio.run(as_in_jupyter()).to_dict("records")
    assert (row["N"], row["delivered"], row["backend"]) == (10, 10, "native")


def test_repro_draws_both_figures_and_prints_the_same_tables_again(tmp_path, monkeypatch):
    for number, servers, threads in ((7, 4, 4), (8, 2, 1)):
        text = f'N = 64\nM = {servers}\nT = {threads}\nE = 1\nchannel = "id,token"'
        (tmp_path / f"figure{number}.toml").write_text(text)
    monkeypatch.setattr(reproduction, "EXPERIMENTS", tmp_path)
    monkeypatch.chdir(tmp_path)

    ran = teems("repro", env={"OVERLOAD_CORES": "1"})
    assert ran.exit_code == 0
    assert ran.stdout.count("\n64,4,4,256,") == ran.stdout.count("\n64,2,1,256,") == 2
    assert {path.name for path in tmp_path.glob("*.p??")} == {
        f"figure{number}.{suffix}" for number in (7, 8) for suffix in ("pdf", "png")
    }
    (tmp_path / "kept").mkdir()
    for path in tmp_path.glob("*-channel.csv"):
        assert path.read_text().startswith(HEADER)
        shutil.copy(path, "kept")
    assert teems("repro", "-n", "--dir", "kept").stdout == ran.stdout
