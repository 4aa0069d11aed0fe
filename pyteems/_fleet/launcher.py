"""The interface that every way of starting a fleet shares.

A launcher only starts one supervisor on each host, and carries bytes to its standard input and
from its standard output. Placement, heartbeats, logs and stopping are the same for all.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

# What follows the host's Python. The supervisor needs the standard library and pyteems alone.
SUPERVISOR_ARGUMENTS = ("-P", "-m", "pyteems._fleet.supervisor")


@dataclass(frozen=True)
class Host:
    """A place for servers."""

    name: str  # For messages.
    address: str  # Its servers listen on this alone. A name is resolved on the host itself.
    ports: range | None = None  # Otherwise any free ones.
    cores: int | None = None  # At most; the supervisor reports what there is.
    memory_bytes: int | None = None  # Likewise.
    # A host that is silent for this long is given up, and one that hears nothing stops itself.
    silence_seconds: float = 20
    # False where a pipe tells of the controller's death, so that Ctrl-Z does not end the run.
    can_be_cut_off: bool = True


class Connection(Protocol):
    """A supervisor's standard streams. One thread sends while another receives."""

    @property
    def host(self) -> Host: ...

    def send(self, data: bytes) -> None:
        """Writes all of it, and may block. Raises OSError once the supervisor is gone."""

    def receive(self) -> bytes:
        """Blocks for some output. At the end it returns nothing, or raises OSError."""

    def close_input(self) -> None:
        """Makes the supervisor stop its processes and exit. Called by the sending thread."""

    def why_ended(self) -> str:
        """Once the output has ended too early: the cause and remedy, to follow the host's name."""


class Launcher(Protocol):
    """Starts supervisors. It may be used for one fleet after another."""

    def launch(self, log_dir: Path) -> AbstractContextManager[Sequence[Connection]]:
        """Starts one on each host, or raises TeemsError. Their standard error goes to `log_dir`.

        Leaving the context ends whatever is left by force, which unblocks `send` and `receive`.
        """
