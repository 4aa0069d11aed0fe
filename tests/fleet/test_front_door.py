"""Whatever comes to a server's port costs it little, and honest clients go on being served."""

import asyncio
import functools
import random
import tracemalloc
from contextlib import suppress

import pytest
from door_bench import bench_of, eventually, frame

from pyteems._formats.params import Params, plan_of
from pyteems._formats.wire import FRAME, Kind
from pyteems._host.door import Limits
from pyteems._host.errors import LinkLostError

PARAMS = Params(clients=8, servers=2)
PATIENT = Limits(greeting_seconds=1000, sending_seconds=1000)
LARGE_MAILBOXES = Params(clients=4, servers=1, msg_size=16384, id_in=8)


def on_a_loop(test):
    return functools.wraps(test)(lambda **arguments: asyncio.run(test(**arguments)))


async def assert_dropped(reader):
    with suppress(ConnectionError):
        await reader.read()
        assert reader.at_eof()


@pytest.mark.parametrize(
    "data",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        random.Random(1).randbytes(2**18),
        FRAME.pack(1, Kind.handshake, 0, 2**32 - 1),
        FRAME.pack(2, Kind.handshake, 0, 48),
        frame(Kind.bundles, bytes(48)),
        frame(Kind.handshake, random.Random(2).randbytes(48)),
        *(frame(Kind.peer_handshake, bytes(range(48)), server) for server in (0, 1, 2, 65535)),
    ],
    ids=lambda data: data[:8].hex(),
)
@on_a_loop
async def test_garbage_is_dropped_at_once(data):
    async with bench_of(PARAMS, PATIENT) as bench:
        honest = await bench.joined(0), await bench.joined(1)
        reader, writer = await bench.connect()
        writer.write(data)
        await assert_dropped(reader)
        assert not bench.door.strangers
        await bench.assert_serves(*honest)


@on_a_loop
async def test_an_impostor_cannot_take_the_place_of_a_peer_that_is_awaited():
    async with bench_of(PARAMS, PATIENT, linked=False) as bench:
        reader, writer = await bench.connect()
        writer.write(frame(Kind.peer_handshake, bytes(range(48)), server=1))
        await assert_dropped(reader)
        await bench.link_up()
        await bench.assert_serves(await bench.joined(0), await bench.joined(1))


@on_a_loop
async def test_a_client_that_announces_an_oversized_frame_is_dropped():
    async with bench_of(PARAMS, PATIENT) as bench:
        greedy = await bench.joined(2)
        greedy.writer.write(FRAME.pack(1, Kind.bundles, 0, plan_of(PARAMS).max_client_frame_bytes))
        await assert_dropped(greedy.reader)
        await bench.assert_serves(await bench.joined(0), await bench.joined(2))


@on_a_loop
async def test_half_open_handshakes_time_out():
    async with bench_of(PARAMS, Limits(greeting_seconds=1.5)) as bench:
        honest = await bench.joined(0), await bench.joined(1)
        silent, partial, shaken = [await bench.visitor(2) for _ in range(3)]
        partial.writer.write(partial.opening[:20])
        await shaken.shake_hands()
        for visitor in (silent, partial, shaken):
            await assert_dropped(visitor.reader)
        await bench.assert_serves(*honest)


@on_a_loop
async def test_a_client_may_come_byte_by_byte_and_before_the_fleet_is_up():
    async with bench_of(PARAMS, PATIENT, linked=False) as bench:
        early = await bench.visitor(0)
        for byte in early.opening:
            early.writer.write(bytes([byte]))
            await asyncio.sleep(0.001)
        await bench.link_up()
        await early.shake_hands(already_sent=len(early.opening))
        await early.enrol()
        await bench.assert_serves(early, early)


@on_a_loop
async def test_a_flood_displaces_only_itself():
    limits = Limits(strangers=32, greeting_seconds=1000, grace_seconds=0.25)
    async with bench_of(PARAMS, limits) as bench:
        slow = await bench.visitor(0, origin="127.0.0.2")
        await slow.shake_hands()
        flood = [await bench.connect() for _ in range(120)]
        late = await bench.joined(2)
        assert len(bench.door.strangers) <= limits.strangers
        for reader, _ in flood[: -limits.strangers]:
            await assert_dropped(reader)
        await slow.enrol()
        await bench.assert_serves(slow, late)


@on_a_loop
async def test_handshakes_cannot_use_up_the_enclaves_links():
    async with bench_of(PARAMS, PATIENT) as bench:
        # All but two of the links are out of reach, to keep the test's sockets few.
        for _ in range(plan_of(PARAMS).client_links - 2):
            next(bench.door._unused_numbers)
        squatters = [await bench.visitor(2) for _ in range(2)]
        for squatter in squatters:
            await squatter.shake_hands()
        honest = await bench.joined(0)
        await assert_dropped(squatters[0].reader)
        await bench.assert_serves(honest, honest)


@on_a_loop
async def test_input_that_comes_too_early_waits_in_the_kernel():
    async with bench_of(PARAMS, PATIENT) as bench:
        eager = await bench.joined(0)
        bench.servers[0].enclave.close_batch()
        for _ in range(2000):
            eager.send(eager, b"again")
        tracemalloc.start()
        await asyncio.sleep(0.3)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(bench.door.clients) == 1
        assert held < 200 * plan_of(PARAMS).bundle_bytes


@on_a_loop
async def test_a_slow_reader_delays_no_one_and_is_dropped_when_far_behind():
    async with bench_of(LARGE_MAILBOXES, PATIENT) as bench:
        honest, deaf = await bench.joined(0), await bench.joined(1, receive_buffer=4096)
        deaf.writer.transport.pause_reading()
        most_queued = 0
        for _ in range(12):
            await bench.assert_serves(honest, honest)
            most_queued = max(most_queued, *(link.unsent_bytes for link in bench.door.clients))
        assert [client.first for client in bench.door.clients.values()] == [0]
        assert 0 < most_queued < 6 * plan_of(LARGE_MAILBOXES).mailbox_bytes


@on_a_loop
async def test_a_reader_that_pauses_loses_nothing_and_one_that_stops_times_out():
    async with bench_of(LARGE_MAILBOXES, Limits(sending_seconds=2)) as bench:
        paused, deaf = [await bench.joined(client, receive_buffer=4096) for client in (0, 1)]
        for visitor in (paused, deaf):
            visitor.writer.transport.pause_reading()
        paused.send(paused, b"kept")
        await eventually(lambda: bench.servers[0].enclave.progress().bundles)
        for _ in range(3):
            await bench.epoch()
        assert all(link.unsent_bytes for link in bench.door.clients)
        paused.writer.transport.resume_reading()
        assert [b"kept" in await paused.mailbox() for _ in range(3)] == [True, False, False]
        await eventually(lambda: len(bench.door.clients) == 1)
        await bench.assert_serves(paused, paused)


@on_a_loop
async def test_all_to_all_rounds_finish_with_tiny_socket_buffers():
    params, limits = Params(clients=3000, servers=3), Limits(bulk_buffer_bytes=16384)
    async with bench_of(params, limits) as bench:
        await bench.assert_serves(await bench.joined(0), await bench.joined(1))
        assert all(server.sent_to_peers_bytes > 2**19 for server in bench.servers)


@on_a_loop
async def test_a_lost_peer_is_named():
    async with bench_of(PARAMS) as bench:
        bench.servers[1].close()
        with pytest.raises(LinkLostError, match="lost its link to server 1"):
            await bench.servers[0].wait_until(lambda: False)
