"""The set-up script, on a PATH that holds only imitations of a machine's tools."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/install-system-packages.sh"


@pytest.fixture
def set_up(tmp_path):
    def run(size="run", missing="nothing", **changed_tools):
        tools = {
            "apt-get": 'echo "apt-get $*"',
            "dpkg-query": f'case "$4" in {missing}) exit 1;; esac; echo installed',
            "id": "echo 0",
            "python3": "exit 0",
            "sudo": 'echo sudo; "$@"',
            "uname": "echo x86_64",
        } | {name.replace("_", "-"): body for name, body in changed_tools.items()}
        for name, body in tools.items():
            if body is not None:
                (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
                (tmp_path / name).chmod(0o755)
        for name in ("chmod", "env", "rm"):
            (tmp_path / name).symlink_to(shutil.which(name))
        env = {"PATH": str(tmp_path), "POLICY_RC_D": str(tmp_path / "policy")}
        return subprocess.run([SCRIPT, size], env=env, capture_output=True, text=True)

    return run


def test_a_run_needs_no_checking_tool(set_up):
    result = set_up("run", missing="clang-tidy")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize("user", [0, 1000])
def test_only_missing_packages_are_installed_with_sudo_unless_root(set_up, user):
    result = set_up("test", missing="cmake|clang-tidy", id=f"echo {user}")
    assert result.returncode == 0
    assert result.stdout.endswith("--no-install-recommends cmake clang-tidy\n")
    assert ("sudo" in result.stdout) == (user != 0)


@pytest.mark.parametrize(
    ("package", "unit"), [("slurmd", "slurmd"), ("erlang-base", "epmd"), ("prosody", "prosody")]
)
def test_servers_for_the_tests_are_neither_started_nor_enabled(set_up, tmp_path, package, unit):
    result = set_up(
        "test",
        missing=package,
        apt_get='case "$*" in *install*) "$POLICY_RC_D"; echo "policy $? for $*";; esac',
        systemctl='echo "$*" >>"$PATH/disabled"',
    )
    assert result.stdout.startswith("policy 101 for")
    assert result.stdout.endswith(f"--no-install-recommends {package}\n")
    disabled = (tmp_path / "disabled").read_text().split()[2::3]
    assert disabled == [f"{unit}.socket", f"{unit}.service"]
    assert not (tmp_path / "policy").exists()


def test_those_servers_are_installed_only_for_root(set_up):
    result = set_up("test", missing="slurmd|openssh-server", id="echo 1000")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_a_python_without_headers_gets_them(set_up):
    result = set_up(python3='case "$2" in *Python.h*) exit 1;; esac')
    assert result.stdout.endswith("python3-dev python3-venv\n")


def test_without_privileges_the_error_gives_the_command(set_up):
    result = set_up(missing="cmake", id="echo 1000", sudo=None)
    assert result.returncode == 1
    assert result.stderr.endswith("as root, run: apt-get install cmake\n")


def test_the_faster_crypto_is_optional(set_up):
    result = set_up(missing="libipsec-mb-dev", apt_get="exit 100")
    assert result.returncode == 0
    assert "OpenSSL alone" in result.stderr


def test_an_old_python_is_refused(set_up):
    result = set_up(missing="cmake", python3="exit 1")
    assert (result.returncode, result.stdout) == (1, "")
    assert "older than Python 3.11" in result.stderr


def test_another_system_is_told_what_it_needs(set_up):
    result = set_up(apt_get=None)
    assert result.returncode == 0
    assert "not Debian or Ubuntu" in result.stderr
    assert "libssl-dev" in result.stderr
