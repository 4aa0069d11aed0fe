"""The public parameters of a fleet."""

import decimal
import hashlib
import math
import numbers
import operator
import struct
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from pyteems import _engines
from pyteems._errors import InputError
from pyteems._installation import HAS_CORE

if HAS_CORE:
    from pyteems import _core

CHANNELS = ("id", "token", "both", "board", "tally")
HEADER_BYTES = 16
_TALLY_KEY_BYTES = 16
MOST_POLL_KEYS = 4096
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
    return round(real_within(name, value, low, high), 6) + 0.0  # Never -0.0.


def real_within(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, not {value!r}")
    number = math.inf if isinstance(value, int) and value.bit_length() > 256 else float(value)
    if not low <= number <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {number:g}")
    return number


def tally_key(key: bytes | str) -> bytes:
    """Text counts as its UTF-8, however its accents were typed."""
    if isinstance(key, str):
        try:
            key = unicodedata.normalize("NFC", key).encode()
        except UnicodeEncodeError:
            raise InputError(f"the key {key[:40]!r} is not valid text") from None
    if not isinstance(key, bytes | bytearray | memoryview):
        raise InputError(f"a key must be text or bytes, not {key!r}")
    if len(key := bytes(key)) > _TALLY_KEY_BYTES:
        raise InputError(
            f"a key has at most {_TALLY_KEY_BYTES} bytes, and "
            f"{key[:40].decode(errors='replace')!r} has {len(key)}"
        )
    return key


@dataclass(frozen=True)
class Tally:
    """Private counts and sums. docs/tally.md gives the guarantee and the limits.

    Every `window` epochs the fleet releases up to `rows` keys, and clips values to ±`bound`.
    `keys` makes it a poll, which has no threshold. `insecure_exact` leaves out all noise.
    """

    window: int
    bound: int
    rows: int
    epsilon: float = 1.0
    delta: float = 1e-6
    keys: Sequence[bytes | str] = ()  # Becomes a tuple of bytes.
    insecure_exact: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.insecure_exact, bool):
            raise InputError(f"insecure_exact must be true or false, not {self.insecure_exact!r}")
        checked = {
            "window": whole_number("window", self.window, 1, 2**30),
            "bound": whole_number("bound", self.bound, 0, 2**31 - 1),
            "rows": whole_number("rows", self.rows, 1, 65536),
            "epsilon": real_number("epsilon", self.epsilon, 0.001, 20),
            "delta": float(_six_digits(real_within("delta", self.delta, 1e-18, 0.1))),
            "keys": _poll_keys(self.keys),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def _six_digits(delta: float) -> decimal.Decimal:
    return decimal.Context(prec=6, rounding=decimal.ROUND_DOWN).normalize(
        decimal.Decimal(repr(delta))
    )


def _poll_keys(given: object) -> tuple[bytes, ...]:
    if given is None:
        return ()
    # A set has no order that every client would agree on.
    if isinstance(given, str | bytes | set | frozenset) or not isinstance(given, Iterable):
        raise InputError(f"keys must be a list, not {given!r}")
    keys: dict[bytes, None] = {}
    for each in given:
        try:
            key = tally_key(tally_key(each).decode())
        except UnicodeDecodeError:
            raise InputError(f"a poll's keys must be text, and {each!r} is not") from None
        if key in keys:
            raise InputError(f"the key {key.decode()!r} is listed twice")
        if len(keys) == MOST_POLL_KEYS:
            raise InputError(f"a poll has at most {MOST_POLL_KEYS} keys")
        keys[key] = None
    return tuple(keys)


def poll_keys(tally: Tally) -> list[str]:
    return [tally_key(key).decode() for key in tally.keys]


def tally_to_table(tally: Tally) -> dict[str, Any]:
    return asdict(tally) | {"keys": poll_keys(tally)}


def tally_from_table(table: object) -> Tally:
    if not isinstance(table, dict):
        raise InputError(f"tally must be a table, not {table!r}")
    names = [field.name for field in fields(Tally)]
    if unknown := sorted(table.keys() - set(names)):
        raise InputError(f"a tally has no {unknown[0]!r}, only {', '.join(names)}")
    if missing := [name for name in ("window", "bound", "rows") if name not in table]:
        raise InputError(f"the tally's {missing[0]} is missing")
    return Tally(**table)


def _encode_tally(tally: Tally) -> bytes:
    _, digits, exponent = _six_digits(tally.delta).as_tuple()
    delta = int("".join(map(str, digits))), -int(exponent)
    sizes = tally.window, tally.bound, tally.rows, round(tally.epsilon * 10**6)
    listed = b"".join(bytes([len(key)]) + key for key in map(tally_key, tally.keys))
    digest = hashlib.sha256(b"TEEMS poll" + listed).digest() if listed else b""
    return struct.pack("<8I32s", *sizes, *delta, tally.insecure_exact, len(tally.keys), digest)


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
    tally: Tally | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in (_LIMITS | BOARD_LIMITS).items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), low, high))
        if self.msg_size % 16:
            raise InputError(f"msg_size must be a multiple of 16, not {self.msg_size}")
        if not isinstance(self.tally, Tally | None):
            raise InputError(f"tally must be a Tally, not {self.tally!r}")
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
    board = struct.pack("<5I", *(getattr(params, name) for name in BOARD_LIMITS))
    return board + (_encode_tally(params.tally) if params.tally else b"")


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
    left_out = ("tally", *(() if has_board(params) else BOARD_LIMITS))
    table = {name: value for name, value in asdict(params).items() if name not in left_out}
    return table | ({"tally": tally_to_table(params.tally)} if params.tally else {})


def params_from_table(table: dict[str, Any]) -> Params:
    """Reverses `params_to_table`."""
    if missing := sorted({*_LIMITS, "engine"} - table.keys()):
        raise InputError(f"the parameter {missing[0]!r} is missing")
    if unknown := sorted(table.keys() - {field.name for field in fields(Params)}):
        raise InputError(f"the parameter {unknown[0]!r} is unknown")
    if "tally" in table:
        table = table | {"tally": tally_from_table(table["tally"])}
    return Params(**table)


def plan_of(params: Params) -> "_core.Plan":
    """Every size that follows from the parameters, from the function that the enclave uses."""
    try:
        return _core.plan(encode(params))
    except ValueError as error:
        raise InputError(str(error)) from None


def on_channel(params: Params, channel: str) -> Params:
    """Sets the slots of the token and ID channels to 0, but for those of this channel."""
    if channel not in CHANNELS:
        raise InputError(f"channel must be one of {', '.join(CHANNELS)}, not {channel!r}")
    if channel not in ("token", "both"):
        params = replace(params, token_out=0, token_in=0)
    return params if channel in ("id", "both") else replace(params, id_out=0, id_in=0)


def clients_on(params: Params, server: int) -> int:
    """How many clients have this home server."""
    return len(range(server, params.clients, params.servers))
