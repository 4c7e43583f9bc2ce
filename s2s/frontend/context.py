"""The state of lowering one function, and the dispatch on the kind of syntax."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

import gast

from s2s.errors import Error, Span
from s2s.frontend.constants import Assumptions, Namespace
from s2s.frontend.names import Body
from s2s.frontend.values import Lazy, Value
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Atom, Function, Site, Symbol, Var
from s2s.ir.types import Type
from s2s.ir.walk import variables

F = TypeVar("F", bound=Callable[..., Any])

REWRITE = (
    "Rewrite this line with the constructs in docs/language.md, or move it into a function that no active data reaches."
)
_HANDLERS: dict[type, Callable[[Lowerer, Any], Any]] = {}


def lowers(*kinds: type) -> Callable[[F], F]:
    """Register the function that lowers these kinds of syntax."""

    def register(handler: F) -> F:
        _HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Unbound(Error):
    """A name has no value yet. An earlier iteration may give it one, so a first pass over a loop skips the branch."""


class TooDeep(Exception):
    """Calls nest beyond the limit. It is no `Error`, which each caller in turn would hand to Numba to compile."""


class AwaitingRecursion(Exception):
    """The result of a recursive call has no type until a path without it has been lowered."""


class Untyped(Error, AwaitingRecursion):
    """A container is read on a path that comes, in the source, before the use that shows its type."""


class Closed(Exception):
    """Objects of this type must exist as Numba has them, not as bundles, so everything must be lowered again."""

    def __init__(self, kind: Type, refusal: Error) -> None:
        self.kind, self.refusal = kind, refusal


@dataclass(frozen=True)
class Options:
    """How a function is compiled. `checked` is Python's error model: a division by zero raises."""

    checked: bool = True
    parallel: bool = False
    threaded: bool = False  # runs inside a parallel loop, where any `prange` is serial
    boundscheck: bool = False
    fastmath: frozenset[str] = frozenset()  # those of its own flags that s2s makes use of
    lenient: bool = (
        False  # Numba compiles the body of a parallel loop, though not its callees, with NumPy's error model
    )


@dataclass
class Unit:
    """All that is lowered for one derivative."""

    functions: dict[Symbol, Function] = field(default_factory=dict)
    specialisations: dict[Any, Any] = field(default_factory=dict)
    assumptions: Assumptions = field(default_factory=Assumptions)
    dialect: Any = None  # a `frontend.kernels.Dialect`, while a kernel is lowered
    closed: dict[Type, Error] = field(default_factory=dict)  # the types that are no bundles, each with the reason
    depth: int = 0  # of the calls that are being lowered
    returns_bundles: bool = False  # whether the caller of the outermost function can take them


@dataclass
class Frame:
    """One call of a function. An inner function is lowered in place, in a frame whose parent defined it."""

    body: Body
    namespace: Namespace
    file: str | None  # None for our own array functions, whose lines mean nothing to the user
    parent: Frame | None = None
    declared: Mapping[str, Type] = field(default_factory=dict)
    names: dict[str, Value] = field(default_factory=dict)
    consumer: Consumer | None = None  # if this is a generator

    def owner_of(self, name: str) -> Frame | None:
        """The frame in which a name is local. None for a global."""
        return self if name in self.body.local else self.parent and self.parent.owner_of(name)


@dataclass(frozen=True)
class Consumer:
    """The `for` loop that takes a generator's items."""

    loop: Any
    frame: Frame
    options: Options


class Lowerer(Builder):
    def __init__(self, unit: Unit, frame: Frame, options: Options) -> None:
        super().__init__()
        self.unit, self.frame, self.options = unit, frame, options
        self.frames = [frame]
        self.dead = False  # this path has raised
        self.speculating = False
        self.skipped = 0  # branches left out while speculating
        self.roots: dict[Atom, Var] = {}  # the array that each view is known to lie in
        self.allocated: set[Var] = set()
        self.pointers: dict[Any, Atom] = {}  # the array that each address is known to lie in
        self.containers: dict[Any, Any] = {}  # where each list and dict is made, by its value and by its name
        self.refinements: dict[Any, Type] = {}  # by those places, the types that later uses have shown
        self.stand_ins: dict[Var, Value] = {}  # for those that were made without a type. With any, this is a draft.

    def refuse(self, cause: str, remedy: str = REWRITE) -> NoReturn:
        raise Error(cause, remedy, self.at.span)

    def mark(self) -> Callable[[], None]:
        """A function that takes back all that is lowered from now on, for an attempt that is refused midway."""
        statements, count, state = self.statements, len(self.statements), (list(self.frames), self.options, self.at)

        def undo() -> None:
            del statements[count:]
            self.frames, self.options, self.at = state
            self.frame = self.frames[-1]

        return undo

    def lazy(self, node: Any) -> Value:
        """Lower an expression, but leave an elementwise one unstored."""
        handler = _HANDLERS.get(type(node))
        if handler is None:
            self.refuse(f"s2s cannot differentiate a function that uses `{type(node).__name__.lower()}`")
        return handler(self, node)

    def expr(self, node: Any) -> Value:
        return self.stored(self.lazy(node))

    def block(self, statements: Sequence[Any]) -> None:
        for node in statements:
            if self.dead:
                break
            if self.frame.file is not None:
                options, is_loop = self.options, isinstance(node, (gast.For, gast.While))
                threads = options.parallel and not (options.threaded or is_loop)
                span = Span(self.frame.file, node.lineno, threads)
                self.at = Site(span, loose="arcp" in options.fastmath, fastmath=options.fastmath)
            self.lazy(node)

    def new_array(self, op: Any, kind: Type, shape: Sequence[Atom]) -> Var:
        array = self.allocate(op, kind, shape)
        self.roots[array] = array
        self.allocated.add(array)
        return array

    @contextlib.contextmanager
    def elements(self, shape: Sequence[Atom], layout: str = "C") -> Iterator[Sequence[Atom]]:
        """A nest of loops over a shape, in the order of memory."""
        step = -1 if layout == "F" else 1
        with contextlib.ExitStack() as nest:
            axes = list(enumerate(shape))[::step]
            yield [nest.enter_context(self.loop(n, "ijklm"[axis % 5])) for axis, n in axes][::step]

    def stored(self, value: Value) -> Value:
        if not isinstance(value, Lazy):
            return value
        array = self.new_array(ops.EMPTY, value.type, value.shape)
        with self.elements(value.shape, value.layout) as index:
            self.store(array, index, value.element(index, value.shape))
        return array

    def assign(self, target: Var, value: Any) -> Var:
        if self.pointers:
            self.pointers.update((target, self.pointers[var]) for var in variables([value]) if var in self.pointers)
        return super().assign(target, value)

    def apart(self, a: Atom, b: Atom) -> bool:
        """Whether two arrays are known, from this function alone, to share no memory."""
        x, y = self.roots.get(a), self.roots.get(b)
        return x is not None and y is not None and x is not y and (x in self.allocated or y in self.allocated)
