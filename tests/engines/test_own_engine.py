"""An engine from a user's file: compiling, the cache, and where it runs."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import pyteems
from pyteems import Params, Simulation, TeemsError, _engines
from pyteems._backend import check_engine
from pyteems._cli import main
from pyteems._engines.numbers import number_of_source

DEAL = '  epoch.step("deal");\n'


def teems(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def in_a_new_process(*arguments, **variables):
    command = [sys.executable, "-m", "pyteems", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


@pytest.fixture
def mine():
    assert teems("engine", "new", "mine").exit_code == 0
    return Path("mine.cpp")


def test_the_template_runs_from_python_and_its_hash_is_recorded(mine):
    (row,) = pyteems.run(engine=mine, clients=50, servers=3, epochs=1).to_dict("records")
    assert (row["engine"], row["delivered"], row["oblivious"]) == ("mine.cpp", 100, True)
    assert row["engine_sha256"] == hashlib.sha256(mine.read_bytes()).hexdigest()


def test_parameters_keep_the_version_that_they_read(mine):
    params = Params(5, 2, engine="mine.cpp")
    mine.write_text("no longer C++")
    assert Params(5, 2, engine="mine.cpp") != params
    with Simulation(params) as sim:
        sim.send(0, 3, b"hello")
        sim.step()
        assert [message.body for message in sim.inbox(3)] == [b"hello"]


def test_only_a_new_version_needs_the_compiler(mine):
    listed = json.loads(teems("engine", "list", "--json", "mine.cpp").stdout)
    assert (listed[-1]["name"], listed[-1]["oblivious"]) == ("mine.cpp", True)
    own = _engines.find(_engines.pin(mine))
    assert own.number == number_of_source(own.sha256)  # As the messenger alone computes it.
    assert in_a_new_process("engine", "list", "mine.cpp", CXX="/no/compiler").returncode == 0
    mine.write_text(mine.read_text() + "\n")
    refused = in_a_new_process("engine", "list", "mine.cpp", CXX="/no/compiler")
    assert "mine.cpp needs a C++20 compiler, and /no/compiler cannot be run" in refused.stderr


def test_a_cache_that_cannot_be_written_is_named(mine):
    refused = in_a_new_process("engine", "list", "mine.cpp", XDG_CACHE_HOME=str(mine))
    assert "Not a directory); set XDG_CACHE_HOME" in refused.stderr


def test_a_branch_on_a_secret_shows_the_compilers_message_in_a_file_from_windows(mine):
    text = mine.read_text().replace(DEAL, "  if (is_real(routes[0])) return {};\n")
    mine.write_text(text, "utf-8-sig", newline="\r\n")
    line = text[: text.index("if (is_real")].count("\n") + 1
    refused = teems("sweep", "--engine=direct,mine.cpp", "--clients=8", "--servers=2", "--out=o")
    assert refused.exit_code != 0
    assert f"mine.cpp:{line}:" in refused.stderr
    assert "SecretBit" in refused.stderr
    assert not Path("o").exists()


def test_a_round_that_leaves_its_buffers_stops_the_epoch(mine):
    mine.write_text(mine.read_text().replace("= buckets.share_rows,", "= buckets.buffer_rows,"))
    with pytest.raises(TeemsError, match=r"server \d failed \(.*round"):
        pyteems.run(engine=mine, clients=8, servers=2)


def test_a_file_that_registers_nothing_is_refused():
    Path("empty.cpp").touch()
    assert "must call register_engine once" in teems("engine", "list", "empty.cpp").stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["engine", "new", "mine"], "mine.cpp exists already"),
        (["engine", "new", 'a"b'], "an engine's name is"),
        (["engine", "new", "no/folder"], "cannot write no/folder.cpp"),
        (["engine", "list", "absent.cpp"], "absent.cpp"),
        (["engine", "list", "mine"], "or a C++ file such as mine.cpp"),
        (["serve", "--dir", "fleet", "--engine", "mine.cpp"], "must be one of this build's"),
    ],
)
def test_a_mistake_is_named_and_costs_no_file(mine, arguments, words):
    before = mine.read_bytes()
    refused = teems(*arguments)
    assert (refused.exit_code != 0, words in refused.stderr) == (True, True), refused.stderr
    assert (mine.read_bytes(), list(Path().iterdir())) == (before, [mine])


def test_an_enclave_that_lacks_the_file_says_how_to_build_it_in(mine):
    with pytest.raises(TeemsError, match="TEEMS_ENGINES"):
        check_engine(Params(1, 1, engine=mine).engine, "sgx-sim")
