"""The files in deploy/, each with its own tool. `make check-deploy` installs those."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from pyteems._cli import main
from pyteems._service.metrics import _StatusCollector

DEPLOY = Path(__file__).parents[2] / "deploy"
UNITS = ["teems.service", "teems-sync.service"]
# For each alert: series with a sample a minute that must raise it, and ones that must not.
CASES = {
    "TeemsUnreachable": ({'up{job="teems"}': "0x40"}, {'up{job="teems"}': "1x39 0"}),
    "TeemsNotCommitting": ({"teems_up": "0x40"}, {"teems_up": "1x39 0"}),
    "TeemsRestarting": ({"teems_restarts_total": "0+1x40"}, {"teems_restarts_total": "7x30 8x9"}),
    "TeemsTurningUsersAway": ({"teems_turned_away": "0+1x40"}, {"teems_turned_away": "5x35 0x4"}),
    "TeemsDamagedMail": ({"teems_set_aside": "0x35 1x4"}, {"teems_set_aside": "2x40"}),
    "TeemsNearlyFull": tuple(
        {
            'teems_enrolled{server="0"}': n,
            'teems_enrolled{server="1"}': n,
            "teems_capacity": "10x40",
        }
        for n in ("5x40", "4x40")
    ),
    "TeemsEpochsNearlyFillTheClock": tuple(
        {'teems_epoch_seconds{server="0"}': seconds, "teems_epoch": "0+30x40"}
        for seconds in ("1.6x40", "1.2x40")
    ),
    "TeemsHidesNothing": tuple({f'teems_up{{backend="{b}"}}': "1x40"} for b in ("sgx-sim", "sgx")),
}


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}: make check-deploy")


@pytest.mark.parametrize("unit", UNITS)
def test_a_units_command_is_one_that_teems_takes(unit):
    (line,) = re.findall("^ExecStart=(.*)", (DEPLOY / unit).read_text(), re.MULTILINE)
    command, words = main, [word for word in shlex.split(line)[1:] if word != "$TEEMS_OPTIONS"]
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), words.pop(0))
    assert command.make_context("teems", words).args == []


@needs("systemd-analyze")
@pytest.mark.parametrize(
    ("unit", "drop_in"), [(UNITS[0], None), (UNITS[0], "teems-sgx.conf"), (UNITS[1], None)]
)
def test_systemd_accepts_a_unit_and_rates_it_hardened(unit, drop_in, tmp_path):
    text = re.sub(r"(?<=ExecStart=)\S+", sys.executable, (DEPLOY / unit).read_text())
    (tmp_path / unit).write_text(text + (DEPLOY / drop_in).read_text() if drop_in else text)
    verify = ["systemd-analyze", "verify", tmp_path / unit]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, unit in done.stderr) == (0, False), done.stderr
    rate = ["systemd-analyze", "security", "--offline=true", "--threshold=30", tmp_path / unit]
    subprocess.run(rate, check=True)


def test_the_alerts_use_only_metrics_that_the_service_has():
    class Zeros(dict):
        def __missing__(self, _):
            return 0

    families = _StatusCollector(lambda: Zeros(backend="native", servers=[Zeros()])).collect()
    offered = {sample.name for family in families for sample in family.samples}
    rules = (DEPLOY / "alerts.yml").read_text()
    assert set() < set(re.findall(r"teems_\w+", rules)) <= offered
    assert re.findall(r"alert: (\w+)", rules) == list(CASES)


@needs("promtool")
def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    def case(alert, series, fires):
        count = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})'
        expected = [{"labels": "{}", "value": 1}] if fires else []
        return {
            "input_series": [{"series": name, "values": v} for name, v in series.items()],
            "promql_expr_test": [{"expr": count, "eval_time": "40m", "exp_samples": expected}],
            "interval": "1m",
        }

    tests = [case(alert, pair[i], i == 0) for alert, pair in CASES.items() for i in (0, 1)]
    path = tmp_path / "tests.yml"
    path.write_text(json.dumps({"rule_files": [str(DEPLOY / "alerts.yml")], "tests": tests}))
    subprocess.run(["promtool", "test", "rules", path], check=True)


@pytest.mark.parametrize("devices", [[], ["sgx_enclave", "sgx_provision"]])
def test_the_container_gets_the_sgx_devices_that_exist(devices, tmp_path):
    for name in devices:
        (tmp_path / name).touch()
    (tmp_path / "engine").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "engine").chmod(0o755)
    environment = os.environ | {"ENGINE": str(tmp_path / "engine"), "DEVICES": str(tmp_path)}
    command = [DEPLOY / "run-container.sh", "repro", "--dir", "my results"]
    words = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert words[-4:] == ["pyteems", "repro", "--dir", "my results"]
    passed = [words[i + 1] for i, word in enumerate(words) if word == "--device"]
    assert sorted(passed) == [f"{tmp_path}/{name}:/dev/{name}" for name in devices]
