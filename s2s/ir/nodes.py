"""The nodes of the IR.

A function is a block of statements with structured control flow. Variables may be assigned many times. Most passes
want *normal form*, which `optimize.normalize` gives: every operand is an atom, and a variable is either a *value*,
assigned once and used only below that in its own block, or a *cell*, which carries a value out of a branch or round a
loop and appears only in plain copies.
"""

from __future__ import annotations

import enum
import weakref
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from s2s.errors import Error, Span
from s2s.ir.types import Type


@dataclass(frozen=True, eq=False, slots=True)
class Var:
    """A variable, known by identity. The name is a hint, and a temporary's is none of the user's."""

    name: str
    type: Type
    temporary: bool = False

    def fresh(self) -> Var:
        return Var(self.name, self.type, self.temporary)


@dataclass(frozen=True, eq=False, slots=True)
class Const:
    """Anything known while compiling: a number, a string, a dtype, a module, a function, a global array."""

    value: Any
    type: Type
    name: str = ""

    @property
    def key(self) -> Hashable:
        plain = isinstance(self.value, (int, float, complex, str, np.generic))
        return id(self.type), repr(self.value) if plain else id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Const and self.type is other.type and (self.value is other.value or self.key == other.key)

    def __hash__(self) -> int:
        value = self.value
        return hash(value if type(value) in (int, float) and value == value else self.key)  # a NaN has no one hash


class Form(enum.Enum):
    """How an operation is written in Python."""

    CALL = enum.auto()  # target(*args), or an operator where target is one
    METHOD = enum.auto()  # args[0].target(*args[1:])
    ATTRIBUTE = enum.auto()  # args[0].target
    SUBSCRIPT = enum.auto()  # args[0][...], where target is the pattern of the index
    DISPLAY = enum.auto()  # a tuple, list, set or dict of args; target is its class
    SPECIAL = enum.auto()  # target names an entry of the emitter's table


class _Interned(type):
    """Equal instances are one object, so that the passes compare and hash them by identity."""

    known: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__call__(*args, **kwargs)
        key = tuple([getattr(made, name) for name in made.__match_args__])
        try:
            return _Interned.known.setdefault(key, made)
        except TypeError:  # its target has no hash
            return made


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Op(metaclass=_Interned):
    """An operation, with all that the analyses may assume of it. With no flag set it is a pure function."""

    form: Form
    target: Any
    keywords: tuple[str, ...] = ()  # the names of the last arguments
    reads: bool = False  # reads the memory of its arguments
    writes: bool = False  # may overwrite the memory of its arguments
    view: bool = False  # gives a view of its array arguments; the same operation on their shadows gives its shadow
    aliases: bool = False  # its result and its arguments may come to hold each other, in ways unknown
    external: bool = False  # prints, draws a random number or depends on the thread: runs once, in its place
    raises: bool = False
    refusal: Error | None = None  # what to say if active data reaches it


@dataclass(frozen=True, slots=True)
class Apply:
    op: Op
    args: tuple[Any, ...]  # atoms in normal form, and expressions once they are folded for emission


Atom = Var | Const
Expr = Var | Const | Apply


@dataclass(frozen=True, slots=True)
class Site:
    """Why a statement exists: the user's line, whether it belongs to that line's derivative, and any remark."""

    span: Span | None = None
    derived: bool = False
    note: str = ""
    loose: bool = False  # it may round otherwise than as written: an adjoint, a partial, or the user's `fastmath`
    fastmath: frozenset[str] = frozenset()  # which of "arcp", "contract", "nsz" and "reassoc" the line allows

    @property
    def is_adjoint(self) -> bool:
        """Or a tangent or a partial, but no value of the primal's that is computed again."""
        return self.derived and self.loose


@dataclass(frozen=True, eq=False, slots=True)
class Symbol:
    """The identity of a function within a program."""

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Assign:
    target: Var
    value: Any  # an Expr
    at: Site


@dataclass(frozen=True, eq=False, slots=True)
class Store:
    """`array[index] = value` for one element, or `+=` with `add`."""

    array: Any
    index: tuple[Any, ...]
    value: Any
    at: Site
    add: bool = False
    atomic: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Call:
    """With `chunks`, the first argument is a count, and the function runs on threads once for each number below it."""

    targets: tuple[Var, ...]
    function: Symbol
    args: tuple[Any, ...]
    at: Site
    chunks: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Raise:
    exception: Const
    args: tuple[Any, ...]
    at: Site


class Nest:
    """What holds blocks. It never changes, so what every pass asks about its contents is worked out once."""

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)  # type: ignore[attr-defined]

    @cached_property
    def nested(self) -> Block:
        """The statements within it, at any depth."""
        return tuple(flattened(chain(*self.blocks)))

    @cached_property
    def assigned(self) -> tuple[Var, ...]:
        """The variables that those assign, once for each assignment."""
        return tuple(assigned_in(chain(*self.blocks)))


@dataclass(frozen=True, eq=False)
class If(Nest):
    test: Any
    then: Block
    orelse: Block
    at: Site

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.then, self.orelse


@dataclass(frozen=True, eq=False)
class For(Nest):
    """A loop over `range(start, stop, step)`, or the same numbers `backwards`.

    It ends early if the cell `proceed` is false at the end of the body. The forward and the reverse loop that come
    from one primal loop share its `label`.
    """

    index: Var
    start: Any
    stop: Any
    step: Any
    body: Block
    at: Site
    proceed: Any = None
    parallel: bool = False
    backwards: bool = False
    label: object = None


@dataclass(frozen=True, eq=False)
class While(Nest):
    """Repeats the body while the cell `proceed` is true."""

    proceed: Any
    body: Block
    at: Site


@dataclass(frozen=True, eq=False, slots=True)
class Save:
    """Keeps a value for the matching `Restore`. `differentiate.storage` decides where, and removes both."""

    value: Var
    slot: Symbol
    at: Site


@dataclass(frozen=True, eq=False, slots=True)
class Restore:
    target: Var
    slot: Symbol
    at: Site


@dataclass(frozen=True, eq=False)
class Joint(Nest):
    """A forward sweep together with its reverse sweep: what it saves lives no longer than it does."""

    body: Block
    at: Site


Stmt = Assign | Store | Call | Raise | If | For | While | Save | Restore | Joint
Block = tuple[Stmt, ...]
Loop = For | While


@dataclass(frozen=True, eq=False)
class Function(Nest):
    params: tuple[Var, ...]
    body: Block
    results: tuple[Any, ...]
    at: Site = Site()
    overlaps: tuple[frozenset[Var], ...] | None = None  # the parameters that may share memory; None for any
    boundscheck: bool = False
    native: Apply | None = None  # for an array function: NumPy's own, on `params`, to call where nothing is active
    doc: str = ""
    rule: Any = None  # for a call with a custom rule: the `frontend.custom_rules.Derivatives` that stand for its own

    def with_body(self, body: Iterable[Stmt]) -> Function:
        """The function itself where nothing has changed, so that what is known of it is kept."""
        body = tuple(body)
        return self if body == self.body else replace(self, body=body)


Program = Mapping[Symbol, Function]


def flattened(block: Iterable[Stmt]) -> list[Stmt]:
    found: list[Stmt] = []
    for statement in block:
        found.append(statement)
        if type(statement) is not Assign and isinstance(statement, Nest):
            found += statement.nested
    return found


def assigned_in(block: Iterable[Stmt]) -> list[Var]:
    found: list[Var] = []
    for statement in block:
        if type(statement) is Assign:
            found.append(statement.target)
        else:
            found += targets(statement)
            if isinstance(statement, Nest):
                found += statement.assigned
    return found


def targets(statement: Stmt) -> tuple[Var, ...]:
    """The variables that the statement itself assigns."""
    if type(statement) is Assign or type(statement) is Restore:
        return (statement.target,)
    if type(statement) is Call:
        return statement.targets
    return (statement.index,) if type(statement) is For else ()
