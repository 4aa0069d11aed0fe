"""The chat's view of one conversation, which reaches further back as the user scrolls up."""

from collections.abc import Callable, Iterator

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from pyteems._client import wording
from pyteems._client.records import Letter, Notice, Transfer
from pyteems._client.safe_text import printable

_PAGE_LETTERS = 200
_STATE_STYLES = {"queued": "yellow", "committed": "cyan", "delivered": "green"}


class Scrollback(VerticalScroll, can_focus=False):
    _depth = _PAGE_LETTERS
    _shown: list[Letter] | str = ""
    _shown_beside: object = None
    _height_before = 0  # While earlier letters wait to be laid out.

    def compose(self) -> ComposeResult:
        yield Static(id="page")

    def restart(self) -> None:
        """Shows the newest letters, and follows new ones until the user scrolls back."""
        self._depth, self._shown, self._height_before = _PAGE_LETTERS, "", 0
        self.anchor()

    def turn_page(self, step: int) -> None:
        if step < 0 and not self.max_scroll_y:
            self._depth += _PAGE_LETTERS
        self.scroll_relative(y=step * self.size.height, animate=False, immediate=True)

    def show_text(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            self.query_one(Static).update(Text(text))

    def show_letters(
        self, last: Callable[[int], list[Letter]], notices: list[Notice], transfers: list[Transfer]
    ) -> None:
        """`last` gives so many of the newest letters. One more is read to learn if there is one."""
        at_top = self.scroll_y == 0 < self.max_scroll_y and not self._height_before
        if at_top and isinstance(self._shown, list) and len(self._shown) > self._depth:
            self._depth += _PAGE_LETTERS
            self._height_before = self.virtual_size.height
        letters = last(self._depth + 1)
        progress = {each.id: wording.progress(each) for each in transfers if each.id}
        arriving = [f"arriving: {wording.transfer(each)}" for each in transfers if not each.id]
        beside = self._depth, notices, progress, arriving
        if (letters, beside) == (self._shown, self._shown_beside):
            return
        self._shown, self._shown_beside = letters, beside
        more = []
        if len(letters) > self._depth:
            more, letters = [Text("Scroll up for earlier letters", "dim")], letters[1:]
            notices = [notice for notice in notices if notice.time >= letters[0].time]
        lines = _lines(wording.interleaved(letters, notices), progress)
        foot = [Text(line, "italic yellow") for line in arriving]
        self.query_one(Static).update(Text("\n").join([*more, *lines, *foot]))

    def watch_virtual_size(self) -> None:
        """Keeps the place when earlier letters appear above it."""
        if self._height_before:
            grown, self._height_before = self.virtual_size.height - self._height_before, 0
            self.scroll_relative(y=grown, animate=False, immediate=True)


def _lines(entries: list[Letter | Notice], progress: dict[int, str]) -> Iterator[Text]:
    day = None
    for entry in entries:
        time = entry.time.astimezone()
        if day != (day := time.date()):
            yield Text(str(day), "dim underline")
        yield Text.assemble((f"{time:%H:%M} ", "dim"), _words(entry, progress))


def _words(entry: Letter | Notice, progress: dict[int, str]) -> Text:
    if isinstance(entry, Notice):
        return Text(f"notice: {printable(entry.text)}", "bold yellow")
    if entry.state == "received":
        return Text.assemble((f"{entry.contact} ", "bold magenta"), wording.content(entry))
    state = (
        f"  {progress.get(entry.id, entry.state)}",
        f"italic {_STATE_STYLES.get(entry.state, 'red')}",
    )
    return Text.assemble(("you ", "bold blue"), wording.content(entry), state)
