"""Finds the code that must have run before a function: its object's constructor, and what sets its buffers.

A value that such code leaves is relied on only if no other function in the project may change it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from warplens_rules.analysis.following.changes import may_change
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.types import PointerType, StructType, Type, innermost
from warplens_rules.model.workspace import Workspace
from warplens_rules.modes.survey.set_up import Place, SetUp
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.semantics.class_traits import methods
from warplens_rules.semantics.entities import Instance, Overloads, Static
from warplens_rules.semantics.lookup import home_of, lookup, member
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.semantics.world import World
from warplens_rules.syntax.text import words

_SUBSCRIPT = re.compile(r"\[\d+\]")
_MOST_STEPS = 3


class SetUps:
    def __init__(self, workspace: Workspace, world_of: Callable[[Program], World]) -> None:
        self._workspace, self._world_of = workspace, world_of
        self._writers: dict[tuple[Place, str], dict[ir.Function, Program] | None] = {}

    def of(self, root: Instance, traces: Sequence[Trace]) -> SetUp | None:
        """None unless the `traces` launch with a buffer that such code allocates."""
        struct, program = root.scope.enclosing_struct(), root.scope.world.program
        if root.function.result is None or root.function.name == "main":
            return None
        ran = {function for trace in traces for function in trace.executed}
        buffers = (buffer for trace in traces for launch in trace.launches for buffer in launch.buffers)
        steps: dict[ir.Function, Overloads | None] = {}
        for name in dict.fromkeys(each.name for each in buffers if each.node is None):
            place = _place_named(name, root)
            writers = (place and self._writers_of(place, program)) or {}
            later = [each for each in writers if each.result is not None]
            if place and len(later) == 1 and later[0] not in ran:
                if place.owner and not _is_of(later[0], place.owner):
                    # It may be given another object.
                    continue
                steps[later[0]] = self._callable(later[0], writers[later[0]], root)
            elif writers and not later and struct and place and place.owner is struct:
                steps[root.function] = None
        found = [step for step in steps.values() if step]
        if not found and root.function not in steps:
            return None
        first = [each] if struct and (each := _constructor(struct)) else []
        named = frozenset().union(*(words(function.text) for function in ran))

        def lasts(place: Place, setters: Collection[ir.Function]) -> bool:
            writers = self._writers_of(place, program) if place.path[0][0] in named else None
            # A header's function has other nodes in a unit with other macros.
            allowed = {each.qualified_name for each in setters}
            return writers is not None and all(
                x.result is None or x.qualified_name in allowed for x in writers
            )

        return SetUp((*first, *found[:_MOST_STEPS]), lasts)

    def _callable(self, writer: ir.Function, home: Program, root: Instance) -> Overloads | None:
        """Unless it needs another object or template arguments, or calls the root itself."""
        struct = root.scope.enclosing_struct()
        if writer.name == "main" or root.function.name in words(writer.text):
            return None
        if writer.scope == writer.at.chunk.scope:
            world = self._world_of(home)
            return None if writer.template else Overloads((writer,), world.scope(home_of(writer, world)))
        found = member(struct, writer.name) if struct and _is_of(writer, struct) else None
        if not isinstance(found, Overloads):
            return None
        fitting = [
            x for x in found.functions if len(x.parameters) == len(writer.parameters) and not x.template
        ]
        return found._replace(functions=tuple(fitting), others=()) if len(fitting) == 1 else None

    def _writers_of(self, place: Place, program: Program) -> dict[ir.Function, Program] | None:
        """None if too many files name it to tell."""
        key = (place, program.root)
        if key not in self._writers:
            name, owner = place.path[0][0], place.owner.declaration if place.owner else None
            others = (
                []
                if place.is_private
                else self._workspace.units_naming(program, name, owner.name if owner else None)
            )
            self._writers[key] = None if others is None else dict(_writers(place, [program, *others]))
        return self._writers[key]


def _writers(place: Place, programs: list[Program]) -> Iterator[tuple[ir.Function, Program]]:
    holders: list[Type | None] = [None, *(_object_of(type_) for _, type_ in place.path)]
    seen: set[tuple[str, str]] = set()
    for index, (name, type_) in enumerate(place.path):
        holder = holders[index]
        part = place.path[index + 1][0] if index + 1 < len(place.path) else None
        for program in programs:
            for function in program.functions(False, None, name):
                # What an object's own methods change is put down to those who call them.
                is_own = isinstance(holder, StructType) and _is_of(function, holder)
                if is_own or function.name[0] == "~" or not function.runs_on_host:
                    continue
                initialises = (
                    index == 0 and place.owner and function.result is None and _is_of(function, place.owner)
                )
                identity = (function.at.chunk.path, function.text)
                if identity not in seen and (initialises or may_change(function, program, name, type_, part)):
                    seen.add(identity)
                    yield function, program


def _is_of(function: ir.Function, struct: StructType) -> bool:
    own = struct.declaration is not None and function.scope[-1:] == (struct.declaration.name,)
    return own or any(isinstance(base, StructType) and _is_of(function, base) for base, _ in struct.bases)


def _object_of(type_: Type) -> Type:
    type_ = innermost(type_)
    return type_.target if isinstance(type_, PointerType) else type_


def _place_named(buffer: str, root: Instance) -> Place | None:
    """A free pointer is named by the way to it, as in `this.data.forces`."""
    first, *fields = _SUBSCRIPT.sub("", buffer).split(".")
    type_: Type
    found, owner = lookup(root.scope, first), root.scope.enclosing_struct()
    if first == "this" and owner and fields:
        place, type_ = Place(owner, (), is_private=False), owner
    elif isinstance(found, Static) and all(each.name != first for each in root.function.parameters):
        place = Place.of(found.variable, type_ := resolve_type(found.variable.type, found.scope))
    else:
        return None
    for name in fields:
        field = getattr(_object_of(type_), "fields", {}).get(name)
        if field is None:
            return None
        place, type_ = place.inside(name, field.type), field.type
    return place


def _constructor(struct: StructType) -> Overloads | None:
    """The one with the most parameters, which the others tend to lead to."""
    name = struct.declaration.name if struct.declaration else ""
    found = methods(struct, name)
    usable = [
        each
        for each in (found.functions if found else ())
        if not each.template and not any(name in words(x.type.text) for x in each.parameters)
    ]
    return Overloads((max(usable, key=lambda each: len(each.parameters)),), struct.scope) if usable else None
