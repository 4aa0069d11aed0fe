"""What a Slurm partition offers, and how much of it an experiment needs."""

import math
import re
from dataclasses import dataclass

from pyteems._errors import InputError
from pyteems._fleet.spec import RunSpec, host_bytes
from pyteems._remote.slurm import slurm

# The job's own Python, and Slurm's processes, count towards its memory.
JOB_BYTES = 512 * 2**20
_OUT_OF_SERVICE = ("down", "drain", "drng", "fail", "futr", "inval", "unk")


@dataclass(frozen=True)
class Size:
    nodes: int
    node_bytes: int


@dataclass(frozen=True)
class Partition:
    """A job may get any of its nodes, so the smallest one counts."""

    name: str
    most_nodes: int
    node_cores: int
    node_bytes: int

    @classmethod
    def find(cls, name: str | None) -> "Partition":
        listing = slurm("sinfo", "--all", "--noheader", "--Node", "--format=%P %X %Y %m %s %t")
        rows = [line.split() for line in listing.splitlines() if "CLUSTER:" not in line]
        names = list(dict.fromkeys(row[0].rstrip("*") for row in rows))
        chosen = name or next((row[0][:-1] for row in rows if row[0].endswith("*")), None)
        if chosen not in names:
            missing = f"partition {name!r}" if name else "default partition"
            raise InputError(f"Slurm has no {missing}; give --partition one of {', '.join(names)}")
        rows = [row for row in rows if row[0].rstrip("*") == chosen]
        rows = [row for row in rows if not row[5].startswith(_OUT_OF_SERVICE)]
        if not rows:
            raise InputError(f"no node of partition {chosen} is in service; choose another")
        job_limit = re.search(r"\d+$", rows[0][4])
        return cls(
            chosen,
            most_nodes=min(len(rows), int(job_limit[0])) if job_limit else len(rows),
            node_cores=min(int(row[1]) * int(row[2]) for row in rows),
            node_bytes=min(int(row[3]) for row in rows) * 2**20,
        )

    def size_for(self, spec: RunSpec, nodes: int | None = None) -> Size:
        """Unless told, the fewest nodes that hold the fleet and give each thread a core."""
        params = spec.effective
        most = min(nodes or self.most_nodes, params.servers)
        for count in range(most if nodes else 1, most + 1):
            servers = math.ceil(params.servers / count)
            needed = host_bytes(spec, servers) * 9 // 8 + JOB_BYTES
            enough_cores = servers == 1 or servers * params.threads <= self.node_cores
            if enough_cores and needed <= self.node_bytes:
                break
        return Size(count, min(needed, self.node_bytes))
