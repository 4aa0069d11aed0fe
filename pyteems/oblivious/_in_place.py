"""The routines that rearrange the caller's own arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pyteems import _core
from pyteems._core import oblivious as native
from pyteems._errors import InputError
from pyteems._machine import available_memory_bytes
from pyteems.oblivious import _arrays
from pyteems.oblivious._arrays import Array, Column, Names, rows_of, width_of

# In bytes through a layer of switches. This much takes under a second, even without vectors.
_SHORT_WORK = 3 * 2**33
_PANEL_WIDTHS = range(64, 1025, 64)
_PANEL_SPEED_UP = 3.6
_ROW_OVERHEAD_BYTES = 64  # What a row costs beside its own bytes, in time and in scratch memory.


def sort(
    keys: Array | Sequence[Array] | Names,
    rows: Array | None = None,
    *,
    stable: bool = False,
    threads: int = 1,
) -> None:
    """Sorts `keys` in ascending order, and moves each row with its key.

    `keys` is an array, a list of arrays of which the first decides, or names of fields of `rows`.
    NaN and NaT come last. Reveals: shapes and types.
    """
    moved = [] if rows is None else [_movable("rows", rows)]
    parts = list(keys) if isinstance(keys, list | tuple) else [keys]
    if moved and all(isinstance(part, str) for part in parts):
        names = _arrays.names_in("rows", moved[0], keys)  # type: ignore[arg-type]
        columns = _arrays.columns_named("rows", moved[0], names)
    elif parts and all(isinstance(part, np.ndarray) for part in parts):
        columns = _add_key_arrays([np.asarray(part) for part in parts], moved)
    else:
        raise InputError(
            f"keys is changed in place, so it must be a numpy array, not {type(keys).__name__}; "
            "a list of arrays will do too, or names of fields of `rows`"
        )
    call = _primitives(moved, len(moved[0]).bit_length() ** 2 // 2, threads, len(columns))
    *others, last = moved
    is_whole_key = len(columns) == 1 and len(moved) > (rows is not None)
    if is_whole_key and last.dtype == np.uint64 and last.flags.aligned and not stable:
        call.sort_words(rows_of(last), [rows_of(array) for array in others])
    else:
        call.sort(columns, bool(stable), [rows_of(array) for array in moved])


def shuffle(rows: Array, *, threads: int = 1) -> None:
    """Permutes the rows uniformly at random, from the system's entropy. There is no seed.

    Reveals: the shape.
    """
    rows = _movable("rows", rows)
    _primitives([rows], len(rows).bit_length() ** 2 // 2, threads).shuffle(rows_of(rows))


def compact(rows: Array, keep: ArrayLike, *, threads: int = 1) -> int:
    """Moves the rows whose `keep` is true (or not zero) to the front, in order; returns how many.

    The other rows follow in no particular order. Reveals: the shape, and that number.
    """
    rows = _movable("rows", rows)
    flags = _arrays.flags_for("keep", keep, len(rows))
    call = _primitives([rows], len(rows).bit_length(), threads)
    return call.compact(rows_of(rows), (flags != 0).data)


def expand(rows: Array, positions: ArrayLike, *, threads: int = 1) -> None:
    """Moves row i to `positions[i]`, for each of these strictly increasing positions.

    The remaining rows fill the gaps in no particular order. Reveals: the shapes.
    """
    rows = _movable("rows", rows)
    count = len(rows)
    places = _arrays.whole_numbers("positions", positions, kinds="iu", wanted="integers")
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
    words = places.astype(np.uint64)  # A negative one becomes too large.
    if np.any(words >= count):
        raise InputError(
            f"positions must lie in 0 … {count - 1}, but run from {places[0]} to {places[-1]}"
        )
    _primitives([rows], count.bit_length(), threads).expand(rows_of(rows), words.data)


def _primitives(
    arrays: list[Array], layers: int, threads: int, key_columns: int = 1
) -> native.Primitives:
    """A long call works on copies, which Ctrl-C can drop. Without room, it runs to its end."""
    count = len(arrays[0])
    size = count * sum(width_of(array) + _ROW_OVERHEAD_BYTES for array in arrays)
    work = (size + count * (key_columns - 1) * _ROW_OVERHEAD_BYTES) * layers
    if width_of(arrays[0]) in _PANEL_WIDTHS and key_columns == 1 and _core.simd() != "portable":
        work = int(work / _PANEL_SPEED_UP)
    on_copies = work > _SHORT_WORK and size < available_memory_bytes()
    interrupt = native.Interrupt.spoils_copies if on_copies else native.Interrupt.waits
    return _arrays.primitives(count, threads, interrupt)


def _add_key_arrays(keys: list[Array], moved: list[Array]) -> list[Column]:
    """Returns their columns. Those that are not fields of the rows join the arrays to be moved."""
    rows, columns = moved[:1], []
    for index, key in enumerate(keys):
        name = "keys" if len(keys) == 1 else f"keys[{index}]"
        _arrays.check_rows(name, key)
        count = len((moved or keys)[0])
        if len(key) != count:
            raise InputError(
                f"{name} must have shape ({count},), one for each row, not {key.shape}"
            )
        columns += _arrays.columns_of(name, key)
        if rows and _is_part_of_each_row(key, rows[0]):
            continue
        _movable(name, key)
        if any(np.may_share_memory(key, other) for other in moved):
            raise InputError(f"{name} and another argument overlap in memory; pass {name}.copy()")
        moved.append(key)
    return columns


def _is_part_of_each_row(key: Array, rows: Array) -> bool:
    """As `table["age"]` and `matrix[:, 2]` are."""
    first_is_inside = np.may_share_memory(key[:1], rows[:1])
    ends_there = not np.may_share_memory(key[:1], rows[1:])
    same_stride = len(rows) == 1 or key.strides[0] == width_of(rows)
    return first_is_inside and ends_there and same_stride and width_of(key) < width_of(rows)


def _movable(name: str, array: object) -> Array:
    if not isinstance(array, np.ndarray):
        raise InputError(
            f"{name} is changed in place, so it must be a numpy array, not {type(array).__name__}"
        )
    _arrays.check_rows(name, array)
    if not array.flags.c_contiguous:
        raise InputError(f"{name} must be C-contiguous; work on {name}.copy()")
    if not array.flags.writeable:
        raise InputError(f"{name} is read-only, but is changed in place; work on {name}.copy()")
    return np.asarray(array)
