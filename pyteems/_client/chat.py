"""The terminal chat. It only reads and writes the home; another process stays online."""

import asyncio
import os
from collections import Counter
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widgets import Footer, Input, OptionList, Static

from pyteems._client import wording
from pyteems._client.background import online_in_background
from pyteems._client.client import Client
from pyteems._client.records import Contact, Letter
from pyteems._client.safe_text import printable
from pyteems._errors import InputError, TeemsError

_REFRESH_SECONDS = 0.25
_COMMANDS = """\
/add NAME ADDRESS   ask for contact
/accept NAME        accept the selected request
/file PATH          send a file
/block, /unblock    the selected contact or request
/address            copy your address
/quit
//text              send a text that starts with /"""
_STATE_STYLES = {"queued": "yellow", "committed": "cyan", "delivered": "green"}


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
        Binding("up", "select(-1)", "Previous", priority=True),
        Binding("down", "select(1)", "Next contact", priority=True),
        Binding("pageup", "page(-1)", "Older", priority=True),
        Binding("pagedown", "page(1)", "Newer", priority=True),
        Binding("f1", "help", "Commands"),
        Binding("ctrl+q", "quit", "Quit", priority=True),
    ]

    def __init__(self, client: Client, home: Path) -> None:
        super().__init__()
        self._client = client
        self._home = home
        self._contacts: list[Contact] = []
        self._selected = ""  # An address, since the list can change under the cursor.
        self._unread: Counter[str] = Counter()
        names = [contact.name for contact in client.contacts() if contact.name]
        latest = [letter.id for name in names for letter in client.history(name, last=1)]
        self._newest = max(latest, default=0)
        self._first_epoch = self._epoch = client.epoch
        self._note = ""
        self._shown_contacts: list[Text] = []
        self._shown_page = Text()
        self._shown_address: str | None = None

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        with Horizontal():
            yield OptionList(id="contacts")
            with Vertical():
                with VerticalScroll(id="scroll", can_focus=False):
                    yield Static(id="page")
                yield Input(placeholder="Write a message, or /help")
        yield Footer()

    def on_mount(self) -> None:
        contacts = self.query_one(OptionList)
        contacts.border_title, contacts.can_focus = "Contacts", False
        self._redraw()
        self.set_interval(_REFRESH_SECONDS, self._redraw)

    async def run_online(self, *, headless: bool = False) -> None:
        async with online_in_background(self._home) as notes:
            following = asyncio.create_task(self._follow(notes))
            try:
                await self.run_async(headless=headless)
            finally:
                following.cancel()

    async def _follow(self, notes: asyncio.StreamReader) -> None:
        async for line in notes:
            self._note = printable(line.decode(errors="replace").strip())

    # What the user does

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._selected = self._contacts[event.option_index].address
        self._redraw()

    def action_select(self, step: int) -> None:
        if current := self._current():
            place = (self._contacts.index(current) + step) % len(self._contacts)
            self._selected = self._contacts[place].address
            self._redraw()

    def action_page(self, step: int) -> None:
        scroll = self.query_one(VerticalScroll)
        scroll.scroll_relative(y=step * scroll.size.height, animate=False)

    def action_help(self) -> None:
        self.notify(_COMMANDS, title="Commands", timeout=15, markup=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        line = event.value
        try:
            if line.startswith("/") and not line.startswith("//"):
                command, _, argument = line.partition(" ")
                self._obey(command, argument.strip())
            elif line.strip():
                self._client.send(self._current_name(), line.removeprefix("/"))
        except TeemsError as error:
            self.notify(printable(str(error)), severity="error", markup=False)
            return
        event.input.clear()
        self._redraw()

    def _obey(self, command: str, argument: str) -> None:
        current = self._current()
        match command:
            case "/add":
                name, _, address = argument.rpartition(" ")
                self._client.add(name, address)
                self._selected = address.lower()
            case "/accept" if current is not None and current.name is None:
                self._client.add(argument, current.address)
            case "/block" if current is not None:
                self._client.block(argument or current.address)
            case "/accept" | "/block":
                raise InputError(f"first select what to {command[1:]}, with the arrow keys")
            case "/unblock":
                self._client.unblock(argument or self._current_name())
            case "/file":
                # Path.expanduser raises for a name like ~notes.txt.
                path = os.path.expanduser(argument)  # noqa: PTH111
                self._client.send_file(self._current_name(), path)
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
        self._contacts = self._client.contacts()
        if self._contacts and self._current() is None:
            self._selected = self._contacts[0].address
        current = self._current()
        for letter in self._client.inbox(after=self._newest):
            self._newest = letter.id
            self._unread[letter.contact] += 1
        if current is not None and current.name is not None:
            del self._unread[current.name]
        self._draw_status()
        self._draw_contacts(current)
        self._draw_page(current)

    def _draw_status(self) -> None:
        if (epoch := self._client.epoch) != self._epoch:
            self._epoch, self._note = epoch, ""
        link = f"epoch {epoch}" if epoch > self._first_epoch else "connecting"
        status = Text.assemble(("teems  ", "bold"), (self._note, "red") if self._note else link)
        if not self._client.attested:
            status.append(f"  {wording.UNATTESTED}", "yellow")
        self.query_one("#status", Static).update(status)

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
        return label

    def _draw_page(self, current: Contact | None) -> None:
        if current is None:
            page = Text(f"Your address is\n{self._client.address}\n\n{_COMMANDS}")
        elif current.name is None:
            page = Text(
                f"{current.address}\n\nIf you know whose address this is, /accept NAME makes them "
                "a contact. Until then they cannot tell that you saw their request."
            )
        else:
            page = Text("\n").join(map(_line, self._client.history(current.name)))
        scroll = self.query_one(VerticalScroll)
        scroll.border_title = Text(current.name or "Request") if current else None
        if page != self._shown_page:
            self._shown_page = page
            self.query_one("#page", Static).update(page)
        if self._selected != self._shown_address:
            self._shown_address = self._selected
            scroll.anchor()  # Follows new letters, except while the user has scrolled back.


def _line(letter: Letter) -> Text:
    received = letter.state == "received"
    line = Text.assemble(
        (f"{letter.time.astimezone():%H:%M} ", "dim"),
        (f"{letter.contact} ", "bold magenta") if received else ("you ", "bold blue"),
        wording.content(letter),
    )
    if not received:
        line.append(f"  {letter.state}", f"italic {_STATE_STYLES[letter.state]}")
    return line
