"""`&&`, `||` and `?:`, whose operands run only for the lanes that get to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from warplens_rules.interpret.compile.code import Code, Effect
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.interpret.proxies import BitField, Either
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    DOUBLE,
    NO_RANK,
    UNKNOWN,
    ArrayType,
    FloatType,
    IntType,
    PointerType,
    StructType,
    Type,
    decayed,
    derives,
)
from warplens_rules.semantics.class_traits import has_identity
from warplens_rules.values.arithmetic import common_type
from warplens_rules.values.conversions import boolean, convert, select, truth
from warplens_rules.values.value import NOTHING, Array, Ref, Value, both, ref_at, without

TypeAlone = Callable[[Interpreter, Frame, Type], Type]


def _both_sides(
    m: Interpreter, f: Frame, condition: Value, node: ir.Node, sides: Sequence[Code | None]
) -> list[Any]:
    """Evaluates each side for its own lanes. A side that no lane takes gives None."""
    results: list[Any] = [None, None]

    def action(index: int) -> Effect | None:
        code = sides[index]

        def run(m: Interpreter, f: Frame) -> None:
            results[index] = code and code(m, f)

        return run if code else None

    m.fork(condition, node, action(0), action(1), f)
    return results


def logical(node: ir.Binary | ir.Expansion, left: Code, operand: Code) -> Code:
    symbol = node.operator or ""
    conjunction = symbol == "&&"

    def right(m: Interpreter, f: Frame) -> Value:
        result = operand(m, f)
        return result if result.type is BOOL and result.data is not None else m.as_condition(result, node, f)

    sides = (right, None) if conjunction else (None, right)

    def run(m: Interpreter, f: Frame) -> Value:
        first = left(m, f)
        if first.type is not BOOL or first.data is None:
            if first.type.takes_operators and any(m.operators(symbol, [first], node, f)):
                return m.operate(symbol, first, operand(m, f), node, f)
            first = m.as_condition(first, node, f)
        holds = truth(first)
        if holds is not None and holds.__class__ is not Array:
            return (
                boolean(holds, first)
                if holds != conjunction
                else convert(right(m, f), BOOL).retyped(BOOL, first.taint)
            )
        second = _both_sides(m, f, first, node, sides)[not conjunction]
        if second is None:
            return boolean(not conjunction, first)
        other = truth(second)
        if holds is not None and other is not None:
            return boolean(holds & other if conjunction else holds | other, first, second)
        if other is not None and other.__class__ is not Array:
            return boolean(other, second) if other != conjunction else convert(first, BOOL)
        return m.undecided(conjunction, first, second)

    return run


def _promoted_enum(type_: Type) -> Type:
    return type_.enum.promoted if isinstance(type_, IntType) and type_.enum else type_


def _shared_type(one: Type, other: Type) -> Type:
    """That of `c ? one : other`; UNKNOWN if neither side has to be converted, as far as we know."""
    one, other = decayed(one), decayed(other)
    if one is other:
        return one
    if one.rank != NO_RANK != other.rank:
        return common_type(_promoted_enum(one), _promoted_enum(other))
    for own, rival in ((one, other), (other, one)):
        if isinstance(own, PointerType) and isinstance(rival, PointerType):
            own, rival = own.target, rival.target
        if own is not rival and derives(rival, own):
            return one if own in (one, getattr(one, "target", None)) else other
    return UNKNOWN


def type_alone(node: ir.Expr, code: Code) -> TypeAlone:
    """The type of an operand that is not run. nvcc promotes a bit field that meets another type."""
    is_plain = isinstance(node, (ir.Name, ir.Number, ir.String, ir.Null))

    def find(m: Interpreter, f: Frame, beside: Type) -> Type:
        found = m.quietly(code, f) if is_plain else f.scope.cache.get((node, Type))
        if found is None:
            found = f.scope.world.constants.unevaluated(code, f)
            found = f.scope.cache[node, Type] = (
                found if found.memory.__class__ is BitField else Value(found.type, None)
            )
        bits = found.memory
        if isinstance(bits, BitField) and found.type is not beside and m.private_space != "host":
            return bits.promoted
        return found.type

    return find


def conditional(
    node: ir.Conditional,
    test: Code,
    codes: Sequence[Code],
    types: Sequence[TypeAlone],
    as_place: bool | None,
) -> Code:
    """`types` gives a side's type without running it. With `as_place` None, only the device gives a place."""
    written = (node.then, node.otherwise)

    def minding_bits(index: int) -> Code:
        def run(m: Interpreter, f: Frame) -> Value:
            side = codes[index](m, f)
            if not isinstance(bits := side.memory, BitField):
                return side
            other = types[1 - index](m, f, side.type)
            if other is side.type or m.private_space == "host":
                return bits.unpromoted().seen_as(side.cv)
            if not m.guesses and _shared_type(side.type, other) is not _shared_type(bits.promoted, other):
                m.unmodelled(node, "compilers differ on the type of `?:` with a bit field")
            return m.read(side, written[index])

        return run if isinstance(written[index], (ir.Name, ir.Member)) else codes[index]

    operands = (minding_bits(0), minding_bits(1))

    def finished(m: Interpreter, f: Frame, side: Value, index: int, type_: Type) -> Value:
        if has_identity(side.type):
            return m.taken(m.coerce(side, side.type if type_ is UNKNOWN else type_, node, f))
        return m.read(side, written[index])

    def reading(index: int) -> Code:
        return lambda m, f: finished(m, f, operands[index](m, f), index, UNKNOWN)

    values = (reading(0), reading(1))

    def one_side(m: Interpreter, f: Frame, decider: Value, index: int) -> Value:
        m.decided_by(decider, node)
        only = operands[index](m, f)
        other = types[1 - index](m, f, only.type)
        if other is not only.type:
            type_ = _shared_type(only.type, other)
            if other is UNKNOWN and not m.guesses and only.type.rank < DOUBLE.rank:
                m.unmodelled(node, f"the type of `{written[1 - index].text}` is not known")
            if type_ is not UNKNOWN and type_ is not only.type:
                only = m.coerce(m.read(only, written[index]), type_, node, f)
        if as_place is False and only.__class__ is Ref and isinstance(only.type, IntType | FloatType):
            # The load stands where it is written, as it does when lanes take both sides.
            return m.read(only, written[index])
        return only if only.__class__ is Ref or not decider.taint else only.retyped(only.type, decider.taint)

    def run(m: Interpreter, f: Frame) -> Value:
        decider = test(m, f)
        holds = truth(decider)
        if holds is not None:
            taken = both(m.mask, holds)
            if taken is False or taken is m.mask:
                return one_side(m, f, decider, taken is False)
        if as_place or (as_place is None and m.private_space != "host"):
            one, two = sides = _both_sides(m, f, decider, node, operands)
            if isinstance(one, Ref) and isinstance(two, Ref) and one.type is two.type:
                return _either(decider, one, two, node, f)
            rest = [
                side and (lambda m, f, i=i: finished(m, f, sides[i], i, UNKNOWN))
                for i, side in enumerate(sides)
            ]
            one, two = (
                _both_sides(m, f, decider, node, rest)
                if Ref in map(type, sides) or _are_objects(sides)
                else sides
            )
        else:
            one, two = _both_sides(m, f, decider, node, values)
        if one is None or two is None:
            return m.materialised(one or two or NOTHING, node)
        type_ = _shared_type(one.type, two.type)
        if type_ is UNKNOWN:
            is_object = isinstance(two.type, StructType) and not isinstance(one.type, StructType)
            type_ = two.type if is_object or (two.memory and not one.memory) else one.type
        one, two = (x if x.type is type_ else m.coerce(x, type_, node, f) for x in (one, two))
        if holds is None:
            return m.materialised(m.either_value(one, two, decider), node)
        return m.materialised(select(without(True, ~holds), one, two, decider.taint), node)

    return run


def _are_objects(sides: Sequence[Value | None]) -> bool:
    return any(side is not None and has_identity(side.type) for side in sides)


def _either(decider: Value, one: Ref, two: Ref, node: ir.Conditional, f: Frame) -> Ref:
    holds, cv = truth(decider), one.cv | two.cv
    if one.memory is two.memory and isinstance(one.type, ArrayType) and holds is not None:
        return ref_at(select(holds, one.address(), two.address(), decider.taint), one.type, cv)
    return Either(decider, one, two, (node, node.then, node.otherwise), f).whole().seen_as(cv)
