"""Mail that is saved but not yet processed: one fixed-size file for each delivery.

It shares no lock with the database, so nothing that depends on content can hold it up.
"""

from pathlib import Path

from pyteems._client.session import Delivery
from pyteems._files import write_durably

_PLAIN, _FOLDED = ".mailbox", ".folded"


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, delivery: Delivery) -> None:
        suffix = _FOLDED if delivery.folded else _PLAIN
        write_durably(self._folder / f"{delivery.epoch:020}{suffix}", delivery.plain)

    def waiting(self) -> list[Path]:
        """Oldest first."""
        # A listing can miss a file that appears meanwhile and yet show a later one, so only
        # what is no newer than an earlier listing is known to have no gap.
        newest = self.last_epoch()
        return sorted(path for path in self._files() if int(path.stem) <= newest)

    def last_epoch(self) -> int:
        return max((int(path.stem) for path in self._files()), default=0)

    def _files(self) -> list[Path]:
        return [
            path
            for path in self._folder.iterdir()
            if path.suffix in (_PLAIN, _FOLDED) and path.stem.isdecimal()
        ]

    @staticmethod
    def read(path: Path) -> Delivery:
        return Delivery(int(path.stem), path.read_bytes(), path.suffix == _FOLDED)
