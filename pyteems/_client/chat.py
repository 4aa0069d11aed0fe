"""The terminal chat. It only reads and writes the home; another process stays online."""

import asyncio
import signal
import sys
from collections import Counter
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.css.query import NoMatches
from textual.widgets import Footer, OptionList, Static

from pyteems._client import wording
from pyteems._client.chat_commands import HELP, Entry, key_of, name_of, obey
from pyteems._client.client import Client
from pyteems._client.composer import Composer
from pyteems._client.records import Contact, Group
from pyteems._client.safe_text import printable
from pyteems._client.scrollback import Scrollback
from pyteems._errors import TeemsError
from pyteems._formats.durations import format_duration

_REFRESH_SECONDS = 0.25
_KINDS = {
    "plain": "group",
    "anonymous": "anonymous group",
    "announce": "announcements",
    "box": "tip box",
    "thread": "anonymous tips",
    "tip": "anonymous tips",
}


class Chat(App[None]):
    TITLE = "teems"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (72, "-wide")]  # noqa: RUF012 - Textual's type.
    CSS = """
    #status { background: $panel; padding: 0 1; }
    #contacts { width: 28; height: 100%; border: round $primary; background: $background; }
    #scroll { border: round $primary; padding: 0 1; }
    .-narrow #panes { layout: vertical; }
    .-narrow #contacts { width: 100%; height: auto; max-height: 5; }
    .-narrow Toast { max-width: 100%; padding: 0; }
    Input, Input:focus { border: round $accent; background: $background; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "page(-1)", "Older", priority=True),
        Binding("pagedown", "page(1)", "Newer", priority=True),
        Binding("f1", "help", "Commands"),
        Binding("ctrl+q", "quit", "Quit"),
    ]

    def __init__(self, client: Client, *, bell: bool = False) -> None:
        super().__init__()
        self._client = client
        self._rings = bell
        self._contacts: list[Entry] = []
        self._selected = ""  # A key, since the list can change under the cursor.
        self._drafts: dict[str, str] = {}  # By key, except the one in the composer.
        self._unread: Counter[str] = Counter()
        self._newest = client._newest_id()
        self._first_epoch = self._epoch = client.epoch
        self._note = ""
        self._is_offline = False  # For good, as after a rollback.
        self._notices = client.notices()
        self._shown_status = Text()
        self._shown_contacts: list[Text] = []

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        with Horizontal(id="panes"):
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

    async def run_online(
        self, *, headless: bool = False, accept_rollback: bool = False, pace: int = 1
    ) -> None:
        async with self._client._online_in_background(
            accept_rollback=accept_rollback, pace=pace
        ) as notes:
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
        self._select(key_of(self._contacts[event.option_index]))
        self._redraw()

    def action_select(self, step: int) -> None:
        if current := self._current():
            place = (self._contacts.index(current) + step) % len(self._contacts)
            self._select(key_of(self._contacts[place]))
            self._redraw()

    def action_page(self, step: int) -> None:
        self.query_one(Scrollback).turn_page(step)
        self._redraw()

    def action_help(self) -> None:
        self.notify(HELP, title="Commands", timeout=15, markup=False)

    def _select(self, key: str) -> None:
        """A draft stays with the contact that it was written to."""
        if self._selected:
            composer = self.query_one(Composer)
            self._drafts[self._selected] = composer.value
            composer.value = self._drafts.pop(key, "")
            composer.action_end()
        self._selected = key
        self.query_one(Scrollback).restart()

    def _submit(self) -> None:
        composer = self.query_one(Composer)
        line, composer.value = composer.value, ""
        try:
            if line.startswith("/") and not line.startswith("//"):
                command, _, argument = line.strip().partition(" ")
                self._obey(command, argument.strip())
            elif line.strip():
                self._client.send(name_of(self._current()), line.removeprefix("/").rstrip("\n"))
        except TeemsError as error:
            composer.value = line
            composer.action_end()
            self.notify(printable(str(error)), severity="error", markup=False)
        self._redraw()

    def _obey(self, command: str, argument: str) -> None:
        match command:
            case "/address":
                self.copy_to_clipboard(self._client.address)
                self.notify(self._client.address, title="Your address", timeout=15)
            case "/bell":
                self._rings = not self._rings
                self.notify(f"the bell is {'on' if self._rings else 'off'}")
            case "/help":
                self.action_help()
            case "/quit":
                self.exit()
            case _:
                reply = obey(self._client, self._current(), command, argument)
                if reply.text:
                    self.notify(reply.text, timeout=30, markup=False)
                if reply.select:
                    self._select(reply.select)

    def _current(self) -> Entry | None:
        chosen = (contact for contact in self._contacts if key_of(contact) == self._selected)
        return next(chosen, None)

    # What the user sees

    def _redraw(self) -> None:
        try:
            self._draw()
        except NoMatches:  # The timer outlives the widgets.
            return
        except TeemsError as error:  # Such as a full disk. Ending here would lose the drafts.
            self._show_status(Text(printable(str(error)), "red"))

    def _draw(self) -> None:
        self._contacts = [*self._client.contacts(), *self._client.groups()]
        if self._contacts and self._current() is None:
            self._select(key_of(self._contacts[0]))
        current = self._current()
        arrived = self._client.inbox(after=self._newest)
        if arrived and self._rings:
            self.bell()
        for letter in arrived:
            self._newest = letter.id
            self._unread[letter.group or letter.contact] += 1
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

    def _draw_contacts(self, current: Entry | None) -> None:
        options = self.query_one(OptionList)
        labels = [self._label(contact) for contact in self._contacts]
        if labels != self._shown_contacts:
            self._shown_contacts = labels
            options.clear_options().add_options(labels)
        options.highlighted = None if current is None else self._contacts.index(current)

    def _label(self, contact: Entry) -> Text:
        label = Text.assemble(
            ("# " * isinstance(contact, Group), "dim"), contact.name or key_of(contact)[:14] + "…"
        )
        if contact.state not in ("connected", "owner", "member"):
            label.append(f" {contact.state}", "italic")
        if isinstance(contact, Contact) and contact.verified:
            label.append(" ✓", "green")
        if unread := self._unread[contact.name or ""]:
            label.append(f" ({unread})", "bold yellow")
        if self._drafts.get(key_of(contact)):
            label.append(" draft", "dim")
        return label

    def _draw_page(self, current: Entry | None) -> None:
        scroll = self.query_one(Scrollback)
        scroll.border_title = self._title(current) if current else None
        if current is None:
            scroll.show_text(f"Your address is\n{self._client.address}\n\n{HELP}")
        elif isinstance(current, Group) and (text := _introduction(current)):
            scroll.show_text(text)
        elif isinstance(current, Contact) and current.name is None:
            note = (
                current.note and f"Their note, which proves nothing: {printable(current.note)}\n\n"
            )
            scroll.show_text(
                f"{current.address}\n\n{note}If you know whose address this is, /accept NAME makes "
                "them a contact. Until then they cannot tell that you saw their request."
            )
        else:
            name = name_of(current)
            notices = [notice for notice in self._notices if notice.contact in (None, name)]
            transfers = [each for each in self._client.transfers() if each.contact == name]
            scroll.show_letters(lambda n: self._client.history(name, last=n), notices, transfers)

    def _title(self, current: Entry) -> Text:
        if current.name is None:
            return Text("Request")
        lifetime = self._client.lifetime(current.name)
        marks = [
            "verified" * current.verified if isinstance(current, Contact) else _KINDS[current.kind],
            f"kept {format_duration(lifetime)}" if lifetime else "",
        ]
        return Text(" · ".join([current.name, *(mark for mark in marks if mark)]))


def _introduction(group: Group) -> str:
    """In place of the letters, where there can be none to show."""
    if group.state == "invited":
        return f"{group.owner} has added you. /accept joins, and /leave declines."
    if group.kind == "box" and group.address:
        return f"Publish this. Each writer appears as a thread of its own.\n\n{group.address}"
    return ""
