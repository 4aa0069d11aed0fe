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
from pyteems._client.lease import Lease
from pyteems._client.link import Link
from pyteems._client.pace import HANDLER_SECONDS
from pyteems._client.refusals import RefusedError
from pyteems._client.rollback import Consent
from pyteems._client.session_handler import SessionHandler


async def stay_online(
    folder: Path,
    passphrase: str | None,
    epochs: int | None,
    timeout: float | None,
    consent: Consent,
    pace: int = 1,
    handler_type: type[SessionHandler] = SessionHandler,
) -> None:
    """Returns, or is cancelled, only once all mail that arrived has been processed."""
    with disk_errors(), online_lock(folder), contextlib.closing(Home(folder, passphrase)) as home:
        consent.check(home)
        while True:
            exchange = Exchange(home)
            session_handler = handler_type(exchange, home.spool, home.continuity(), epochs, pace)
            link = Link(
                home.manifest, home.identity.credentials, session_handler, home.identity.proxy
            )
            worker = _HandlerThread(folder, passphrase, exchange)
            try:
                return await _run_both(_LinkThread(link, timeout, worker), worker)
            except RefusedError as error:
                consent.answer(home, error, was_attached=session_handler.version > 0)


async def _run_both(link: "_LinkThread", handler: "_HandlerThread") -> None:
    loop = asyncio.get_running_loop()
    with ThreadPoolExecutor(2, "teems-client") as pool:
        threads = [loop.run_in_executor(pool, each.run) for each in (link, handler)]
        try:
            await asyncio.wait(threads, return_when=asyncio.FIRST_COMPLETED)
        finally:
            link.stop()
            results = await asyncio.gather(*threads, return_exceptions=True)
    # The handler's first, since a rollback may be accepted only once the spool is empty.
    for result in reversed(results):
        if result is not None:
            raise result


class _HandlerThread:
    def __init__(self, folder: Path, passphrase: str | None, exchange: Exchange) -> None:
        self.opened = threading.Event()  # A passphrase takes long, but no longer with more mail.
        self._passphrase = passphrase
        self._folder = folder
        self._exchange = exchange
        self._finishing = False

    def run(self) -> None:
        try:
            home = Home(self._folder, self._passphrase)
        finally:
            self.opened.set()
        with contextlib.closing(home):
            handler = self._exchange.make_handler(home, Lease())
            while True:
                self._exchange.changed.clear()
                last_round = self._finishing
                self._exchange.serve(handler)
                if last_round:
                    return handler.stop()
                self._exchange.changed.wait()

    def finish(self) -> None:
        self._finishing = True
        self._exchange.changed.set()


class _LinkThread:
    def __init__(self, link: Link, timeout: float | None, handler: _HandlerThread) -> None:
        async def connect_on_time() -> None:
            handler.opened.wait()
            await asyncio.sleep(HANDLER_SECONDS)
            await link.run(timeout)

        self._handler = handler
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(connect_on_time())

    def run(self) -> None:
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
