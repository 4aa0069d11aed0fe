"""Finds the processes of a fleet, and checks that they end."""

import time

import psutil


def descendant(name, of=None):
    (found,) = (p for p in (of or psutil.Process()).children(recursive=True) if p.name() == name)
    return found


def assert_gone(processes):
    deadline = time.monotonic() + 30
    while any(map(_runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(filter(_runs, processes))


def _runs(process):
    try:
        # An orphan stays a zombie where no init process reaps it.
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
