"""The role of a server in the service: it releases an epoch only once all have stored it."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._fleet.server_start import ServerStart
from pyteems._host.frontend import most_clients
from pyteems._host.link import Link
from pyteems._host.server import Server
from pyteems._service.evidence import send_evidence
from pyteems._service.recovery import Recovery
from pyteems._service.snapshots import Snapshot
from pyteems._service.storage import Storage, open_storage


async def run(controller: Controller, settings: Message) -> None:
    start, home = ServerStart.from_message(settings["start"]), Path(settings["home"]).expanduser()
    params, backend = start.params, start.backend
    storage = open_storage(home, params, start.number, create=settings["create"])
    listener = start.listen()
    recovery = Recovery(storage.states, start.open_enclave)
    stored, usable = (0, 0) if settings["create"] else recovery.newest()
    controller.tell(
        "stored",
        epoch=stored,
        usable=usable,
        address=listener.getsockname()[:2],
        most_online=most_clients(params.servers),
    )

    epoch = (await controller.order())["epoch"]
    enclave, state = recovery.open(epoch)
    storage.restore(enclave, epoch)
    controller.tell("opened", key=enclave.report()[0].hex(), damage=recovery.damage)
    if settings["attest"]:
        await send_evidence(controller, enclave, backend)

    serving = _Serving(start, storage, Snapshot(home, start.number))

    def prepare(server: Server) -> None:
        server.frontend.on_attached = serving.on_attached
        controller.status, controller.computing_is_progress = lambda: serving.status(server), False
        # No client may be sent mail of an epoch that will run again.
        storage.resume_after(epoch, state)

    server = await start.link(controller, enclave, listener, prepare)
    serving.evict(server, settings["evictions"])  # Before anyone can finish a handshake.
    log(f"resumed after epoch {epoch}, with the {backend} backend")
    while True:
        order = await controller.order()
        if order["kind"] == "close":
            controller.tell("committed", **await serving.run_epoch(server))
        elif order["kind"] == "evict":
            controller.tell("evicted", done=serving.evict(server, order["evictions"]))
        else:
            controller.tell("copied", **await serving.copy(order))


class _Serving:
    def __init__(self, start: ServerStart, storage: Storage, snapshot: Snapshot) -> None:
        self._number, self._servers = start.number, start.params.servers
        self._storage, self._snapshot = storage, snapshot
        self._attached: set[int] = set()  # Since the last report.
        self._is_copying = False
        self._window = start.params.tally.window if start.params.tally else 0

    def on_attached(self, link: Link, first: int, count: int) -> None:
        self._attached.add(first)
        self._storage.send_waiting_mail(link, first, count)

    def status(self, server: Server) -> tuple[int, str | None]:
        """Progress is a copy, or traffic with peers. Clients cannot hide a dead link."""
        if self._is_copying:
            return time.monotonic_ns(), None
        progress = server.enclave.progress()
        moved = server.sent_to_peers_bytes + server.received_from_peers_bytes
        return moved, f"server-{progress.first_awaited}" if progress.awaited else None

    async def run_epoch(self, server: Server) -> Message:
        enclave, started = server.enclave, time.monotonic()
        members = self._new_members(enclave)
        server.close_batch()
        await server.advance()
        damage = self._storage.save_epoch(enclave)
        for sentence in damage:
            log(sentence)
        await server.advance()
        server.release()
        await server.wait_until(server.released)
        stored = self._storage.after_release(enclave)
        progress = enclave.progress()
        ends_window = self._window and progress.epoch % self._window == 0
        report = {
            "epoch": progress.epoch,
            "pid": os.getpid(),
            "enrolled": progress.enrolled,
            "connected": sum(client.count for client in server.frontend.clients.values()),
            "bundles": progress.bundles,
            **stored,
            "turned_away": server.frontend.turned_away,
            "damage": damage,
            "members": members,
            "release": enclave.tally().hex() if ends_window else "",
            "epoch_seconds": time.monotonic() - started,
        }
        await server.advance()
        return report

    def evict(self, server: Server, evictions: list[tuple[int, int]]) -> bool:
        """False if the enclave is too old to know of evictions."""
        for client, count in evictions:
            if client % self._servers != self._number:
                continue
            if not (member := _member(server.enclave, client)):
                return False
            if member[0] < count:
                server.frontend.close_client(client, "it has been evicted")
                self._storage.forget(client)
                server.enclave.evict(client, count)
        return True

    async def copy(self, order: Message) -> Message:
        work: Callable[[], Message] = {
            "snapshot": lambda: self._snapshot.take(self._storage),
            "read": lambda: self._snapshot.read(order["file"], order["offset"]),
            "discard": self._snapshot.discard,
        }[order["kind"]]
        self._is_copying = True
        try:
            return await asyncio.to_thread(work)
        except (OSError, TeemsError) as error:
            return {"problem": str(error)}
        finally:
            self._is_copying = False

    def _new_members(self, enclave: _core.Enclave) -> list[tuple[int, int, str]]:
        """Each with its id, that id's evictions, and its key."""
        attached, self._attached = self._attached, set()
        found = ((client, _member(enclave, client)) for client in attached)
        return [(client, it[0], it[1].hex()) for client, it in found if it and any(it[1])]


def _member(enclave: _core.Enclave, client: int) -> tuple[int, bytes] | None:
    """None from an enclave of 0.1.0, which a fleet on SGX keeps."""
    with suppress(_core.EnclaveError):
        return enclave.member(client)
    return None
