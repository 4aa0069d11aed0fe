from pathlib import Path

import pytest
from study_helpers import channel_files, teems

import pyteems
from pyteems._study.columns import STEP_COLUMNS

OURS = {"engine": "direct", "backend": "native", "machine": "2 cores of a Z80", "projected": 0.25}


def drawn(figure, panel=0):
    """The points in a panel, by their label in the legend."""
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    lines = [container.lines[0] for container in figure.axes[panel].containers]
    return {
        label: dict(zip(line.get_xdata(), line.get_ydata(), strict=True))
        for label, line in zip(labels, lines, strict=True)
    }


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
    assert lines["pyteems (N=262144, direct, native)"][4] == pytest.approx(4.0)
    assert lines["pyteems (N=262144, direct, native), projected"][4] == pytest.approx(1.25)
    assert "Published TEEMS (N=1048576, SGX2, 80 cores)" in lines
    assert "a model, not a measurement" in caption(shared)
    assert len({each.lines[0].get_linestyle() for each in shared.axes[0].containers}) == 3

    alone = pyteems.plot(channel_files(tmp_path, **OURS, cores_shared=False), kind="figure8")
    assert len(drawn(alone)) == 2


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
        (["--overlay", "absent.csv"], "cannot read absent.csv"),
    ],
)
def test_refusals(tmp_path, arguments, message):
    result = teems("plot", channel_files(tmp_path), *arguments)
    assert result.exit_code == 1
    assert message in result.stderr
    assert len(list(tmp_path.iterdir())) == 2
