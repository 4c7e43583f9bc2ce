"""Facts about the machine."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ASSUMED_MEMORY = 8 << 30


def memory_limit(membership: Path = Path("/proc/self/cgroup"), groups: Path = Path("/sys/fs/cgroup")) -> int:
    """The bytes of memory that this process may use: the machine's, or less under a container or a batch system."""
    try:
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, OSError, ValueError):
        limit = _ASSUMED_MEMORY
    for file in _limit_files(membership, groups):
        with suppress(OSError, ValueError):  # absent, or "max"
            limit = min(limit, int(file.read_text()))
    return min(limit, sys.maxsize)


def available_memory(
    process: Path = Path("/proc/self"), groups: Path = Path("/sys/fs/cgroup"), machine: Path = Path("/proc/meminfo")
) -> int:
    """The bytes that this process can still take, before it is refused them or killed."""
    room = [memory_limit(process / "cgroup", groups)]
    with suppress(OSError, ValueError, KeyError):
        room.append(_table(machine)["MemAvailable:"] * 1024)
    for file in _limit_files(process / "cgroup", groups):
        with suppress(OSError, ValueError):
            limit = int(file.read_text())
            if limit < 1 << 60:  # version 1 writes "no limit" as a huge number
                room.append(limit - _charged(file))
    with suppress(ImportError, OSError, ValueError):
        import resource

        pages = (process / "statm").read_text().split()
        for kind, taken in ((resource.RLIMIT_AS, pages[0]), (resource.RLIMIT_DATA, pages[5])):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(limit - int(taken) * mmap.PAGESIZE)
    return max(min(room), 0)


def _charged(limit: Path) -> int:
    """What a control group has in use, without the cached files that the system would drop."""
    usage, prefix = ("memory.current", "") if limit.name == "memory.max" else ("memory.usage_in_bytes", "total_")
    statistics = _table(limit.with_name("memory.stat"))
    cached = sum(statistics.get(f"{prefix}{state}_file", 0) for state in ("active", "inactive"))
    return int(limit.with_name(usage).read_text()) - cached


def _table(file: Path) -> dict[str, int]:
    return {row[0]: int(row[1]) for row in map(str.split, file.read_text().splitlines())}


def _limit_files(membership: Path, groups: Path) -> Iterator[Path]:
    """Where each control group around this process would state its limit, in versions 2 and 1 of the interface."""
    with suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                if not controllers:
                    yield groups / folder / "memory.max"
                elif "memory" in controllers.split(","):
                    yield groups / "memory" / folder / "memory.limit_in_bytes"
