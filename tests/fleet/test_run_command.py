"""`teems run` and `teems short-test`, as a user meets them."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from fleet_support import assert_gone

from pyteems._cli import main

ROOT = Path(__file__).parents[2]
HEADER = (
    "N,M,T,B,E,epoch_mean,epoch_stddev,epoch_max,wn_mean,wn_stddev,wn_max,"
    "bytes_mean,bytes_stddev,bytes_max"
)


def teems(arguments, **options):
    return CliRunner().invoke(main, arguments.split(), catch_exceptions=False, **options)


def test_the_short_test_ends_in_the_papers_three_lines():
    title, header, row = teems("short-test").stdout.splitlines()[-3:]
    assert (title, header) == ("=== Short test output ===", HEADER)
    assert re.fullmatch(r"128,4,1,256,2(,\d+\.\d{3}){9}", row)


def test_json_is_alone_on_standard_output():
    result = teems(
        "run --clients 2^6 --servers 2 --epochs 1 --channel ID --id-out 2 --id-in 2 --json",
        env={"TEEMS_SIMD": "portable"},
    )
    figures = json.loads(result.stdout)
    assert ",".join(figures).startswith(HEADER)
    assert (figures["N"], figures["sent"], figures["delivered"]) == (64, 128, 128)
    assert (figures["backend"], figures["simd"]) == ("native", "portable")
    assert figures["size_class"] is None
    assert "measuring" in result.stderr


def test_the_summary_names_the_backend_and_the_deliveries():
    summary = teems("run --clients 10 --servers 1 --epochs 1").stdout
    assert "native (hides nothing from the machine's owner)" in summary
    assert "20 sent, 20 delivered" in summary


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        ("--clients 2^27 --servers 4", {}, "error: clients must be from 1 to 67108864"),
        ("--clients lots --servers 4", {}, "'lots' is not a whole number"),
        ("--clients 8 --servers 2 --msg-size 100", {}, "error: msg_size must be a multiple of 16"),
        ("--clients 8 --servers 2 --epochs 0", {}, "error: epochs must be from 1"),
        ("--clients 8 --servers 2", {"TEEMS_SIMD": "mmx\x1b"}, "TEEMS_SIMD"),
    ],
)
def test_bad_input_is_refused_in_words(arguments, env, words):
    result = teems(f"run {arguments}", env=env)
    assert result.exit_code != 0
    assert words in result.stderr
    assert "\x1b" not in result.stderr
    assert not result.stdout


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_the_command(tmp_path, number, status):
    command = [sys.executable, "-m", "pyteems", "run", "--clients=64", "--servers=3"]
    with subprocess.Popen(
        ["sh", "-c", 'ulimit -n 128; exec "$0" "$@"', *command, "--epochs=100000"],
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)},
    ) as controller:
        next(line for line in controller.stderr if line.startswith("measuring"))
        processes = psutil.Process(controller.pid).children(recursive=True)
        controller.send_signal(number)
        rest = controller.stderr.read()
    assert (controller.returncode, len(processes)) == (status, 5)
    assert "Traceback" not in rest
    assert_gone(processes)


def test_servers_load_nothing_but_the_standard_library():
    program = (
        "import sys; before = set(sys.modules);"
        "import pyteems._fleet.supervisor, pyteems._fleet.measured_server, pyteems._fleet.swarm;"
        "loaded = {name.split('.')[0] for name in set(sys.modules) - before};"
        "print(*loaded - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert loaded.split() == ["pyteems"]
