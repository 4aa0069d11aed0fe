"""The typed routines, each held to pandas."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyteems import oblivious

COUNTS = [0, 1, 2, 63, 65, 1000]
NUMBERS = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f4", "f8"]
TYPES = [*NUMBERS, "M8[ns]", "m8[s]", "S5", "U3"]
# Of one word, of exactly two, and of more than the networks compare at once.
KEYS = [["i1"], ["u1", "f4"], ["f8", "i8"], ["M8[ns]", "U3", "i2", "f8", "S5", "u8"]]
AGGREGATES = ["sum", "min", "max", "first", "last", "count", "size"]


def awkward(dtype):
    """The values at which an order of bits could go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([least, least + 1, 0, 1, most // 2, most // 2 + 1, most], dtype)
    if dtype.kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        return np.array(
            [-np.inf, -2.5, -tiny, -0.0, 0.0, tiny, 1.5, np.inf, np.nan, -np.nan], dtype
        )
    if dtype.kind in "mM":
        return np.array([-(2**63), -(10**9), -1, 0, 1, 10**9]).view(dtype)
    texts = {"S": [b"", b"a", b"ab", b"b", b"\xff"], "U": ["", "a", "ab", "b", "ÿ", "Ā", "😀"]}
    return np.array(texts.get(dtype.kind, [False, True]), dtype)


def draw(rng, count, types):
    """A table with a field of each type, named for it, and a row number."""
    table = np.zeros(count, [(name, name) for name in types] + [("row", "i4")])
    for name in types:
        table[name] = rng.choice(awkward(name), count)
    table["row"] = np.arange(count)
    return table


def frame(table):
    return pd.DataFrame(table)


def assert_same(ours, theirs):
    theirs = theirs.reset_index(drop=True)
    assert_frame_equal(frame(ours), theirs, check_dtype=False, check_exact=True)


def in_order(table, keys):
    return table[frame(table).sort_values(keys, kind="stable").index]


@pytest.mark.parametrize("dtype", [*TYPES, "f2"])
def test_keys_of_each_type_sort_as_in_numpy_and_keep_their_bits(dtype, rng):
    keys = rng.choice(awkward(dtype), 200)
    before, rows = keys.copy(), np.arange(200)
    oblivious.sort(keys, rows)
    np.testing.assert_array_equal(keys, np.sort(before))
    assert keys.tobytes() == before[rows].tobytes()
    assert sorted(rows) == list(range(200))


@pytest.mark.parametrize("keys", KEYS, ids=len)
def test_a_stable_sort_by_fields(keys, simd, rng):
    for count in COUNTS:
        table = draw(rng, count, keys)
        expected = in_order(table, keys)
        oblivious.sort(keys, table, stable=True)
        assert table.tobytes() == expected.tobytes()


def test_every_way_to_give_two_keys_agrees(rng):
    table = draw(rng, 300, ["i8", "u1"])
    expected = in_order(table, ["i8", "u1"])
    fields, alone, rows = table.copy(), table.copy(), table["row"].copy()
    first, second = table["i8"].copy(), table["u1"].copy()
    matrix = np.stack([first, second, rows], axis=1)
    by_views = matrix.copy()
    oblivious.sort([fields["i8"], fields["u1"]], fields, stable=True)
    oblivious.sort(alone)
    oblivious.sort((first, second), rows, stable=True)
    oblivious.sort(matrix)
    oblivious.sort(by_views[:, :2], by_views, stable=True)
    for order in (fields["row"], alone["row"], rows, matrix[:, 2], by_views[:, 2]):
        assert order.tolist() == expected["row"].tolist()
    assert (first.tolist(), second.tolist()) == (expected["i8"].tolist(), expected["u1"].tolist())


def test_a_field_of_words_moves_with_its_rows_and_only_once():
    words = np.array([[2, 20], [3, 30], [1, 10]], np.uint64)
    oblivious.sort(words[:, 0], words)
    assert words.tolist() == [[1, 10], [2, 20], [3, 30]]


def test_the_other_routines_move_any_plain_rows(rng):
    table = draw(rng, 100, TYPES)
    before, keep = table.copy(), table["?"].copy()
    count = oblivious.compact(table, keep)
    assert table[:count].tobytes() == before[keep].tobytes()
    oblivious.expand(table, np.flatnonzero(keep))
    assert table[keep].tobytes() == before[keep].tobytes()
    oblivious.shuffle(table)
    assert table.tobytes() != before.tobytes() == in_order(table, "row").tobytes()


@pytest.mark.parametrize("keys", KEYS, ids=len)
def test_merge_is_a_stable_sort_of_both(keys, simd, rng):
    for count, split in [
        (0, 0),
        (1, 0),
        (1, 1),
        (2, 1),
        (65, 1),
        (65, 64),
        (1000, 301),
        (999, 700),
    ]:
        table = draw(rng, count, keys)
        left, right = in_order(table[:split], keys), in_order(table[split:], keys)
        assert oblivious.merge(left, right, keys).tobytes() == in_order(table, keys).tobytes()


@pytest.mark.parametrize("keys", KEYS, ids=len)
def test_merge_refuses_either_side_out_of_order(keys, rng):
    table = in_order(draw(rng, 50, keys), keys)
    for sides in [(table, np.roll(table, 1)), (np.roll(table, -1), table)]:
        with pytest.raises(ValueError, match="must each be sorted"):
            oblivious.merge(*sides, keys)


@pytest.mark.parametrize("dtype", NUMBERS[1:])
def test_scans_are_running_aggregates(dtype, rng):
    values = rng.integers(-100, 100, 300).astype(dtype)
    starts = rng.random(300) < 0.1
    segments = starts.cumsum()
    wide = values.astype(dtype[0] + "8")
    grouped = pd.Series(wide).groupby(segments)
    expected = {
        "sum": grouped.cumsum(),
        "min": grouped.cummin(),
        "max": grouped.cummax(),
        "copy": grouped.transform("first"),
        "size": grouped.cumcount() + 1,
    }
    for how, theirs in expected.items():
        assert oblivious.scan(values, how, starts=starts).tolist() == theirs.tolist()
        assert oblivious.scan(values, how, by=segments).tolist() == theirs.tolist()
    assert oblivious.scan(values).tolist() == wide.cumsum().tolist()


@pytest.mark.parametrize("how", ["sum", "min", "max", "count"])
def test_a_scan_skips_missing_values(how, rng):
    values, segments = rng.choice([np.nan, -1.5, 2.0], 200), np.arange(200) // 4
    expected = pd.Series(values).groupby(segments).expanding(min_periods=0).agg(how)
    np.testing.assert_array_equal(oblivious.scan(values, how, by=segments), expected)


def test_a_segment_is_copied_across_the_pieces_of_a_long_array(rng):
    rows = rng.integers(0, 256, (9, 2**21), np.uint8)
    copied = oblivious.scan(rows, "copy", starts=[0, 0, 1, 0, 0, 0, 0, 0, 1])
    assert np.array_equal(copied, rows[[0, 0, 2, 2, 2, 2, 2, 2, 8]])


def test_select_filters_and_pads_with_zeros(simd, rng):
    for count in COUNTS:
        table = draw(rng, count, TYPES)
        before, where = table.copy(), table["f8"] > 0
        assert_same(oblivious.select(table, where), frame(table).query("f8 > 0"))
        rows, real = oblivious.select(table, where.astype(np.int16) * 256, padded=True)
        assert real.tolist() == sorted(where, reverse=True)
        assert rows.tobytes() == table[where].tobytes().ljust(table.nbytes, b"\0")
        assert table.tobytes() == before.tobytes()


def grouped(table, keys, aggregates):
    return frame(table).groupby(keys, dropna=False).agg(**aggregates).reset_index()


@pytest.mark.parametrize("keys", KEYS, ids=len)
def test_group_by_each_kind_of_key(keys, simd, rng):
    aggregates = {how: ("row", how) for how in AGGREGATES}
    for count in COUNTS:
        table = rng.choice(draw(rng, count // 3 + 1, keys), count)
        table["row"] = np.arange(count)
        assert_same(oblivious.group_by(table, keys, aggregates), grouped(table, keys, aggregates))


@pytest.mark.parametrize("dtype", [*NUMBERS, "M8[ns]", "m8[s]"])
def test_aggregates_of_each_type(dtype, rng):
    table = draw(rng, 400, [dtype])
    table["row"] = rng.integers(150, size=400)
    aggregates = {how: (dtype, how) for how in AGGREGATES[1:]}
    assert_same(oblivious.group_by(table, "row", aggregates), grouped(table, "row", aggregates))
    if dtype != "M8[ns]":
        if dtype[0] == "f":
            table[dtype] = rng.choice([np.nan, -2.5, 0.125, 3e6], 400)
        wide = table.astype([(dtype, {"f4": "f8", "?": "i8"}.get(dtype, dtype)), ("row", "i4")])
        sums = {"total": (dtype, "sum")}
        assert_same(oblivious.group_by(table, "row", sums), grouped(wide, "row", sums))


def test_group_by_with_no_aggregates_gives_the_distinct_keys(rng):
    table = draw(rng, 100, ["U3"])
    assert oblivious.group_by(table, "U3")["U3"].tolist() == sorted(set(table["U3"]))


def two_tables(rng, count, keys):
    pool = draw(rng, count + 1, keys)
    left, right = rng.choice(pool, count), pool[: count // 3]
    left["row"] = np.arange(count)
    return left, right[frame(right).drop_duplicates(keys).index][::2]


@pytest.mark.parametrize("keys", KEYS, ids=len)
def test_inner_and_left_joins(keys, simd, rng):
    for count in COUNTS:
        left, right = two_tables(rng, count, keys)
        expected = frame(left).merge(frame(right), on=keys, how="left", indicator="matched")
        expected = expected.fillna({"row_y": 0}).assign(matched=expected["matched"] == "both")
        assert_same(oblivious.join(left, right, keys, how="left"), expected)
        inner = expected[expected["matched"]].drop(columns="matched")
        assert_same(oblivious.join(left, right, keys), inner)


@pytest.mark.parametrize(
    ("narrow", "wide", "values"),
    [("u1", "i8", [1, 257, -255]), ("U1", "U4", ["a", "ab", "ba"]), ("f4", "f8", [0.1, 0.5, 2])],
)
def test_a_join_widens_the_narrower_key_and_cuts_none_short(narrow, wide, values):
    right = np.array(list(zip(values, range(3), strict=True)), [("id", wide), ("number", "i1")])
    left = right[["id"]].astype([("id", narrow)])
    assert oblivious.join(left, right, "id")["number"].tolist() == (
        frame(left).merge(frame(right), on="id")["number"].tolist()
    )


def test_padding_passes_through_a_query_and_never_counts_as_a_key_of_zero(threads, rng):
    count = 70_000  # Enough for the loops to be split.
    sales = np.rec.fromarrays(rng.integers(0, 50, (2, count)), names="shop,price")
    shops = np.rec.fromarrays([np.arange(40), np.arange(40) % 3], names="shop,region")
    options = {"padded": True, "threads": threads}
    totals = {"total": ("price", "sum"), "sales": ("price", "size")}
    for is_open in (shops.shop % 5 != 0, shops.shop % 5 != 1):
        dear = oblivious.select(sales, sales.price > 20, **options)
        opened = oblivious.select(shops, is_open, **options)
        joined = oblivious.join(dear, opened, "shop", **options)
        regions = oblivious.group_by(joined, "region", totals, **options)
        assert len(regions.rows) == count
        expected = frame(sales).query("price > 20").merge(frame(shops[is_open]), on="shop")
        assert_same(regions.rows[regions.real], grouped(expected, "region", totals))
        assert len(oblivious.join(dear, opened, "shop", how="left")) == dear.real.sum()
        assert len(oblivious.select(dear, dear.rows["price"] < 99)) == dear.real.sum()


T = np.array([(2, 0.5, "b"), (2, 1.5, "a")], [("id", "i8"), ("price", "f8"), ("name", "U1")])
OBJECTS = T.astype([("id", "i8"), ("price", "f8"), ("name", "O")])
BAD_CALLS = {
    "no field 'ID', only id, price, name": lambda: oblivious.group_by(T, "ID"),
    "name or a list of names, not 3": lambda: oblivious.group_by(T, 3),
    r"list of names, not \[\]": lambda: oblivious.join(T, T, []),
    "must be a structured array": lambda: oblivious.sort("id", np.ones(3)),
    r"table\['name'\] holds Python objects": lambda: oblivious.select(OBJECTS, [1, 0]),
    r"rows\['name'\] holds Python objects": lambda: oblivious.shuffle(OBJECTS),
    r"pass left.to_records": lambda: oblivious.join(frame(T), T, "id"),
    "has a mask": lambda: oblivious.scan(np.ma.masked_equal([1, 2], 2)),
    "not complex128": lambda: oblivious.sort(np.ones(3, complex)),
    "aggregates must be like": lambda: oblivious.group_by(T, "id", {"price": "sum"}),
    "not 'mean'; divide": lambda: oblivious.group_by(T, "id", {"a": ("price", "mean")}),
    "has no sum: it holds <U1": lambda: oblivious.group_by(T, "id", {"a": ("name", "sum")}),
    "has no sum: it holds float16": lambda: oblivious.scan(np.ones(3, "f2")),
    "two fields called 'id'": lambda: oblivious.group_by(T, "id", {"id": ("price", "sum")}),
    "id must be a primary key of right": lambda: oblivious.join(T, T, "id"),
    "'inner' or 'left', not 'outer'": lambda: oblivious.join(T, T, "name", how="outer"),
    "int64 in left and uint64 in right": lambda: oblivious.join(
        T, np.ones(1, [("id", "u8")]), "id"
    ),
    "the same kind of row": lambda: oblivious.merge([1, 2], [1.5]),
    "not by both": lambda: oblivious.scan([1], starts=[1], by=[1]),
    "one key for each of 1 values": lambda: oblivious.scan([1], by=[1, 2]),
    r"where must have shape \(2,\)": lambda: oblivious.select(T, [True]),
    r"real must have shape \(2,\)": lambda: oblivious.group_by(oblivious.Padded(T, [True]), "id"),
    "at most 4294967296 rows": lambda: oblivious.scan(np.broadcast_to(1, 2**32 + 1)),
}


@pytest.mark.parametrize("cause", BAD_CALLS)
def test_a_bad_table_is_named(cause):
    with pytest.raises(ValueError, match=cause):
        BAD_CALLS[cause]()


def test_the_manuals_examples_give_what_they_say():
    page = (Path(__file__).parents[2] / "docs/primitives.md").read_text()
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert (names["kept"], len(names["dear"].rows)) == (2, 4)
    assert names["totals"].tolist() == [("north", 15.5)]
