"""Chooses what goes into a bundle. It changes no state: only a commit notice does."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyteems._client.address import Address
from pyteems._client.conversation import Conversation, Sent
from pyteems._client.layout import Grant, bundle_body, terms
from pyteems._client.packets import PACKET_OVERHEAD
from pyteems._client.stream import Window
from pyteems._formats.params import Params


@dataclass(frozen=True)
class Lease:
    """In epochs: how long a token lasts, and how often it is replaced."""

    lifetime: int = 2**22
    renewal: int = 128


@dataclass(frozen=True)
class Plan:
    """A bundle that is ready to leave. The numbers are those of conversations."""

    body: bytes
    packets: dict[int, Sent] = field(default_factory=dict)  # In the bundle's order.
    hellos: tuple[int, ...] = ()
    grant_for: int | None = None


class Planner:
    def __init__(self, params: Params, own: Address, lease: Lease) -> None:
        self.window = Window(params.max_body - PACKET_OVERHEAD, params.backlog - 1)
        self._params = params
        self._own = own
        self._lease = lease
        self._nothing = Plan(bundle_body(params))

    def plan(
        self, conversations: Sequence[Conversation], epoch: int, seen: int, in_flight: Plan | None
    ) -> Plan:
        """`in_flight` is the bundle before this one, if its notice is still to come."""
        in_flight = in_flight or self._nothing
        active = [c for c in conversations if not c.blocked]
        packets = self._packets(active, epoch, seen, in_flight)
        calling = [c for c in active if c.hello_due(epoch) and c.number not in in_flight.hellos]
        calling = sorted(calling, key=lambda c: c.hello_epoch)[: self._params.id_out]
        holder = self._next_holder(active, epoch, in_flight)
        body = bundle_body(
            self._params,
            self._grant(holder, epoch) if holder else None,
            [sent.message for sent in packets.values()],
            [conversation.hello(self._own) for conversation in calling],
        )
        hellos = tuple(conversation.number for conversation in calling)
        return Plan(body, packets, hellos, holder.number if holder else None)

    def _packets(
        self, active: list[Conversation], epoch: int, seen: int, in_flight: Plan
    ) -> dict[int, Sent]:
        phase = epoch % self._params.token_cycle
        open_now = [c for c in active if c.can_write(epoch) and terms(c.held).phase == phase]
        packets: dict[int, Sent] = {}
        for conversation in sorted(open_now, key=self._turn):
            earlier = in_flight.packets.get(conversation.number)
            if sent := conversation.next_packet(self.window, seen, earlier):
                packets[conversation.number] = sent
            if len(packets) == self._params.token_out:
                break
        return packets

    def _turn(self, conversation: Conversation) -> int:
        """The longest wait goes first. A mere renewal gives way, but not for ever."""
        stream = conversation.stream
        sendable = min(stream.written, stream.limit(self.window))
        pressing = stream.committed < sendable or stream.reported < stream.received
        return conversation.served_epoch + (0 if pressing else 2 * self._lease.renewal)

    def _next_holder(
        self, active: list[Conversation], epoch: int, in_flight: Plan
    ) -> Conversation | None:
        stale = epoch + self._lease.lifetime - self._lease.renewal
        due = [
            c for c in active if terms(c.granted).last <= stale and c.number != in_flight.grant_for
        ]
        return min(due, key=lambda c: (c.refusals, terms(c.granted).last), default=None)

    def _grant(self, holder: Conversation, epoch: int) -> Grant:
        phase, slot = divmod(holder.lane, self._params.token_in)
        last = epoch + self._lease.lifetime
        return Grant(holder.address.client, holder.address.tag, slot, phase, last)
