"""Whatever comes to a server's port costs it little, and honest clients go on being served."""

import asyncio
import ctypes
import random
import socket
import struct
import tracemalloc
from contextlib import suppress

import pytest
from loopback_fleet import eventually, frame, loopback_fleet, on_a_loop

from pyteems._formats.params import Params, plan_of
from pyteems._formats.wire import FRAME, Kind
from pyteems._host.errors import LinkLostError
from pyteems._host.frontend import Limits

SO_ATTACH_FILTER = 26
PARAMS = Params(clients=8, servers=2)
PATIENT = Limits(join_seconds=1000, sending_seconds=1000)
LARGE_MAILBOXES = Params(clients=4, servers=1, msg_size=16384, id_in=8)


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
    async with loopback_fleet(PARAMS, PATIENT) as fleet:
        honest = await fleet.joined(0), await fleet.joined(1)
        reader, writer = await fleet.connect()
        writer.write(data)
        await assert_dropped(reader)
        assert not fleet.frontend.pending
        await fleet.assert_serves(*honest)


@on_a_loop
async def test_an_impostor_cannot_take_the_place_of_a_peer_that_is_awaited():
    async with loopback_fleet(PARAMS, PATIENT, linked=False) as fleet:
        reader, writer = await fleet.connect()
        writer.write(frame(Kind.peer_handshake, bytes(range(48)), server=1))
        await assert_dropped(reader)
        await fleet.link_up()
        await fleet.assert_serves(await fleet.joined(0), await fleet.joined(1))


@on_a_loop
async def test_a_client_that_announces_an_oversized_frame_is_dropped():
    async with loopback_fleet(PARAMS, PATIENT) as fleet:
        greedy = await fleet.joined(2)
        greedy.writer.write(FRAME.pack(1, Kind.bundles, 0, plan_of(PARAMS).max_client_frame_bytes))
        await assert_dropped(greedy.reader)
        await fleet.assert_serves(await fleet.joined(0), await fleet.joined(2))


@on_a_loop
async def test_half_open_handshakes_time_out():
    async with loopback_fleet(PARAMS, Limits(join_seconds=1.5)) as fleet:
        honest = await fleet.joined(0), await fleet.joined(1)
        silent, partial, shaken = [await fleet.raw_client(2) for _ in range(3)]
        partial.writer.write(partial.opening[:20])
        await shaken.shake_hands()
        for user in (silent, partial, shaken):
            await assert_dropped(user.reader)
        await fleet.assert_serves(*honest)


@on_a_loop
async def test_a_client_may_come_byte_by_byte_and_before_the_fleet_is_up():
    async with loopback_fleet(PARAMS, PATIENT, linked=False) as fleet:
        early = await fleet.raw_client(0)
        for byte in early.opening:
            early.writer.write(bytes([byte]))
            await asyncio.sleep(0.001)
        await fleet.link_up()
        await early.shake_hands(already_sent=len(early.opening))
        await early.enrol()
        await fleet.assert_serves(early, early)


@on_a_loop
async def test_a_flood_displaces_only_itself():
    limits = Limits(pending=32, join_seconds=1000, grace_seconds=0.25)
    async with loopback_fleet(PARAMS, limits) as fleet:
        slow = await fleet.raw_client(0, origin="127.0.0.2")
        await slow.shake_hands()
        flood = [await fleet.connect() for _ in range(120)]
        late = await fleet.joined(2)
        assert len(fleet.frontend.pending) <= limits.pending
        for reader, _ in flood[: -limits.pending]:
            await assert_dropped(reader)
        await slow.enrol()
        await fleet.assert_serves(slow, late)


@on_a_loop
async def test_handshakes_cannot_use_up_the_enclaves_links():
    async with loopback_fleet(PARAMS, PATIENT) as fleet:
        # All but two of the links are out of reach, to keep the test's sockets few.
        for _ in range(plan_of(PARAMS).client_links - 2):
            next(fleet.frontend._unused_numbers)
        squatters = [await fleet.raw_client(2) for _ in range(2)]
        for squatter in squatters:
            await squatter.shake_hands()
        honest = await fleet.joined(0)
        await assert_dropped(squatters[0].reader)
        await fleet.assert_serves(honest, honest)


@on_a_loop
async def test_input_that_comes_too_early_waits_in_the_kernel():
    async with loopback_fleet(PARAMS, PATIENT) as fleet:
        eager = await fleet.joined(0)
        fleet.servers[0].enclave.close_batch()
        for _ in range(2000):
            eager.send(eager, b"again")
        tracemalloc.start()
        await asyncio.sleep(0.3)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(fleet.frontend.clients) == 1
        assert held < 200 * plan_of(PARAMS).bundle_bytes


@on_a_loop
async def test_a_slow_reader_delays_no_one_and_is_dropped_when_far_behind():
    async with loopback_fleet(LARGE_MAILBOXES, PATIENT) as fleet:
        honest, deaf = await fleet.joined(0), await fleet.joined(1, receive_buffer=4096)
        deaf.writer.transport.pause_reading()
        most_queued = 0
        for _ in range(12):
            await fleet.assert_serves(honest, honest)
            most_queued = max(most_queued, *(link.unsent_bytes for link in fleet.frontend.clients))
        assert [client.first for client in fleet.frontend.clients.values()] == [0]
        assert 0 < most_queued < 6 * plan_of(LARGE_MAILBOXES).mailbox_bytes


@on_a_loop
async def test_a_reader_that_pauses_loses_nothing_and_one_that_stops_times_out():
    async with loopback_fleet(LARGE_MAILBOXES, Limits(sending_seconds=2)) as fleet:
        paused, deaf = [await fleet.joined(client, receive_buffer=4096) for client in (0, 1)]
        for user in (paused, deaf):
            user.writer.transport.pause_reading()
        paused.send(paused, b"kept")
        await eventually(lambda: fleet.servers[0].enclave.progress().bundles)
        for _ in range(3):
            await fleet.epoch()
        assert all(link.unsent_bytes for link in fleet.frontend.clients)
        paused.writer.transport.resume_reading()
        assert [b"kept" in await paused.mailbox() for _ in range(3)] == [True, False, False]
        await eventually(lambda: len(fleet.frontend.clients) == 1)
        await fleet.assert_serves(paused, paused)


def drop_all_input(connection):
    """As if its machine had lost power: no reset, and no acknowledgement."""
    return_nothing = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(return_nothing))
    connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)


@pytest.mark.parametrize("epochs", [0, 1], ids=["idle", "with a mailbox on its way"])
@on_a_loop
async def test_a_client_whose_machine_falls_silent_is_dropped(epochs):
    async with loopback_fleet(PARAMS, Limits(dead_seconds=2)) as fleet:
        quiet, dead = await fleet.joined(0), await fleet.joined(2)
        drop_all_input(dead.writer.get_extra_info("socket"))
        for _ in range(epochs):
            await fleet.assert_serves(quiet, quiet)
        await eventually(lambda: len(fleet.frontend.clients) == 1)
        await fleet.assert_serves(quiet, quiet)


@on_a_loop
async def test_all_to_all_rounds_finish_with_tiny_socket_buffers():
    params, limits = Params(clients=3000, servers=3), Limits(bulk_buffer_bytes=16384)
    async with loopback_fleet(params, limits) as fleet:
        await fleet.assert_serves(await fleet.joined(0), await fleet.joined(1))
        assert all(server.sent_to_peers_bytes > 2**19 for server in fleet.servers)


@on_a_loop
async def test_a_lost_peer_is_named():
    async with loopback_fleet(PARAMS) as fleet:
        fleet.servers[1].close()
        with pytest.raises(LinkLostError, match="lost its link to server 1"):
            await fleet.servers[0].wait_until(lambda: False)
