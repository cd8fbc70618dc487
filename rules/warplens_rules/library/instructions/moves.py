"""Moves, conversions, comparisons and selections."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from warplens_rules.library.instructions.floats import ROUNDINGS, finishing, flushed
from warplens_rules.library.instructions.formats import (
    TYPES,
    UNSIGNED_OF,
    as_type,
    element_type,
    of_integers,
    packed,
    unpacked,
    vector,
)
from warplens_rules.library.instructions.integers import clamped
from warplens_rules.library.instructions.table import Form, Op, Refused, Step, computing, instruction
from warplens_rules.library.numbers.functions import of_doubles
from warplens_rules.model.formats.small_floats import nearest_small_float, small_floats
from warplens_rules.model.types import (
    BOOL,
    FLOAT,
    HALF,
    HALF2,
    INT,
    UNSIGNED,
    UNSIGNED_CHAR,
    UNSIGNED_SHORT,
    FloatType,
    IntType,
    Type,
    extent,
)
from warplens_rules.values.arithmetic import binary, unary
from warplens_rules.values.conversions import convert, rounded_by, select, spoiled_by, truth
from warplens_rules.values.rounding import MODES
from warplens_rules.values.value import Array, Value, unknown_from

_TO_WHOLE = {f"{word}i": mode for word, mode in ROUNDINGS.items()}
_LARGEST = {HALF: 65504.0, TYPES["bf16"]: 255 * 2.0**120}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_UNSIGNED_ORDERS = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_OPPOSITES = {"equ": "ne", "ltu": "ge", "leu": "gt", "gtu": "le", "geu": "lt", "neu": "eq", "nan": "num"}


@instruction("mov")
def _move(form: Form) -> Step:
    form.takes(2)
    type_, (target, source) = form.type(), form.operands
    if count := len(target.items or source.items):
        part = UNSIGNED_OF[extent(type_) // count]
        if target.items:
            return lambda op: op.give(0, *unpacked(op.value(1, type_), part))
        return lambda op: op.give(0, packed(op.values(1, part), type_))
    if source.kind == "register" and source.type and source.type.size == type_.size:
        # The bits stay in whichever type they were made in, which is likely the one that they are used in.
        return lambda op: op.write(target, op.read(source))
    return lambda op: op.write(target, op.read(source, type_))


@instruction("cvta")
def _to_or_from_generic(form: Form) -> Step | None:
    """An object has the same address in its own space and in the generic one."""
    form.words("to")
    form.space()
    return _move(form)


@instruction("isspacep")
def _is_in_space(form: Form) -> Step:
    form.takes(2)
    space = form.space().partition(":")[0].replace("const", "constant")

    def run(op: Op) -> None:
        memory = op.pointer(op.value(1), "any").memory
        if memory is None or memory.space == "unknown":
            op.give(0, unknown_from(BOOL, op.value(1)))
        else:
            own = memory.space if memory.space in ("shared", "local", "constant") else "global"
            op.give(0, Value(BOOL, int(own == space)))

    return run


# Conversions


def _scalar_conversion(form: Form, target: Type, source: Type) -> Callable[[Value], Value]:
    mode, whole, flushes = form.pick(ROUNDINGS, "rn"), form.pick(_TO_WHOLE, ""), form.has("ftz")
    largest = _LARGEST[target] if form.has("satfinite") else None
    if isinstance(target, IntType):
        saturates = form.has("sat")
        if isinstance(source, IntType):
            return partial(clamped, type_=target) if saturates else partial(convert, type_=target)

    def apply(value: Value) -> Value:
        value = flushed(value) if flushes and source is FLOAT else value
        if isinstance(target, IntType):
            return (
                clamped(rounded_by(value, INT, whole), target)
                if target.size < 4
                else rounded_by(value, target, whole)
            )
        if largest:
            value = of_doubles(lambda x: np.clip(x, -largest, largest), source, [value])
        if whole:
            value = of_doubles(MODES[whole], source, [value])
        result = convert(value, target) if mode == "rn" else rounded_by(value, target, mode)
        return flushed(result) if flushes and target is FLOAT else result

    if isinstance(target, IntType) and not whole:
        raise Refused
    return finishing(form, apply) if isinstance(target, FloatType) else apply


def _to_tf32(form: Form) -> Step:
    rounding, finite = form.word("rna rn rz"), form.has("satfinite")

    def apply(bits: Any) -> Any:
        added = {"rna": 0x1000, "rn": 0xFFF + (bits >> 13 & 1), "rz": 0}[rounding]
        size = np.minimum((bits & 0x7FFFFFFF) + added & ~0x1FFF, 0x7F7FE000 if finite else 0x7F800000)
        return np.where(bits & 0x7FFFFFFF > 0x7F800000, 0x7FFFE000, bits & 0x80000000 | size)

    return computing(form, partial(of_integers, UNSIGNED, apply), UNSIGNED)


def _small_floats(form: Form, word: str) -> Step:
    """Pairs of FP8 numbers, from or to wider floats."""
    name, other = word[:4], form.type()
    form.words("rn satfinite")
    if form.modifiers[-1] == word:
        if other is not HALF2:
            raise Refused
        widen = finishing(
            form, lambda byte: of_doubles(lambda x: small_floats(name)[x.astype(int)], HALF, [byte])
        )
        return computing(
            form, lambda pair: vector([*map(widen, unpacked(pair, UNSIGNED_CHAR))]), UNSIGNED_SHORT
        )
    limited = finishing(form, lambda value: value)

    def narrow(*given: Value) -> Value:
        numbers = map(limited, given[::-1] if other is FLOAT else unpacked(given[0], element_type(other)))
        nearest = partial(nearest_small_float, name=name)
        return packed([of_doubles(nearest, UNSIGNED_CHAR, [number]) for number in numbers], UNSIGNED_SHORT)

    return computing(form, narrow, *[other] * (2 if other is FLOAT else 1))


@instruction("cvt")
def _convert(form: Form) -> Step:
    if small := form.word("e4m3x2 e5m2x2"):
        return _small_floats(form, small)
    if form.has("tf32") and form.type() is FLOAT:
        return _to_tf32(form)
    target, source = form.types()
    apply = _scalar_conversion(form, element_type(target), source)
    if target.is_aggregate:
        return computing(form, lambda high, low: vector([apply(low), apply(high)], target), source, source)
    return computing(form, apply, source)


# Comparisons


def _ordered(word: str, a: Value, b: Value) -> Value:
    if word in _OPPOSITES:
        return unary("!", _ordered(_OPPOSITES[word], a, b))
    if word == "num":
        return binary("&", binary("==", a, a), binary("==", b, b)).retyped(BOOL)
    if word == "ne":
        return binary("|", binary("<", a, b), binary(">", a, b)).retyped(BOOL)
    return binary(_ORDERS[word], a, b)


def _tests(form: Form, type_: Type) -> Callable[[Op, bool], list[Value]]:
    """One result for each element. With `both`, a single element has its opposite as a second."""
    part, flushes = element_type(type_), form.has("ftz")
    joined = form.pick({"and": "&", "or": "|", "xor": "^"}, "")
    form.takes(4 if joined else 3)
    if isinstance(part, FloatType):
        test = partial(_ordered, form.pick({word: word for word in (*_ORDERS, *_OPPOSITES, "num")}))
    else:
        test = partial(binary, form.pick(_ORDERS | _UNSIGNED_ORDERS))

    def run(op: Op, both: bool) -> list[Value]:
        a, b = op.value(1, type_), op.value(2, type_)
        pairs = [(a, b)] if part is type_ else zip(unpacked(a, part), unpacked(b, part), strict=True)
        results = [spoiled_by(test(*(map(flushed, pair) if flushes else pair)), *pair) for pair in pairs]
        if both and part is type_:
            results.append(unary("!", results[0]))
        if joined:
            other = op.value(3, BOOL)
            return [spoiled_by(binary(joined, each, other).retyped(BOOL), each, other) for each in results]
        return results

    return run


@instruction("setp")
def _compare(form: Form) -> Step:
    tests, both = _tests(form, form.type()), len(form.operands[0].parts) > 1
    return lambda op: op.give(0, *tests(op, both))


@instruction("set")
def _compare_to_number(form: Form) -> Step:
    target, source = form.types()
    tests, part = _tests(form, source), element_type(target)
    part = UNSIGNED_SHORT if source.is_aggregate and isinstance(part, IntType) else part

    def run(op: Op) -> None:
        held = tests(op, False)
        numbers = [convert(unary("-", x) if isinstance(part, IntType) else x, part) for x in held]
        op.give(0, packed(numbers, target) if numbers[1:] else numbers[0])

    return run


def _choose(op: Op, type_: Type, condition: Value) -> None:
    holds = truth(condition)
    if holds is not None and holds.__class__ is not Array:
        chosen = op.value(1 if holds else 2, type_)
        op.give(0, spoiled_by(chosen.retyped(type_, condition.taint), condition, chosen))
        return
    one, other = op.value(1, type_), op.value(2, type_)
    if holds is None:
        op.give(0, op.m.either_value(one, other, condition))
    else:
        chosen = select(holds, one, other, condition.taint)
        op.give(0, spoiled_by(chosen, condition, chosen) if condition.garbage else chosen)


@instruction("selp")
def _select(form: Form) -> Step:
    form.takes(4)
    type_ = form.type()
    return lambda op: _choose(op, type_, op.value(3, BOOL))


@instruction("slct")
def _select_by_sign(form: Form) -> Step:
    form.takes(4)
    (type_, tested), flushes = form.types(), form.has("ftz")

    def run(op: Op) -> None:
        value = op.value(3, tested)
        _choose(op, type_, binary(">=", flushed(value) if flushes else value, as_type(Value(INT, 0), tested)))

    return run
