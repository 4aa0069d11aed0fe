"""One Slurm job. Its random name identifies it, in the queue and on disk, whoever submitted it."""

import io
import json
import os
import re
import secrets
import shlex
import shutil
import sys
from collections.abc import Iterable
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.helpers import clean_env

from pyteems import _engines
from pyteems._errors import InputError, TeemsError
from pyteems._fleet.fleet import forwarded_variables
from pyteems._fleet.local import search_path
from pyteems._fleet.spec import RunSpec
from pyteems._remote.job_body import ANSWER_FILE, FORMAT, work
from pyteems._remote.slurm import slurm

NAME = re.compile("teems-[0-9a-f]{12}")
_OUTPUT_FILE = "slurm.log"
_USERS_VARIABLE = re.compile("SLURM_(CONF|CONF_SERVER|JWT|CLUSTERS)|SBATCH_.*")
# A variable beats a line of the script. These would undo how a job is sized, found or collected.
_RESERVED_VARIABLE = re.compile(
    "SBATCH_(JOB_NAME|OUTPUT|ERROR|OPEN_MODE|(NO_)?REQUEUE|SIGNAL|WAIT|ARRAY_INX"
    "|EXCLUSIVE|OVERSUBSCRIBE|MEM_PER_(NODE|CPU|GPU))"
)
_VARIABLE_OF_FLAG = {
    "partition": "SBATCH_PARTITION",
    "account": "SBATCH_ACCOUNT",
    "time": "SBATCH_TIMELIMIT",
}


class QueueFullError(TeemsError):
    """The user may have no more jobs for now."""


class Queued(NamedTuple):
    number: str
    state: str
    reason: str


def queue() -> dict[str, Queued]:
    """The user's pyteems jobs by name, for some minutes after their end too.

    submitit would ask sacct, which a cluster without accounting does not answer.
    """
    columns = "--format=%i|%T|%r|%j"
    listing = slurm("squeue", "--all", "--noheader", "--me", "--states=all", columns)
    rows = (line.split("|") for line in listing.splitlines())
    return {row[3]: Queued(*row[:3]) for row in rows if len(row) == 4 and NAME.fullmatch(row[3])}


def cancel(jobs: Iterable["Job"]) -> None:
    names = {job.name for job in jobs}
    if numbers := [queued.number for name, queued in queue().items() if name in names]:
        slurm("scancel", "--quiet", *numbers)


def _kept_variables(flags: dict[str, Any]) -> dict[str, str]:
    """clean_env hides a surrounding job from the new one, and would hide these too."""
    overridden = {_VARIABLE_OF_FLAG.get(flag) for flag in flags}
    return {
        name: value
        for name, value in os.environ.items()
        if _USERS_VARIABLE.fullmatch(name)
        and not (_RESERVED_VARIABLE.fullmatch(name) or name in overridden)
    }


def what_to_check() -> str:
    """The advice for a job that Slurm does not run."""
    variables = sorted(name for name in _kept_variables({}) if name.startswith("SBATCH_"))
    return f"check {', '.join([*variables, '--partition'])}, --account, --time-limit and --nodes"


def jobs_folder() -> Path:
    """Not the results folder, which the nodes may not see, and whose name Slurm might expand."""
    folder = Path(os.environ.get("TEEMS_JOBS_DIR") or "~/.pyteems/jobs").expanduser().absolute()
    try:
        if re.search(r"[%\\\n]", str(folder)):
            raise OSError(0, "Slurm gives % and \\ a meaning")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot keep jobs in {folder} ({error.strerror}); "
            "set TEEMS_JOBS_DIR to another folder that the nodes share"
        ) from None
    return folder


@dataclass
class Job:
    name: str = field(default_factory=lambda: f"teems-{secrets.token_hex(6)}")
    number: str = ""

    def __str__(self) -> str:
        return f"job {self.number or self.name}"

    @property
    def folder(self) -> Path:
        return jobs_folder() / self.name

    def submit(self, spec: RunSpec | None, flags: dict[str, Any]) -> None:
        """`flags` are sbatch's."""
        # In the script, since SBATCH_EXPORT may keep the environment from the job.
        settings = {"PYTHONPATH": search_path(), **forwarded_variables()}
        python = ["exec", "env", *map("=".join, settings.items()), sys.executable, "-P"]
        engine = _engines.portable_library(spec.params.engine) if spec else ""
        kept = _kept_variables(flags)
        try:
            executor = SlurmExecutor(self.folder, python=shlex.join(python))
            executor.update_parameters(
                job_name=self.name,
                use_srun=False,
                stderr_to_stdout=True,
                wckey=None,
                additional_parameters={
                    **flags,
                    "output": self.folder / _OUTPUT_FILE,
                    "no-requeue": True,
                    # submitit's warning of the time limit would kill the supervisors early.
                    "signal": "B:CONT@0",
                },
            )
            # submitit prints what it also raises.
            with clean_env(), redirect_stderr(io.StringIO()):
                os.environ.update(kept)
                self.number = executor.submit(work, self.folder, spec, engine).job_id
        except (FailedJobError, FailedSubmissionError, RuntimeError, OSError) as error:
            self.discard()
            lines = str(error).replace("sbatch: error: ", "").splitlines()
            cause = "; ".join(line.removeprefix("Batch job submission failed: ") for line in lines)
            kind = QueueFullError if re.search("MaxSubmit|GrpSubmit", cause) else InputError
            raise kind(
                f"Slurm rejected {self} for partition {flags['partition']} ({cause}); "
                + what_to_check()
            ) from None

    def answer(self) -> dict[str, Any] | None:
        try:
            answer: dict[str, Any] = json.loads((self.folder / ANSWER_FILE).read_bytes())
            newer = answer["format"] > FORMAT
        except (OSError, ValueError, KeyError, TypeError):
            return None
        if newer:
            raise InputError(f"{self} ran a newer pyteems; upgrade to collect it")
        return answer

    def last_output(self) -> str | None:
        """None if the job never wrote to its folder."""
        with suppress(OSError):
            output = (self.folder / _OUTPUT_FILE).read_text(errors="replace")
            return output.strip().rpartition("\n")[2]
        return None

    def copy_logs(self, target: Path) -> None:
        with suppress(OSError):  # A full disk should cost the logs and not the result.
            target.mkdir(parents=True, exist_ok=True)
            for log in self.folder.glob("*.log"):
                shutil.copyfile(log, target / log.name)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
