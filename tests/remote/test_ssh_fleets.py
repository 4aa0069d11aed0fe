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
from ssh_testbed import PYTHON, SshTestbed, why_no_testbed

from pyteems import _core

SMALL = ("--clients", 300, "--servers", 4, "--epochs", 1)
ENDLESS = ("--clients", 300, "--servers", 3, "--epochs", 100_000)
QUICK_TO_GIVE_UP = 'timeout = 5\nhosts = ["a", "b", "c"]'


@pytest.fixture(scope="module")
def installed():
    if reason := why_no_testbed():
        pytest.skip(reason)
    testbed = SshTestbed()
    try:
        testbed.refusal = testbed.teems("run", *SMALL, "--hosts", "a,b,c", check=False)
        testbed.homes_before = [list(host.home.iterdir()) for host in testbed.hosts.values()]
        testbed.installation = testbed.teems("fleet", "install", "--hosts", "a,b,c")
        yield testbed
    finally:
        testbed.close()


@pytest.fixture
def testbed(installed):
    installed.reset()
    return installed


def start_measuring(testbed, *arguments):
    entered, command = testbed.start_teems("run", *arguments)
    assert any(line.startswith("measuring") for line in entered.stderr)
    return entered, command


def nothing_runs(*hosts):
    return wait_until(lambda: not any(host.fleet_processes() for host in hosts))


def test_a_run_before_the_install_says_how_to_install(testbed):
    assert testbed.refusal.stderr == (
        "error: this build of pyteems is not on a, b, c; run `teems fleet install --hosts a,b,c`\n"
    )


def test_the_build_goes_into_a_private_folder_of_an_empty_home(testbed):
    assert testbed.homes_before == [[], [], []]
    for host in testbed.hosts.values():
        (build,) = (host.home / ".pyteems/builds").iterdir()
        assert f"{host.name}: installed in {build}\n" in testbed.installation.stdout
        assert (build.stat().st_uid, stat.S_IMODE(build.stat().st_mode)) == (USER_ID, 0o700)


def test_an_altered_build_is_installed_again(testbed):
    (build,) = (testbed.hosts["b"].home / ".pyteems/builds").iterdir()
    (build / "pyteems/_errors.py").write_text("")
    lines = testbed.teems("fleet", "install", "--hosts", "a,b").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["a:", "already"], ["b:", "installed"]]
    assert (build / "pyteems/_errors.py").read_text()


def test_both_channels_deliver_across_three_hosts_one_behind_a_jump_host(testbed):
    arguments = ("--clients", 1000, "--servers", 5, "--epochs", 2, "--logs", "logs", "--json")
    result = json.loads(testbed.teems("run", *arguments, "--hosts", "a,b,c").stdout)
    assert (result["channel"], result["network"]) == ("both", "real")
    assert (result["sent"], result["wrong"]) == (4000, 0)
    assert result["delivered"] + result["dropped"] == 4000
    logs = "".join(
        log.read_text() for log in (testbed.controller.home / "logs").glob("server-*.log")
    )
    for host in testbed.hosts.values():
        assert f"listening on {host.address} " in logs
    assert not any(host.fleet_processes() for host in testbed.hosts.values())
    direct = testbed.teems("fleet", "install", "--hosts", testbed.hosts["c"].address, check=False)
    assert "Connection refused" in direct.stderr


def test_a_users_engine_runs_on_hosts_that_have_neither_its_file_nor_its_library(testbed):
    testbed.teems("engine", "new", "mine")
    done = testbed.teems("run", *SMALL, "--engine", "mine.cpp", "--hosts", "a,b", "--json")
    result = json.loads(done.stdout)
    assert (result["engine"], result["network"], result["delivered"]) == ("mine.cpp", "real", 600)
    assert not [file for host in testbed.hosts.values() for file in host.home.rglob("engine.so")]


def test_probe_and_the_python_functions_take_hosts(testbed):
    file = testbed.hosts_file('[[host]]\nname = "a"\ncores = 1\n[[host]]\nname = "b"\ncores = 1')
    hosts = json.loads(testbed.teems("probe", "--json", "--hosts", file).stdout)["hosts"]
    assert {name: host["cores"] for name, host in hosts.items()} == {"a": 1, "b": 1}
    code = (
        "import pyteems;"
        "row = pyteems.run(clients=100, servers=2, epochs=1, hosts=['a', 'b']).iloc[0];"
        "print(row.network, row.delivered + row.dropped, row.machine)"
    )
    answer = testbed.python(code).stdout
    assert answer.startswith("real 200 ")
    assert answer.endswith(" in 2 hosts\n")


def test_a_killed_controller_leaves_nothing_running_and_spares_a_bystander(testbed):
    a, b, _ = testbed.hosts.values()
    as_user = ("setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups")
    bystander = a.start(*as_user, PYTHON, "-c", "import time; time.sleep(600)", "pyteems server-0")
    file = testbed.hosts_file('ports = "7000-7009"\nhosts = ["a", "b", "c"]')
    _, controller = start_measuring(testbed, *ENDLESS, "--hosts", file)
    for number, host in enumerate(testbed.hosts.values()):
        assert {f"server-{number}", f"swarm-{number}"} < host.fleet_processes().keys()
    assert [each for each in b.listeners() if not each.endswith("22")] == [f"{b.address}:7000"]
    assert not testbed.controller.fleet_processes()
    controller.kill()
    nothing_runs(*testbed.hosts.values())
    assert bystander.poll() is None


def test_a_service_keeps_its_stores_on_the_hosts_and_reopens_them(testbed):
    serve = ("serve", "--dir", "fleet", "--clients", 4, "--epoch-ms", 50)
    for user in ("alice", "bob"):
        entered, controller = testbed.start_teems(*serve, "--hosts", "a,b")
        assert any("Serving" in line for line in entered.stderr)
        manifest = ("--manifest", "fleet/manifest.toml", "--insecure-no-attestation")
        testbed.teems("user", "create", "--home", user, *manifest)
        testbed.teems("user", "sync", "--home", "alice", "--epochs", 1)
        controller.terminate()
        assert entered.communicate()[1].endswith("Stopped.\n")
    assert list(testbed.hosts["b"].home.rglob("server-1.sqlite"))
    assert "has its database on a" in testbed.teems(*serve, check=False).stderr
    nothing_runs(*testbed.hosts.values())


def test_a_backup_gathers_every_hosts_board_and_runs_on_one_machine(testbed):
    serve = ("serve", "--board", "--clients", 4, "--post-keep", 8, "--epoch-ms", 50)
    entered, controller = testbed.start_teems(*serve, "--dir", "spread", "--hosts", "a,b")
    assert any("Serving" in line for line in entered.stderr)
    manifest = ("--manifest", "spread/manifest.toml", "--insecure-no-attestation")
    testbed.teems("user", "create", "--home", "backed", *manifest)
    testbed.teems("backup", "--dir", "spread", "copy")
    controller.terminate()
    entered.communicate()
    assert not list(testbed.hosts["a"].home.rglob(".snapshot*"))
    assert "so start it" in testbed.teems("backup", "--dir", "spread", "other", check=False).stderr

    entered, controller = testbed.start_teems(*serve, "--dir", "copy")
    assert any("Serving" in line for line in entered.stderr)
    moved = ("--manifest", "copy/manifest.toml")
    testbed.teems("user", "sync", "--home", "backed", *moved, "--epochs", 1)
    controller.terminate()
    entered.communicate()


def test_a_service_moves_to_another_host_and_its_user_follows(testbed):
    serve = ("serve", "--dir", "moving", "--clients", 4, "--epoch-ms", 50)
    user = ("--home", "mover", "--manifest", "moving/manifest.toml")
    entered, controller = testbed.start_teems(*serve, "--hosts", "a")
    assert any("Serving" in line for line in entered.stderr)
    testbed.teems("user", "create", *user, "--insecure-no-attestation")
    controller.terminate()
    entered.communicate()

    old, new = (testbed.hosts[name].home / ".pyteems/fleets" for name in "ab")
    shutil.rmtree(new, ignore_errors=True)
    old.rename(new)
    entered, controller = testbed.start_teems(*serve, "--hosts", "b")
    assert any("have moved" in line for line in entered.stderr)
    testbed.teems("user", "sync", *user, "--epochs", 1)
    controller.terminate()
    assert entered.communicate()[1].endswith("Stopped.\n")


def test_an_emulated_delay_adds_to_a_real_network(testbed):
    done = testbed.teems("run", *SMALL, "--hosts", "a,b", "--rtt-ms", 40, "--json")
    result = json.loads(done.stdout)
    assert (result["network"], result["delivered"]) == ("emulated", 600)
    assert result["epoch_max"] >= result["rounds"] * 0.019


def test_ctrl_c_stops_every_host(testbed):
    entered, controller = start_measuring(testbed, *ENDLESS, "--hosts", "a,b,c")
    controller.send_signal(signal.SIGINT)
    assert entered.communicate()[1].endswith("interrupted\n")
    nothing_runs(*testbed.hosts.values())


def test_a_partition_fails_one_point_and_the_sweep_goes_on_and_resumes(testbed):
    b, out = testbed.hosts["b"], testbed.controller.home / "swept"
    sweep = ("sweep", "--out", out, "--clients", 300, "--servers", 3)
    hosts = ("--hosts", testbed.hosts_file(QUICK_TO_GIVE_UP))
    entered, _ = testbed.start_teems(*sweep, "--epochs", "100000,1", *hosts)
    wait_until(lambda: "swarm-1" in b.fleet_processes())
    b.filter_input("iifname eth0 drop")
    testbed.controller.filter_input(f"ip saddr {b.address} drop")
    cut = time.monotonic()
    (failure,) = wait_until(lambda: list(out.glob("failures/*.json")))
    assert time.monotonic() - cut > 3
    # Still cut off, the host has stopped its own processes.
    nothing_runs(b)
    b.unfilter()
    testbed.controller.unfilter()
    errors = entered.communicate()[1]
    cause = json.loads(failure.read_text())["cause"]
    assert cause.startswith("lost b ")
    assert cause.endswith("it has not answered for 5 s (down or cut off?)")
    assert "[2/2]" in errors
    assert entered.returncode == 1

    testbed.teems(*sweep, "--epochs", "1,2", *hosts)
    rows = (out / "summary.csv").read_text().splitlines()[1:]
    assert [",real," in row for row in rows] == [True, True]
    assert len(list(out.glob("logs/*/server-2.log"))) == 3


def test_a_host_whose_supervisor_dies_is_named(testbed):
    entered, _ = start_measuring(testbed, *ENDLESS, "--hosts", "a,b,c", "--logs", "died")
    testbed.hosts["c"].fleet_processes()["server-2"].parent().kill()
    assert "error: lost c in epoch" in entered.communicate()[1]
    nothing_runs(*testbed.hosts.values())


def test_hosts_that_cannot_reach_each_other_are_named(testbed):
    a, b, _ = testbed.hosts.values()
    a.filter_input(f"ip saddr {b.address} meta l4proto tcp reject with tcp reset")
    errors = testbed.teems("run", *SMALL, "--hosts", "a,b", "--logs", "apart", check=False).stderr
    assert " on b " in errors
    assert "cannot reach server" in errors
    assert a.address in errors


def test_a_busy_port_is_named(testbed):
    b = testbed.hosts["b"]
    code = f"import socket, sys; held = socket.create_server(('{b.address}', 7100)); input()"
    reader, writer = os.pipe()
    holder = b.start(PYTHON, "-c", code, stdin=reader)
    wait_until(lambda: f"{b.address}:7100" in b.listeners())
    file = testbed.hosts_file('[[host]]\nname = "b"\nports = 7100')
    arguments = ("--clients", 10, "--servers", 1, "--logs", "busy")
    errors = testbed.teems("run", *arguments, "--hosts", file, check=False).stderr
    os.close(reader)
    os.close(writer)
    holder.wait()
    assert "error: server 0 on b " in errors
    assert f"7100 on {b.address} is in use; free one or give other ports" in errors


def test_ten_mebibytes_on_both_streams_and_awkward_names_do_no_harm(testbed):
    awkward = 'it\'s $(touch hacked); a=b "c" `d` %s'
    b = testbed.hosts["b"]
    noise = f"head -c {10 * 2**20} /dev/zero"
    python = b.home / f"python {awkward}"
    python.write_text(f'#!/bin/sh\nexec {PYTHON} "$@"\n')
    python.chmod(0o755)
    login = b.home / "login"
    login.write_text(f'#!/bin/sh\n{noise} >&2\n{noise}\neval "$SSH_ORIGINAL_COMMAND"\n')
    login.chmod(0o755)
    settings = {"name": "b", "python": f"~/{python.name}", "folder": f"~/{awkward}"}
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    file = testbed.hosts_file("\n".join(["[[host]]", *lines]), f"{awkward}.toml")
    with testbed.logging_in_through(login):
        testbed.teems("fleet", "install", "--hosts", file)
        result = json.loads(
            testbed.teems("run", *SMALL, "--hosts", file, "--logs", awkward, "--json").stdout
        )
    assert (result["sent"], result["network"]) == (600, "loopback")
    assert (testbed.controller.home / awkward / "supervisor-0.log").stat().st_size == 10 * 2**20
    assert list((b.home / awkward).glob("*/pyteems"))
    assert not list(testbed.folder.rglob("hacked"))


def test_a_library_is_brought_along_only_where_it_is_missing(testbed):
    b = testbed.hosts["b"]
    assert not list(b.home.glob(".pyteems/builds/*/lib"))
    library = re.search(r"=> (\S+libstdc\+\+\S+)", b.run("ldd", _core.__file__).stdout)[1]
    b.run("mount", "--bind", "/dev/null", library)
    try:
        testbed.teems(
            "fleet", "install", "--hosts", testbed.hosts_file('folder = "bare"\nhosts = ["b"]')
        )
    finally:
        b.run("umount", "--lazy", library)
    assert list(b.home.glob("bare/*/lib/libstdc++*"))


def test_a_python_with_its_own_copy_needs_no_install(testbed):
    a = testbed.hosts["a"]
    (build,) = (a.home / ".pyteems/builds").iterdir()
    a.run(PYTHON, "-m", "venv", "--without-pip", "venv")
    shutil.copytree(build / "pyteems", a.home / f"venv/lib/{PYTHON}/site-packages/pyteems")
    file = testbed.hosts_file('folder = "unused"\npython = "~/venv/bin/python"\nhosts = ["a"]')
    assert "has its own copy" in testbed.teems("fleet", "install", "--hosts", file).stdout
    assert json.loads(testbed.teems("run", *SMALL, "--hosts", file, "--json").stdout)["sent"] == 600
    assert not (a.home / "unused").exists()


def test_a_name_that_its_own_host_maps_to_loopback_is_not_listened_on(testbed):
    file = testbed.hosts_file('hosts = [{name = "a", address = "a"}, {name = "b", address = "b"}]')
    result = json.loads(testbed.teems("run", *SMALL, "--hosts", file, "--json").stdout)
    assert (result["sent"], result["network"]) == (600, "real")


def test_a_host_that_ssh_reaches_on_its_loopback_listens_where_its_peers_can_dial(testbed):
    testbed.configure("Host self\n  HostName 127.0.1.1\n  HostKeyAlias a\n  ProxyJump a\n")
    testbed.teems("run", *SMALL, "--hosts", "self,b", "--logs", "self")
    log = (testbed.controller.home / "self/server-0.log").read_text()
    assert f"listening on {testbed.hosts['a'].address} " in log


def test_a_background_job_of_the_login_script_may_print_and_outlive_the_fleet(testbed):
    login = testbed.hosts["b"].home / "chatty"
    chatter = "while printf 'job done\\n{'; do sleep 0.02; done"
    login.write_text(f'#!/bin/sh\n({chatter}) &\neval "$SSH_ORIGINAL_COMMAND"\n')
    login.chmod(0o755)
    with testbed.logging_in_through(login):
        result = json.loads(testbed.teems("run", *SMALL, "--hosts", "b", "--json").stdout)
        entered, _ = start_measuring(testbed, *ENDLESS, "--hosts", "b", "--logs", "chatty")
        testbed.hosts["b"].fleet_processes()["server-2"].parent().kill()
        errors = entered.communicate()[1]
    assert result["sent"] == 600
    assert "its supervisor was killed" in errors
