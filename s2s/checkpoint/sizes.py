"""Numbers of bytes, as people write and read them."""

from __future__ import annotations

import math
import numbers
import re
from decimal import Decimal
from typing import Any

from s2s.errors import Error

_PREFIXES = "kMGTP"
_SIZE = re.compile(r"\s*((?:\d[\d_]*\.?\d*|\.\d+)(?:e\+?\d{1,2})?)\s*(?:([kmgtp])(i?))?(?:b|bytes?)?\s*", re.I | re.A)
_FORMS = (
    'Give a number of bytes, or text such as "200MB", "1.5 GB" or "512KiB". The units are B, kB, MB, GB and '
    "TB, in powers of 1000, and KiB, MiB, GiB and TiB, in powers of 1024."
)


def parse_size(memory: Any) -> int | None:
    """The ceiling in bytes. None stands for no ceiling."""
    if memory is None:
        return None
    size = -1
    if isinstance(memory, str) and (found := _SIZE.fullmatch(memory)):
        power = _PREFIXES.lower().index(found[2].lower()) + 1 if found[2] else 0
        size = int(Decimal(found[1].replace("_", "")) * (1024 if found[3] else 1000) ** power)
    elif isinstance(memory, numbers.Real) and not isinstance(memory, bool) and math.isfinite(memory):
        size = math.floor(float(memory))
    if size < 0:
        raise Error(f"memory={memory!r} is not a size", _FORMS)
    return size


def format_size(size: int) -> str:
    """Three figures, rounded up, so that a ceiling written this way is enough."""
    unit = 10 ** max(len(str(size)) - 3, 0)
    rounded = -(-size // unit) * unit
    power = min((len(str(rounded)) - 1) // 3, len(_PREFIXES))
    return f"{rounded / 1000**power:g} {_PREFIXES[power - 1]}B" if power else f"{size} B"
