"""Clients on sockets of their own share ECALLs, and lose nothing by it."""

import asyncio
import socket
import struct

from loopback_fleet import eventually, frame, loopback_fleet, on_a_loop

from pyteems._formats.params import Params
from pyteems._formats.wire import Kind
from pyteems._host import frontend, single_clients

PARAMS = Params(clients=64, servers=1, threads=2)


async def everyone(fleet):
    return await asyncio.gather(*map(fleet.joined, range(PARAMS.clients)))


async def assert_ring_delivers(fleet, users):
    """Each has written to the one before."""
    await fleet.epoch()
    for number, user in enumerate(users):
        assert b"for %d." % number in await user.mailbox()


def write_ring(users):
    for number in range(len(users)):
        users[number - 1].send(users[number], b"for %d." % number)


@on_a_loop
async def test_an_epoch_takes_a_few_ecalls_however_many_clients_it_has():
    async with loopback_fleet(PARAMS) as fleet:
        users, enclave = await everyone(fleet), fleet.servers[0].enclave
        before = enclave.ecalls()
        write_ring(users)
        await assert_ring_delivers(fleet, users)
        assert enclave.ecalls() - before < PARAMS.clients / 2


@on_a_loop
async def test_bundles_that_were_left_to_gather_are_in_the_batch(monkeypatch):
    monkeypatch.setattr(single_clients, "_PAUSE_SECONDS_A_LINK", 1000)
    monkeypatch.setattr(single_clients, "_MOST_PAUSE_SECONDS", 1000)
    async with loopback_fleet(PARAMS) as fleet:
        users, enclave = await everyone(fleet), fleet.servers[0].enclave
        await fleet.assert_serves(users[0], users[0])  # Its bundle begins the pause.
        for user in users[1:]:
            await user.mailbox()
        write_ring(users)
        await asyncio.sleep(0.05)
        assert enclave.progress().bundles == 0
        await assert_ring_delivers(fleet, users)


@on_a_loop
async def test_those_who_fail_leave_or_stutter_in_one_call_cost_the_others_nothing():
    async with loopback_fleet(PARAMS) as fleet:
        garbled, reset, closed, *users = await everyone(fleet)
        pieces = []
        users[0].writer.write = pieces.append
        write_ring(users)
        garbled.writer.write(frame(Kind.control, bytes(20)))
        linger = struct.pack("ii", 1, 0)
        reset.writer.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, linger
        )
        reset.writer.transport.abort()
        closed.writer.close()
        for start in range(0, len(pieces[0]), 5):
            users[0].writer.transport.write(pieces[0][start : start + 5])
            await asyncio.sleep(0.001)
        await eventually(lambda: len(fleet.frontend.clients) == len(users))
        await assert_ring_delivers(fleet, users)


@on_a_loop
async def test_a_bad_handshake_among_good_ones_fails_alone():
    async with loopback_fleet(PARAMS) as fleet:
        users = [await fleet.raw_client(client) for client in range(8)]
        users[3].opening = users[3].opening[:-1] + bytes([users[3].opening[-1] ^ 1])
        ends = await asyncio.gather(*(each.shake_hands() for each in users), return_exceptions=True)
        assert [number for number, error in enumerate(ends) if error] == [3]
        del users[3]
        for user in users:
            await user.enrol()
        write_ring(users)
        await assert_ring_delivers(fleet, users)


@on_a_loop
async def test_a_client_beyond_the_enclaves_links_is_turned_away(monkeypatch):
    monkeypatch.setattr(frontend, "MOST_LINKS", 2)
    async with loopback_fleet(PARAMS) as fleet:
        users = [await fleet.joined(client) for client in range(2)]
        late = await fleet.raw_client(2)
        await late.shake_hands()
        await asyncio.gather(late.enrol(), return_exceptions=True)
        assert fleet.frontend.turned_away == 1
        await fleet.assert_serves(*users)
