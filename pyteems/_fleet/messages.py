"""The lines that pass between the controller, the supervisors and their processes.

A line is a label, a space and a JSON object with a `kind`. From the controller, the label lists
the receivers. Towards it, the label is the sender. A supervisor passes lines on unread, and labels
those for its processes with the moment of their arrival on its own host's monotonic clock.

A supervisor shares its output with login scripts and their background jobs, which may print at any
time. So it cuts its lines into marked packets, each short enough for one atomic write to a pipe.
"""

import json
import select
import signal
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]

SUPERVISOR = "supervisor"
BEAT_SECONDS = 1.0
READ_BYTES = 2**16
# JSON escapes both control characters. srun passes output on only at the end of a line.
_PACKET_START, _PACKET_END = b"\x1epyteems ", b"\x1f\n"
_PAYLOAD_BYTES = select.PIPE_BUF - len(_PACKET_START + _PACKET_END)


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


def packets(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _PAYLOAD_BYTES):
        yield _PACKET_START + data[start : start + _PAYLOAD_BYTES] + _PACKET_END


class Payloads:
    """Takes what `packets` wrapped out of a stream, and drops whatever lies between."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> bytes:
        *ended, rest = (self._rest + data).split(_PACKET_END)
        self._rest = rest[-select.PIPE_BUF :]
        parts = (each.rpartition(_PACKET_START) for each in ended)
        return b"".join(payload for _, start, payload in parts if start)


def describe_exit(status: int) -> str:
    """Words for an exit status, which is negative for a signal."""
    if status == -signal.SIGKILL:
        return "was killed (out of memory?)"
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
