"""Follows jobs through Slurm's queue, and says why one ended without an answer."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from pyteems._errors import TeemsError
from pyteems._remote.job import Job, Queued, cancel, queue, what_to_check

_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
)
# Slurm accepts such jobs, and then leaves them waiting for ever.
_HOPELESS = re.compile(
    "Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid(Account|QOS)|.*PerJob.*"
    "|(Account|QOS)NotAllowed"
)
_POLL_SECONDS = (0.25, 15)
_OUTAGE_SECONDS = 300
_CANCEL_SECONDS = 10
# NFS may go on saying that a file is missing for this long.
_FILE_DELAY_SECONDS = 60


class JobMonitor:
    def __init__(self) -> None:
        self._queue = queue()
        self._began = self._heard = time.monotonic()
        self._ended_at: dict[str, float] = {}

    @property
    def busy(self) -> bool:
        """Whether any job of this user's pyteems waits or runs."""
        return any(queued.state not in _ENDED for queued in self._queue.values())

    def is_active(self, job: Job) -> bool:
        return self._find(job).state not in (*_ENDED, "")

    def status(self, job: Job) -> str:
        _, state, reason = self._find(job)
        why = f" ({reason})" if state == "PENDING" and reason != "None" else ""
        return f"{job} is {state.lower() or 'ending'}{why}"

    def wait(self) -> None:
        """Asks Slurm again, ever more rarely: its controller serves a whole cluster."""
        shortest, longest = _POLL_SECONDS
        while True:
            time.sleep(min(longest, max(shortest, (time.monotonic() - self._began) / 20)))
            try:
                self._queue, self._heard = queue(), time.monotonic()
                return
            except TeemsError:
                if time.monotonic() - self._heard > _OUTAGE_SECONDS:
                    raise

    def answer(self, job: Job) -> dict[str, Any] | None:
        """None while the job goes on. A `failure` names the job."""
        _, state, reason = self._find(job)
        if state == "PENDING" and _HOPELESS.fullmatch(reason):
            with suppress(TeemsError):
                cancel([job])
            return {"failure": f"Slurm would never start {job} ({reason}); {what_to_check()}"}
        if self.is_active(job):
            return None
        if answer := job.answer():
            return {"failure": f"{job}: {answer['failure']}"} if "failure" in answer else answer
        waited = time.monotonic() - self._ended_at.setdefault(job.name, time.monotonic())
        if state in ("COMPLETED", "") and waited < _FILE_DELAY_SECONDS:
            return None
        return {"failure": f"{job} {explain(state, job)}"}

    def _find(self, job: Job) -> Queued:
        queued = self._queue.get(job.name, Queued(job.number, "", ""))
        job.number = queued.number
        return queued


def cancel_and_wait(jobs: Collection[Job]) -> None:
    """scancel returns at once, and a job writes to its folder until it has ended."""
    cancel(jobs)
    deadline = time.monotonic() + _CANCEL_SECONDS
    while time.monotonic() < deadline and any(map(JobMonitor().is_active, jobs)):
        time.sleep(_POLL_SECONDS[0])


def explain(state: str, job: Job) -> str:
    if state == "TIMEOUT":
        return "reached its time limit; give a longer --time-limit"
    if state in ("CANCELLED", "PREEMPTED"):
        return f"was {state.lower()}; run the command again"
    if state in ("NODE_FAIL", "BOOT_FAIL"):
        return f"lost a node (`scontrol show job {job.number}` names it); run the command again"
    if state == "OUT_OF_MEMORY":
        return "ran out of memory; give more --nodes"
    last_output = job.last_output()
    if last_output is None:
        return (
            f"wrote nothing to {job.folder.parent}; "
            "set TEEMS_JOBS_DIR to a folder that the nodes share"
        )
    return f"failed ({last_output}); check that the nodes see this Python and its packages"
