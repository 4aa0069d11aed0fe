"""The public parameters of a fleet."""

import math
import numbers
import operator
import struct
from dataclasses import astuple, dataclass, replace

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

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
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
    *numbers, engine, backlog = astuple(params)
    return struct.pack("<12I", _VERSION, *numbers, _engines.number_of(engine), backlog)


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
