"""Fleets on three hosts with a real sshd each."""

import json
import os
import re
import shutil
import signal
import stat
import time

import pytest
from namespaces import USER_ID, wait_until
from ssh_lab import PYTHON, SshLab, why_no_lab

from pyteems import _core

SMALL = ("--clients", 300, "--servers", 4, "--epochs", 1)
ENDLESS = ("--clients", 300, "--servers", 3, "--epochs", 100_000)
QUICK_TO_GIVE_UP = 'timeout = 5\nhosts = ["a", "b", "c"]'


@pytest.fixture(scope="module")
def installed():
    if reason := why_no_lab():
        pytest.skip(reason)
    lab = SshLab()
    try:
        lab.refusal = lab.teems("run", *SMALL, "--hosts", "a,b,c", check=False)
        lab.homes_before = [list(host.home.iterdir()) for host in lab.hosts.values()]
        lab.installation = lab.teems("fleet", "install", "--hosts", "a,b,c")
        yield lab
    finally:
        lab.close()


@pytest.fixture
def lab(installed):
    installed.reset()
    return installed


def start_measuring(lab, *arguments):
    entered, command = lab.start_teems("run", *arguments)
    assert any(line.startswith("measuring") for line in entered.stderr)
    return entered, command


def nothing_runs(*hosts):
    return wait_until(lambda: not any(host.fleet_processes() for host in hosts))


def test_a_run_before_the_install_says_how_to_install(lab):
    assert lab.refusal.stderr == (
        "error: this build of pyteems is not on a, b, c; run `teems fleet install --hosts a,b,c`\n"
    )


def test_the_build_goes_into_a_private_folder_of_an_empty_home(lab):
    assert lab.homes_before == [[], [], []]
    for host in lab.hosts.values():
        (build,) = (host.home / ".pyteems/builds").iterdir()
        assert f"{host.name}: installed in {build}\n" in lab.installation.stdout
        assert (build.stat().st_uid, stat.S_IMODE(build.stat().st_mode)) == (USER_ID, 0o700)


def test_an_altered_build_is_installed_again(lab):
    (build,) = (lab.hosts["b"].home / ".pyteems/builds").iterdir()
    (build / "pyteems/_errors.py").write_text("")
    lines = lab.teems("fleet", "install", "--hosts", "a,b").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["a:", "already"], ["b:", "installed"]]
    assert (build / "pyteems/_errors.py").read_text()


def test_both_channels_deliver_across_three_hosts_one_behind_a_jump_host(lab):
    arguments = ("--clients", 1000, "--servers", 5, "--epochs", 2, "--logs", "logs", "--json")
    result = json.loads(lab.teems("run", *arguments, "--hosts", "a,b,c").stdout)
    assert (result["channel"], result["network"]) == ("both", "real")
    assert (result["sent"], result["wrong"]) == (4000, 0)
    assert result["delivered"] + result["dropped"] == 4000
    logs = "".join(log.read_text() for log in (lab.controller.home / "logs").glob("server-*.log"))
    for host in lab.hosts.values():
        assert f"listening on {host.address} " in logs
    assert not any(host.fleet_processes() for host in lab.hosts.values())
    direct = lab.teems("fleet", "install", "--hosts", lab.hosts["c"].address, check=False)
    assert "Connection refused" in direct.stderr


def test_probe_and_the_python_functions_take_hosts(lab):
    file = lab.hosts_file('[[host]]\nname = "a"\ncores = 1\n[[host]]\nname = "b"\ncores = 1')
    hosts = json.loads(lab.teems("probe", "--json", "--hosts", file).stdout)["hosts"]
    assert {name: host["cores"] for name, host in hosts.items()} == {"a": 1, "b": 1}
    code = (
        "import pyteems;"
        "row = pyteems.run(clients=100, servers=2, epochs=1, hosts=['a', 'b']).iloc[0];"
        "print(row.network, row.delivered + row.dropped, row.machine)"
    )
    answer = lab.python(code).stdout
    assert answer.startswith("real 200 ")
    assert answer.endswith(" in 2 hosts\n")


def test_a_killed_controller_leaves_nothing_running_and_spares_a_bystander(lab):
    a, b, _ = lab.hosts.values()
    as_user = ("setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups")
    bystander = a.start(*as_user, PYTHON, "-c", "import time; time.sleep(600)", "pyteems server-0")
    file = lab.hosts_file('ports = "7000-7009"\nhosts = ["a", "b", "c"]')
    _, controller = start_measuring(lab, *ENDLESS, "--hosts", file)
    for number, host in enumerate(lab.hosts.values()):
        assert {f"server-{number}", f"swarm-{number}"} < host.fleet_processes().keys()
    assert [each for each in b.listeners() if not each.endswith(":22")] == [f"{b.address}:7000"]
    assert not lab.controller.fleet_processes()
    controller.kill()
    nothing_runs(*lab.hosts.values())
    assert bystander.poll() is None


def test_a_service_keeps_its_stores_on_the_hosts_and_reopens_them(lab):
    serve = ("serve", "--dir", "fleet", "--clients", 4, "--epoch-ms", 50)
    for user in ("alice", "bob"):
        entered, controller = lab.start_teems(*serve, "--hosts", "a,b")
        assert any("Serving" in line for line in entered.stderr)
        manifest = ("--manifest", "fleet/manifest.toml", "--insecure-no-attestation")
        lab.teems("user", "create", "--home", user, *manifest)
        lab.teems("user", "sync", "--home", "alice", "--epochs", 1)
        controller.terminate()
        assert entered.communicate()[1].endswith("Stopped.\n")
    assert list(lab.hosts["b"].home.rglob("server-1.sqlite"))
    assert "has its store on a" in lab.teems(*serve, check=False).stderr
    nothing_runs(*lab.hosts.values())


def test_ctrl_c_stops_every_host(lab):
    entered, controller = start_measuring(lab, *ENDLESS, "--hosts", "a,b,c")
    controller.send_signal(signal.SIGINT)
    assert entered.communicate()[1].endswith("interrupted\n")
    nothing_runs(*lab.hosts.values())


def test_a_partition_fails_one_point_and_the_sweep_goes_on_and_resumes(lab):
    b, out = lab.hosts["b"], lab.controller.home / "swept"
    sweep = ("sweep", "--out", out, "--clients", 300, "--servers", 3)
    hosts = ("--hosts", lab.hosts_file(QUICK_TO_GIVE_UP))
    entered, _ = lab.start_teems(*sweep, "--epochs", "100000,1", *hosts)
    wait_until(lambda: "swarm-1" in b.fleet_processes())
    b.filter_input("iifname eth0 drop")
    lab.controller.filter_input(f"ip saddr {b.address} drop")
    cut = time.monotonic()
    (failure,) = wait_until(lambda: list(out.glob("failures/*.json")))
    assert time.monotonic() - cut > 3
    # Still cut off, the host has stopped its own processes.
    nothing_runs(b)
    b.unfilter()
    lab.controller.unfilter()
    errors = entered.communicate()[1]
    cause = json.loads(failure.read_text())["cause"]
    assert cause.startswith("lost b ")
    assert cause.endswith("it has not answered for 5 s (down or cut off?)")
    assert "[2/2]" in errors
    assert entered.returncode == 1

    lab.teems(*sweep, "--epochs", "1,2", *hosts)
    rows = (out / "summary.csv").read_text().splitlines()[1:]
    assert [",real," in row for row in rows] == [True, True]
    assert len(list(out.glob("logs/*/server-2.log"))) == 3


def test_a_host_whose_supervisor_dies_is_named(lab):
    entered, _ = start_measuring(lab, *ENDLESS, "--hosts", "a,b,c", "--logs", "died")
    lab.hosts["c"].fleet_processes()["server-2"].parent().kill()
    assert "error: lost c in epoch" in entered.communicate()[1]
    nothing_runs(*lab.hosts.values())


def test_hosts_that_cannot_reach_each_other_are_named(lab):
    a, b, _ = lab.hosts.values()
    a.filter_input(f"ip saddr {b.address} meta l4proto tcp reject with tcp reset")
    errors = lab.teems("run", *SMALL, "--hosts", "a,b", "--logs", "apart", check=False).stderr
    assert " on b " in errors
    assert "cannot reach server" in errors
    assert a.address in errors


def test_a_busy_port_is_named(lab):
    b = lab.hosts["b"]
    code = f"import socket, sys; held = socket.create_server(('{b.address}', 7100)); input()"
    reader, writer = os.pipe()
    holder = b.start(PYTHON, "-c", code, stdin=reader)
    wait_until(lambda: f"{b.address}:7100" in b.listeners())
    file = lab.hosts_file('[[host]]\nname = "b"\nports = 7100')
    arguments = ("--clients", 10, "--servers", 1, "--logs", "busy")
    errors = lab.teems("run", *arguments, "--hosts", file, check=False).stderr
    os.close(reader)
    os.close(writer)
    holder.wait()
    assert "error: server 0 on b " in errors
    assert f"7100 on {b.address} is in use; free one or give other ports" in errors


def test_ten_mebibytes_on_both_streams_and_awkward_names_do_no_harm(lab):
    awkward = 'it\'s $(touch hacked); a=b "c" `d` %s'
    b = lab.hosts["b"]
    noise = f"head -c {10 * 2**20} /dev/zero"
    python = b.home / f"python {awkward}"
    python.write_text(f'#!/bin/sh\nexec {PYTHON} "$@"\n')
    python.chmod(0o755)
    login = b.home / "login"
    login.write_text(f'#!/bin/sh\n{noise} >&2\n{noise}\neval "$SSH_ORIGINAL_COMMAND"\n')
    login.chmod(0o755)
    authorized = lab.keys / "key.pub"
    plain = authorized.read_text()
    settings = {"name": "b", "python": f"~/{python.name}", "folder": f"~/{awkward}"}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    file = lab.hosts_file("\n".join(["[[host]]", *lines]), f"{awkward}.toml")
    authorized.write_text(f'command="{login}" {plain}')
    try:
        lab.teems("fleet", "install", "--hosts", file)
        result = json.loads(
            lab.teems("run", *SMALL, "--hosts", file, "--logs", awkward, "--json").stdout
        )
    finally:
        authorized.write_text(plain)
    assert (result["sent"], result["network"]) == (600, "loopback")
    assert (lab.controller.home / awkward / "supervisor-0.log").stat().st_size == 10 * 2**20
    assert list((b.home / awkward).glob("*/pyteems"))
    assert not list(lab.folder.rglob("hacked"))


def test_a_library_is_brought_along_only_where_it_is_missing(lab):
    b = lab.hosts["b"]
    assert not list(b.home.glob(".pyteems/builds/*/lib"))
    library = re.search(r"=> (\S+libstdc\+\+\S+)", b.run("ldd", _core.__file__).stdout)[1]
    b.run("mount", "--bind", "/dev/null", library)
    try:
        lab.teems("fleet", "install", "--hosts", lab.hosts_file('folder = "bare"\nhosts = ["b"]'))
    finally:
        b.run("umount", "--lazy", library)
    assert list(b.home.glob("bare/*/lib/libstdc++*"))


def test_a_python_with_its_own_copy_needs_no_install(lab):
    a = lab.hosts["a"]
    (build,) = (a.home / ".pyteems/builds").iterdir()
    a.run(PYTHON, "-m", "venv", "--without-pip", "venv")
    shutil.copytree(build / "pyteems", a.home / f"venv/lib/{PYTHON}/site-packages/pyteems")
    file = lab.hosts_file('folder = "unused"\npython = "~/venv/bin/python"\nhosts = ["a"]')
    assert "has its own copy" in lab.teems("fleet", "install", "--hosts", file).stdout
    assert json.loads(lab.teems("run", *SMALL, "--hosts", file, "--json").stdout)["sent"] == 600
    assert not (a.home / "unused").exists()
