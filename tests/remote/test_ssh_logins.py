"""Host keys, user keys and what the SSH config says, against a real sshd."""

import json
import shlex
import shutil

import pytest
from namespaces import wait_until
from ssh_testbed import PYTHON, SshTestbed, make_key, public_key, why_no_testbed

# No host has this Python, and that is found out only after a successful login.
LOGGED_IN = "has no Python at /nowhere; install python3"


@pytest.fixture(scope="module")
def running():
    if reason := why_no_testbed():
        pytest.skip(reason)
    testbed = SshTestbed()
    yield testbed
    testbed.close()


@pytest.fixture
def testbed(running):
    running.reset()
    return running


def answers(testbed, *names, settings='python = "/nowhere"', env=None):
    """The line that each host is refused with."""
    file = testbed.hosts_file(f"{settings}\nhosts = {json.dumps(names)}")
    result = testbed.teems("fleet", "install", "--hosts", file, check=False, env=env)
    lines = result.stderr.removeprefix("error: ").splitlines()
    assert (result.returncode, len(lines)) == (1, len(names)), result.stderr
    return lines


def alias(name, **options):
    settings = {"HostName": "a"} | options
    return f"Host {name}\n" + "".join(f"  {key} {value}\n" for key, value in settings.items())


def test_a_changed_host_key_is_refused_until_the_advice_is_followed(testbed):
    testbed.configure("StrictHostKeyChecking no\n")
    testbed.know(f"a {testbed.host_key('b')}", f"c {testbed.host_key('c')}")
    changed, unknown, behind = answers(testbed, "a", "b", "c")
    listing = testbed.controller.run(
        "ssh-keygen", "-lf", testbed.hosts["a"].folder / "host_key.pub"
    )
    assert changed.startswith(f"the host key of a has changed to {listing.stdout.split()[1]}, ")
    assert unknown.startswith("the host key of b is unknown (SHA256:")
    assert behind == f"on the way to c, {changed}"

    forget, accept = changed.split("`")[1::2]
    testbed.controller.run(*shlex.split(forget))
    agreeing = accept.replace("=ask", "=accept-new")
    testbed.controller.run(*shlex.split(agreeing), "true")
    assert all(LOGGED_IN in line for line in answers(testbed, "a", "c"))


def test_known_hosts_is_read_as_ssh_reads_it(testbed):
    authority = public_key(testbed.keys / "authority")
    spaced = testbed.ssh / "other hosts"
    spaced.write_text(f"a {testbed.host_key('a')}\n")
    testbed.controller.run("ssh-keygen", "-H", "-f", spaced)
    testbed.configure(
        alias("hashed", UserKnownHostsFile=f'/nothing "{spaced}"')
        + "".join(
            alias(name, HostKeyAlias=name) for name in ("wild-1", "ecdsa", "revoked", "impostor")
        )
    )
    testbed.know(
        "# a comment",
        "nonsense",
        f"wild-* {testbed.host_key('a')}",
        f"ecdsa {testbed.host_key('a', 'ecdsa_host_key')}",
        f"revoked {testbed.host_key('a')}",
        f"@revoked revoked {testbed.host_key('a')}",
        f"@cert-authority b,impostor {authority}",
        f"@cert-authority a {testbed.host_key('c')}",
    )
    *accepted, revoked, impostor, other_authority = answers(
        testbed, "hashed", "wild-1", "ecdsa", "b", "revoked", "impostor", "a"
    )
    assert [LOGGED_IN in line for line in accepted] == [True] * 4, accepted
    assert revoked.startswith("the host key of revoked is revoked in ")
    assert impostor.startswith("the host key of impostor is unknown")
    assert other_authority.startswith("the host key of a is unknown")


def test_keys_come_from_files_certificates_and_the_agent(testbed):
    ssh = testbed.ssh
    (ssh / "id_ed25519").rename(ssh / "key for a")
    make_key(ssh / "stranger")
    make_key(ssh / "locked", passphrase="a passphrase")
    for name in ("certified", "in_agent"):
        make_key(ssh / name, "ecdsa")
        testbed.certify(ssh / name, "-n", "tester")
    socket = testbed.folder / "agent"
    testbed.controller.serve("ssh-agent", "-D", "-a", socket)
    wait_until(socket.exists)
    testbed.controller.run("ssh-add", ssh / "in_agent", env={"SSH_AUTH_SOCK": str(socket)})
    without_agent = {"IdentityAgent": "none"}
    testbed.configure(
        alias("file", IdentityFile='"~/.ssh/key for %h"', **without_agent)
        + alias("certified", IdentityFile="~/.ssh/certified", **without_agent)
        + alias("stranger", IdentityFile="~/.ssh/stranger", IdentitiesOnly="yes")
        + alias("locked", IdentityFile="~/.ssh/locked", **without_agent)
    )
    *accepted, stranger, locked = answers(
        testbed, "file", "certified", "a", "stranger", "locked", env={"SSH_AUTH_SOCK": str(socket)}
    )
    assert [LOGGED_IN in line for line in accepted] == [True] * 3, accepted
    assert stranger == (
        "stranger accepted none of your keys for tester; put one there with `ssh-copy-id stranger`"
    )
    assert locked.endswith(f"unlock your key with `ssh-add {ssh / 'locked'}`")


def test_proxy_commands_and_chains_of_jumps_are_followed(testbed):
    testbed.configure(
        alias("proxied", HostName="c", ProxyCommand="ssh -W %h:%p b")
        + alias("chained", HostName="c", ProxyJump="tester@a:22,b")
    )
    assert all(LOGGED_IN in line for line in answers(testbed, "proxied", "chained", "tester@b:22"))


def test_a_host_that_cannot_be_reached_is_named(testbed):
    testbed.configure(
        alias("closed", HostName="c", Port=23, ProxyJump="a")
        + alias("hangs-up", ProxyCommand="true")
        + alias("one", HostName="b", ProxyJump="two")
        + alias("two", ProxyJump="one")
    )
    refused, unnamed, closed, hangs_up, loop, option, shell = answers(
        testbed,
        "a:23",
        "nameless",
        "closed",
        "hangs-up",
        "one",
        "-oProxyCommand=id",
        "a; touch hacked",
    )
    assert refused == (
        "cannot reach a:23 at a port 23 (Connection refused); check that `ssh ssh://a:23` works"
    )
    assert unnamed.startswith("cannot reach nameless ")
    assert closed.startswith("cannot reach closed at c port 23 (refused")
    assert hangs_up.startswith("cannot reach hangs-up ")
    assert "remove the ProxyJump loop" in loop
    assert "-oproxycommand=id" in option.lower()
    assert "a; touch hacked" in shell
    assert not list(testbed.folder.rglob("hacked"))


def test_a_silent_host_is_given_up(testbed):
    testbed.hosts["b"].filter_input("iifname eth0 drop")
    testbed.configure(alias("mute", ProxyCommand="sleep 600"))
    for line in answers(testbed, "b", "mute", settings="timeout = 3"):
        assert "(no answer in 3 s)" in line
    assert "sleep" not in [name for _, name, _ in testbed.controller.processes()]


def test_a_python_or_folder_that_does_not_fit_is_named(testbed):
    a = testbed.hosts["a"]
    # Stands in for a Python of another version, which the machine need not have.
    (a.home / "sitecustomize.py").write_text(
        "import sysconfig; sysconfig.get_config_vars()['EXT_SUFFIX'] = '.cpython-39-other.so'"
    )
    (a.home / "other").write_text(f'#!/bin/sh\nPYTHONPATH=$HOME exec {PYTHON} "$@"')
    (a.home / "other").chmod(0o755)
    file = testbed.hosts_file(
        f'hosts = [{{name = "a", python = "~/other"}},'
        f' {{name = "b", python = "{shutil.which("false")}"}}]'
    )
    other, broken = testbed.teems(
        "fleet", "install", "--hosts", file, check=False
    ).stderr.splitlines()
    assert other.startswith("error: the Python on a is cpython-39-other and this build is for ")
    assert broken.startswith("the Python on b exited with status 1; ")
    (forbidden,) = answers(testbed, "b", settings='folder = "/run/builds"')
    assert " on b (Permission denied); set `folder` " in forbidden


def test_an_ipv6_address_takes_a_port_and_a_user(testbed):
    testbed.configure("Host ::1\n  ProxyJump a\n" + alias("behind", ProxyJump="[::1]:2222"))
    testbed.know(f"[::1]:2222,a {testbed.host_key('a')}")
    *accepted, closed = answers(testbed, "[::1]:2222", "tester@[::1]:2222", "behind", "[::1]:23")
    assert [LOGGED_IN in line for line in accepted] == [True] * 3, accepted
    assert closed.endswith("check that `ssh -p 23 ::1` works")


def test_a_key_that_is_known_without_the_port_is_accepted_as_by_ssh(testbed):
    a, b = testbed.host_key("a"), testbed.host_key("b")
    address = testbed.hosts["a"].address
    testbed.know(f"a {a}", f"b {a}", f"[{address}]:2222 {b}", f"{address} {a}")
    names = ("a:2222", "b:2222", f"{address}:2222")
    accepted, unknown, changed = answers(testbed, *names)
    assert LOGGED_IN in accepted
    assert "is unknown" in unknown
    assert "has changed" in changed
    ssh = ("ssh", "-oBatchMode=yes", "-oUpdateHostKeys=no", "-oHostKeyAlgorithms=ssh-ed25519")
    logins = [testbed.controller.run(*ssh, f"ssh://{name}", "true", check=False) for name in names]
    assert [login.returncode for login in logins] == [0, 255, 255]


def test_revoked_host_keys_are_refused_from_a_list_and_from_a_krl(testbed):
    listed, krl = testbed.hosts["a"].folder / "host_key.pub", testbed.ssh / "krl"
    testbed.controller.run("ssh-keygen", "-k", "-f", krl, listed)
    testbed.configure(
        alias("listed", RevokedHostKeys=listed)
        + alias("in-krl", RevokedHostKeys=krl)
        + alias("other", HostName="b", RevokedHostKeys=krl)
    )
    *revoked, other = answers(testbed, "listed", "in-krl", "other")
    assert ["is revoked in" in line for line in revoked] == [True, True], revoked
    assert LOGGED_IN in other


def test_the_address_family_and_the_source_address_are_the_configured_ones(testbed):
    testbed.configure(
        alias("only-ipv6", AddressFamily="inet6")
        + alias("elsewhere", BindAddress=testbed.hosts["b"].address)
        + alias("bound", BindAddress=testbed.controller.address)
    )
    *refused, bound = answers(testbed, "only-ipv6", "elsewhere", "bound")
    assert [line.startswith("cannot reach") for line in refused] == [True, True], refused
    assert LOGGED_IN in bound


def test_a_locked_key_without_its_public_file_is_found_in_the_agent(testbed):
    key, socket = testbed.ssh / "id_ed25519", testbed.folder / "second-agent"
    env = {"SSH_AUTH_SOCK": str(socket)}
    testbed.controller.serve("ssh-agent", "-D", "-a", socket)
    wait_until(socket.exists)
    testbed.controller.run("ssh-add", key, env=env)
    testbed.controller.run("ssh-keygen", "-p", "-a", 1, "-N", "a passphrase", "-f", key)
    testbed.configure("IdentitiesOnly yes\n")
    assert LOGGED_IN in answers(testbed, "a", env=env)[0]
