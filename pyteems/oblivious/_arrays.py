"""numpy arrays as the core's rows and columns. Only shapes and types are looked at here."""

import threading
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyteems._core import oblivious as native
from pyteems._errors import InputError

Array = NDArray[Any]
Names = str | Sequence[str]
Column = tuple[memoryview, native.ColumnType]

_MOST_ROWS = 2**32
_MOST_THREADS = 256
_PIECE_BYTES = 2**24
_COLUMN_TYPES = {
    "b": native.ColumnType.unsigned_integer,
    "u": native.ColumnType.unsigned_integer,
    "i": native.ColumnType.signed_integer,
    "f": native.ColumnType.floating,
    "m": native.ColumnType.time,
    "M": native.ColumnType.time,
}
_CHARACTERS = {"S": "u1", "V": "u1", "U": "u4"}


def primitives(
    count: int, threads: object, interrupt: native.Interrupt = native.Interrupt.spoils_arrays
) -> native.Primitives:
    """The core's routines for `count` rows."""
    if not isinstance(threads, Integral) or not 1 <= int(threads) <= _MOST_THREADS:
        raise InputError(f"threads must be a whole number in 1 … {_MOST_THREADS}, not {threads!r}")
    if count > _MOST_ROWS:
        raise InputError(f"there may be at most {_MOST_ROWS} rows, not {count}")
    # Python runs signal handlers on no other thread.
    if threading.current_thread() is not threading.main_thread():
        interrupt = native.Interrupt.waits
    return native.Primitives(count, int(threads), interrupt)


def readable(name: str, values: ArrayLike) -> Array:
    """An array of rows that hold all their data themselves."""
    if isinstance(values, np.ma.MaskedArray):
        raise InputError(f"{name} has a mask, which would be ignored; pass {name}.filled(…)")
    if hasattr(values, "to_records"):
        raise InputError(f"{name} is a DataFrame; pass {name}.to_records(index=False)")
    array = np.asarray(values)
    check_rows(name, array)
    return array


def check_rows(name: str, array: Array) -> None:
    """Refuses what cannot be moved as bytes."""
    if array.dtype.hasobject:
        fields = [field for field in array.dtype.names or () if array.dtype[field].hasobject]
        place = f"{name}[{fields[0]!r}]" if fields else name
        raise InputError(
            f"{place} holds Python objects; give it a type of fixed size, such as 'U20' for text"
        )
    if array.ndim == 0 or width_of(array) == 0:
        raise InputError(
            f"{name} must have shape (n, width) with width at least 1, or (n,), not {array.shape}"
        )


def check_one_for_each_row(name: str, array: Array, count: int) -> None:
    if array.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), one for each row, not {array.shape}")


def whole_numbers(name: str, values: ArrayLike, *, kinds: str, wanted: str) -> Array:
    array = np.asarray(values)
    # An empty list has no type of its own.
    if array.size and array.dtype.kind not in kinds:
        raise InputError(f"{name} must hold {wanted}, not {array.dtype}")
    return array


def flags_for(name: str, values: ArrayLike, count: int) -> Array:
    """One boolean or integer for each row."""
    flags = whole_numbers(name, values, kinds="biu", wanted="booleans or integers")
    check_one_for_each_row(name, flags, count)
    return flags


def names_in(name: str, table: Array, wanted: Names) -> list[str]:
    """One or several distinct fields of a structured array."""
    names = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
    if not names or not all(isinstance(each, str) for each in names):
        raise InputError(f"a key of {name} is a field's name or a list of names, not {wanted!r}")
    if table.dtype.names is None or table.ndim != 1:
        raise InputError(
            f"{name} must be a structured array of shape (n,) to have a field {names[0]!r}, "
            f"not {table.dtype} of shape {table.shape}"
        )
    for each in names:
        if each not in table.dtype.names:
            raise InputError(f"{name} has no field {each!r}, only {', '.join(table.dtype.names)}")
    return list(dict.fromkeys(map(str, names)))


def width_of(array: Array) -> int:
    return array.itemsize * int(np.prod(array.shape[1:]))


def rows_of(array: Array) -> memoryview:
    """A C-contiguous array as a matrix of bytes."""
    return array.reshape(-1).view(np.uint8).reshape(len(array), width_of(array)).data


def columns_of(name: str, array: Array) -> list[Column]:
    """Every number or character in a row, in the order that decides between keys."""
    dtype = array.dtype
    if array.ndim > 1:
        parts = (array[:, *index] for index in np.ndindex(array.shape[1:]))
        return [column for part in parts for column in columns_of(name, part)]
    if dtype.names is not None:
        return columns_named(name, array, dtype.names)
    if not dtype.isnative:
        raise InputError(f"{name} must be in this machine's byte order, not {dtype}")
    if dtype.kind in _CHARACTERS:
        return columns_of(name, array[:, None].view(_CHARACTERS[dtype.kind]))
    if dtype.kind not in _COLUMN_TYPES or dtype.itemsize > 8:
        raise InputError(
            f"{name} must hold real numbers of up to 64 bits, times or text, not {dtype}"
        )
    return [(array[:, None].view(np.uint8).data, _COLUMN_TYPES[dtype.kind])]


def columns_named(name: str, table: Array, fields: Sequence[str]) -> list[Column]:
    return [each for field in fields for each in columns_of(f"{name}[{field!r}]", table[field])]


def copy_into(target: Array, source: Array) -> None:
    """In pieces, because numpy does not look for Ctrl-C. A field may lie in much wider rows."""
    step = _PIECE_BYTES // max(abs(target.strides[0]), abs(source.strides[0]), 1) + 1
    for begin in range(0, len(source), step):
        target[begin : begin + step] = source[begin : begin + step]


def copy_of(array: Array) -> Array:
    copy = np.zeros(array.shape, array.dtype)
    copy_into(copy, array)
    return copy


def table_of(fields: Sequence[tuple[str, Array]]) -> Array:
    """A new structured array with copies of these equally long fields."""
    table = np.zeros(
        len(fields[0][1]), [(name, each.dtype, each.shape[1:]) for name, each in fields]
    )
    for name, each in fields:
        copy_into(table[name], each)
    return table
