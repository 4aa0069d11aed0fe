"""The role of one host's simulated clients."""

import asyncio
import base64
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._fleet.server_start import params_from_message
from pyteems._formats.params import Params, clients_on, encode, plan_of
from pyteems._host.errors import LinkLostError
from pyteems._host.reactor import CHUNK_BYTES
from pyteems._host.sockets import set_buffers, wide_buffer_bytes
from pyteems._machine import physical_cores

_COUNTS = ("sent", "delivered", "dropped", "missing", "wrong")


class _HomeLink:
    """The one connection to a home server. It blocks, so its methods run on other threads."""

    def __init__(self, swarm: _core.Swarm, params: Params, home: Message) -> None:
        self._swarm, self._server = swarm, home["server"]
        self._address = tuple(home["address"])
        plan = plan_of(params)
        self._scratch_bytes = CHUNK_BYTES + plan.max_frame_bytes
        self._mailboxes = bytearray(plan.mailbox_stream_bytes(clients_on(params, self._server)))

    def join(self) -> None:
        scratch, unread = memoryview(bytearray(self._scratch_bytes)), bytearray()
        with self._link():
            self._socket = socket.create_connection(self._address)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            set_buffers(self._socket, wide_buffer_bytes())
            while not self._swarm.joined(self._server):
                self._send(scratch)
                unread += scratch[: self._receive(scratch, 0)]
                del unread[: self._swarm.feed(self._server, unread)]

    def upload(self) -> None:
        with self._link():
            self._send(memoryview(bytearray(self._scratch_bytes)))

    def download(self) -> None:
        """Only stores the mailboxes, to leave the cores to the servers while they are timed."""
        rest = memoryview(self._mailboxes)
        with self._link():
            while rest:
                rest = rest[self._receive(rest, socket.MSG_WAITALL) :]

    def check(self) -> None:
        used = self._swarm.feed(self._server, self._mailboxes)
        if used != len(self._mailboxes) or not self._swarm.finished(self._server):
            raise TeemsError(f"server {self._server} sent something other than its mailboxes")

    def _send(self, scratch: memoryview) -> None:
        while size := self._swarm.drain(self._server, scratch):
            self._socket.sendall(scratch[:size])

    def _receive(self, into: memoryview, flags: int) -> int:
        if size := self._socket.recv_into(into, 0, flags):
            return size
        raise ConnectionError("closed by the other end")

    @contextmanager
    def _link(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise LinkLostError(f"lost its link to server {self._server}: {reason}") from None


async def run(controller: Controller, settings: Message) -> None:
    params = params_from_message(settings["params"])
    invitations = {home["server"]: bytes.fromhex(home["invitation"]) for home in settings["homes"]}
    swarm = _core.Swarm(
        encode(params),
        bytes.fromhex(settings["keys"]),
        invitations,
        settings["traffic"],
        settings["seed"],
        settings["epochs"],
    )
    homes = [_HomeLink(swarm, params, home) for home in settings["homes"]]
    workers = ThreadPoolExecutor(physical_cores())
    receivers = ThreadPoolExecutor(len(homes))  # No server waits for another's reader.
    exports = {"tags": swarm.export_tags, "tokens": swarm.export_tokens}
    imports = {"tags": swarm.import_tags, "tokens": swarm.import_tokens}

    def on_each(pool: Executor, step: Callable[[_HomeLink], None]) -> asyncio.Future[list[None]]:
        return asyncio.gather(*(asyncio.wrap_future(pool.submit(step, home)) for home in homes))

    await on_each(workers, _HomeLink.join)
    controller.tell("joined", setup_epochs=swarm.setup_epochs)
    while True:
        order = await controller.order()
        match order["kind"]:
            case "export":
                export = exports[order["what"]]
                shared = {home: base64.b64encode(export(home)).decode() for home in invitations}
                controller.tell("exported", homes=shared)
            case "import":
                for home, text in order["homes"].items():
                    imports[order["what"]](int(home), base64.b64decode(text))
            case "upload":
                swarm.begin_epoch()
                await on_each(workers, _HomeLink.upload)
                downloads = on_each(receivers, _HomeLink.download)
                controller.tell("uploaded")
                await downloads
                controller.tell("received")
            case "check":
                await on_each(workers, _HomeLink.check)
                tally = swarm.tally()
                counts = {name: getattr(tally, name) for name in _COUNTS}
                log(", ".join(f"{count} {name}" for name, count in counts.items()))
                controller.tell("checked", tally=counts)
