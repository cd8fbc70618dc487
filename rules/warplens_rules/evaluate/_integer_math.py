"""CUDA's functions on the bits of integers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from warplens_rules.evaluate._arithmetic import binary
from warplens_rules.evaluate._conversions import convert, to_bits, wrapped
from warplens_rules.evaluate._flow import Flow
from warplens_rules.evaluate._values import Value, bounds, lanes_value, unknown_from
from warplens_rules.model import _types as types
from warplens_rules.model._ir import Node
from warplens_rules.model._types import INT, LONG_LONG, UNSIGNED, UNSIGNED_LONG_LONG, IntType

Function: TypeAlias = Callable[[Flow, list[Value], Node], Value]


def _integer(result: IntType, operand: IntType, apply: Callable[..., Any]) -> Function:
    """A function on integers, computed lane by lane in Python's unbounded arithmetic."""

    def run(m: Flow, given: list[Value], node: Node) -> Value:
        values = [convert(item, operand) for item in given]
        unknown = unknown_from(result, *values)
        if any(item.data is None for item in values) or len(values) != apply.__code__.co_argcount:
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


def _dot4(m: Flow, given: list[Value], node: Node) -> Value:
    type_ = UNSIGNED if given[0].type is UNSIGNED else INT
    byte = types.UNSIGNED_CHAR if type_ is UNSIGNED else types.SIGNED_CHAR
    return _integer(
        type_,
        type_,
        lambda a, b, c: c + sum(wrapped(a >> s, byte) * wrapped(b >> s, byte) for s in (0, 8, 16, 24)),
    )(m, given, node)


def _product_24(type_: IntType) -> Function:
    def low_bits(operand: Value) -> Value:
        value = convert(operand, type_)
        if value.data is None or max(map(abs, bounds(value))) < 1 << 23:
            return value
        return binary(
            ">>", convert(binary("<<", convert(value, UNSIGNED), Value(INT, 8)), type_), Value(INT, 8)
        )

    return lambda m, given, node: binary("*", low_bits(given[0]), low_bits(given[1]))


def _high_word(m: Flow, given: list[Value], node: Node) -> Value:
    a, b = (convert(convert(operand, UNSIGNED), UNSIGNED_LONG_LONG) for operand in given)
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


def _packed(part: IntType, apply: Callable[[int, int], int], *, saturates: bool = False) -> Function:
    """`__vadd4` and its kin, which work on each byte or half of a word."""

    def whole(a: int, b: int) -> int:
        word = 0
        for shift in range(0, 32, part.bits):
            result = apply(wrapped(a >> shift, part), wrapped(b >> shift, part))
            result = min(max(result, part.lowest), part.highest) if saturates else result
            word |= result % (1 << part.bits) << shift
        return word

    return _integer(UNSIGNED, UNSIGNED, whole)


def _on_parts(count: int, signed: IntType, unsigned: IntType) -> dict[str, Function]:
    found = {
        f"__vcmpeq{count}": _packed(unsigned, lambda a, b: -(a == b)),
        f"__vcmpne{count}": _packed(unsigned, lambda a, b: -(a != b)),
    }
    for name, apply in (("add", operator.add), ("sub", operator.sub)):
        found[f"__v{name}{count}"] = _packed(unsigned, apply)
        found[f"__v{name}ss{count}"] = _packed(signed, apply, saturates=True)
        found[f"__v{name}us{count}"] = _packed(unsigned, apply, saturates=True)
    for letter, part in (("s", signed), ("u", unsigned)):
        found[f"__vmin{letter}{count}"] = _packed(part, min)
        found[f"__vmax{letter}{count}"] = _packed(part, max)
        found[f"__vabsdiff{letter}{count}"] = _packed(part, lambda a, b: abs(a - b))
    return found


INTEGER_FUNCTIONS: dict[str, Function] = {
    "__mul24": _product_24(INT),
    "__umul24": _product_24(UNSIGNED),
    "__mulhi": _integer(INT, INT, lambda a, b: a * b >> 32),
    "__umulhi": _high_word,
    "__mul64hi": _integer(LONG_LONG, LONG_LONG, lambda a, b: a * b >> 64),
    "__umul64hi": _integer(UNSIGNED_LONG_LONG, UNSIGNED_LONG_LONG, lambda a, b: a * b >> 64),
    "__sad": _integer(UNSIGNED, INT, lambda a, b, c: abs(a - b) + c),
    "__usad": _integer(UNSIGNED, UNSIGNED, lambda a, b, c: abs(a - b) + c),
    "__rhadd": _integer(INT, INT, lambda a, b: a + b + 1 >> 1),
    "__uhadd": _integer(UNSIGNED, UNSIGNED, lambda a, b: a + b >> 1),
    "__urhadd": _integer(UNSIGNED, UNSIGNED, lambda a, b: a + b + 1 >> 1),
    "__byte_perm": _integer(UNSIGNED, UNSIGNED, _permute_bytes),
    "__funnelshift_l": _integer(
        UNSIGNED, UNSIGNED, lambda low, high, n: (high << 32 | low) << (n & 31) >> 32
    ),
    "__funnelshift_r": _integer(UNSIGNED, UNSIGNED, lambda low, high, n: (high << 32 | low) >> (n & 31)),
    "__funnelshift_lc": _integer(
        UNSIGNED, UNSIGNED, lambda low, high, n: (high << 32 | low) << min(n, 32) >> 32
    ),
    "__funnelshift_rc": _integer(UNSIGNED, UNSIGNED, lambda low, high, n: (high << 32 | low) >> min(n, 32)),
    "__dp4a": _dot4,
    **_on_bits(UNSIGNED, ""),
    **_on_bits(UNSIGNED_LONG_LONG, "ll"),
    **_on_parts(4, types.SIGNED_CHAR, types.UNSIGNED_CHAR),
    **_on_parts(2, types.SHORT, types.UNSIGNED_SHORT),
}
