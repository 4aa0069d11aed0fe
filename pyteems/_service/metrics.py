"""The Prometheus endpoint. It shows the status, which holds only public values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from pyteems._errors import InputError
from pyteems._host.sockets import reason

_PER_SERVER = {
    "enrolled": "Clients that hold an id",
    "connected": "Clients that are online",
    "bundles": "Bundles included in the last epoch",
    "store_bytes": "Size of the store",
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


@contextmanager
def serving_metrics(
    address: str, port: int, status: Callable[[], dict[str, Any]]
) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    try:
        server, _ = start_http_server(port, address, registry)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot serve metrics on {address} port {port}: {reason(error)};"
            " choose others with --metrics-address and --metrics-port"
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
