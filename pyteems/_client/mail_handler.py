"""All work that depends on content: reads the spool, updates the home and prepares bundles."""

from collections.abc import Iterable, Sequence

from pyteems._client import downloads, erasure, reception
from pyteems._client.contacts import free_lane
from pyteems._client.continuity import Stamp
from pyteems._client.conversation import Conversation
from pyteems._client.home import Home
from pyteems._client.lease import Lease, TokenClock
from pyteems._client.letter_store import Outbound
from pyteems._client.notices import Notices
from pyteems._client.packets import Hello, Packet, open_note, pair_keys
from pyteems._client.pieces import PIECE_BYTES, Piece
from pyteems._client.planning import Flight, Outcome, Plan, Planner
from pyteems._client.reports import Reporter
from pyteems._client.session import Delivery
from pyteems._client.store import columns
from pyteems._errors import InputError
from pyteems._formats.bundles import NO_TOKEN, Incoming, read_mail

_REFUSALS_BEFORE_MOVING = 4


class MailHandler:
    def __init__(self, home: Home, lease: Lease) -> None:
        self._home = home
        self._store = home.store
        self._params = home.manifest.params
        self._lease = lease
        self._planner = Planner(self._params, home.address, lease)
        self._notices = Notices(home.store)
        self._reporter = Reporter(home)
        self._conversations: dict[int, Conversation] = {}
        self._is_starting = True

    @property
    def seen(self) -> int:
        return self._continuity.epoch

    def process(self, outcomes: Iterable[Outcome], in_flight: Sequence[Flight] = ()) -> None:
        """One transaction, which is durable before any bundle can acknowledge what it took in."""
        spooled = self._home.spool.waiting()
        with self._store.writing():
            erasure.expire(self._home)
            self._continuity = self._store.continuity()
            self._conversations = {c.number: c for c in self._store.conversations()}
            before = [columns(conversation) for conversation in self._conversations.values()]
            if self._is_starting:
                self._review_downloads()
            self._reporter.load()
            for outcome in outcomes:
                self._reporter.left(outcome)
                self._settle(outcome)
            for path in spooled:
                if int(path.stem) > self.seen:
                    self._take_in(int(path.stem), self._home.spool.read(path))
            unwritten = self._store.with_unwritten()
            for conversation, old in zip(self._conversations.values(), before, strict=True):
                if conversation.number in unwritten and not conversation.blocked:
                    self._encrypt_queued(conversation, len(in_flight))
                if conversation.has_changed_identity():
                    self._notices.changed_keys(conversation)
                if columns(conversation) != old:
                    self._store.save_conversation(conversation)
            self._store.set_continuity(self._continuity)
            self._reporter.prepare(0)
            self._included = self._store.included(self._params.token_cycle)
        self._is_starting = False
        for path in spooled:
            path.unlink()

    def plan(self, epoch: int, in_flight: Sequence[Flight]) -> Plan:
        """The bundle for an epoch, from what `process` last saw."""
        conversations, clock = list(self._conversations.values()), self._clock(epoch)
        fields = self._reporter.fields(epoch, in_flight)
        return self._planner.plan(
            conversations, clock, self.seen, self._included, in_flight, fields
        )

    def stop(self) -> None:
        """Once every bundle that left has been settled."""
        if self._params.tally:
            with self._store.writing():
                self._reporter.stop()

    def _clock(self, epoch: int) -> TokenClock:
        return TokenClock(epoch, self._continuity.oldest_epoch, self._lease)

    def _review_downloads(self) -> None:
        """The user may have made room since the last visit."""
        downloads.review(self._home)
        for conversation in self._conversations.values():
            if conversation.is_over_quota:
                downloads.recount(self._home, conversation)

    def _settle(self, outcome: Outcome) -> None:
        epoch, plan = outcome.flight
        for number in plan.hellos:
            self._conversations[number].hello_sent(epoch, outcome.included)
        for number, sent in plan.packets.items():
            self._conversations[number].packet_left(sent)
        if not outcome.included:
            return
        self._store.count_included(epoch % self._params.token_cycle)
        for place, (number, sent) in enumerate(plan.packets.items()):
            valid = bool(outcome.valid_tokens >> place & 1)
            self._conversations[number].packet_included(sent, epoch, valid)
        if plan.grant_for is not None:
            self._settle_grant(self._conversations[plan.grant_for], outcome.granted)

    def _settle_grant(self, holder: Conversation, token: bytes) -> None:
        if token != NO_TOKEN:
            holder.granted, holder.refusals = token, 0
            return
        if self._clock(self.seen).is_live(holder.granted):
            return  # The lane is the holder's. Moving would let it sample which lanes are free.
        # The lane is still lent under a grant that this home has no record of.
        holder.refusals += 1
        if holder.refusals % _REFUSALS_BEFORE_MOVING == 0:
            lane = free_lane(self._params, list(self._conversations.values()), self.seen)
            holder.lane = holder.lane if lane is None else lane

    def _take_in(self, epoch: int, delivery: Delivery | None) -> None:
        """The delivery is None if its file in the spool is damaged."""
        before = self._continuity
        self._continuity = before.after(epoch, delivery.stamp if delivery else Stamp())
        if delivery is None:
            self._notices.missing(before.epoch + 1, epoch, "was damaged in this home's spool")
            return
        if delivery.restored:
            self._leave_old_copy()
        elif before.is_anchored and delivery.first_epoch > before.epoch + 1:
            why = "was lost, damaged or held back by the server"
            self._notices.missing(before.epoch + 1, delivery.first_epoch - 1, why)
        mail = read_mail(self._params, delivery.plain, delivery.folded)
        for conversation in self._conversations.values():
            if not conversation.blocked:
                self._take_packets(conversation, mail.by_token)
        for message in mail.by_id:
            self._take_hello(message)

    def _leave_old_copy(self) -> None:
        """The newer home has used these streams and message keys for other letters."""
        self._notices.restored()
        self._reporter.restored()
        for conversation in self._conversations.values():
            conversation.restart(self.seen)
            self._store.rewind(conversation.number)
            self._store.forget_repeats(conversation.number)
            # If all raced for free slots, a contact's delay would count the others.
            if conversation.number in self._store.with_unwritten():
                conversation.allow_written(self._planner.window)

    def _take_packets(self, conversation: Conversation, messages: Sequence[Incoming]) -> None:
        bodies = [body for sender, body in messages if sender == conversation.address.client]
        packets = filter(None, (Packet.open(conversation.read_key, body) for body in bodies))
        # A folded parcel has them by cell, not in the order in which they were sent.
        for packet in sorted(packets, key=lambda p: (p.generation, p.start, p.seen)):
            if packet.data and conversation.is_over_quota:
                self._notices.over_quota(conversation)
            stream = conversation.stream
            pieces = conversation.receive(packet)
            if conversation.stream is not stream:
                self._store.rewind(conversation.number)
            self._store.mark_delivered(conversation.number, conversation.stream.acked)
            try:
                for piece in pieces:
                    self._take_piece(conversation, piece)
            except ValueError:
                conversation.restart()
                self._store.rewind(conversation.number)

    def _take_piece(self, conversation: Conversation, piece: Piece) -> None:
        arrival = self._store.add_piece(conversation.number, piece)
        if arrival is not None and not arrival.is_control:
            reception.keep(self._home, self._notices, conversation, arrival)

    def _take_hello(self, message: Incoming) -> None:
        own, sender = self._home.address, Hello.claimed_sender(message.body)
        if sender is None or sender.client != message.sender or sender.fleet != own.fleet:
            return
        for conversation in self._conversations.values():
            if conversation.address == sender:
                hello = Hello.open(conversation.read_key, message.body)
                if hello is not None and not conversation.blocked:
                    stream = conversation.stream
                    conversation.receive_hello(hello, self._clock(self.seen))
                    if conversation.stream is not stream:
                        self._store.rewind(conversation.number)
                return
        try:
            _, read_key = pair_keys(self._home.identity.private_key, own, sender)
        except InputError:
            return
        if Hello.open(read_key, message.body) is not None:
            self._store.add_request(sender, self.seen, body=message.body)
        elif note := open_note(read_key, message.body):
            self._store.add_request(sender, self.seen, note=note)

    def _encrypt_queued(self, conversation: Conversation, in_flight: int) -> None:
        while conversation.has_room(self._planner.window):
            outbound = self._next_piece(conversation, in_flight)
            if outbound is None or not conversation.write(outbound.piece, self._home.address):
                return
            self._store.piece_written(outbound, conversation.stream.written)
            if not outbound.is_repeat:
                conversation.allow_written(self._planner.window)

    def _next_piece(self, conversation: Conversation, in_flight: int) -> Outbound | None:
        store, number = self._store, conversation.number
        if not conversation.peer_upgraded:
            if conversation.stream.received and store.first_large_file(number):
                self._notices.old_client(conversation)
            outbound = store.next_unframed_piece(number)
            # Only a frame can carry a lifetime, and the contact may yet announce that it reads one.
            must_wait = outbound and outbound.piece.lifetime and not conversation.stream.received
            return None if must_wait else outbound
        text = store.next_piece(number, False, PIECE_BYTES)
        if text is None and conversation.runs_short(self._planner.window, in_flight):
            return store.next_piece(number, True, PIECE_BYTES)
        return text
