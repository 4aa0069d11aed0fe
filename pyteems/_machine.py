"""What this machine has to offer. Only the standard library, because supervisors import it."""

import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
# By version: the limit, the use, and what could be reclaimed.
_MEMORY_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    2: ("memory.max", "memory.current", "inactive_file"),
}
_QUOTA_FILES = {1: ("cpu.cfs_quota_us", "cpu.cfs_period_us"), 2: ("cpu.max",)}
# The cgroup is not visible from this container, or its limit is "max".
_NO_LIMIT = (OSError, ValueError, KeyError)


def core_cpus() -> list[int]:
    """One logical CPU of each physical core within the affinity mask."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return list(cores.values())


def physical_cores() -> int:
    """The physical cores within the affinity mask."""
    return len(core_cpus())


def available_memory_bytes() -> int:
    """What new processes can take without swapping or passing a cgroup's limit."""
    kibibytes = int(_fields(Path("/proc/meminfo"), ":")["MemAvailable"].split()[0])
    return min([kibibytes * 1024, *cgroup_room_bytes(_membership(), _CGROUPS)])


def cpu_quota() -> float | None:
    """The CPUs' worth of time that a cgroup allows, if that is less than the physical cores."""
    quota = min(cgroup_quotas(_membership(), _CGROUPS), default=math.inf)
    return quota if quota < physical_cores() else None


def cgroup_room_bytes(membership: str, root: Path) -> Iterator[int]:
    """The room under each memory limit."""
    for version, folder in _cgroups("memory", membership, root):
        limit_file, use_file, reclaimable = _MEMORY_FILES[version]
        with suppress(*_NO_LIMIT):
            limit, used = (int((folder / name).read_text()) for name in (limit_file, use_file))
            yield max(0, limit - used + int(_fields(folder / "memory.stat", " ")[reclaimable]))


def cgroup_quotas(membership: str, root: Path) -> Iterator[float]:
    """Each limit on CPU time, in CPUs."""
    for version, folder in _cgroups("cpu", membership, root):
        with suppress(*_NO_LIMIT):
            text = " ".join((folder / name).read_text() for name in _QUOTA_FILES[version])
            quota, period = map(int, text.split())
            if quota > 0:
                yield quota / period


def _membership() -> str:
    path = Path("/proc/self/cgroup")  # A kernel may be built without cgroups.
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


def _cgroups(controller: str, membership: str, root: Path) -> Iterator[tuple[int, Path]]:
    """The version and folder of each cgroup, from the process's own up to the root."""
    for line in membership.splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                yield (1, root / controller / group) if controllers else (2, root / group)


def cpu_name() -> str:
    """The processor's model, or its architecture where Linux gives no model."""
    return _fields(Path("/proc/cpuinfo"), ":").get("model name", platform.machine())


def format_bytes(count: float) -> str:
    """A size for people, such as 1.5 GiB."""
    if count < 1024:
        return f"{count:.0f} B"
    for unit in ("KiB", "MiB", "GiB"):
        count /= 1024
        if count < 1024:
            return f"{count:.1f} {unit}"
    return f"{count / 1024:.1f} TiB"


def _fields(path: Path, separator: str) -> dict[str, str]:
    pairs = (line.partition(separator) for line in path.read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
