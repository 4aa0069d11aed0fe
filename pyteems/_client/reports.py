"""A user's reports to the tally, and the budget that limits them.

The host decides what a window is, so only this machine's clock counts. A report is marked as
offered, durably, before any bundle can carry it, and one that may have left never leaves again.
"""

import sqlite3
import time
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from pyteems._client.board_app import BoardApp
from pyteems._client.home import Home
from pyteems._client.planning import Flight, Outcome
from pyteems._errors import InputError
from pyteems._formats.params import real_within
from pyteems._formats.tally import pack_report, tally_of

_DAY_SECONDS = 86_400
_UNSENT = "state IN ('queued', 'offered')"


class Budget(NamedTuple):
    """The most that the reports of any 24 hours may add up to."""

    epsilon: float
    delta: float


def budget_of(home: Home) -> Budget:
    return Budget(*home.store.run("SELECT budget_epsilon, budget_delta FROM identity").fetchone())


def set_budget(home: Home, epsilon: float | None, delta: float | None) -> None:
    old = budget_of(home)
    home.store.run(
        "UPDATE identity SET budget_epsilon = ?, budget_delta = ?",
        old.epsilon if epsilon is None else real_within("the budget", epsilon, 0, 1e6),
        old.delta if delta is None else real_within("the budget for delta", delta, 0, 1),
    )


def recent(home: Home) -> list[sqlite3.Row]:
    """Those that count against the budget, oldest first. So do those dated in the future."""
    query = f"SELECT * FROM reports WHERE {_UNSENT} OR time > ? ORDER BY number"
    return home.store.run(query, time.time() - _DAY_SECONDS).fetchall()


def room_beside(home: Home, made: Sequence[sqlite3.Row]) -> int:
    """How many more the budget pays for. In decimals, since 0.3 must pay for three of 0.1."""
    tally, rooms = tally_of(home.manifest.params), []
    for name, whole in budget_of(home)._asdict().items():
        rest = Decimal(repr(whole)) - sum(Decimal(repr(report[name])) for report in made)
        rooms.append(int(rest / Decimal(repr(getattr(tally, name)))))
    return max(min(rooms), 0)


def queue(home: Home, key: bytes | str, value: int, insecure_exact: bool) -> None:
    tally = tally_of(home.manifest.params)
    row = pack_report(tally, key, value)
    if tally.insecure_exact and insecure_exact is not True:
        raise InputError(
            "this fleet's tally is exact, so its operator can learn your report; to make it all"
            " the same, pass --insecure-exact"
        )
    if not room_beside(home, made := recent(home)):
        budget, spent = budget_of(home), len(made)
        raise InputError(
            f"a report costs epsilon {tally.epsilon:g} and delta {tally.delta:g}, and with {spent}"
            f" in the last 24 hours, your budget of {budget.epsilon:g} and {budget.delta:g} has no"
            f" room for it; {'wait, or ' if spent else ''}raise --budget or --delta-budget"
        )
    insert = "INSERT INTO reports (fleet, epsilon, delta, row) VALUES (?, ?, ?, ?)"
    home.store.run(insert, home.manifest.digest, tally.epsilon, tally.delta, row)


class Reporter(BoardApp):
    """Sends the queued reports, one in each window. It serves the token channel's handler too."""

    owner = "tally"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._tally = home.manifest.params.tally
        self._fleet = home.manifest.digest
        self._offered = b""
        self._is_starting = True

    def load(self) -> None:
        if self._is_starting:
            self._conclude("state = 'offered'", "unconfirmed", self.home.store.epoch() + 1)
            # The user agreed to one fleet's terms, and has moved to another.
            self.home.store.run(
                "DELETE FROM reports WHERE state = 'queued' AND fleet != ?", self._fleet
            )
        self._is_starting = False

    def left(self, outcome: Outcome) -> None:
        if "report" in outcome.flight.plan.fields:
            state = "missed" if outcome.has_notice else "unconfirmed"
            state = "included" if outcome.included else state
            self._conclude("state = 'offered'", state, outcome.flight.epoch)

    def restored(self) -> None:
        """The newer home may have sent them."""
        self._conclude(_UNSENT, "unconfirmed", 0)

    def prepare(self, room: int) -> None:
        if self._tally is None or self._offered:
            return
        store, window = self.home.store, self._tally.window
        first = store.run("SELECT * FROM reports WHERE state = 'queued' ORDER BY number").fetchone()
        if first is None:
            return
        # A second one in a window would take the first's place.
        taken = (
            "SELECT 1 FROM reports WHERE fleet = ? AND epoch > 0 AND (epoch - 1) / ? = ?"
            " AND state != 'missed'"
        )
        if store.run(taken, self._fleet, window, store.epoch() // window).fetchone():
            return
        if room_beside(self.home, [it for it in recent(self.home) if it["state"] != "queued"]):
            store.run("UPDATE reports SET state = 'offered' WHERE number = ?", first["number"])
            self._offered = first["row"]

    def stop(self) -> None:
        if self._offered:
            self.home.store.run("UPDATE reports SET state = 'queued' WHERE state = 'offered'")
        self._offered = b""

    def fields(self, epoch: int, in_flight: Sequence[Flight]) -> dict[str, bytes]:
        has_left = any("report" in flight.plan.fields for flight in in_flight)
        return {"report": self._offered} if self._offered and not has_left else {}

    def _conclude(self, condition: str, state: str, epoch: int) -> None:
        """Only when it left is kept, and not what it said."""
        self._offered, store, now = b"", self.home.store, time.time()
        update = f"UPDATE reports SET state = ?, time = ?, epoch = ?, row = NULL WHERE {condition}"
        if store.run(update, state, now, epoch).rowcount:
            store.scrub_after_commit()
        store.run("DELETE FROM reports WHERE time <= ?", now - _DAY_SECONDS)
