"""The IR of a jitted function or of its gradient, kept for each list of argument types, and what is known of it."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from functools import cached_property
from typing import Any

from s2s import numba_internals
from s2s.analysis.effects import Effects, is_repeatable
from s2s.compiler import arguments
from s2s.compiler.frozen import Frozen
from s2s.compiler.gradients import Argnums
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.compiler.recorded import result_of
from s2s.compiler.routines import Routine
from s2s.compiler.second_order import gradient_primal
from s2s.differentiate.statements import has_derivative
from s2s.frontend.values import is_scalar
from s2s.ir.types import holds_floats
from s2s.optimize.simplify import size
from s2s.settings import jit_disabled

_DIRECTIONS, _MOST_DIRECTIONS = 12, 32
_MOST_STATEMENTS = 6000  # of a primal, times the directions


class Lowered:
    """A jitted function for one list of argument types, or its gradient."""

    def __init__(self, dispatcher: Any, primal: Primal, of_gradient: bool = False) -> None:
        """The result of a gradient's `primal` is the pair of the function's value and the gradient."""
        self.dispatcher, self.primal, self.of_gradient = weakref.ref(dispatcher), primal, of_gradient
        self.name = dispatcher.__name__
        self.routine, self.places = Routine(primal), arguments.dynamic_leaves(primal.kinds)
        self.gives_one_number = is_scalar(primal.result)
        kinds = [atom.type for atom in (*primal.function.params, *primal.function.results)]
        self.has_containers = any(holds_floats(kind) and not has_derivative(kind) for kind in kinds)
        self.rehearsed: tuple[Hashable, int] = None, 0  # the shapes of the latest rehearsal, and its result's size
        self.frozen = Frozen(primal)
        self.pushes: dict[Hashable, Any] = {}  # kept here by `push_of`
        self._gradients: dict[Argnums, Lowered] = {}

    @cached_property
    def repeatable(self) -> bool:
        return is_repeatable(self.primal.program)

    @cached_property
    def written(self) -> frozenset[int]:
        return Effects(self.primal.program).behaviour[self.primal.root].writes

    @cached_property
    def widest(self) -> int:
        """The most directions that one sweep can carry, since the code grows with each."""
        return max(2, min(_MOST_DIRECTIONS, _MOST_STATEMENTS // sum(map(size, self.primal.program.values()), 1)))

    @property
    def width(self) -> int:
        """The most directions that pay."""
        return max(2, min(_DIRECTIONS, self.widest // 2))

    def has_rules(self, forward: bool) -> bool:
        """Whether every custom rule on the way has this direction."""
        rules = (getattr(function.rule, "rule", None) for function in self.primal.program.values())
        return all(rule.tangent if forward else rule.forward for rule in rules if rule)

    def protected(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments, with a copy of whatever a call may overwrite."""
        return arguments.with_copies(args, {self.places[k] for k in self.written}) if self.written else args

    def rehearse(self, args: tuple[Any, ...]) -> Any:
        """The result of a call that leaves the arguments as they are."""
        flat = arguments.leaves(self.protected(args))
        return result_of(self.primal.result, iter(enumerate(self.routine(*(flat[k] for k in self.places)))))[0]

    def gradient(self, argnums: Argnums) -> Lowered:
        if argnums not in self._gradients:
            with compiling():
                made = Lowered(self.dispatcher(), gradient_primal(self.primal, argnums, False), True)
            self._gradients[argnums] = made
        return self._gradients[argnums]


_LOWERED: weakref.WeakKeyDictionary[Any, dict[Hashable, Lowered]] = weakref.WeakKeyDictionary()


def lowered(dispatcher: Any, args: tuple[Any, ...]) -> Lowered:
    """`args` has one value for each parameter."""
    try:
        key = numba_internals.fingerprint(args), jit_disabled()
    except (ValueError, TypeError):
        key = arguments.types_of(dispatcher, args), jit_disabled()
    table = _LOWERED.setdefault(dispatcher, {})
    if key not in table or not table[key].primal.assumptions.hold():
        with compiling():
            table[key] = Lowered(dispatcher, lower(dispatcher, arguments.types_of(dispatcher, args), Mode()))
    return table[key]
