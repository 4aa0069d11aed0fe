import itertools

import numpy as np
import pandas as pd
import pytest
from study_helpers import teems

import pyteems
from pyteems._fleet.spec import flat
from pyteems._study import EXPERIMENTS
from pyteems._study.axes import values_of
from pyteems._study.definition import define
from pyteems._study.reproduction import Reproduction

CLEAN = 'clients = "2^4..2^5"\nservers = [1, 3]\nmsg_size = 64\nchannel = "id"\nrepeats = 2\n'


def read(tmp_path, text, **flags):
    path = tmp_path / "sweep.toml"
    path.write_bytes(text.encode())
    return define(path, flags)


def sizes(points):
    return [(spec.params.clients, spec.params.servers) for spec in points]


@pytest.mark.parametrize(
    ("name", "given", "values"),
    [
        ("clients", "2^15..2^17", [32768, 65536, 131072]),
        ("clients", "100..500", [100, 200, 400]),
        ("clients", "100..300:100", [100, 200, 300]),
        ("servers", "2^1..2^3", [2, 4, 8]),
        ("servers", "1..3, 8,", [1, 2, 3, 8]),
        ("servers", np.array([4, 8]), [4, 8]),
        ("servers", np.array(4), [4]),
        ("servers", np.array([4, 8], np.float32), [4, 8]),
        ("servers", pd.Series([4, 8], dtype="Int64"), [4, 8]),
        ("channel", np.array(["id", "token"]), ["id", "token"]),
        ("seed", 0, [0]),
        ("channel", "ID, token", ["id", "token"]),
    ],
)
def test_lists_and_ranges(name, given, values):
    assert values_of(name, given) == values


def test_repeats_are_interleaved(tmp_path):
    launches = read(tmp_path, CLEAN).launches
    assert sizes(each.spec for each in launches) == [(16, 1), (16, 3), (32, 1), (32, 3)] * 2
    assert len({each.name for each in launches}) == 8


def test_flags_replace_the_files_values_and_grids_add_up(tmp_path):
    text = "servers = 2\nclients = 5\n[[grid]]\nservers = 3\n[[grid]]\nthreads = 2\n"
    assert sizes(read(tmp_path, text, clients="8,9").points) == [(8, 3), (9, 3), (8, 2), (9, 2)]


def test_a_file_as_people_save_it(tmp_path):
    text = (
        '\ufeff# Mine\r\n\r\nN = [16, "2^5"]\r\nServers = "1, 3"\r\nmsg-size = 64.0\r\n'
        'CHANNEL = ["ID"]\r\nrepeats = "2"'
    )
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("servers", "sevrers"), "line 2, sevrers: .*did you mean servers"),
        (CLEAN.replace("[1, 3]", '[1, "many"]'), "line 2, servers: 'many' is not a whole number"),
        (CLEAN.replace("[1, 3]", "true"), "line 2, servers: 'True' is not a whole number"),
        (CLEAN.replace("[1, 3]", "[1, 3, 1]"), "line 2, servers: repeats 1"),
        (CLEAN.replace("[1, 3]", "[]"), "line 2, servers: has no value"),
        (CLEAN.replace("[1, 3]", '"8..4"'), "line 2, servers: .*backwards"),
        (CLEAN.replace("[1, 3]", "300"), "servers must be from 1 to 256"),
        (CLEAN.replace("2^4..2^5", "1,048,576"), "line 1, clients: .*group of thousands"),
        (CLEAN.replace('"id"', '"tokens"'), "line 4, channel: .*did you mean token"),
        (CLEAN.replace('"id"', "id"), "line 4.*quotes around words"),
        (CLEAN.replace("repeats = 2", "repeats = 0"), "line 5, repeats"),
        (CLEAN + "M = 4", "servers: is given twice"),
        (CLEAN + "seed = '0..2^60:1'", "line 6, seed: .*limit of 2000"),
        (CLEAN + "version = 2", "line 6, version: .*newer"),
        (CLEAN + "[sweep]\nthreads = 2", "line 6, sweep: is a table"),
        (CLEAN + "[[grid]]\nT = 1\n[[grid]]\nT = 'x'", "line 9, threads"),
        (CLEAN + "[[grid]]\n[[grid]]\nservers = 3", "grid 2: repeats the point N=16, M=3"),
        ("servers = 2", "clients must be given"),
    ],
    ids=range(18),
)
def test_refusals_name_the_file_and_the_place(tmp_path, text, message):
    with pytest.raises(pyteems.TeemsError, match=f"sweep.toml.*{message}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("M = 1\nN =\u00a08", "NO-BREAK SPACE"),
        ("channel = \u201cid\u201d", "LEFT DOUBLE QUOTATION"),
    ],
)
def test_a_pasted_character_is_named(tmp_path, text, name):
    with pytest.raises(pyteems.TeemsError, match=f"it has the character {name}"):
        read(tmp_path, text)


def test_too_many_points_are_refused_before_they_are_listed():
    with pytest.raises(pyteems.TeemsError, match="256000000 points"):
        define(None, {"clients": "1..1000:1", "servers": "1..256", "seed": "1..1000"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a" + ".a" * 20_000 + " = 1", "a dotted key has more than 8 parts"),
        (f"clients = '{'1..' * 10_000}:'", "too long for a number or a range"),
        (f"clients = '{',' * 100_000}'", "longer than the limit"),
        ("M = 1\n" + "[[grid]]\nN = '1..2000:1'\n" * 3000, "at least 4000 points"),
        ("\n" * 2**21, "over the limit of 1 MiB"),
    ],
    ids=range(5),
)
def test_limits_hold_before_any_work(tmp_path, text, message):
    with pytest.raises(pyteems.TeemsError, match=message):
        read(tmp_path, text)


def test_an_endless_list_is_refused():
    with pytest.raises(pyteems.TeemsError, match="limit of 2000 values"):
        values_of("seed", itertools.repeat(""))


def test_what_looks_like_thousands_stays_a_list_and_gets_a_warning(tmp_path):
    result = teems("sweep", "--clients", "32,768", "--servers", 1, "--dry-run")
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["N", "32", "768"]
    assert (result.exit_code, result.stderr) == (
        0,
        "warning: clients: 32,768 is read as 32 and 768; write 32768 if you meant that\n",
    )
    for value in ("[65,536]", '"1024, 65,536"', "65.000"):
        with pytest.warns(UserWarning, match="clients: 65.* is read as 65"):
            read(tmp_path, f"M = 1\nN = {value}")


@pytest.mark.filterwarnings("error")
def test_plain_lists_get_no_warning(tmp_path):
    text = 'N = "32, 768,2^10,100000"\nB = [128,256]\nM = "4,100"\nE = [3, 100]  # Not 3,100'
    assert len(read(tmp_path, text).points) == 32


def test_the_reproduction_has_exactly_the_papers_points():
    ours = [flat(spec) for number in (7, 8) for spec in Reproduction().figure(number)]
    names = ("channel", "clients", "servers", "threads", "msg_size")
    paper = pyteems.load("paper")[["channel", "N", "M", "T", "B"]]
    assert sorted([point[name] for name in names] for point in ours) == sorted(
        paper.values.tolist()
    )
    assert {(point["epochs"], point["engine"]) for point in ours} == {(5, "waksman")}


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.glob("*.toml")), ids=lambda path: path.name)
def test_every_shipped_definition_is_valid(path):
    assert define(path, {}).points
