"""Pairs, tuples, strings and small folds of the standard library, which often carry a launch's sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from warplens_rules.library.host.api import ApiCall
from warplens_rules.model import ir
from warplens_rules.model.types import INT, UNSIGNED_LONG, PointerType, extent
from warplens_rules.semantics.entities import Closure, Foreign
from warplens_rules.values.value import Ref, Value, number

_MOST_FOLDED = 8


@dataclass(frozen=True)
class Text:
    """The origin of a `std::string` of known length."""

    length: Value


def length_of(text: Value) -> Value | None:
    if isinstance(text.origin, ir.String):
        return Value(UNSIGNED_LONG, len(text.origin.value)) if text.origin.value.isascii() else None
    return text.origin.length if isinstance(text.origin, Text) else None


def _exchange(call: ApiCall, name: Foreign) -> Value | None:
    if len(call.operands) != 2 or not isinstance(target := call.operands[0], Ref):
        return None
    old = call.value(0)
    call.m.store(target, call.m.coerce(call.operands[1], target.type, call.node, call.f), call.node)
    return old


def _few(first: Value, last: Value) -> int | None:
    """The length of a short range on the host."""
    if (
        first.memory is None
        or first.memory is not last.memory
        or first.memory.space not in ("host", "literal")
    ):
        return None
    if not isinstance(first.type, PointerType) or first.data is None or last.data is None:
        return None
    count: int = (last.data - first.data) // extent(first.type.target)
    return count if 0 <= count <= _MOST_FOLDED else None


def _accumulate(call: ApiCall, name: Foreign) -> Value | None:
    m, first, last, total, fold = call.m, *map(call.value, range(4))
    count, result = _few(first, last), total.type
    symbol = "+" if len(call.operands) == 3 else "*" if "multiplies" in call.written(3).text else None
    if count is None or not (symbol or isinstance(fold.data, Closure)):
        return None
    for index in range(count):
        item = m.read(m.element(first, Value(INT, index), call.node, call.f), call.node)
        step = (
            m.operate(symbol, total, item, call.node, call.f)
            if symbol
            else m.call(fold, [total, item], call.node, call.f)
        )
        total = m.coerce(step, result, call.node, call.f)
    return total.retyped(result, last.taint)


def _extreme(call: ApiCall, name: Foreign) -> Value | None:
    m, first, last = call.m, call.value(0), call.value(1)
    if len(call.operands) != 2 or not (count := _few(first, last)):
        return None
    refs = [m.element(first, Value(INT, index), call.node, call.f) for index in range(count)]
    values = [m.load(ref, call.node) for ref in refs]
    if any(number(value) is None or value.taint for value in values):
        return None
    pick = max if name.identifier == "max_element" else min
    return refs[pick(range(count), key=lambda index: values[index].data)].address()


def _method(call: ApiCall, name: Foreign) -> Value | None:
    """`std::size(x)` and its kin."""
    if len(call.operands) != 1 or not name.path.startswith("std::"):
        return None
    return call.m.call_method(call.operands[0], name.identifier, None, [], call.node, call.f)


def _bits(call: ApiCall, name: Foreign) -> Value | None:
    value = call.size(0)
    if not isinstance(number(value), int) or value.data <= 0:
        return None
    if name.identifier == "bit_ceil":
        return Value(value.type, 1 << (value.data - 1).bit_length(), value.taint)
    return Value(INT, (64 if name.identifier.endswith("ll") else 32) - value.data.bit_length(), value.taint)


# Each gives None for a call that it does not follow.
STANDARD: dict[str, Callable[[ApiCall, Foreign], Value | None]] = {
    "exchange": _exchange,
    "accumulate": _accumulate,
    **dict.fromkeys(("max_element", "min_element"), _extreme),
    **dict.fromkeys(("size", "data", "begin", "end"), _method),
    **dict.fromkeys(("bit_ceil", "__builtin_clz", "__builtin_clzll"), _bits),
    "strlen": lambda call, name: length_of(call.value(0)) or Value(UNSIGNED_LONG, None),
}
