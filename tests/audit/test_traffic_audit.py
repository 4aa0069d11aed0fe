"""The audit of clients' traffic on a machine that is too busy for its epochs."""

import time

import pytest

from pyteems import TeemsError
from pyteems._audit import client_traffic
from pyteems._audit.tap import Tap
from pyteems._formats.wire import Kind


def test_clients_that_send_ahead_are_watched_again_and_never_judged(monkeypatch):
    fleets = set()

    class SlowTap(Tap):
        def _note(self, kind, payload):
            fleets.add(self._server.key)
            if kind not in (Kind.mailboxes, Kind.bundles):
                time.sleep(0.05)  # A client times its round trips while it joins.
            super()._note(kind, payload)

    monkeypatch.setattr(client_traffic, "Tap", SlowTap)
    monkeypatch.setattr(client_traffic, "_EPOCH_MS", (40, 50))
    with pytest.raises(TeemsError, match="did not keep up"):
        client_traffic.audit_traffic(client_traffic.TOKENS)
    assert len(fleets) == 2
