"""Runs each launch of a sweep as an exclusive Slurm job."""

import json
import os
import sys
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from pyteems._errors import InputError, TeemsError
from pyteems._fleet.machine import PACKAGE, Machine, code_hash
from pyteems._fleet.records import RunResult
from pyteems._fleet.runner import Launch, Outcome, Report
from pyteems._remote.job import NAME, Job, QueueFullError, jobs_folder
from pyteems._remote.job_body import FORMAT
from pyteems._remote.job_monitor import JobMonitor, cancel_and_wait
from pyteems._remote.partition import JOB_BYTES, Partition, Size

_DEFAULT_MINUTES = "30"
_PROBE_MINUTES = "2"
_JOB_FILE = "job.json"


class JobRunner:
    """A file among a launch's logs names its job, so a later sweep can pick that job up."""

    def __init__(
        self, partition: str | None, account: str | None, time_limit: str | None, nodes: int | None
    ) -> None:
        self._partition = Partition.find(partition or os.environ.get("SBATCH_PARTITION"))
        self._account, self._nodes = account, nodes
        self._time_limit = time_limit or (
            None if os.environ.get("SBATCH_TIMELIMIT") else _DEFAULT_MINUTES
        )
        if nodes and nodes > self._partition.most_nodes:
            raise InputError(
                f"a job in partition {self._partition.name} can have at most "
                f"{self._partition.most_nodes} nodes, not {nodes}; lower --nodes"
            )

    @cached_property
    def machines(self) -> dict[str, Machine]:
        """As many nodes as one job may take, all like the one that a short job probed."""
        partition = self._partition
        node = replace(
            self._one_node(),
            cores=partition.node_cores,
            cpu_quota=None,
            ram_bytes=partition.node_bytes - JOB_BYTES,
        )
        count = self._nodes or partition.most_nodes
        return {f"{partition.name} node {number}": node for number in range(1, count + 1)}

    def run(
        self, pending: Sequence[Launch], logs: Path, report: Report
    ) -> Generator[Outcome, None, None]:
        monitor = JobMonitor()
        jobs = {each: job for each in pending if (job := _earlier_job(logs / each.name, monitor))}
        unsent = deque(launch for launch in pending if launch not in jobs)
        shown = None
        try:
            while jobs or unsent:
                yield from self._submit(unsent, jobs, logs, report)
                monitor.wait()
                for launch, job in list(jobs.items()):
                    if answer := monitor.answer(job):
                        yield _outcome(launch, job, answer, logs / launch.name)
                        _forget(jobs.pop(launch), logs / launch.name)
                if oldest := next(iter(jobs), None):
                    status = monitor.status(jobs[oldest])
                    if status != shown:
                        report(oldest, status, 0, 0)
                    shown = status
        except (KeyboardInterrupt, GeneratorExit):
            cancel_and_wait(jobs.values())
            for launch, job in jobs.items():
                _keep_if_succeeded(job, logs / launch.name)
            raise

    def _submit(
        self, unsent: deque[Launch], jobs: dict[Launch, Job], logs: Path, report: Report
    ) -> Generator[Outcome, None, None]:
        """Submits as many as Slurm takes, and yields those that it rejects."""
        while unsent:
            launch = unsent.popleft()
            job = jobs[launch] = Job()
            size = self._partition.size_for(launch.spec, self._nodes)
            report(launch, "submitting", 0, 0)
            _record_job(job, logs / launch.name)  # First, so that a kill orphans no job.
            try:
                job.submit(launch.spec, {**self._flags(size, self._time_limit), "exclusive": True})
            except TeemsError as error:
                _forget(jobs.pop(launch), logs / launch.name)
                if isinstance(error, QueueFullError) and jobs:
                    unsent.appendleft(launch)
                    return
                yield Outcome(launch, str(error))

    def _flags(self, size: Size, time_limit: str | None) -> dict[str, Any]:
        return {
            "partition": self._partition.name,
            **({"account": self._account} if self._account else {}),
            **({"time": time_limit} if time_limit else {}),
            "nodes": size.nodes,
            "mem": f"{size.node_bytes // 2**20}M",
        }

    def _one_node(self) -> Machine:
        """A resumed sweep reuses the last probe, or it would queue behind its own jobs."""
        monitor = JobMonitor()
        remembered = jobs_folder() / f"{self._partition.name}-{code_hash(PACKAGE)}.json"
        if monitor.busy:
            with suppress(OSError, ValueError, TypeError):
                return Machine(**json.loads(remembered.read_bytes()))
        job = Job()
        size = Size(1, min(JOB_BYTES, self._partition.node_bytes))
        try:
            job.submit(None, self._flags(size, _PROBE_MINUTES))
            print(f"Waiting for {job} to describe a node.", file=sys.stderr)
            answer = None
            while not answer:
                monitor.wait()
                answer = monitor.answer(job)
        except KeyboardInterrupt:
            cancel_and_wait([job])
            raise
        finally:
            job.discard()
        if "failure" in answer:
            raise TeemsError(answer["failure"])
        with suppress(OSError):
            remembered.write_text(json.dumps(answer["machine"]))
        return Machine(**answer["machine"])


def _outcome(launch: Launch, job: Job, answer: dict[str, Any], logs: Path) -> Outcome:
    job.copy_logs(logs)
    if "failure" in answer:
        return Outcome(launch, answer["failure"].replace(str(job.folder), str(logs)))
    try:
        machines = [Machine(**values) for values in answer["machines"].values()]
        return Outcome(launch, TypeAdapter(RunResult).validate_python(answer["result"]), machines)
    except (ValueError, KeyError, TypeError):
        return Outcome(launch, f"the answer of {job} is damaged; run the command again")


def _record_job(job: Job, logs: Path) -> None:
    try:
        logs.mkdir(parents=True, exist_ok=True)
        (logs / _JOB_FILE).write_text(json.dumps({"format": FORMAT, "job": job.name}))
    except OSError as error:
        raise InputError(f"cannot write logs to {logs}: {error.strerror}") from None


def _earlier_job(logs: Path, monitor: JobMonitor) -> Job | None:
    """The launch's job from a sweep that was left, if it is still going or has a result."""
    try:
        record = json.loads((logs / _JOB_FILE).read_bytes())
        newer, ours = record["format"] > FORMAT, NAME.fullmatch(record["job"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if newer:
        raise InputError(f"{logs / _JOB_FILE} is from a newer pyteems; upgrade to resume")
    if not ours:
        return None
    job = Job(record["job"])
    return job if monitor.is_active(job) else _keep_if_succeeded(job, logs)


def _keep_if_succeeded(job: Job, logs: Path) -> Job | None:
    """An answer is not enough: a job may report its own cancellation as a failure."""
    if "result" in (job.answer() or {}):
        return job
    job.copy_logs(logs)
    _forget(job, logs)
    return None


def _forget(job: Job, logs: Path) -> None:
    (logs / _JOB_FILE).unlink(missing_ok=True)
    job.discard()
