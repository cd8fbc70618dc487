"""CUDA's functions on the bits of integers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from warplens_rules.library.numbers.functions import Function, components, define_pure, part_of, taking
from warplens_rules.model import types
from warplens_rules.model.types import DOUBLE, INT, LONG_LONG, UNSIGNED, IntType, StructType
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, reinterpret, to_bits, wrapped
from warplens_rules.values.value import Value, bounds, lanes_value, unknown_from

_WIDE = types.UNSIGNED_LONG_LONG
_PARTS = {8: (types.SIGNED_CHAR, types.UNSIGNED_CHAR), 16: (types.SHORT, types.UNSIGNED_SHORT)}


def _integer(result: IntType, operand: IntType, apply: Callable[..., Any]) -> Function:
    """A function on integers, computed lane by lane in Python's unbounded arithmetic."""

    def run(*given: Value) -> Value:
        values = [convert(item, operand) for item in given]
        unknown = unknown_from(result, *values)
        if (
            any(item.data is None or item.memory for item in values)
            or len(values) != apply.__code__.co_argcount
        ):
            return unknown
        if all(item.data.__class__ is int for item in values):
            return Value(result, wrapped(apply(*(item.data for item in values)), result), unknown.taint)
        columns = [
            column.tolist()
            for column in np.broadcast_arrays(*(to_bits(v) if operand.size == 8 else v.data for v in values))
        ]
        rows = list(zip(*columns, strict=True))
        answers = {row: wrapped(apply(*(wrapped(x, operand) for x in row)), types.LONG) for row in set(rows)}
        return lanes_value(
            result, wrapped(np.array([answers[row] for row in rows], np.int64), result), unknown.taint
        )

    return run


def _permute_bytes(low: int, high: int, selector: int) -> int:
    return sum(((high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i for i in range(4))


def _parts(word: int, part: IntType) -> list[int]:
    return [wrapped(word >> shift, part) for shift in range(0, 32, part.bits)]


def _word(value: Value) -> Value:
    """The bytes of a `char4` or its kin, as an integer of the same signedness."""
    if not isinstance(value.type, StructType):
        return value
    return part_of(value, 0, INT if getattr(components(value)[0].type, "signed", True) else UNSIGNED)


def _dot(bits: int, skipped: int, *given: Value) -> Value:
    """The parts of the first word, of that many bits, times the bytes of the second."""
    words = list(map(_word, given))
    type_ = UNSIGNED if words[0].type is UNSIGNED else INT
    part, byte = (_PARTS[size][not type_.signed] for size in (bits, 8))
    return _integer(
        type_, type_, lambda a, b, c: c + sum(map(operator.mul, _parts(a, part), _parts(b, byte)[skipped:]))
    )(*words)


def _half_of_double(shift: int, x: Value) -> Value:
    return _integer(INT, LONG_LONG, lambda bits: bits >> shift)(reinterpret(convert(x, DOUBLE), LONG_LONG))


def _double_of_halves(*halves: Value) -> Value:
    return reinterpret(_integer(LONG_LONG, UNSIGNED, lambda high, low: high << 32 | low)(*halves), DOUBLE)


def _low_24_bits(value: Value) -> Value:
    if value.data is None or max(map(abs, bounds(value))) < 1 << 23:
        return value
    raised = binary("<<", convert(value, UNSIGNED), Value(INT, 8))
    return binary(">>", convert(raised, value.type), Value(INT, 8))


def _product_24(a: Value, b: Value) -> Value:
    return binary("*", _low_24_bits(a), _low_24_bits(b))


def _high_word(*given: Value) -> Value:
    a, b = (convert(convert(operand, UNSIGNED), _WIDE) for operand in given)
    return convert(binary(">>", binary("*", a, b), Value(INT, 32)), UNSIGNED)


def _on_bits(type_: IntType, suffix: str) -> dict[str, Function]:
    return {
        f"__popc{suffix}": _integer(INT, type_, lambda x: x.bit_count()),
        f"__ffs{suffix}": _integer(INT, type_, lambda x: (x & -x).bit_length()),
        f"__clz{suffix}": _integer(INT, type_, lambda x: type_.bits - x.bit_length()),
        f"__builtin_ctz{suffix}": _integer(INT, type_, lambda x: (x & -x).bit_length() - 1),
        f"__builtin_popcount{suffix}": _integer(INT, type_, lambda x: x.bit_count()),
        f"__brev{suffix}": _integer(type_, type_, lambda x: int(f"{x:0{type_.bits}b}"[::-1], 2)),
    }


def _packed(
    part: IntType, apply: Callable[..., int], *, saturates: bool = False, unary: bool = False
) -> Function:
    """`__vadd4` and its kin, which work on each byte or half of a word."""

    def whole(*words: int) -> int:
        results = map(apply, *(_parts(word, part) for word in words))
        held = (min(max(x, part.lowest), part.highest) if saturates else x for x in results)
        return sum(x % (1 << part.bits) << part.bits * at for at, x in enumerate(held))

    return _integer(UNSIGNED, UNSIGNED, (lambda a: whole(a)) if unary else lambda a, b: whole(a, b))


def _distance(a: int, b: int) -> int:
    return abs(a - b)


def _summed_distances(part: IntType) -> Function:
    return _integer(UNSIGNED, UNSIGNED, lambda a, b: sum(map(_distance, _parts(a, part), _parts(b, part))))


def _all_bits(test: Callable[[int, int], bool]) -> Callable[[int, int], int]:
    return lambda a, b: -test(a, b)


def _on_parts(signed: IntType, unsigned: IntType) -> dict[str, Function]:
    found = {"haddu": _packed(unsigned, lambda a, b: a + b >> 1)}
    for name in ("abs", "neg"):
        found[name] = _packed(signed, getattr(operator, name), unary=True)
        found[f"{name}ss"] = _packed(signed, getattr(operator, name), saturates=True, unary=True)
    for name in ("add", "sub"):
        found[name] = _packed(unsigned, getattr(operator, name))
        found[f"{name}ss"] = _packed(signed, getattr(operator, name), saturates=True)
        found[f"{name}us"] = _packed(unsigned, getattr(operator, name), saturates=True)
    for letter, part in (("s", signed), ("u", unsigned)):
        found[f"min{letter}"] = _packed(part, min)
        found[f"max{letter}"] = _packed(part, max)
        found[f"absdiff{letter}"] = _packed(part, _distance)
        found[f"avg{letter}"] = _packed(part, lambda a, b: a + b + (a + b >= 0) >> 1)
        found[f"sad{letter}"] = _summed_distances(part)
        for name in ("eq", "ne", *(f"{order}{letter}" for order in ("lt", "le", "gt", "ge"))):
            found[f"set{name}"] = _packed(part, getattr(operator, name[:2]))
            found[f"cmp{name}"] = _packed(part, _all_bits(getattr(operator, name[:2])))
    return {f"__v{name}{32 // signed.bits}": function for name, function in found.items()}


# `__hadd` for integers.
halving_sum = _integer(INT, INT, lambda a, b: a + b >> 1)
_on_words = partial(_integer, UNSIGNED, UNSIGNED)
_FUNCTIONS: dict[str, Function] = {
    "__mul24": taking(INT, _product_24),
    "__umul24": taking(UNSIGNED, _product_24),
    "__mulhi": _integer(INT, INT, lambda a, b: a * b >> 32),
    "__umulhi": _high_word,
    "__mul64hi": _integer(LONG_LONG, LONG_LONG, lambda a, b: a * b >> 64),
    "__umul64hi": _integer(_WIDE, _WIDE, lambda a, b: a * b >> 64),
    "__sad": _integer(UNSIGNED, INT, lambda a, b, c: abs(a - b) + c),
    "__usad": _on_words(lambda a, b, c: abs(a - b) + c),
    "__rhadd": _integer(INT, INT, lambda a, b: a + b + 1 >> 1),
    "__uhadd": _on_words(lambda a, b: a + b >> 1),
    "__urhadd": _on_words(lambda a, b: a + b + 1 >> 1),
    "__byte_perm": _integer(UNSIGNED, UNSIGNED, _permute_bytes),
    "__funnelshift_l": _on_words(lambda low, high, n: (high << 32 | low) << (n & 31) >> 32),
    "__funnelshift_r": _on_words(lambda low, high, n: (high << 32 | low) >> (n & 31)),
    "__funnelshift_lc": _on_words(lambda low, high, n: (high << 32 | low) << min(n, 32) >> 32),
    "__funnelshift_rc": _on_words(lambda low, high, n: (high << 32 | low) >> min(n, 32)),
    "__dp4a": partial(_dot, 8, 0),
    "__dp2a_lo": partial(_dot, 16, 0),
    "__dp2a_hi": partial(_dot, 16, 2),
    "__double2loint": partial(_half_of_double, 0),
    "__double2hiint": partial(_half_of_double, 32),
    "__hiloint2double": _double_of_halves,
    **_on_bits(UNSIGNED, ""),
    **_on_bits(_WIDE, "ll"),
    **_on_parts(*_PARTS[8]),
    **_on_parts(*_PARTS[16]),
}
define_pure(_FUNCTIONS)
