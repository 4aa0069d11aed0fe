"""Namespaces, and the making of XML from what others wrote."""

import re
from datetime import UTC, datetime
from urllib.parse import quote
from xml.etree.ElementTree import Element

from slixmpp import JID, InvalidJID

from pyteems._client import wording
from pyteems._client.records import Letter

DISCO_INFO = "http://jabber.org/protocol/disco#info"
MUC = "http://jabber.org/protocol/muc"
NICK = "http://jabber.org/protocol/nick"
PING = "urn:xmpp:ping"
RECEIPTS = "urn:xmpp:receipts"
# One of these would end the stream, or act on the terminal of a client that runs in one.
_UNSAFE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def xml_text(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found.group())[1:-1], text)


def element(namespace: str, name: str, content: str = "", /, **attributes: str) -> Element:
    made = Element(f"{{{namespace}}}{name}", {k: xml_text(v) for k, v in attributes.items()})
    made.text = xml_text(content)
    return made


def delay(time: datetime) -> Element:
    return element("urn:xmpp:delay", "delay", stamp=f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")


def local_part(name: str) -> str | None:
    """The name as the start of a JID, if it can be one with no change but that of case."""
    try:
        node = JID(f"{name}@teems").node
    except InvalidJID:
        return None
    return node if node == name.casefold() else None


def nickname(name: str) -> str:
    """The name as the end of a JID. Servers differ on most that is not ASCII or a letter."""
    plain = "".join(c if c.isascii() or c.isalpha() else quote(c) for c in name)
    try:
        return plain if JID(f"teems/{plain}").resource == plain else quote(name, " ~")
    except InvalidJID:
        return quote(name, " ~")


def text_for(letter: Letter) -> str:
    return letter.text if letter.file_name is None else wording.content(letter)
