"""Runs one experiment on a fleet, from the controller."""

import secrets
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pyteems import _engines
from pyteems._backend import check_engine
from pyteems._errors import TeemsError
from pyteems._fleet.clock import Clock
from pyteems._fleet.fleet import Fleet, launch
from pyteems._fleet.home_links import link_ranges
from pyteems._fleet.launcher import Launcher
from pyteems._fleet.local import LocalLauncher
from pyteems._fleet.messages import Message
from pyteems._fleet.placement import place
from pyteems._fleet.records import Record, RunResult
from pyteems._fleet.server_start import ServerStart, params_to_message
from pyteems._fleet.spec import WARM_UP_EPOCHS, RunSpec, host_bytes
from pyteems._formats.histogram import format_histogram, parse_histogram
from pyteems._formats.params import clients_on, has_board, is_paced, plan_of

Progress = Callable[[str, int, int], None]  # What is going on, the steps done, and their total.


def run_experiment(
    spec: RunSpec,
    *,
    launcher: Launcher | None = None,
    log_dir: Path | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Starts a fleet, measures it, and stops it whatever happens.

    It blocks but uses no event loop, so it also works under a running one. Any wrong or missing
    delivery raises TeemsError, as does a process or host that fails.
    """
    plan_of(spec.effective)  # Refuses impossible sizes before any host is contacted.
    check_engine(spec.params.engine, spec.backend)
    with launch(launcher or LocalLauncher(), log_dir) as fleet:
        return _Experiment(spec, fleet, progress or (lambda what, done, total: None)).run()


class _Experiment:
    def __init__(self, spec: RunSpec, fleet: Fleet, progress: Progress) -> None:
        self._spec, self._params = spec, spec.effective
        self._fleet, self._progress = fleet, progress
        self._sites = fleet.survey(spec.backend)
        self._placement = place(
            self._sites, self._params.servers, self._params.threads, partial(host_bytes, spec)
        )
        self._servers = [f"server-{server}" for server in range(self._params.servers)]
        self._swarms: list[str] = []
        self._release = ""
        self._door_key = secrets.token_bytes(32)

    def run(self) -> RunResult:
        epochs = self._spec.epochs
        self._progress("starting servers", 0, epochs)
        listening = self._start_servers()
        self._progress("enrolling clients", 0, epochs)
        setup_epochs = self._start_swarms(listening)
        self._share("tags")
        self._progress("granting tokens", 0, epochs)
        for _ in range(setup_epochs):
            self._epoch("while granting tokens")
        self._share("tokens")
        self._progress("warming up", 0, epochs)
        clock = Clock(self._spec.epoch_ms / 1000, self._fleet.wait_until)
        for _ in range(WARM_UP_EPOCHS):
            self._epoch("in the warm-up epoch")
        records: list[Record] = []
        totals: Counter[str] = Counter()
        latency: Counter[float] = Counter()
        for number in range(1, epochs + 1):
            self._progress("measuring", number - 1, epochs)
            self._fleet.activity = f"in epoch {number}"
            measured = self._cycle(clock.next_epoch())
            records += [Record(server, number, **each) for server, each in enumerate(measured)]
            totals.update(self._check(latency, last=number == epochs))
        seconds = clock.measured_seconds()
        if self._params.backlog and not is_paced(self._params):
            self._fleet.tell(self._swarms, "fetch")
            for answer in self._fleet.gather(self._swarms, "fetched"):
                totals.update(answer["counts"], stored=answer["counts"]["delivered"])
        check_counts(totals, f"by the end; see {self._fleet.log_dir}", is_paced(self._params))
        self._progress("measuring", epochs, epochs)
        network = "real" if len(set(self._placement.sites)) > 1 else "loopback"
        return RunResult(
            self._spec,
            records,
            sent=totals["sent"],
            delivered=totals["delivered"],
            dropped=totals["dropped"],
            wrong=totals["wrong"],
            backend=self._spec.backend,
            simd="+".join(sorted({server["simd"] for server in listening})),
            crypto="+".join(sorted({server["crypto"] for server in listening})),
            network="emulated" if self._spec.emulated else network,
            cores_shared=self._placement.cores_shared,
            size_class="+".join(sorted({server["size_class"] for server in listening})) or None,
            oblivious=_engines.find(self._params.engine).oblivious,
            seconds=seconds,
            latency_histogram=format_histogram(latency),
            client_bytes=totals["client_bytes"] / self._params.clients / epochs,
            queued=totals["queued"],
            stored=totals["stored"],
            waiting=totals["waiting"],
        )

    def _start_servers(self) -> list[Message]:
        for server, site in enumerate(self._placement.sites):
            host = self._sites[site].host
            start = ServerStart(
                self._params,
                server,
                self._spec.backend,
                self._door_key,
                host.address,
                host.ports,
                network=self._spec.emulated,
            )
            self._fleet.spawn(
                self._servers[server],
                site,
                "pyteems._fleet.measured_server:run",
                self._placement.cpus[server],
                start=start.to_message(),
                links=len(link_ranges(self._params, server, self._spec.link_clients)),
                needs_scratch=has_board(self._params) and self._params.backlog > 0,
            )
        listening = self._fleet.gather(self._servers, "listening")
        addresses = [server["address"] for server in listening]
        self._fleet.tell(self._servers, "link", keys=_keys(listening), addresses=addresses)
        self._fleet.gather(self._servers, "linked")
        return listening

    def _start_swarms(self, listening: list[Message]) -> int:
        """Starts the clients beside their home servers. Returns the epochs that grants take."""
        for number, site in enumerate(self._sites):
            homes = [
                {"server": home, "address": listening[home]["address"]}
                for home in self._placement.servers_on(number)
                if clients_on(self._params, home)
            ]
            # A process may open only so many sockets.
            apart = self._spec.sockets == "per-client"
            for some in [[home] for home in homes] if apart else filter(None, [homes]):
                self._swarms.append(f"swarm-{some[0]['server'] if apart else number}")
                self._fleet.spawn(
                    self._swarms[-1],
                    number,
                    "pyteems._fleet.swarm:run",
                    site.allowed_cpus,
                    params=params_to_message(self._params),
                    keys=_keys(listening),
                    door_key=self._door_key.hex(),
                    homes=some,
                    workload=self._spec.workload,
                )
        return int(self._fleet.gather(self._swarms, "joined")[0]["setup_epochs"])

    def _share(self, what: str) -> None:
        """Gives every swarm what the others' clients would tell their contacts."""
        if len(self._swarms) == 1:
            return
        self._fleet.tell(self._swarms, "export", what=what)
        exports = self._fleet.gather(self._swarms, "exported")
        for swarm, export in zip(self._swarms, exports, strict=True):
            others = [other for other in self._swarms if other != swarm]
            self._fleet.tell(others, "import", what=what, homes=export["homes"])

    def _epoch(self, activity: str) -> None:
        """One that is not measured."""
        self._fleet.activity = activity
        self._cycle(0)
        self._check(Counter())

    def _cycle(self, seconds: float) -> list[Message]:
        """Nothing but the servers' own work runs between the close and the release."""
        fleet, servers, swarms = self._fleet, self._servers, self._swarms
        fleet.tell(swarms, "upload", seconds=seconds)
        bundles = dict(
            pair for each in fleet.gather(swarms, "uploaded") for pair in each["bundles"]
        )
        fleet.tell(servers, "expect", bundles=[bundles.get(n, 0) for n in range(len(servers))])
        fleet.gather(servers, "ingested")
        fleet.tell(servers, "close")
        fleet.gather(servers, "released")
        fleet.gather(swarms, "received")
        fleet.tell(servers, "precompute")
        answers = fleet.gather(servers, "measured")
        self._release = answers[0]["release"]
        return [answer["record"] for answer in answers]

    def _check(self, latency: Counter[float], last: bool = False) -> Counter[str]:
        """Has the clients read their mail, and then come and go. Adds to `latency`."""
        fleet = self._fleet
        # Every swarm knows all the reports, so one checks the release.
        fleet.tell(self._swarms[:1], "check", last=last, release=self._release)
        if others := self._swarms[1:]:
            fleet.tell(others, "check", last=last, release=None)
        counts: Counter[str] = Counter()
        for answer in fleet.gather(self._swarms, "checked"):
            counts.update(answer["counts"])
            latency.update(parse_histogram(answer["latency"]))
        may_wait = is_paced(self._params) or (self._params.backlog > 0 and self._spec.online < 1)
        check_counts(counts, f"{fleet.activity}; see {fleet.log_dir}", may_wait)
        return counts


def check_counts(counts: Counter[str], context: str, may_wait: bool = False) -> None:
    """Raises unless every message was delivered, or dropped over a receiver's limit.

    With `may_wait`, only the clients' own check of each mailbox counts.
    """
    unaccounted = 0 if may_wait else abs(counts["sent"] - counts["delivered"] - counts["dropped"])
    missing = max(counts["missing"], unaccounted)
    if missing or counts["wrong"]:
        raise TeemsError(
            f"of {counts['sent']} messages, {missing} went missing and {counts['wrong']} arrived"
            f" wrong {context}"
        )


def _keys(listening: list[Message]) -> str:
    return "".join(server["key"] for server in listening)
