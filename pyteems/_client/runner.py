"""Keeps a user online: the link and the mail handler each get a thread, and the caller waits.

So a program that is slow to handle what it receives does not delay a bundle.
"""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyteems._client.exchange import Exchange
from pyteems._client.home import Home, disk_errors, online_lock
from pyteems._client.link import Courier, Link
from pyteems._client.mail_handler import MailHandler
from pyteems._client.planning import Lease


async def stay_online(
    folder: Path, epochs: int | None, timeout: float | None, courier_type: type[Courier] = Courier
) -> None:
    """Returns, or is cancelled, only once all mail that arrived has been processed."""
    loop = asyncio.get_running_loop()
    with disk_errors(), online_lock(folder), ThreadPoolExecutor(2, "teems-client") as pool:
        with contextlib.closing(Home(folder)) as home, home.store.reading():
            saved = max(home.store.epoch(), home.spool.last_epoch())
        exchange = Exchange(home.manifest.params)
        courier = courier_type(exchange, home.spool, saved, epochs)
        link = Link(home.manifest, home.identity.credentials, courier)
        worker = _HandlerThread(folder, exchange)
        link_thread = _LinkThread(link, timeout, worker)
        threads = [loop.run_in_executor(pool, each.run) for each in (link_thread, worker)]
        try:
            await asyncio.wait(threads, return_when=asyncio.FIRST_COMPLETED)
        finally:
            link_thread.stop()
            results = await asyncio.gather(*threads, return_exceptions=True)
        for result in results:
            if result is not None:
                raise result


class _HandlerThread:
    def __init__(self, folder: Path, exchange: Exchange) -> None:
        self.prepared = threading.Event()
        self._folder = folder
        self._exchange = exchange
        self._finishing = False

    def run(self) -> None:
        try:
            with contextlib.closing(Home(self._folder)) as home:
                handler = MailHandler(home, Lease())
                while True:
                    self._exchange.changed.clear()
                    last_round = self._finishing
                    self._exchange.serve(handler)
                    self.prepared.set()
                    if last_round:
                        return
                    self._exchange.changed.wait()
        finally:
            self.prepared.set()

    def finish(self) -> None:
        self._finishing = True
        self._exchange.changed.set()


class _LinkThread:
    def __init__(self, link: Link, timeout: float | None, handler: _HandlerThread) -> None:
        self._handler = handler
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(link.run(timeout))

    def run(self) -> None:
        self._handler.prepared.wait()  # Before anything is on the network.
        try:
            with (
                asyncio.Runner(loop_factory=lambda: self._loop),
                contextlib.suppress(asyncio.CancelledError),
            ):
                self._loop.run_until_complete(self._task)
        finally:
            self._handler.finish()

    def stop(self) -> None:
        with contextlib.suppress(RuntimeError):  # Its loop has already closed.
            self._loop.call_soon_threadsafe(self._task.cancel)
