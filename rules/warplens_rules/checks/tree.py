"""Ways around a function's IR: its nodes' ancestors, its variables' uses, and the functions of a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Set
from functools import wraps
from typing import TYPE_CHECKING, TypeVar

from warplens_rules.model import ir
from warplens_rules.semantics.nesting import Nesting
from warplens_rules.semantics.nesting import contains as contains
from warplens_rules.semantics.typer import Typer

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis
    from warplens_rules.syntax.span import Span

_Node = TypeVar("_Node", bound=ir.Node)
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def remembered(compute: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """Keeps the result on its argument, so that both go together. A weak dictionary would not let go of
    an argument that its result refers to."""
    slot = f"{compute.__module__}.{compute.__qualname__}"

    @wraps(compute)
    def lookup(key: _Key) -> _Value:
        stored: dict[str, _Value] = vars(key)
        if slot not in stored:
            stored[slot] = compute(key)
        return stored[slot]

    return lookup


class Tree(Nesting):
    """An index of one function, with its lambdas and local classes."""

    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.function = function

    def ancestors(self, node: ir.Node) -> Iterator[ir.Node]:
        """From the parent outwards."""
        while node in self.parent:
            node = self.parent[node]
            yield node

    def enclosing(self, node: ir.Node, kind: type[_Node]) -> _Node | None:
        return next((each for each in self.ancestors(node) if isinstance(each, kind)), None)

    def owner(self, node: ir.Node) -> ir.Function:
        """The innermost function or lambda that holds the node."""
        return self.enclosing(node, ir.Function) or self.function

    def on_device(self, node: ir.Node) -> bool:
        """Whether the node is in device code. A lambda runs where it stands unless it says otherwise."""
        return any(isinstance(each, ir.Function) and each.runs_on_device for each in self.ancestors(node))

    def variable(self, expression: ir.Node) -> ir.Variable | None:
        """The parameter or local variable that the expression names, if it is such a name."""
        if not isinstance(expression, ir.Name) or len(expression.parts) > 1:
            return None
        found = self.local(expression.parts[0].identifier, expression)
        return found if isinstance(found, ir.Variable) else None

    def uses(self, variable: ir.Variable) -> list[ir.Name]:
        names = self.all(ir.Name)
        return [
            each for each in names if each.identifier == variable.name and self.variable(each) is variable
        ]

    def only_value(self, name: ir.Node) -> ir.Expr | None:
        """The initial value of the local variable that `name` means, if nothing else assigns to it."""
        variable = self.variable(name)
        if not variable or not variable.initial or not isinstance(self.parent[variable], ir.Declare):
            return None
        for use in self.uses(variable):
            user = self.parent[use]
            addressed = isinstance(user, ir.Unary) and user.operator == "&"
            if addressed or getattr(user, "target", None) is use or contains(variable.initial, use):
                return None
        return variable.initial


@remembered
def tree_of(function: ir.Function) -> Tree:
    return Tree(function)


def typer_of(analysis: Analysis, function: ir.Function) -> Typer:
    """In the reading that the function runs in. The rules share it, and so what it has worked out."""
    world = analysis.world(function, function.runs_on_device)
    if (Typer, function) not in world.resolved:
        world.resolved[Typer, function] = Typer(world, tree_of(function))
    found: Typer = world.resolved[Typer, function]
    return found


def called_name(call: ir.Call | ir.KernelCall) -> str:
    """The last identifier of the function or method called; empty for a call through an expression."""
    if isinstance(call.callee, ir.Name):
        return call.callee.identifier
    return call.callee.member.identifier if isinstance(call.callee, ir.Member) else ""


@remembered
def functions_in_file(analysis: Analysis) -> list[ir.Function]:
    """Device functions in the device reading, and the others in the host reading."""
    program = analysis.program
    readings = (
        (each, device) for device in (False, True) for each in program.functions(device, analysis.path)
    )
    return [function for function, device in readings if function.runs_on_device == device]


def functions_around(analysis: Analysis, span: Span) -> list[ir.Function]:
    """Those of the file in which the span starts."""
    return [function for whole, function in _extents(analysis) if whole.start <= span.start < whole.end]


@remembered
def _extents(analysis: Analysis) -> list[tuple[Span, ir.Function]]:
    return [(analysis.span(each), each) for each in functions_in_file(analysis)]


def trees_in_file(analysis: Analysis, wanted: Callable[[ir.Function], object]) -> Iterator[Tree]:
    """The file's undamaged functions that are `wanted`. A look at the text spares the others a parse."""
    for function in functions_in_file(analysis):
        if wanted(function) and function.body and not function.body.damaged:
            yield tree_of(function)


def naming(identifiers: Set[str]) -> Callable[[ir.Function], bool]:
    """A test for the functions that may hold one of the identifiers."""
    return lambda function: not identifiers.isdisjoint(function.at.chunk.identifiers)


def has_device_code(function: ir.Function) -> bool:
    """Its own, or perhaps a lambda's or a local class's."""
    return function.runs_on_device or "_DEVICE" in function.text or "__device__" in function.text
