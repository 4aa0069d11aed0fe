"""The Prometheus endpoint. It shows the status, which holds only public values."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prometheus_client import CollectorRegistry, Metric, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from pyteems._errors import InputError
from pyteems._host.sockets import reason

_MOST_CONNECTIONS = 16
_REQUEST_SECONDS = 10
_PER_SERVER = {
    "enrolled": "Clients that hold an id",
    "connected": "Clients that are online",
    "bundles": "Bundles included in the last epoch",
    "store_bytes": "Size of the database",
    "set_aside": "Stored parcels that were found damaged or missing",
    "turned_away": "Connections refused for lack of descriptors since the server started",
    "epoch_seconds": "From the close of the last batch to its release",
}


class _StatusCollector(Collector):
    def __init__(self, status: Callable[[], dict[str, Any]]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        up = GaugeMetricFamily("teems_up", "Whether epochs are committed", labels=["backend"])
        up.add_metric([status["backend"]], status["state"] == "running")
        yield up
        yield GaugeMetricFamily("teems_epoch", "The last committed epoch", status["epoch"])
        yield GaugeMetricFamily("teems_capacity", "Ids in the fleet", status["capacity"])
        yield CounterMetricFamily("teems_restarts", "Restarts after a failure", status["restarts"])
        for name, meaning in _PER_SERVER.items():
            gauge = GaugeMetricFamily(f"teems_{name}", meaning, labels=["server"])
            for number, server in enumerate(status["servers"]):
                gauge.add_metric([str(number)], server[name])
            yield gauge


class _BoundedServer(socketserver.ThreadingTCPServer):
    """The controller needs its descriptors for a restart, so a new connection ends the oldest."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: str, port: int, registry: CollectorRegistry) -> None:
        self.address_family = socket.getaddrinfo(address, port, type=socket.SOCK_STREAM)[0][0]
        self._open: list[socket.socket] = []
        self._changed = threading.Condition()
        super().__init__((address, port), MetricsHandler.factory(registry))

    def process_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(_REQUEST_SECONDS)
        with self._changed:
            if len(self._open) == _MOST_CONNECTIONS:
                with suppress(OSError):
                    self._open[0].shutdown(socket.SHUT_RDWR)
                self._changed.wait_for(lambda: len(self._open) < _MOST_CONNECTIONS)
            self._open.append(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        with self._changed:
            request.close()
            self._open = [each for each in self._open if each is not request]
            self._changed.notify()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is not the operator's problem."""


@contextmanager
def serving_metrics(
    address: str, port: int, status: Callable[[], dict[str, Any]]
) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    try:
        server = _BoundedServer(address, port, registry)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot serve metrics on {address} port {port}: {reason(error)};"
            " choose others with --metrics-address and --metrics-port"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
