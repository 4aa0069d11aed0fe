"""The role of a server in the service: it releases an epoch only once all have stored it."""

import asyncio
import os
import time
from base64 import b64decode
from pathlib import Path

from pyteems import _core
from pyteems._backend import open_enclave
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._formats.params import Params
from pyteems._host.link import Link
from pyteems._host.server import Server
from pyteems._host.sockets import listen
from pyteems._service.database import Database
from pyteems._service.evidence import send_evidence


async def run(controller: Controller, settings: Message) -> None:
    params, number, backend = Params(**settings["params"]), settings["server"], settings["backend"]
    database = Database(Path(settings["database"]).expanduser(), params, create=settings["create"])
    listener = listen(settings["address"], range(*settings["ports"]))
    controller.tell("stored", epoch=database.last_epoch(), address=listener.getsockname()[:2])

    epoch = (await controller.order())["epoch"]
    enclave = open_enclave(
        params,
        number,
        bytes.fromhex(settings["door_key"]),
        backend=backend,
        open_door=settings["open_door"],
        state=database.sealed_state(epoch),
        image=b64decode(settings["image"]),
    )
    controller.tell("opened", key=enclave.report()[0].hex())
    if settings["attest"]:
        await send_evidence(controller, enclave, backend)

    fleet = await controller.order()
    enclave.pin(bytes.fromhex(fleet["keys"]))
    server = Server(enclave, params, number, listener)

    def send_waiting_mail(link: Link, first: int, count: int) -> None:
        for client in range(first, first + count * params.servers, params.servers):
            link.send(database.waiting(client))

    server.frontend.on_attached = send_waiting_mail
    controller.status = lambda: _status(server)
    # Before any client is served, so that none is sent mail of an epoch that will run again.
    database.forget_after(epoch)
    await server.link_up(fleet["addresses"])
    await server.advance()
    log(f"resumed after epoch {epoch}, with the {backend} backend")
    controller.tell("linked")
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
    progress = server.enclave.progress()
    if progress.stage is _core.Stage.ingest:
        return time.monotonic_ns(), None
    return server.events, f"server-{progress.first_awaited}" if progress.awaited else None
