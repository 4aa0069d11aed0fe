"""The role of a server in an experiment: epochs between the controller's barriers, measured."""

import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

from pyteems import _core
from pyteems._backend import crypto_of, size_class_name
from pyteems._errors import TeemsError
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._fleet.server_start import ServerStart, round_status
from pyteems._formats.params import Params
from pyteems._formats.schedule import STEPS, rounds_of, steps_of
from pyteems._host.board_log import BoardLog
from pyteems._host.database import Database
from pyteems._host.frontend import files_needed, most_clients
from pyteems._host.server import Server


class _Meter:
    """Divides the process's CPU time among the steps and rounds of a cycle."""

    def __init__(self, enclave: _core.Enclave, params: Params) -> None:
        self._enclave = enclave
        self._step_names = steps_of(params)
        rounds = rounds_of(params)
        uses = Counter(["release", "commit", *(each.name for each in rounds)])
        self._round_names = {
            number: name if uses[name] == 1 else f"{name}.{number}" for name, _, number in rounds
        }
        if params.servers > 1:
            self._round_names[_core.Stage.commit.value] = "commit"
        self.precomputes = "precompute" in self._step_names

    def start(self) -> None:
        self.steps = dict.fromkeys((*STEPS, *self._step_names), 0.0)
        self.path: dict[str, float] = {}
        self._since_barrier = 0.0
        self._cpu, self._hidden = time.process_time(), self._enclave.hidden_cpu_seconds()

    def lap(self, step: str) -> float:
        """Returns the part of the time that lay on the critical path."""
        cpu, hidden = time.process_time(), self._enclave.hidden_cpu_seconds()
        spent, overlapped = cpu - self._cpu, hidden - self._hidden
        self.steps[step] = self.steps.get(step, 0.0) + spent
        self._cpu, self._hidden = cpu, hidden
        return max(0.0, spent - overlapped)

    def lap_work(self) -> None:
        """After a call of `work`, and the round that it began, if any."""
        progress = self._enclave.progress()
        self._since_barrier += self.lap(self._step_names[progress.step])
        if progress.round in self._round_names:
            self.path[self._round_names[progress.round]] = self._since_barrier
            self._since_barrier = 0.0

    def lap_save(self) -> None:
        self._since_barrier += self.lap("save")

    def lap_release(self) -> None:
        self.path["release"] = self._since_barrier + self.lap("release")


async def run(controller: Controller, settings: Message) -> None:
    start = ServerStart.from_message(settings["start"])
    if settings["links"] > most_clients(start.params.servers):
        raise TeemsError(
            f"its {settings['links']} connections need `ulimit -Hn` to be at least"
            f" {files_needed(start.params.servers, settings['links'])}; raise that, or add servers"
        )
    database = _scratch_database(start.params) if start.params.backlog else None
    board = None
    if settings["needs_scratch"]:
        board = BoardLog(Path(settings["scratch"], "board"), start.params, start.number)
        board.resume()
    listener = start.listen()
    address = listener.getsockname()[:2]
    enclave = start.open_enclave()
    log(f"listening on {address[0]} port {address[1]}, with the {start.backend} backend")
    controller.tell(
        "listening",
        address=address,
        key=enclave.report()[0].hex(),
        simd=_core.simd(),
        crypto=crypto_of(start.backend),
        size_class=size_class_name(start.params, start.backend),
    )

    def watch(server: Server) -> None:
        controller.status = lambda: round_status(server)
        if database:
            server.frontend.on_attached = database.send_waiting_mail

    server = await start.link(controller, enclave, listener, watch)
    meter, has_tally = _Meter(enclave, start.params), start.params.tally is not None
    while True:
        record = await _cycle(controller, server, meter, database, board, start.number)
        controller.tell(
            "measured", record=record, release=enclave.tally().hex() if has_tally else ""
        )


def _scratch_database(params: Params) -> Database:
    """It keeps its files open, so their folder can go at once, and no kill leaves it behind."""
    with tempfile.TemporaryDirectory(prefix="teems-database-") as folder:
        database = Database(Path(folder, "server.sqlite"), params, create=True)
        database.resume_after(0, b"")
    return database


async def _cycle(
    controller: Controller,
    server: Server,
    meter: _Meter,
    database: Database | None,
    board: BoardLog | None,
    number: int,
) -> Message:
    enclave, sent_before = server.enclave, server.sent_to_peers_bytes
    meter.start()
    ecalls_before = enclave.ecalls()
    bundles = (await controller.order())["bundles"][number]
    await server.wait_until(lambda: enclave.progress().bundles == bundles)
    controller.tell("ingested")
    # The epoch starts when the order reaches the host, however long this process awaits a core.
    closed_at = (await controller.order())["arrived"]
    meter.lap("ingest")

    server.close_batch()
    await server.advance(meter.lap_work)
    meter.lap_work()
    if board:
        board.save_epoch(enclave)
    if database:
        if damage := database.save_epoch(enclave):
            raise TeemsError(damage[0])
        meter.lap_save()
        await server.advance(meter.lap_work)
    server.release()
    await server.wait_until(server.released)
    epoch_seconds = time.monotonic() - closed_at
    meter.lap_release()
    controller.tell("released")

    await controller.order()
    if board:
        board.checkpoint_some(enclave)
        meter.lap("save")
    started = time.monotonic()
    await server.advance()
    precompute_seconds = time.monotonic() - started
    meter.lap("precompute")
    return {
        "epoch": epoch_seconds,
        "wn": precompute_seconds if meter.precomputes else 0.0,
        "bytes": server.sent_to_peers_bytes - sent_before,
        "cpu": sum(meter.steps.values()),
        "peak_rss_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "ecalls": enclave.ecalls() - ecalls_before,
        "steps": meter.steps,
        "path": meter.path,
    }
