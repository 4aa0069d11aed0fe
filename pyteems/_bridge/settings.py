"""Joins a bridge's options to those that the home remembers."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from slixmpp import JID, InvalidJID

from pyteems._bridge.state import FILE, State
from pyteems._client.client import Client
from pyteems._errors import InputError
from pyteems._formats.text import read_text


def configure(client: Client, home: Path, options: dict[str, Any]) -> State:
    saved = State.load(home)
    state = replace(saved, **{name: value for name, value in options.items() if value is not None})
    if not state.owner or not state.secret_file:
        raise InputError("the first start needs --owner and --secret-file")
    owner = _jid(state.owner)
    if not owner.node:
        raise InputError(f"--owner is an account such as alice@example.org, not {state.owner!r}")
    component = _jid(state.component or f"teems.{owner.domain}")
    if component.full != component.domain or component.domain == owner.domain:
        raise InputError(f"--component is a domain of its own, such as teems.{owner.domain}")
    if not re.fullmatch(r"([\w:%-]{1,63}\.)*[\w:%-]{1,63}\.?", state.server, re.ASCII):
        raise InputError(f"--server is a name or an address, not {state.server!r}")
    state.owner, state.component = owner.bare, component.domain
    state.secret_file = str(Path(state.secret_file).absolute())
    if (state.owner, state.component) != (saved.owner, saved.component):
        state.offered, state.receipts = [], {}
    if not (home / FILE).exists():  # Earlier letters are not copied to a server unasked.
        state.last_letter = max((letter.id for letter in client.inbox()), default=0)
        state.last_notice = max((notice.id for notice in client.notices()), default=0)
    return state


def read_secret(state: State) -> str:
    secret = read_text(Path(state.secret_file)).strip()
    if len(secret.splitlines()) != 1:
        raise InputError(f"{state.secret_file} must hold the component's secret, on one line")
    return secret


def _jid(text: str) -> JID:
    try:
        return JID(text.strip().removeprefix("xmpp:"))
    except InvalidJID as error:
        raise InputError(f"{text!r} is not a JID: {error}") from None
