"""`teems serve --board`: what it keeps through crashes, what it says of damage, what it writes."""

import os
import random
import signal
import threading
from contextlib import suppress

import psutil
import pytest
from service_support import POSTING, READING, SMALL_BOARD, User, contents, flipped, teems

from pyteems import TeemsError
from pyteems._host.state_files import epoch_of
from pyteems._service.costs import Costs
from pyteems._service.settings import BOARD_PARAMS, DEFAULT_EPOCH_MS

KILLS = int(os.environ.get("TEEMS_CRASHES", "6"))


def all_posts(service):
    return User(service.manifest, follows=[READING]).read_board()


def keep_posting(user, cells, stop):
    """Leaves in `cells` what each may hold: its last committed post, or any sent since."""
    number = 0
    while not stop.is_set():
        number += 1
        cell, body = number % user.params.post_keep, b"%d %d" % (user.who.client, number)
        cells.setdefault(cell, {None}).add(body)
        try:
            user.post(POSTING, body, cell)
            cells[cell] = {body}
        except (OSError, TeemsError):
            while not stop.wait(0.02):
                with suppress(OSError, TeemsError):
                    user.leave()
                    user.connect()
                    break


def test_killed_servers_lose_no_committed_post(service):
    # Large posts in few cells, so that checkpoints are taken among the kills.
    flags = ["--clients", 8, "--servers", 3, "--msg-size", 16384, "--post-keep", 4, "--follows", 2]
    service.start("--board", *flags, "--epoch-ms", 10)
    draws, stop = random.Random(16), threading.Event()
    users = {User(service.manifest, number % 3): {} for number in range(6)}
    writers = [threading.Thread(target=keep_posting, args=(*it, stop)) for it in users.items()]
    for writer in writers:
        writer.start()
    try:
        for kill in range(KILLS):
            status = service.wait_epochs(draws.randint(2, 12))
            stop.wait(draws.random() / 50)
            os.kill(draws.choice(status["servers"])["pid"], signal.SIGKILL)
            service.wait_for(lambda it, kill=kill: it["restarts"] > kill and not it["problem"])
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    service.stop(signal.SIGKILL)
    service.start()
    kept = set(all_posts(service))
    cells = [bodies for each in users.values() for bodies in each.values()]
    assert all(len(bodies & kept) == 1 for bodies in cells if None not in bodies)
    assert kept <= set().union(*cells)
    assert len(kept) >= 20
    assert list(service.path.glob("server-*.board/cells-*"))
    assert "amaged" not in service.log.read_text()


def test_an_idle_board_resumes_from_its_last_epoch_and_seals_no_new_state(service):
    service.start(*SMALL_BOARD)
    user = User(service.manifest)
    user.post(POSTING, b"kept")
    user.leave()
    service.wait_epochs(4)
    states = {path: path.read_bytes() for path in service.path.glob("*.board/state-*")}
    last = service.wait_epochs(5)["epoch"]
    assert states == {path: path.read_bytes() for path in states}
    service.stop(signal.SIGKILL)
    service.start()
    assert service.folder.status()["epoch"] > last
    assert all_posts(service) == [b"kept"]


def test_damage_is_named_and_changes_nothing_on_disk(service):
    service.start(
        "--board", "--clients", 4, "--msg-size", 16384, "--post-keep", 2, "--epoch-ms", 10
    )
    user, board = User(service.manifest), service.path / "server-0.board"
    while not (board / "cells-0").exists():
        user.post(POSTING, b"kept")
    user.commit()
    user.leave()
    service.wait_epochs(3)
    service.stop()
    service.start("--epoch-ms", 3_600_000)  # Now no server is ahead of another.
    service.stop()
    for path, name in ((board / "cells-0", "checkpoint"), (max(board.glob("log-*")), "log")):
        whole = path.read_bytes()
        path.write_bytes(flipped(whole, len(whole) - 100))
        before = contents(board)
        refusal = teems("serve", "--dir", service.path)
        assert refusal.returncode == 1
        assert f"{name} {path} is damaged" in refusal.stderr
        assert "from a backup" in refusal.stderr
        assert contents(board) == before
        path.write_bytes(whole)

    newest = max(
        [*board.glob("later-*"), *board.glob("state-*")],
        key=lambda path: epoch_of(path.read_bytes()),
    )
    newest.write_bytes(flipped(newest.read_bytes(), -1))
    service.start("--epoch-ms", 10)
    assert "so the fleet has gone back to epoch" in service.log.read_text()
    assert all_posts(service) == [b"kept"]


def test_a_missing_board_is_never_made_anew(service):
    service.start(*SMALL_BOARD)
    service.stop()
    board = service.path / "server-1.board"
    board.rename(service.path / "elsewhere")
    assert f"{board} is missing" in teems("serve", "--dir", service.path).stderr
    assert not board.exists()


def test_the_costs_that_are_said_of_a_board_are_those_that_are_paid(service):
    assert "moves 12 GB a month" in Costs.of(BOARD_PARAMS, DEFAULT_EPOCH_MS).describe(256)
    service.start(
        "--board", "--clients", 8, "--msg-size", 16384, "--post-keep", 2, "--epoch-ms", 20
    )
    params, user = service.manifest.params, User(service.manifest)
    assert Costs.of(params, 20).describe(8) in service.log.read_text()
    server = psutil.Process(service.folder.status()["servers"][0]["pid"])
    before = server.io_counters().write_chars
    for _ in range(64):
        user.commit()
    each = Costs.of(params, 86_400_000).user_bytes_a_day  # A day is then an epoch.
    assert (server.io_counters().write_chars - before) / 64 == pytest.approx(each, rel=0.25)
