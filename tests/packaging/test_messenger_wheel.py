"""The messenger alone, in an environment that has only what its wheel asks for."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from pyteems import Client, _engines
from pyteems._engines.numbers import SHIPPED, number_of_source
from pyteems._formats.manifest import Manifest, ServerEntry
from pyteems._service.settings import DEFAULT_PARAMS
from tests.client.served import Served, syncing, wait_for

ROOT = Path(__file__).parents[2]
PURE = {".py", ".pyi", ".typed"}
# Takes away what macOS or the BSDs lack.
ANOTHER_POSIX = """
import fcntl, os, select, socket, sys, sysconfig, time
sysconfig.get_config_vars()
sys.platform = "openbsd7"
for module, names in {
    fcntl: "F_OFD_SETLK F_SETPIPE_SZ",
    os: "O_DIRECT O_PATH O_TMPFILE eventfd fdatasync getrandom memfd_create pidfd_open pipe2"
        " posix_fadvise posix_fallocate sched_getaffinity",
    select: "epoll",
    socket: "SO_PEERCRED TCP_CORK TCP_KEEPIDLE TCP_QUICKACK TCP_USER_TIMEOUT",
    time: "CLOCK_BOOTTIME",
}.items():
    for name in names.split():
        delattr(module, name)
"""


def needed_by(distribution, extras=()):
    found = {}
    for needed in map(Requirement, distribution.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ("", *extras)):
            other = metadata.distribution(needed.name)
            found |= {other.name: other} | needed_by(other, needed.extras)
    return found


class Installation:
    """Links to this environment's copies of the libraries, so that nothing is downloaded."""

    def __init__(self, wheel, folder, extras=()):
        venv.create(folder, symlinks=True)
        self.folder = folder
        site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
        (own,) = metadata.distributions(path=[str(site)])
        self.distributions = [own, *needed_by(own, extras).values()]
        for other in self.distributions[1:]:
            for top in {file.parts[0] for file in other.files} - {"..", "__pycache__"}:
                (site / top).symlink_to(other.locate_file(top))
        (site / "sitecustomize.py").write_text(ANOTHER_POSIX)

    def python(self, *arguments, **environment):
        command = [self.folder / "bin/python", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert "sitecustomize" not in done.stderr
        return done

    def teems(self, *arguments, **environment):
        done = self.python("-m", "pyteems", *arguments, **environment)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for folder in ("messenger", "pyteems"):
        unneeded = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / folder, project / folder, symlinks=True, ignore=unneeded)
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, project)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"]
    subprocess.run(build, cwd=project / "messenger", env={}, check=True)
    (built,) = (project / "messenger/dist").iterdir()
    return built


@pytest.fixture(scope="module")
def light(wheel, tmp_path_factory):
    return Installation(wheel, tmp_path_factory.mktemp("light"))


@pytest.fixture(scope="module")
def with_bridge(wheel, tmp_path_factory):
    return Installation(wheel, tmp_path_factory.mktemp("bridge"), ["bridge"])


def test_the_wheel_is_pure_python_and_small_with_all_that_it_needs(wheel, with_bridge):
    assert wheel.name.endswith("-py3-none-any.whl")
    own = with_bridge.distributions[0]
    assert {file.suffix for file in own.files if file.parts[0] == "pyteems"} == PURE
    assert own.entry_points["teems"].value == "pyteems._cli:main"
    files = [file for each in with_bridge.distributions for file in each.files]
    # Each source file counts twice, for the bytecode that pip writes.
    weights = {".py": 2, ".pyc": 0}
    assert sum(weights.get(file.suffix, 1) * (file.size or 0) for file in files) < 100e6


def test_it_enrols_and_exchanges_letters_with_the_whole_package(light, tmp_path):
    def user(command, *arguments):
        return light.teems("user", command, "--home", tmp_path / "alice", *arguments).strip()

    with Served(tmp_path / "fleet", clients=8, epoch_ms=40, engine="scatter") as fleet:
        options = ["--manifest", fleet.manifest, "--insecure-no-attestation"]
        create = [sys.executable, "-m", "pyteems", "user", "create", "--home", tmp_path / "bob"]
        subprocess.run([*create, *options], check=True)
        with Client(tmp_path / "bob") as bob, syncing(tmp_path / "bob"):
            bob.add("alice", user("create", *options))
            bob.send("alice", "Hello, Alice")
            user("add", "bob", bob.address)
            user("send", "bob", "Hello, Bob")

            def exchanged():
                user("sync", "--epochs", "10")
                return bob.inbox() and json.loads(user("inbox", "--json"))

            assert wait_for(exchanged, "both letters")[0]["text"] == "Hello, Alice"
            assert bob.inbox()[0].text == "Hello, Bob"


def test_it_publishes_and_subscribes_with_a_filter(light, tmp_path):
    keys = json.loads(light.teems("topic", "new", "--field", "price:int", "--json"))
    home, events = ["--home", tmp_path / "alice"], ['{"price": 30}', '{"price": 10}']
    options = {"clients": 2, "servers": 1, "epoch_ms": 40, "filter_depth": 4}
    with Served(tmp_path / "fleet", "--board", **options) as fleet:
        light.teems(
            "user", "create", *home, "--manifest", fleet.manifest, "--insecure-no-attestation"
        )
        light.teems("topic", "publish", *home, "--no-wait", keys["posting_key"], *events)
        filtered = [keys["reading_key"], "--where", "price < 20", "--count", "1"]
        assert light.teems("topic", "subscribe", *home, *filtered).strip() == events[1]


def test_all_that_it_lists_loads(with_bridge):
    program = """
from pyteems import *
import click, pyteems._bridge.bridge, pyteems._client.chat
from pyteems._cli import main
context = click.Context(main)
print(Client.__name__, *(n for n in main.list_commands(context) if main.get_command(context, n)))
"""
    done = with_bridge.python("-c", program)
    assert {"Client", "bridge", "topic", "user"} <= set(done.stdout.split()), done.stderr
    assert "serve" not in done.stdout


def test_the_rest_says_what_to_install(light):
    done = light.python("-m", "pyteems", "serve", "--dir", "fleet")
    assert done.returncode == 1
    assert done.stderr.startswith("error: `teems serve` needs the compiled core")
    assert "`pip install .`" in done.stderr
    assert '"./messenger[bridge]"' in light.python("-m", "pyteems", "bridge", "xmpp").stderr
    assert "For researchers" not in light.teems("--help")
    for line in ("from pyteems import Simulation", "import pyteems.oblivious"):
        assert "needs the compiled core" in light.python("-c", line).stderr.splitlines()[-1]


def test_it_numbers_the_shipped_engines_as_the_core_does():
    ours = [each for each in _engines.engines() if not each.sha256]
    assert [(each.name, each.number, each.oblivious) for each in ours] == list(SHIPPED)


def test_it_reads_a_manifest_with_an_operators_engine_but_none_that_hides_nothing(light, tmp_path):
    def encoded(engine):
        params = replace(DEFAULT_PARAMS, servers=1, engine=engine)
        manifest = Manifest(params, (ServerEntry("localhost", 1, bytes(32)),))
        program = (
            "import sys; from pyteems._formats import manifest, params\n"
            "print(params.encode(manifest.Manifest.loads(sys.argv[1]).params).hex())"
        )
        return light.python("-c", program, manifest.dumps())

    number = number_of_source("ab" * 32).to_bytes(4, "little")
    assert bytes.fromhex(encoded(f"mine.cpp@{'ab' * 32}").stdout)[40:44] == number
    assert "hides nothing" in encoded("insecure-relay").stderr
