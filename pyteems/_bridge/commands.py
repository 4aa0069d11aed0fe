"""What the owner can write to the bridge's own JID."""

from pyteems._client.client import Client
from pyteems._client.wording import company

_HELP = """\
address: show yours
add NAME ADDRESS: ask for contact, or accept a request under this name
block NAME, unblock NAME
contacts: list them, and waiting requests
groups: list them
group NAME: make one
invite GROUP, CONTACT, CONTACT…
kick GROUP, CONTACT
leave GROUP"""


def answer(client: Client, line: str) -> str:
    words = line.split()
    match [word.lower() for word in words[:1]] + words[1:]:
        case ["address"]:
            return client.address
        case ["contacts"]:
            lines = (f"{c.name or '-'}: {c.state}, {c.address}" for c in client.contacts())
            return "\n".join(lines) or "You have none yet"
        case ["add", *name, address] if name:
            client.add(" ".join(name), address)
        case ["block", *name] if name:
            client.block(" ".join(name))
        case ["unblock", *name] if name:
            client.unblock(" ".join(name))
        case ["groups"]:
            lines = (f"{g.name}: {g.kind}, {g.state}, {company(g)}" for g in client.groups())
            return "\n".join(lines) or "You have none yet"
        case ["group", *name] if name:
            client.create_group(" ".join(name))
        case ["invite", *names] if "," in line:
            client.add_members(*" ".join(names).split(","))
        case ["kick", *names] if line.count(",") == 1:
            client.remove_member(*" ".join(names).split(","))
        case ["leave", *name] if name:
            client.leave_group(" ".join(name))
        case _:
            return _HELP
    return "Done"
