"""The host's free values: which are sampled, and what has been assumed of the others."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.library.host.containers import Owner, Vector, bare, compare_vectors
from warplens_rules.library.host.host import Host
from warplens_rules.library.host.libraries.thrust import moved
from warplens_rules.model import ir
from warplens_rules.model.types import BOOL, FloatType, IntType, OpaqueType, PointerType, Type
from warplens_rules.modes.launch import Input
from warplens_rules.modes.sampler import Sampler
from warplens_rules.modes.survey.conditions import Conditions
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.arithmetic import binary, unary
from warplens_rules.values.conversions import boolean, convert, same, truth
from warplens_rules.values.origins import Measure, Scaled, Symbol, Truncation
from warplens_rules.values.taint import CHOSEN, NOT_FROM_SOURCE, SAMPLED
from warplens_rules.values.value import Value, number, unknown_from

_USUAL_EXPONENT, _LARGEST_EXPONENT = 20, 31


class Test(NamedTuple):
    """The origin of an unknown condition. `subject == other` holds just when the condition is `holds`."""

    subject: Any
    other: Any
    holds: bool = True


class AllOf(NamedTuple):
    """The origin of an unknown `&&` (when `holds`) or `||`, and the tests it settles."""

    tests: tuple[Any, ...]
    holds: bool
    negated: bool = False


class Limit(NamedTuple):
    """The origin of an unknown `<` or its kin. What it lets through is within a bound out of sight."""

    operands: tuple[Value, Value]

    def caps(self, value: Value) -> bool:
        return any(value is operand for operand in self.operands)


class Default:
    """The origin of a value that the user can override, as from the command line."""

    # Whether something was computed from it, which would not follow it into another case of a switch.
    used = False
    # Whether a switch has run its cases for other values.
    opened = False


def _adds(node: ir.Expr) -> bool:
    return "+" in node.text and any(
        isinstance(inner, ir.Binary) and inner.operator == "+" for inner in node.walk()
    )


def _is_object(value: Value) -> bool:
    """A value of a type that is not read may be a number only if it was handed in."""
    return value.type.__class__ is OpaqueType and value.origin.__class__ is not Symbol


class Inputs:
    def __init__(self, h: Host, trace: Trace, sampler: Sampler) -> None:
        self.h, self.m = h, h.m
        self.trace = trace
        self.sampler = sampler
        self.conditions = Conditions(h.m, trace)
        # A symbol's assumed number or twin, and the outcome assumed for a `(subject, other)` test.
        self.assumed: dict[Any, Any] = {}

    def _representative(self, symbol: Any) -> Any:
        while isinstance(symbol, Symbol) and symbol in self.assumed:
            symbol = self.assumed[symbol]
        return symbol

    def settled(self, value: Value) -> Value:
        """The value with what has been assumed or sampled so far, but nothing sampled anew."""
        if value.data is not None or not isinstance(value.origin, Symbol):
            return value
        found = self._representative(value.origin)
        if isinstance(found, Symbol):
            return self.known(value) if self.sampler.has(found) else value
        return self._as(found, value.type) if isinstance(found, Value) else value

    @staticmethod
    def _as(value: Value, type_: Type) -> Value:
        return convert(value, type_) if isinstance(type_, (IntType, FloatType)) else value

    def known(self, value: Value) -> Value:
        if (
            value.data is not None
            or not isinstance(value.origin, Symbol)
            or isinstance(value.type, PointerType)
        ):
            return value
        found = self._representative(value.origin)
        if isinstance(found, Symbol) and found.sampled and value.type is not BOOL:
            if value.type.__class__ is FloatType and not found.ordered:
                return value
            found = self.sampler.value(found, value.type)
        return self._as(found, value.type) if isinstance(found, Value) else value

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        if left.data.__class__ is Owner and (iterator := moved(symbol, left, self.known(right))):
            return iterator
        if left.data is None or right.data is None:
            if _is_object(left) or _is_object(right):
                return unknown_from(
                    left.type if isinstance(left.type, OpaqueType) else right.type, left, right
                )
            if symbol == "<<" and isinstance(right.origin, Symbol) and right.origin.usual is None:
                right.origin.usual = _USUAL_EXPONENT
            left, right = self.known(left), self.known(right)
        if symbol == "<<" and right.taint & SAMPLED and (number(right) or 0) >= _LARGEST_EXPONENT:
            # A size was sampled for what turns out to be an exponent.
            return unknown_from(left.type, left, right)
        if left.origin is not None or right.origin is not None:
            for operand in (left, right):
                if isinstance(operand.origin, Default):
                    operand.origin.used = True
        result = binary(symbol, left, right, node)
        if result.data.__class__ is not int or not isinstance(node, ir.Binary):
            return result
        if symbol in ("/", "%") and right.data.__class__ is int:
            if left.taint & SAMPLED and not right.taint & SAMPLED:
                self.trace.divisors.add((left.taint & SAMPLED, right.data))
            if symbol == "/" and left.data % right.data and not _adds(node.left):
                result.origin = Truncation(node, left.data, right.data, not right.taint & SAMPLED)
        elif symbol == "*":
            measure, other = (left, right) if isinstance(left.origin, Measure) else (right, left)
            if isinstance(measure.origin, Measure):
                again = other.origin.type if isinstance(other.origin, Measure) else measure.origin.again
                result.origin = replace(measure.origin, count=measure.origin.count * other.data, again=again)
            else:
                literals = [x.value for x in (node.left, node.right) if isinstance(x, ir.Number)]
                factors = [Scaled(int(x)) for x in literals if x in (2, 4, 8, 16)]
                factors += [x.origin for x in (left, right) if isinstance(x.origin, Scaled)]
                result.origin = factors[0] if factors else result.origin
        return result

    def measured(self, size: Value, type_: Type, node: ir.Node) -> Value:
        size.origin = Measure(type_, node)
        return size

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        if isinstance(left.data, Vector) or isinstance(right.data, Vector):
            return compare_vectors(self.h, left, right, node)
        left, right = bare(left), bare(right)
        if left.data is None or right.data is None:
            left, right = self.settled(left), self.settled(right)
            if symbol not in ("==", "!="):
                left, right = (
                    self.known(v) if getattr(v.origin, "ordered", False) else v for v in (left, right)
                )
            if left.data is not None or right.data is not None or symbol not in ("==", "!="):
                left, right = self._if_repeated(left), self._if_repeated(right)
        for one, other in ((left, right), (right, left)):
            if isinstance(one.origin, Input) and other.data.__class__ is int and not other.taint & one.taint:
                nearest = other.data + {"<": -1, ">": 1}.get(symbol, 0) * (1 if one is left else -1)
                self.trace.hints |= {(one.origin.name, other.data): None, (one.origin.name, nearest): None}
        result = binary(symbol, left, right, node)
        if result.term:
            self.conditions.note(result)
        if result.data is None and symbol in ("==", "!="):
            subject, other = (
                (left, right) if left.data is None and not isinstance(left.origin, str) else (right, left)
            )
            return self._test(result, self._subject(subject), other, symbol == "==")
        if result.data is None:
            result = result.retyped(BOOL)
            result.origin = Limit((left, right))
        return result

    def _if_repeated(self, value: Value) -> Value:
        """A rerun tests the value that it is to try, where the first run could leave the outcome open."""
        if value.data is not None or not isinstance(value.origin, Symbol):
            return value
        found = self._representative(value.origin)
        return self.known(value) if isinstance(found, Symbol) and self.sampler.is_repeated(found) else value

    def _subject(self, value: Value) -> Any:
        if value.memory is not None:
            return value.memory
        return self._representative(value.origin) if isinstance(value.origin, Symbol) else None

    def _test(self, result: Value, subject: Any, other: Value, holds: bool) -> Value:
        key = (
            other.data
            if other.data.__class__ is int and not other.memory
            else self._subject(other) or other.origin
        )
        if subject is None or not isinstance(key, (int, str, Symbol)):
            return result
        if key is subject:
            return boolean(holds)
        assumed = self.assumed.get((subject, key))
        if assumed is not None or (isinstance(subject, str) and isinstance(key, str)):
            return Value(BOOL, int((subject == key if assumed is None else assumed) == holds), CHOSEN)
        result = result.retyped(BOOL)
        result.origin = Test(subject, other if isinstance(key, int) else key, holds)
        return result

    def as_condition(self, value: Value, node: ir.Node, f: Frame) -> Value:
        value = self._if_repeated(self.settled(Machine.as_condition(self.m, bare(value), node, f)))
        if value.term:
            self.conditions.note(value)
        if truth(value) is not None or isinstance(value.origin, (Test, AllOf, Limit)):
            return value
        return self._test(unknown_from(BOOL, value), self._subject(value), Value(BOOL, 0), False)

    def negate(self, value: Value) -> Value:
        result = unary("!", value)
        if isinstance(value.origin, Test):
            result.origin = value.origin._replace(holds=not value.origin.holds)
        elif isinstance(value.origin, AllOf):
            result.origin = value.origin._replace(negated=not value.origin.negated)
        return result

    def undecided(self, conjunction: bool, first: Value, second: Value) -> Value:
        result = unknown_from(BOOL, first, second)
        result.origin = AllOf((first.origin, second.origin), conjunction)
        return result

    def assume(self, origin: Any, outcome: bool) -> None:
        if isinstance(origin, AllOf) and (outcome != origin.negated) == origin.holds:
            for test in origin.tests:
                self.assume(test, origin.holds)
        elif isinstance(origin, Test):
            subject, other = self._representative(origin.subject), origin.other
            equal = outcome == origin.holds
            self.assumed[subject, other.data if isinstance(other, Value) else other] = equal
            if equal and isinstance(subject, Symbol) and self._representative(other) is not subject:
                self.assumed[subject] = (
                    other.retyped(other.type, CHOSEN) if isinstance(other, Value) else other
                )

    def either_value(self, one: Value, other: Value, decider: Value) -> Value:
        if same(one, other):
            return one
        kept = other if one.data is None and one.memory is None else one
        # Null would be followed only to the test that turns it away.
        is_null = isinstance(kept.type, PointerType) and number(kept) == 0 and None in (one.data, other.data)
        if is_null or (isinstance(decider.origin, Limit) and decider.origin.caps(kept)):
            return unknown_from(kept.type, one, other)
        self.assume(decider.origin, kept is one)
        return kept.retyped(kept.type, CHOSEN)

    def switch_value(self, value: Value) -> Value:
        value = self.settled(value)
        overridable = value.taint & NOT_FROM_SOURCE == CHOSEN and isinstance(value.origin, Default)
        if overridable and not value.origin.used:
            value.origin.opened = True
            value = Value(value.type, None)
        elif self.trace.forced and value.taint & NOT_FROM_SOURCE:
            value = Value(value.type, None)
        if value.data is None and not isinstance(value.origin, Symbol):
            value = value.retyped(value.type)
            value.origin = Symbol("the switch's value", sampled=False)
        return value

    def offer_labels(self, value: Value, labels: list[Value]) -> None:
        if isinstance(value.origin, Input):
            self.trace.hints |= {(value.origin.name, x.data): None for x in labels if x.data.__class__ is int}
