"""Joins the sources of several modules into one, renaming the globals that would clash.

    from s2s.runtime import scale                        def _scale(d, p): ...
    def loss_chunk(...): scale(...)   (twice)     =>     def _loss_chunk(...): _scale(...)
                                                         def _loss_chunk_2(...): _scale(...)

A helper of s2s that may not be imported is copied in, with what it needs in turn, and no more.
"""

from __future__ import annotations

import ast
import builtins
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from s2s.emit.syntax import unused
from s2s.tools.stored import embedding
from s2s.tools.stored.units import Imported, Mention, Unit

Global = Imported | tuple[Unit, str]


class Linker:
    def __init__(self, sources: Mapping[str, str], standalone: bool) -> None:
        """The sources may import from each other by their keys."""
        self.own = {name: Unit(text) for name, text in sources.items()}
        self.units, self.standalone = dict(self.own), standalone
        self.needed: set[ast.stmt] = set()
        self.links: dict[tuple[Unit, Mention], tuple[Global, int]] = {}  # with the column where the mention ends
        self.reached: set[Global] = set()
        for unit in self.own.values():
            for statement in unit.mentions:
                self._need(unit, statement)
        while more := [pair for pair in self._registrations() if pair[1] not in self.needed]:
            for unit, statement in more:
                self._need(unit, statement)

    def sections(self, public: Collection[str]) -> tuple[str, dict[str, str], str]:
        """The imports, each of the given sources, and what is copied from s2s. Only `public` names stay public."""
        names = self._names(public)
        copied = [self._text(unit, names) for unit in self._in_import_order()]
        own = {name: self._text(unit, names) for name, unit in self.own.items()}
        imports = {key: name for key, name in names.items() if isinstance(key, Imported)}
        return _import_lines(imports), own, "\n\n\n".join(filter(None, copied))

    def _unit(self, module: str) -> Unit | None:
        if module not in self.units and embedding.is_ours(module):
            self.units[module] = Unit(embedding.source_of(module))
        return self.units.get(module)

    def _resolve(self, unit: Unit, name: str) -> Global | None:
        if name in unit.definitions:
            return unit, name
        found = unit.imports.get(name)
        return self._member(found.module, found.member) if found and found.member else found

    def _member(self, module: str, member: str) -> Global | None:
        if embedding.is_ours(module) and (found := embedding.import_for(module, member, self.standalone)):
            return found
        unit = self._unit(module)
        return (
            Imported(module, member) if unit is None else self._resolve(unit, member) or Imported(f"{module}.{member}")
        )

    def _need(self, unit: Unit, statement: ast.stmt) -> None:
        if statement in self.needed:
            return
        self.needed.add(statement)
        for mention in unit.mentions[statement]:
            found, end = self._resolve(unit, mention.name), mention.start + len(mention.name.encode())
            if isinstance(found, Imported) and not found.member and self._unit(found.module) and mention.attribute:
                found, end = self._member(found.module, mention.attribute[0]), mention.attribute[1]
            if found is not None:
                self.links[unit, mention] = found, end
                self.reached.add(found)
            if isinstance(found, tuple):
                for definition in found[0].definitions[found[1]]:
                    self._need(found[0], definition)

    def _registrations(self) -> Iterator[tuple[Unit, ast.stmt]]:
        """Statements that nothing names, but that set up something which is needed, as `@lowers(scale, ...)` does."""
        for unit in [unit for unit in self.units.values() if not self.needed.isdisjoint(unit.mentions)]:
            for statement in unit.mentions:
                if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                    subjects = [d.args[0] for d in statement.decorator_list if isinstance(d, ast.Call) and d.args]
                    if any(self._is_reached(unit, subject) for subject in subjects):
                        yield unit, statement
                elif not isinstance(statement, ast.Assign) or not isinstance(
                    statement.targets[0], (ast.Name, ast.Tuple)
                ):
                    match statement:
                        case ast.Expr(ast.Call(ast.Call(args=[subject, *_]))) if not self._is_reached(unit, subject):
                            continue
                    yield unit, statement

    def _is_reached(self, unit: Unit, subject: ast.expr) -> bool:
        """Something of Numba's or NumPy's counts as reached, since we cannot tell."""
        while isinstance(subject, ast.Attribute):
            subject = subject.value
        found = self._resolve(unit, subject.id) if isinstance(subject, ast.Name) else None
        return not isinstance(found, tuple) or found in self.reached

    def _in_import_order(self) -> list[Unit]:
        seen, ordered = set(self.own.values()), []

        def visit(unit: Unit) -> None:
            for found in unit.imports.values():
                for other in map(self.units.get, (found.module, f"{found.module}.{found.member}")):
                    if other is not None and other not in seen:
                        seen.add(other)
                        visit(other)
                        ordered.append(other)

        for unit in self.own.values():
            visit(unit)
        return ordered

    def _names(self, public: Collection[str]) -> dict[Global, str]:
        users: dict[Global, list[tuple[Unit, str]]] = defaultdict(list)
        for (unit, mention), (found, _) in self.links.items():
            users[found].append((unit, mention.name))
        names: dict[Global, str] = {}
        taken, front = {*vars(builtins), *public}, next(iter(self.own.values()))
        for found in sorted(users, key=lambda found: not isinstance(found, Imported)):
            if isinstance(found, tuple) and found[0] is front and found[1] in public:
                names[found] = found[1]
                continue
            if isinstance(found, tuple):
                wanted = found[1] if found[1].startswith("_") else f"_{found[1]}"
            else:
                wanted = found.member or users[found][0][1]
            shadowed = {name for unit, spelt in users[found] for name in unit.identifiers - {spelt}}
            is_builtin = isinstance(found, Imported) and found.module == "builtins"
            names[found] = wanted if is_builtin else unused(wanted, taken | shadowed)
            taken.add(names[found])
        return names

    def _text(self, unit: Unit, names: Mapping[Global, str]) -> str:
        text, previous = "", None
        for statement in (statement for statement in unit.mentions if statement in self.needed):
            linked = {m: self.links[unit, m] for m in unit.mentions[statement] if (unit, m) in self.links}
            apart = any(isinstance(node, (ast.FunctionDef, ast.ClassDef)) for node in (statement, previous))
            text += "" if previous is None else "\n\n\n" if apart else "\n"
            text += unit.text(statement, {m: (names[found], end) for m, (found, end) in linked.items()})
            previous = statement
        return text


def _import_lines(names: Mapping[Imported, str]) -> str:
    groups: dict[int, list[str]] = defaultdict(list)
    members: dict[str, list[str]] = defaultdict(list)
    for found, name in sorted(names.items()):
        if not found.member:
            bare = name == found.module.partition(".")[0]
            groups[_section(found.module)].append(f"import {found.module}{'' if bare else f' as {name}'}")
        elif found.module != "builtins":
            members[found.module].append(found.member if name == found.member else f"{found.member} as {name}")
    for module, listed in members.items():
        groups[_section(module)].append(f"from {module} import {', '.join(listed)}")
    return "\n\n".join("\n".join(groups[section]) for section in sorted(groups))


def _section(module: str) -> int:
    package = module.partition(".")[0]
    return 0 if package in sys.stdlib_module_names else 1 if package in ("llvmlite", "numba", "numpy", "scipy") else 2
