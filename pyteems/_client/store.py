"""What a home keeps in its database: the user, contacts and notices, beside the letters."""

import os
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from pyteems._client.address import AnyAddress, BoardAddress, address_from_bytes
from pyteems._client.continuity import Continuity
from pyteems._client.conversation import Conversation
from pyteems._client.group import GroupParty
from pyteems._client.letter_store import LetterStore
from pyteems._client.pair import Pair
from pyteems._client.party import Party
from pyteems._client.ratchet import Ratchet
from pyteems._client.records import NoticeKind
from pyteems._client.session import Credentials
from pyteems._client.stream import Stream

MAX_REQUESTS = 256
_CONTINUITY_COLUMNS = [each.name for each in fields(Continuity)]
_PARTS = {"stream": Stream, "ratchet": Ratchet}  # Whose fields are columns of a conversation.


@dataclass(frozen=True)
class Identity:
    manifest: str
    insecure: bool
    private_key: bytes
    credentials: Credentials
    proxy: str = ""
    spool_key: bytes = field(default_factory=lambda: os.urandom(32))  # For an encrypted home.


class Request(NamedTuple):
    address: AnyAddress
    blocked: bool
    note: str


class Store(LetterStore):
    """All methods belong inside `reading` or `writing`."""

    # The user

    def identity(self) -> Identity | None:
        row = self.run("SELECT * FROM identity").fetchone()
        if row is None:
            return None
        credentials = Credentials(row["client"], row["secret"], row["tag"])
        return Identity(
            *(row["manifest"], bool(row["insecure"]), row["private_key"], credentials),
            *(row["proxy"], row["spool_key"]),
        )

    def set_identity(self, identity: Identity, continuity: Continuity) -> None:
        who = identity.credentials
        self.run("DELETE FROM identity")
        self.run(
            "INSERT INTO identity (manifest, insecure, private_key, client, secret, tag, proxy, "
            "spool_key) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(identity.manifest, identity.insecure, identity.private_key),
            *(who.client, who.secret, who.tag, identity.proxy, identity.spool_key),
        )
        self.set_continuity(continuity)

    def set_manifest(self, text: str) -> None:
        self.run("UPDATE identity SET manifest = ?", text)

    def set_proxy(self, url: str) -> None:
        self.run("UPDATE identity SET proxy = ?", url)

    def address_renewals(self) -> int:
        return int(self.run("SELECT address_renewals FROM identity").fetchone()[0])

    def renew_address(self) -> None:
        self.run("UPDATE identity SET address_renewals = address_renewals + 1")

    def epoch(self) -> int:
        return int(self.run("SELECT coalesce(max(epoch), 0) FROM identity").fetchone()[0])

    def continuity(self) -> Continuity:
        """As of the last delivery that was processed."""
        row = self.run(f"SELECT {', '.join(_CONTINUITY_COLUMNS)} FROM identity").fetchone()
        return Continuity(*row)

    def set_continuity(self, continuity: Continuity) -> None:
        settings = ", ".join(f"{name} = :{name}" for name in _CONTINUITY_COLUMNS)
        self._db.execute(f"UPDATE identity SET {settings}", vars(continuity))

    def is_halted(self) -> bool:
        return bool(self.run("SELECT halted FROM identity").fetchone()[0])

    def set_halted(self, halted: bool) -> None:
        self.run("UPDATE identity SET halted = ?", halted)

    def included(self, cycle: int) -> list[int]:
        """The bundles that the fleet has included, by phase."""
        counts = dict(self.run("SELECT phase, bundles FROM included").fetchall())
        return [counts.get(phase, 0) for phase in range(cycle)]

    def count_included(self, phase: int) -> None:
        self.run(
            "INSERT INTO included VALUES (?, 1) ON CONFLICT (phase) "
            "DO UPDATE SET bundles = bundles + 1",
            phase,
        )

    # Contacts

    def parties(self, condition: str = "1", *values: object) -> list[Party]:
        """The user's list. The condition is SQL from this package."""
        return self._parties(f"NOT removed AND ({condition})", *values)

    def party(self, number: int) -> Party:
        party: Party = self._parties("number = ?", number)[0]
        return party

    def conversations(self) -> list[Conversation]:
        """On the token channel, with those that were removed, whose lanes may still be lent."""
        return self._parties("kind = 'token'")

    def pairs(self, condition: str = "1", *values: object) -> list[Pair]:
        return self._parties(f"kind = 'pair' AND ({condition})", *values)

    def groups(self, condition: str = "1", *values: object) -> list[GroupParty]:
        return self._parties(f"standing NOT NULL AND ({condition})", *values)

    def _parties(self, condition: str, *values: object) -> list[Any]:
        rows = self.run(f"SELECT * FROM conversations WHERE {condition} ORDER BY number", *values)
        return [_party(dict(row)) for row in rows]

    def add_conversation(self, party: Party) -> None:
        party.number = self.run("INSERT INTO conversations DEFAULT VALUES").lastrowid or 0
        self.save_conversation(party)

    def save_conversation(self, party: Party) -> None:
        self.update("conversations", columns(party))

    def blank_conversation(self, number: int) -> None:
        """Keeps only the number, under a name that no other can equal."""
        query = "REPLACE INTO conversations (number, name, kind, removed) VALUES (?, ?, '', 1)"
        self.run(query, number, f"\n{number}")

    def requests(self) -> list[Request]:
        """Oldest first."""
        rows = self.run("SELECT address, blocked, note FROM requests ORDER BY epoch, client")
        return [Request(address_from_bytes(row[0]), bool(row[1]), row[2]) for row in rows]

    def add_request(
        self, sender: AnyAddress, epoch: int, *, body: bytes | None = None, note: str | None = None
    ) -> None:
        """Keeps the newest hello and note of each id, for the ids that have asked most recently."""
        self.run(
            "INSERT INTO requests VALUES (?1, ?2, coalesce(?3, x''), ?4, 0, coalesce(?5, '')) "
            "ON CONFLICT (client) DO UPDATE SET address = ?2, body = coalesce(?3, body), "
            "epoch = ?4, note = coalesce(?5, note) WHERE NOT blocked",
            *(sender.client, bytes(sender), body, epoch, note),
        )
        self.run(
            "DELETE FROM requests WHERE client IN (SELECT client FROM requests "
            "WHERE NOT blocked ORDER BY epoch DESC LIMIT -1 OFFSET ?)",
            MAX_REQUESTS,
        )

    def block_requests(self, sender: AnyAddress) -> None:
        query = "REPLACE INTO requests VALUES (?, ?, x'', 0, 1, '')"
        self.run(query, sender.client, bytes(sender))

    def take_request(self, sender: AnyAddress) -> bytes | None:
        """Forgets a request, and returns its hello, which may be empty."""
        # On a board, one user can have had several addresses.
        values = bytes(sender), sender.client if isinstance(sender, BoardAddress) else None
        where = "FROM requests WHERE address = ? OR client = ?"
        rows = self.run(f"SELECT body {where}", *values).fetchall()
        self.run(f"DELETE {where}", *values)
        return bytes(rows[0][0]) if rows else None

    def forget_request_tokens(self) -> None:
        """The requests stay, and count as the oldest."""
        self.run("UPDATE requests SET epoch = 0, body = x''")

    # Notices

    def add_notice(self, kind: NoticeKind, conversation: int, text: str) -> None:
        query = "REPLACE INTO notices VALUES (NULL, ?, ?, ?, ?)"
        self.run(query, kind, conversation, time.time(), text)

    def notices(self, after: int) -> Sequence[sqlite3.Row]:
        return self.run(
            "SELECT notices.*, name FROM notices LEFT JOIN conversations "
            "ON conversations.number = conversation WHERE notices.number > ? ORDER BY 1",
            after,
        ).fetchall()


def columns(party: Party) -> dict[str, object]:
    values = dict(vars(party))
    for part in _PARTS.keys() & values.keys():
        values |= vars(values.pop(part))
    return values | ({"address": bytes(values["address"])} if "address" in values else {})


def _party(row: dict[str, Any]) -> Party:
    kind = {"token": Conversation, "pair": Pair}.get(row["kind"], GroupParty)
    row["address"] = row["address"] and address_from_bytes(row["address"])
    party: Party = _filled(kind, row)
    return party


def _filled(kind: Any, row: dict[str, Any]) -> Any:
    names = (each.name for each in fields(kind))
    return kind(**{n: _filled(_PARTS[n], row) if n in _PARTS else row[n] for n in names})
