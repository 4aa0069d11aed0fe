from collections import Counter

import numpy as np
import pytest

from pyteems import _core, oblivious

SHAPES = [(0, 8), (1, 8), (3, 1), (63, 7), (65, 64), (1000, 100), (9001, 256)]


def tables(rng):
    for shape in SHAPES:
        rows = rng.integers(0, 256, shape, dtype=np.uint8)
        yield rows, rows.copy()


def bag(rows):
    return Counter(map(bytes, rows))


def test_sort_moves_each_row_with_its_key(simd, threads, rng):
    for rows, before in tables(rng):
        keys = rng.integers(0, 2**64, len(rows), dtype=np.uint64)
        order = np.argsort(keys)
        expected = keys[order]
        oblivious.sort(keys, rows, threads=threads)
        assert np.array_equal(keys, expected)
        assert np.array_equal(rows, before[order])


def test_shuffle_keeps_the_rows_and_never_repeats(simd, threads, rng):
    for rows, before in tables(rng):
        again = rows.copy()
        oblivious.shuffle(rows, threads=threads)
        oblivious.shuffle(again, threads=threads)
        assert bag(rows) == bag(before)
        assert len(rows) < 63 or not np.array_equal(rows, again)


def test_expand_undoes_compact(simd, threads, rng):
    for rows, before in tables(rng):
        keep = rng.random(len(rows)) < 0.4
        count = oblivious.compact(rows, keep, threads=threads)
        assert np.array_equal(rows[:count], before[keep])
        oblivious.expand(rows, np.flatnonzero(keep), threads=threads)
        assert np.array_equal(rows[keep], before[keep])
        assert bag(rows) == bag(before)


def test_arguments_that_are_only_read_may_be_lists_or_views_of_the_rows():
    rows = np.array([[0, 1], [5, 2], [0, 3], [7, 4]], dtype=np.uint8)
    assert oblivious.compact(rows, rows[:, 0]) == 2
    assert rows[:2].tolist() == [[5, 2], [7, 4]]
    oblivious.expand(rows, [2, 3])
    assert rows[2:].tolist() == [[5, 2], [7, 4]]
    assert oblivious.compact(rows, [0, 0, 0, 256]) == 1
    assert rows[0].tolist() == [7, 4]
    oblivious.expand(rows, [])


def read_only(array):
    array.flags.writeable = False
    return array


BAD_CALLS = {
    "must be a numpy array, not list": lambda keys, rows: oblivious.sort(list(keys), rows),
    "byte order, not >u8": lambda keys, rows: oblivious.sort(keys.view(">u8"), rows),
    r"shape \(4,\), one for each row": lambda keys, rows: oblivious.sort(keys[:3], rows),
    r"shape \(n, width\)": lambda keys, rows: oblivious.shuffle(rows[0, 0, ...]),
    "width at least 1": lambda keys, rows: oblivious.shuffle(rows[:, :0]),
    "rows must be C-contiguous": lambda keys, rows: oblivious.shuffle(rows[:, :4]),
    "keys must be C-contiguous": lambda keys, rows: oblivious.sort(keys[::-1], rows),
    "rows is read-only": lambda keys, rows: oblivious.sort(keys, read_only(rows)),
    "keys is read-only": lambda keys, rows: oblivious.sort(read_only(keys), rows),
    "overlap": lambda keys, rows: oblivious.sort(rows.view(np.uint64).ravel(), rows),
    "booleans or integers, not float64": lambda keys, rows: oblivious.compact(rows, np.ones(4)),
    "keep must have shape": lambda keys, rows: oblivious.compact(rows, [True]),
    "integers, not bool": lambda keys, rows: oblivious.expand(rows, [False, True]),
    "at most the 4 rows": lambda keys, rows: oblivious.expand(rows, range(5)),
    r"positions\[2\] = 1 follows 1": lambda keys, rows: oblivious.expand(rows, [0, 1, 1]),
    "run from -1 to 2": lambda keys, rows: oblivious.expand(rows, [-1, 2]),
    "run from 1 to 4": lambda keys, rows: oblivious.expand(rows, [1, 4]),
    "threads .* not 0": lambda keys, rows: oblivious.shuffle(rows, threads=0),
    "threads .* not 1.5": lambda keys, rows: oblivious.sort(keys, rows, threads=1.5),
}


@pytest.mark.parametrize("cause", BAD_CALLS)
def test_a_bad_argument_is_named_and_changes_nothing(cause):
    keys = np.array([3, 2, 1, 0], dtype=np.uint64)
    rows = np.arange(32, dtype=np.uint8).reshape(4, 8)
    with pytest.raises(ValueError, match=cause):
        BAD_CALLS[cause](keys, rows)
    assert keys.tolist() == [3, 2, 1, 0]
    assert rows.ravel().tolist() == list(range(32))


def test_an_unknown_simd_path_is_refused(monkeypatch):
    monkeypatch.setenv("TEEMS_SIMD", "mmx")
    with pytest.raises(ValueError, match="TEEMS_SIMD"):
        oblivious.shuffle(np.zeros((2, 2), dtype=np.uint8))


def test_the_baselines_run_and_refuse_absurd_sizes():
    assert _core.oblivious.time_textbook_sort(12) > 0  # It checks its own result.
    assert _core.oblivious.time_copy(12) > 0
    with pytest.raises(ValueError, match="too many rows"):
        _core.oblivious.time_textbook_sort(60)
