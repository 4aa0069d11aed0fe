"""Supervisors that are job steps, one on each node of the current Slurm allocation."""

import ipaddress
import os
import re
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from pyteems._errors import TeemsError
from pyteems._fleet.launcher import SUPERVISOR_ARGUMENTS, Connection, Host
from pyteems._fleet.local import ProcessConnection, search_path
from pyteems._remote.bootstrap import address_towards
from pyteems._remote.slurm import slurm

_ALLOCATION = ("SLURM_JOB_ID", "SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE")
# srun would take these from the job, or from the step that the user's shell runs in.
_INHERITED = re.compile(r"SLURM_(CPU_BIND|CPUS_PER_TASK|TRES_PER_TASK|NTASKS_PER|LABELIO|STD).*")


def in_allocation() -> bool:
    return all(name in os.environ for name in _ALLOCATION)


class AllocationLauncher:
    """The nodes must see this Python and this pyteems at the same paths."""

    def __init__(self) -> None:
        self._job, nodes, cpus = (os.environ[name] for name in _ALLOCATION)
        names = slurm("scontrol", "show", "hostnames", nodes).split()
        addresses = _addresses(names)
        self._hosts = [
            Host(name, addresses[name], cores=count)
            for name, count in zip(names, cpu_counts(cpus), strict=True)
        ]

    @contextmanager
    def launch(self, log_dir: Path) -> Iterator[Sequence[Connection]]:
        with ExitStack() as stack:
            steps = []
            for number, host in enumerate(self._hosts):
                step = _Step(self._job, host, log_dir / f"supervisor-{number}.log")
                steps.append(stack.enter_context(closing(step)))
            yield steps


class _Step(ProcessConnection):
    def __init__(self, job: str, host: Host, log: Path) -> None:
        self._job = job
        env = {key: value for key, value in os.environ.items() if not _INHERITED.match(key)}
        command = [
            *("srun", "--job-name=teems", "--nodes=1", "--ntasks=1", f"--nodelist={host.name}"),
            *(f"--cpus-per-task={host.cores}", "--overlap", "--export=ALL", "--mpi=none"),
            *(sys.executable, *SUPERVISOR_ARGUMENTS),
        ]
        super().__init__(host, command, log, {**env, "PYTHONPATH": search_path()})

    def why_ended(self) -> str:
        ending = super().why_ended()
        if re.search("execve|No module named", self._log.read_text(errors="replace")):
            return (
                f"job {self._job} cannot run {sys.executable} with pyteems there; "
                "install both on a file system that the nodes share"
            )
        return f"in job {self._job}, {ending}"


def cpu_counts(text: str) -> list[int]:
    """Slurm writes 72, 72, 36 as `72(x2),36`."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(count) for count, times in groups for _ in range(int(times or 1))]


def _addresses(nodes: list[str]) -> dict[str, str]:
    listing = slurm("scontrol", "--oneliner", "show", "node", ",".join(nodes))
    configured = dict(re.findall(r"^NodeName=(\S+).*? NodeAddr=(\S+)", listing, re.MULTILINE))
    addresses = {node: _resolve(node, configured.get(node, node)) for node in nodes}
    here = [node for node in nodes if ipaddress.ip_address(addresses[node]).is_loopback]
    if others := [addresses[node] for node in nodes if node not in here]:
        # Debian resolves a machine's own name to 127.0.1.1, where its peers cannot reach it.
        addresses.update({node: address_towards(others[0]) or addresses[node] for node in here})
    return addresses


def _resolve(node: str, name: str) -> str:
    try:
        return str(socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)[0][4][0])
    except OSError as error:
        raise TeemsError(
            f"cannot find the address of {node} ({error.strerror}); "
            "start teems on one of the job's nodes, for example with sbatch"
        ) from None
