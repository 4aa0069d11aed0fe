"""Who may hold which id: the invitations that have been given out, and the evictions."""

import time
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pyteems._errors import InputError, TeemsError
from pyteems._formats.invitation import Invitation
from pyteems._formats.params import plan_of, whole_number
from pyteems._formats.wire import invitation
from pyteems._service.documents import (
    Document,
    OtherVersionError,
    file_errors,
    read_document,
    read_spare,
    write_document,
    write_spare,
)
from pyteems._service.folder import Folder
from pyteems._service.members import Member
from pyteems._service.settings import Settings

CANNOT_EVICT = -1  # In the status, in place of the count.
_MOST_EVICTIONS = 2**32 - 1
_EVICTION_SECONDS = 30
_POLL_SECONDS = 0.02


@dataclass
class Evictions:
    counts: dict[int, int]  # By id, in the order in which they take spare cells.
    freed: list[int]  # Ids for the next invitations.

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def is_holder(self, member: Member) -> bool:
        """Whether it still holds its id."""
        return member.evictions >= self.counts.get(member.client, 0)


class Door:
    def __init__(self, folder: Folder, settings: Settings | None = None) -> None:
        self.settings = settings or folder.created_settings()
        self._folder, self._clients = folder, self.settings.params.clients
        self._invitations_path = folder.path / "invitations.json"
        self.evictions_path = folder.path / "evictions.json"

    def invite(self, count: int) -> list[Invitation]:
        """Freed ids come first. Others go from the top, since an open door fills the bottom."""
        with self._folder.holding("invite"):
            evictions = self.evictions()
            held = {it.client for it in self._folder.members.all() if evictions.is_holder(it)}
            freed = [client for client in evictions.freed if client not in held]
            fresh = list(islice(self.uninvited(held), max(count - len(freed), 0)))
            if count > (left := len(freed) + len(fresh)):
                raise InputError(f"only {left} of this fleet's {self._clients} ids are uninvited")
            if fresh:
                self._spend_down_to(fresh[-1])
            if freed:
                self._save(Evictions(evictions.counts, freed[count:]))
        return [self._invitation(client, evictions) for client in freed[:count] + fresh]

    def invitation_for(self, client: int) -> Invitation:
        self._check(client)
        return self._invitation(client, self.evictions())

    def evict(self, *whom: int | Invitation) -> dict[int, bool]:
        """Records it for `teems serve`, and returns the ids, each with whether it is free."""
        with self._folder.holding("invite"):
            evictions = self.evictions()
            clients = list(dict.fromkeys(self._named(each, evictions) for each in whom))
            # The keys still show a count that this file has lost with its spare copy.
            known = {each.client: each.evictions for each in self._folder.members.all()}
            for client in clients:
                before = max(evictions.counts.pop(client, 0), known.get(client, 0))
                evictions.counts[client] = before + 1
                evictions.freed = [other for other in evictions.freed if other != client]
                evictions.freed += [client] if self._has_spare_cells(client, evictions) else []
            self._save(evictions)
        return {client: client in evictions.freed for client in clients}

    def await_evictions(self) -> bool:
        """Whether a running fleet has carried out all of them."""
        total, deadline = self.evictions().total, time.monotonic() + _EVICTION_SECONDS
        while (status := self._folder.status())["state"] != "stopped":
            if status["evictions"] == CANNOT_EVICT:
                raise TeemsError(
                    "this fleet keeps an enclave of 0.1.0, which cannot evict; start a successor"
                )
            if status["evictions"] >= total:
                return True
            if time.monotonic() > deadline:
                break
            time.sleep(_POLL_SECONDS)
        return False

    def evictions(self) -> Evictions:
        """The spare copy is checksummed and written first, so it is preferred."""
        path = self.evictions_path
        with file_errors(path):
            document = read_spare(path) or (read_document(path) if path.exists() else None)
        return self._evictions_in(document)

    def uninvited(self, taken: Container[int]) -> Iterator[int]:
        """From the top. Evicted ids are not among them."""
        evicted = self.evictions().counts
        below = reversed(range(self._least_invited()))
        return (client for client in below if client not in taken and client not in evicted)

    def _spend_down_to(self, client: int) -> None:
        issued = {"issued": self._clients - client}
        write_document(self._invitations_path, issued)
        with suppress(TeemsError):  # These ids are spent by now, so they must be printed.
            write_spare(self._invitations_path, issued)

    def _least_invited(self) -> int:
        """Counting too many costs nothing, since `--client` prints any id's invitation."""
        path, most = self._invitations_path, self._clients
        spare = int((read_spare(path) or {}).get("issued", 0))
        try:
            issued = read_document(path).get("issued", -1) if path.exists() else 0
            return most - max(whole_number(f"the count in {path}", issued, 0, most), spare)
        except OtherVersionError:
            raise
        except InputError as error:
            if spare:
                return most - spare
            raise InputError(
                f"{error}; remove the file to invite from the top id again, or name ids with"
                " --client"
            ) from None

    def _has_spare_cells(self, client: int, evictions: Evictions) -> bool:
        """Errs towards no: the enclave takes none for an invitation that was never used."""
        plan, servers = plan_of(self.settings.params), self.settings.params.servers
        counts = evictions.counts.items()
        used = sum(count for other, count in counts if other % servers == client % servers)
        return used <= plan.banks - plan.max_clients

    def _named(self, who: int | Invitation, evictions: Evictions) -> int:
        client = who.client if isinstance(who, Invitation) else who
        self._check(client)
        if isinstance(who, Invitation) and who != self._invitation(client, evictions):
            raise InputError(f"that invitation for id {client} is void already, or another fleet's")
        return client

    def _check(self, client: int) -> None:
        if not 0 <= client < self._clients:
            raise InputError(f"this fleet's ids are 0 to {self._clients - 1}")

    def _invitation(self, client: int, evictions: Evictions) -> Invitation:
        door_key, count = bytes.fromhex(self.settings.door_key), evictions.counts.get(client, 0)
        return Invitation(client, invitation(door_key, client, 1, count))

    def _evictions_in(self, document: Document | None) -> Evictions:
        if document is None:
            return Evictions({}, [])
        try:
            counts = {
                whole_number("an id", int(client), 0, self._clients - 1): whole_number(
                    "a count", count, 1, _MOST_EVICTIONS
                )
                for client, count in document["counts"].items()
            }
            return Evictions(counts, [client for client in document["freed"] if client in counts])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.evictions_path} is damaged: {error}") from None

    def _save(self, evictions: Evictions) -> None:
        self._folder.check_owner()
        counts = {str(client): count for client, count in evictions.counts.items()}
        write_spare(self.evictions_path, {"counts": counts, "freed": evictions.freed})
        write_document(self.evictions_path, {"counts": counts, "freed": evictions.freed})
