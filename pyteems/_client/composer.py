"""The line in which the chat's user writes."""

import re
from collections.abc import Callable
from typing import ClassVar

from rich.highlighter import Highlighter
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import Input

from pyteems._client.safe_text import is_control

_TYPED = {"ctrl+j": "\n", "shift+enter": "\n", "tab": "\t"}


class _Visible(Highlighter):
    """One sign for each control character, so that the cursor keeps its place."""

    def highlight(self, text: Text) -> None:
        text.plain = _signs(text.plain)


class Composer(Input):
    """Keeps every character that is typed or pasted, and handles keys strictly in order."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.select(-1)", "Previous"),
        Binding("down", "app.select(1)", "Next contact"),
    ]

    def __init__(self, submit: Callable[[], None]) -> None:
        super().__init__(
            placeholder="Write a message, or /help", highlighter=_Visible(), select_on_focus=False
        )
        self._submit = submit

    async def action_submit(self) -> None:
        self._submit()

    def on_paste(self, event: events.Paste) -> None:
        event.stop().prevent_default()
        self.replace(re.sub(r"\r\n?", "\n", event.text), *self.selection)

    async def on_key(self, event: events.Key) -> None:
        # Textual runs a binding later, by when a quick typist's next keys are already in the line.
        # It also drops joiners and no-break spaces, which Python does not call printable.
        typed = event.character if event.character and not is_control(event.character) else None
        if typed := _TYPED.get(event.key, typed):
            self.replace(typed, *self.selection)
        elif not (active := self.app.active_bindings.get(event.key)) or not (
            await self.app.run_action(active.binding.action, active.node)
        ):
            return
        event.stop().prevent_default()

    def _position_to_cell(self, position: int) -> int:
        return Text(_signs(self.value[:position])).cell_len


def _signs(text: str) -> str:
    return "".join("¶" if c == "\n" else "·" if is_control(c) else c for c in text)
