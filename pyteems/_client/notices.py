"""Tells the user of what is no letter. The caller holds the transaction."""

import logging

from pyteems._client.party import Party
from pyteems._client.records import NoticeKind
from pyteems._client.store import Store

log = logging.getLogger("pyteems.client")


class Notices:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._logged: set[tuple[NoticeKind, int]] = set()

    def changed_keys(self, contact: Party) -> None:
        self._add(
            "keys",
            f"{contact.name}'s encryption keys have changed. That follows when either of you "
            "restores a home from a copy. If neither did, someone else may have a copy of theirs",
            contact,
        )

    def missing(self, first: int, last: int, why: str) -> None:
        epochs = f"epoch {last}" if first == last else f"epochs {first} to {last}"
        self._add("missing", f"any mail of {epochs} {why}; contacts will send it again")

    def restored(self) -> None:
        self._add(
            "restored",
            "this home is an old copy: the user has been online since. What arrived meanwhile "
            "went to the other copy, and all conversations start again with new keys",
        )

    def accepted_rollback(self) -> None:
        self._add(
            "rollback",
            "following the fleet into another history. Contacts reconnect as their turns come "
            "round. Add again, from a new address, anyone who had to enrol anew",
        )

    def over_quota(self, contact: Party) -> None:
        # It recurs with each repeat, and a fresh notice each time would nag.
        if ("quota", contact.number) not in self._logged:
            self._add(
                "quota",
                f"{contact.name} has filled their quota of {contact.quota_bytes:,} bytes, and "
                "more letters wait with them; raise it, or move their downloads and sync again",
                contact,
            )

    def full_box(self, box: Party, threads: int) -> None:
        if ("quota", box.number) not in self._logged:
            self._add(
                "quota",
                f"the tip box {box.name} has {threads} threads or has filled its quota, and more "
                "tips wait with their writers; remove some threads",
                box,
            )

    def gap(self, party: Party) -> None:
        self._add(
            "gap",
            f"some letters of {party.name} are lost: their writer had used their cells again "
            "before you fetched them",
            party,
        )

    def invited(self, group: Party, owner: Party) -> None:
        self._add(
            "group",
            f"{owner.name} has added you to the group {group.name}; accept it to read and write",
            group,
        )

    def removed(self, group: Party, owner: Party) -> None:
        self._add("group", f"{owner.name} has removed you from {group.name}, or ended it", group)

    def restored_group(self, group: Party) -> None:
        self._add("group", f"check the members of {group.name}: the copy may lack changes", group)

    def old_client(self, contact: Party) -> None:
        if ("outdated", contact.number) not in self._logged:
            self._add(
                "outdated",
                f"{contact.name}'s client takes no file over 1 MiB, so your files wait; "
                "ask them to upgrade, or cancel the large one",
                contact,
            )

    def failed_download(self, contact: Party, why: str) -> None:
        self._add(
            "download",
            f"a file from {contact.name} could not be written to the download folder: {why}. "
            "It is kept, and each sync tries again",
            contact,
        )

    def _add(self, kind: NoticeKind, text: str, contact: Party | None = None) -> None:
        key = kind, contact.number if contact else 0
        self._store.add_notice(*key, text)
        if key not in self._logged:  # Or a contact could fill the log.
            self._logged.add(key)
            log.warning("%s", text)
