import pytest

from pyteems._host import board_log


@pytest.fixture
def eager_checkpoints(monkeypatch):
    """One client's in each epoch, as soon as the log is as large as the cells."""
    monkeypatch.setattr(board_log, "_LEAST_LOG_BYTES", 1)
    monkeypatch.setattr(board_log, "LOG_TO_CELLS", 1)
    monkeypatch.setattr(board_log, "_PIECE_BYTES", 1)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(board_log.os, "fdatasync", lambda file: None)
    monkeypatch.setattr(board_log.os, "fsync", lambda file: None)
