"""What an experiment is, and what it needs."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from pyteems import _core
from pyteems._backend import BACKENDS, enclave_bytes
from pyteems._errors import InputError
from pyteems._formats.network import Network
from pyteems._formats.params import Params, encode, on_channel, plan_of, whole_number
from pyteems._host.emulation import held_bytes

WARM_UP_EPOCHS = 1
_MAX_EPOCHS = 100_000
_FIRST_FIELDS = ("params", "channel", "epochs", "traffic", "seed", "backend")
# Beside the enclaves and the swarm's own arrays: interpreters, buffers and sockets.
_HOST_BYTES = 64 * 2**20
_SERVER_BYTES = 16 * 2**20
_PEER_BYTES = 128 * 2**10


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

    def __post_init__(self) -> None:
        object.__setattr__(self, "epochs", whole_number("epochs", self.epochs, 1, _MAX_EPOCHS))
        object.__setattr__(self, "seed", whole_number("seed", self.seed, 0, 2**64 - 1))
        for name, choices in (("traffic", _core.TRAFFIC), ("backend", BACKENDS)):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        if self.effective.backlog:
            raise InputError("an experiment stores no mail, so backlog must be 0")
        if network := self.emulated:
            for name, value in asdict(network).items():
                object.__setattr__(self, name, value)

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
        of_params = [field.name for field in fields(Params)]
        of_run = [field.name for field in fields(cls) if field.name != "params"]
        for name in values:
            if name not in of_params + of_run:
                known = ", ".join(of_params + of_run)
                raise InputError(f"there is no parameter {name!r}; there are {known}")
        for name in ("clients", "servers"):
            if name not in values:
                raise InputError(f"{name} must be given")
        params = Params(**{name: values.pop(name) for name in of_params if name in values})
        return cls(params, **values)


def flat(spec: RunSpec) -> dict[str, Any]:
    """The arguments that `RunSpec.from_flat` would take."""
    values = asdict(spec)
    return {**values.pop("params"), **values}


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


def host_bytes(spec: RunSpec, servers: int) -> int:
    """The memory of a host with this many of the servers, and their clients."""
    params = spec.effective
    plan = plan_of(params)
    server = enclave_bytes(params, spec.backend) + _SERVER_BYTES + params.servers * _PEER_BYTES
    if network := spec.emulated:
        server += min(held_bytes(network), enclave_bytes(params, "native"))
    mailboxes = plan.mailbox_stream_bytes(plan.max_clients)
    swarm = _core.swarm_bytes(encode(params), servers, WARM_UP_EPOCHS + spec.epochs)
    return _HOST_BYTES + swarm + servers * (server + mailboxes)
