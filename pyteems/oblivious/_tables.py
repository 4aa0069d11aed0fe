"""The routines that return a new array. They copy whole fields, and only the core reads values."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyteems._core import oblivious as native
from pyteems._errors import InputError
from pyteems.oblivious import _arrays
from pyteems.oblivious._arrays import Array, Names, columns_named, columns_of, copy_into, rows_of

Aggregates = Mapping[str, tuple[str, str]]

_SUM_TYPES = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}


class Padded(NamedTuple):
    """A result whose length is hidden: the real rows, then zeros. It can be a table's input too."""

    rows: Array
    real: NDArray[np.bool_]


def merge(left: ArrayLike, right: ArrayLike, by: Names | None = None, *, threads: int = 1) -> Array:
    """One sorted array from two, which are sorted by these fields or else by whole rows.

    Among equal keys `left` comes first. Reveals: shapes and types, and whether both were sorted.
    """
    first, second = _arrays.readable("left", left), _arrays.readable("right", right)
    if (first.dtype, first.shape[1:]) != (second.dtype, second.shape[1:]):
        raise InputError(
            f"left and right must have the same kind of row, not {first.dtype} of shape "
            f"{first.shape} and {second.dtype} of shape {second.shape}"
        )
    call = _arrays.primitives(len(first) + len(second), threads)
    both = np.zeros((len(first) + len(second), *first.shape[1:]), first.dtype)
    if by is None:
        keys = columns_of("left", both)
    else:
        keys = columns_named("left", both, _arrays.names_in("left", both, by))
    copy_into(both[: len(first)], first[::-1])
    copy_into(both[len(first) :], second)
    if not call.merge(keys, len(first), rows_of(both)):
        raise InputError("left and right must each be sorted in ascending order, with NaN last")
    return both


def scan(
    values: ArrayLike,
    how: str = "sum",
    *,
    starts: ArrayLike | None = None,
    by: ArrayLike | None = None,
    threads: int = 1,
) -> Array:
    """For each value, the aggregate of its segment up to and including it.

    A segment begins where `starts` is true or where `by` changes. `how` is an aggregate of
    `group_by`, or "copy" for the segment's first row. Reveals: shapes and types.
    """
    array = _arrays.readable("values", values)
    call = _arrays.primitives(len(array), threads)
    results = None if how == "copy" else np.zeros(len(array), _result_type("values", array, how))
    found = np.zeros(len(array), np.bool_)
    if starts is not None and by is not None:
        raise InputError("segments are given by `starts` or by `by`, not by both")
    if starts is not None:
        found = _arrays.flags_for("starts", starts, len(array)) != 0
    elif by is not None:
        keys = _arrays.readable("by", by)
        if len(keys) != len(array):
            raise InputError(
                f"by must have one key for each of {len(array)} values, not {len(keys)}"
            )
        call.find_starts(columns_of("by", keys), found.data)
    if results is None:
        results = _arrays.copy_of(array)
        call.copy_first_rows(rows_of(results), found.data)
    else:
        _scan_into(results, call, how, array, found)
    return results


@overload
def select(
    table: ArrayLike | Padded, where: ArrayLike, *, padded: Literal[False] = ..., threads: int = ...
) -> Array: ...
@overload
def select(
    table: ArrayLike | Padded, where: ArrayLike, *, padded: Literal[True], threads: int = ...
) -> Padded: ...
def select(
    table: ArrayLike | Padded, where: ArrayLike, *, padded: bool = False, threads: int = 1
) -> Array | Padded:
    """The rows for which `where` is true (or not zero), in order.

    Reveals: shapes and types and, unless `padded`, how many rows it returns.
    """
    rows, real = _rows_and_real("table", table)
    call = _arrays.primitives(len(rows), threads)
    flags = _arrays.flags_for("where", where, len(rows))
    return _keep(call, _arrays.copy_of(rows), [flags, *real], padded)


@overload
def group_by(
    table: Array | Padded,
    by: Names,
    aggregates: Aggregates | None = ...,
    *,
    padded: Literal[False] = ...,
    threads: int = ...,
) -> Array: ...
@overload
def group_by(
    table: Array | Padded,
    by: Names,
    aggregates: Aggregates | None = ...,
    *,
    padded: Literal[True],
    threads: int = ...,
) -> Padded: ...
def group_by(
    table: Array | Padded,
    by: Names,
    aggregates: Aggregates | None = None,
    *,
    padded: bool = False,
    threads: int = 1,
) -> Array | Padded:
    """One row for each distinct key, in ascending order, with the key's fields and the aggregates.

    `aggregates` is like {"total": ("price", "sum")}, with sum, min, max, first, last, count or
    size. Reveals: shapes and types and, unless `padded`, the number of groups.
    """
    rows, real = _rows_and_real("table", table)
    call = _arrays.primitives(len(rows), threads)
    keys = _arrays.names_in("table", rows, by)
    columns_named("table", rows, keys)
    wanted = _checked_aggregates(rows, keys, {} if aggregates is None else aggregates)

    read = dict.fromkeys([*keys, *(field for field, how in wanted.values() if how != "size")])
    marker = _unused_name(rows)
    work = _arrays.table_of(
        [(name, rows[name]) for name in read] + [(marker, each) for each in real]
    )
    key_columns = columns_named("table", work, [marker] * len(real) + keys)
    call.sort(key_columns, True, [rows_of(work)])
    # A group ends where the next starts, and the last with the table.
    bounds = np.ones(len(work) + 1, np.bool_)
    call.find_starts(key_columns, bounds[:-1].data)

    types = [(name, _result_type(field, rows[field], how)) for name, (field, how) in wanted.items()]
    groups = np.zeros(len(work), [(key, rows.dtype[key]) for key in keys] + types)
    for key in keys:
        copy_into(groups[key], work[key])
    for name, (field, how) in wanted.items():
        _scan_into(groups[name], call, how, work if how == "size" else work[field], bounds[:-1])
    return _keep(call, groups, [bounds[1:], *(work[marker] for _ in real)], padded)


@overload
def join(
    left: Array | Padded,
    right: Array | Padded,
    on: Names,
    *,
    how: str = ...,
    padded: Literal[False] = ...,
    threads: int = ...,
) -> Array: ...
@overload
def join(
    left: Array | Padded,
    right: Array | Padded,
    on: Names,
    *,
    how: str = ...,
    padded: Literal[True],
    threads: int = ...,
) -> Padded: ...
def join(
    left: Array | Padded,
    right: Array | Padded,
    on: Names,
    *,
    how: str = "inner",
    padded: bool = False,
    threads: int = 1,
) -> Array | Padded:
    """Each row of `left`, in order, with the fields of the one row of `right` that has its key.

    A row with no match is dropped, or with how="left" gets zeros and a field `matched` that is
    false. Reveals: shapes and types, whether a key repeats in `right` and, unless `padded`, how
    many rows it returns.
    """
    if how not in ("inner", "left"):
        raise InputError(f"how must be 'inner' or 'left', not {how!r}")
    (many, many_real), (one, one_real) = (
        _rows_and_real("left", left),
        _rows_and_real("right", right),
    )
    keys = _arrays.names_in("left", many, on)
    _arrays.names_in("right", one, on)
    own = list(many.dtype.names or ())
    added = [name for name in one.dtype.names or () if name not in keys]
    names = [name + "_x" * (name in added) for name in own]
    names += [name + "_y" * (name in own) for name in added] + ["matched"] * (how == "left")
    _check_distinct(names)

    found, matched = _look_up((many, many_real), (one, one_real), keys, added, threads)
    fields = [many[name] for name in own] + found + [matched] * (how == "left")
    joined = _arrays.table_of(list(zip(names, fields, strict=True)))
    conditions = [matched] if how == "inner" else many_real or [np.ones(len(many), np.bool_)]
    return _keep(_arrays.primitives(len(many), threads), joined, conditions, padded)


def _look_up(
    left: tuple[Array, list[Array]],
    right: tuple[Array, list[Array]],
    keys: list[str],
    added: list[str],
    threads: int,
) -> tuple[list[Array], Array]:
    """For each left row, the added fields of its right row or zeros, and whether there is one."""
    (many, _), (one, _) = left, right
    call = _arrays.primitives(len(one) + len(many), threads)
    real = _unused_name(one)
    primary = real + "'"
    layout = [(key, _common_type(key, many, one)) for key in keys]
    layout += [(name, one.dtype[name]) for name in added]
    layout += [(name, np.dtype(np.bool_)) for name in (real, primary)]
    # The right rows come first, and so lead their keys after a stable sort.
    work = np.zeros(len(one) + len(many), layout)
    upper, lower = work[: len(one)], work[len(one) :]
    key_columns = columns_named("left", work, [real, *keys])
    for part, (rows, flags), fields in ((upper, right, keys + added), (lower, left, keys)):
        for name in fields:
            copy_into(part[name], rows[name])
        copy_into(part[real], flags[0] if flags else np.ones(len(rows), np.bool_))
    copy_into(upper[primary], upper[real])
    if not call.look_up(key_columns, columns_of(primary, work[primary])[0], rows_of(work)):
        raise InputError(f"{', '.join(keys)} must be a primary key of right, but a value repeats")
    return [lower[name] for name in added], lower[primary]


def _common_type(key: str, left: Array, right: Array) -> np.dtype[Any]:
    """One that holds both sides' keys exactly."""
    first, second = left.dtype[key], right.dtype[key]
    if first == second:
        return first
    kinds = {first.kind, second.kind}
    if kinds in ({"i"}, {"u"}, {"i", "u"}, {"f"}, {"S"}, {"U"}):
        common = np.promote_types(first, second)
        if common.kind in kinds:
            return common
    raise InputError(f"{key!r} is {first} in left and {second} in right; give both the same type")


def _rows_and_real(name: str, table: ArrayLike | Padded) -> tuple[Array, list[Array]]:
    """The list holds the flags of a padded table."""
    if not isinstance(table, Padded):
        return _arrays.readable(name, table), []
    rows = _arrays.readable(f"{name}.rows", table.rows)
    real = _arrays.whole_numbers(f"{name}.real", table.real, kinds="b", wanted="booleans")
    _arrays.check_one_for_each_row(f"{name}.real", real, len(rows))
    return rows, [real]


def _keep(
    call: native.Primitives, rows: Array, conditions: list[Array], padded: bool
) -> Array | Padded:
    real, count = np.zeros(len(rows), np.bool_), np.zeros(1, np.uint64)
    columns = [column for flags in conditions for column in columns_of("where", flags)]
    call.select(columns, rows_of(rows), real.data, count.data)
    return Padded(rows, real) if padded else _arrays.copy_of(rows[: int(count[0])])


def _checked_aggregates(rows: Array, keys: list[str], aggregates: Aggregates) -> Aggregates:
    if not isinstance(aggregates, Mapping) or not all(
        isinstance(name, str) and name and isinstance(pair, tuple | list) and len(pair) == 2
        for name, pair in aggregates.items()
    ):
        raise InputError(
            f"aggregates must be like {{'total': ('price', 'sum')}}, not {aggregates!r}"
        )
    for field, how in aggregates.values():
        _arrays.names_in("table", rows, [field])
        _result_type(f"table[{field!r}]", rows[field], how)
    _check_distinct([*keys, *aggregates])
    return aggregates


def _result_type(name: str, values: Array, how: str) -> np.dtype[Any]:
    known, kind = [*native.Aggregate.__members__, "size"], values.dtype.kind
    if how not in known:
        hint = "; divide a sum by a count" if how == "mean" else ""
        raise InputError(f"an aggregate is one of {', '.join(known)}, not {how!r}{hint}")
    if how == "size":
        return np.dtype(np.int64)
    cannot_add = how == "sum" and (kind == "M" or values.dtype == np.float16)
    if values.ndim != 1 or kind not in "biufmM" or cannot_add:
        raise InputError(f"{name} has no {how}: it holds {values.dtype} of shape {values.shape}")
    columns_of(name, values)
    wider = {"sum": _SUM_TYPES.get(kind), "count": np.int64}.get(how)
    return values.dtype if wider is None else np.dtype(wider)


def _scan_into(
    results: Array, call: native.Primitives, how: str, values: Array, starts: Array
) -> None:
    if how == "size":
        how, values = "count", starts  # A flag is never missing.
    (source,), (target,) = columns_of("values", values), columns_of("results", results)
    call.scan(native.Aggregate[how], source, starts.data, target)


def _check_distinct(names: Sequence[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the result would have two fields called {name!r}; rename one")


def _unused_name(table: Array) -> str:
    return "'" * (1 + max(map(len, table.dtype.names or ())))
