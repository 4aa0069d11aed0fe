"""Reports and releases, as docs/tally.md lays them out."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from pyteems._errors import InputError
from pyteems._formats.params import Params, Tally, poll_keys, tally_key, whole_number

_ROW = struct.Struct("<16sIiq")
_HEADER = struct.Struct("<IIQ")
_POLL_KEY = struct.Struct("<H")
_SHOWN_KEYS = 20


@dataclass(frozen=True)
class TallyRow:
    """One key of a release. With noise, even a count can be negative in a poll."""

    key: bytes
    count: int
    sum: int


class Release(NamedTuple):
    epoch: int  # The window's last.
    rows: list[TallyRow]


def tally_of(params: Params) -> Tally:
    if params.tally is None:
        raise InputError("this fleet has no tally")
    return params.tally


def report_bytes(params: Params) -> int:
    return _ROW.size if params.tally else 0


def pack_report(tally: Tally, key: bytes | str, value: int) -> bytes:
    """The enclave clips the value."""
    key = tally_key(key)
    value = whole_number("value", value, -(2**63), 2**63 - 1)
    if tally.keys:
        if key not in tally.keys:
            listed = ", ".join(map(repr, poll_keys(tally)[:_SHOWN_KEYS]))
            more = " and more" if len(tally.keys) > _SHOWN_KEYS else ""
            shown = key.decode(errors="backslashreplace")
            raise InputError(f"{shown!r} is not a key of this poll, which has {listed}{more}")
        key = _POLL_KEY.pack(tally.keys.index(key))
    return _ROW.pack(key, len(key) + 1, 0, value)


def read_release(tally: Tally, release: bytes) -> Release:
    _, _, epoch = _HEADER.unpack_from(release)
    rows = []
    for padded, length, count, total in _ROW.iter_unpack(release[_HEADER.size :]):
        if length:
            key = padded[: length - 1]
            named = tally_key(tally.keys[_POLL_KEY.unpack(key)[0]]) if tally.keys else key
            rows.append(TallyRow(named, count, total))
    return Release(epoch, rows)
