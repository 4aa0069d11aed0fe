"""What an application on the board is told by the client that it lives in."""

from collections.abc import Collection, Sequence
from typing import ClassVar

from pyteems._client.home import Home
from pyteems._client.planning import Flight, Outcome
from pyteems._formats.board import Delivered
from pyteems._formats.params import Params


class BoardApp:
    """One instance serves one visit, in the mail handler's thread.

    All but `fields` run in one transaction with the cursors, in the order in which they stand here.
    """

    owner: ClassVar[str]  # Of its follows and posts in `home.board`.

    @classmethod
    def runs_on(cls, params: Params) -> bool:
        return True

    def __init__(self, home: Home) -> None:
        self.home = home

    def load(self) -> None:
        """A round begins. Other processes may have changed the home."""

    def left(self, outcome: Outcome) -> None:
        """For each bundle that has left."""

    def settled(self, tag: int, number: int, is_committed: bool) -> None:
        """A post is on the board, or was to be sent once and may or may not be."""

    def restored(self) -> None:
        """The home has turned out to be an old copy."""

    def receive(self, tag: int, post: Delivered) -> None:
        """In the order of the stamps. After a rollback, posts may come a second time."""

    def ran_dry(self, tags: Collection[int], epoch: int) -> None:
        """For each mailbox that was served: the follows that had no other post waiting."""

    def caught_up(self) -> None:
        """A mailbox had room to spare, so no follow had another post waiting."""

    def prepare(self, room: int) -> None:
        """The next bundle has room for so many more of its posts."""

    def stop(self) -> None:
        """No further bundle leaves."""

    def fields(self, epoch: int, in_flight: Sequence[Flight]) -> dict[str, bytes]:
        """More arguments for `bundle_body`. That bundle may never leave."""
        return {}
