"""The ways in which a session ends."""

import enum

from pyteems._errors import TeemsError


class BrokenLinkError(TeemsError):
    """What came over this link is of no use. A new link may do better."""


class UnreachableError(BrokenLinkError):
    """Nothing answers at the server's address."""


class OldFleetError(TeemsError):
    """The enclave itself has said that it knows only version 1."""

    def __init__(self) -> None:
        super().__init__(
            "the fleet speaks only version 1 of the protocol, but it has spoken version 2 to this "
            "user, who never goes back; its operator must run the newer release again"
        )


class Refusal(enum.Enum):
    bad_invitation = 1
    taken = 2
    unknown_client = 3
    no_such_id = 4
    other_history = 5
    replaced = 6


_REFUSALS = {
    Refusal.bad_invitation: "the fleet needs an invitation from its operator, made for this fleet",
    Refusal.taken: "the invitation has been used, or the fleet has no free id",
    Refusal.unknown_client: (
        "the fleet does not know this user: its operator has evicted it, or its state was lost or "
        "rolled back"
    ),
    Refusal.no_such_id: "the fleet has no such id; is the invitation for another fleet?",
    Refusal.other_history: (
        "the fleet has been rolled back or forked: epochs that this user took part in are not in "
        "its past. That follows a restore from a backup, but it is also how an operator would "
        "probe who your contacts are. Nothing more is sent until you agree, by running `sync` or "
        "`chat` once with --accept-rollback (in Python, accept_rollback=True)"
    ),
    Refusal.replaced: (
        "another copy of this home has gone online and taken this one's place; use only one "
        "copy. If you have no other, someone else has your keys"
    ),
}


class RefusedError(TeemsError):
    """The enclave itself turned the client away."""

    def __init__(self, reason: Refusal) -> None:
        super().__init__(_REFUSALS[reason])
        self.reason = reason
