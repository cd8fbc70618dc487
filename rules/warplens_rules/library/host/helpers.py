"""Strings and small helpers of the standard library, which often carry a launch's sizes."""

from __future__ import annotations

from dataclasses import dataclass

from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.host.api import ApiCall, method_models, models
from warplens_rules.model import ir
from warplens_rules.model.types import CHAR, INT, UNSIGNED_LONG, IntType, StructType, is_size_type
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.value import ZERO, Ref, Value, number


@dataclass(frozen=True)
class Text:
    """The origin of a `std::string` of known length."""

    length: Value


def length_of(text: Value) -> Value | None:
    if isinstance(text.origin, ir.String):
        return Value(UNSIGNED_LONG, len(text.origin.value)) if text.origin.value.isascii() else None
    return text.origin.length if isinstance(text.origin, Text) else None


def construct_string(m: Interpreter, ref: Ref, given: list[Value], node: ir.Node) -> None:
    first = m.read(given[0], node) if given else ZERO
    repeats = len(given) == 2 and isinstance(first.type, IntType)
    length = m.known(first) if repeats else length_of(first) if len(given) == 1 else None
    text = Value(ref.type, None)
    text.origin = Text(length) if length else None
    m.store(ref, text, node)


def _length(text: Value) -> Value:
    return length_of(text) or Value(UNSIGNED_LONG, None)


def _characters(call: ApiCall) -> Value:
    text, memory = call.m.read(call.lvalue, call.node), Allocation("", "host", None, CHAR, call.node)
    memory.allocator, memory.site, memory.fill = "std::string", call.m.site(call.node), Value(CHAR, None)
    pointer = memory.start()
    pointer.origin = text.origin if isinstance(text.origin, Text) else None
    return pointer


def _array_element(call: ApiCall) -> Value:
    first, count = call.m.elements(call.lvalue, call.node)
    end = call.m.arithmetic("-", count, Value(INT, 1), call.node) if call.name == "back" else ZERO
    return call.m.element(first, call.value(0, end), call.node, call.f)


def _note_move(call: ApiCall) -> None:
    """Only what moves itself is followed far enough to be destroyed afterwards."""
    for operand in call.operands if len(call.operands) == 1 else ():
        if isinstance(operand, Ref) and operand.memory is not None:
            operand.memory.moved |= not isinstance(operand.type, StructType) or operand.type.size is None


def _exchange(call: ApiCall) -> Value | None:
    if len(call.operands) != 2 or not isinstance(target := call.operands[0], Ref):
        return None
    old = call.value(0)
    call.m.store(target, call.m.coerce(call.operands[1], target.type, call.node, call.f), call.node)
    return old


def _method(call: ApiCall) -> Value | None:
    """`std::size(x)` and its kin."""
    if len(call.operands) != 1 or not call.foreign.path.startswith("std::"):
        return None
    return call.m.call_method(call.operands[0], call.name, None, [], call.node, call.f)


def _bits(call: ApiCall) -> Value | None:
    value = call.size(0)
    if not isinstance(number(value), int) or value.data <= 0:
        return None
    if call.name == "bit_ceil":
        return Value(value.type, 1 << (value.data - 1).bit_length(), value.taint)
    return Value(INT, (64 if call.name.endswith("ll") else 32) - value.data.bit_length(), value.taint)


def _ceil_div(call: ApiCall) -> Value | None:
    if len(call.operands) != 2 or not all(is_size_type(item.type) for item in call.operands):
        return None
    m, total, part = call.m, call.value(0), call.value(1)
    padded = m.arithmetic("-", m.arithmetic("+", total, part, call.node), Value(INT, 1), call.node)
    return m.arithmetic("/", padded, part, call.node)


models(
    {
        # As libcu++, THC, CUTLASS and CUB call it.
        "ceil_div THCCeilDiv DivideAndRoundUp": _ceil_div,
        "move": _note_move,
        "exchange": _exchange,
        "size data begin end": _method,
        "bit_ceil __builtin_clz __builtin_clzll": _bits,
        "strlen": lambda call: _length(call.value(0)),
    }
)
method_models(
    "string",
    {"size length": lambda call: _length(call.m.read(call.lvalue, call.node)), "c_str data": _characters},
)
method_models("array", {"at front back": _array_element})
