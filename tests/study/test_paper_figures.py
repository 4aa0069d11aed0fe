import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from study_helpers import CHILD_ENVIRONMENT, channel_files, drawn, results, teems

import pyteems


def points(axes):
    return [each.lines[0].get_xydata().tolist() for each in axes.containers]


def has_only_truetype(path):
    pdf = path.read_bytes()
    return b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.parametrize(("columns", "inches"), [(None, 3.33), (2, 7.0)])
def test_a_papers_figure_fits_its_columns_and_is_legible(columns, inches):
    figure = pyteems.plot("paper", kind="figure7", style="paper", columns=columns)
    figure.draw_without_rendering()
    used = figure.get_tightbbox()
    assert figure.get_figwidth() == inches
    assert 0 <= used.x0 < used.x1 <= inches
    assert 0 <= used.y0 < used.y1 <= figure.get_figheight()
    assert min(text.get_size() for text in figure.findobj(Text) if text.get_text()) >= 7
    assert not figure.texts


def test_the_command_writes_the_caption_to_a_file_of_its_own(tmp_path):
    folder = channel_files(tmp_path, traffic="zipf", id_in=3, id_out=1, seed=0)
    result = teems("plot", folder, "--style", "paper", "--x", "servers", "--where", "T=1")
    assert result.stdout.split()[-1] == str(tmp_path / "epoch_mean-by-M.caption.txt")
    caption = " ".join((tmp_path / "epoch_mean-by-M.caption.txt").read_text("utf-8").split())
    assert "at N = 2¹⁸, T = 1, B = 256, E = 5, traffic = zipf, id_in = 3." in caption
    assert has_only_truetype(tmp_path / "epoch_mean-by-M.pdf")


@pytest.mark.parametrize(
    ("seconds", "choices", "label", "value"),
    [
        (0.02, {"style": "paper"}, "Epoch time (ms)", 20),
        (20.0, {"style": "paper"}, "Epoch time (s)", 20),
        (0.02, {}, "Epoch time (s)", 0.02),
        (0.02, {"ylabel": "Delay [ms]"}, "Delay [ms]", 20),
        (0.02, {"style": "paper", "ylabel": "Seconds"}, "Seconds", 0.02),
    ],
)
def test_values_follow_the_unit_in_their_label(seconds, choices, label, value):
    (axes,) = pyteems.plot(results(1, epoch_mean=seconds), x="M", **choices).axes
    assert (axes.get_ylabel(), points(axes)) == (label, [[[1, pytest.approx(value)]]])


def test_labels_are_the_users_and_stay_text():
    table = results(engine=["direct", "direct", "waksman", "waksman"])
    figure = pyteems.plot(table, x="M", labels=[r"_$\ours$"], xlabel="Fleet", title="$5 or $6")
    figure.draw_without_rendering()
    assert list(drawn(figure)) == [r"_$\ours$", "pyteems (waksman, native)"]
    assert (figure.axes[0].get_xlabel(), figure.get_suptitle()) == ("Fleet", "$5 or $6")
    assert "engine = direct or waksman" in " ".join(figure.caption.split())


def test_no_pdf_has_type_3_fonts_also_on_the_users_axes(tmp_path):
    own = Figure()
    left, right = own.subplots(1, 2)
    both = results(channel=["id", "id", "token", "token"])
    assert pyteems.plot(both, x="M", ax=right) is own
    assert (len(points(left)), len(points(right))) == (0, 2)
    for figure in (own, pyteems.plot(both)):
        figure.savefig(tmp_path / "figure.pdf")
        assert has_only_truetype(tmp_path / "figure.pdf")
    assert mpl.rcParams["pdf.fonttype"] == mpl.rcParamsOrig["pdf.fonttype"]
    with pytest.raises(pyteems.TeemsError, match="2 panels and ax has 1"):
        pyteems.plot("paper", ax=left)


def test_the_users_matplotlib_settings_change_no_file(tmp_path):
    (tmp_path / "matplotlibrc").write_text(
        "text.usetex: True\nfont.size: 30\nsavefig.bbox: tight\npdf.use14corefonts: True\n"
        "figure.autolayout: True\naxes.facecolor: black\nbackend: QtAgg\n"
    )
    arguments = ["plot", "--paper", "--kind", "figure7", "--format", "pdf", "--out"]
    subprocess.run(
        [sys.executable, "-m", "pyteems", *arguments, "theirs"],
        cwd=tmp_path,
        env={**CHILD_ENVIRONMENT, "MPLBACKEND": "not_installed"},
        check=True,
    )
    teems(*arguments, tmp_path / "plain")
    theirs, plain = (tmp_path / name / "figure7.pdf" for name in ("theirs", "plain"))
    assert theirs.read_bytes() == plain.read_bytes()


def test_a_latency_cdf_adds_up_each_histogram():
    table = results(2, latency_histogram=["0.01:1 0.04:3", "0.02:5"])
    (axes,) = pyteems.plot(table, kind="cdf", style="paper").axes
    assert points(axes) == [[[10, 0], [10, 0.25], [40, 1]], [[20, 0], [20, 1]]]
    assert axes.get_xlabel() == "Latency (ms)"


def test_a_cdf_of_any_column():
    (axes,) = pyteems.plot(pd.DataFrame({"delay": [3, 1, 3, 2]}), kind="cdf", x="delay").axes
    assert points(axes) == [[[1, 0], [1, 0.25], [2, 0.5], [3, 1]]]


def test_two_measures_make_a_curve_in_the_order_of_their_setting():
    table = results(3, cpu=[1.0, 3.0, 2.0], epoch_mean=[0.1, 0.2, 0.3])[::-1]
    figure = pyteems.plot(table, x="cpu", y="epoch")
    assert points(figure.axes[0]) == [[[1, 0.1], [3, 0.2], [2, 0.3]]]
    assert "Along a line, M = 1, 2 or 3." in " ".join(figure.caption.split())


def test_a_column_that_the_user_added_to_a_file(tmp_path):
    results(2, epoch_stddev=0, bytes_max=0, Dollars=[0.5, 1.5]).to_csv(
        tmp_path / "mine.csv", sep=";", decimal=",", index=False
    )
    figure = pyteems.plot(tmp_path / "mine.csv", x="dollars", y="servers")
    assert points(figure.axes[0]) == [[[0.5, 1], [1.5, 2]]]


def test_a_table_of_the_users_own_making():
    table = pd.DataFrame({"day": [1, 2, 1, 2], "model": list("aabb"), "named": [0, 1, 2, 3]})
    figure = pyteems.plot(
        table.groupby(["model", "day"]).mean(), x="day", y="named", series="model"
    )
    assert list(drawn(figure).values()) == [{1: 0, 2: 1}, {1: 2, 2: 3}]
    assert figure.caption == "Share with a contact named, against day."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("delivered_per_epoch", 100),
        ("delivered_per_second", 5000),
        ("cpu_per_message", 0.005),
        ("cpu_per_client", 0.5 / 1024),
    ],
)
def test_a_rate_does_not_grow_with_epochs_or_launches(name, value):
    table = results(2, E=[3, 5], launches=[1, 2], delivered=[300, 1000], cpu=0.5)
    (line,) = drawn(pyteems.plot(table, x="M", y=name)).values()
    assert line == pytest.approx({1: value, 2: value})


def test_a_rate_per_second_follows_the_measured_period():
    figure = pyteems.plot(results(1, delivered=300, period=0.1), x="M", y="delivered_per_second")
    assert points(figure.axes[0]) == [[[1, pytest.approx(1000)]]]


def test_totals_over_different_numbers_of_epochs_get_a_warning():
    with pytest.warns(UserWarning, match="try delivered_per_epoch"):
        pyteems.plot(results(2, E=[3, 5], delivered=300), x="M", y="delivered")


def test_two_dozen_lines_differ_even_without_colour():
    (axes,) = pyteems.plot(results(24), x="N", style="paper").axes
    lines = [each.lines[0] for each in axes.containers]
    assert len({(line.get_marker(), line.get_linestyle()) for line in lines}) == 24
    assert len({line.get_color() for line in lines}) == 12
    with pytest.raises(pyteems.TeemsError, match="25 lines"):
        pyteems.plot(results(25), x="N")


def test_a_bar_that_passes_zero_stays_on_a_log_axis():
    figure = pyteems.plot(results(2, epoch_mean=[0.01, 1.0], epoch_ci95=[0.05, 0.1]), x="M")
    (axes,) = figure.axes
    ends = np.concatenate(axes.containers[0].lines[2][0].get_segments())[:, 1]
    low, high = axes.get_ylim()
    assert axes.get_yscale() == "log"
    assert 0.001 < low < ends.min() < ends.max() < high
    assert "ends in an arrow" in figure.caption


def test_numpy_values_do_wherever_plain_ones_do():
    figure = pyteems.plot(
        results(share=[0.1, 0.1, 0.2, 0.2]),
        x=np.str_("M"),
        where={"share": np.float32(0.1), "M": np.arange(2, 4), "channel": np.array(["id"])},
        labels=np.array(["ours"]),
        columns=np.int8(1),
        projected=np.False_,
        bandwidth=np.int64(10),
    )
    assert drawn(figure) == {"ours": {2: 0.02}}


def test_an_emulated_network_is_told_by_its_settings():
    table = results(M=[1, 2, 1, 2], rtt_ms=[0, 0, 0.5, 0.5], bytes_max=0)
    table["network"] = ["loopback", "loopback", "emulated", "emulated"]
    figure = pyteems.plot(table, x="M", style="paper")
    assert list(drawn(figure)) == ["rtt_ms=0", "rtt_ms=0.5"]
    assert "emulated" in figure.caption
    assert pyteems.plot(table, where={"M": 1}).axes[0].get_xlabel() == "RTT between servers (ms)"


def test_no_line_joins_points_of_different_settings():
    table = results(M=[1, 2, 1, 2], engine=["direct", "direct", "waksman", "waksman"], site="a")
    assert len(drawn(pyteems.plot(table, x="M", series="site"))) == 2
    assert len(drawn(pyteems.plot(table, x="epoch", y="epoch", where={"M": 1}))) == 2
    daily = results(M=[1, 1, 2, 2], day=[2, 1, 2, 1], named=[4, 3, 6, 5])
    assert points(pyteems.plot(daily, x="day", y="named").axes[0]) == [
        [[1, 3], [2, 4]],
        [[1, 5], [2, 6]],
    ]


def test_durations_and_aggregates_from_pandas():
    table = pd.DataFrame({"day": [1, 1, 2], "wait": pd.to_timedelta([1, 2, 3], "min")})
    figure = pyteems.plot(table.groupby("day").agg({"wait": ["max"]}), x="day", y="wait_max")
    (axes,) = figure.axes
    assert (axes.get_ylabel(), points(axes)) == ("wait_max (s)", [[[1, 120], [2, 180]]])
