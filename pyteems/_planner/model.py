"""The time and cost of one fleet, and the search for the smallest that keeps a period."""

from dataclasses import dataclass, replace
from typing import Any

from pyteems._errors import InputError
from pyteems._fleet.spec import server_bytes
from pyteems._formats.network import Network
from pyteems._formats.params import Params, clients_on, plan_of
from pyteems._host.frontend import MOST_LINKS
from pyteems._planner.calibration import Calibration
from pyteems._planner.work import work_of
from pyteems._service.costs import Costs
from pyteems._sgx.ladder import exact_class

MOST_SERVERS = 256
THREADS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_MONTH_HOURS = 30 * 24


@dataclass(frozen=True)
class Question:
    """`params` has the clients, and any servers and threads."""

    params: Params
    epoch_ms: int
    sockets: str
    network: Network
    core_price: float
    gb_price: float
    servers: int | None
    threads: int | None


def possible_fleets(question: Question) -> list[Params]:
    """Those within the limits of an enclave, each with one thread. Raises if there is none."""
    asked, fleets = question.params, []
    for servers in [question.servers] if question.servers else range(1, MOST_SERVERS + 1):
        params = replace(asked, servers=servers, threads=1)
        try:
            plan_of(params)
        except InputError as error:
            why = str(error)
            continue
        if question.sockets == "shared" or clients_on(params, 0) <= MOST_LINKS:
            fleets.append(params)
        why = (
            f"a server holds at most {MOST_LINKS} connections, and {asked.clients} clients need"
            f" more than {servers} can hold; plan for shared sockets"
        )
    if not fleets:
        raise InputError(f"no fleet can serve this at any period: {why}")
    return fleets


def choose(fleets: list[Params], question: Question, calibration: Calibration) -> Params:
    """The one with the fewest cores that keeps the period, or else the fastest."""
    threads = (1,) if calibration.serial_share is None else THREADS
    periods = {
        params: sum(period_parts(params, question, calibration).values())
        for fleet in fleets
        for count in ([question.threads] if question.threads else threads)
        for params in [replace(fleet, threads=count)]
    }
    # A last few percent are within the model's error, and can take many times the cores.
    enough = question.epoch_ms / 1000
    if min(periods.values()) > enough:
        enough = 1.05 * min(periods.values())
    return min(
        (params for params, seconds in periods.items() if seconds <= enough),
        key=lambda params: (params.servers * params.threads, periods[params]),
    )


def period_parts(params: Params, question: Question, calibration: Calibration) -> dict[str, float]:
    """The seconds of one cycle. None of them is taken to overlap another."""
    network, slowdown = question.network, calibration.slowdown(params.threads)
    steps = calibration.step_seconds(params)
    bits = 8 * _link_bytes(params, question)
    return {
        "ingest": steps.pop("ingest") * slowdown,
        "routing": sum(steps.values()) * slowdown,
        **calibration.host_seconds(params),
        "round trips": (_rounds(params) * network.rtt_ms / 2 + network.client_rtt_ms) / 1000,
        "transfer": bits / (network.link_gbps * 1e9) if network.link_gbps else 0.0,
    }


def figures_of(params: Params, question: Question, calibration: Calibration) -> dict[str, Any]:
    """docs/planning.md defines them. A fleet that is too slow is priced at its own pace."""
    parts = period_parts(params, question, calibration)
    shortest_ms = 1000 * sum(parts.values())
    period_ms = max(shortest_ms, question.epoch_ms)
    seconds = calibration.step_seconds(params) | calibration.host_seconds(params)
    costs, cores = Costs.of(params, period_ms), params.servers * params.threads
    traffic_price = costs.user_bytes_a_month / 1e9 * question.gb_price
    month_price = cores * _MONTH_HOURS * question.core_price + params.clients * traffic_price
    written = costs.fixed_bytes_a_day + params.clients * costs.user_bytes_a_day
    memory = plan_of(params).memory_bytes
    links = clients_on(params, 0) if question.sockets == "per-client" else 1
    return {
        "feasible": shortest_ms <= question.epoch_ms,
        "size_given": bool(question.servers or question.threads),
        "servers": params.servers,
        "threads": params.threads,
        "cores": cores,
        "shortest_epoch_ms": shortest_ms,
        "parts_ms": {part: 1000 * each for part, each in parts.items()},
        "rounds": _rounds(params),
        "cpu": params.servers * sum(seconds.values()),
        "bytes": work_of(params).peer_bytes,
        "server_connections": links,
        "server_ram_bytes": server_bytes(params, "native", links),
        "server_epc_bytes": exact_class(memory, params.threads).enclave_bytes,
        "server_gbps": 8 * _link_bytes(params, question) / period_ms / 1e6,
        "disk_bytes_per_day": written if params.backlog else 0,
        "disk_space_bytes": params.clients * costs.user_bytes_kept if params.backlog else 0,
        "client_bytes_per_month": costs.user_bytes_a_month,
        "cost_per_month": month_price,
        "cost_per_user_month": month_price / params.clients,
    }


def _rounds(params: Params) -> int:
    return work_of(params).rounds + (params.backlog > 0 and params.servers > 1)


def _link_bytes(params: Params, question: Question) -> int:
    """What a server exchanges with its peers, and with its clients in the busier direction."""
    plan = plan_of(replace(params, threads=1))
    if question.sockets == "shared":
        each = max(plan.bundle_bytes, plan.mailbox_bytes)
    else:
        each = max(plan.max_client_frame_bytes, plan.mailbox_stream_bytes(1))
    return work_of(params).peer_bytes + each * plan.max_clients
