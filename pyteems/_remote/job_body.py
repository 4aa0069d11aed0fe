"""What runs inside a submitted job. It leaves its answer in the job's folder."""

import json
import signal
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pyteems import _engines
from pyteems._errors import TeemsError
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.machine import this_machine
from pyteems._fleet.spec import RunSpec
from pyteems._fleet.survey import survey
from pyteems._remote.allocation import AllocationLauncher

FORMAT = 1
ANSWER_FILE = "answer.json"


def work(folder: Path, spec: RunSpec | None, engine: str = "") -> None:
    """Runs the experiment, whose compiled `engine` comes along. Without one, describes the node."""
    # submitit ignores it, so a cancelled job would hold its nodes until Slurm kills it.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    answer: dict[str, Any]
    try:
        if spec is None:
            answer = {"machine": asdict(this_machine())}
        else:
            _engines.adopt(spec.params.engine, engine)
            launcher = AllocationLauncher()
            machines = survey(launcher)
            result = run_experiment(spec, launcher=launcher, log_dir=folder)
            answer = {"result": asdict(result), "machines": machines}
    except TeemsError as error:
        answer = {"failure": str(error)}
    partial = folder / ".partial"
    partial.write_text(json.dumps({"format": FORMAT, **answer}))
    partial.replace(folder / ANSWER_FILE)
