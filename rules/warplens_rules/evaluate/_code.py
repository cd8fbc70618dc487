"""What compiled code is, and what the compiler knows of the names around it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from warplens_rules.evaluate._entities import Frame, Pack, Scope, identity
from warplens_rules.evaluate._resolve import resolve_type
from warplens_rules.evaluate._values import Ref, Value, number
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import Type

if TYPE_CHECKING:
    from warplens_rules.evaluate._machine import Machine

T = TypeVar("T")
# Code gives a `Ref` for an lvalue, unless it was compiled as a value.
Code: TypeAlias = Callable[["Machine", Frame], Value]
Effect: TypeAlias = Callable[["Machine", Frame], object]
# The local declarations in sight, by name.
Locals: TypeAlias = dict[str, ir.Declaration]


def kept_on(node: ir.Node, key: str, make: Callable[[], T]) -> T:
    """Keeps what was compiled from a node on the node, so that it lasts just as long."""
    found: T | None = node.__dict__.get(key)
    if found is None:
        found = node.__dict__[key] = make()
    return found


def mentioned(nodes: Iterable[ir.Node], names: Locals) -> list[ir.Declaration]:
    found = {
        names[inner.parts[0].identifier]: None
        for node in nodes
        for inner in node.walk()
        if isinstance(inner, (ir.Name, ir.NamedType)) and inner.parts[0].identifier in names
    }
    return list(found)


def _binding(m: Machine, local: Any) -> Any:
    """A local as a type sees it: just its own type, and its value if that is one number."""
    if isinstance(local, Pack):
        return Pack(tuple(_binding(m, item) for item in local.items))
    if not isinstance(local, Ref):
        return local
    value = local.memory.slots.get(local.data) if local.memory and local.data.__class__ is int else None
    if value is not None and isinstance(value.data, tuple):
        return value
    known = number(m.known(value)) if value else None
    return Value(local.type, known)


def compile_scope(needed: list[ir.Declaration]) -> Callable[[Machine, Frame], Scope]:
    """Code for the scope in which a type or a name resolves, which holds the locals that it mentions."""

    def with_locals(m: Machine, f: Frame) -> Scope:
        bindings = {d.name: _binding(m, f.locals[d]) for d in needed if d in f.locals}
        key = tuple((name, getattr(b, "type", None), identity(b)) for name, b in bindings.items())
        scope: Scope | None = f.scope.cache.get(key)
        if scope is None:
            scope = f.scope.cache[key] = f.scope.child(bindings)
        return scope

    return with_locals if needed else lambda m, f: f.scope


def compile_type(node: ir.TypeExpr, names: Locals) -> Callable[[Machine, Frame], Type]:
    inner = node.target if isinstance(node, ir.PointerTo) else node
    is_plain = (
        isinstance(inner, ir.NamedType) and not inner.children() and inner.parts[0].identifier not in names
    )
    needed = None if is_plain else mentioned([node], names)
    if not needed:
        return lambda m, f: f.scope.cache.get(node) or resolve_type(node, f.scope)
    scope = compile_scope(needed)
    return lambda m, f: resolve_type(node, scope(m, f))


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
