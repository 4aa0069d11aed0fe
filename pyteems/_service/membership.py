"""The controller's part in who is a member: it passes evictions on, and records users' keys."""

from collections.abc import Callable, Sequence

from pyteems._errors import TeemsError
from pyteems._fleet.fleet import Fleet
from pyteems._service.door import CANNOT_EVICT, Door
from pyteems._service.folder import Folder
from pyteems._service.members import Member
from pyteems._service.settings import Settings


class Membership:
    """Trouble with its files is said once, and never stops the fleet."""

    def __init__(self, folder: Folder, settings: Settings, say: Callable[[str], None]) -> None:
        self._members, self._door, self._say = folder.members, Door(folder, settings), say
        self._evictions = self._door.evictions()
        self._stamp: tuple[int, int] | None = None  # Of the file, when the servers last heard it.
        self._unrecorded: dict[tuple[int, int], Member] = {}
        self._said: set[str] = set()

    def for_a_start(self) -> list[tuple[int, int]]:
        self._stamp = None
        self._read()
        return list(self._evictions.counts.items())

    def pass_evictions_on(self, fleet: Fleet, names: Sequence[str]) -> int | None:
        """The number that have been carried out, if there is news."""
        try:
            status = self._door.evictions_path.stat()
        except OSError:
            return None
        if self._stamp == (stamp := (status.st_ino, status.st_ctime_ns)):
            return None
        self._stamp = stamp
        self._read()
        fleet.tell(names, "evict", evictions=list(self._evictions.counts.items()))
        done = all(answer["done"] for answer in fleet.gather(names, "evicted"))
        return self._evictions.total if done else CANNOT_EVICT

    def record(self, reported: list[tuple[int, int, str]]) -> None:
        for client, evictions, key in reported:
            self._unrecorded[client, evictions] = Member(client, evictions, bytes.fromhex(key))
        if self._unrecorded:
            try:
                self._members.add(self._unrecorded.values())
                self._unrecorded.clear()
            except TeemsError as error:
                self._say_once(error)

    def _read(self) -> None:
        try:
            self._evictions = self._door.evictions()
        except TeemsError as error:
            self._say_once(error)

    def _say_once(self, error: TeemsError) -> None:
        if str(error) not in self._said:
            self._said.add(str(error))
            self._say(f"{error}.")
