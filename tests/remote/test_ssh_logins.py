"""Host keys, user keys and what the SSH config says, against a real sshd."""

import json
import shlex
import shutil

import pytest
from namespaces import wait_until
from ssh_lab import PYTHON, SshLab, make_key, public_key, why_no_lab

# No host has this Python, and that is found out only after a successful login.
LOGGED_IN = "has no Python at /nowhere; install python3"


@pytest.fixture(scope="module")
def running():
    if reason := why_no_lab():
        pytest.skip(reason)
    lab = SshLab()
    yield lab
    lab.close()


@pytest.fixture
def lab(running):
    running.reset()
    return running


def answers(lab, *names, settings='python = "/nowhere"', env=None):
    """The line that each host is refused with."""
    file = lab.hosts_file(f"{settings}\nhosts = {json.dumps(names)}")
    result = lab.teems("fleet", "install", "--hosts", file, check=False, env=env)
    lines = result.stderr.removeprefix("error: ").splitlines()
    assert (result.returncode, len(lines)) == (1, len(names)), result.stderr
    return lines


def alias(name, **options):
    settings = {"HostName": "a"} | options
    return f"Host {name}\n" + "".join(f"  {key} {value}\n" for key, value in settings.items())


def test_a_changed_host_key_is_refused_until_the_advice_is_followed(lab):
    lab.configure("StrictHostKeyChecking no\n")
    lab.know(f"a {lab.host_key('b')}", f"c {lab.host_key('c')}")
    changed, unknown, behind = answers(lab, "a", "b", "c")
    listing = lab.controller.run("ssh-keygen", "-lf", lab.hosts["a"].folder / "host_key.pub")
    assert changed.startswith(f"the host key of a has changed to {listing.stdout.split()[1]}, ")
    assert unknown.startswith("the host key of b is unknown (SHA256:")
    assert behind == f"on the way to c, {changed}"

    forget, accept = changed.split("`")[1::2]
    lab.controller.run(*shlex.split(forget))
    agreeing = accept.replace("=ask", "=accept-new")
    lab.controller.run(*shlex.split(agreeing), "true")
    assert all(LOGGED_IN in line for line in answers(lab, "a", "c"))


def test_known_hosts_is_read_as_ssh_reads_it(lab):
    authority = public_key(lab.keys / "authority")
    spaced = lab.ssh / "other hosts"
    spaced.write_text(f"a {lab.host_key('a')}\n")
    lab.controller.run("ssh-keygen", "-H", "-f", spaced)
    lab.configure(
        alias("hashed", UserKnownHostsFile=f'/nothing "{spaced}"')
        + "".join(
            alias(name, HostKeyAlias=name) for name in ("wild-1", "ecdsa", "revoked", "impostor")
        )
    )
    lab.know(
        "# a comment",
        "nonsense",
        f"wild-* {lab.host_key('a')}",
        f"ecdsa {lab.host_key('a', 'ecdsa_host_key')}",
        f"revoked {lab.host_key('a')}",
        f"@revoked revoked {lab.host_key('a')}",
        f"@cert-authority b,impostor {authority}",
        f"@cert-authority a {lab.host_key('c')}",
    )
    *accepted, revoked, impostor, other_authority = answers(
        lab, "hashed", "wild-1", "ecdsa", "b", "revoked", "impostor", "a"
    )
    assert [LOGGED_IN in line for line in accepted] == [True] * 4, accepted
    assert revoked.startswith("the host key of revoked is revoked in ")
    assert impostor.startswith("the host key of impostor is unknown")
    assert other_authority.startswith("the host key of a is unknown")


def test_keys_come_from_files_certificates_and_the_agent(lab):
    ssh = lab.ssh
    (ssh / "id_ed25519").rename(ssh / "key for a")
    make_key(ssh / "stranger")
    make_key(ssh / "locked", passphrase="a passphrase")
    for name in ("certified", "in_agent"):
        make_key(ssh / name, "ecdsa")
        lab.certify(ssh / name, "-n", "tester")
    socket = lab.folder / "agent"
    lab.controller.serve("ssh-agent", "-D", "-a", socket)
    wait_until(socket.exists)
    lab.controller.run("ssh-add", ssh / "in_agent", env={"SSH_AUTH_SOCK": str(socket)})
    without_agent = {"IdentityAgent": "none"}
    lab.configure(
        alias("file", IdentityFile='"~/.ssh/key for %h"', **without_agent)
        + alias("certified", IdentityFile="~/.ssh/certified", **without_agent)
        + alias("stranger", IdentityFile="~/.ssh/stranger", IdentitiesOnly="yes")
        + alias("locked", IdentityFile="~/.ssh/locked", **without_agent)
    )
    *accepted, stranger, locked = answers(
        lab, "file", "certified", "a", "stranger", "locked", env={"SSH_AUTH_SOCK": str(socket)}
    )
    assert [LOGGED_IN in line for line in accepted] == [True] * 3, accepted
    assert stranger == (
        "stranger accepted none of your keys for tester; put one there with `ssh-copy-id stranger`"
    )
    assert locked.endswith(f"unlock your key with `ssh-add {ssh / 'locked'}`")


def test_proxy_commands_and_chains_of_jumps_are_followed(lab):
    lab.configure(
        alias("proxied", HostName="c", ProxyCommand="ssh -W %h:%p b")
        + alias("chained", HostName="c", ProxyJump="tester@a:22,b")
    )
    assert all(LOGGED_IN in line for line in answers(lab, "proxied", "chained", "tester@b:22"))


def test_a_host_that_cannot_be_reached_is_named(lab):
    lab.configure(
        alias("closed", HostName="c", Port=23, ProxyJump="a")
        + alias("hangs-up", ProxyCommand="true")
        + alias("one", HostName="b", ProxyJump="two")
        + alias("two", ProxyJump="one")
    )
    refused, unnamed, closed, hangs_up, loop, option, shell = answers(
        lab, "a:23", "nameless", "closed", "hangs-up", "one", "-oProxyCommand=id", "a; touch hacked"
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
    assert not list(lab.folder.rglob("hacked"))


def test_a_silent_host_is_given_up(lab):
    lab.hosts["b"].filter_input("iifname eth0 drop")
    lab.configure(alias("mute", ProxyCommand="sleep 600"))
    for line in answers(lab, "b", "mute", settings="timeout = 3"):
        assert "(no answer in 3 s)" in line
    assert "sleep" not in [name for _, name, _ in lab.controller.processes()]


def test_a_python_or_folder_that_does_not_fit_is_named(lab):
    a = lab.hosts["a"]
    # Stands in for a Python of another version, which the machine need not have.
    (a.home / "sitecustomize.py").write_text(
        "import sysconfig; sysconfig.get_config_vars()['EXT_SUFFIX'] = '.cpython-39-other.so'"
    )
    (a.home / "other").write_text(f'#!/bin/sh\nPYTHONPATH=$HOME exec {PYTHON} "$@"')
    (a.home / "other").chmod(0o755)
    file = lab.hosts_file(
        f'hosts = [{{name = "a", python = "~/other"}},'
        f' {{name = "b", python = "{shutil.which("false")}"}}]'
    )
    other, broken = lab.teems("fleet", "install", "--hosts", file, check=False).stderr.splitlines()
    assert other.startswith("error: the Python on a is cpython-39-other and this build is for ")
    assert broken.startswith("the Python on b exited with status 1; ")
    (forbidden,) = answers(lab, "b", settings='folder = "/run/builds"')
    assert " on b (Permission denied); set `folder` " in forbidden
