"""The controller's end of one supervisor, with a thread for each direction."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from pyteems._fleet.launcher import Connection
from pyteems._fleet.messages import (
    BEAT_SECONDS,
    SUPERVISOR,
    Lines,
    Message,
    Payloads,
    decode_line,
    encode_line,
)

_START_SECONDS = 60


class Event(NamedTuple):
    link: "SupervisorLink"
    sender: str
    message: Message


class SupervisorLink:
    """Puts what the host says on `events`, and last of all the supervisor's `ended`."""

    def __init__(self, connection: Connection, events: SimpleQueue[Event]) -> None:
        self.host = connection.host
        self.logs: dict[str, Path] = {}  # By process.
        self._connection = connection
        self._events = events
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._started = False
        self._quiet_beats = 0
        self._receiver = threading.Thread(target=self._receive, daemon=True)
        self._receiver.start()
        threading.Thread(target=self._send, daemon=True).start()

    def send(self, line: bytes) -> None:
        self._outbox.put(line)

    def check_silence(self) -> str | None:
        """Called at every beat. Says why the host is given up, if it is."""
        self._quiet_beats += 1
        if not self._silent():
            return None
        if self._started:
            return f"it has not answered for {self._patience():g} s (down or cut off?)"
        return f"its supervisor did not start within {self._patience():g} s"

    def stop(self) -> None:
        self._outbox.put(None)

    def wait_stopped(self, seconds: float) -> None:
        if not self._silent():
            self._receiver.join(seconds)

    def _patience(self) -> float:
        return self.host.silence_seconds if self._started else _START_SECONDS

    def _silent(self) -> bool:
        return self._quiet_beats * BEAT_SECONDS > self._patience()

    def _send(self) -> None:
        # A failure shows on the receiving side, with its cause. ValueError is a closed file.
        with suppress(OSError, ValueError):
            while (line := self._next_line()) is not None:
                self._connection.send(line)
            self._connection.close_input()

    def _next_line(self) -> bytes | None:
        try:
            return self._outbox.get(timeout=BEAT_SECONDS)
        except Empty:
            return encode_line(SUPERVISOR, "beat")

    def _receive(self) -> None:
        with suppress(OSError, ValueError):
            for line in self._lines():
                sender, message = decode_line(line)
                if (sender, message["kind"]) == (SUPERVISOR, "stopped"):
                    break
                self._take(sender, message)
        self._events.put(Event(self, SUPERVISOR, {"kind": "ended"}))

    def _lines(self) -> Iterator[bytes]:
        payloads, lines = Payloads(), Lines()
        while data := self._connection.receive():
            if own := payloads.feed(data):
                self._started, self._quiet_beats = True, 0
                yield from lines.feed(own)

    def _take(self, sender: str, message: Message) -> None:
        if message["kind"] != "log":
            self._events.put(Event(self, sender, message))
        elif sender in self.logs:
            # A full disk should cost the log and not the run.
            with suppress(OSError), self.logs[sender].open("a", encoding="utf-8") as log:
                log.write(message["text"])

    def why_ended(self) -> str:
        return self._connection.why_ended()
