"""Proves that integers are never negative, from every value that their variables are given.

Sums and products are taken not to overflow, unless they look like a hash, which wraps on purpose.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from warplens_rules.checks.changes import built_in_read, changes_of, is_mutable_reference, takes, takes_values
from warplens_rules.checks.tree import called_name, tree_of, typer_of
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES, INT, IntType, Type
from warplens_rules.values.arithmetic import COMPARISONS

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_LARGEST_FACTOR = 1 << 16
_RANKS = ("thread_rank", "meta_group_rank")
_DEEPEST_CALL = 3


class Signs:
    """The facts of one function. `given` says which parameters get values that are never negative."""

    def __init__(
        self,
        analysis: Analysis,
        function: ir.Function,
        given: Mapping[ir.Variable, bool] | None = None,
        depth: int = 0,
    ) -> None:
        self.tree = tree_of(function)
        self.changes = changes_of(self.tree)
        self.typer = typer_of(analysis, function)
        self._analysis = analysis
        self._given = given or {}
        self._depth = depth
        self._helpers: dict[tuple[ir.Function, tuple[bool, ...]], bool] = {}
        # All are assumed natural, and struck out until the rest support each other.
        self._natural = {each for each in self.tree.all(ir.Variable) if self._is_tracked(each)}
        while failing := {
            each for each in self._natural if not all(map(self.is_natural, self.sources(each)))
        }:
            self._natural -= failing

    def _is_tracked(self, variable: ir.Variable) -> bool:
        """Whether every value that it gets is in sight."""
        type_, parent = self.typer.declared(variable), self.tree.parent[variable]
        if not isinstance(type_, IntType) or not isinstance(variable.type, ir.NamedType | ir.ReferenceTo):
            return False
        if variable in self.changes.aliased or "__shared__" in variable.specifiers or type_.size < INT.size:
            return False
        if any(self._may_change(*call) for call in self.changes.calls[variable]):
            return False
        if any(self._multiplies(write, variable) for write in self.changes.writes[variable]):
            return False
        if parent is self.tree.function:
            return self._given.get(variable, False)
        is_local = isinstance(parent, ir.Declare) and isinstance(variable.type, ir.NamedType)
        return is_local and bool(self.sources(variable))

    def callees(self, call: ir.Call) -> list[ir.Function]:
        """The functions that a call by name may mean."""
        named = self.typer.functions(call.callee) if isinstance(call.callee, ir.Name) else ()
        return [each for each in named if takes(each, len(call.arguments))]

    def _may_change(self, call: ir.Call, position: int) -> bool:
        """Whether the callee may take this argument by reference."""
        if functions := self.callees(call):
            taking = (each.parameters[: position + 1][-1:] for each in functions)
            return any(is_mutable_reference(parameter.type) for last in taking for parameter in last)
        return not (isinstance(call.callee, ir.Name) and takes_values(call.callee.identifier))

    def _multiplies(self, write: ir.Node, variable: ir.Variable) -> bool:
        products = (each for each in write.walk() if getattr(each, "operator", "") in ("*", "<<"))
        return any(self.changes.variable.get(each) is variable for one in products for each in _operands(one))

    def sources(self, variable: ir.Variable) -> list[ir.Node]:
        """Its initial value, and the nodes that change it."""
        return [
            *filter(None, [variable.initial]),
            *(variable.arguments or ()),
            *self.changes.writes[variable],
        ]

    def never_negative(self, variable: ir.Variable) -> bool:
        return variable in self._natural

    def is_natural(self, node: ir.Node) -> bool:
        """Whether the value is at least 0 without having wrapped around."""
        match node:
            case ir.Number(value=int(value)):
                return 0 <= value <= INT.highest
            case ir.SizeOf() | ir.Unary(operator="!"):
                return True
            case ir.Name() if variable := self.changes.variable.get(node):
                return variable in self._natural or _is_narrow_unsigned(self.typer.of(node))
            case ir.Name():
                return self._is_natural_constant(node)
            case ir.Binary(operator=",", right=inner) | ir.Unary(operator="+", operand=inner):
                return self.is_natural(inner)
            case (
                ir.Assign(operator="", value=inner) | ir.Step(by=1, target=inner) | ir.Braces(items=(inner,))
            ):
                return self.is_natural(inner)
            case ir.Binary(operator=symbol, left=left, right=right):
                return self._is_natural_result(symbol, left, right)
            case ir.Assign(operator=symbol, target=left, value=right):
                return self._is_natural_result(symbol, left, right)
            case ir.Conditional(then=then, otherwise=otherwise):
                return self.is_natural(then) and self.is_natural(otherwise)
            case ir.Cast(type=written, operand=operand):
                return self._is_natural_as(self.typer.resolve(written), operand)
            case ir.Call():
                return self._is_natural_call(node)
            case ir.Member() | ir.Index() | ir.Unary(operator="*"):
                return bool(built_in_read(node, self.changes)) or _is_narrow_unsigned(self.typer.of(node))
        return False

    def _is_natural_as(self, type_: Type, value: ir.Expr) -> bool:
        wide = isinstance(type_, IntType) and type_.size >= INT.size
        return _is_narrow_unsigned(type_) or (wide and self.is_natural(value))

    def _is_natural_result(self, symbol: str, left: ir.Expr, right: ir.Expr) -> bool:
        match symbol:
            case "*" if self._factor(left) * self._factor(right) > _LARGEST_FACTOR:
                return False
            case "+" | "*" | "/" | "|" | "^":
                return self.is_natural(left) and self.is_natural(right)
            case "&":
                return self.is_natural(left) or self.is_natural(right)
            case "%":
                return self.is_natural(left) or (_is_unsigned(self.typer.of(left)) and self.is_natural(right))
            case ">>":
                return self.is_natural(left)
            case "<<":
                # Shifting into the sign bit is no overflow.
                return (
                    self.is_natural(left)
                    and isinstance(right, ir.Number)
                    and right.value < _LARGEST_FACTOR.bit_length()
                )
            case "-":
                return self._is_natural_difference(left, right)
        return symbol in COMPARISONS or symbol in ("&&", "||")

    def _factor(self, node: ir.Expr) -> int | float:
        """The product of the constants in a product."""
        if isinstance(node, ir.Binary) and node.operator == "*":
            return self._factor(node.left) * self._factor(node.right)
        return (isinstance(node, ir.Name | ir.Number) and self.typer.value(node)) or 1

    def _is_natural_difference(self, left: ir.Expr, right: ir.Expr) -> bool:
        if isinstance(left, ir.Number) and isinstance(right, ir.Number):
            return self.is_natural(left) and self.is_natural(right) and left.value >= right.value
        read = built_in_read(left, self.changes)
        return bool(read and read[0].endswith("Dim") and isinstance(right, ir.Number) and right.value == 1)

    def _is_natural_constant(self, name: ir.Name) -> bool:
        if name.text in self.typer.template_parameters:
            return _is_unsigned(self.typer.of(name))
        value = self.typer.value(name)
        return isinstance(value, int) and 0 <= value <= INT.highest

    def _is_natural_call(self, call: ir.Call) -> bool:
        name, arguments = called_name(call), call.arguments
        if self.typer.meanings(call.callee):
            return self._is_natural_helper(call)
        if not isinstance(call.callee, ir.Name):
            return name in _RANKS
        if name in BUILT_IN_TYPES and len(arguments) == 1:
            return self._is_natural_as(BUILT_IN_TYPES[name], arguments[0])
        if name == "max" and all(is_signed(self.typer.of(each)) for each in arguments):
            return any(map(self.is_natural, arguments))
        return name in ("min", "max", "__mul24", "__umul24") and all(map(self.is_natural, arguments))

    def _is_natural_helper(self, call: ir.Call) -> bool:
        helpers = [each for each in self.callees(call) if each.lower_body]
        if len(helpers) != 1 or self._depth == _DEEPEST_CALL:
            return False
        (helper,) = helpers
        if len(helper.parameters) != len(call.arguments) or not helper.body or helper.body.damaged:
            return False
        key = helper, tuple(map(self.is_natural, call.arguments))
        if key not in self._helpers:
            inside = Signs(
                self._analysis, helper, dict(zip(helper.parameters, key[1], strict=True)), self._depth + 1
            )
            type_, results = self.typer.declared(helper), [each.value for each in inside.tree.all(ir.Return)]
            self._helpers[key] = bool(results) and all(
                each and inside._is_natural_as(type_, each) for each in results
            )
        return self._helpers[key]

    @cached_property
    def indices(self) -> list[ir.Variable]:
        """The variables that are never negative and come from the thread's position, in source order."""
        found: set[ir.Variable] = set()
        inputs = {
            variable: [each for source in self.sources(variable) for each in _operands(source)]
            for variable in self._natural
        }
        while more := {
            variable
            for variable, nodes in inputs.items()
            if variable not in found
            and any(self.changes.variable.get(each) in found or self._is_position(each) for each in nodes)
        }:
            found |= more
        return [each for each in self.tree.all(ir.Variable) if each in found]

    def _is_position(self, node: ir.Node) -> bool:
        if isinstance(node, ir.Call):
            mentioned = (each.at.chunk.identifiers for each in self.callees(node))
            return called_name(node) in _RANKS or any({"threadIdx", "blockIdx"} & each for each in mentioned)
        read = built_in_read(node, self.changes)
        return bool(read and read[0].endswith("Idx"))


def _operands(source: ir.Node) -> list[ir.Node]:
    """What a value is computed from, leaving out the subscripts of what it loads."""
    below = () if isinstance(source, ir.Index) else source.children()
    return [source, *(each for child in below for each in _operands(child))]


def is_signed(type_: Type) -> bool:
    return isinstance(type_, IntType) and type_.signed


def _is_unsigned(type_: Type) -> bool:
    return isinstance(type_, IntType) and not type_.signed


def _is_narrow_unsigned(type_: Type) -> bool:
    return isinstance(type_, IntType) and not type_.signed and type_.size < INT.size
