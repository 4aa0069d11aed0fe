import os

import pandas as pd
import pytest
from study_helpers import CLEAN, HEADER, ROWS, channel_files, teems

import pyteems
from pyteems._study.results import read_overlay, read_results

TABLES = """\
=== Figure 7 {0} channel ===
N,M,T,B,epoch_mean,epoch_stddev
32768,4,4,256,0.465,0.029
65536,4,4,256,0.712,0.034

|=== Figure 8 {0} channel ===
N,M,T,B,epoch_mean,epoch_stddev
262144,4,1,256,4.000,0.100
262144,16,1,256,1.251,0.050

"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def load(tmp_path, text):
    path = tmp_path / "id-channel.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return pyteems.load(path)


def test_tables_of_a_shrunken_run_of_the_original_artifact(tmp_path):
    (id7, id8), (token7, token8) = (TABLES.format(name).split("|") for name in ("ID", "Token"))
    banner = "*** Adding latency corresponding to 13 Gbps bandwidth between servers ***\n\n"
    result = teems("repro", "-n", "--dir", channel_files(tmp_path))
    assert result.stdout + "\n" == banner + id7 + token7 + id8 + token8
    assert len(list(tmp_path.iterdir())) == 2


def test_bandwidth_changes_the_cost(tmp_path):
    output = teems("repro", "-n", "--dir", channel_files(tmp_path), "--bandwidth", 6.5).stdout
    assert "6.5 Gbps" in output
    assert "262144,4,1,256,5.000,0.100" in output


@pytest.mark.parametrize("bandwidth", ["0", "-1", "nan", "inf"])
def test_bad_bandwidth(tmp_path, bandwidth):
    result = teems("repro", "-n", "--dir", channel_files(tmp_path), "--bandwidth", bandwidth)
    assert "bandwidth must be" in result.stderr


def test_a_real_network_gets_no_cost(tmp_path):
    output = teems("repro", "-n", "--dir", channel_files(tmp_path, network="real")).stdout
    assert "262144,4,1,256,3.000,0.100" in output
    assert "No latency is added" in output
    assert "Adding latency" not in output


def test_a_missing_file_is_named(tmp_path):
    (channel_files(tmp_path) / "token-channel.csv").unlink()
    result = teems("repro", "-n", "--dir", tmp_path)
    assert result.exit_code == 1
    assert "token-channel.csv is missing" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        GERMAN,
        "sep=;\n" + GERMAN.replace("262144", "262.144"),
        CLEAN.replace("262144", '"262,144"'),
        CLEAN.upper().replace("_", " "),
        "Results, March\n\n" + CLEAN.replace("\n", "\n,,,\n\n") + "Exported on Monday\n",
        CLEAN.replace("\n", ",,\n"),
        "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
        "\n".join(",".join(f'"{cell}"' for cell in row.split(",")[::-1]) for row in CLEAN.split()),
    ],
    ids=range(13),
)
def test_files_as_people_save_them(tmp_path, text):
    pd.testing.assert_frame_equal(load(tmp_path, text), load(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("epoch_mean", "epoch_maen"), "line 1: .*epoch_mean is missing.*epoch_maen"),
        (CLEAN.replace("wn_max", "N"), "line 1: two columns are named N"),
        (CLEAN.replace("0.455", "fast"), "line 3, column epoch_mean: 'fast' is not a number"),
        (CLEAN.replace("0.455", "-0.455"), "line 3, column epoch_mean"),
        (CLEAN.replace("0.455", "nan"), "line 3, column epoch_mean: 'nan' has no value"),
        (CLEAN.replace("0.455", "0,455"), "line 3: more values"),
        (CLEAN.replace("32768", "3.28E+04"), "line 3, column N: .*rounded"),
        (CLEAN.replace("32768", "0"), "line 3, column N: must be at least 1"),
        (CLEAN.replace("32768", "1.5"), "line 3, column N: .*not a whole number"),
        (CLEAN + ROWS[0], "line 6: repeats the point of line 2"),
        (CLEAN + ROWS[0][:20], "line 6: 6 values for 14 columns"),
        ("N;M;T;B;epoch_mean;epoch_stddev;bytes_max\n8;4;4;256;1,250;0;0", "1250 or 1.250"),
        (f"{HEADER},format\n{ROWS[0]},2", "newer pyteems"),
        (f"{HEADER},network\n{ROWS[0]},rael", "did you mean real"),
        (HEADER, "no rows"),
        (ROWS[0], "no header"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(17),
)
def test_refusals_name_the_file_and_the_place(tmp_path, text, message):
    with pytest.raises(pyteems.TeemsError, match=f"id-channel.csv.*{message}"):
        load(tmp_path, text)


def test_the_published_points_ship():
    paper = pyteems.load("paper").set_index(["channel", "N", "M", "T"])
    assert len(paper) == 38
    assert paper.loc[("token", 2**20, 72, 1), "epoch_mean"] == 0.529


OVERLAY = "label,N,M,epoch_mean\n"


def overlay(tmp_path, rows, header=OVERLAY):
    (tmp_path / "other.csv").write_text(header + rows)
    return read_overlay(tmp_path / "other.csv")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('A,8,1,0.5\n"B,16,1,0.5\nC,32,1,0.5\n', "line 3: a quote .* is not closed"),
        ('A,8,1,0.5\nB,16,1,"0.5', "line 3: a quote .* is not closed"),
        ('"A,8,1,0.5\n"B",16,1,0.5\n', "line 2: a quote .* is not closed"),
        ('"A note\nA,8,1,0.5\nends here"\nB,16,1,0.5\n', "line 2: a quote .* is not closed"),
        ('Sparta,1048576,1,"1,455"\n', "line 2, column epoch_mean: .*1455 or 1.455"),
        ('A,8,1,0.5\nA,16,1,"1,455"\n', "line 3, column epoch_mean: .*1455 or 1.455"),
        ('A,8,1,"0,5"\nA,16,1,1.455\n', "line 3, column epoch_mean: .*1.455 or 1455"),
        ("A,8,1,0.5\nA;16;1;0.5\n", "line 3: 1 values for 4 columns"),
        ('A,8,1,0.5\n"A,16,1,0.5"\n', "line 3: 1 values for 4 columns"),
        ("A," + "9" * 200_000, "a line of over"),
    ],
    ids=range(10),
)
def test_no_row_is_lost_or_misread_in_silence(tmp_path, rows, message):
    with pytest.raises(pyteems.TeemsError, match=message):
        overlay(tmp_path, rows)


@pytest.mark.parametrize(
    ("rows", "last"),
    [
        ('A,8,1,"0,5"\nA,16,1,"1,455"\n', ("A", 16, 1.455)),
        ('A,"1,048,576",1,"1,455"\n', ("A", 2**20, 1455)),
        ("A,16,1,1.455\n", ("A", 16, 1.455)),
        ('# 5,"6 inches\n"Two\nlines, really" ,16,1,2\n', ("Two lines, really", 16, 2)),
        ('A,8,1,1\n"#1 system",16,1,2\n', ("#1 system", 16, 2)),
        ("None,16,1,2\n", ("None", 16, 2)),
    ],
)
def test_what_a_file_settles_is_read(tmp_path, rows, last):
    assert tuple(overlay(tmp_path, rows)[["label", "N", "epoch_mean"]].iloc[-1]) == last


def test_a_row_above_the_header_or_with_a_spreadsheets_error_is_named(tmp_path):
    with pytest.raises(pyteems.TeemsError, match="line 1: is a row above the header"):
        load(tmp_path, f"{ROWS[0]}\n{HEADER}\n{ROWS[1]}")
    with pytest.raises(pyteems.TeemsError, match="line 3, column N: '#REF!'"):
        load(tmp_path, CLEAN.replace("32768", "#REF!"))


def test_a_doubtful_comment_or_column_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="line 3: starts with # and is left out"):
        assert len(overlay(tmp_path, "A,8,1,1\n#1 system,16,1,2\n")) == 1
    with pytest.warns(UserWarning, match="line 4: 'Total' is drawn as a system"):
        overlay(tmp_path, "A,8,1,1\nA,16,1,2\nTotal,24,2,3\n")
    with pytest.warns(UserWarning, match="'chanel' is not known; did you mean channel"):
        overlay(tmp_path, "A,8,1,1,id\n", OVERLAY.replace("\n", ",chanel\n"))


def test_labels_that_differ_only_in_case_or_encoding_are_one_system(tmp_path):
    rows = "Caf\u00e9,8,1,1\nCafe\u0301,16,1,2\nCAF\u00c9\u200b,32,1,3\n"
    assert list(overlay(tmp_path, rows)["label"]) == ["Caf\u00e9"] * 3


def test_a_users_column_is_numbers_or_says_why_not(tmp_path):
    path = tmp_path / "id-channel.csv"

    def cost(first, second):
        path.write_text(f'{HEADER},cost\n{ROWS[0]},"{first}"\n{ROWS[1]},"{second}"\n')
        return list(read_results(path, keep_unknown=True)["cost"])

    assert cost("-0.5", "1,250.75") == [-0.5, 1250.75]
    for doubtful in ("1,455", "about 3"):
        with pytest.warns(UserWarning, match=f"line 3, column cost: '{doubtful}' is not plainly"):
            assert cost("2", doubtful) == ["2", doubtful]


def test_a_file_with_too_many_values_is_refused(tmp_path):
    with pytest.raises(pyteems.TeemsError, match="has over 1,000,000 values"):
        overlay(tmp_path, ("A,8,1,1" + "," * 999 + "\n") * 1001)


def test_a_damaged_row_of_a_folder_costs_only_that_row(tmp_path):
    (channel_files(tmp_path) / "id-channel.csv").write_text(CLEAN.replace("0.455", "0.4\x005"))
    with pytest.warns(UserWarning, match=r"id-channel.csv, line 3, .* left out"):
        assert len(pyteems.load(tmp_path)) == 7
    result = teems("repro", "-n", "--dir", tmp_path)
    assert (result.exit_code, result.stdout.count(",256,")) == (1, 7)
    assert result.stderr.startswith("warning: ")


def test_a_damaged_file_of_a_folder_costs_only_that_file(tmp_path):
    (channel_files(tmp_path) / "id-channel.csv").write_bytes(b"\xff" * 100)
    with pytest.warns(UserWarning, match=r"id-channel.csv is not UTF-8"):
        assert list(pyteems.load(tmp_path)["channel"]) == ["token"] * 4
    (tmp_path / "token-channel.csv").write_bytes(b"")
    with pytest.raises(pyteems.TeemsError, match=r"id-channel.csv is not UTF-8"):
        pyteems.load(tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        ["plot"],
        ["table"],
        ["compare", "paper"],
        ["plot", "--paper", "--overlay"],
        ["sweep", "--dry-run"],
        ["probe", "--hosts"],
    ],
)
def test_a_device_or_an_empty_pipe_is_refused(tmp_path, command):
    assert "/dev/zero is a device" in teems(*command, "/dev/zero").stderr
    os.mkfifo(tmp_path / "pipe")
    assert "nothing was written" in teems(*command, tmp_path / "pipe").stderr
