"""What the controller asks of one host over SSH: to find this build, to install it, to run it."""

import inspect
import json
import re
import shlex
import sys
import threading
from contextlib import suppress
from typing import Any

from pyteems._errors import InputError, TeemsError
from pyteems._fleet.messages import Lines
from pyteems._remote import bootstrap
from pyteems._remote.build import Build
from pyteems._remote.command import RemoteCommand
from pyteems._remote.hosts import SshHost
from pyteems._remote.session import Session

_PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
_NOT_FOUND = (126, 127)
_LEAST_BOOTSTRAP_SECONDS = 60
# One line with no backslash or exclamation mark, so that any login shell passes it on to sh.
_FIRST_PYTHON = (
    'code=$1; shift; cd; for python; do command -v -- "$python" >/dev/null'
    ' && exec "$python" -c "$code"; done; exit 127'
)
_RUN_INPUT = "import sys; sys.path = list(filter(None, sys.path)); exec(sys.stdin.buffer.read({}))"


class RemoteHost:
    def __init__(self, host: SshHost, build: Build) -> None:
        self.host = host
        self.session = Session(host.name, host.timeout)
        self._build = build
        self._found: dict[str, Any] = {}

    @property
    def python(self) -> list[str] | None:
        """The command that starts Python with this build, if the host has it."""
        return self._found.get("python")

    @property
    def folder(self) -> str | None:
        """Where the build belongs. None if the host's Python has its own copy."""
        folder: str | None = self._found["folder"]
        return folder

    @property
    def ssh_address(self) -> str:
        """The one at which SSH reached it, if its server says."""
        return str(self._found["ssh_address"])

    @property
    def named_address(self) -> str:
        """What it resolves its `address` to, if the hosts file gives one."""
        return str(self._found["named_address"])

    @property
    def network(self) -> str:
        """The same for hosts that share a loopback interface."""
        return str(self._found["network"])

    def address_towards(self, peer: str) -> str:
        """Empty if it has no route there."""
        return str(self._run_bootstrap(peer=peer)["routed_address"])

    def connect(self) -> None:
        self.session.connect()
        self._found = self._run_bootstrap()
        if not self.python and self._found["interpreter"] != self._build.interpreter:
            raise InputError(
                f"the Python on {self.host.name} is {self._found['interpreter']} and this build is "
                f"for {self._build.interpreter}; set `python` in a hosts file to one that matches, "
                "or to one in which you have installed this version of pyteems"
            )
        if self.host.address and not self.named_address:
            raise InputError(
                f"{self.host.name} cannot resolve its address {self.host.address}; "
                "correct it in the hosts file"
            )

    def install(self) -> None:
        self._found = self._run_bootstrap(self._build.archive)
        if not self.python:
            cause = self._found["load_error"] or "its files changed on the way"
            raise InputError(
                f"this build does not load on {self.host.name} ({cause}); install pyteems there "
                "with pip, and set `python` in a hosts file to that Python"
            )

    def _run_bootstrap(self, archive: bytes = b"", peer: str = "") -> dict[str, Any]:
        source = inspect.getsource(bootstrap).encode()
        order = {
            "folder": self.host.folder,
            "build": self._build.name,
            "interpreter": self._build.interpreter,
            "sources": self.host.python and self._build.sources,
            "archive_bytes": len(archive),
            "address": self.host.address,
            "peer": peer,
        }
        named = self.host.python
        pythons = [re.sub("^~/", "./", named)] if named else [_PYTHON, "python3"]
        words = ["sh", "-c", _FIRST_PYTHON, "sh", _RUN_INPUT.format(len(source)), *pythons]
        channel = self.session.start(f"exec {shlex.join(words)}")
        patience = max(self.host.timeout, _LEAST_BOOTSTRAP_SECONDS)
        channel.settimeout(patience)
        command = RemoteCommand(channel)
        try:
            answer = _ask(command, [source, f"{json.dumps(order)}\n".encode(), archive])
        except OSError:
            raise TeemsError(
                f"{self.host.name} was silent for {patience:g} s after the login; "
                "check that it is up, and that no login script waits for input"
            ) from None
        if answer is None:
            raise self._no_answer(command)
        if cause := answer.get("folder_error"):
            raise InputError(
                f"cannot use {answer['folder']} on {self.host.name} ({cause}); "
                "set `folder` in a hosts file to a place with room that you can write to"
            )
        return answer

    def _no_answer(self, command: RemoteCommand) -> TeemsError:
        if command.exit_status() in _NOT_FOUND:
            wanted = self.host.python or f"{_PYTHON} or python3"
            return InputError(
                f"{self.host.name} has no Python at {wanted}; "
                f"install {_PYTHON} there, or set `python` in a hosts file to its path"
            )
        return TeemsError(
            f"the Python on {self.host.name} {command.ending()}; "
            f"check that your account there can run {self.host.python or _PYTHON}"
        )


def _ask(command: RemoteCommand, pieces: list[bytes]) -> dict[str, Any] | None:
    """Sends and reads at once, since a login script may print any amount before Python starts."""

    def send() -> None:
        with suppress(OSError):  # The missing answer will tell.
            for piece in pieces:
                command.send(piece)
            command.close_input()

    threading.Thread(target=send, daemon=True).start()
    lines, mark = Lines(), bootstrap.ANSWER.encode()
    while data := command.receive():
        for line in lines.feed(data):
            if line.startswith(mark):
                return dict(json.loads(line.removeprefix(mark)))
    return None
