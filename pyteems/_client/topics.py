"""The methods of `pyteems.Client` for programs: topics, questions and answers."""

import asyncio
import contextlib
import functools
import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any, TypeVar

from pyteems._client import publisher, subscriber
from pyteems._client.home import Home
from pyteems._client.records import Event, Question
from pyteems._errors import InputError, TeemsError
from pyteems._formats import events
from pyteems._formats.board import Follow, check_board
from pyteems._formats.fields import value_in
from pyteems._formats.filters import Condition, parse_condition, ranges_of
from pyteems._formats.params import real_within
from pyteems._formats.policy import Audience, rules_of
from pyteems._formats.text import counted
from pyteems._formats.topic import (
    Topic,
    TopicKey,
    parse_posting_key,
    parse_reading_key,
    public_half,
)

_POLL_SECONDS = 0.02
_QUESTION_EPOCHS = 1024
_Kind = TypeVar("_Kind", bound=Event)


class TopicMethods:
    """They read and write the home. Nothing moves unless some process is online for it."""

    _home: Home

    def publish(
        self,
        to: str | Audience | Sequence[Audience],
        event: Any,
        *,
        lifetime: int | None = None,
        resend: bool = False,
        ordered: bool = True,
    ) -> None:
        """Queues a JSON value or bytes for a posting key, or for the audiences that may have it.

        It can be read for `lifetime` epochs, or until newer events need its cells. With `resend` it
        is posted again when its fate is unknown, which helps an operator who reads the topic to
        find you. Without `ordered`, several events can leave in an epoch, and overtake each other.
        """
        params = self._home.manifest.params
        check_board(params)
        self._send(publisher.compose_event(params, rules_of(to), event, lifetime, resend, ordered))

    async def flush(self) -> None:
        """Waits until all that this object queued has left. Raises if some may not have arrived."""
        home = self._home
        while True:
            with home.store.reading():
                if not publisher.is_sending(home, self._sender):
                    break
            await asyncio.sleep(_POLL_SECONDS)
        with home.store.writing():
            doubts = publisher.take_doubts(home, self._sender)
        if doubts:
            raise TeemsError(
                f"the fleet did not confirm {counted(doubts, 'event')}, which may or may not be on "
                "the board; nothing is sent again unasked, since that can give its sender away"
            )

    def subscribe(self, reading_key: str, where: str | None = None) -> AsyncGenerator[Event, None]:
        """Yields the events that meet the filter, from where this home last left that filter."""
        return self._listen(reading_key, where, Event)

    def unsubscribe(self, reading_key: str) -> None:
        """Forgets a topic, so that the next subscription starts with the oldest event again."""
        label = parse_reading_key(reading_key).label
        with self._home.store.writing():
            if not subscriber.forget(self._home, label):
                raise InputError("this user has not subscribed to that topic")
            self._home.store.scrub_after_commit()

    async def ask(
        self,
        service: str,
        body: Any,
        *,
        timeout: float | None = 60,
        lifetime: int = _QUESTION_EPOCHS,
    ) -> Any:
        """Asks whoever reads that posting key's topic, and returns the first answer.

        The question is sent once, and waits on the board for `lifetime` epochs.
        """
        home, topic = self._home, Topic.new()
        timeout = None if timeout is None else real_within("timeout", timeout, 0, 1e9)
        asked, reply = parse_posting_key(service), parse_posting_key(topic.posting_key)
        question = publisher.compose_question(home.manifest.params, asked, body, reply, lifetime)
        key = parse_reading_key(topic.reading_key)
        subscription = subscriber.Subscription(home, Follow(key.label), "", is_for_answer=True)
        with contextlib.ExitStack() as stack:
            stack.callback(_unless_closed, subscription.close)
            stack.callback(_unless_closed, self._withdraw, *self._send([question]))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    if answer := await _next(subscription, key, (), Event):
                        return answer.body
        raise TeemsError(
            "no answer came in time; this user and the service must both be online, on one fleet"
        )

    def questions(
        self, reading_key: str, where: str | None = None
    ) -> AsyncGenerator[Question, None]:
        """As `subscribe`, for what is asked of a service."""
        return self._listen(reading_key, where, Question)

    def answer(self, question: Question, body: Any, *, lifetime: int = _QUESTION_EPOCHS) -> None:
        """Queues a JSON value or bytes for the one who asked."""
        if not isinstance(question, Question):
            raise InputError("only what `questions` yields can be answered")
        params = self._home.manifest.params
        self._send([publisher.compose_answer(params, question._reply, body, lifetime)])

    @functools.cached_property
    def _sender(self) -> int:
        return secrets.randbits(63)

    def _send(self, messages: Sequence[publisher.Message]) -> list[int]:
        with self._home.store.writing():
            return publisher.queue(self._home, self._sender, messages)

    def _withdraw(self, message: int) -> None:
        with self._home.store.writing():
            publisher.withdraw(self._home, message)

    def _listen(
        self, reading_key: str, where: str | None, kind: type[_Kind]
    ) -> AsyncGenerator[_Kind, None]:
        """No generator itself, so that it refuses at once."""
        params, key = self._home.manifest.params, parse_reading_key(reading_key)
        check_board(params)
        condition = () if where is None else parse_condition(where, key.fields)
        follow = Follow(key.label, 0, ranges_of(condition, key.fields, public_half(key)))
        # A fleet without filters sends everything, and the condition is then met here alone.
        name = repr(
            (kind.__name__, sorted({(c.field.name, c.test, repr(c.value)) for c in condition}))
        )
        subscription = subscriber.Subscription(self._home, follow, name)

        async def read() -> AsyncGenerator[_Kind, None]:
            try:
                while event := await _next(subscription, key, condition, kind):
                    yield event
            finally:
                _unless_closed(subscription.close)

        return read()


async def _next(
    subscription: subscriber.Subscription, key: TopicKey, condition: Condition, kind: type[_Kind]
) -> _Kind | None:
    """Passes over whatever an honest publisher would not have sent. None after `unsubscribe`."""
    while True:
        await asyncio.sleep(0)
        try:
            row = subscription.take()
        except EOFError:
            return None
        if row is None:
            await asyncio.sleep(_POLL_SECONDS)
        elif opened := events.unseal(key, row["sealed"]):
            body, reply = opened
            event = Question(body, row["epoch"], reply) if reply else Event(body, row["epoch"])
            if type(event) is kind and _meets(body, key, condition):
                return event


def _meets(body: Any, key: TopicKey, condition: Condition) -> bool:
    try:
        for field in key.fields:
            value_in(body, field)
        return all(comparison.holds(body) for comparison in condition)
    except InputError:
        return False


def _unless_closed(tidy: Callable[..., None], *arguments: object) -> None:
    """A generator may be finished only after its client. What it held then lapses by itself."""
    with contextlib.suppress(TeemsError):
        tidy(*arguments)
