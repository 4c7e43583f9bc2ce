"""Checks the invariants of the IR, so that a fault in a pass is an error and not a wrong number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Block, Call, For, Function, If, Program, Raise, Stmt, Store, Var, While
from s2s.ir.printer import show
from s2s.ir.types import BOOL, is_array, is_integer
from s2s.ir.walk import blocks, reads, targets, variables


class InvalidIR(AssertionError):
    """A pass broke an invariant. This is a fault of s2s, never of the user's program."""


def verify(program: Program) -> None:
    for symbol, function in program.items():
        try:
            _verify_function(function, program)
        except InvalidIR as error:
            raise InvalidIR(f"{error}, in\n{show(function, symbol.name)}") from None


def _require(holds: bool, fault: str, *details: object) -> None:
    if not holds:
        raise InvalidIR(fault.format(*details))


def _verify_function(function: Function, program: Program) -> None:
    known = set(function.params)
    assigned = _verify_block(function.body, known, program)
    if assigned is not None:
        for var in variables(function.results):
            _require(var in known or var in assigned, "the result {!r} is not assigned", var.name)


def _verify_block(block: Block, known: set[Var], program: Program) -> set[Var] | None:
    """The variables that the block newly assigns on every path; None if no path leaves it."""
    added: set[Var] = set()
    leaves = True
    for statement in block:
        for var in reads(statement):
            if var not in known:
                late = isinstance(statement, For) and var is statement.proceed
                _require(late or not leaves, "{!r} is read before it is assigned", var.name)
        if type(statement) is Assign:
            _check_assignment(statement.target, statement.value)
            if statement.target not in known:
                known.add(statement.target)
                added.add(statement.target)
            continue
        _check_types(statement, program)
        new = set(targets(statement)) - known
        known.update(new)
        inner = [_verify_block(nested, known, program) for nested in blocks(statement)]
        if isinstance(statement, For):
            known.difference_update(new)
            continue
        if inner and not isinstance(statement, While):
            paths = [path for path in inner if path is not None]
            new = set.intersection(*paths) if paths else set()
            leaves = leaves and bool(paths)
            known.update(new)
        added |= new
        leaves = leaves and not isinstance(statement, Raise)
    known.difference_update(added)
    return added if leaves else None


def _check_assignment(target: Var, value: Any) -> None:
    if type(value) is not Apply:
        _require(
            target.type is value.type or target.type == value.type, "a copy from {} to {}", value.type, target.type
        )
    elif value.op is ops.LOAD:
        _check_element(value.args[0], value.args[1:])


def _check_types(statement: Stmt, program: Program) -> None:
    match statement:
        case Store(array, index):
            _check_element(array, index)
            _require(array.type.mutable, "a store into the read-only {!r}", array.name)
        case Call(results, symbol, args):
            callee = program[symbol]
            for given, wanted in ((args, callee.params), (results, callee.results)):
                kinds = [[atom.type for atom in atoms] for atoms in (given, wanted)]
                _require(kinds[0] == kinds[1], "a call of {} with {} for {}", symbol.name, *kinds)
        case If(test):
            _require(test.type == BOOL, "a test of type {}", test.type)


def _check_element(array: Any, index: Sequence[Any]) -> None:
    _require(is_array(array.type) and len(index) == array.type.ndim, "an index that is not one element")
    _require(all(is_integer(atom.type) for atom in index), "an index that is no integer")
