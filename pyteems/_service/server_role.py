"""The role of a server in the service: it releases an epoch only once all have stored it."""

import asyncio
import os
import time
from pathlib import Path

from pyteems import _core
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._fleet.server_start import ServerStart, round_status
from pyteems._host.link import Link
from pyteems._host.server import Server
from pyteems._service.database import Database
from pyteems._service.evidence import send_evidence


async def run(controller: Controller, settings: Message) -> None:
    start = ServerStart.from_message(settings["start"])
    params, backend = start.params, start.backend
    database = Database(Path(settings["database"]).expanduser(), params, create=settings["create"])
    listener = start.listen()
    controller.tell("stored", epoch=database.last_epoch(), address=listener.getsockname()[:2])

    epoch = (await controller.order())["epoch"]
    enclave = start.open_enclave(database.sealed_state(epoch))
    controller.tell("opened", key=enclave.report()[0].hex())
    if settings["attest"]:
        await send_evidence(controller, enclave, backend)

    def send_waiting_mail(link: Link, first: int, count: int) -> None:
        for client in range(first, first + count * params.servers, params.servers):
            link.send(database.waiting(client))

    def prepare(server: Server) -> None:
        server.frontend.on_attached = send_waiting_mail
        controller.status = lambda: _status(server)
        database.forget_after(epoch)  # No client may be sent mail of an epoch that will run again.

    server = await start.link(controller, enclave, listener, prepare)
    log(f"resumed after epoch {epoch}, with the {backend} backend")
    while True:
        await asyncio.sleep((await controller.order())["after_seconds"])
        controller.tell("committed", **await _run_epoch(server, database))


async def _run_epoch(server: Server, database: Database) -> Message:
    enclave, started = server.enclave, time.monotonic()
    enclave.close_batch()
    await server.advance()
    database.save_epoch(enclave)
    await server.advance()
    server.release()
    await server.wait_until(server.released)
    progress = enclave.progress()
    report = {
        "epoch": progress.epoch,
        "pid": os.getpid(),
        "enrolled": progress.enrolled,
        "connected": sum(client.count for client in server.frontend.clients.values()),
        "bundles": progress.bundles,
        "store_bytes": database.size_bytes,
        "epoch_seconds": time.monotonic() - started,
    }
    await server.advance()
    return report


def _status(server: Server) -> tuple[int, str | None]:
    """Waiting for the clock is progress, however long the epoch. Clients' traffic is none."""
    if server.enclave.progress().stage is _core.Stage.ingest:
        return time.monotonic_ns(), None
    return round_status(server)
