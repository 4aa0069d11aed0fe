import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from study_helpers import channel_files, results, teems

import pyteems
from pyteems._study.intervals import half_width


def launched(means, **settings):
    sizes = {"N": 32768, "M": 4, "T": 4, "B": 256, "channel": "id", "network": "real"}
    times = {"epoch_mean": np.mean(means), "epoch_stddev": 9.0, "epoch_ci95": half_width(means)}
    return pd.DataFrame([{**sizes, **times, "launches": len(means), **settings}])


def test_the_network_cost_is_added_to_ours_once_and_never_to_the_paper(tmp_path):
    for source in (channel_files(tmp_path), pyteems.load(tmp_path)):
        row = pyteems.compare(source, "paper").set_index(["channel", "N"]).loc[("id", 32768)]
        assert (row["a"], row["b"], row["ratio"]) == pytest.approx((0.465, 0.455, 0.465 / 0.455))
        assert np.isnan(row["low"])


def test_the_interval_of_a_mean_is_students():
    means = [1.0, 1.2, 1.7]
    _, high = stats.ttest_1samp(means, 0).confidence_interval()
    assert half_width(means) == pytest.approx(high - np.mean(means))


def test_the_interval_of_a_ratio_is_welchs():
    a, b = np.array([2.0, 2.02, 1.99]), np.array([1.0, 1.03, 0.98, 1.01, 1.0])
    expected = stats.ttest_ind(np.log(a), np.log(b), equal_var=False).confidence_interval()
    row = pyteems.compare(launched(a), launched(b)).iloc[0]
    assert (row["low"], row["high"]) == pytest.approx(np.exp(expected), rel=1e-3)


def test_against_the_paper_the_interval_is_ours_alone():
    ratios = pyteems.compare(launched([0.9, 0.92], backend="native"), "paper")
    assert ratios["high"][0] == pytest.approx(2 * np.exp(half_width([0.9, 0.92]) / 0.91))
    assert "no speed-up" in " ".join(ratios.attrs["notes"])


def test_engines_are_paired_only_where_both_sides_have_several():
    direct, waksman = launched([1.0], engine="direct"), launched([3.0], engine="waksman")
    both = pd.concat([direct, waksman])
    assert list(pyteems.compare(waksman, direct)["ratio"]) == [3]
    assert list(pyteems.compare(both, both)["ratio"]) == [1, 1]


def test_nothing_to_compare():
    with pytest.raises(pyteems.TeemsError, match="no point with the same"):
        pyteems.compare(launched([1.0], M=5), "paper")
    with pytest.raises(pyteems.TeemsError, match="paper has no values of cpu"):
        pyteems.compare(launched([1.0], cpu=2.0), "paper", measure="cpu")


def test_the_command(tmp_path):
    real, local = channel_files(tmp_path / "a", network="real"), channel_files(tmp_path / "b")
    rows = json.loads(teems("compare", real, local, "--json").stdout)
    assert {row["ratio"] for row in rows if (row["M"], row["T"]) == (4, 1)} == {0.75}
    assert "0.750" in teems("compare", real, local).stdout


@pytest.mark.filterwarnings("ignore:.*infer_string")
@pytest.mark.parametrize("infer_string", [True, False])
def test_neither_a_tables_types_nor_the_options_of_pandas_change_a_ratio(tmp_path, infer_string):
    plain = pyteems.load(channel_files(tmp_path))
    expected = pyteems.compare(plain, "paper", bandwidth=6.5)["ratio"]
    with pd.option_context("future.infer_string", infer_string, "display.precision", 1):
        table = pyteems.load(tmp_path).convert_dtypes()
        table = table.astype({"channel": "category", "network": "category", "bytes_max": "int32"})
        ratios = pyteems.compare(table, "paper", bandwidth=np.float32(6.5))
    assert list(ratios["ratio"]) == list(expected)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--where", "engine=waksman", "--where", "engine=direct", "--where", "M=4"],
        ["FILE", "--where-a", "engine=Waksman", "--where-b", "engine=direct", "--where-b", "M=4"],
    ],
)
def test_two_engines_in_one_file(tmp_path, arguments):
    engines, file = ["direct", "waksman"] * 2, tmp_path / "both.csv"
    table = results(M=[4, 4, 8, 8], engine=engines, epoch_mean=[1, 3, 1, 5], epoch_stddev=0)
    table.assign(bytes_max=0).to_csv(file, index=False)
    result = teems("compare", file, *(file if a == "FILE" else a for a in arguments), "--json")
    (row,) = json.loads(result.stdout)
    assert (row["engine_a"], row["engine_b"], row["M"], row["ratio"]) == ("waksman", "direct", 4, 3)


def test_a_size_or_the_channel_can_be_what_is_compared():
    table = results(N=[64, 64, 128, 128], M=[4, 8, 4, 8], epoch_mean=[4, 2, 9, 3])
    ratios = pyteems.compare(table, where_a={"servers": 4}, where_b={"M": 8})
    assert dict(zip(ratios["N"], ratios["ratio"], strict=True)) == {64: 2, 128: 3}
    with pytest.raises(pyteems.TeemsError, match="give each side its own --where"):
        pyteems.compare(table, where={"M": 4})
