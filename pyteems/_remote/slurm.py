"""Runs Slurm's commands."""

import os
import subprocess

from pyteems._errors import InputError, TeemsError

_ANSWER_SECONDS = 120


def slurm(*command: str) -> str:
    """Returns the command's output."""
    # Such variables hold a user's favourite filters, which would hide jobs and nodes.
    own_defaults = f"{command[0].upper()}_"
    env = {key: value for key, value in os.environ.items() if not key.startswith(own_defaults)}
    if cluster := os.environ.get("SBATCH_CLUSTERS"):
        env["SLURM_CLUSTERS"] = cluster  # Look for jobs where sbatch sends them.
    try:
        answer = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=env,
            timeout=_ANSWER_SECONDS,
        )
    except FileNotFoundError:
        raise InputError(
            f"--slurm needs {command[0]}, which is not on the PATH; use a cluster's login node"
        ) from None
    except subprocess.TimeoutExpired:
        cause = f"no answer in {_ANSWER_SECONDS} s"
    else:
        if not answer.returncode:
            return answer.stdout
        cause = (answer.stderr or answer.stdout).strip().rpartition("\n")[2]
    raise TeemsError(f"{command[0]} failed ({cause}); check that the cluster is up")
