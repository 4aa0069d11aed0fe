"""Runs a bridge. The link to the fleet has a process of its own, and never waits for XMPP."""

import asyncio
import contextlib
import copy
import logging
import sys
from pathlib import Path
from typing import Any

from pyteems._bridge.component import Component, LinkError, RefusedError
from pyteems._bridge.session import Session
from pyteems._bridge.settings import configure, read_secret
from pyteems._bridge.state import State
from pyteems._client.client import Client
from pyteems._client.home import disk_errors
from pyteems._errors import TeemsError
from pyteems._files import locked

log = logging.getLogger("pyteems.bridge")

_RECONNECT_SECONDS = 1


async def run_bridge(
    client: Client, home: Path, options: dict[str, Any], accept_rollback: bool, pace: int
) -> None:
    """Until it is cancelled, or the user can no longer be kept online."""
    with contextlib.ExitStack() as stack:
        with disk_errors():
            try:
                stack.enter_context(locked(home / "xmpp.lock", mode=0o600))
            except BlockingIOError:
                raise TeemsError(f"the user in {home} has a bridge already") from None
        state = configure(client, home, options)
        link = _ServerLink(client, home, state)
        async with client._online_in_background(
            accept_rollback=accept_rollback, pace=pace
        ) as notes:
            tasks = asyncio.create_task(link.run()), asyncio.create_task(_last_words(notes))
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                cause = done.pop().result()
                await link.tell(f"The bridge has stopped: {cause}")
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
        raise TeemsError(cause)


async def _last_words(notes: asyncio.StreamReader) -> str:
    cause = "the process that kept the user online has ended"
    async for line in notes:
        note = line.decode(sys.getfilesystemencoding(), "replace").strip()
        if note.startswith("error: "):
            cause = note.removeprefix("error: ")
        else:
            log.warning("%s", note)
    return cause


class _ServerLink:
    def __init__(self, client: Client, home: Path, state: State) -> None:
        self._client = client
        self._home = home
        self._state = state
        self._secret = read_secret(state)
        self._saved: State | None = None
        self._component: Component | None = None
        self._save()

    async def run(self) -> str:
        has_connected, complaint = False, ""
        while True:
            try:
                component = Component(self._state, self._secret)
                async with component.connected():
                    has_connected, complaint = True, ""
                    log.info("serving %s as %s", self._state.owner, self._state.component)
                    await self._serve(component)
            except (LinkError, RefusedError) as error:
                # Later the user stays online: leaving would show the fleet what XMPP does.
                if isinstance(error, RefusedError) and not has_connected:
                    raise
                if complaint != (complaint := str(error)):
                    log.warning("%s; trying again", error)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def tell(self, text: str) -> None:
        if self._component is not None:
            self._component.message("", text).send()
            with contextlib.suppress(LinkError):
                await self._component.flush()

    async def _serve(self, component: Component) -> None:
        session = Session(self._client, self._state, component, self._save)
        self._component = component
        try:
            await session.run()
        finally:
            self._component = None
            session.receive_waiting()  # The owner's client shows these as sent.
            self._save()

    def _save(self) -> None:
        if self._state != self._saved:
            self._state.save(self._home)
            self._saved = copy.deepcopy(self._state)
