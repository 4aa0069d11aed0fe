"""The controller's hold on a fleet: start processes, give orders, gather answers, name failures."""

import os
import shutil
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from pyteems import __version__
from pyteems._errors import InputError, TeemsError
from pyteems._fleet.launcher import Connection, Launcher
from pyteems._fleet.messages import BEAT_SECONDS, SUPERVISOR, Message, encode_line
from pyteems._fleet.placement import Site
from pyteems._fleet.supervisor_link import Event, SupervisorLink

_FORWARDED_VARIABLES = ("TEEMS_SIMD", "TEEMS_CRYPTO")
_FAILURES = ("failed", "exited", "ended")
_STOP_SECONDS = 10
_FIRST_CAUSE_SECONDS = 3
_STUCK_MARGIN_SECONDS = 10  # After a host's own limit, so that a dead host is named first.


def forwarded_variables() -> dict[str, str]:
    """The part of the controller's environment that holds on every host."""
    return {key: os.environ[key] for key in _FORWARDED_VARIABLES if key in os.environ}


class Fleet:
    """Processes have names such as `server-3`. Whatever waits raises TeemsError if one fails."""

    def __init__(self, connections: Sequence[Connection], log_dir: Path) -> None:
        self.log_dir = log_dir
        self.activity = "during set-up"  # For messages.
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._links = [SupervisorLink(connection, self._events) for connection in connections]
        self._homes: dict[str, SupervisorLink] = {}
        self._answers: dict[tuple[SupervisorLink, str], deque[Message]] = defaultdict(deque)
        self._waits: dict[SupervisorLink, dict[str, str]] = {}
        self._next_beat = time.monotonic() + BEAT_SECONDS
        self._idle_beats = 0

    def survey(self, backend: str) -> list[Site]:
        """The first order. Checks that each host can run the backend, and asks what it has."""
        environment = forwarded_variables()
        for link in self._links:
            silence = link.host.silence_seconds if link.host.can_be_cut_off else None
            fields = {"backend": backend, "environment": environment, "silence_seconds": silence}
            link.send(encode_line(SUPERVISOR, "survey", **fields))
        return [self._site(link) for link in self._links]

    def spawn(
        self, name: str, site: int, role: str, cpus: Sequence[int] = (), **settings: Any
    ) -> None:
        """Starts a process that runs `role`, written `module:function`; see role.py."""
        link = self._homes[name] = self._links[site]
        link.logs[name] = self.log_dir / f"{name}.log"
        fields = {"name": name, "role": role, "cpus": list(cpus), "settings": settings}
        link.send(encode_line(SUPERVISOR, "spawn", **fields))

    def tell(self, names: Iterable[str], kind: str, **fields: Any) -> None:
        """Sends one order to these processes, as one line for each host."""
        by_host = defaultdict(list)
        for name in names:
            by_host[self._homes[name]].append(name)
        for link, receivers in by_host.items():
            link.send(encode_line(",".join(receivers), kind, **fields))

    def gather(self, names: Iterable[str], kind: str) -> list[Message]:
        """Waits for the next message of each, which must be of this kind."""
        return [self._answer(self._homes[name], name, kind) for name in names]

    def wait_until(self, deadline: float) -> None:
        """Lets the processes idle until this `time.monotonic`, and still notices a failure."""
        while time.monotonic() < deadline:
            self._idle_beats = 0
            self._listen(min(deadline, self._next_beat))

    def close(self) -> None:
        for link in self._links:
            link.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for link in self._links:
            link.wait_stopped(deadline - time.monotonic())

    def _site(self, link: SupervisorLink) -> Site:
        found, host = self._answer(link, SUPERVISOR, "survey"), link.host
        if found["version"] != __version__:
            raise InputError(
                f"{host.name} has pyteems {found['version']} and the controller has {__version__};"
                " install the same version there"
            )
        if found["problem"]:
            raise InputError(f"on {host.name}: {found['problem']}")
        return Site(
            host, found["machine"], found["cpus"], found["memory_bytes"], found["cpu_quota"]
        )

    def _answer(self, link: SupervisorLink, sender: str, kind: str) -> Message:
        answers = self._answers[link, sender]
        while not answers:
            self._listen(self._next_beat)
        answer = answers.popleft()
        if answer["kind"] != kind:
            raise TeemsError(f"{self._title(sender)} said {answer['kind']!r} in place of {kind!r}")
        return answer

    def _listen(self, until: float) -> None:
        with suppress(Empty):
            self._take(self._events.get(timeout=max(0, until - time.monotonic())))
        if time.monotonic() >= self._next_beat:
            self._beat()

    def _take(self, event: Event) -> None:
        kind = event.message["kind"]
        if kind in _FAILURES:
            self._fail(self._first_cause(event))
        if kind == "beat":
            self._waits[event.link] = event.message["waits"]
        else:
            self._answers[event.link, event.sender].append(event.message)
        if kind != "beat" or event.message["busy"]:
            self._idle_beats = 0

    def _beat(self) -> None:
        self._next_beat = time.monotonic() + BEAT_SECONDS
        for link in self._links:
            if silence := link.check_silence():
                raise TeemsError(f"lost {link.host.name} {self.activity}: {silence}")
        self._idle_beats += 1
        limit = max(each.host.silence_seconds for each in self._links) + _STUCK_MARGIN_SECONDS
        if self._idle_beats * BEAT_SECONDS > limit:
            waits = [
                f": {self._title(name)} waits for {self._title(awaited)} (is the network down?)"
                for of_host in self._waits.values()
                for name, awaited in of_host.items()
            ]
            raise TeemsError(
                f"the fleet made no progress for {limit:g} s {self.activity}{''.join(waits[:1])};"
                f" see {self.log_dir}"
            )

    def _first_cause(self, event: Event) -> Event:
        """One death breaks many links, and the news of those may come first."""
        if not event.message.get("echo"):
            return event
        echoes = {event.sender}
        deadline = time.monotonic() + _FIRST_CAUSE_SECONDS
        with suppress(Empty):
            while True:
                later = self._events.get(timeout=max(0, deadline - time.monotonic()))
                if later.message.get("echo"):
                    echoes.add(later.sender)
                elif later.message["kind"] in _FAILURES and later.sender not in echoes:
                    return later
        return event

    def _fail(self, event: Event) -> NoReturn:
        link, name, message = event
        if message["kind"] == "ended":
            raise TeemsError(f"lost {link.host.name} {self.activity}: {link.why_ended()}")
        raise TeemsError(
            f"{self._title(name)} {message['cause']} {self.activity}; see {link.logs[name]}"
        )

    def _title(self, name: str) -> str:
        title = name.replace("-", " ")
        if name in self._homes and (len(self._links) > 1 or self._homes[name].host.can_be_cut_off):
            return f"{title} on {self._homes[name].host.name}"
        return title


@contextmanager
def launch(launcher: Launcher, log_dir: Path | None = None) -> Iterator[Fleet]:
    """Starts the supervisors. Leaving stops exactly what was started."""
    with log_folder(log_dir) as folder, launcher.launch(folder) as connections:
        fleet = Fleet(connections, folder)
        try:
            yield fleet
        finally:
            fleet.close()


@contextmanager
def log_folder(given: Path | None) -> Iterator[Path]:
    """The given folder, or a temporary one that is kept only if an error points to it."""
    try:
        if given is not None:
            given.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=given).close()
        folder = given or Path(tempfile.mkdtemp(prefix="teems-logs-"))
    except OSError as error:
        place = given or "a temporary folder"
        raise InputError(f"cannot write logs to {place}: {error.strerror}") from None
    keep = given is not None
    try:
        yield folder
    except TeemsError as error:
        keep = keep or str(folder) in str(error)
        raise
    finally:
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
