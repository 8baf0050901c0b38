"""How much memory this machine has, or its container if that has less."""

import functools
from pathlib import Path

import attrs
import psutil

MIB = 2**20
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# What stays free while imports are kept for later: a worker may grow by gigabytes at once.
RESERVED_SHARE, LEAST_RESERVE = 1 / 3, 5120


@attrs.frozen
class Memory:
    """In MiB."""

    total: int
    available: int

    @property
    def spare(self) -> int:
        return self.available - max(int(RESERVED_SHARE * self.total), LEAST_RESERVE)


@attrs.frozen
class _Version:
    """The names that one version of cgroups has."""

    folder: str
    limit: str
    usage: str
    file_cache: tuple[str, ...]  # In memory.stat. It counts as used, and gives way.


_BY_CONTROLLER = {
    "": _Version("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": _Version(
        *("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
        ("total_active_file", "total_inactive_file"),
    ),
}


def memory() -> Memory:
    machine = psutil.virtual_memory()
    total, available = machine.total, machine.available
    for folder, version, limit in _limits(CGROUPS, OWN_CGROUPS, total):
        stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        cache = sum(int(stat.get(name, 0)) for name in version.file_cache)
        used = int((folder / version.usage).read_text()) - cache
        total, available = min(total, limit), min(available, limit - used)
    return Memory(total // MIB, available // MIB)


@functools.cache
def _limits(root: Path, own: Path, below: int) -> list[tuple[Path, _Version, int]]:
    """Those of this process's groups and their ancestors. A container sees its own at the root."""
    found = []
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controller, group = line.split(":", 2)
        if version := _BY_CONTROLLER.get(controller):
            path = Path(group.lstrip("/"))
            files = (root / version.folder / each / version.limit for each in (path, *path.parents))
            said = {file.parent: file.read_text().strip() for file in files if file.exists()}
            found += [(folder, version, int(n)) for folder, n in said.items() if n.isdigit()]
    return [each for each in found if each[2] < below]
