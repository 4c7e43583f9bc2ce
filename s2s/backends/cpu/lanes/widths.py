"""How many lanes a loop gets.

An inner recurrence waits for its last result, so more lanes round it are free until the registers run out. The
iterations of an innermost loop overlap in the processor anyway, and gain nothing.
"""

from __future__ import annotations

from s2s.backends.cpu.lanes.variation import Variation, trips
from s2s.ir.nodes import For, While
from s2s.runtime.vector_type import LANES

_WIDTHS = {4 * LANES: 120, 2 * LANES: 400}  # each with the most vector statements that it suits
_LARGEST_COPIED = 40
_SHARE = 10  # inner loops with less than a tenth of the statements have too little to wait for


def is_innermost(loop: For) -> bool:
    return not any(isinstance(statement, (For, While)) for statement in loop.nested)


def widths(found: Variation, nested: bool) -> list[int]:
    """The last takes what is left over from whole vectors of the one before, since a `nested` loop may be short."""
    loop = found.loop
    if is_innermost(loop) or found.tapes or found.ragged or found.is_uneven:
        return [LANES]
    if any(map(found.scattered, loop.nested)):  # their addresses fill the registers
        return [LANES]
    size = sum(map(found.varies, loop.nested))
    inner = (s for s in loop.nested if isinstance(s, (For, While)))
    if _SHARE * sum(map(found.varies, {s for nest in inner for s in nest.nested})) < size:
        return [LANES]
    lanes = next((lanes for lanes, most in _WIDTHS.items() if size <= most and lanes <= trips(loop)), LANES)
    if lanes == LANES or not nested:
        return [lanes]
    return [lanes, LANES] if size <= _LARGEST_COPIED and not found.has_scratch else [LANES]
