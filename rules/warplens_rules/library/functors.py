"""The function objects that reductions, scans and sorts take."""

from __future__ import annotations

from warplens_rules.library.table import Call, method, primitive
from warplens_rules.model.types import VOID, Type
from warplens_rules.semantics.resolve import as_type
from warplens_rules.values.conversions import select, spoiled_by, truth
from warplens_rules.values.value import Value, unknown_from

_SYMBOLS = {"plus": "+", "Sum": "+", "minus": "-", "multiplies": "*", "divides": "/", "modulus": "%"}
_SYMBOLS |= {"bit_and": "&", "bit_or": "|", "bit_xor": "^"}
_TESTS = {"less": "<", "greater": ">", "less_equal": "<=", "greater_equal": ">="}
_TESTS |= {"equal_to": "==", "Equality": "==", "not_equal_to": "!=", "Inequality": "!="}
_GREATER, _LESSER = ("maximum", "Max"), ("minimum", "Min")
_NAMES = " ".join((*_SYMBOLS, *_TESTS, *_GREATER, *_LESSER))


@primitive(_NAMES)
def _make(call: Call) -> Value | None:
    return None if call.given else Value(as_type(call.name, call.f.scope), {})


@method(_NAMES, "operator()", takes=2)
def _apply(call: Call) -> Value:
    m, node, f, functor = call.m, call.node, call.f, call.this.type
    name, given = getattr(functor, "identifier", ""), call.values()[:2]
    type_ = next(
        (x for x in getattr(functor, "arguments", ()) if isinstance(x, Type) and x is not VOID), None
    )
    first, second = (m.coerce(item, type_, node, f) for item in given) if type_ else given
    if name in _TESTS:
        return m.operate(_TESTS[name], first, second, node, f)
    if name in _SYMBOLS:
        result = m.operate(_SYMBOLS[name], first, second, node, f)
        return m.coerce(result, type_, node, f) if type_ else result
    is_less, second = m.operate("<", first, second, node, f), m.coerce(second, first.type, node, f)
    if (holds := truth(is_less)) is None:
        return unknown_from(first.type, first, second)
    picked = select(holds, *((second, first) if name in _GREATER else (first, second)), is_less.taint)
    return spoiled_by(picked, first, second)
