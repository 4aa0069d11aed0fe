"""Oblivious sort, shuffle, compaction and expansion, in place on numpy arrays.

These are the routines that the enclave uses. Their branches and memory addresses depend only on
the arrays' shapes. Rows are `uint8[n, width]`; view other data as bytes with `.view(numpy.uint8)`.
A call releases the GIL, and refuses a bad argument with ValueError before it changes anything.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyteems._core import oblivious as _native
from pyteems._errors import InputError

__all__ = ["compact", "expand", "shuffle", "sort"]

_MOST_ROWS = 2**32
_MOST_THREADS = 256


def sort(keys: NDArray[np.uint64], rows: NDArray[np.uint8], *, threads: int = 1) -> None:
    """Sorts `keys` in ascending order, and moves each row with its key. Not stable."""
    count, width = _shape_of(rows)
    _check_in_place("keys", keys, np.uint64)
    _check_one_for_each_row("keys", keys, count)
    _check_apart("keys", keys, rows)
    _native.sort(keys.data, rows.data, width, _thread_count(threads))


def shuffle(rows: NDArray[np.uint8], *, threads: int = 1) -> None:
    """Permutes the rows uniformly at random, from the system's entropy. There is no seed."""
    _, width = _shape_of(rows)
    _native.shuffle(rows.data, width, _thread_count(threads))


def compact(rows: NDArray[np.uint8], keep: ArrayLike, *, threads: int = 1) -> int:
    """Moves the rows whose `keep` is true (or not zero) to the front, in order; returns how many.

    The other rows follow in no particular order.
    """
    count, width = _shape_of(rows)
    flags = _whole_numbers("keep", keep, kinds="biu", wanted="booleans or integers")
    _check_one_for_each_row("keep", flags, count)
    return _native.compact(rows.data, width, (flags != 0).data, _thread_count(threads))


def expand(rows: NDArray[np.uint8], positions: ArrayLike, *, threads: int = 1) -> None:
    """Moves row i to `positions[i]`, for each of these strictly increasing positions.

    The remaining rows fill the gaps in no particular order.
    """
    count, width = _shape_of(rows)
    places = _whole_numbers("positions", positions, kinds="iu", wanted="integers")
    if places.ndim != 1 or len(places) > count:
        raise InputError(
            f"positions must have shape (k,) with k at most the {count} rows, not {places.shape}"
        )
    if np.any(falling := places[1:] <= places[:-1]):
        at = int(falling.argmax()) + 1
        raise InputError(
            f"positions must increase strictly, but positions[{at}] = {places[at]} "
            f"follows {places[at - 1]}"
        )
    if len(places) and not 0 <= int(places[0]) <= int(places[-1]) < count:
        raise InputError(
            f"positions must lie in 0 … {count - 1}, but run from {places[0]} to {places[-1]}"
        )
    _native.expand(rows.data, width, places.astype(np.uint64).data, _thread_count(threads))


def _shape_of(rows: NDArray[np.uint8]) -> tuple[int, int]:
    _check_in_place("rows", rows, np.uint8)
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise InputError(f"rows must have shape (n, width) with width at least 1, not {rows.shape}")
    if len(rows) > _MOST_ROWS:
        raise InputError(f"there may be at most {_MOST_ROWS} rows, not {len(rows)}")
    return rows.shape[0], rows.shape[1]


def _check_in_place(name: str, array: object, dtype: type[np.generic]) -> None:
    if not isinstance(array, np.ndarray):
        raise InputError(
            f"{name} is changed in place, so it must be a numpy array, not {type(array).__name__}"
        )
    if array.dtype != dtype:
        raise InputError(f"{name} must have dtype {dtype.__name__}, not {array.dtype}")
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise InputError(f"{name} must be C-contiguous and aligned; work on {name}.copy()")
    if not array.flags.writeable:
        raise InputError(f"{name} is read-only, but is changed in place; work on {name}.copy()")


def _check_one_for_each_row(name: str, array: NDArray[Any], count: int) -> None:
    if array.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), one for each row, not {array.shape}")


def _check_apart(name: str, array: NDArray[Any], rows: NDArray[np.uint8]) -> None:
    if np.may_share_memory(array, rows):
        raise InputError(f"{name} and rows overlap in memory; pass {name}.copy()")


def _whole_numbers(name: str, values: ArrayLike, *, kinds: str, wanted: str) -> NDArray[Any]:
    array = np.asarray(values)
    # An empty list has no type of its own.
    if array.size and array.dtype.kind not in kinds:
        raise InputError(f"{name} must hold {wanted}, not {array.dtype}")
    return array


def _thread_count(threads: object) -> int:
    if not isinstance(threads, Integral) or not 1 <= int(threads) <= _MOST_THREADS:
        raise InputError(f"threads must be a whole number in 1 … {_MOST_THREADS}, not {threads!r}")
    return int(threads)
