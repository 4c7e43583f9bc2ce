"""Facts about the machine."""

from __future__ import annotations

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
