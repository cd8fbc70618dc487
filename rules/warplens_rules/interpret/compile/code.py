"""What compiled code is, and what the compiler knows of the names around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import CV, KEYWORD_TYPES
from warplens_rules.semantics.entities import CALLABLE, Pack, Qualified, identity
from warplens_rules.semantics.nesting import Nesting
from warplens_rules.semantics.resolve import resolve_qualified
from warplens_rules.semantics.world import DIRECTIVES, Scope
from warplens_rules.values.value import BY_REFERENCE, BY_RVALUE_REFERENCE, RVALUE, Ref, Value, number

T = TypeVar("T")
# Code gives a `Ref` for an lvalue, unless it was compiled as a value.
Code: TypeAlias = Callable[[Interpreter, Frame], Value]
Effect: TypeAlias = Callable[[Interpreter, Frame], object]
# The local declarations in sight, by name.
Locals: TypeAlias = dict[str, ir.Declaration]


def kept_on(node: ir.Node | ir.Chunk, key: str, make: Callable[[], T]) -> T:
    """Keeps what was compiled from a node on the node, so that it lasts just as long."""
    found: T | None = node.__dict__.get(key)
    if found is None:
        found = node.__dict__[key] = make()
    return found


def nesting_of(body: ir.Node) -> Nesting:
    return kept_on(body, "_nesting", lambda: Nesting(body))


def mentioned(nodes: Iterable[ir.Node], names: Locals) -> list[ir.Declaration]:
    found = {
        names[inner.parts[0].identifier]: None
        for node in nodes
        for inner in node.walk()
        if isinstance(inner, (ir.Name, ir.NamedType)) and inner.parts[0].identifier in names
    }
    return [*found, names[DIRECTIVES]] if DIRECTIVES in names else [*found]


def _binding(m: Interpreter, local: Any) -> Any:
    """A local as a type sees it: just its own type, and its value if that is one number or a function."""
    if isinstance(local, Pack):
        return Pack(tuple(_binding(m, item) for item in local.items))
    if not isinstance(local, Ref):
        return local
    if (
        local.const
        and local.type.is_aggregate
        and isinstance(variable := getattr(local.memory, "node", None), ir.Variable)
        and "constexpr" in variable.specifiers
    ):
        return local
    value = local.memory.slots.get(local.data) if local.memory and local.data.__class__ is int else None
    if value is not None and value.type is not CALLABLE:
        value = Value(local.type, None if local.type.is_aggregate else number(m.known(value)))
    stand_in = Ref(local.type, None)
    stand_in.cv, stand_in.slots = local.cv, None if value is None else {0: value}
    return stand_in


def _key(binding: Any) -> Any:
    if isinstance(binding, Ref) and binding.memory is not None:
        # A `constexpr` array or struct is the same whenever its declaration runs.
        return binding.memory.node, binding.type, binding.data
    if isinstance(binding, Ref):
        return binding.type, binding.cv, binding.slots and identity(binding.slots[0])
    if isinstance(binding, Pack):
        return tuple(map(_key, binding.items))
    return identity(binding) if isinstance(binding, Value) else binding


def compile_scope(needed: list[ir.Declaration]) -> Callable[[Interpreter, Frame], Scope]:
    """Code for the scope in which a type or a name resolves, which holds the locals that it mentions."""

    def with_locals(m: Interpreter, f: Frame) -> Scope:
        bindings = {
            d.name or DIRECTIVES: _binding(m, f.locals[d]) for d in needed if f.locals.get(d) is not None
        }
        key = tuple([(name, _key(binding)) for name, binding in bindings.items()])
        scope: Scope | None = f.scope.cache.get(key)
        if scope is None:
            scope = f.scope.cache[key] = f.scope.child(bindings)
        return scope

    return with_locals if needed else lambda m, f: f.scope


def compile_type(node: ir.TypeExpr, names: Locals) -> Callable[[Interpreter, Frame], Qualified]:
    inner = node.target if isinstance(node, ir.PointerTo) else node
    first = inner.parts[0].identifier if isinstance(inner, ir.NamedType) and not inner.children() else None
    is_plain = first in KEYWORD_TYPES or (
        first is not None and first not in names and DIRECTIVES not in names
    )
    needed = None if is_plain else mentioned([node], names)
    if not needed:
        return lambda m, f: f.scope.cache.get(node) or resolve_qualified(node, f.scope)
    scope = compile_scope(needed)
    return lambda m, f: resolve_qualified(node, scope(m, f))


def is_plainly_scalar(node: ir.TypeExpr) -> bool:
    """Whether its spelling alone shows a number or a pointer to data, and no reference."""
    if isinstance(node, ir.PointerTo):
        return not isinstance(node.target, ir.FunctionOf)
    return isinstance(node, ir.NamedType) and node.parts[0][0] in KEYWORD_TYPES


def is_const(node: ir.TypeExpr) -> bool:
    """Whether the object itself is const, or for a reference the object that it names."""
    while isinstance(node, (ir.ArrayOf, ir.ReferenceTo)):
        node = node.element if isinstance(node, ir.ArrayOf) else node.target
    return getattr(node, "const", False)


def points_to_const(node: ir.TypeExpr) -> bool:
    if isinstance(node, ir.PointerTo):
        return is_const(node.target)
    return isinstance(node, (ir.ArrayOf, ir.ReferenceTo)) and is_const(node)


def cost(node: ir.Node) -> int:
    """Roughly the operations that evaluating a node takes."""
    nodes, count = [node], 0
    for inner in nodes:
        count += isinstance(inner, ir.Expr)
        nodes += inner.children()
    return count // 2 + 1


def declared_as(found: Value, is_name: bool) -> Qualified:
    """What `decltype` says of an expression that gave `found`."""
    if not isinstance(found, Ref):
        return Qualified(found.type)
    if not is_name:
        return Qualified(found.type, found.cv & CV, "&&" if found.cv & RVALUE else "&")
    reference = "&&" if found.cv & BY_RVALUE_REFERENCE else "&" if found.cv & BY_REFERENCE else ""
    return Qualified(found.type, found.cv & CV, reference)
