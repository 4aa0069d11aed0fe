"""`teems topic`: publishing and subscribing from scripts."""

import asyncio
import base64
import contextlib
import io
import json
import os
import queue
import re
import stat
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from pyteems._cli._event_input import read_events
from pyteems._cli._user_options import (
    FILE,
    client_command,
    pace_option,
    rollback_option,
    run_until_stopped,
    warn_if_unattested,
)
from pyteems._client import publisher
from pyteems._client.client import Client
from pyteems._client.home import AlreadyOnlineError, disk_errors, online_lock
from pyteems._errors import InputError
from pyteems._formats.board import check_board
from pyteems._formats.fields import checked_fields
from pyteems._formats.params import whole_number
from pyteems._formats.policy import Audience, rules_of
from pyteems._formats.text import read_text
from pyteems._formats.topic import Topic

_KEY_FILE_BYTES = 2**16
_READ_AHEAD_POSTS = 256
_POLL_SECONDS = 0.02
_TAKE_OVER_SECONDS = 0.5
_ALONE = (
    "warning: going online just to publish can show the operator who did; "
    "keep `teems user sync` running"
)
_Batch = list[publisher.Message]


@click.group()
def command() -> None:
    """Publish and subscribe to JSON events, on a fleet that has a board.

    A KEY is what `teems topic new` printed, or a file that holds it. Other users of this machine
    can see a command's arguments.
    """


@command.command()
@click.option(
    "--field",
    "fields",
    multiple=True,
    metavar="NAME:TYPE",
    help="One of up to four to filter by. The types are int, float, text, bool and time.",
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object.")
def new(fields: tuple[str, ...], as_json: bool) -> None:
    """Print the keys of a new topic. It needs no user and no fleet."""
    for each in fields:
        if ":" not in each:
            raise InputError(f"a field is NAME:TYPE, such as price:float, not {each!r}")
    pairs = (each.rpartition(":") for each in fields)
    topic = Topic.new(dict(checked_fields((name.strip(), kind) for name, _, kind in pairs)))
    keys = {"posting_key": topic.posting_key, "reading_key": topic.reading_key}
    lines = "\n".join(
        f"{name} = {json.dumps(key, ensure_ascii=False)}" for name, key in keys.items()
    )
    click.echo(json.dumps(keys) if as_json else lines)


@client_command
@click.argument("words", nargs=-1, metavar="[KEY] [EVENT]...")
@click.option("--policy", type=FILE, help="A TOML file of audiences, in place of the KEY.")
@click.option("--file", type=FILE, help="Take the events from here.")
@click.option("--lifetime", type=int, metavar="EPOCHS", help="How long an event can be read.")
@click.option("--unordered", is_flag=True, help="Send several in an epoch, in any order.")
@click.option(
    "--resend", is_flag=True, help="Post again what may be lost. It can give the publisher away."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="Fail if no epoch ends for this long. The events stay queued.  [default: 60 x pace]",
)
@click.option("--no-wait", is_flag=True, help="Only queue them, for `teems user sync`.")
@pace_option
@rollback_option
def publish(
    client: Client,
    words: tuple[str, ...],
    policy: Path | None,
    file: Path | None,
    lifetime: int | None,
    unordered: bool,
    resend: bool,
    timeout: float | None,
    no_wait: bool,
    pace: int,
    accept_rollback: bool,
) -> None:
    """Publish events from the arguments, a file or standard input, and wait until they are posted.

    It goes online unless another process is. A pipe's events leave as they come.
    """
    texts = list(words)
    if not (policy or texts):
        raise click.UsageError("Give a posting key, or --policy.")
    audiences = rules_of(Audience.load(policy) if policy else _key(texts.pop(0)))
    if texts and file:
        raise click.UsageError("Give events or --file, not both.")
    params = client._home.manifest.params
    check_board(params)
    client._checked_pace(pace)

    def compose(readline: Callable[[int], str], source: str) -> Iterator[_Batch]:
        try:
            for line, event in read_events(readline):
                try:
                    yield publisher.compose_event(
                        params, audiences, event, lifetime, resend, not unordered
                    )
                except InputError as error:
                    raise InputError(f"line {line}: {error}") from None
        except UnicodeDecodeError:
            raise InputError(f"{source} is not UTF-8 text") from None
        except OSError as error:
            raise InputError(f"cannot read {source}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{source}, {error}") from None

    stream: Iterable[_Batch] = ()
    if file:
        _queue_whole(client, compose(io.StringIO(read_text(file)).readline, str(file)))
    elif texts and texts != ["-"]:
        each = (
            compose(io.StringIO(text).readline, f"event {n}") for n, text in enumerate(texts, 1)
        )
        _queue_whole(client, (batch for batches in each for batch in batches))
    else:
        # Its own object, since Python cannot exit while a thread waits on `sys.stdin`.
        piped = os.fdopen(0, encoding="utf-8", closefd=False)
        stream = compose(piped.readline, "standard input")
        if stat.S_ISREG(os.fstat(0).st_mode):
            _queue_whole(client, stream)
            stream = ()
    if no_wait:
        for batch in stream:
            client._send(batch)
        return
    warn_if_unattested(client)
    with disk_errors(), contextlib.suppress(AlreadyOnlineError), online_lock(client._home.folder):
        click.echo(_ALONE, err=True)
    work = _queue_and_flush(client, stream)
    if run_until_stopped(_online(client, work, pace, accept_rollback, timeout or 60 * pace)):
        raise KeyboardInterrupt


@client_command
@click.argument("key")
@click.option("--where", metavar="FILTER", help="""Such as 'price < 20 and symbol == "ACME"'.""")
@click.option("--count", type=int, metavar="N", help="Leave after N events.")
@pace_option
@rollback_option
def subscribe(
    client: Client, key: str, where: str | None, count: int | None, pace: int, accept_rollback: bool
) -> None:
    """Print events, one on each line, from where this filter was last left.

    It goes online unless another process is.
    """
    limit = None if count is None else whole_number("--count", count, 1, 2**63)
    client._checked_pace(pace)
    events = client.subscribe(_key(key), where)

    async def show() -> None:
        shown = 0
        async with contextlib.aclosing(events):
            async for event in events:
                click.echo(json.dumps(event.body, default=_spell_bytes))
                if (shown := shown + 1) == limit:
                    return

    warn_if_unattested(client)
    if run_until_stopped(_online(client, show(), pace, accept_rollback)) and limit:
        raise KeyboardInterrupt


@client_command
@click.argument("key")
def unsubscribe(client: Client, key: str) -> None:
    """Forget a topic, so that the next subscription starts with its oldest event."""
    client.unsubscribe(_key(key))


for _each in (publish, subscribe, unsubscribe):
    command.add_command(_each)


def _key(word: str) -> str:
    if os.path.exists(word):  # noqa: PTH110 (a key can be too long for a file's name)
        return read_text(Path(word), _KEY_FILE_BYTES)
    if not re.search(r"(post|read)\d", word, re.IGNORECASE):
        raise InputError(f"{word[:60]!r} is neither a topic's key nor a file")
    return word


def _spell_bytes(body: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(body).decode()}


def _queue_whole(client: Client, batches: Iterable[_Batch]) -> None:
    """All or nothing."""
    messages: _Batch = []
    posts, is_empty = 0, True
    for batch in batches:
        messages += batch
        posts, is_empty = posts + sum(len(message.parts) for message in batch), False
        if posts > publisher.MOST_WAITING_POSTS and len(messages) > len(batch):
            raise InputError(
                f"these events need more than {publisher.MOST_WAITING_POSTS:,} posts; "
                "pipe them in, and they are read as they leave"
            )
    if is_empty:
        raise InputError("there is no event to publish")
    client._send(messages)


async def _queue_and_flush(client: Client, stream: Iterable[_Batch]) -> None:
    """What came before a bad line is still posted."""
    ready: queue.Queue[_Batch | InputError | None] = queue.Queue(_READ_AHEAD_POSTS)

    def read() -> None:
        try:
            for batch in stream:
                ready.put(batch)
        except InputError as error:
            ready.put(InputError(f"{error}; the events before it were published"))
        finally:
            ready.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        with client._store.reading():
            is_behind = publisher.waiting_posts(client._home) > _READ_AHEAD_POSTS
        if is_behind or ready.empty():
            await asyncio.sleep(_POLL_SECONDS)
        elif isinstance(item := ready.get(), list):
            client._send(item)
        else:
            await client.flush()
            if item:
                raise item
            return


async def _online(
    client: Client,
    work: Coroutine[Any, Any, None],
    pace: int,
    accept_rollback: bool,
    timeout: float | None = None,
) -> None:
    """Does the work while this or another process is online."""

    async def stay() -> None:
        while True:
            with contextlib.suppress(AlreadyOnlineError):
                await client.sync(timeout=timeout, accept_rollback=accept_rollback, pace=pace)
            await asyncio.sleep(_TAKE_OVER_SECONDS)

    try:
        async with asyncio.TaskGroup() as group:
            staying = group.create_task(stay())
            await work
            staying.cancel()
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from None
