"""What an experiment is, and what it needs."""

import math
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any

from pyteems import _core
from pyteems._backend import BACKENDS, enclave_bytes
from pyteems._errors import InputError
from pyteems._fleet.channel_settings import CHANNEL_SETTINGS, check_channel, params_on, settings_in
from pyteems._formats.network import Network
from pyteems._formats.params import (
    CHANNELS,
    Params,
    clients_on,
    encode,
    is_paced,
    on_channel,
    params_to_table,
    plan_of,
    real_number,
    whole_number,
)
from pyteems._host.emulation import held_bytes
from pyteems._host.frontend import MOST_LINKS
from pyteems._host.stored_mail import fold_interval

WARM_UP_EPOCHS = 1
SOCKETS = ("shared", "per-client")
# The board's names for two of the patterns.
_SAME_TRAFFIC = {"pairs": "uniform", "one-topic": "hotspot"}
TRAFFIC = (*_core.TRAFFIC, *_SAME_TRAFFIC)
_MAX_EPOCHS = 100_000
_MAX_EPOCH_MS = 3_600_000
_SHARED_LINKS = 64  # To each home, if clients come and go.
_FIRST_FIELDS = ("params", "channel", "epochs", "traffic", "seed", "backend")
# Beside the enclaves and the swarm's own arrays: interpreters, buffers and sockets.
_HOST_BYTES = 64 * 2**20
_SERVER_BYTES = 16 * 2**20
_PEER_BYTES = 128 * 2**10
_LINK_BYTES = 16 * 2**10
_DATABASE_BYTES = 24 * 2**20


@dataclass(frozen=True)
class RunSpec:
    """One experiment. `params` is as given, before `channel` is applied."""

    params: Params
    channel: str = "both"
    epochs: int = 3
    traffic: str = "uniform"
    seed: int = 0
    backend: str = "native"
    # Any of these, even at 0, makes the network an emulated one.
    rtt_ms: float | None = None
    link_gbps: float | None = None
    client_rtt_ms: float | None = None
    epoch_ms: int = 0  # 0 for one epoch right after another.
    load: float | None = None  # None fills every slot.
    online: float = 1.0
    session_epochs: int = 10
    sockets: str = "shared"

    def __post_init__(self) -> None:
        traffic = _one_of("traffic", self.traffic, TRAFFIC)
        checked = {
            "channel": _one_of("channel", self.channel, CHANNELS),
            "epochs": whole_number("epochs", self.epochs, 1, _MAX_EPOCHS),
            "traffic": _SAME_TRAFFIC.get(traffic, traffic),
            "seed": whole_number("seed", self.seed, 0, 2**64 - 1),
            "backend": _one_of("backend", self.backend, BACKENDS),
            **(asdict(self.emulated) if self.emulated else {}),
            "epoch_ms": whole_number("epoch_ms", self.epoch_ms, 0, _MAX_EPOCH_MS),
            "load": _load(self.load),
            "online": real_number("online, a share of the clients,", self.online, 0.001, 1),
            "session_epochs": whole_number("session_epochs", self.session_epochs, 1, _MAX_EPOCHS),
            "sockets": _one_of("sockets", self.sockets, SOCKETS),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        check_channel(self.channel, self.params)
        if (tally := self.params.tally) and tally.window > self.epochs:
            raise InputError(
                f"a window of {tally.window} epochs needs at least as many measured ones, not"
                f" {self.epochs}"
            )
        if self.sockets == "per-client" and clients_on(self.params, 0) > MOST_LINKS:
            raise InputError(
                f"a server holds at most {MOST_LINKS} connections; add servers, or let the"
                " clients share their sockets"
            )

    @property
    def link_clients(self) -> int:
        """The most that share one connection, and so come and go together."""
        if self.sockets == "per-client":
            return 1
        return math.ceil(clients_on(self.params, 0) / (_SHARED_LINKS if self.online < 1 else 1))

    @property
    def workload(self) -> dict[str, Any]:
        """The arguments of `_core.Workload`."""
        names = ("traffic", "seed", "online", "session_epochs", "link_clients")
        given = {name: getattr(self, name) for name in names}
        return given | {"epochs": WARM_UP_EPOCHS + self.epochs, "load": self.load or 0}

    @property
    def emulated(self) -> Network | None:
        values = {field.name: getattr(self, field.name) for field in fields(Network)}
        given = {name: value for name, value in values.items() if value is not None}
        return Network(**given) if given else None

    @property
    def effective(self) -> Params:
        """The parameters that the fleet runs with."""
        return on_channel(self.params, self.channel)

    @classmethod
    def from_flat(cls, **values: Any) -> "RunSpec":
        """Takes the fields of Params and of this class side by side, as `teems run` does."""
        of_params = [*dict.fromkeys([field.name for field in fields(Params)]) | CHANNEL_SETTINGS]
        of_run = [field.name for field in fields(cls) if field.name != "params"]
        for name in values:
            if name not in of_params + of_run:
                known = ", ".join(of_params + of_run)
                raise InputError(f"there is no parameter {name!r}; there are {known}")
        for name in ("clients", "servers"):
            if name not in values:
                raise InputError(f"{name} must be given")
        given = {name: values.pop(name) for name in of_params if name in values}
        return cls(params_on(values.get("channel", cls.channel), given), **values)


def _one_of(name: str, value: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return str(value)


def _load(value: float | None) -> float | None:
    if value is None:
        return None
    if load := real_number("load", value, 0, 1e6):
        return load
    raise InputError(
        "load must be at least 0.000001; leave it out to fill every slot, or take the traffic idle"
    )


def flat(spec: RunSpec) -> dict[str, Any]:
    """The arguments that `RunSpec.from_flat` would take."""
    values = {field.name: getattr(spec, field.name) for field in fields(spec)}
    params = values.pop("params")
    return {**params_to_table(replace(params, tally=None)), **settings_in(params), **values}


def identity(spec: RunSpec) -> dict[str, Any]:
    """Leaves out later fields at their defaults, so that a launch of 0.1.0 keeps its name."""
    later = (field for field in fields(RunSpec) if field.name not in _FIRST_FIELDS)
    unused = {field.name for field in later if getattr(spec, field.name) == field.default}
    return {name: value for name, value in flat(spec).items() if name not in unused}


@dataclass(frozen=True)
class Needs:
    """What a whole fleet takes."""

    cores: int  # For every server thread to have its own.
    ram_bytes: int
    enclave_bytes: int


def needs(spec: RunSpec) -> Needs:
    """What the experiment takes on one host, its simulated clients included."""
    params = spec.effective
    return Needs(
        cores=params.servers * params.threads,
        ram_bytes=host_bytes(spec, params.servers),
        enclave_bytes=params.servers * enclave_bytes(params, spec.backend),
    )


def server_bytes(params: Params, backend: str, links: int) -> int:
    """The memory of one server with this many connections to clients."""
    database = _DATABASE_BYTES + 2 * plan_of(params).state_bytes if params.backlog else 0
    sockets = params.servers * _PEER_BYTES + links * _LINK_BYTES
    return enclave_bytes(params, backend) + _SERVER_BYTES + sockets + database


def host_bytes(spec: RunSpec, servers: int) -> int:
    """The memory of a host with this many of the servers, and their clients."""
    params = spec.effective
    plan = plan_of(params)
    links = math.ceil(plan.max_clients / spec.link_clients)
    server = server_bytes(params, spec.backend, links)
    if network := spec.emulated:
        server += min(held_bytes(network), enclave_bytes(params, "native"))
    # All its stored mail may be on the way out at the end.
    if params.backlog and spec.online < 1 and not is_paced(params):
        parcels = min(spec.epochs + 1, 2 * fold_interval(params))
        server += plan.max_clients * (plan.folded_bytes + parcels * plan.parcel_bytes)
    server += links * plan.mailbox_stream_bytes(spec.link_clients)
    swarm_bytes = partial(
        _core.swarm_bytes, encode(params), workload=_core.Workload(**spec.workload)
    )
    if spec.sockets == "per-client":  # Each home's clients have a process of their own.
        return _HOST_BYTES + servers * (server + _SERVER_BYTES + swarm_bytes(1))
    return _HOST_BYTES + swarm_bytes(servers) + servers * server
