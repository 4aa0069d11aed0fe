"""The role of a server in an experiment: epochs between the controller's barriers, measured."""

import resource
import time

from pyteems import _core
from pyteems._backend import crypto_of, open_enclave, size_class_name
from pyteems._fleet.messages import Message
from pyteems._fleet.role import Controller, log
from pyteems._formats.params import Params, clients_on
from pyteems._host.server import Server
from pyteems._host.sockets import listen

STEPS = ("ingest", "admit", "deal", "route", "store", "release", "precompute")


class _Meter:
    """Divides the process's CPU time among the steps and rounds of one cycle."""

    def __init__(self, enclave: _core.Enclave) -> None:
        self.steps = dict.fromkeys(STEPS, 0.0)
        self.path: dict[str, float] = {}
        self._enclave = enclave
        self._cpu, self._hidden = time.process_time(), enclave.hidden_cpu_seconds()

    def lap(self, step: str, on_path: str | None = None) -> None:
        cpu, hidden = time.process_time(), self._enclave.hidden_cpu_seconds()
        self.steps[step] += cpu - self._cpu
        if on_path:
            critical = max(0.0, cpu - self._cpu - (hidden - self._hidden))
            self.path[on_path] = self.path.get(on_path, 0.0) + critical
        self._cpu, self._hidden = cpu, hidden

    def lap_round(self, stage: _core.Stage) -> None:
        self.lap(stage.name if stage.name in STEPS else "admit", on_path=stage.name)


async def run(controller: Controller, settings: Message) -> None:
    params, number = Params(**settings["params"]), settings["server"]
    listener = listen(settings["address"], settings["ports"] and range(*settings["ports"]))
    address = listener.getsockname()[:2]
    door_key = bytes.fromhex(settings["door_key"])
    enclave = open_enclave(params, number, door_key, backend=settings["backend"])
    log(f"listening on {address[0]} port {address[1]}, with the {settings['backend']} backend")
    key = enclave.report()[0].hex()
    controller.tell(
        "listening",
        address=address,
        key=key,
        simd=_core.simd(),
        crypto=crypto_of(settings["backend"]),
        size_class=size_class_name(params, settings["backend"]),
    )

    fleet = await controller.order()
    enclave.pin(bytes.fromhex(fleet["keys"]))
    server = Server(enclave, params, number, listener)
    controller.status = lambda: _status(server)
    await server.link_up(fleet["addresses"])
    await server.advance()
    controller.tell("linked")
    while True:
        record = await _cycle(controller, server, params, clients_on(params, number))
        controller.tell("measured", record=record)


async def _cycle(controller: Controller, server: Server, params: Params, clients: int) -> Message:
    enclave = server.enclave
    meter, sent_before = _Meter(enclave), server.sent_to_peers_bytes
    await server.wait_until(lambda: enclave.progress().bundles == clients)
    controller.tell("ingested")
    # The epoch starts when the order reaches the host, however long this process awaits a core.
    closed_at = (await controller.order())["arrived"]
    meter.lap("ingest")

    enclave.close_batch()
    await server.advance(meter.lap_round)
    meter.lap("store", on_path="release")  # No barrier parts it from the release.
    server.release()
    await server.wait_until(server.released)
    epoch_seconds = time.monotonic() - closed_at
    meter.lap("release", on_path="release")
    controller.tell("released")

    await controller.order()
    started = time.monotonic()
    await server.advance()
    precompute_seconds = time.monotonic() - started
    meter.lap("precompute")
    return {
        "epoch": epoch_seconds,
        "wn": precompute_seconds if params.engine == "waksman" else 0.0,
        "bytes": server.sent_to_peers_bytes - sent_before,
        "cpu": sum(meter.steps.values()),
        "peak_rss_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "steps": meter.steps,
        "path": meter.path,
    }


def _status(server: Server) -> tuple[int, str | None]:
    progress = server.enclave.progress()
    return server.events, f"server-{progress.first_awaited}" if progress.awaited else None
