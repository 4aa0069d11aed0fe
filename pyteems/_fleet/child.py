"""A supervised process, as its supervisor sees it."""

import codecs
import ctypes
import os
import select
import signal
import socket
import traceback
from contextlib import suppress
from pathlib import Path

from pyteems._fleet.messages import BEAT_SECONDS, READ_BYTES, SUPERVISOR, Message, decode_line
from pyteems._fleet.pipe import Pipe
from pyteems._fleet.role import Role, run_role

_STALL_BEATS = 4
_DISK_STALL_BEATS = 60
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_CONTROL_FD = 3
_BEAT_LABEL = f"{SUPERVISOR} ".encode()


class Child:
    """Forks a process that runs `role`, on the given CPUs if there are any."""

    def __init__(self, name: str, role: Role, settings: Message, cpus: list[int]) -> None:
        self.name = name
        self.busy = True
        self.awaits: str | None = None
        self._control, theirs = socket.socketpair()
        self._log_fd, their_log = os.pipe()
        supervisor = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _set_up(name, supervisor, theirs.fileno(), their_log, cpus)
                # A copy, so that the supervisor sees the end of the stream only at the exit.
                run_role(name, role, settings, socket.socket(fileno=os.dup(_CONTROL_FD)))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        theirs.close()
        os.close(their_log)
        os.set_blocking(self._log_fd, False)
        self.pipe = Pipe(self._control.fileno(), self._control.fileno())
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._cpu_ticks = 0
        self._stalled_beats = 0

    def register(self, poll: "select.poll") -> None:
        self.pipe.register(poll)
        poll.register(self._log_fd, select.POLLIN)

    def read_messages(self, ready: set[int]) -> bytes:
        """The lines for the controller. Heartbeats end here."""
        onward = []
        for line in self.pipe.exchange(ready):
            if line.startswith(_BEAT_LABEL):
                _, beat = decode_line(line)
                self.busy, self.awaits = beat["busy"], beat["awaits"]
            else:
                onward += [line, b"\n"]
        return b"".join(onward)

    def read_log(self, ready: set[int]) -> str:
        """What it has printed since the last call."""
        if self._log_fd in ready:
            with suppress(BlockingIOError):
                return self._decoder.decode(os.read(self._log_fd, READ_BYTES))
        return ""

    def check_progress(self) -> str | None:
        """Called at every beat. Says once how the process has stalled, if it has.

        A long ECALL silences the heartbeat, and so does a crowded machine. Both leave the process
        using or awaiting a core, which a stopped or deadlocked one does not.
        """
        self.pipe.quiet_beats += 1
        if self.pipe.quiet_beats == 1:
            self._stalled_beats = 0
            return None
        self.busy = True
        states, cpu_ticks = _scheduling(self.pid)
        working = "R" in states or cpu_ticks != self._cpu_ticks
        self._cpu_ticks = cpu_ticks
        self._stalled_beats = 0 if working else self._stalled_beats + 1
        limit = _DISK_STALL_BEATS if "D" in states else _STALL_BEATS
        if self._stalled_beats < limit:
            return None
        self._stalled_beats = 0
        if states & {"T", "t"}:
            return "stalled (a signal or a debugger stopped it)"
        return f"stalled (it has neither answered nor computed for {limit * BEAT_SECONDS:.0f} s)"

    def reap(self) -> tuple[int, str]:
        """Waits for the exit. Returns the status and the rest of the log."""
        _, status = os.waitpid(self.pid, 0)
        last_output = self.read_log({self._log_fd})
        os.close(self._log_fd)
        self._control.close()
        return os.waitstatus_to_exitcode(status), last_output


def _set_up(name: str, supervisor: int, control_fd: int, log_fd: int, cpus: list[int]) -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != supervisor:
        os._exit(1)  # It died before the line above.
    libc.prctl(_PR_SET_NAME, name.encode())
    os.dup2(log_fd, 1)
    os.dup2(log_fd, 2)
    os.dup2(control_fd, _CONTROL_FD)
    highest = max(int(entry.name) for entry in Path("/proc/self/fd").iterdir())
    os.closerange(_CONTROL_FD + 1, highest + 1)
    if cpus:
        os.sched_setaffinity(0, cpus)


def _scheduling(pid: int) -> tuple[set[str], int]:
    """The states of a process's threads, and their CPU time in clock ticks."""
    states, cpu_ticks = set(), 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):  # The thread has just ended.
            fields = (thread / "stat").read_text().rpartition(")")[2].split()
            states.add(fields[0])
            cpu_ticks += int(fields[11]) + int(fields[12])
    return states, cpu_ticks
