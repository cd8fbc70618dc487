"""The translation units that an analysis reads, and the links between them."""

from __future__ import annotations

from typing import Any

from warplens_rules.analysis.following.instantiations import explicit, explicit_of_class, named
from warplens_rules.interpret.constants import new_world
from warplens_rules.library import dispatch
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.types import BOOL, CONST, FLOAT, INT, UNKNOWN, StructType, Type
from warplens_rules.model.workspace import Workspace
from warplens_rules.modes.sampler import Sampler
from warplens_rules.modes.survey.set_up import SetUp
from warplens_rules.ptx.inline import run_assembly
from warplens_rules.semantics.class_traits import methods
from warplens_rules.semantics.entities import Instance, Overloads, Pack, Template
from warplens_rules.semantics.lookup import home_of, lookup
from warplens_rules.semantics.overloads import choose
from warplens_rules.semantics.ranking import Argument
from warplens_rules.semantics.resolve import (
    apply_arguments,
    complete_arguments,
    flattened,
    resolve_type,
    settle,
)
from warplens_rules.semantics.signatures import expanded_parameters, parameter_type
from warplens_rules.semantics.translation import translate
from warplens_rules.semantics.world import Scope, World
from warplens_rules.syntax.text import words
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.value import RVALUE, Value

_GUESSED_SIZE = 32
_MOST_CALLERS = 3
_OF_INTEGERS = ("%", "<<", ">>", "&", "|", "^")


class Units:
    def __init__(self, workspace: Workspace, program: Program) -> None:
        self.workspace = workspace
        self.is_thorough = False
        # The functions that are evaluated after the code that sets them up.
        self.set_ups: dict[ir.Function, SetUp] = {}
        self.programs = [program]
        # How often a body was asked for that only another unit could have, whether or not one had.
        self.links_sought = 0
        self._worlds: dict[tuple[int, bool], World] = {}
        self._on_device: dict[tuple[ir.Function, Scope], Instance] = {}
        self._linked: dict[tuple[ir.Function, Scope], Instance | None] = {}
        self._definitions: dict[ir.Function, tuple[Program, ir.Function] | None] = {}

    def world(self, program: Program, device: bool) -> World:
        known = next((other for other in self.programs if other.root == program.root), None)
        if known is None:
            self.programs.append(known := program)
        key = (id(known), device)
        if key not in self._worlds:
            self._worlds[key] = new_world(known, device, dispatch, run_assembly)
            self._worlds[key].link = self.definition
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
            self._on_device[key] = _with_types(_counterpart(kernel, self.world(program, True)) or kernel)
        return self._on_device[key]

    def current(self, kernel: Instance, program: Program) -> Instance:
        """A kernel from an earlier version of the unit, as it is now."""
        key = (kernel.function, kernel.scope)
        if key not in self._on_device:
            self._on_device[key] = _counterpart(kernel, self.world(program, True)) or kernel
        return self._on_device[key]

    def definition(self, prototype: Instance) -> Instance | None:
        world, function = prototype.scope.world, prototype.function
        # Device code can't call a template of another unit without an instantiation, which is rare.
        if function.at.chunk in world.modelled or (
            world.device and (function.template or prototype.scope.arguments)
        ):
            return None
        self.links_sought += not world.device
        if (key := (function, prototype.scope)) not in self._linked:
            program = self._defined_elsewhere(function, world.program)
            found = program and _counterpart(prototype, self.world(program, world.device))
            self._linked[key] = found if found and found.function.lower_body else None
        return self._linked[key]

    def pointed_to(self, world: World, parameters: int) -> Instance | None:
        program = world.program
        kernels = [
            x for x in program.kernels if len(x.parameters) == parameters and _is_pointed_to(x, program)
        ]
        declared = world.declarations(kernels[0].name) if len(kernels) == 1 else ()
        own = next((x for x in declared if isinstance(x, ir.Function) and x.lower_body), None)
        instance, guessed = instance_of(own, world, Sampler()) if own else (None, True)
        return None if guessed else instance


def _is_pointed_to(kernel: ir.Function, program: Program) -> bool:
    for chunk in program.chunks():
        if chunk.mentions(kernel.name) and kernel.name not in chunk.names:
            nodes = [node for declaration in chunk.declarations for node in declaration.walk()]
            launched = {node.callee for node in nodes if isinstance(node, ir.KernelCall)}
            if any(
                isinstance(x, ir.Name) and x.identifier == kernel.name and x not in launched for x in nodes
            ):
                return True
    return False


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
    if struct := instance.scope.enclosing_struct():
        own = translate(struct, world.scope())
        overloads = methods(own, function.name) if own is not struct else None
        this = Argument(own, CONST * ("const" in function.specifiers))
        chosen = overloads and choose(overloads._replace(arguments=arguments or None), types, this)
        return chosen[0] if chosen else None
    for candidates in (same_text, found):
        chosen = choose(Overloads(tuple(candidates), scope, arguments or None), types) if candidates else None
        if chosen is not None:
            return chosen[0]
    return None


def instance_of(
    function: ir.Function, world: World, sampler: Sampler, given: tuple[Any, ...] = (), depth: int = 0
) -> tuple[Instance, bool]:
    """A function with no call in sight, and whether any of its template arguments had to be guessed."""
    scope, guessed = _home(function, world, sampler)
    if not function.template:
        return Instance(function, scope), guessed
    given = given or next(explicit(function, scope), ())
    if not given and depth < _MOST_CALLERS:
        uses = named(
            function, world, lambda user: instance_of(user, world, Sampler(), (), depth + 1)[0].scope
        )
        given = next(uses, ())
        # What was guessed for a caller is guessed again here, as an input.
        given = tuple(None if getattr(each, "taint", 0) & SAMPLED else each for each in given)
    bindings, guessed_own = _guess(function, given, scope, sampler)
    return Instance(function, scope.child(bindings), flattened(bindings)), guessed or guessed_own


def _with_types(kernel: Instance) -> Instance:
    """A type that was deduced from what a library gave is guessed, as for a kernel with no launch."""
    parameters = kernel.function.template or ()
    if UNKNOWN not in kernel.arguments or any(each.pack for each in parameters):
        return kernel
    given = tuple(None if each is UNKNOWN else each for each in kernel.arguments)
    found, guessed = instance_of(kernel.function, kernel.scope.world, Sampler(), given)
    return kernel if guessed else found


def is_guessed(instance: Instance) -> bool:
    return any(getattr(argument, "taint", 0) & SAMPLED for argument in instance.arguments)


def _home(function: ir.Function, world: World, sampler: Sampler) -> tuple[Scope, bool]:
    path = home_of(function, world)
    length = next(n for n in range(len(path), -1, -1) if path[:n] in world.namespaces)
    scope, guessed = world.scope(path[:length]), False
    for name in path[length:]:
        owner = settle(lookup(scope, name, qualifier=True))
        if isinstance(owner, Template):
            given = explicit_of_class(owner.declarations[0], world)
            bindings, guessed_own = _guess(owner.declarations[0], given, owner.owner, sampler)
            owner, guessed = apply_arguments(owner, flattened(bindings)), guessed or guessed_own
        if not isinstance(owner, StructType) or not owner.scope:
            break
        scope = owner.scope
    return scope, guessed


def _guess(
    template: ir.Declaration, given: tuple[Any, ...], scope: Scope, sampler: Sampler
) -> tuple[dict[str, Any], bool]:
    bound: dict[str, Any] = {}
    parameters, guessed = template.template or (), False
    for index, parameter in enumerate(parameters):
        name = parameter.name or f"#{index}"
        if parameter.pack:
            bound[name] = Pack(tuple(each or FLOAT for each in given[index:]))
        elif index < len(given) and given[index] is not None:
            bound[name] = given[index]
        elif parameter.default is None and parameter.type is None:
            bound[name] = INT if _serves_as_integer(name, template) else FLOAT
        elif parameter.default is None and parameter.type is not None:
            choice = _one_of_few(resolve_type(parameter.type, scope))
            guessed = guessed or choice is None
            bound[name] = choice or sampler.fresh(name, INT, _GUESSED_SIZE)
    return complete_arguments(parameters, bound, scope) or bound, guessed


def _one_of_few(type_: Type) -> Value | None:
    """Any value of a flag or an enum is one that the code is written for."""
    if enum := getattr(type_, "enum", None):
        first = (
            settle((enum.declaration.enumerators[0], enum.scope)) if enum.declaration.enumerators else None
        )
        return first if isinstance(first, Value) else None
    return Value(BOOL, 0) if type_ is BOOL else None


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
