"""The controller of a service: it keeps the clock, and starts the fleet again when it fails."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from pyteems._backend import check_backend
from pyteems._client.layout import check_fleet
from pyteems._errors import InputError, TeemsError
from pyteems._fleet.fleet import Fleet, launch
from pyteems._fleet.launcher import Launcher
from pyteems._host.sockets import listen
from pyteems._service.folder import Folder
from pyteems._service.kept_enclaves import KeptEnclaves
from pyteems._service.metrics import serving_metrics
from pyteems._service.settings import Settings
from pyteems._service.startup import Started, lasting_ports, start_servers

_FIRST_ATTEMPTS = 3
_PAUSE_SECONDS = (0.05, 5.0)
_LEAST_OPEN_SHARE = 0.25  # Of an epoch, so that clients can answer even when the fleet runs late.


def serve(
    folder: Folder,
    launcher: Launcher,
    say: Callable[[str], None],
    given: dict[str, Any],
    enclave_paths: Sequence[Path] = (),
) -> NoReturn:
    """Creates or reopens the fleet in the folder, and runs it until interrupted.

    `given` has the parameters and settings that the operator chose.
    """
    with folder.held():
        stored = folder.settings()
        if not stored:
            folder.check_unused()
        settings = stored.reopened(given) if stored and stored.locations else Settings.new(given)
        check_fleet(settings.params)
        check_backend(settings.backend)
        enclaves = KeptEnclaves(folder, settings, enclave_paths, say)
        if not settings.metrics_port:
            with closing(listen(settings.metrics_address, lasting_ports())) as free:
                settings = replace(settings, metrics_port=free.getsockname()[1])
        service = _Service(folder, settings, launcher, say, enclaves)
        with serving_metrics(
            settings.metrics_address, settings.metrics_port, lambda: service.status
        ):
            if settings != stored:
                folder.save_settings(settings)
            service.run()


class _Service:
    def __init__(
        self,
        folder: Folder,
        settings: Settings,
        launcher: Launcher,
        say: Callable[[str], None],
        enclaves: KeptEnclaves,
    ) -> None:
        self._folder, self._settings, self._launcher, self._say = folder, settings, launcher, say
        self._enclaves = enclaves
        self._failures_in_a_row = 0
        address = settings.metrics_address
        host = f"[{address}]" if ":" in address else address
        self.status: dict[str, Any] = {
            "state": "starting",
            "problem": None,
            "backend": settings.backend,
            "epoch": 0,
            "epoch_ms": settings.epoch_ms,
            "capacity": settings.params.clients,
            "invite_only": settings.invite_only,
            "restarts": 0,
            "metrics": f"http://{host}:{settings.metrics_port}/metrics",
            "servers": [],
        }

    def run(self) -> NoReturn:
        self._report()
        while True:
            try:
                with launch(self._launcher, self._folder.logs) as fleet:
                    self._run_epochs(fleet)
            except TeemsError as error:
                self._after_failure(self._enclaves.explained(error))

    def _after_failure(self, error: TeemsError) -> None:
        """A fleet that has run is tried for ever. One that never has needs its operator now."""
        self._failures_in_a_row += 1
        hopeless = isinstance(error, InputError) or self._failures_in_a_row == _FIRST_ATTEMPTS
        if not self.status["epoch"] and hopeless:
            self._report(problem=str(error))
            raise error
        if self.status["epoch"] and str(error) != self.status["problem"]:
            self._say(f"{error}. Restarting from epoch {self.status['epoch']}.")
        self._report(state="restarting", problem=str(error), restarts=self.status["restarts"] + 1)
        shortest, longest = _PAUSE_SECONDS
        time.sleep(min(shortest * 2 ** min(self._failures_in_a_row - 1, 10), longest))

    def _run_epochs(self, fleet: Fleet) -> NoReturn:
        folder, period = self._folder, self._settings.epoch_ms / 1000
        fleet.activity = "while starting"
        attest = not self._settings.locations or not folder.manifest_path.exists()
        started = start_servers(
            fleet, self._settings, folder.path, self._enclaves.images, self._say, attest=attest
        )
        self._enclaves.keep()
        # Running one epoch at once makes a new fleet durable, and shows that an old one works.
        self._commit(fleet, started, 0)
        self._announce(started)
        self._failures_in_a_row = 0
        closed_at = time.monotonic()
        while True:
            now = time.monotonic()
            closed_at = max(closed_at + period, now + period * _LEAST_OPEN_SHARE)
            self._commit(fleet, started, closed_at - now)

    def _commit(self, fleet: Fleet, started: Started, after_seconds: float) -> None:
        fleet.tell(started.names, "close", after_seconds=after_seconds)
        answers = fleet.gather(started.names, "committed")
        epoch = answers[0]["epoch"]
        servers = [
            {"host": location.host, "address": location.address, "port": location.port}
            | {name: value for name, value in answer.items() if name not in ("kind", "epoch")}
            for location, answer in zip(started.locations, answers, strict=True)
        ]
        fleet.activity = f"in epoch {epoch + 1}"
        self._report(state="running", problem=None, epoch=epoch, servers=servers)

    def _announce(self, started: Started) -> None:
        if not self._settings.locations:
            created = replace(self._settings, locations=started.locations)
            self._folder.save_settings(created)
            self._settings = created
        if started.manifest:
            self._folder.save_manifest(started.manifest)
        settings = self._settings
        self._say(
            f"Serving {self._folder.manifest_path} from epoch {self.status['epoch']}:"
            f" {settings.params.servers} servers, {settings.params.clients} ids,"
            f" {settings.epoch_ms} ms an epoch, backend {settings.backend}."
        )
        if settings.backend != "sgx" and not self.status["restarts"]:
            self._say("This backend hides nothing from whoever controls the servers' machines.")

    def _report(self, **news: Any) -> None:
        self.status = self.status | news  # Replaced whole, since the metrics thread reads it.
        self._folder.save_status(self.status)
