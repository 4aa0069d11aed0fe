"""The status that a service reports after each epoch, and what a reader makes of its silence."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from pyteems._errors import InputError
from pyteems._service.documents import Document, dumps, read_document
from pyteems._service.settings import Settings

_PAGE_BYTES = 4096
_LATE_SECONDS = 3  # Beyond the period and twice the last epoch's work.
_READS = 3  # A read can meet a write.
_NOBODY_ONLINE = {"connected": 0, "bundles": 0, "pid": 0}
_IDLE_SERVER = _NOBODY_ONLINE | {
    "host": "",
    "address": "",
    "port": 0,
    "enrolled": 0,
    "store_bytes": 0,
    "set_aside": 0,
    "turned_away": 0,
    "epoch_seconds": 0.0,
}


def first_status(settings: Settings) -> Document:
    address = settings.metrics_address
    host = f"[{address}]" if ":" in address else address
    return {
        "state": "starting",
        "problem": None,
        "backend": settings.backend,
        "epoch": 0,
        "epoch_ms": settings.epoch_ms,
        "capacity": settings.params.clients,
        "invite_only": settings.invite_only,
        "restarts": 0,
        "evictions": 0,
        "metrics": f"http://{host}:{settings.metrics_port}/metrics",
        "controller": "",
        "servers": [],
    }


def this_process() -> str:
    """Its host, its id, and when it started, since ids are used again."""
    return f"{socket.gethostname()} {os.getpid()} {_process_fields(os.getpid())[19]}"


def judged(status: Document, silent_seconds: float) -> Document:
    """Only a fleet that commits its epochs in time is running, or has anyone online."""
    work_seconds = max((server["epoch_seconds"] for server in status["servers"]), default=0)
    due_seconds = status["epoch_ms"] / 1000 + 2 * work_seconds + _LATE_SECONDS
    if status["state"] == "running" and silent_seconds > due_seconds:
        problem = f"no epoch has been reported for {silent_seconds:.0f} s"
        status = status | {"state": "stalled", "problem": problem}
    if status["state"] == "running":
        return status
    return status | {"servers": [server | _NOBODY_ONLINE for server in status["servers"]]}


class StatusFile:
    """It has no lock, with which a stopped reader or writer could hold up the other."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def write(self, status: Document) -> None:
        """In place and padded, so that a full disk can still be reported."""
        data = dumps(status)
        with suppress(OSError):
            if not self._path.is_file():
                self._path.unlink(missing_ok=True)
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
                file.write(data.ljust(-(-len(data) // _PAGE_BYTES) * _PAGE_BYTES))
                file.truncate()

    def last(self, settings: Settings) -> Document:
        """As it was written. What is missing or damaged is as at a first start."""
        for attempt in range(_READS):
            time.sleep(attempt * 0.01)
            try:
                status = _filled(first_status(settings), read_document(self._path))
                return status | {"servers": [_filled(_IDLE_SERVER, it) for it in status["servers"]]}
            except InputError as error:
                problem = f"the last report is lost: {error}"
        return first_status(settings) | {"state": "unknown", "problem": problem}

    def read(self, settings: Settings, held: bool, now: float) -> Document:
        """`held` is whether some `teems serve` has the folder's lock."""
        status, written = self.last(settings), now
        with suppress(OSError):
            written = self._path.stat().st_mtime
        process_state = _state_of(status["controller"])
        if process_state in ("T", "t"):
            problem = "a signal or a debugger has stopped `teems serve`; SIGCONT resumes it"
            status |= {"state": "stalled", "problem": problem}
        elif not held and process_state in (None, "Z", "X"):
            status["state"] = "stopped"
        return judged(status, now - written)


def _filled(blank: Document, found: object) -> Document:
    """Takes the values that have the right type."""
    values = found if isinstance(found, dict) else {}
    return blank | {
        name: value
        for name, value in values.items()
        if name in blank and type(value) is (str if blank[name] is None else type(blank[name]))
    }


def _state_of(process: str) -> str | None:
    """The kernel's letter for it, if it lives and on this machine."""
    with suppress(OSError, ValueError):
        host, pid, started = process.rsplit(" ", 2)
        fields = _process_fields(int(pid))
        if (host, started) == (socket.gethostname(), fields[19]):
            return fields[0]
    return None


def _process_fields(pid: int) -> list[str]:
    stat = Path(f"/proc/{pid}/stat").read_bytes()
    return stat.rpartition(b")")[2].decode().split()
