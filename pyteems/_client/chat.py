"""The terminal chat. It only reads and writes the home; another process stays online."""

import asyncio
import os
import re
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.css.query import NoMatches
from textual.widgets import Footer, OptionList, Static

from pyteems._client import wording
from pyteems._client.address import Address
from pyteems._client.background import online_in_background
from pyteems._client.client import Client
from pyteems._client.composer import Composer
from pyteems._client.records import Contact
from pyteems._client.safe_text import printable
from pyteems._client.scrollback import Scrollback
from pyteems._errors import InputError, TeemsError
from pyteems._formats.sizes import parse_size

_REFRESH_SECONDS = 0.25
_COMMANDS = """\
/add NAME ADDRESS   ask for contact
/accept NAME        accept the selected request
/file PATH          send a file
/block, /unblock    the selected contact or request
/quota [SIZE]       show or set the room for their letters
/address            copy your address
/quit
//text              send a text that starts with /
Ctrl+J              start a new line"""
# A name may have spaces, and so may a pasted address.
_NAME_AND_ADDRESS = re.compile(r"(.*?)\s+((?:[^\w\s]|_)*teems\d.*|\S*)", re.DOTALL | re.IGNORECASE)


class Chat(App[None]):
    TITLE = "teems"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input"
    CSS = """
    #status { background: $panel; padding: 0 1; }
    #contacts { width: 28; height: 100%; border: round $primary; background: $background; }
    #scroll { border: round $primary; padding: 0 1; }
    Input, Input:focus { border: round $accent; background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "page(-1)", "Older", priority=True),
        Binding("pagedown", "page(1)", "Newer", priority=True),
        Binding("f1", "help", "Commands"),
        Binding("ctrl+q", "quit", "Quit"),
    ]

    def __init__(self, client: Client, home: Path) -> None:
        super().__init__()
        self._client = client
        self._home = home
        self._contacts: list[Contact] = []
        self._selected = ""  # An address, since the list can change under the cursor.
        self._drafts: dict[str, str] = {}  # By address, except the one in the composer.
        self._unread: Counter[str] = Counter()
        names = [contact.name for contact in client.contacts() if contact.name]
        latest = [letter.id for name in names for letter in client.history(name, last=1)]
        self._newest = max(latest, default=0)
        self._first_epoch = self._epoch = client.epoch
        self._note = ""
        self._is_offline = False  # For good, as after a rollback.
        self._notices = client.notices()
        self._shown_status = Text()
        self._shown_contacts: list[Text] = []

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        with Horizontal():
            yield OptionList(id="contacts")
            with Vertical():
                yield Scrollback(id="scroll")
                yield Composer(self._submit)
        yield Footer()

    def on_mount(self) -> None:
        contacts = self.query_one(OptionList)
        contacts.border_title, contacts.can_focus = "Contacts", False
        self._redraw()
        self.set_interval(_REFRESH_SECONDS, self._redraw)

    async def run_online(self, *, headless: bool = False, accept_rollback: bool = False) -> None:
        async with online_in_background(self._home, accept_rollback=accept_rollback) as notes:
            following = asyncio.create_task(self._follow(notes))
            # So that the terminal is left as it was found.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.exit)
            try:
                await self.run_async(headless=headless)
            finally:
                following.cancel()

    async def _follow(self, notes: asyncio.StreamReader) -> None:
        async for line in notes:
            self._note = printable(line.decode(sys.getfilesystemencoding(), "replace").strip())
        self._is_offline = True

    # What the user does

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._select(self._contacts[event.option_index].address)
        self._redraw()

    def action_select(self, step: int) -> None:
        if current := self._current():
            place = (self._contacts.index(current) + step) % len(self._contacts)
            self._select(self._contacts[place].address)
            self._redraw()

    def action_page(self, step: int) -> None:
        self.query_one(Scrollback).turn_page(step)
        self._redraw()

    def action_help(self) -> None:
        self.notify(_COMMANDS, title="Commands", timeout=15, markup=False)

    def _select(self, address: str) -> None:
        """A draft stays with the contact that it was written to."""
        if self._selected:
            composer = self.query_one(Composer)
            self._drafts[self._selected] = composer.value
            composer.value = self._drafts.pop(address, "")
            composer.action_end()
        self._selected = address
        self.query_one(Scrollback).restart()

    def _submit(self) -> None:
        composer = self.query_one(Composer)
        line, composer.value = composer.value, ""
        try:
            if line.startswith("/") and not line.startswith("//"):
                command, _, argument = line.strip().partition(" ")
                self._obey(command, argument.strip())
            elif line.strip():
                self._client.send(self._current_name(), line.removeprefix("/").rstrip("\n"))
        except TeemsError as error:
            composer.value = line
            composer.action_end()
            self.notify(printable(str(error)), severity="error", markup=False)
        self._redraw()

    def _obey(self, command: str, argument: str) -> None:
        current = self._current()
        match command:
            case "/add":
                if not (parts := _NAME_AND_ADDRESS.fullmatch(argument)):
                    raise InputError("write /add NAME ADDRESS")
                self._client.add(parts[1], parts[2])
                self._select(str(Address.parse(parts[2])))
            case "/accept" if current is not None and current.name is None:
                self._client.add(argument, current.address)
            case "/block" if current is not None:
                self._client.block(argument or current.address)
            case "/accept" | "/block":
                raise InputError(f"first select what to {command[1:]}, with the arrow keys")
            case "/unblock":
                self._client.unblock(argument or self._current_name())
            case "/file":
                self._client.send_file(self._current_name(), _typed_path(argument))
            case "/quota":
                if argument:
                    self._client.set_quota(self._current_name(), parse_size(argument))
                self.notify(wording.quota(*self._client.quota(self._current_name())), title="Quota")
            case "/address":
                self.copy_to_clipboard(self._client.address)
                self.notify(self._client.address, title="Your address", timeout=15)
            case "/help":
                self.action_help()
            case "/quit":
                self.exit()
            case _:
                raise InputError(f"there is no command {command}; /help lists them")

    def _current(self) -> Contact | None:
        chosen = (contact for contact in self._contacts if contact.address == self._selected)
        return next(chosen, None)

    def _current_name(self) -> str:
        current = self._current()
        if current is None or current.name is None:
            raise InputError("first select a contact, or make one with /add or /accept")
        return current.name

    # What the user sees

    def _redraw(self) -> None:
        try:
            self._draw()
        except NoMatches:  # The timer outlives the widgets.
            return
        except TeemsError as error:  # Such as a full disk. Ending here would lose the drafts.
            self._show_status(Text(printable(str(error)), "red"))

    def _draw(self) -> None:
        self._contacts = self._client.contacts()
        if self._contacts and self._current() is None:
            self._select(self._contacts[0].address)
        current = self._current()
        for letter in self._client.inbox(after=self._newest):
            self._newest = letter.id
            self._unread[letter.contact] += 1
        if current is not None and current.name is not None:
            del self._unread[current.name]
        self._announce_notices()
        self._draw_status()
        self._draw_contacts(current)
        self._draw_page(current)

    def _announce_notices(self) -> None:
        known, self._notices = self._notices, self._client.notices()
        # One that only renews its like is not announced, or a contact could cover the screen.
        announced = {(notice.kind, notice.contact) for notice in known}
        for notice in self._notices:
            if (notice.kind, notice.contact) not in announced:
                self.notify(printable(notice.text), severity="warning", timeout=30, markup=False)

    def _draw_status(self) -> None:
        if (epoch := self._client.epoch) != self._epoch and not self._is_offline:
            self._epoch, self._note = epoch, ""
        link = f"epoch {epoch}" if epoch > self._first_epoch else "connecting"
        note = f"offline  {self._note}" if self._is_offline else self._note
        status = Text.assemble(("teems  ", "bold"), (note, "red") if note else link)
        if not self._client.attested:
            status.append(f"  {wording.UNATTESTED}", "yellow")
        self._show_status(status)

    def _show_status(self, status: Text) -> None:
        if status != self._shown_status:
            self._shown_status = status
            for line in self.query("#status").results(Static):
                line.update(status)

    def _draw_contacts(self, current: Contact | None) -> None:
        options = self.query_one(OptionList)
        labels = [self._label(contact) for contact in self._contacts]
        if labels != self._shown_contacts:
            self._shown_contacts = labels
            options.clear_options().add_options(labels)
        options.highlighted = None if current is None else self._contacts.index(current)

    def _label(self, contact: Contact) -> Text:
        label = Text(contact.name or contact.address[:14] + "…")
        if contact.state != "connected":
            label.append(f" {contact.state}", "italic")
        if unread := self._unread[contact.name or ""]:
            label.append(f" ({unread})", "bold yellow")
        if self._drafts.get(contact.address):
            label.append(" draft", "dim")
        return label

    def _draw_page(self, current: Contact | None) -> None:
        scroll = self.query_one(Scrollback)
        scroll.border_title = Text(current.name or "Request") if current else None
        if current is None:
            scroll.show_text(f"Your address is\n{self._client.address}\n\n{_COMMANDS}")
        elif (name := current.name) is None:
            scroll.show_text(
                f"{current.address}\n\nIf you know whose address this is, /accept NAME makes them "
                "a contact. Until then they cannot tell that you saw their request."
            )
        else:
            notices = [notice for notice in self._notices if notice.contact in (None, name)]
            scroll.show_letters(lambda count: self._client.history(name, last=count), notices)


def _typed_path(text: str) -> str:
    """A terminal quotes the path of a file that is dropped on it."""
    if text[:1] in "'\"" and text[:1] == text[-1:]:
        text = text[1:-1]
    if not text or "\0" in text:
        raise InputError("write /file PATH")
    return os.path.expanduser(text)  # noqa: PTH111 - Path's raises for a name like ~notes.txt.
