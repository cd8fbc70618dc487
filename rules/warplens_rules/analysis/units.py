"""The translation units that an analysis reads, and the links between them."""

from __future__ import annotations

from typing import Any

from warplens_rules.interpret.constants import new_world
from warplens_rules.library import dispatch
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.types import BOOL, FLOAT, INT, StructType
from warplens_rules.model.workspace import Workspace
from warplens_rules.modes.sampler import Sampler
from warplens_rules.ptx.inline import run_assembly
from warplens_rules.semantics.entities import Instance, Overloads, Pack, Template
from warplens_rules.semantics.lookup import home_of, lookup
from warplens_rules.semantics.overloads import choose
from warplens_rules.semantics.ranking import Argument
from warplens_rules.semantics.resolve import (
    apply_arguments,
    complete_arguments,
    flattened,
    resolve_arguments,
    settle,
)
from warplens_rules.semantics.signatures import expanded_parameters, parameter_type
from warplens_rules.semantics.translation import translate
from warplens_rules.semantics.world import Scope, World
from warplens_rules.syntax.text import words
from warplens_rules.values.value import RVALUE, Value

_GUESSED_SIZE = 32
_OF_INTEGERS = ("%", "<<", ">>", "&", "|", "^")


class Units:
    def __init__(self, workspace: Workspace, program: Program) -> None:
        self.workspace = workspace
        self.programs = [program]
        # How often a body was asked for that only another unit could have, whether or not one had.
        self.links_sought = 0
        self._worlds: dict[tuple[int, bool], World] = {}
        self._on_device: dict[tuple[ir.Function, Scope], Instance] = {}
        self._definitions: dict[ir.Function, tuple[Program, ir.Function] | None] = {}

    def world(self, program: Program, device: bool) -> World:
        known = next((other for other in self.programs if other.root == program.root), None)
        if known is None:
            self.programs.append(known := program)
        key = (id(known), device)
        if key not in self._worlds:
            self._worlds[key] = new_world(known, device, dispatch, run_assembly)
        return self._worlds[key]

    def owner(self, node: ir.Node | ir.Place) -> Program | None:
        return next((program for program in self.programs if program.owns(node)), None)

    def _defined_elsewhere(self, function: ir.Function, program: Program) -> Program | None:
        if function not in self._definitions:
            self._definitions[function] = self.workspace.definition(program, function)
        found = self._definitions[function]
        return found and found[0]

    def on_device(self, kernel: Instance) -> Instance:
        self.links_sought += kernel.function.lower_body is None
        key = (kernel.function, kernel.scope)
        if key not in self._on_device:
            program = kernel.scope.world.program
            if kernel.function.lower_body is None:
                program = self._defined_elsewhere(kernel.function, program) or program
            self._on_device[key] = _counterpart(kernel, self.world(program, True)) or kernel
        return self._on_device[key]

    def current(self, kernel: Instance, program: Program) -> Instance:
        """A kernel from an earlier version of the unit, as it is now."""
        key = (kernel.function, kernel.scope)
        if key not in self._on_device:
            self._on_device[key] = _counterpart(kernel, self.world(program, True)) or kernel
        return self._on_device[key]

    def definition(self, prototype: Instance) -> Instance | None:
        if prototype.scope.enclosing_struct():
            return None
        self.links_sought += 1
        program = self._defined_elsewhere(prototype.function, prototype.scope.world.program)
        found = program and _counterpart(prototype, self.world(program, False))
        return found if found and found.function.lower_body else None


def _counterpart(instance: Instance, world: World) -> Instance | None:
    function = instance.function
    scope = world.scope(home_of(function, instance.scope.world))
    declared = world.declarations(function.name)
    found = [d for d in declared if isinstance(d, ir.Function) and home_of(d, world) == scope.namespace]
    same_text = [d for d in found if d.at.chunk is function.at.chunk and d.lower_body and d.template != ()]
    arguments = tuple(translate(argument, scope) for argument in instance.arguments)
    wanted = (parameter_type(*each) for each in expanded_parameters(function, instance.scope))
    types = [
        Argument(translate(each.type, scope), each.cv if each.reference == "&" else RVALUE) for each in wanted
    ]
    for candidates in (same_text, found):
        chosen = choose(Overloads(tuple(candidates), scope, arguments or None), types) if candidates else None
        if chosen is not None:
            return chosen[0]
    return None


def instance_of(
    function: ir.Function, world: World, sampler: Sampler, given: tuple[Any, ...] = ()
) -> tuple[Instance, bool]:
    """A function with no call in sight, and whether any of its template arguments had to be guessed."""
    scope, guessed = _home(function, world, sampler)
    if not function.template:
        return Instance(function, scope), guessed
    given = given or _explicit_instantiation(function, scope)
    bindings, guessed_own = _guess(function, given, scope, sampler)
    return Instance(function, scope.child(bindings), flattened(bindings)), guessed or guessed_own


def _home(function: ir.Function, world: World, sampler: Sampler) -> tuple[Scope, bool]:
    path = home_of(function, world)
    length = next(n for n in range(len(path), -1, -1) if path[:n] in world.namespaces)
    scope, guessed = world.scope(path[:length]), False
    for name in path[length:]:
        owner = settle(lookup(scope, name, qualifier=True))
        if isinstance(owner, Template):
            bindings, guessed_own = _guess(owner.declarations[0], (), owner.owner, sampler)
            owner, guessed = apply_arguments(owner, flattened(bindings)), guessed or guessed_own
        if not isinstance(owner, StructType) or not owner.scope:
            break
        scope = owner.scope
    return scope, guessed


def _explicit_instantiation(function: ir.Function, scope: Scope) -> tuple[Any, ...]:
    for other in scope.world.declarations(function.name):
        if isinstance(other, ir.Function) and other.template is None and other.specialises:
            return resolve_arguments(other.specialises, scope)
    return ()


def _guess(
    template: ir.Declaration, given: tuple[Any, ...], scope: Scope, sampler: Sampler
) -> tuple[dict[str, Any], bool]:
    bound: dict[str, Any] = {}
    parameters, guessed = template.template or (), False
    for index, parameter in enumerate(parameters):
        name = parameter.name or f"#{index}"
        if parameter.pack:
            bound[name] = Pack(given[index:])
        elif index < len(given):
            bound[name] = given[index]
        elif parameter.default is None and parameter.type is None:
            bound[name] = INT if _serves_as_integer(name, template) else FLOAT
        elif parameter.default is None and parameter.type is not None:
            is_flag = parameter.type.text.endswith("bool")
            guessed = guessed or not is_flag
            bound[name] = Value(BOOL, 0) if is_flag else sampler.fresh(name, INT, _GUESSED_SIZE)
    return complete_arguments(parameters, bound, scope) or bound, guessed


def _serves_as_integer(parameter: str, template: ir.Declaration) -> bool:
    """Whether the template takes a value of that type for an index, a count of rounds or a set of bits."""
    nodes = template.walk()
    variables = {
        node.name
        for node in nodes
        if isinstance(node, ir.Variable) and parameter in words(node.type.text.partition("<")[0])
    }

    def has_type(value: ir.Node | None) -> bool:
        match value:
            case ir.Name():
                return value.identifier in variables
            case ir.Index():
                return has_type(value.base)
            case ir.Binary(operator="+" | "-" | "*" | "/"):
                return has_type(value.left) or has_type(value.right)
        return False

    def asks_for_one(node: ir.Node) -> bool:
        match node:
            case ir.Index():
                return has_type(node.index)
            case ir.Binary() if node.operator in _OF_INTEGERS:
                return has_type(node.left)
            case ir.Loop(condition=ir.Binary() as test, step=ir.Step()):
                return has_type(test.right)
        return False

    return any(map(asks_for_one, nodes))
