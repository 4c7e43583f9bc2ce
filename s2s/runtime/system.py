"""Facts about the machine."""

from __future__ import annotations

import functools
import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ASSUMED_MEMORY = 8 << 30


def memory_limit(membership: Path = Path("/proc/self/cgroup"), groups: Path = Path("/sys/fs/cgroup")) -> int:
    """The bytes of memory that this process may use: the machine's, or less under a container or a batch system."""
    limit = _physical_memory()
    for file in _limit_files(membership, groups):
        with suppress(OSError, ValueError):  # absent, or "max"
            limit = min(limit, int(_read(file)))
    return limit


def available_memory(
    process: Path = Path("/proc/self"), groups: Path = Path("/sys/fs/cgroup"), machine: Path = Path("/proc/meminfo")
) -> int:
    """The bytes that this process can still take, before it is refused them or killed. It is asked often."""
    room = [_physical_memory()]
    with suppress(OSError, ValueError):
        room.append(_entry(_read(machine), b"MemAvailable:") * 1024)
    for file in _present_limits(process, groups):
        with suppress(OSError, ValueError):
            limit = int(_read(file))
            room.append(limit)
            if limit < 1 << 60:  # version 1 writes "no limit" as a huge number
                room.append(limit - _charged(file))
    with suppress(ImportError, OSError, ValueError):
        import resource

        for kind, column in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room.append(limit - int(_read(process / "statm").split()[column]) * mmap.PAGESIZE)
    return max(min(room), 0)


def _physical_memory() -> int:
    try:
        return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), sys.maxsize)
    except (AttributeError, OSError, ValueError):
        return min(_ASSUMED_MEMORY, sys.maxsize)


def _charged(limit: str) -> int:
    """What a control group has in use, without the cached files that the system would drop."""
    folder, name = os.path.split(limit)
    usage, prefix = ("memory.current", b"") if name == "memory.max" else ("memory.usage_in_bytes", b"total_")
    statistics, cached = _read(f"{folder}/memory.stat"), 0
    for state in (b"active_file", b"inactive_file"):
        with suppress(ValueError):
            cached += _entry(statistics, prefix + state)
    return int(_read(f"{folder}/{usage}")) - cached


def _read(file: str | Path) -> bytes:
    descriptor = os.open(file, os.O_RDONLY)
    try:
        return os.read(descriptor, 1 << 14)
    finally:
        os.close(descriptor)


def _entry(table: bytes, name: bytes) -> int:
    """The number after a name that begins a line."""
    return int(table[(b"\n" + table).index(b"\n" + name + b" ") :].split(None, 2)[1])


def _present_limits(process: Path, groups: Path) -> tuple[str, ...]:
    try:
        return _limits_of(_read(f"{process}/cgroup"), process, groups)
    except OSError:
        return ()


@functools.lru_cache(maxsize=4)
def _limits_of(membership: bytes, process: Path, groups: Path) -> tuple[str, ...]:
    """They are looked for again only if the process is moved to another group."""
    return tuple(str(file) for file in _limit_files(process / "cgroup", groups) if os.path.exists(file))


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
