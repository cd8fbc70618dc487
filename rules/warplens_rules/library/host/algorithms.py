"""The algorithms of the standard library and of Thrust, as far as they touch memory or give a size."""

from __future__ import annotations

from functools import partial

from warplens_rules.interpret.frames import Closure
from warplens_rules.library.host.api import ApiCall, models
from warplens_rules.library.host.containers import bare
from warplens_rules.model.types import INT, UNKNOWN, UNSIGNED_CHAR, FloatType, IntType, PointerType, extent
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.value import NOTHING, ZERO, Value, number, ref_at

_MOST_FOLDED = 8
_READING = (
    "accumulate reduce inner_product count count_if all_of any_of none_of min_element max_element "
    "minmax_element equal find find_if is_sorted memcmp fwrite"
)
_WRITING = "fill fill_n iota generate generate_n sort stable_sort shuffle reverse sequence memset fread"
# Those that read their first range and write from their third argument on.
_COPYING = "copy copy_n inclusive_scan exclusive_scan partial_sum"
# Those that read their first range, and whose other effects are not followed.
_VISITING = "transform transform_reduce for_each copy_if mismatch lower_bound upper_bound binary_search"
# Where the second range starts.
_COMPARING = {"equal": 2, "mismatch": 2, "inner_product": 2, "memcmp": 1}


def _touch_range(call: ApiCall, first: Value, last: Value, writes: bool) -> None:
    """The host goes through the elements from `first` up to `last`, or some from `first` on."""
    h, memory = call.h, first.memory
    if memory is None or not isinstance(first.type, PointerType):
        return
    if last.memory is memory and last.data == first.data:
        return
    ref = ref_at(first, first.type.target)
    if h.heap.touch(ref, call.node, writes) and writes:
        h.m.forget(memory, 0)
    elif last.memory is memory and last.data:
        ref.data, ref.taint = last.data - extent(ref.type), ref.taint | last.taint
        h.heap.touch(ref, call.node, False)


def _few(first: Value, last: Value) -> int | None:
    """The length of a short range on the host."""
    if (
        first.memory is None
        or first.memory.space not in ("host", "literal")
        or first.memory is not last.memory
    ):
        return None
    if not isinstance(first.type, PointerType) or first.data is None or last.data is None:
        return None
    count: int = (last.data - first.data) // extent(first.type.target)
    return count if 0 <= count <= _MOST_FOLDED else None


def _accumulate(call: ApiCall) -> Value | None:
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


def _extreme(call: ApiCall) -> Value | None:
    m, first, last = call.m, call.value(0), call.value(1)
    if len(call.operands) != 2 or not (count := _few(first, last)):
        return None
    refs = [m.element(first, Value(INT, index), call.node, call.f) for index in range(count)]
    values = [m.load(ref, call.node) for ref in refs]
    if any(number(value) is None or value.taint for value in values):
        return None
    pick = max if call.name == "max_element" else min
    return refs[pick(range(count), key=lambda index: values[index].data)].address()


def _with_data(call: ApiCall) -> Value | None:
    """The algorithms that fill or copy an array of numbers, where its contents are kept."""
    data, kind = call.h.data, call.name
    if data is None or len(call.operands) != 3:
        return None
    first, second, third = (bare(call.m.known(call.m.read(item, call.node))) for item in call.operands)
    if not isinstance(first.type, PointerType):
        return None
    if kind == "memset":
        return first if data.fill(first, convert(second, UNSIGNED_CHAR), number(third)) else None
    element, count = first.type.target, number(second if kind == "fill_n" else binary("-", second, first))
    if kind == "copy":
        is_plain = third.type.name == first.type.name and isinstance(third.data, int) and count is not None
        done = is_plain and data.copy(third, first, count * extent(element))
    else:
        is_number = isinstance(element, IntType | FloatType)
        done = is_number and data.fill(first, convert(third, element), count, kind == "iota")
    return Value(first.type, None) if done else None


def _algorithm(
    call: ApiCall, *, writes: bool = False, copies: bool = False, known: bool = True
) -> Value | None:
    """Given bare pointers and no execution policy, Thrust's algorithms run on the host too."""
    first, last = call.value(0), call.value(1)
    if first.memory is None:
        return None
    _touch_range(call, first, last, writes)
    if call.name in _COMPARING:
        _touch_range(call, call.value(_COMPARING[call.name]), NOTHING, False)
    if not known or (copies and call.value(2).memory is None):
        return None
    if copies:
        _touch_range(call, call.value(2), NOTHING, True)
    elif call.name == "memset" and number(last) == 0 and first.data == 0:
        whole = number(call.size(2)) == first.memory.size
        if whole and first.memory.space != "global":
            first.memory.fill = ZERO
    return Value(UNKNOWN, None, UNMODELLED)


# An algorithm is first tried with its values.
models(
    {
        "memset fill fill_n iota copy": _with_data,
        "accumulate": _accumulate,
        "max_element min_element": _extreme,
    }
)
models(
    {
        _READING: _algorithm,
        _WRITING: partial(_algorithm, writes=True),
        _COPYING: partial(_algorithm, copies=True),
        _VISITING: partial(_algorithm, known=False),
    }
)
