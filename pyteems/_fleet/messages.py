"""The lines that pass between the controller, the supervisors and their processes.

A line is a label, a space and a JSON object with a `kind`. From the controller, the label lists
the receivers. Towards it, the label is the sender. A supervisor passes lines on unread, and labels
those for its processes with the moment of their arrival on its own host's monotonic clock.
"""

import json
import signal
from typing import Any

Message = dict[str, Any]

SUPERVISOR = "supervisor"
# A supervisor's first line. What a login script prints before it is skipped.
GREETING = b"pyteems supervisor"
BEAT_SECONDS = 1.0
READ_BYTES = 2**16


def encode_line(label: str, kind: str, **fields: Any) -> bytes:
    return f"{label} {json.dumps({'kind': kind, **fields})}\n".encode()


def decode_line(line: bytes) -> tuple[str, Message]:
    label, _, body = line.partition(b" ")
    return label.decode(), json.loads(body)


class Lines:
    """Cuts a stream into lines, in time proportional to its length however long they are."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def feed(self, data: bytes) -> list[bytes]:
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._pieces, lines[0]])
            self._pieces.clear()
        self._pieces.append(rest)
        return lines


def describe_exit(status: int) -> str:
    """Words for an exit status, which is negative for a signal."""
    if status == -signal.SIGKILL:
        return "was killed (out of memory?)"
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
