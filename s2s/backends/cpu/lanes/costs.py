"""Rough times of scalar and of vector code, in halves of a cycle, to choose which loop of a nest gets the lanes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from s2s.backends.cpu.lanes.variation import UNKNOWN_TRIPS, Variation, trips
from s2s.backends.cpu.lanes.widener import whole_exponent
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Const, For, Form, If, Stmt, Store, Var, While
from s2s.ir.types import INT, is_float
from s2s.ir.walk import assignments, reads
from s2s.runtime.vector_operations import has_vector_form
from s2s.runtime.vector_type import LANES

_PRICES = {operator.truediv: 9, np.divide: 9, math.sqrt: 17, np.sqrt: 17, operator.floordiv: 20, operator.mod: 20}
LIBRARY_CALL = 40
_UNEVEN = 1.5  # how much longer the longest of the lanes runs
_ON_TAPE = 12
_FIELDS = 3  # how much quicker `a[i, 0]` is than any other gather: its addresses are evenly spaced, and near
_REGISTERS = 2  # in one vector
_CONVERSION, _TO_INDEX = 8, 4  # for a vector; and for a scalar, with the wraparound that mostly follows
_ADDRESSES, _FINDING = 22, 14  # of a gather's price: what neighbours share, and what that costs where nothing wraps
_IN_A_RUN = 0.7
_ELEMENTARY, _GATHER, _SCATTER, _LANE_SUM, _MISPREDICTION = 50, 36, 44, 10, 4


def scalar_price(statement: Any) -> float:
    applied = ops.applied(statement)
    if applied is None:
        return 0 if isinstance(statement, Assign) else 1 + getattr(statement, "add", False)
    function, kinds = applied.op.target, [arg.type for arg in applied.args]
    if applied.op is ops.CAST and is_float(kinds[0]) and statement.target.type is INT:
        return _TO_INDEX
    if applied.op.form is not Form.CALL or applied.op is ops.NONZERO or whole_exponent(applied, statement.target.type):
        return 1
    cheap = not is_float(statement.target.type) or has_vector_form(function, kinds)
    return _PRICES.get(function, 1 if cheap else LIBRARY_CALL)


def block_price(loop: For | While, block: Block, price: Callable[[Any], float]) -> float:
    """Of the statements that cannot be hoisted out of the loop."""
    changing, total = set(assignments([loop])), 0.0
    for statement in block:
        if isinstance(statement, Assign) and ops.applied(statement) and changing.isdisjoint(reads(statement)):
            changing.discard(statement.target)
        else:
            total += price(statement)
    return total


def branch_price(node: If, loop: For | While, price: Callable[[Any], float]) -> float:
    return _MISPREDICTION + sum(block_price(loop, arm, price) for arm in (node.then, node.orelse)) / 2


class VectorPrices:
    def __init__(
        self, found: Variation, lanes: int, steps: Callable[[Var], Any], inlined: Callable[[Stmt], bool]
    ) -> None:
        """`steps` gives a ramp's step if it is known, and `inlined` says whether a call has a vector form of ours."""
        self.found, self.lanes, self.steps, self.inlined = found, lanes, steps, inlined
        self.first_at: dict[Hashable, Stmt] = {}
        self.parts = lanes // LANES
        self.registers = _REGISTERS * self.parts

    def total(self) -> float:
        found, loop = self.found, self.found.loop
        rows = (getattr(table.stop, "value", UNKNOWN_TRIPS) for table in set(found.tables.values()))
        each = 4 + self._body(loop, loop.body) + sum(rows) * (_GATHER * self.parts + self.registers)
        return math.ceil(trips(loop) / self.lanes) * each + _LANE_SUM * (1 + len(found.sums))

    def _body(self, loop: For | While, block: Block) -> float:
        return block_price(loop, block, lambda statement: self._price(statement, loop))

    def _price(self, statement: Any, loop: For | While) -> float:
        found, applied = self.found, ops.applied(statement)
        if isinstance(statement, (For, While)):
            each = 1 + self._body(statement, statement.body)
            if found.varies(statement):
                each = _UNEVEN * (each + 4 + self.registers * len(found.joins[statement]))
            return trips(statement) * each
        if ops.is_op(applied, *ops.ON_TAPES):
            return _ON_TAPE * self.parts
        if isinstance(statement, If):
            arms = self._body(loop, statement.then) + self._body(loop, statement.orelse)
            return arms + 4 + self.registers * len(found.joins[statement]) if found.varies(statement) else 1 + arms / 2
        if statement in found.tables:
            return self.registers * (1 + isinstance(statement, Store))
        if place := found.scattered(statement):
            return self._scattered(statement, place)
        if isinstance(statement, Store):
            return self._access(statement.array, statement.index, _SCATTER) + self.registers
        if applied is None or not found.varies(statement) or statement.target in found.ramps:
            return scalar_price(statement)
        if applied.op is ops.LOAD:
            return self._access(applied.args[0], applied.args[1:], _GATHER)
        price, kinds = scalar_price(statement), [arg.type for arg in applied.args]
        if self.inlined(statement):
            return _ELEMENTARY * self.parts * len(kinds)
        simple = applied.op in (ops.NONZERO, ops.TRIPS, ops.EMPTY, ops.ZEROS) or whole_exponent(
            applied, statement.target.type
        )
        converts = any(map(is_float, kinds)) != is_float(statement.target.type) and applied.op is ops.CAST
        if converts and INT in (*kinds, statement.target.type):
            return _CONVERSION * self.parts
        native = simple or (applied.op is ops.CAST and not converts) or has_vector_form(applied.op.target, kinds)
        return self.registers * price if native else self.lanes * (price + 1.5)

    def _scattered(self, statement: Stmt, place: Hashable) -> float:
        whole = _SCATTER if isinstance(statement, Store) else _GATHER
        first = self.first_at.setdefault((place, whole), statement) is statement
        moves = (whole - _ADDRESSES) * (_IN_A_RUN if statement in self.found.runs else 1)
        return self.parts * (moves + first * _FINDING)

    def _access(self, array: Var, index: Any, apart: float) -> float:
        moving = [axis for axis, atom in enumerate(index) if atom in self.found.varying]
        if array in self.found.arrays:
            return apart * self.parts if moving else self.registers
        if not moving:
            return _LANE_SUM
        inner = 0 if array.type.layout == "F" else len(index) - 1
        if moving == [inner] and self.steps(index[inner]) == 1:
            return self.registers
        is_field = moving == [inner - 1] and index[inner - 1] in self.found.ramps and isinstance(index[inner], Const)
        return apart * self.parts / (_FIELDS if is_field and trips(self.found.loop) >= self.lanes else 1)
