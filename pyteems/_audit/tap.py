"""A loopback relay in front of one client, which notes the size and time of each frame."""

import asyncio
import contextlib
import random
import time
from collections import defaultdict

from pyteems._formats.manifest import ServerEntry
from pyteems._formats.wire import BATCH, FRAME, Kind

_STAGGER_SECONDS = 0.01


class Tap:
    def __init__(self, server: ServerEntry) -> None:
        self.epoch = 0  # Of the last mailbox.
        self.answered = 0  # The epoch of the last bundle.
        self.frames: dict[int, list[tuple[int, int]]] = defaultdict(list)  # Kinds and sizes.
        self.delays: dict[int, float] = {}  # Seconds from the mailbox before to an epoch's bundle.
        self.sent_ahead = False  # As a client does whose round trip is long for the epoch.
        self._handed_over: dict[int, float] = {}
        self._server = server

    async def listen(self) -> asyncio.Server:
        return await asyncio.start_server(self._relay, "127.0.0.1", 0)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            upstream = await asyncio.open_connection(self._server.host, self._server.port)
            await asyncio.gather(self._pump(reader, upstream[1]), self._pump(upstream[0], writer))

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.closing(sink), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            while True:
                header = await source.readexactly(FRAME.size)
                _, kind, _, length = FRAME.unpack(header)
                payload = await source.readexactly(length)
                if kind == Kind.mailboxes:
                    # Otherwise the watched clients would compete for the cores in a fixed order.
                    await asyncio.sleep(random.uniform(0, _STAGGER_SECONDS))
                self._note(kind, payload)
                sink.write(header + payload)

    def _note(self, kind: int, payload: bytes) -> None:
        now, epoch = time.perf_counter(), self.epoch
        if kind == Kind.mailboxes:
            self.epoch = epoch = BATCH.unpack_from(payload)[0]
            self._handed_over[epoch] = now
        elif kind == Kind.bundles:
            self.answered = epoch = BATCH.unpack_from(payload)[0]
            self.sent_ahead |= 0 < self.epoch < epoch - 1
            if epoch - 1 in self._handed_over:
                self.delays[epoch] = now - self._handed_over[epoch - 1]
        self.frames[epoch].append((kind, len(payload)))
