"""Expands expressions into polynomials and notes the memory that they touch."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from warplens_rules.checks.changes import Changes, Lookups, built_in_read, changes_of, takes_values
from warplens_rules.checks.indexing.polynomial import (
    ZERO,
    Atom,
    Polynomial,
    applied,
    built_in,
    combined,
    conjuncts,
    negated,
    number,
    single,
)
from warplens_rules.checks.indexing.trace import Access, Buffer, Formula, Trace, Value, WarpCall
from warplens_rules.checks.tree import Tree, called_name
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES

_MOST_TERMS = 24
_MOST_ATOMS = 96
_LARGEST = 2000
_ARITHMETIC = ("+", "-", "*", "<<")
_WARP_FUNCTION = re.compile(r"__(shfl|ballot|any|all|match|reduce|activemask|syncwarp)(_\w+)?")


@dataclass
class Frame:
    """One call of the kernel or of a helper."""

    tree: Tree
    variables: dict[ir.Variable, Value] = field(default_factory=dict)
    template: dict[str, Polynomial] = field(default_factory=dict)
    results: list[Value] = field(default_factory=list)

    @cached_property
    def changes(self) -> Changes:
        return changes_of(self.tree)


class ExpressionTracer(ABC):
    def __init__(self, lookups: Lookups, frame: Frame) -> None:
        self.lookups = lookups
        self.frame = frame
        self.trace = Trace()
        self.guards: tuple[Polynomial, ...] = ()
        self.serial = count()

    @abstractmethod
    def enter(self, call: ir.Call, arguments: list[Value]) -> Value | None:
        """The result of a helper, or None if the call is not followed."""

    def unknown(self) -> Value:
        return Value(single(Atom("unknown", str(next(self.serial)))))

    def lose(self, value: Value) -> None:
        if value.buffer:
            self.trace.untracked.add(value.buffer)

    def forget(self, variable: ir.Variable) -> None:
        self.lose(self.frame.variables.get(variable, Value(ZERO)))
        self.frame.variables[variable] = self.unknown()

    def bind(self, variable: ir.Variable, value: Value) -> None:
        self.frame.variables[variable] = value
        if variable in self.frame.changes.aliased:
            self.forget(variable)

    @contextmanager
    def assuming(self, condition: Polynomial) -> Iterator[None]:
        outer = self.guards
        self.guards += conjuncts(condition)
        yield
        self.guards = outer

    def value(self, node: ir.Expr) -> Value:
        value = self._expanded(node)
        polynomial = value.polynomial
        if _is_too_large(polynomial):
            return value._replace(polynomial=self.unknown().polynomial)
        self.trace.values[node] = polynomial
        if self._is_formula(node, value):
            value = self.with_formula(value, Formula(node, polynomial))
            if isinstance(node, ir.Assign) and (variable := self.frame.changes.variable.get(node.target)):
                self.bind(variable, value)
        return value

    def with_formula(self, value: Value, formula: Formula) -> Value:
        self.trace.formulas.append(formula)
        return value._replace(formulas=value.formulas | {formula})

    def _is_formula(self, node: ir.Expr, value: Value) -> bool:
        """Whether it is a whole sum, or a product that is part of none."""
        if not (_is_arithmetic(node) or isinstance(node, ir.Assign)) or not value.polynomial.coordinates:
            return False
        parent = self.frame.tree.parent.get(node)
        if _is_sum(parent) or (_is_arithmetic(parent) and not _is_sum(node)):
            return False
        return all(each.value != value.polynomial for each in value.formulas)

    def _expanded(self, node: ir.Expr) -> Value:
        match node:
            case ir.Name():
                return self._name(node)
            case ir.Binary() if node.operator not in (",", "&&", "||"):
                return _combined(node.operator, self.value(node.left), self.value(node.right))
            case ir.Number(value=int(value)) if abs(value) < 1 << 40:
                return Value(number(value))
            case ir.Number() | ir.SizeOf() | ir.Null():
                return Value(single(Atom("parameter", node.text)))
            case ir.Member():
                return self._member(node)
            case ir.Index() | ir.Unary(operator="*"):
                return self._load(node)
            case ir.Unary(operator="&", operand=operand):
                return self._address(operand)
            case ir.Unary(operator="+" | "-" | "!" as symbol, operand=operand):
                inner = self.value(operand)
                if symbol == "!":
                    return Value(negated(inner.polynomial))
                return inner._replace(polynomial=combined(symbol, ZERO, inner.polynomial))
            case ir.Binary(operator=",", left=left, right=right):
                self.value(left)
                return self.value(right)
            case ir.Binary(operator="&&" | "||" as symbol, left=left, right=right):
                first = self.value(left).polynomial
                second = self._value_if(first if symbol == "&&" else negated(first), right)
                return Value(applied(symbol, first, second.polynomial))
            case ir.Conditional(condition=condition, then=then, otherwise=otherwise):
                test = self.value(condition).polynomial
                return self.chosen(test, self._value_if(test, then), self._value_if(negated(test), otherwise))
            case ir.Assign(operator=symbol, target=target, value=value):
                return self._store(target, symbol, self.value(value))
            case ir.Step(target=target, by=by, prefix=prefix):
                after = self._store(target, "+", Value(number(by)))
                return after if prefix else after._replace(polynomial=after.polynomial - number(by))
            case ir.Cast(type=type_, operand=operand):
                return self._cast(type_, self.value(operand))
            case ir.Call():
                return self._call(node)
            case ir.Braces(items=(item,), type=None):
                return self.value(item)
        self.skip(node)
        return self.unknown()

    def skip(self, node: ir.Node) -> None:
        """Gives up what is known of everything that the node may change or reach."""
        changes = self.frame.changes
        for each in node.walk():
            if variable := changes.variable.get(each):
                self.lose(self.frame.variables.get(variable, Value(ZERO)))
                if changes.writes[variable]:
                    self.forget(variable)

    def chosen(self, condition: Polynomial, then: Value, otherwise: Value) -> Value:
        if then == otherwise:
            return then
        if then.buffer != otherwise.buffer:
            self.lose(then)
            self.lose(otherwise)
            return self.unknown()
        if then.polynomial.size + otherwise.polynomial.size > _LARGEST:
            return self.unknown()._replace(buffer=then.buffer)
        return Value(applied("?", condition, then.polynomial, otherwise.polynomial), buffer=then.buffer)

    def _value_if(self, condition: Polynomial, node: ir.Expr) -> Value:
        before = dict(self.frame.variables)
        with self.assuming(condition):
            value = self.value(node)
        for variable, old in before.items():
            if self.frame.variables[variable] is not old:
                self.forget(variable)
        return value

    def _name(self, node: ir.Name) -> Value:
        if variable := self.frame.changes.variable.get(node):
            return self.frame.variables.get(variable) or self.unknown()
        if node.text in self.frame.template:
            return Value(self.frame.template[node.text])
        if node.text == "warpSize":
            return Value(number(32))
        for each in self.lookups.declarations(node.identifier):
            if isinstance(each, ir.Variable) and isinstance(each.type, ir.ArrayOf | ir.PointerTo):
                return Value(ZERO, buffer=Buffer(node.text, "__shared__" in each.specifiers))
        return Value(single(Atom("constant", node.text)))

    def _member(self, node: ir.Member) -> Value:
        if read := built_in_read(node, self.frame.changes):
            return Value(single(built_in(*read)))
        base = self._load(node) if node.arrow else self.value(node.base)
        if field := dict(base.fields).get(node.member.identifier):
            return field
        match base.polynomial.atom:
            case Atom("parameter" | "constant", name):
                return Value(single(Atom("parameter", f"{name}.{node.member.identifier}")))
        return Value(applied(f".{node.member.identifier}", base.polynomial))

    def _address(self, node: ir.Expr) -> Value:
        match node:
            case ir.Index(base=ir.Index() as base, index=index):
                row = self._address(base)
                length = single(Atom("parameter", f"the row length of {row.buffer}"))
                return _combined("+", row._replace(polynomial=row.polynomial * length), self.value(index))
            case ir.Index(base=base, index=index):
                return _combined("+", _as_pointer(self.value(base)), self.value(index))
            case ir.Unary(operator="*", operand=base) | ir.Member(base=base, arrow=True):
                return _as_pointer(self.value(base))
            case ir.Member(base=base):
                return self._address(base)
        self.lose(self.value(node))
        return self.unknown()

    def _load(self, node: ir.Expr, writes: bool = False) -> Value:
        address = self._address(node)
        self._access(address, writes)
        if address.buffer is None or address.buffer.shared:
            return self.unknown()
        return Value(applied(f"{address.buffer.name}[]", address.polynomial))

    def _access(self, address: Value, writes: bool) -> None:
        if address.buffer:
            access = Access(address.buffer, address.polynomial, address.formulas, self.guards, writes)
            self.trace.accesses.append(access)

    def _store(self, target: ir.Expr, symbol: str, value: Value) -> Value:
        if variable := self.frame.changes.variable.get(target):
            if (
                isinstance(variable.type, ir.ReferenceTo)
                and variable not in self.frame.tree.function.parameters
            ):
                value = self.unknown()
            elif symbol:
                value = _combined(symbol, self.frame.variables.get(variable) or self.unknown(), value)
            self.bind(variable, value)
            return value
        self.lose(value)
        if (
            isinstance(target, ir.Member)
            and not symbol
            and not value.buffer
            and self._set_field(target, value)
        ):
            return value
        whole = target
        while isinstance(whole, ir.Member) and not whole.arrow:
            whole = whole.base
        if isinstance(whole, ir.Index | ir.Unary | ir.Member):
            self._load(whole, writes=True)
        else:
            self.skip(whole)
        return self.unknown()

    def _set_field(self, target: ir.Member, value: Value) -> bool:
        variable = None if target.arrow else self.frame.changes.variable.get(target.base)
        if variable is None or not isinstance(variable.type, ir.NamedType):
            return False
        known = dict(self.frame.variables.get(variable, Value(ZERO)).fields) | {
            target.member.identifier: value
        }
        self.bind(variable, self.unknown()._replace(fields=tuple(known.items())))
        return True

    def _cast(self, type_: ir.TypeExpr, value: Value) -> Value:
        if isinstance(type_, ir.NamedType) and not value.buffer:
            return value
        self.lose(value)
        return value._replace(polynomial=value.polynomial * single(Atom("parameter", type_.text)))

    def _call(self, call: ir.Call) -> Value:
        name = called_name(call)
        if not isinstance(call.callee, ir.Name) or call.callee in self.frame.changes.variable:
            self.skip(call.callee)
        arguments = [self.value(each) for each in call.arguments]
        polynomials = tuple(each.polynomial for each in arguments)
        match name, arguments:
            case "__mul24" | "__umul24", [left, right]:
                return _combined("*", left, right)
            case "make_int2" | "make_uint2" | "make_int3" | "make_uint3", _:
                return self.unknown()._replace(fields=tuple(zip("xyz", arguments, strict=False)))
            case "min" | "max", [_, _]:
                return Value(applied(name, *polynomials))
            case "assert", [condition]:
                self.guards += conjuncts(condition.polynomial)
            case _, [only] if name in BUILT_IN_TYPES:
                return only
        if _WARP_FUNCTION.fullmatch(name):
            self.trace.warp_calls.append(WarpCall(name, polynomials))
        if result := self.enter(call, arguments):
            return result
        for position, (node, argument) in enumerate(zip(call.arguments, arguments, strict=True)):
            self._access(argument, writes=False)
            if not (name.startswith("atomic") or name == "__ldg"):
                self.lose(argument)
            variable = self.frame.changes.variable.get(node)
            if variable and not argument.buffer and self.lookups.may_change(call, position):
                self.forget(variable)
        if takes_values(name) and arguments and all(each.polynomial.is_uniform for each in arguments):
            return self.unknown() if name.startswith(("__", "atomic")) else Value(applied(name, *polynomials))
        return self.unknown()


def _is_too_large(polynomial: Polynomial) -> bool:
    if len(polynomial.terms) > _MOST_TERMS:
        return True
    return polynomial.size > _MOST_ATOMS and (
        polynomial.size > _LARGEST or len(polynomial.atoms) > _MOST_ATOMS
    )


def _is_sum(node: ir.Node | None) -> bool:
    return isinstance(node, ir.Binary) and node.operator in ("+", "-")


def _is_arithmetic(node: ir.Node | None) -> bool:
    if isinstance(node, ir.Binary):
        return node.operator in _ARITHMETIC
    return isinstance(node, ir.Call) and called_name(node) in ("__mul24", "__umul24")


def _combined(symbol: str, left: Value, right: Value) -> Value:
    polynomial = combined(symbol, left.polynomial, right.polynomial)
    if left.buffer and right.buffer and left.buffer != right.buffer:
        polynomial = applied(f"{left.buffer.name} and {right.buffer.name}", polynomial)
    stays_pointer = symbol in ("+", "-") and not (left.buffer and right.buffer)
    return Value(
        polynomial, left.formulas | right.formulas, (left.buffer or right.buffer) if stays_pointer else None
    )


def _as_pointer(value: Value) -> Value:
    """A parameter's field, or a parameter whose type hides its `*`, is known for a pointer by its use."""
    match value.polynomial.atom:
        case Atom("parameter", name) if not value.buffer:
            return Value(ZERO, buffer=Buffer(name))
    return value
