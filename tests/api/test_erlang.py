"""examples/erlang, as the middle server of three, so that it both dials and is dialled."""

import asyncio
import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from pyteems import Params
from pyteems._formats.wire import Kind
from tests.fleet.loopback_fleet import LoopbackFleet, frame

pytestmark = pytest.mark.skipif(not shutil.which("erlc"), reason="Erlang is not installed")

EXAMPLE = Path(__file__).parents[2] / "examples/erlang"
CONFIG = (EXAMPLE / "server.config").read_text()
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@pytest.fixture(scope="module")
def built(installed, tmp_path_factory):
    out = tmp_path_factory.mktemp("erlang")
    (description,) = installed.rglob("teems.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    command = ["make", "-C", EXAMPLE, f"OUT={out}", "CFLAGS=-Wall -Wextra -Werror"]
    subprocess.run(command, env=environment, check=True)
    return out


@pytest.fixture
def erlang(built, tmp_path):
    @contextmanager
    def start(config):
        (tmp_path / "server.config").write_text(config)
        command = ["erl", "-noshell", "-pa", built, "-run", "teems_main", "main", "server.config"]
        with subprocess.Popen(command, cwd=tmp_path, text=True, **PIPES) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


def fleet_around(process, params):
    address, port, key = process.stdout.readline().split()
    fleet = LoopbackFleet(params, None, elsewhere={1: ((address, int(port)), bytes.fromhex(key))})
    for (host, port), key in zip(fleet.addresses, fleet.keys, strict=True):
        print(host, port, key.hex(), file=process.stdin, flush=True)
    return closing(fleet)


async def is_turned_away(fleet, data):
    reader, writer = await fleet.connect(1)
    writer.write(data)
    return await reader.read() == b""


def test_mail_crosses_between_servers_in_erlang_and_in_python(erlang):
    async def scenario(process):
        with fleet_around(process, Params(clients=12, servers=3)) as fleet:
            assert await is_turned_away(fleet, frame(Kind.peer_handshake, bytes(48), server=2))
            await fleet.link_up()
            for kind in (Kind.peer_handshake, Kind.handshake, Kind.bundles):
                assert await is_turned_away(fleet, frame(kind, bytes(48), server=2))
            users = [await fleet.joined(client) for client in range(6)]
            for step in (0, 1, 2, 3):
                for user in users:
                    user.send(users[(user.client + step) % 6], b"from %d." % user.client)
                for server in fleet.servers:
                    await server.wait_until(lambda s=server: s.enclave.progress().bundles == 2)
                await fleet.epoch()
                for user in users:
                    mailbox = await user.mailbox()
                    assert b"from %d." % ((user.client - step) % 6) in mailbox
                    assert mailbox.count(b"from ") == 1
            assert process.communicate() == ("", "")

    with erlang(CONFIG + "{epoch_ms, 600000}.") as process:
        asyncio.run(asyncio.wait_for(scenario(process), 120))
    assert process.returncode == 0


def test_rounds_of_many_frames_run_on_its_clock_until_it_loses_a_peer(erlang):
    async def scenario(process):
        with fleet_around(process, Params(clients=60_000, servers=3, threads=2)) as fleet:
            await fleet.link_up()
            for _ in range(3):
                await fleet.epoch()
            assert fleet.servers[0].enclave.progress().epoch == 4
            assert fleet.servers[0].sent_to_peers_bytes > 2**24

    with erlang(CONFIG + "{clients, 60000}. {threads, 2}. {epoch_ms, 10}.") as process:
        asyncio.run(asyncio.wait_for(scenario(process), 120))
        assert process.wait() == 1
        assert process.stderr.read().startswith("error: lost its link to server")


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (CONFIG + "{msg_size, 65}.", "cannot open the enclave: msg_size"),
        (CONFIG + "{clinets, 5}.", "{clinets,5} is not a setting"),
        (CONFIG + '{door_key, "abc"}.', "64 hex digits"),
        ("{clients, 5}.", "does not set servers"),
        (CONFIG, "expected ADDRESS PORT KEY for server 0"),
    ],
    ids=["limit", "name", "key", "missing", "manifest"],
)
def test_a_bad_setting_is_named(erlang, config, cause):
    with erlang(config) as process:
        _, errors = process.communicate("nonsense\n")
    assert process.returncode == 1
    assert cause in errors
    assert errors.count("\n") == 1
