"""The controller of a service: it keeps the clock, and starts the fleet again when it fails."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from pyteems._backend import check_backend
from pyteems._errors import InputError, TeemsError
from pyteems._fleet.fleet import Fleet, launch, log_folder
from pyteems._fleet.launcher import Launcher
from pyteems._fleet.messages import Message
from pyteems._formats.bundles import check_fleet
from pyteems._formats.params import has_board
from pyteems._host.sockets import listen
from pyteems._service.backup import Backups
from pyteems._service.costs import Costs
from pyteems._service.documents import set_aside
from pyteems._service.folder import Folder
from pyteems._service.kept_enclaves import KeptEnclaves
from pyteems._service.membership import Membership
from pyteems._service.metrics import serving_metrics
from pyteems._service.moves import lasting_ports, moved
from pyteems._service.settings import Settings
from pyteems._service.startup import Started, start_servers
from pyteems._service.status import first_status, judged, this_process
from pyteems._service.successor import Predecessor, with_succession
from pyteems._service.tally_files import Releases

_FIRST_ATTEMPTS = 3
_PAUSE_SECONDS = (0.05, 5.0)
_NOT_IN_STATUS = ("kind", "epoch", "damage", "members", "release")
_POLL_SECONDS = 0.2
_REMINDER_SECONDS = 600
_LEAST_OPEN_SHARE = 0.25  # Of an epoch, so that clients can answer even when the fleet runs late.


def serve(
    folder: Folder,
    launcher: Launcher,
    say: Callable[[str], None],
    given: dict[str, Any],
    enclave_paths: Sequence[Path] = (),
    succeeds: Folder | None = None,
) -> NoReturn:
    """Creates or reopens the fleet in the folder, and runs it until interrupted.

    `given` has the parameters and settings that the operator chose.
    """
    predecessor = Predecessor(succeeds) if succeeds else None
    with folder.held():
        folder.repair_settings(say)
        stored = folder.settings()
        if not stored:
            folder.check_unused()
        if stored and stored.locations:
            settings = stored.reopened(given)
        else:
            settings = Settings.new((predecessor.defaults(given) if predecessor else {}) | given)
        if not has_board(settings.params):
            check_fleet(settings.params)
        if predecessor:
            predecessor.check(settings)
        check_backend(settings.backend)
        enclaves = KeptEnclaves(folder, settings, enclave_paths, say)
        if not settings.metrics_port:
            with closing(listen(settings.metrics_address, lasting_ports())) as free:
                settings = replace(settings, metrics_port=free.getsockname()[1])
        service = _Service(folder, settings, launcher, say, enclaves, predecessor)
        with serving_metrics(settings.metrics_address, settings.metrics_port, service.status):
            # A move is saved only once it has worked.
            folder.save_settings(
                settings.placed_as(stored) if stored and stored.locations else settings
            )
            service.run()


class _Service:
    def __init__(
        self,
        folder: Folder,
        settings: Settings,
        launcher: Launcher,
        say: Callable[[str], None],
        enclaves: KeptEnclaves,
        predecessor: Predecessor | None,
    ) -> None:
        self._folder, self._settings, self._launcher, self._say = folder, settings, launcher, say
        self._enclaves, self._predecessor = enclaves, predecessor
        self._membership = Membership(folder, settings, say)
        tally = settings.params.tally
        self._releases = tally and Releases(folder.path, tally, say)
        self._failures_in_a_row = 0
        self._has_run = False
        self._turned_away: dict[int, tuple[int, float]] = {}  # By server: the count, and when next.
        self._early_failures: dict[str, None] = {}
        self._saved = folder.settings() or settings
        last = folder.status_file.last(settings) if settings.locations else first_status(settings)
        known = {"epoch": last["epoch"], "servers": last["servers"], "controller": this_process()}
        self._status, self._reported_at = first_status(settings) | known, time.monotonic()

    def status(self) -> dict[str, Any]:
        return judged(self._status, time.monotonic() - self._reported_at)

    def run(self) -> NoReturn:
        self._report()
        while True:
            try:
                with launch(self._launcher, self._usable_logs()) as fleet:
                    self._run_epochs(fleet)
            except TeemsError as error:
                self._after_failure(self._enclaves.explained(error))

    def _usable_logs(self) -> Path | None:
        """None asks for a temporary folder."""
        try:
            with log_folder(self._folder.logs) as logs:
                return logs
        except InputError as error:
            if not self._failures_in_a_row:
                self._say(f"{error}. They go to a temporary folder.")
            return None

    def _after_failure(self, error: TeemsError) -> None:
        """A fleet that has run is tried for ever. One that never has needs its operator now."""
        self._failures_in_a_row += 1
        hopeless = isinstance(error, InputError) or self._failures_in_a_row == _FIRST_ATTEMPTS
        if not self._has_run and hopeless:
            self._report(problem=str(error))
            raise error
        if not self._has_run:
            self._early_failures[str(error)] = None
        elif str(error) != self._status["problem"]:
            self._say(f"{error}. Restarting from epoch {self._status['epoch']}.")
        self._report(state="restarting", problem=str(error), restarts=self._status["restarts"] + 1)
        shortest, longest = _PAUSE_SECONDS
        time.sleep(min(shortest * 2 ** min(self._failures_in_a_row - 1, 10), longest))

    def _run_epochs(self, fleet: Fleet) -> NoReturn:
        folder, period = self._folder, self._settings.epoch_ms / 1000
        fleet.activity = "while starting"
        attest = folder.manifest(self._settings) is None
        started = start_servers(
            fleet,
            self._settings,
            folder.path,
            self._enclaves.images,
            self._say,
            evictions=self._membership.for_a_start(),
            attest=attest,
        )
        self._enclaves.keep()
        # Running one epoch at once makes a new fleet durable, and shows that an old one works.
        self._commit(fleet, started)
        self._save(started)
        self._take_members_over()
        self._announce()
        self._failures_in_a_row = 0
        backups = Backups(folder, fleet, started.names, started.locations)
        closed_at = time.monotonic()
        while True:
            now = time.monotonic()
            closed_at = max(closed_at + period, now + period * _LEAST_OPEN_SHARE)
            self._serve_operator(fleet, started, backups, closed_at)
            self._commit(fleet, started)

    def _serve_operator(
        self, fleet: Fleet, started: Started, backups: Backups, until: float
    ) -> None:
        """Carries out `teems evict` and `teems backup` while the batch is open."""
        while True:
            if (evictions := self._membership.pass_evictions_on(fleet, started.names)) is not None:
                self._report(evictions=evictions)
            if not backups.work(self._status["epoch"]):
                fleet.wait_until(min(until, time.monotonic() + _POLL_SECONDS))
            if time.monotonic() >= until:
                return

    def _commit(self, fleet: Fleet, started: Started) -> None:
        fleet.tell(started.names, "close")
        answers = fleet.gather(started.names, "committed")
        epoch = answers[0]["epoch"]
        if self._releases:
            self._releases.record(bytes.fromhex(answers[0]["release"]))
        self._membership.record([member for answer in answers for member in answer["members"]])
        for server, answer in enumerate(answers):
            self._say_trouble(server, answer)
        servers = [
            {"host": location.host, "address": location.address, "port": location.port}
            | {name: value for name, value in answer.items() if name not in _NOT_IN_STATUS}
            for location, answer in zip(started.locations, answers, strict=True)
        ]
        fleet.activity = f"in epoch {epoch + 1}"
        self._report(state="running", problem=None, epoch=epoch, servers=servers)

    def _say_trouble(self, server: int, answer: Message) -> None:
        for sentence in answer["damage"]:
            self._say(f"Server {server}: {sentence}.")
        said, due = self._turned_away.get(server, (0, 0.0))
        if answer["turned_away"] not in (0, said) and time.monotonic() >= due:
            self._turned_away[server] = answer["turned_away"], time.monotonic() + _REMINDER_SECONDS
            self._say(
                f"Server {server} is turning users away, since it has reached its limit on open"
                " files; raise that (ulimit -n) and start again."
            )

    def _save(self, started: Started) -> None:
        """A new fleet's settings come before its manifest, and a move's come after."""
        folder, saved = self._folder, self._saved
        settings = replace(self._settings, locations=started.locations)
        if not saved.locations:
            folder.save_settings(settings)
        elif started.manifest:
            kept = set_aside(folder.manifest_path)
            cause = "did not describe this fleet" if kept else "was missing"
            self._say(f"{folder.manifest_path} {cause}, and is written again{kept}.")
        self._settings = settings
        if started.manifest:
            folder.save_manifest(with_succession(started.manifest, folder, settings))
        elif (old := folder.manifest(settings)) and (new := moved(old, saved, settings)) != old:
            folder.save_manifest(new)
            self._say(
                f"The servers have moved. Give users the new {folder.manifest_path.name}, for"
                " `teems user sync --manifest FILE`."
            )
        folder.save_settings(settings)
        self._saved = settings

    def _take_members_over(self) -> None:
        folder, settings = self._folder, self._settings
        if self._predecessor and (manifest := folder.manifest(settings)):
            sentence = self._predecessor.hand_over(folder, settings)
            folder.save_manifest(with_succession(manifest, folder, settings))
            self._say(sentence)
            self._predecessor = None

    def _announce(self) -> None:
        settings = self._settings
        if not self._has_run:
            for failure in self._early_failures:
                self._say(f"{failure}. Started at a later attempt.")
            costs = Costs.of(settings.params, settings.epoch_ms)
            self._say(costs.describe(settings.params.clients))
        self._say(
            f"Serving {self._folder.manifest_path} from epoch {self._status['epoch']}:"
            f" {settings.params.servers} servers, {settings.params.clients} ids,"
            f" {settings.epoch_ms} ms an epoch, backend {settings.backend}."
        )
        if settings.backend != "sgx" and not self._has_run:
            self._say("This backend hides nothing from whoever controls the servers' machines.")
        if (tally := settings.params.tally) and tally.insecure_exact and not self._has_run:
            self._say("The tally is exact, so it keeps no report from this fleet's operator.")
        self._has_run = True

    def _report(self, **news: Any) -> None:
        self._reported_at = time.monotonic()
        self._status = self._status | news  # Replaced whole, since the metrics thread reads it.
        self._folder.status_file.write(self.status())
