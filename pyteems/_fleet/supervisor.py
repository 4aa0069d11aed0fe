"""The one process on each host that forks, watches and stops the others.

It has no thread and no enclave, so forking is always safe, and far faster than starting an
interpreter for each server. It stops everything when its input closes or falls silent.
"""

import gc
import os
import pkgutil
import resource
import select
import signal
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from pyteems import __version__, _machine
from pyteems._backend import check_backend
from pyteems._errors import TeemsError
from pyteems._fleet.child import Child
from pyteems._fleet.messages import (
    BEAT_SECONDS,
    SUPERVISOR,
    Message,
    decode_line,
    describe_exit,
    encode_line,
    packets,
)
from pyteems._fleet.pipe import Pipe

_FIRST_ORDER_SECONDS = 120


class Supervisor:
    def __init__(self, controller: Pipe) -> None:
        self._controller = controller
        self._children: dict[str, Child] = {}
        self._silence_seconds: float | None = _FIRST_ORDER_SECONDS
        self._scratch_folders = ExitStack()

    def run(self) -> None:
        next_beat = time.monotonic()
        try:
            while not self._controller.ended and not self._cut_off():
                self._relay(next_beat - time.monotonic())
                if time.monotonic() >= next_beat:
                    self._beat()
                    next_beat = time.monotonic() + BEAT_SECONDS
        finally:
            self._stop_all()
            self._scratch_folders.close()
        # The end of the output may come much later, if a background job shares it.
        self._send(encode_line(SUPERVISOR, "stopped"))

    def _send(self, lines: bytes) -> None:
        for packet in packets(lines):
            self._controller.write(packet)

    def _cut_off(self) -> bool:
        limit = self._silence_seconds
        return limit is not None and self._controller.quiet_beats * BEAT_SECONDS > limit

    def _relay(self, timeout_seconds: float) -> None:
        poll = select.poll()
        self._controller.register(poll)
        for child in self._children.values():
            child.register(poll)
        ready = {fd for fd, _ in poll.poll(max(0, timeout_seconds) * 1000)}
        for child in list(self._children.values()):
            self._pass_on_log(child, child.read_log(ready))
            self._send(child.read_messages(ready))
            if child.pipe.ended:
                self._reap(child)
        for line in self._controller.exchange(ready):
            self._dispatch(line)

    def _dispatch(self, line: bytes) -> None:
        receivers, _, body = line.partition(b" ")
        if receivers.decode() == SUPERVISOR:
            self._execute(decode_line(line)[1])
            return
        stamped = b"%.6f %b\n" % (time.monotonic(), body)
        for name in receivers.decode().split(","):
            if name in self._children:
                self._children[name].pipe.write(stamped)

    def _execute(self, order: Message) -> None:
        if order["kind"] == "survey":
            self._silence_seconds = order["silence_seconds"]
            os.environ.update(order["environment"])
            self._send(encode_line(SUPERVISOR, "survey", **_survey(order["backend"])))
        elif order["kind"] == "spawn":
            role = pkgutil.resolve_name(order["role"])
            gc.freeze()  # Or each child's collector would copy every page of the shared heap.
            name, settings = order["name"], order["settings"]
            if settings.get("needs_scratch"):  # The child is killed, so it cannot clean up.
                folder = tempfile.TemporaryDirectory(prefix="teems-scratch-")
                settings["scratch"] = self._scratch_folders.enter_context(folder)
            self._children[name] = Child(name, role, settings, order["cpus"])

    def _beat(self) -> None:
        self._controller.quiet_beats += 1
        children = self._children.values()
        for child in children:
            if stall := child.check_progress():
                self._send(encode_line(child.name, "failed", cause=stall, echo=False))
        busy = any(child.busy for child in children)
        waits = {child.name: child.awaits for child in children if child.awaits}
        self._send(encode_line(SUPERVISOR, "beat", busy=busy, waits=waits))

    def _pass_on_log(self, child: Child, text: str) -> None:
        if text:
            self._send(encode_line(child.name, "log", text=text))

    def _reap(self, child: Child) -> None:
        del self._children[child.name]
        status, last_output = child.reap()
        self._pass_on_log(child, last_output)
        self._send(encode_line(child.name, "exited", cause=describe_exit(status)))

    def _stop_all(self) -> None:
        children = list(self._children.values())
        # All are frozen first, so that none logs the death of another as a failure.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for child in children:
                os.kill(child.pid, number)
        for child in children:
            self._reap(child)


def _survey(backend: str) -> Message:
    try:
        check_backend(backend)
    except TeemsError as error:
        return {"version": __version__, "problem": str(error)}
    return {
        "version": __version__,
        "problem": None,
        "machine": Path("/proc/sys/kernel/random/boot_id").read_text(),
        "cpus": _machine.core_cpus(),
        "cpu_quota": _machine.cpu_quota(),
        "memory_bytes": _machine.available_memory_bytes(),
    }


def main() -> None:
    # A parent that ignores SIGCHLD passes that on, and no child could then be waited for.
    for number in (signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    controller = Pipe(os.dup(0), os.dup(1))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # A stray print must not reach the controller as a message.
    Supervisor(controller).run()


if __name__ == "__main__":
    main()
