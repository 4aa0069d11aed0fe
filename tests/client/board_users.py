"""Users of the messenger on a stepped board."""

from pyteems._audit.worlds.user import introduce


def acquainted(fleet, *names):
    """Users who are online. The first is connected with each of the others."""
    first, *others = users = [fleet.user(name) for name in names]
    for other in others:
        introduce(first, other)
    for user in users:
        user.go_online()
    fleet.run_until(lambda: all(c.state == "connected" for u in users for c in u.contacts()))
    fleet.run(2 + len(names))
    return users


def grouped(fleet, *names, kind="plain"):
    """The same, all in the first one's group `team`."""
    owner, *members = users = acquainted(fleet, *names)
    owner.create_group("team", kind=kind)
    join(fleet, owner, *members)
    return users


def join(fleet, owner, *members):
    owner.add_members("team", *(member.name for member in members))
    fleet.run_until(lambda: all(m.groups() and m.groups()[0].state == "invited" for m in members))
    for member in members:
        member.accept_group("team")
    fleet.run(6)


def heard(user):
    return [(letter.contact, letter.text or letter.file_name) for letter in user.inbox()]


def kinds(user):
    return [notice.kind for notice in user.notices()]
