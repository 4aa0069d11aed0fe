from pathlib import Path

import pytest
from study_helpers import channel_files, drawn, teems

import pyteems
from pyteems._study.columns import STEP_COLUMNS

OURS = {"engine": "direct", "backend": "native", "machine": "2 cores of a Z80", "projected": 0.25}


def caption(figure):
    return " ".join(figure.texts[0].get_text().split())


def test_figure7_has_ours_the_published_and_sparta(tmp_path):
    figure = pyteems.plot(channel_files(tmp_path, **OURS), kind="figure7")
    ours, published, sparta = drawn(figure, panel=1).values()
    assert ours == pytest.approx({32768: 0.465, 65536: 0.712})
    assert (published[32768], sparta[32768]) == (0.260, 0.115)
    assert figure.axes[0].xaxis.get_transform().base == 2
    for words in ("independent implementation", "native", "Z80", "Xeon 8380", "standard deviation"):
        assert words in caption(figure)


def test_projected_is_its_own_line_and_only_where_cores_were_shared(tmp_path):
    shared = pyteems.plot(channel_files(tmp_path, **OURS, cores_shared=True), kind="figure8")
    lines = drawn(shared)
    assert lines["pyteems (direct, native)"][4] == pytest.approx(4.0)
    assert lines["pyteems (direct, native), projected"][4] == pytest.approx(1.25)
    assert "a model, not a measurement" in caption(shared)
    assert len({each.lines[0].get_linestyle() for each in shared.axes[0].containers}) == 2

    alone = pyteems.plot(channel_files(tmp_path, **OURS, cores_shared=False), kind="figure8")
    assert len(drawn(alone)) == 1
    assert len(drawn(pyteems.plot(tmp_path, kind="figure8", projected=True))) == 2
    assert len(drawn(pyteems.plot(channel_files(tmp_path, **OURS), projected=False))) == 3


def test_the_legend_gives_the_cores_that_each_published_figure_used():
    assert list(drawn(pyteems.plot("paper", kind="figure7"))) == [
        "Published TEEMS (SGX2, 16 cores)"
    ]
    assert list(drawn(pyteems.plot("paper", kind="figure8"))) == ["Published TEEMS (SGX2, M cores)"]


def test_figure8_has_the_published_line_only_at_its_own_size(tmp_path):
    shrunken = pyteems.load(channel_files(tmp_path, **OURS))
    figure = pyteems.plot(shrunken, kind="figure8")
    assert list(drawn(figure)) == ["pyteems (direct, native)"]
    assert "at N = 2¹⁸" in caption(figure)
    assert "The published points are left out: they are at N = 2²⁰" in caption(figure)
    full = pyteems.plot(shrunken.assign(N=2**20), kind="figure8")
    assert "Published TEEMS (SGX2, M cores)" in drawn(full)


def test_folders_that_differ_in_nothing_else_are_told_apart_by_name(tmp_path):
    folders = [channel_files(tmp_path / name, **OURS) for name in ("before", "after")]
    before, after = drawn(pyteems.plot(*folders, kind="figure7", references=False))
    assert "before" in before
    assert "after" in after


def test_any_measure_against_any_parameter(tmp_path):
    figure = pyteems.plot(channel_files(tmp_path), x="servers", y="wn", where={"threads": 1})
    assert drawn(figure) == {"Measured": {4: 0.4, 16: 0.1}}


def test_steps_are_stacked(tmp_path):
    steps = {column: place for place, column in enumerate(STEP_COLUMNS, 1)}
    figure = pyteems.plot(channel_files(tmp_path, **steps), kind="steps", where={"M": 16})
    last = figure.axes[0].containers[-1][0]
    assert (last.get_x(), last.get_width()) == (21, 7)


def test_an_engines_own_step_is_stacked_and_can_be_charted(tmp_path):
    folder = channel_files(tmp_path, **dict.fromkeys(STEP_COLUMNS, 1), step_gossip=5)
    bars = pyteems.plot(folder, kind="steps", where={"M": 16}).axes[0].containers[-1]
    assert (bars.get_label(), bars[0].get_x(), bars[0].get_width()) == ("gossip", 7, 5)
    chart = pyteems.plot(folder, x="M", y="step_gossip", where={"T": 1})
    assert drawn(chart) == {"Measured": {4: 5, 16: 5}}


def test_an_overlays_label_stays_text(tmp_path):
    overlay = tmp_path / "other.csv"
    overlay.write_text("Label;N;M;Epoch mean\n_$\\frac$;32768;4;0,5\n_$\\frac$;65536;4;0,75\n")
    figure = pyteems.plot("paper", kind="figure7", overlay=overlay)
    assert drawn(figure)["_$\\frac$"] == {32768: 0.5, 65536: 0.75}
    assert len(drawn(pyteems.plot("paper", kind="figure8", overlay=overlay))) == 1
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_published_figures_in_each_format(tmp_path):
    result = teems("plot", "--paper", "--format", "pdf,svg,png", "--out", tmp_path / "new")
    starts = {path.name: path.read_bytes()[:4] for path in map(Path, result.stdout.split())}
    formats = {"pdf": b"%PDF", "svg": b"<?xm", "png": b"\x89PNG"}
    assert starts == {f"figure{n}.{name}": formats[name] for n in (7, 8) for name in formats}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--x", "server"], "did you mean servers"),
        (["--y", "cpu"], "no values of cpu"),
        (["--kind", "steps"], "no times for the steps"),
        (["--where", "M=5"], "the results have 4, 16"),
        (["--where", "T=4", "--kind", "figure8"], "Figure 8 needs points with T=1"),
        (["--format", "jpg"], "no format 'jpg'"),
        (["--kind", "cdf"], "no latencies; run them again"),
        (["--y", "cpu_per_second"], "no values of cpu"),
        (["--y", "servers_per_second"], "M is no measure"),
        (["--x", "channel", "--xscale", "log"], "a log axis needs numbers above 0"),
        (["--label", "a"] * 4, "4 labels for these lines"),
        (["--where", "N=many"], "--where N: 'many' is not a"),
        (["--overlay", "absent.csv"], "cannot read absent.csv"),
    ],
)
def test_refusals(tmp_path, arguments, message):
    result = teems("plot", channel_files(tmp_path), *arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(list(tmp_path.iterdir())) == 2
