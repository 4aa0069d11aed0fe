"""A network between clients and one server, which can be slow or go dead."""

import asyncio
import contextlib
import threading
import time


class Relay:
    def __init__(self, port):
        self.delay = 0.0  # Seconds, each way.
        self.links = 0
        self._dead_links = 0
        self._target = port
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._carry, "127.0.0.1", 0)
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever)

    def kill_links(self):
        """They stay open, and carry nothing more."""
        self._dead_links = self.links

    async def _carry(self, reader, writer):
        self.links += 1
        link = self.links
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._target)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(
                self._forward(link, reader, server_writer),
                self._forward(link, server_reader, writer),
            )
        writer.close()
        server_writer.close()

    async def _forward(self, link, reader, writer):
        def later(action, *arguments):
            if link > self._dead_links:
                self._loop.call_at(time.monotonic() + self.delay, action, *arguments)

        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                later(writer.write, data)
        later(writer.close)
        await asyncio.Event().wait()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop()
