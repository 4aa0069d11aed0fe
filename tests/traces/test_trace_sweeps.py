"""`teems sweep --trace`."""

import pandas as pd
import pytest
from trace_support import bursts, teems, write

import pyteems
from pyteems._errors import OmissionWarning

POINTS = {"epoch_ms": [1000, 4000], "channel": "id,token"}
COUNTS = ["channel", "epoch_ms", "sent", "delivered", "dropped", "pairs_without_token"]


def test_a_sweep_equals_its_replays_resumes_and_can_be_drawn(tmp_path):
    trace, out, file = write(tmp_path / "=trace", bursts(1)), tmp_path / "out", tmp_path / "s.toml"
    file.write_text('epoch_ms = [1000, 4000]\nchannel = ["id", "token"]\n')
    command = ["sweep", file, "--trace", trace, "--out", out]
    assert (len(teems(*command, "--dry-run").stdout.splitlines()), out.exists()) == (5, False)
    assert teems(*command).stderr.count("replaying") == 4
    alone = [
        pyteems.replay(trace, channel=channel, epoch_ms=epoch_ms)
        for channel in ("id", "token")
        for epoch_ms in POINTS["epoch_ms"]
    ]
    expected = pd.concat(alone)[COUNTS].to_numpy().tolist()
    summary = pd.read_csv(out / "summary.csv")
    assert summary[COUNTS].to_numpy().tolist() == expected
    assert set(summary["trace"]) == {"./=trace"}

    next((out / "replays").glob("*.json")).write_text('{"format": 1}')
    with pytest.warns(OmissionWarning, match="is damaged"):
        assert len(pyteems.load(out)) == 3
    assert teems(*command).stderr.count("replaying") == 1
    assert pyteems.load(out)[COUNTS].to_numpy().tolist() == expected
    assert len(pyteems.sweep(trace=bursts(1), out=out, **POINTS)) == len(pyteems.load(out)) == 4
    assert "simulated time" in pyteems.plot(out, kind="cdf").caption
    assert len(pyteems.plot(out, x="epoch_ms", y="dropped").axes[0].lines) > 0

    pyteems.sweep(trace=bursts(2), out=out)
    assert len(pyteems.load(out)) == 5
    heading = pyteems.table(out).splitlines()[0]
    assert all(name in heading for name in ("trace", "Messages dropped"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--clients=8"], "a replay has no setting clients"),
        (["--channel=id,both"], "channel must be id or token"),
        (["--repeats=2"], "replayed once"),
        (["--slurm"], "in this process"),
        ([], "holds results that are no replays"),
    ],
)
def test_what_a_replay_cannot_do_is_refused_before_any_work(flags, cause, tmp_path):
    (tmp_path / "summary.csv").write_text("N,M\n")
    trace = write(tmp_path / "trace", bursts(1))
    assert cause in teems("sweep", "--trace", trace, "--out", tmp_path, *flags).stderr
    assert not (tmp_path / "replays").exists()
