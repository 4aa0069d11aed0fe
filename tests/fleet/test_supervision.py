"""Deaths, stalls and silences are named, and nothing is left running."""

import os
import signal
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
from fleet_support import assert_gone

from pyteems._errors import InputError, TeemsError
from pyteems._fleet import fleet as fleet_module
from pyteems._fleet.fleet import launch
from pyteems._fleet.launcher import SUPERVISOR_ARGUMENTS, Host
from pyteems._fleet.local import LocalLauncher, ProcessConnection
from pyteems._fleet.messages import SUPERVISOR, Lines, encode_line

SCRIPTED = "fleet_roles:scripted"
ROOT = Path(__file__).parents[2]
ENV = {**os.environ, "PYTHONPATH": f"{ROOT}{os.pathsep}{Path(__file__).parent}"}


def start(fleet, *sites, cpus=()):
    """One scripted process on each of these sites, as `server-0` and so on."""
    fleet.survey("native")
    names = [f"server-{number}" for number in range(len(sites))]
    for name, site in zip(names, sites, strict=True):
        fleet.spawn(name, site, SCRIPTED, cpus)
    return [psutil.Process(ready["pid"]) for ready in fleet.gather(names, "ready")]


def two_hosts():
    return LocalLauncher([Host(name, "127.0.0.1", silence_seconds=20) for name in ("a", "b")])


class ShellLauncher:
    def __init__(self, script):
        self.command = ["sh", "-c", script, sys.executable, *SUPERVISOR_ARGUMENTS]

    @contextmanager
    def launch(self, log_dir):
        host = Host("node", "127.0.0.1")
        with closing(ProcessConnection(host, self.command, log_dir / "log", ENV)) as connection:
            yield [connection]


def test_a_crash_is_named_and_its_traceback_is_in_the_log(tmp_path):
    with launch(LocalLauncher(), tmp_path) as fleet:
        start(fleet, 0, 0)
        fleet.tell(["server-1"], "crash")
        with pytest.raises(TeemsError, match=r"server 1 failed \(KeyError: 'a bug'\)") as caught:
            fleet.gather(["server-0"], "never")
    assert str(caught.value).endswith(str(tmp_path / "server-1.log"))
    assert "Traceback" in (tmp_path / "server-1.log").read_text()


def test_only_the_deadlocked_one_of_three_silent_processes_is_a_stall(tmp_path):
    with launch(LocalLauncher(), tmp_path) as fleet:
        start(fleet, 0, 0, 0, cpus=[min(os.sched_getaffinity(0))])
        # On the same core, the second gets almost no time while the first computes.
        fleet.tell(["server-0"], "compute", seconds=7, starved=False)
        fleet.tell(["server-1"], "compute", seconds=7, starved=True)
        fleet.gather(["server-0"], "computed")
        fleet.tell(["server-2"], "deadlock")
        with pytest.raises(TeemsError, match=r"server 2 stalled \(it has neither answered"):
            fleet.gather(["server-2"], "never")


def test_a_fleet_in_which_all_wait_names_who_is_awaited(tmp_path, monkeypatch):
    with launch(two_hosts(), tmp_path) as fleet:
        start(fleet, 0, 1)
        fleet.tell(["server-0"], "await", awaited="server-1")
        monkeypatch.setattr(fleet_module, "_STUCK_MARGIN_SECONDS", -16)
        with pytest.raises(TeemsError, match="server 0 on a waits for server 1 on b"):
            fleet.gather(["server-0"], "never")


def test_a_silent_host_is_named(tmp_path):
    with launch(two_hosts(), tmp_path) as fleet:
        processes = start(fleet, 0, 1)
        # Shortened only now, so that a slow start cannot trip it.
        fleet._links[1].host = Host("b", "127.0.0.1", silence_seconds=2)
        processes[1].parent().suspend()
        with pytest.raises(TeemsError, match="lost b during set-up: it has not answered for 2 s"):
            fleet.gather(["server-0"], "never")
    assert_gone(processes)


def test_a_killed_supervisor_is_named_and_takes_its_processes_along(tmp_path):
    with launch(two_hosts(), tmp_path) as fleet:
        processes = start(fleet, 0, 1)
        processes[1].parent().send_signal(signal.SIGKILL)
        with pytest.raises(TeemsError, match="lost b during set-up: its supervisor was killed"):
            fleet.gather(["server-0"], "never")
    assert_gone(processes)


def test_a_supervisor_that_hears_nothing_stops_its_processes(tmp_path):
    with ShellLauncher('exec "$0" "$@"').launch(tmp_path) as (connection,):
        survey = {"backend": "native", "environment": {}, "silence_seconds": 2}
        spawn = {"name": "server-0", "role": SCRIPTED, "cpus": [], "settings": {}}
        connection.send(
            encode_line(SUPERVISOR, "survey", **survey) + encode_line(SUPERVISOR, "spawn", **spawn)
        )
        output = b"".join(iter(connection.receive, b""))
        assert b'server-0 {"kind": "exited"' in output
        assert "exited with status 0" in connection.why_ended()


def test_login_noise_is_skipped_and_long_messages_and_logs_arrive_whole(tmp_path):
    text = "é ✓ " * 200_000
    with launch(ShellLauncher('printf "Welcome\\n{"; exec "$0" "$@"'), tmp_path) as fleet:
        start(fleet, 0)
        fleet.tell(["server-0"], "echo", text=text)
        assert fleet.gather(["server-0"], "echoed")[0]["text"] == text
    assert text in (tmp_path / "server-0.log").read_text(encoding="utf-8")


def test_output_of_a_background_job_never_enters_a_message(tmp_path):
    text = "x" * 300_000
    script = '(while printf "late\\n{"; do sleep 0.01; done) & exec "$0" "$@"'
    with launch(ShellLauncher(script), tmp_path) as fleet:
        start(fleet, 0)
        for _ in range(5):
            fleet.tell(["server-0"], "echo", text=text)
            assert fleet.gather(["server-0"], "echoed")[0]["text"] == text


def test_a_supervisor_that_inherits_an_ignored_sigchld_still_names_a_death(tmp_path):
    with launch(ShellLauncher('exec env --ignore-signal=CHLD "$0" "$@"'), tmp_path) as fleet:
        start(fleet, 0)[0].kill()
        with pytest.raises(TeemsError, match=r"server 0 on node was killed"):
            fleet.gather(["server-0"], "never")


def test_temporary_logs_are_kept_only_after_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with launch(LocalLauncher()) as fleet:
        fleet.survey("native")
    assert not list(tmp_path.iterdir())
    with (
        pytest.raises(TeemsError, match=r"exited with status 3 \(no Python here\)") as caught,
        launch(ShellLauncher("echo no Python here >&2; exit 3")) as fleet,
    ):
        fleet.survey("native")
    (kept,) = tmp_path.iterdir()
    assert str(kept) in str(caught.value)


def test_a_log_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(InputError, match="cannot write logs to"),
        launch(LocalLauncher(), tmp_path / "file" / "logs"),
    ):
        pass


def test_lines_are_cut_wherever_the_pieces_end():
    lines = Lines()
    assert [lines.feed(piece) for piece in (b"a", b"b\n\nc", b"", b"d\n")] == [
        [],
        [b"ab", b""],
        [],
        [b"cd"],
    ]
