"""Makes a user. An attempt that was cut short is taken up by the next."""

import asyncio
import contextlib
import logging
import os
import random
from dataclasses import dataclass, replace
from pathlib import Path

from pyteems._client.connection import OLD_FLEET_WARNING, connect
from pyteems._client.continuity import Claim, Continuity
from pyteems._client.home import disk_errors, make_folder, make_store, online_lock
from pyteems._client.pace import Pace
from pyteems._client.refusals import BrokenLinkError, OldFleetError, Refusal, RefusedError
from pyteems._client.session import Credentials, Joined, Mailbox
from pyteems._client.store import Identity, Store
from pyteems._errors import InputError, TeemsError
from pyteems._formats.board import pack_table
from pyteems._formats.bundles import bundle_body
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.member_keys import member_key
from pyteems._formats.wire import ANY_ID

_PAUSE_SECONDS = 0.25
_ATTEMPTS = 20  # Enough to outlast a fleet's restart.

log = logging.getLogger("pyteems.client")


@dataclass(frozen=True)
class Terms:
    """With which fleet to enrol, and how."""

    manifest: Manifest
    insecure: bool
    invitation: Invitation | None
    timeout: float
    proxy: str = ""
    member_secret: bytes = b""  # Of a home that moves. A new one uses its own private key.


async def enrol(folder: Path, terms: Terms, passphrase: str | None) -> None:
    with disk_errors():
        make_folder(folder)
        with online_lock(folder), contextlib.closing(make_store(folder, passphrase)) as store:
            with store.reading():
                if store.epoch():
                    raise InputError(
                        f"{folder} already holds a user; `teems user address` shows its address"
                    )
            try:
                async with asyncio.timeout(terms.timeout):
                    await _Enrolment(store, terms).run()
            except TimeoutError:
                raise TeemsError(
                    f"the fleet did not confirm the enrolment in {terms.timeout:g} seconds; "
                    "it is down or stalled, or its epochs are longer than that"
                ) from None


class _Enrolment:
    def __init__(self, store: Store, terms: Terms) -> None:
        self._store, self._terms = store, terms
        self._manifest, self._invitation = terms.manifest, terms.invitation
        self._key = os.urandom(32)
        self._member_key = member_key(terms.member_secret or self._key, terms.manifest.digest)
        self._pace = Pace()

    async def run(self) -> None:
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                if not await self._resume():
                    await self._begin()
                return
            except BrokenLinkError as error:
                if not attempts_left:
                    raise TeemsError(f"{error}; is the fleet running?") from None
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _resume(self) -> bool:
        """The fleet may have confirmed an enrolment whose notice never came."""
        with self._store.reading():
            earlier = self._store.identity()
        if earlier is None or Manifest.loads(earlier.manifest).digest != self._manifest.digest:
            return False
        who = earlier.credentials
        try:
            await self._confirm(who.client % self._manifest.params.servers, who)
        except RefusedError:
            return False
        return True

    async def _begin(self) -> None:
        count = self._manifest.params.servers
        if self._invitation is not None:
            await self._confirm(self._invitation.client % count, self._invitation)
            return
        for server in random.sample(range(count), count):
            try:
                await self._confirm(server, Invitation(ANY_ID, b""))
                return
            except RefusedError as error:
                if error.reason is Refusal.bad_invitation:
                    raise
        raise TeemsError(f"the fleet is full: its {self._manifest.params.clients} ids are taken")

    async def _confirm(self, server: int, who: Invitation | Credentials) -> None:
        continuity = Continuity.fresh()
        try:
            await self._hold_session(
                server, who, continuity, Claim(continuity, member_key=self._member_key)
            )
        except OldFleetError:
            await self._hold_session(server, who, continuity, None)
            log.warning(OLD_FLEET_WARNING)

    async def _hold_session(
        self,
        server: int,
        who: Invitation | Credentials,
        continuity: Continuity,
        claim: Claim | None,
    ) -> None:
        padding = bundle_body(self._manifest.params)
        async with connect(
            self._manifest, server, who, claim, self._pace, self._terms.proxy
        ) as connection:
            # No mail is worth keeping yet, since nobody has been told the address.
            while True:
                event = await connection.next_event()
                if isinstance(event, Joined):
                    connection.send_table(pack_table(self._manifest.params, []))
                    manifest, terms = self._manifest.dumps(), self._terms
                    identity = Identity(
                        manifest, terms.insecure, self._key, event.credentials, terms.proxy
                    )
                    with self._store.writing():
                        self._store.set_identity(identity, continuity)
                elif not isinstance(event, Mailbox):
                    continue
                elif event.included:
                    stamp = replace(event.delivery.stamp, period_ms=self._pace.period_ms)
                    with self._store.writing():
                        self._store.set_continuity(continuity.after(event.delivery.epoch, stamp))
                    return
                connection.send_bundle(0, padding)
