"""The audit of clients' traffic on a machine that is too busy for its epochs."""

import asyncio

import pytest

from pyteems import TeemsError
from pyteems._audit import client_traffic
from pyteems._audit.tap import Tap


def test_clients_that_send_ahead_are_watched_again_and_never_judged(monkeypatch):
    fleets = set()

    class SlowTap(Tap):
        async def _relay(self, reader, writer):
            fleets.add(self._server.key)
            await asyncio.sleep(0.2)
            await super()._relay(reader, writer)

    monkeypatch.setattr(client_traffic, "Tap", SlowTap)
    monkeypatch.setattr(client_traffic, "_EPOCH_MS", (40, 50))
    with pytest.raises(TeemsError, match="did not keep up"):
        client_traffic.audit_traffic(client_traffic.TOKENS)
    assert len(fleets) == 2
