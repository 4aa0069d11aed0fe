"""What a line that starts with a slash does in the chat."""

import os
import re
from typing import NamedTuple

from pyteems._client import wording
from pyteems._client.address import parse_address
from pyteems._client.client import Client
from pyteems._client.records import Contact, Group, GroupKind
from pyteems._client.safe_text import printable
from pyteems._errors import InputError
from pyteems._formats.sizes import parse_size

HELP = """\
/add NAME ADDRESS [-- NOTE]
/accept [NAME]  a request or group
/file PATH  send a file
/cancel [ID]  stop the last file
/save [ID] PATH  copy a file out
/verify [NUMBER|off]  safety number
/expire [TIME|off]  of new letters
/rename NAME, /readdress ADDRESS
/block, /unblock, /quota [SIZE]
/receipts [on|off]
/group NAME [--anonymous|--announce]
/invite NAME, NAME…, /kick NAME
/members, /leave
/tipbox NAME, /tip NAME BOX
/delete  the letters, /remove  all
/address  copy yours, /bell, /quit
//text  a text that starts with /
Ctrl+J  a new line"""
# A name may have spaces, and so may a pasted address.
_NAME_AND_ADDRESS = re.compile(
    r"(.*?)\s+((?:[^\w\s]|_)*(?:teems|tips)\d.*|\S*)", re.DOTALL | re.IGNORECASE
)
_ID_AND_PATH = re.compile(r"(?:(\d{1,18})\s+)?(.*)", re.DOTALL)


Entry = Contact | Group


class Reply(NamedTuple):
    text: str = ""
    select: str = ""  # See `key_of`.


def key_of(entry: Entry) -> str:
    """What stays the same while the list changes."""
    return entry.address if isinstance(entry, Contact) else _group_key(entry.name)


def _group_key(name: str) -> str:
    return f"#{name.strip()}"


def name_of(current: Entry | None) -> str:
    if current is None or current.name is None:
        raise InputError("first select a contact, or make one with /add or /accept")
    return current.name


def obey(client: Client, current: Entry | None, command: str, argument: str) -> Reply:
    match command:
        case "/add":
            wanted, _, note = argument.partition(" -- ")
            if not (parts := _NAME_AND_ADDRESS.fullmatch(wanted)):
                raise InputError("write /add NAME ADDRESS")
            client.add(parts[1], parts[2], note=note)
            return Reply(select=str(parse_address(parts[2])))
        case "/accept" if isinstance(current, Group):
            client.accept_group(current.name)
        case "/accept" if isinstance(current, Contact) and current.name is None:
            client.add(argument, current.address)
        case "/block" if current is not None:
            client.block(argument or current.name or key_of(current))
        case "/remove" if current is not None:
            _demand_consent(command, argument, "it, and all its letters and files")
            client.remove(current.name or key_of(current))
        case "/accept" | "/block" | "/remove":
            raise InputError(f"first select what to {command[1:]}, with the arrow keys")
        case "/unblock":
            client.unblock(argument or name_of(current))
        case "/rename":
            client.rename(name_of(current), argument)
            return Reply(select=_group_key(argument) * isinstance(current, Group))
        case "/readdress":
            client.readdress(name_of(current), argument)
            return Reply(select=str(parse_address(argument)))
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
        case "/receipts":
            if argument not in ("", "on", "off"):
                raise InputError("write /receipts on, or /receipts off")
            if argument:
                client.set_receipts(name_of(current), argument == "on")
            return Reply(wording.receipts(client.receipts(name_of(current))))
        case _:
            return _obey_for_groups(client, current, command, argument)
    return Reply()


def _obey_for_groups(client: Client, current: Entry | None, command: str, argument: str) -> Reply:
    match command:
        case "/group":
            name, _, option = argument.partition(" --")
            kinds: dict[str, GroupKind] = {
                "": "plain",
                "anonymous": "anonymous",
                "announce": "announce",
            }
            if option not in kinds:
                raise InputError("write /group NAME, and then --anonymous, --announce or nothing")
            client.create_group(name, kind=kinds[option])
            return Reply(select=_group_key(name))
        case "/tipbox":
            client.create_tip_box(argument)
            return Reply(select=_group_key(argument))
        case "/tip":
            if not (parts := _NAME_AND_ADDRESS.fullmatch(argument)):
                raise InputError("write /tip NAME BOX")
            client.open_tip_box(parts[1], parts[2])
            return Reply(select=_group_key(parts[1]))
        case "/invite" if isinstance(current, Group):
            is_one = any(contact.name == argument for contact in client.contacts())
            client.add_members(current.name, *([argument] if is_one else argument.split(",")))
        case "/kick" if isinstance(current, Group):
            client.remove_member(current.name, argument)
        case "/members" if isinstance(current, Group):
            return Reply(wording.company(current) or "nobody else")
        case "/leave" if isinstance(current, Group):
            _demand_consent(
                command, argument, "your keys to it" + ", and ends it" * (current.state == "owner")
            )
            client.leave_group(current.name)
        case "/invite" | "/kick" | "/members" | "/leave":
            raise InputError("first select a group, or make one with /group")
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
