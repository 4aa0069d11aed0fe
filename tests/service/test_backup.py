"""`teems backup`."""

import stat

from service_support import POSTING, READING, SMALL, SMALL_BOARD, User, teems, two_contacts


def back_up(service, copy):
    done = teems("backup", "--dir", service.path, copy.path)
    assert done.returncode == 0, done.stderr
    assert stat.S_IMODE(copy.path.stat().st_mode) == 0o700
    assert not [*service.path.glob(".[bs]*"), *copy.path.parent.glob(".*")]
    return int(done.stdout.split()[-1].rstrip("."))


def test_a_running_board_is_copied_at_one_epoch_whatever_it_does_next(service, service_named):
    flags = ["--clients", 6, "--msg-size", 16384, "--post-keep", 3, "--epoch-ms", 10]
    service.start("--board", *flags)
    users, copy = [User(service.manifest, home) for home in (0, 1)], service_named("copy")

    def post_all(word):
        for user in users:
            user.connect()
            for cell in range(36):  # Past a checkpoint.
                user.post(POSTING, b"%s %d %d" % (word, user.home, cell % 3), cell % 3)

    post_all(b"before")
    epoch = back_up(service, copy)
    post_all(b"after")
    service.stop()
    copy.start()
    assert f"from epoch {epoch + 1}:" in copy.log.read_text()
    assert copy.manifest.digest == service.manifest.digest
    kept = User(copy.manifest, follows=[READING]).read_board()
    assert sorted(kept) == [b"before %d %d" % (home, cell) for home in (0, 1) for cell in range(3)]


def test_a_running_token_fleet_is_copied_with_its_waiting_mail(service, service_named):
    service.start(*SMALL)
    (alice, bob, token), copy = two_contacts(service), service_named("copy")
    bob.leave()
    alice.send(bob, b"waits", token)
    back_up(service, copy)
    service.stop()
    copy.start()
    bob.connect()
    bob.commit()
    assert [message.body for message in bob.mail] == [b"waits"]


def test_a_stopped_fleet_is_copied_too_and_never_over_anything(service, service_named):
    service.start(*SMALL_BOARD)
    User(service.manifest).post(POSTING, b"kept")
    service.stop()
    copy = service_named("copy")
    back_up(service, copy)
    for target, cause in ((copy.path, "exists already"), (service.path / "x", "lies inside")):
        assert cause in teems("backup", "--dir", service.path, target).stderr
    assert "holds no fleet" in teems("backup", "--dir", copy.path / "no", "unused").stderr
    copy.start()
    assert User(copy.manifest, follows=[READING]).read_board() == [b"kept"]
