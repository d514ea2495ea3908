"""The cores and memory that this process may use, within any container's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cores() -> int:
    """Return the number of cores."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *cpu_quotas(Path("/"))])


def memory_bytes() -> int | None:
    """Return the memory, if the system tells."""
    if not hasattr(os, "sysconf"):
        return None
    return min(
        [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *memory_limits(Path("/"))]
    )


def cpu_quotas(root: Path) -> Iterator[int]:
    """Yield the cores allowed by each control group above this process."""
    files = ("cpu.cfs_quota_us", "cpu.cfs_period_us"), ("cpu.max",)
    return (
        math.ceil(quota / period) for quota, period in _limits(root, "cpu", *files) if quota > 0
    )


def memory_limits(root: Path) -> Iterator[int]:
    """Yield the bytes allowed by each."""
    return (
        limit for (limit,) in _limits(root, "memory", ("memory.limit_in_bytes",), ("memory.max",))
    )


def _limits(
    root: Path, controller: str, version_1: tuple[str, ...], version_2: tuple[str, ...]
) -> Iterator[list[int]]:
    """Yield the numbers in these files, for each control group that has them."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # In a container the group's own folder is mounted as the top one.
        for level in (Path(group), *Path(group).parents):
            folder = root / "sys/fs/cgroup" / controllers / level.relative_to("/")
            with suppress(OSError, ValueError):  # No such file, or "max".
                texts = [
                    (folder / n).read_text() for n in (version_1 if controllers else version_2)
                ]
                yield [int(word) for word in " ".join(texts).split()]
