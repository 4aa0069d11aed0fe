"""Ctrl-C, stood in for by a timer of this process's CPU time, which no load can delay."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from pyteems import oblivious
from pyteems.oblivious import _in_place

LONG_CALLS = {
    "sort": lambda table, threads: oblivious.sort(table["id"].copy(), table, threads=threads),
    "sort by text": lambda table, threads: oblivious.sort("text", table, threads=threads),
    "shuffle": lambda table, threads: oblivious.shuffle(table, threads=threads),
    "group_by": lambda table, threads: oblivious.group_by(table, "text", threads=threads),
    "join": lambda table, threads: oblivious.join(table, table, "id", threads=threads),
}


@contextmanager
def signal_after(cpu_seconds, handler=signal.default_int_handler):
    before = signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def numbered(count):
    table = np.zeros(count, [("id", "u8"), ("text", "S120")])
    table["id"] = np.arange(count)[::-1]
    return table


@pytest.fixture(scope="module")
def table():
    return numbered(2**22)


@pytest.mark.parametrize(("name", "threads"), [*((name, 1) for name in LONG_CALLS), ("sort", 3)])
def test_a_long_call_stops_and_changes_nothing(name, threads, table, monkeypatch):
    monkeypatch.setenv("TEEMS_SIMD", "portable")  # So that each would take many seconds.
    started = time.process_time()
    with pytest.raises(KeyboardInterrupt), signal_after(0.6):
        LONG_CALLS[name](table, threads)
    assert time.process_time() - started < 0.6 + 2 * threads
    assert np.array_equal(table["id"], np.arange(len(table))[::-1])


@pytest.fixture
def all_calls_are_long(monkeypatch):
    monkeypatch.setattr(_in_place, "_SHORT_WORK", 0)


def test_a_call_on_copies_writes_every_array_back(all_calls_are_long, threads):
    for dtype in ("u8", "f4"):
        table = numbered(70_001)
        keys = table["id"].astype(dtype)
        oblivious.sort(keys, table, threads=threads)
        assert keys.tolist() == table["id"].tolist() == list(range(70_001))
    assert oblivious.compact(table, table["id"] % 2) == 35_000
    oblivious.expand(table, [5, 9])
    assert table["id"][[5, 9]].tolist() == [1, 3]


def test_without_room_for_a_copy_a_call_ends_before_it_raises(all_calls_are_long, monkeypatch):
    monkeypatch.setattr(_in_place, "available_memory_bytes", lambda: 0)
    table = numbered(2**19)
    with pytest.raises(KeyboardInterrupt), signal_after(0.02):
        oblivious.sort("id", table)
    assert np.array_equal(table["id"], np.arange(2**19))


def test_a_handler_that_returns_and_another_thread_let_a_call_finish(all_calls_are_long):
    first, second, handled = numbered(2**19), numbered(1000), []
    with signal_after(0.02, lambda *_: handled.append(True)):
        oblivious.sort("id", first)
    with ThreadPoolExecutor() as pool:
        pool.submit(oblivious.sort, "id", second).result()
    assert handled
    assert all(np.array_equal(each["id"], np.arange(len(each))) for each in (first, second))
