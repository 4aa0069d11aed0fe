"""What a line that starts with a slash does in the chat."""

import os
import re
from typing import NamedTuple

from pyteems._client import wording
from pyteems._client.address import Address
from pyteems._client.client import Client
from pyteems._client.records import Contact
from pyteems._client.safe_text import printable
from pyteems._errors import InputError
from pyteems._formats.sizes import parse_size

HELP = """\
/add NAME ADDRESS [-- NOTE]
/accept NAME  the selected request
/file PATH  send a file
/cancel [ID]  stop the last file
/save [ID] PATH  copy a file out
/verify [NUMBER|off]  safety number
/expire [TIME|off]  of new letters
/rename NAME, /readdress ADDRESS
/block, /unblock, /quota [SIZE]
/delete  the letters, /remove  all
/address  copy yours, /bell, /quit
//text  a text that starts with /
Ctrl+J  a new line"""
# A name may have spaces, and so may a pasted address.
_NAME_AND_ADDRESS = re.compile(r"(.*?)\s+((?:[^\w\s]|_)*teems\d.*|\S*)", re.DOTALL | re.IGNORECASE)
_ID_AND_PATH = re.compile(r"(?:(\d{1,18})\s+)?(.*)", re.DOTALL)


class Reply(NamedTuple):
    text: str = ""
    select: str = ""  # An address.


def name_of(current: Contact | None) -> str:
    if current is None or current.name is None:
        raise InputError("first select a contact, or make one with /add or /accept")
    return current.name


def obey(client: Client, current: Contact | None, command: str, argument: str) -> Reply:
    match command:
        case "/add":
            wanted, _, note = argument.partition(" -- ")
            if not (parts := _NAME_AND_ADDRESS.fullmatch(wanted)):
                raise InputError("write /add NAME ADDRESS")
            client.add(parts[1], parts[2], note=note)
            return Reply(select=str(Address.parse(parts[2])))
        case "/accept" if current is not None and current.name is None:
            client.add(argument, current.address)
        case "/block" if current is not None:
            client.block(argument or current.address)
        case "/remove" if current is not None:
            _demand_consent(command, argument, "the contact, and all its letters and files")
            client.remove(current.name or current.address)
        case "/accept" | "/block" | "/remove":
            raise InputError(f"first select what to {command[1:]}, with the arrow keys")
        case "/unblock":
            client.unblock(argument or name_of(current))
        case "/rename":
            client.rename(name_of(current), argument)
        case "/readdress":
            client.readdress(name_of(current), argument)
            return Reply(select=str(Address.parse(argument)))
        case "/delete":
            _demand_consent(command, argument, "this conversation's letters and files")
            client.delete(name_of(current))
        case "/file":
            client.send_file(name_of(current), _typed_path(command, argument))
        case "/cancel":
            client.cancel(_leaving_file(client, name_of(current), argument))
        case "/save":
            return Reply(_save(client, name_of(current), argument))
        case "/verify":
            if argument:
                client.verify(name_of(current), None if argument == "off" else argument)
            return Reply("" if argument else client.safety_number(name_of(current)))
        case "/expire":
            if argument:
                client.set_lifetime(name_of(current), wording.parse_lifetime(argument))
            return Reply(wording.lifetime(client.lifetime(name_of(current))))
        case "/quota":
            if argument:
                client.set_quota(name_of(current), parse_size(argument))
            return Reply(wording.quota(*client.quota(name_of(current))))
        case _:
            raise InputError(f"there is no command {command}; /help lists them")
    return Reply()


def _demand_consent(command: str, argument: str, what: str) -> None:
    if argument != "yes":
        raise InputError(f"this deletes {what}; write {command} yes")


def _leaving_file(client: Client, name: str, argument: str) -> int:
    if re.fullmatch(r"\d{1,18}", argument):
        return int(argument)
    leaving = [each.id for each in client.transfers() if each.contact == name and each.id]
    if argument or not leaving:
        raise InputError("write /cancel ID" if argument else f"no file is leaving for {name}")
    return leaving[-1]


def _save(client: Client, name: str, argument: str) -> str:
    parts = _ID_AND_PATH.fullmatch(argument)
    assert parts is not None
    files = [one.id for one in client.history(name) if one.file_name and one.state == "received"]
    if not (parts[1] or files):
        raise InputError(f"no file has come from {name} lately; write /save ID PATH")
    path = client.save_file(int(parts[1] or files[-1]), _typed_path("/save", parts[2]))
    return printable(f"saved as {path}")


def _typed_path(command: str, text: str) -> str:
    """A terminal quotes the path of a file that is dropped on it."""
    if text[:1] in "'\"" and text[:1] == text[-1:]:
        text = text[1:-1]
    if not text or "\0" in text:
        raise InputError(f"write {command} PATH")
    return os.path.expanduser(text)  # noqa: PTH111 - Path's raises for a name like ~notes.txt.
