"""What this machine has to offer. Only the standard library, because supervisors import it."""

import os
import platform
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves empty: the limit, the use, and what could be reclaimed.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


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
    limits = cgroup_room_bytes(Path("/proc/self/cgroup").read_text(), _CGROUPS)
    return min([kibibytes * 1024, *limits])


def cgroup_room_bytes(membership: str, root: Path) -> Iterator[int]:
    """The room under each memory limit, from the process's own cgroup up to the root."""
    for line in membership.splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, use_file, reclaimable = _CGROUP_FILES[controller]
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / controller / group
            try:
                limit = int((folder / limit_file).read_text())
                used = int((folder / use_file).read_text())
                cache = int(_fields(folder / "memory.stat", " ")[reclaimable])
            except (OSError, ValueError, KeyError):
                continue  # Not visible from this container, or its limit is "max".
            yield max(0, limit - used + cache)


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
