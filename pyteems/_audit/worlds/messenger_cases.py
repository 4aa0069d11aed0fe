"""Scripted attacks on the messenger's client on a board, by contacts who run that client too."""

from dataclasses import replace

from pyteems._audit.verdicts import demand
from pyteems._audit.worlds.stepped_fleet import SMALL_BOARD
from pyteems._audit.worlds.user import User
from pyteems._audit.worlds.world import Scenario, World
from pyteems._client.session import Delivery
from pyteems._formats.board import Follow, epoch_of, read_download
from pyteems._formats.bundles import download_in


def _watcher(world: World, name: str) -> User:
    """A client of the adversary, which notes each post that it gets before it looks into it."""
    user, params = world.user(name), world.params
    save, sightings = user.home.spool.save, world.downloads.setdefault(name, [])

    def note(delivery: Delivery) -> None:
        posts = read_download(params, download_in(params, delivery.plain)).posts
        seen = sorted((post.follow, epoch_of(params, post.stamp), len(post.body)) for post in posts)
        sightings.append((delivery.epoch, seen))
        save(delivery)

    user.home.spool.save = note  # type: ignore[method-assign]
    return user


def _meet(world: World, host: User, *guests: User) -> None:
    """One after another, since the order of posts within an epoch is random."""
    world.connect(host)
    for guest in guests:
        guest.add(host.name, host.address)
        world.connect(guest)
        world.run(3)
        host.add(guest.name, guest.address)
        world.run(6)


def _gather(world: World, owner: User, *members: User, anonymous: bool = False) -> None:
    owner.create_group("group", kind="anonymous" if anonymous else "plain")
    owner.add_members("group", *(member.name for member in members))
    world.run(8)
    for member in members:
        member.accept_group("group")
    world.run(6)


def _read_from_the_start(user: User, key: bytes) -> None:
    """Done in each epoch, it shows whether a label's oldest posts are still there."""
    with user.home.store.writing():
        user.home.board.follow("adversary", 0, Follow(key))


def slots(world: World) -> None:
    """A contact calls for a receipt in every epoch, and watches for one that a letter delays."""
    alice, bob, mallory = world.user("alice"), world.user("bob"), _watcher(world, "mallory")
    _meet(world, alice, bob, mallory)
    bob.go_offline()
    for epoch in range(16):
        if world.secret and epoch == 4:
            alice.send("bob", "a long letter " * 500)
        mallory.send("alice", "a call")
        world.run()
    demand("delivered" in mallory.states(), "the contact got no receipt")


def silence(world: World) -> None:
    """A contact without receipts writes, and starts anew. A stranger asks for contact."""
    alice, bob, carol = (world.user(name) for name in ("alice", "bob", "carol"))
    mallory, stranger = _watcher(world, "mallory"), _watcher(world, "stranger")
    _meet(world, alice, bob, carol, mallory)
    alice.set_receipts("mallory", False)
    world.connect(stranger)
    world.run(4)
    for epoch in range(24):
        if world.secret:
            (bob, carol)[epoch % 2].send("alice", "a letter")
            alice.send("bob", "a reply")
        if epoch == 16:
            mallory.remove("alice")
            mallory.add("alice", alice.address)
        mallory.send("alice", "a call")
        stranger.add("alice", alice.address)
        world.run()


def cells(world: World) -> None:
    """A contact reads a letter again and again, to see when its cell is used for another."""
    alice, bob, mallory = world.user("alice"), world.user("bob"), _watcher(world, "mallory")
    _meet(world, alice, bob, mallory)
    alice.send("mallory", "a letter")
    world.run_until(lambda: alice.states() == ["delivered"])
    with mallory.home.store.reading():
        (pair,) = mallory.home.store.pairs()
    for epoch in range(12):
        if world.secret and epoch == 4:
            alice.send("bob", "another")
        _read_from_the_start(mallory, pair.reading)
        world.run()


def tips(world: World) -> None:
    """A box's holder is in a group with a suspect, and watches its oldest post there vanish."""
    mallory, bob, carol = _watcher(world, "mallory"), world.user("bob"), world.user("carol")
    _meet(world, mallory, bob, carol)
    _gather(world, mallory, bob)
    box = mallory.create_tip_box("box")
    for _ in range(world.params.post_keep):
        bob.send("group", "a signed letter")
        world.run()
    world.run(2)
    with mallory.home.store.reading():
        label = mallory.home.groups.labels(
            "conversation = ?", mallory.home.store.groups()[0].number
        )
    for epoch in range(12):
        if epoch == 4:
            (bob, carol)[world.secret].open_tip_box("box", box)
            (bob, carol)[world.secret].send("box", "a tip")
        _read_from_the_start(mallory, label[-1].reading)
        world.run()
    demand("a tip" in mallory.texts(), "the tip never came")


def doubts(world: World) -> None:
    """The operator is in an anonymous group, and makes one suspect doubt that its post is there."""
    bob, carol, mallory = world.user("bob"), world.user("carol"), _watcher(world, "mallory")
    _meet(world, mallory, bob, carol)
    _gather(world, mallory, bob, carol, anonymous=True)
    before = world.servers.snapshot()
    for rolls_back in (False, True):
        (bob, carol)[world.secret].send("group", "a letter")
        world.run(2)
        if rolls_back:
            world.run(2)
            world.restart(before)
            world.connect(mallory, accept_rollback=True)
        bob.lose_link()
        world.run()
        world.connect(bob, accept_rollback=rolls_back)
        world.run(8)
    demand(mallory.texts() == ["a letter"] * 2, "an anonymous letter never came")


_BOARD = replace(SMALL_BOARD, post_in=4, post_keep=16)
MESSENGER_CASES = {
    case.__name__: Scenario(case, _BOARD) for case in (slots, silence, cells, tips, doubts)
}
