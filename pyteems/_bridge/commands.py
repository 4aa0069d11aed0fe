"""What the owner can write to the bridge's own JID."""

from pyteems._client.client import Client

_HELP = """\
address: show yours
add NAME ADDRESS: ask for contact, or accept a request under this name
block NAME, unblock NAME
contacts: list them, and waiting requests"""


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
        case _:
            return _HELP
    return "Done"
