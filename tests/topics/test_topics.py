"""Topics, questions and answers between real clients, on enclaves that the test steps."""

import asyncio
import contextlib
import functools
import importlib.util
import random
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from pyteems import Audience, TeemsError, Topic
from pyteems._audit.worlds.stepped_fleet import SMALL_BOARD
from pyteems._client import publisher, subscriber, topics
from pyteems._formats import events
from pyteems._formats.board import Upload
from pyteems._formats.policy import rules_of
from pyteems._formats.topic import TopicKey, parse_posting_key

FIELDS = {"price": "float", "symbol": "text"}


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(topics, "_POLL_SECONDS", 0)


@pytest.fixture
def fleet(make_fleet):
    return make_fleet(SMALL_BOARD, filter_depth=8, post_keep=64)


def online(fleet, *names):
    users = [fleet.user(name) for name in names]
    for user in users:
        user.go_online()
    return users


async def run(fleet, epochs):
    for _ in range(epochs):
        fleet.run()
        for _ in range(8):
            await asyncio.sleep(0)


async def until_done(fleet, work):
    task = asyncio.ensure_future(work)
    for _ in range(60):
        if not task.done():
            await run(fleet, 1)
    return task.result()


async def bodies(fleet, stream, epochs):
    """What a subscription yields in so many epochs, after which it is closed."""
    got = []

    async def read():
        async for event in stream:
            got.append(event.body)

    task = asyncio.create_task(read())
    await run(fleet, epochs)
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task
    return got


def post_raw(user, key, body, attributes=(0, 0, 0, 0)):
    with user._store.writing():
        assert user._home.board.post("test", 0, Upload(0, key.label, body, attributes))


@pytest.mark.parametrize("filter_depth", [0, 8])
@in_a_loop
async def test_a_filtered_feed_arrives_in_order_and_goes_on_where_it_was_left(
    make_fleet, filter_depth
):
    fleet, topic = make_fleet(SMALL_BOARD, filter_depth=filter_depth), Topic.new(FIELDS)
    writer, reader = online(fleet, "writer", "reader")
    feed = [{"price": price, "symbol": symbol} for price in range(17, 23) for symbol in "AB"]
    for event in feed:
        writer.publish(topic.posting_key, event)
    await until_done(fleet, writer.flush())

    def subscribe(where='price < 20 and symbol == "A"'):
        return reader.subscribe(topic.reading_key, where)

    assert await bodies(fleet, subscribe(), 10) == feed[:6:2]
    with reader._store.reading():
        (fetched,) = reader._store.run("SELECT count(*) FROM topic_inbox").fetchone()
    assert fetched == (4 if filter_depth else 12)
    writer.publish(topic.posting_key, feed[0])
    assert await bodies(fleet, subscribe("symbol='A' and 20>price"), 6) == feed[:1]
    reader.unsubscribe(topic.reading_key)
    assert await bodies(fleet, subscribe(None), 12) == [*feed, feed[0]]


@in_a_loop
async def test_long_bodies_of_two_writers_are_joined_and_no_bundle_shows_them(fleet):
    topic, rng = Topic.new(), random.Random(1)
    *writers, reader = online(fleet, "one", "other", "reader")
    largest = events.most_body_bytes(fleet.params, 16)
    sent = [rng.randbytes(largest), {"text": "a secret " * 500}]
    for writer, body in zip(writers, sent, strict=True):
        writer.publish(topic.posting_key, body)
    assert await bodies(fleet, reader.subscribe(topic.reading_key), 16) == sent[::-1]
    uploaded = b"".join(bundle for writer in writers for bundle in writer.bundles)
    assert parse_posting_key(topic.posting_key).label in uploaded
    for secret in (sent[0][:16], b"a secret", parse_posting_key(topic.posting_key).bodies):
        assert secret not in uploaded
    with pytest.raises(TeemsError, match=f"the most that fits here is {largest:,}"):
        reader.publish(topic.posting_key, bytes(largest + 1))


@in_a_loop
async def test_a_denied_event_changes_nothing_that_an_audience_can_read(make_fleet):
    views = []
    for denied in (0, 40):
        fleet = make_fleet(SMALL_BOARD)
        writer, reader = online(fleet, "writer", "reader")
        public, staff = Topic.new(), Topic.new()
        policy = [Audience(public.posting_key, allow="level == 0"), Audience(staff.posting_key)]
        writer.publish(policy, {"level": 0})
        for _ in range(denied):  # More than the writer has cells.
            writer.publish(policy, {"level": 1})
        await run(fleet, 45)
        writer.publish(policy, {"level": 0})
        stream = reader.subscribe(public.reading_key)
        views.append([await until_done(fleet, anext(stream)) for _ in range(2)])
        assert len(await bodies(fleet, reader.subscribe(staff.reading_key), 8)) == min(
            denied + 2, 8
        )
    assert views[0] == views[1]


@in_a_loop
async def test_unordered_events_fill_the_bundles_and_expire(fleet):
    topic = Topic.new()
    writer, early, late = online(fleet, "writer", "early", "late")
    for number in range(12):
        writer.publish(topic.posting_key, number, lifetime=3, ordered=False)
    assert sorted(await bodies(fleet, early.subscribe(topic.reading_key), 9)) == [*range(12)]
    assert await bodies(fleet, late.subscribe(topic.reading_key), 4) == []


@pytest.mark.parametrize("resend", [False, True])
@in_a_loop
async def test_an_event_of_unknown_fate_is_sent_again_only_if_asked(fleet, resend):
    topic, writer, reader = Topic.new(), fleet.user("writer"), fleet.user("reader")
    writer.publish(topic.posting_key, "once", resend=resend)
    writer.go_online()
    writer.lose_link()
    fleet.run()
    writer.go_online()
    reader.go_online()
    with contextlib.nullcontext() if resend else pytest.raises(TeemsError, match="confirm 1 event"):
        await until_done(fleet, writer.flush())
    assert await bodies(fleet, reader.subscribe(topic.reading_key), 5) == ["once"]
    label = parse_posting_key(topic.posting_key).label
    assert sum(label in bundle for bundle in writer.bundles) == 1 + resend


@in_a_loop
async def test_an_event_that_was_cut_for_a_fleet_with_longer_posts_is_given_up(fleet):
    topic = Topic.new()
    (user,) = online(fleet, "user")
    earlier, audiences = replace(fleet.params, msg_size=2048), rules_of(topic.posting_key)
    user._send(publisher.compose_event(earlier, audiences, "x" * 1500))
    user.publish(topic.posting_key, "next")
    with pytest.raises(TeemsError, match="confirm 1 event"):
        await until_done(fleet, user.flush())
    assert await bodies(fleet, user.subscribe(topic.reading_key), 5) == ["next"]


@in_a_loop
async def test_a_service_answers_each_asker_and_never_overwrites_a_question(fleet):
    topic = Topic.new()
    service, *askers = online(fleet, "service", "alice", "bob")

    async def serve():
        async for question in service.questions(topic.reading_key):
            service.answer(question, question.body * 2)

    serving = asyncio.create_task(serve())
    asked = [askers[0].ask(topic.posting_key, "a" * 1500), askers[1].ask(topic.posting_key, b"b")]
    assert await until_done(fleet, asyncio.gather(*asked)) == ["a" * 3000, b"bb"]
    serving.cancel()
    with askers[0]._store.reading():
        assert askers[0]._home.board.follows_of("subscriber") == {}

    for _ in range(3):  # Bob has 16 cells for questions.
        eight = [askers[1].ask(topic.posting_key, "more", timeout=None) for _ in range(8)]
        waiting = asyncio.gather(*eight)
        await run(fleet, 8)
        waiting.cancel()
    service.unsubscribe(topic.reading_key)
    read = await bodies(fleet, service.questions(topic.reading_key), 12)
    assert (len(read), b"b" in read) == (1 + 16, True)
    with pytest.raises(TeemsError, match="no answer came"):
        await askers[0].ask(topic.posting_key, "anyone?", timeout=0.01)


@in_a_loop
async def test_what_an_honest_publisher_would_not_send_disturbs_no_one(fleet):
    topic, params = Topic.new(FIELDS), fleet.params
    key = parse_posting_key(topic.posting_key)
    writer, reader = online(fleet, "writer", "reader")

    def sealed(text, reply=None, to=key):
        return events.seal(params, to, events.Body(None, text), reply)[0]

    good = sealed(b'{"price": 1}')
    wrong_key = parse_posting_key(Topic.new().posting_key)
    for body in [
        *(b"", good[:13], good[:-1] + b"?" * 2, good[:1] + bytes(8) + good[9:]),
        *map(sealed, [b"\xff", b"[]", b'{"price": "1"}', b'{"price": NaN}', b'{"x": 1e999}']),
        *map(sealed, [b'{"x": "\\ud800"}', b'{"x": %s}' % (b"[" * 400 + b"]" * 400)]),
        sealed(b"{}", to=wrong_key),
        sealed(b"{}", reply=TopicKey(bytes(32), bytes(32))),
        *[sealed(b'{"price": 2}')] * 2,
    ]:
        post_raw(writer, key, body)
    asks = asyncio.create_task(bodies(fleet, reader.questions(topic.reading_key), 10))
    assert await bodies(fleet, reader.subscribe(topic.reading_key), 12) == [{"price": 2}]
    assert await asks == []
    assert await bodies(fleet, reader.subscribe(Topic.new().reading_key), 3) == []


@in_a_loop
async def test_a_follow_waits_for_a_slow_reader_and_lapses_after_a_dead_one(fleet, monkeypatch):
    monkeypatch.setattr(subscriber, "_MOST_UNREAD", 3)
    topic = Topic.new()
    writer, reader = online(fleet, "writer", "reader")
    stream = reader.subscribe(topic.reading_key)
    for number in range(10):
        writer.publish(topic.posting_key, number)
    await run(fleet, 14)
    with reader._store.reading():
        assert reader._store.run("SELECT count(*) FROM topic_inbox").fetchone()[0] == 3
    assert await bodies(fleet, stream, 20) == [*range(10)]

    with pytest.raises(TeemsError, match="all 12 follows are in use"):
        [reader.subscribe(Topic.new().reading_key) for _ in range(12)]
    later = time.time() + 301
    monkeypatch.setattr(time, "time", lambda: later)
    writer.publish(topic.posting_key, 10)
    assert await bodies(fleet, reader.subscribe(topic.reading_key), 5) == [10]


@pytest.mark.parametrize(
    ("event", "options", "cause"),
    [
        ({"price": "12"}, {}, 'price must be a number, not "12"'),
        ({"Price": 12}, {}, 'is spelt "price"'),
        ([1], {}, "is a JSON object"),
        ({"price": float("nan")}, {}, "cannot be sent as JSON"),
        ({"at": object()}, {}, "cannot be sent as JSON"),
        ({}, {"lifetime": 0}, "lifetime must be from 1"),
    ],
)
def test_a_bad_event_is_refused_at_once(fleet, event, options, cause):
    with pytest.raises(TeemsError, match=cause):
        fleet.user("writer").publish(Topic.new(FIELDS).posting_key, event, **options)


def test_a_wrong_key_or_fleet_is_refused_at_once(fleet, make_fleet):
    topic, user, without_board = Topic.new(), fleet.user("user"), make_fleet().user("user")
    for call, cause in [
        (lambda: user.subscribe(topic.posting_key), "not a reading key"),
        (lambda: user.publish(topic.reading_key, 1), "not a posting key"),
        (lambda: user.publish(topic.posting_key[:-1], 1), "mistyped posting key"),
        (lambda: user.subscribe(topic.reading_key, "x < 1"), "made without any"),
        (lambda: without_board.subscribe(topic.reading_key), "no board"),
        (lambda: asyncio.run(without_board.ask(topic.posting_key, 1)), "no board"),
    ]:
        with pytest.raises(TeemsError, match=cause):
            call()


@pytest.fixture
def backend_searches():
    """A search engine on loopback: its URL, and the searches that it got."""
    searches = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            (query,) = parse_qs(urlsplit(self.path).query)["q"]
            searches.append(query)
            self.send_response(500 if query == "broken" else 200)
            self.end_headers()
            self.wfile.write(f"found {query}".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/?q={{}}", searches
        server.shutdown()


@in_a_loop
async def test_the_relay_makes_one_request_in_each_interval(fleet, backend_searches, monkeypatch):
    path = Path(__file__).parents[2] / "examples/search_relay/relay.py"
    spec = importlib.util.spec_from_file_location("relay", path)
    relay = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(relay)
    ticks = asyncio.Queue()
    monkeypatch.setattr(relay, "next_tick", lambda interval: ticks.get())
    monkeypatch.setattr(relay.secrets, "choice", lambda earlier: earlier[-1])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (url, searches), topic = backend_searches, Topic.new()
    service, asker = online(fleet, "service", "asker")
    serving = asyncio.create_task(relay.Relay(service, url, ["decoy"]).run(topic.reading_key, 1))

    async def tick():
        before = len(searches)
        ticks.put_nowait(None)
        async with asyncio.timeout(60):
            while len(searches) == before or len(asyncio.all_tasks()) > idle_tasks:
                await asyncio.sleep(0.001)

    asked = []
    for query in ("broken", "é &q=/../#x", ["no text"]):
        asked.append(asyncio.create_task(asker.ask(topic.posting_key, query)))
        await run(fleet, 6)
    await until_done(fleet, asked[2])
    assert searches == []
    idle_tasks = len(asyncio.all_tasks())
    for _ in range(4):
        await tick()
    assert searches == ["broken", *["é &q=/../#x"] * 3]
    assert await until_done(fleet, asyncio.gather(*asked)) == [
        {"error": "the backend did not answer"},
        {"result": "found é &q=/../#x"},
        {"error": "a search is a short text"},
    ]
    serving.cancel()
