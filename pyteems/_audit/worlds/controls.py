"""Each control takes one defence out of the real client, and its case must then fail."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

from pyteems._audit.verdicts import CheckFailedError, demand
from pyteems._audit.worlds.adversary import Intruder
from pyteems._audit.worlds.campaign import CAMPAIGNS, campaign
from pyteems._audit.worlds.cases import CASES
from pyteems._audit.worlds.world import World, compare
from pyteems._client.address import Address
from pyteems._client.board_store import BoardStore
from pyteems._client.continuity import NO_INCARNATION, Continuity
from pyteems._client.conversation import Conversation
from pyteems._client.lease import TokenClock
from pyteems._client.mail_handler import MailHandler
from pyteems._client.messenger import Messenger
from pyteems._client.pair import Pair
from pyteems._client.planning import Flight, Plan, Planner
from pyteems._client.session_handler import SessionHandler
from pyteems._client.stream import Stream
from pyteems._formats.bundles import NO_TOKEN, Grant, Outgoing

_Patch = Callable[[], contextlib.AbstractContextManager[object]]
_MAIL_DIFFERS = "the mail of intruder"


@dataclass(frozen=True)
class Control:
    name: str
    play: Callable[[], None]
    patch: _Patch
    sign: str = _MAIL_DIFFERS  # How the failure begins, so that no other passes for it.

    def demand_caught(self) -> None:
        failure = ""
        with self.patch():
            try:
                self.play()
            except CheckFailedError as error:
                failure = str(error)
        demand(failure.startswith(self.sign), f"the lack of {self.name} was not caught\n{failure}")


def _case(name: str) -> Callable[[], None]:
    return partial(compare, CASES[name])


def _some_campaigns() -> None:
    for seed in range(CAMPAIGNS):
        compare(campaign(seed), seed)


def _always(owner: type, method: str, result: object) -> _Patch:
    return partial(mock.patch.object, owner, method, lambda *_: result)


@contextlib.contextmanager
def _admitting_by_id_alone() -> Iterator[None]:
    """The enclave cannot be patched, so hellos get the present tag, and are dropped on arrival."""
    tags: dict[int, int] = {}
    go_online, take, hello = Intruder.go_online, Intruder.take, Conversation.hello

    def note_tag(intruder: Intruder) -> None:
        tags[intruder.id] = intruder.address.tag
        go_online(intruder)

    def retag(conversation: Conversation, own: Address) -> Outgoing:
        message = hello(conversation, own)
        return message._replace(tag=tags.get(message.receiver, message.tag), body=b"")

    def drop_hellos(intruder: Intruder, data: bytes) -> None:
        take(intruder, data)
        intruder.sightings = [sighting for sighting in intruder.sightings if sighting.size]

    with (
        mock.patch.object(Intruder, "go_online", note_tag),
        mock.patch.object(Conversation, "hello", retag),
        mock.patch.object(Intruder, "take", drop_hellos),
    ):
        yield


def _needs_hello_without_token(conversation: Conversation, clock: TokenClock) -> bool:
    return not conversation.can_write(clock.epoch)


def moving_lanes_after_any_refusals() -> contextlib.AbstractContextManager[object]:
    settle = MailHandler._settle_grant

    def settle_as_if_first(handler: MailHandler, holder: Conversation, token: bytes) -> None:
        granted, holder.granted = holder.granted, NO_TOKEN
        settle(handler, holder, token)
        holder.granted = granted if token == NO_TOKEN else token

    return mock.patch.object(MailHandler, "_settle_grant", settle_as_if_first)


@contextlib.contextmanager
def _losing_lanes() -> Iterator[None]:
    """Grants end a lifetime after their plan's epoch, so one can end before the last."""
    plan, grant = MailHandler.plan, Planner._grant
    planned: list[int] = []

    def note_epoch(handler: MailHandler, epoch: int, in_flight: Sequence[Flight]) -> Plan:
        planned.append(epoch)
        return plan(handler, epoch, in_flight)

    def grant_from_epoch(planner: Planner, holder: Conversation, _: int) -> Grant:
        return grant(planner, holder, planned[-1] - 1)

    with (
        mock.patch.object(MailHandler, "plan", note_epoch),
        mock.patch.object(Planner, "_grant", grant_from_epoch),
        moving_lanes_after_any_refusals(),
    ):
        yield


def _restarting_out_of_turn() -> contextlib.AbstractContextManager[object]:
    restart = Conversation.restart

    def restart_with_allowance(conversation: Conversation, epoch: int = 0) -> None:
        restart(conversation, epoch)
        conversation.allowance = 1

    return mock.patch.object(Conversation, "restart", restart_with_allowance)


def _first_lane(_: World, free: Sequence[int]) -> int:
    return free[0]


def _letters_first() -> contextlib.AbstractContextManager[object]:
    def fill(messenger: Messenger, room: int) -> None:
        for _ in range(room):
            messenger._post_one(messenger._letters(False) or messenger._automatic())

    return mock.patch.object(Messenger, "_fill", fill)


def _any_freed_cell() -> contextlib.AbstractContextManager[object]:
    release = BoardStore.release_all

    def release_as_if_clean(board: BoardStore, condition: str, *values: object) -> None:
        release(board, condition, *values)
        board._run("UPDATE vacated SET owner = NULL")

    return mock.patch.object(BoardStore, "release_all", release_as_if_clean)


def _repeating_anonymous_posts() -> contextlib.AbstractContextManager[object]:
    post = BoardStore.post

    def post_until_sure(board: BoardStore, *arguments: Any, **options: Any) -> int | None:
        options["once"] = False
        return post(board, *arguments, **options)

    return mock.patch.object(BoardStore, "post", post_until_sure)


_NO_PACKET_TURNS = _always(Planner, "_has_packet_turn", True)
CONTROLS = [
    Control(
        "one history",
        _case("rollback"),
        _always(Continuity, "position", (NO_INCARNATION, 0)),
        "alice followed another history",
    ),
    Control("admission by tag", _case("fork"), _admitting_by_id_alone),
    Control(
        "stream checksums",
        _case("restore"),
        _always(Stream, "_crcs_agree", True),
        "letters shown as delivered",
    ),
    Control(
        "forward secrecy",
        _case("seizure"),
        _always(SessionHandler, "claim", None),
        "the keys in a seized home opened",
    ),
    Control("packet turns", _case("receipts"), _NO_PACKET_TURNS),
    Control(
        "a bound on free slots",
        _case("repeats"),
        _always(Conversation, "_may_take_free_slot", True),
    ),
    Control("hello turns", _case("hellos"), _always(Planner, "_has_hello_turn", True)),
    Control(
        "ignored hellos",
        _case("verdicts"),
        partial(mock.patch.object, Conversation, "_needs_hello", _needs_hello_without_token),
    ),
    Control("grant turns", _case("renewals"), _always(Planner, "_has_grant_turn", True)),
    Control(
        "random lanes",
        _case("renewals"),
        partial(mock.patch.object, World, "draw_lane", _first_lane),
    ),
    Control("lasting lanes", _case("lanes"), _losing_lanes),
    Control("turns after a restore", _case("copies"), _restarting_out_of_turn),
    Control("packet turns in a campaign", _some_campaigns, _NO_PACKET_TURNS),
    Control("receipts before letters", _case("slots"), _letters_first),
    Control("a switch for receipts", _case("silence"), _always(Pair, "switch_receipts", None)),
    Control("cells that stay with their label", _case("cells"), _any_freed_cell),
    Control("clean cells", _case("tips"), _always(BoardStore, "clean_cells", 99)),
    Control("posting once", _case("doubts"), _repeating_anonymous_posts),
]
