"""Where results came from, and whether two origins may share a folder."""

import json
import os
import subprocess
from collections.abc import Iterable
from importlib import metadata

from pydantic import BaseModel, ConfigDict

from pyteems import __version__
from pyteems._fleet.machine import PACKAGE, Machine
from pyteems._fleet.records import RunResult
from pyteems._formats.text import counted


class Provenance(BaseModel):
    """Where hosts differ, the text fields list each kind."""

    model_config = ConfigDict(frozen=True)

    version: str
    commit: str | None
    code: str
    simd: str
    crypto: str
    cpu: str
    hosts: int
    cores: int
    epc_bytes: int
    cpu_quota: float | None = None  # What cgroups left of the cores, if not all.
    scheduled: bool = False  # The hosts were a job's, so their number follows from the point.
    backend: str | None = None
    cores_shared: bool | None = None
    attestation: str = "skipped"  # The simulated clients trust the keys that the servers report.

    @classmethod
    def of(cls, machines: Iterable[Machine]) -> "Provenance":
        hosts = list(machines)
        kinds = {
            name: " and ".join(sorted({getattr(host, name) for host in hosts}))
            for name in ("code", "simd", "crypto", "cpu")
        }
        cores, usable = sum(host.cores for host in hosts), sum(host.usable_cores for host in hosts)
        return cls(
            version=__version__,
            commit=_commit(),
            hosts=len(hosts),
            cores=cores,
            cpu_quota=usable if usable < cores else None,
            epc_bytes=sum(host.epc_bytes for host in hosts),
            **kinds,  # type: ignore[arg-type]
        )

    @classmethod
    def of_job(cls, nodes: Iterable[Machine]) -> "Provenance":
        return cls.of(nodes).model_copy(update={"scheduled": True})

    def with_run(self, result: RunResult) -> "Provenance":
        update = {"backend": result.backend, "cores_shared": result.cores_shared}
        return self.model_copy(update=update)

    @property
    def hardware(self) -> str:
        hosts = f" in {self.hosts} hosts" if self.hosts > 1 else ""
        quota = f" under a quota of {self.cpu_quota:g} CPUs" if self.cpu_quota else ""
        return f"{counted(self.cores, 'core')} of {self.cpu}{hosts}{quota}"

    def differences(self, now: "Provenance", backends: set[str]) -> list[str]:
        """What sets this saved result apart from those that would be measured now."""
        totals = () if self.scheduled else ("hosts", "cores", "cpu_quota", "epc_bytes")
        differences = [
            f"{name} was {getattr(self, name)} and is now {getattr(now, name)}"
            for name in ("code", "cpu", *totals, "simd", "crypto")
            if getattr(self, name) != getattr(now, name)
        ]
        if self.backend not in backends:
            differences.append(
                f"backend was {self.backend} and is now {', '.join(sorted(backends))}"
            )
        return differences


def _commit() -> str | None:
    """That of a checkout, or the one that pip recorded when it installed from git."""
    try:
        if (PACKAGE.parent / ".git").exists():
            command = ["git", "-C", str(PACKAGE), "rev-parse", "HEAD"]
            # Under a git hook, GIT_DIR names the user's repository.
            env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
            return (
                subprocess.run(command, capture_output=True, env=env).stdout.decode().strip()
                or None
            )
        origin = json.loads(metadata.distribution("pyteems").read_text("direct_url.json") or "{}")
    except (OSError, metadata.PackageNotFoundError):
        return None
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
