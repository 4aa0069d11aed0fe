"""The role of a server in the service: it releases an epoch only once all have stored it."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path

from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._fleet.server_start import ServerStart
from pyteems._formats.params import has_board
from pyteems._host.board_log import BoardLog
from pyteems._host.database import Database
from pyteems._host.frontend import most_clients
from pyteems._host.server import Server
from pyteems._service.evidence import send_evidence
from pyteems._service.recovery import Recovery


async def run(controller: Controller, settings: Message) -> None:
    start = ServerStart.from_message(settings["start"])
    params, backend = start.params, start.backend
    database = Database(Path(settings["database"]).expanduser(), params, create=settings["create"])
    listener = start.listen()
    recovery = Recovery(database, start.open_enclave)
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
    board = None
    if has_board(params):
        board = BoardLog(database.path.with_suffix(".board"), params, start.number)
        board.restore(enclave, epoch)
    controller.tell("opened", key=enclave.report()[0].hex(), damage=recovery.damage)
    if settings["attest"]:
        await send_evidence(controller, enclave, backend)

    def prepare(server: Server) -> None:
        server.frontend.on_attached = database.send_waiting_mail
        controller.status, controller.computing_is_progress = partial(watch.status, server), False
        # No client may be sent mail of an epoch that will run again.
        database.resume_after(epoch, state)
        if board:
            board.resume()

    watch = _Watch()
    server = await start.link(controller, enclave, listener, prepare)
    log(f"resumed after epoch {epoch}, with the {backend} backend")
    while True:
        await watch.sleep((await controller.order())["after_seconds"])
        controller.tell("committed", **await _run_epoch(server, database, board))


async def _run_epoch(server: Server, database: Database, board: BoardLog | None) -> Message:
    enclave, started = server.enclave, time.monotonic()
    server.close_batch()
    await server.advance()
    if board:
        board.save_epoch(enclave)
    damage = database.save_epoch(enclave)
    for sentence in damage:
        log(sentence)
    await server.advance()
    server.release()
    await server.wait_until(server.released)
    if board:
        board.checkpoint_some(enclave)
    progress = enclave.progress()
    report = {
        "epoch": progress.epoch,
        "pid": os.getpid(),
        "enrolled": progress.enrolled,
        "connected": sum(client.count for client in server.frontend.clients.values()),
        "bundles": progress.bundles,
        "store_bytes": database.size_bytes + (board.size_bytes if board else 0),
        "set_aside": database.count_set_aside(),
        "turned_away": server.frontend.turned_away,
        "damage": damage,
        "epoch_seconds": time.monotonic() - started,
    }
    await server.advance()
    return report


class _Watch:
    """Progress is waiting for the clock, or traffic with peers. Clients cannot hide a dead link."""

    def __init__(self) -> None:
        self._asleep = False

    async def sleep(self, seconds: float) -> None:
        self._asleep = True
        await asyncio.sleep(seconds)
        self._asleep = False

    def status(self, server: Server) -> tuple[int, str | None]:
        if self._asleep:
            return time.monotonic_ns(), None
        progress = server.enclave.progress()
        moved = server.sent_to_peers_bytes + server.received_from_peers_bytes
        return moved, f"server-{progress.first_awaited}" if progress.awaited else None
