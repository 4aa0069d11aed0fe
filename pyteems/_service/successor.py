"""A fleet that takes over another's members. Only public keys pass from one to the other."""

from dataclasses import asdict, replace
from itertools import filterfalse
from typing import Any

from pyteems._errors import InputError
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.member_keys import seal_invitations
from pyteems._formats.params import BOARD_LIMITS, has_board
from pyteems._formats.text import counted
from pyteems._formats.wire import invitation
from pyteems._service.door import Door
from pyteems._service.folder import Folder
from pyteems._service.members import Member
from pyteems._service.settings import Settings

_NEEDS_BOARD = "--succeeds needs --board: only on a board can contacts find each other again"
_KEPT = ("clients", "servers", "threads", "epoch_ms", "invite_only", "backend")
_KEPT_OF_A_BOARD = ("msg_size", *BOARD_LIMITS)


class Predecessor:
    """As its folder is now. Nothing in it changes."""

    def __init__(self, folder: Folder) -> None:
        self._path, self._settings = folder.path, folder.created_settings()
        evictions, members = Door(folder, self._settings).evictions(), folder.members.all()
        self._digests = [self._settings.digest, *folder.members.predecessors()]
        self._members = list(filter(evictions.is_holder, members))
        self._evicted = set(map(self._origin, filterfalse(evictions.is_holder, members)))

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """What a successor keeps unless its operator says otherwise."""
        if not given.get("board"):
            raise InputError(_NEEDS_BOARD)
        params = self._settings.params
        present = asdict(self._settings) | asdict(params)
        return {name: present[name] for name in _KEPT + _KEPT_OF_A_BOARD * has_board(params)}

    def check(self, successor: Settings) -> None:
        if successor.is_same_fleet(self._settings):
            raise InputError("--succeeds must name another fleet than --dir")
        if not has_board(successor.params):
            raise InputError(_NEEDS_BOARD)
        if (count := len(self._members)) > successor.params.clients:
            raise InputError(f"{self._path} has {count} members, so give --clients {count} or more")

    def hand_over(self, folder: Folder, settings: Settings) -> str:
        """Admits the members that are new, shuts out those evicted since, and says so."""
        door = Door(folder, settings)
        with folder.holding("invite"):
            present = folder.members.all()
            heirs = self._heirs(door, present)
            folder.members.add(heirs, self._digests)
        held = filter(door.evictions().is_holder, present)
        if evicted := [it.client for it in held if it.origin in self._evicted]:
            door.evict(*evicted)
        others = "needs an invitation" if settings.invite_only else "gets in by the open door"
        return (
            f"Took over {counted(len(heirs), 'member')} from {self._path}"
            f"{f', and evicted {len(evicted)}' if evicted else ''}. Give users the new manifest,"
            f" for `teems user move`. Anyone who has registered no key there {others}."
        )

    def _origin(self, member: Member) -> str:
        """Not its key, which a member could change to outlast its eviction."""
        return f"{self._digests[0].hex()} {member.client} {member.evictions}"

    def _heirs(self, door: Door, present: list[Member]) -> list[Member]:
        """Each keeps its id, unless that is spoken for or beyond the capacity."""
        known = {member.origin for member in present}
        new = [member for member in self._members if self._origin(member) not in known]
        taken = {member.client for member in present}
        free = set(door.uninvited(taken))
        kept = {member.client for member in new} & free
        others = sorted(free - kept)
        if len(new) > len(free):
            raise InputError(
                f"{len(new)} members of {self._path} need ids here, and {len(free)} are uninvited"
            )
        return [
            Member(
                it.client if it.client in kept else others.pop(),
                0,
                it.key,
                self._origin(it),
                it.key,
            )
            for it in new
        ]


def with_succession(manifest: Manifest, folder: Folder, settings: Settings) -> Manifest:
    """With an invitation for each member that the fleet has taken over, if it has."""
    if not (predecessors := folder.members.predecessors()):
        return manifest
    door_key = bytes.fromhex(settings.door_key)
    invited = (
        (it.former_key, Invitation(it.client, invitation(door_key, it.client, 1, it.evictions)))
        for it in folder.members.all()
        if it.former_key
    )
    return replace(manifest, succession=seal_invitations(manifest.digest, predecessors, invited))
