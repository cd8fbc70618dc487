"""The template arguments that a unit gives a template outside the calls that are followed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.types import OpaqueType
from warplens_rules.model.workspace import Workspace
from warplens_rules.semantics.entities import Overloads, spelling, unqualified
from warplens_rules.semantics.lookup import home_of
from warplens_rules.semantics.overloads import choose
from warplens_rules.semantics.ranking import Argument
from warplens_rules.semantics.resolve import resolve_arguments
from warplens_rules.semantics.signatures import parameter_type
from warplens_rules.semantics.world import Scope, World
from warplens_rules.values.value import RVALUE

_OF_CLASS = re.compile(
    r"(?:extern\s+)?template\s+(?:class|struct)\s+(?:\w+\s+)?[\w:]*?(\w+)\s*(<.*>)\s*;", re.S
)
_MOST_USERS = 4


def parsed(expression: str) -> ir.Expr | None:
    reader = MemoryReader({"snippet.cu": f"auto snippet = {expression};"})
    found = Workspace(reader).program(reader.path("snippet.cu")).declarations("snippet")
    return getattr(found[0], "initial", None) if found else None


def explicit(function: ir.Function, scope: Scope) -> Iterator[tuple[Any, ...]]:
    """Those of `template void f<4>(float *);`, with what its parameters leave to be deduced."""
    world = scope.world
    for other in world.declarations(function.name):
        if not isinstance(other, ir.Function) or other.template is not None or other.specialises is None:
            continue
        around = world.scope(other.at.chunk.scope)
        written = resolve_arguments(other.specialises, around)
        types = (parameter_type(each, around) for each in other.parameters)
        given = [Argument(each.type, each.cv if each.reference == "&" else RVALUE) for each in types]
        chosen = choose(Overloads((function,), scope, written or None), given)
        if chosen or (written and len(given) == len(function.parameters)):
            yield chosen[0].arguments if chosen else written


def explicit_of_class(struct: ir.Declaration, world: World) -> tuple[Any, ...]:
    """Those of the first `template class C<float>;`."""
    key = ("instantiated", struct)
    if key not in world.resolved:
        chunks = (x for x in world.program.chunks(world.device) if x.is_data and struct.name in x.head)
        matches = (_OF_CLASS.match(chunk.head) for chunk in chunks)
        written = next((each[2] for each in matches if each and each[1] == struct.name), None)
        call = parsed(f"instance{written}()") if written else None
        parts = getattr(getattr(call, "callee", None), "parts", None)
        scope = world.scope(home_of(struct, world))
        world.resolved[key] = resolve_arguments(parts[-1].arguments or (), scope) if parts else ()
    found: tuple[Any, ...] = world.resolved[key]
    return found


def named(
    function: ir.Function, world: World, scope_of: Callable[[ir.Function], Scope]
) -> Iterator[tuple[Any, ...]]:
    """Those that other functions write after its name, as far as they are known without running them."""
    users = world.program.functions(world.device, None, function.name)
    for user in [each for each in users if each.name != function.name][:_MOST_USERS]:
        names = (node for node in user.walk() if isinstance(node, ir.Name))
        written = next((x.parts[-1].arguments for x in names if x.identifier == function.name), None)
        arguments = resolve_arguments(written, scope_of(user)) if written else ()
        if arguments and len(arguments) <= len(function.template or ()) and any(map(is_known, arguments)):
            yield tuple(each if is_known(each) else None for each in arguments)


def is_known(argument: Any) -> bool:
    """A local's name resolves to a type or a value that is out of sight."""
    is_blank = getattr(argument, "data", 0) is None or isinstance(unqualified(argument), OpaqueType)
    return not is_blank and spelling(argument) is not None
