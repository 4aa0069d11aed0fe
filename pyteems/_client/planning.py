"""Chooses what goes into a bundle. It changes no state: only a commit notice does.

Each lane has fixed turns for packets, grants and hellos, which come round with the count of this
client's included bundles. That count is public, so nothing that a contact gets in its turn depends
on any other contact. Only what the user has asked for may take a slot that a turn leaves free.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyteems._client.address import Address
from pyteems._client.conversation import Conversation, Sent
from pyteems._client.lease import Lease, TokenClock
from pyteems._client.packets import PACKET_OVERHEAD
from pyteems._client.stream import Window
from pyteems._formats.bundles import NO_TOKEN, Grant, bundle_body, terms
from pyteems._formats.params import Params

_GRANT_TO_HELLO = 2  # A token is at hand for the second bundle after the one that asks for it.
_PAYLOAD_SHARE = 0.98  # Of a stream, beside Olm's headers.


def bytes_per_epoch(params: Params) -> float:
    """Of a file to one contact: a chunk in each cycle, but only a window for each receipt."""
    turns = -(-params.token_in * params.token_cycle // params.token_out)
    chunks = min(1, (params.backlog - 1) / turns) / params.token_cycle
    return chunks * (params.max_body - PACKET_OVERHEAD) * _PAYLOAD_SHARE


@dataclass(frozen=True)
class Plan:
    """A bundle that is ready to leave. The numbers are those of conversations."""

    body: bytes
    packets: dict[int, Sent] = field(default_factory=dict)  # In the bundle's order.
    hellos: tuple[int, ...] = ()
    grant_for: int | None = None
    posts: tuple[int, ...] = ()  # On a board: their numbers,
    change: tuple[int, int] | None = None  # a place in the table with its follow's number,
    fields: dict[str, bytes] = field(default_factory=dict)  # and what applications have added.


class Flight(NamedTuple):
    """A bundle that has left."""

    epoch: int
    plan: Plan


@dataclass(frozen=True)
class Outcome:
    """What the fleet's notice said of a bundle. With no notice, it counts as not included."""

    flight: Flight
    included: bool = False
    valid_tokens: int = 0
    granted: bytes = NO_TOKEN
    has_notice: bool = False


class Planner:
    def __init__(self, params: Params, own: Address, lease: Lease) -> None:
        self.window = Window(params.max_body - PACKET_OVERHEAD, params.backlog - 1)
        self._params = params
        self._own = own
        self._lease = lease

    def plan(
        self,
        conversations: Sequence[Conversation],
        clock: TokenClock,
        seen: int,
        included: Sequence[int],
        in_flight: Sequence[Flight],
        fields: dict[str, bytes],
    ) -> Plan:
        """`included` counts the bundles of each phase, apart from those still in flight."""
        counts = list(included)
        for flight in in_flight:
            counts[flight.epoch % len(counts)] += 1
        earlier = [flight.plan for flight in in_flight]
        active = [c for c in conversations if not c.blocked]
        packets = self._packets(active, clock, seen, counts[clock.epoch % len(counts)], earlier)
        calling = self._callers(active, clock, sum(counts), earlier)
        holder = self._next_holder(active, clock, sum(counts), earlier)
        body = bundle_body(
            self._params,
            self._grant(holder, seen) if holder else None,
            [sent.message for sent in packets.values()],
            [conversation.hello(self._own) for conversation in calling],
            **fields,
        )
        hellos = tuple(conversation.number for conversation in calling)
        return Plan(body, packets, hellos, holder.number if holder else None, fields=fields)

    def _has_turn(self, conversation: Conversation, count: int, slots: int) -> bool:
        """No two contacts share a lane, so at most `slots` have their turn together."""
        turns = -(-self._params.token_in * self._params.token_cycle // slots)
        return count % turns == conversation.lane // slots

    def _has_packet_turn(self, conversation: Conversation, count: int) -> bool:
        return self._has_turn(conversation, count, self._params.token_out)

    def _has_grant_turn(self, conversation: Conversation, count: int) -> bool:
        return self._has_turn(conversation, count, 1)

    def _has_hello_turn(self, conversation: Conversation, count: int) -> bool:
        return self._has_turn(conversation, count - _GRANT_TO_HELLO, self._params.id_out)

    def _packets(
        self,
        active: list[Conversation],
        clock: TokenClock,
        seen: int,
        count: int,
        earlier: list[Plan],
    ) -> dict[int, Sent]:
        phase = clock.epoch % self._params.token_cycle
        open_now = [c for c in active if c.can_write(clock.epoch) and terms(c.held).phase == phase]
        open_now.sort(key=lambda c: (not self._has_packet_turn(c, count), c.served_epoch))
        packets: dict[int, Sent] = {}
        for conversation in open_now:
            number, in_turn = conversation.number, self._has_packet_turn(conversation, count)
            in_flight = [plan.packets[number] for plan in earlier if number in plan.packets]
            if sent := conversation.next_packet(self.window, seen, in_flight, in_turn):
                packets[number] = sent
            if len(packets) == self._params.token_out:
                break
        return packets

    def _callers(
        self, active: list[Conversation], clock: TokenClock, count: int, earlier: list[Plan]
    ) -> list[Conversation]:
        in_flight = {number for plan in earlier for number in plan.hellos}
        due = [c for c in active if c.hello_due(clock) and c.number not in in_flight]
        due = [c for c in due if c.is_new_request or self._has_hello_turn(c, count)]
        due.sort(key=lambda c: (not self._has_hello_turn(c, count), c.hello_epoch))
        return due[: self._params.id_out]

    def _next_holder(
        self, active: list[Conversation], clock: TokenClock, count: int, earlier: list[Plan]
    ) -> Conversation | None:
        in_flight = {plan.grant_for for plan in earlier}
        due = [c for c in active if clock.is_stale(c.granted) and c.number not in in_flight]
        due = [c for c in due if c.awaits_first_grant or self._has_grant_turn(c, count)]
        return min(
            due, key=lambda c: (not self._has_grant_turn(c, count), c.refusals), default=None
        )

    def _grant(self, holder: Conversation, seen: int) -> Grant:
        """Its end never falls, so hiding one grant cannot get the next refused."""
        phase, slot = divmod(holder.lane, self._params.token_in)
        last = seen + 1 + self._lease.lifetime
        return Grant(holder.address.client, holder.address.tag, slot, phase, last)
