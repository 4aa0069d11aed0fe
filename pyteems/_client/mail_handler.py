"""All work that depends on content: reads the spool, updates the home and prepares bundles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyteems._client.contacts import free_lane
from pyteems._client.conversation import Conversation
from pyteems._client.home import Home
from pyteems._client.layout import NO_TOKEN, Incoming, read_mail
from pyteems._client.packets import Hello, Packet, pair_keys
from pyteems._client.planning import Lease, Plan, Planner
from pyteems._client.session import Delivery
from pyteems._client.store import columns
from pyteems._errors import InputError

_REFUSALS_BEFORE_MOVING = 4


@dataclass(frozen=True)
class Outcome:
    """The commit notice of a bundle that was included."""

    plan: Plan
    epoch: int
    valid_tokens: int
    granted: bytes


class MailHandler:
    def __init__(self, home: Home, lease: Lease) -> None:
        self._home = home
        self._store = home.store
        self._params = home.manifest.params
        self._planner = Planner(self._params, home.address, lease)
        self._conversations: dict[int, Conversation] = {}
        self.seen = 0

    def process(self, outcomes: Iterable[Outcome]) -> None:
        """One transaction, which is durable before any bundle can acknowledge what it took in."""
        spooled = self._home.spool.waiting()
        with self._store.writing():
            self.seen = self._store.epoch()
            self._conversations = {c.number: c for c in self._store.conversations()}
            before = [columns(conversation) for conversation in self._conversations.values()]
            for outcome in outcomes:
                self._settle(outcome)
            for delivery in map(self._home.spool.read, spooled):
                if delivery.epoch > self.seen:
                    self.seen = delivery.epoch
                    self._take_in(delivery)
            for conversation, old in zip(self._conversations.values(), before, strict=True):
                self._encrypt_queued(conversation)
                if columns(conversation) != old:
                    self._store.save_conversation(conversation)
            self._store.set_epoch(self.seen)
        for path in spooled:
            path.unlink()

    def plan(self, epoch: int, in_flight: Plan | None) -> Plan:
        """The bundle for an epoch, from what `process` last saw."""
        conversations = list(self._conversations.values())
        return self._planner.plan(conversations, epoch, self.seen, in_flight)

    def _settle(self, outcome: Outcome) -> None:
        plan = outcome.plan
        for place, (number, sent) in enumerate(plan.packets.items()):
            valid = bool(outcome.valid_tokens >> place & 1)
            self._conversations[number].packet_included(sent, outcome.epoch, valid)
        for number in plan.hellos:
            self._conversations[number].hello_included(outcome.epoch)
        if plan.grant_for is not None:
            self._settle_grant(self._conversations[plan.grant_for], outcome.granted)

    def _settle_grant(self, holder: Conversation, token: bytes) -> None:
        if token != NO_TOKEN:
            holder.granted, holder.refusals = token, 0
            return
        # The lane is still lent under a grant that this home has no record of.
        holder.refusals += 1
        if holder.refusals % _REFUSALS_BEFORE_MOVING == 0:
            lane = free_lane(self._params, list(self._conversations.values()), self.seen)
            holder.lane = holder.lane if lane is None else lane

    def _take_in(self, delivery: Delivery) -> None:
        mail = read_mail(self._params, delivery.plain, delivery.folded)
        for conversation in self._conversations.values():
            if not conversation.blocked:
                self._take_packets(conversation, mail.by_token)
        for message in mail.by_id:
            self._take_hello(message)

    def _take_packets(self, conversation: Conversation, messages: Sequence[Incoming]) -> None:
        bodies = [body for sender, body in messages if sender == conversation.address.client]
        packets = filter(None, (Packet.open(conversation.read_key, body) for body in bodies))
        # A folded parcel has them by cell, not in the order in which they were sent.
        for packet in sorted(packets, key=lambda p: (p.generation, p.start, p.seen)):
            stream = conversation.stream
            pieces = conversation.receive(packet)
            if conversation.stream is not stream:
                self._store.rewind(conversation.number)
            self._store.mark_delivered(conversation.number, conversation.stream.acked)
            try:
                for piece in pieces:
                    self._take_piece(conversation.number, piece)
            except ValueError:
                conversation.restart()
                self._store.rewind(conversation.number)

    def _take_piece(self, number: int, piece: bytes) -> None:
        envelope = self._store.add_piece(number, piece)
        if envelope is None or self._store.has_received(number, envelope.uid):
            return
        if envelope.file_name:
            self._home.save_download(number, envelope)
        self._store.add_letter(number, envelope, outgoing=False)

    def _take_hello(self, message: Incoming) -> None:
        own, sender = self._home.address, Hello.claimed_sender(message.body)
        if sender is None or sender.client != message.sender or sender.fleet != own.fleet:
            return
        for conversation in self._conversations.values():
            if conversation.address == sender:
                hello = Hello.open(conversation.read_key, message.body)
                if hello is not None and not conversation.blocked:
                    conversation.receive_hello(hello, self.seen)
                return
        try:
            _, read_key = pair_keys(self._home.identity.private_key, own, sender)
        except InputError:
            return
        if Hello.open(read_key, message.body) is not None:
            self._store.note_request(sender, message.body, self.seen)

    def _encrypt_queued(self, conversation: Conversation) -> None:
        while not conversation.blocked and conversation.has_room(self._planner.window):
            queued = self._store.next_piece(conversation.number)
            if queued is None or not conversation.write(queued[1], self._home.address):
                return
            self._store.piece_written(queued[0], conversation.stream.written)
