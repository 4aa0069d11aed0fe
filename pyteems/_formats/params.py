"""The public parameters of a fleet."""

import math
import numbers
import operator
import struct
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from pyteems import _engines
from pyteems._errors import InputError
from pyteems._installation import HAS_CORE

if HAS_CORE:
    from pyteems import _core

CHANNELS = ("id", "token", "both")
HEADER_BYTES = 16
_VERSION = 1
_LIMITS = {
    "clients": (1, 2**26),
    "servers": (1, 256),
    "threads": (1, 256),
    "msg_size": (64, 16384),
    "token_out": (0, 64),
    "token_in": (0, 64),
    "id_out": (0, 64),
    "id_in": (0, 64),
    "token_cycle": (1, 256),
    "backlog": (0, 64),
}
# Zeros leave a fleet, and every file about it, as if these did not exist.
BOARD_LIMITS = {
    "post_out": (0, 64),
    "post_in": (0, 64),
    "post_keep": (0, 65536),
    "follows": (0, 1024),
    "filter_depth": (0, 256),
}


def whole_number(name: str, value: int, low: int, high: int) -> int:
    """Returns the value as a plain int, numpy's included, if it lies in low … high."""
    try:
        # numpy 1 gives its booleans an index too.
        number = None if type(value).__name__ in ("bool", "bool_") else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if not low <= number <= high:
        shown = number if number.bit_length() < 256 else "a number of that size"
        raise InputError(f"{name} must be from {low} to {high}, not {shown}")
    return number


def real_number(name: str, value: object, low: float, high: float) -> float:
    """The same for fractions, rounded to the six decimals that tables of results keep."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, not {value!r}")
    number = math.inf if isinstance(value, int) and value.bit_length() > 256 else float(value)
    if not low <= number <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {number:g}")
    return round(number, 6) + 0.0  # Never -0.0.


@dataclass(frozen=True)
class Params:
    """What everyone knows about a fleet. docs/protocol.md gives the meanings and limits.

    `engine` is a name from `teems engine list`, or the path of a C++ file. A file is read at once,
    and becomes `mine.cpp@<its SHA-256>`, so that later edits do not change these parameters.
    """

    clients: int
    servers: int
    threads: int = 1
    msg_size: int = 256
    token_out: int = 1
    token_in: int = 1
    id_out: int = 1
    id_in: int = 1
    token_cycle: int = 1
    engine: str = "direct"
    backlog: int = 0
    post_out: int = 0
    post_in: int = 0
    post_keep: int = 0
    follows: int = 0
    filter_depth: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in (_LIMITS | BOARD_LIMITS).items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), low, high))
        if self.msg_size % 16:
            raise InputError(f"msg_size must be a multiple of 16, not {self.msg_size}")
        object.__setattr__(self, "engine", _engines.pin(self.engine))

    @property
    def max_body(self) -> int:
        """The bytes that one message can carry."""
        return self.msg_size - HEADER_BYTES


def encode(params: Params) -> bytes:
    """The form that enclaves read and that the manifest's hash covers. Loads the engine."""
    *numbers, backlog = (getattr(params, name) for name in _LIMITS)
    first = struct.pack("<12I", _VERSION, *numbers, _engines.number_of(params.engine), backlog)
    return first + _encode_channels(params).rstrip(b"\0")


def _encode_channels(params: Params) -> bytes:
    return struct.pack("<5I", *(getattr(params, name) for name in BOARD_LIMITS))


def check_body(params: Params, body: bytes) -> bytes:
    """Returns it if it fits in a message or a post."""
    if len(body) > params.max_body:
        raise InputError(
            f"a body of {len(body)} bytes does not fit: msg_size {params.msg_size} "
            f"leaves {params.max_body}"
        )
    return body


def has_board(params: Params) -> bool:
    return any(getattr(params, name) for name in BOARD_LIMITS)


def is_paced(params: Params) -> bool:
    """With no token or ID slots but another channel, clients choose a pace and get no parcels."""
    slots = params.token_out + params.token_in + params.id_out + params.id_in
    return not slots and any(_encode_channels(params))


def params_to_table(params: Params) -> dict[str, Any]:
    """For TOML and JSON. It leaves out the channels that are off, so older releases read it."""
    left_out = () if has_board(params) else BOARD_LIMITS
    return {name: value for name, value in asdict(params).items() if name not in left_out}


def params_from_table(table: dict[str, Any]) -> Params:
    """Reverses `params_to_table`."""
    if missing := sorted({*_LIMITS, "engine"} - table.keys()):
        raise InputError(f"the parameter {missing[0]!r} is missing")
    if unknown := sorted(table.keys() - {field.name for field in fields(Params)}):
        raise InputError(f"the parameter {unknown[0]!r} is unknown")
    return Params(**table)


def plan_of(params: Params) -> "_core.Plan":
    """Every size that follows from the parameters, from the function that the enclave uses."""
    try:
        return _core.plan(encode(params))
    except ValueError as error:
        raise InputError(str(error)) from None


def on_channel(params: Params, channel: str) -> Params:
    """Sets the other channel's slots to 0."""
    if channel not in CHANNELS:
        raise InputError(f"channel must be id, token or both, not {channel!r}")
    if channel == "id":
        return replace(params, token_out=0, token_in=0)
    return replace(params, id_out=0, id_in=0) if channel == "token" else params


def clients_on(params: Params, server: int) -> int:
    """How many clients have this home server."""
    return len(range(server, params.clients, params.servers))
