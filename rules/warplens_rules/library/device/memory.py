"""Loads and stores with cache hints, and copies of bytes."""

from __future__ import annotations

from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.types import UNSIGNED_CHAR, UNSIGNED_LONG, VOID, array_of, pointer_to
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import LOADED
from warplens_rules.values.value import NOTHING, Value, number, ref_at, unknown_from


@primitive(
    "__ldg __ldcg __ldca __ldcs __ldlu __ldcv", where=DEVICE, takes=1, gives=Call.target_type, overloads=True
)
def _load(call: Call) -> Value:
    return call.m.load(call.target(0), call.node)


@primitive("__stwb __stcg __stcs __stwt", where=DEVICE, takes=2, overloads=True)
def _store(call: Call) -> Value:
    ref = call.target(0)
    call.m.store(ref, call.m.coerce(call.value(1), ref.type, call.node, call.f), call.node)
    return NOTHING


@primitive("__cvta_*", where=DEVICE, takes=1, gives=UNSIGNED_LONG)
def _address(call: Call) -> Value:
    return convert(call.value(0), UNSIGNED_LONG)


def _write_bytes(call: Call, target: Value, source: Value, count: Value, *, fills: bool) -> None:
    m, node, size = call.m, call.node, number(count)
    if size is None:
        call.lanes.gap(node, "the number of bytes that are copied or set is not known")
        if target.memory is not None:
            m.forget(target.memory, LOADED | count.taint)
        return
    if not size:
        return
    ref = ref_at(target, array_of(UNSIGNED_CHAR, size))
    if not fills:
        m.store(ref, m.load(ref_at(source, ref.type), node), node)
    elif number(source) == 0:
        m.zero(ref, node)
    elif m.guesses or size > m.most_private_indices:
        m.store(ref, unknown_from(ref.type, source), node)
    else:
        m.store(ref, Value(ref.type, dict.fromkeys(range(size), convert(source, UNSIGNED_CHAR))), node)


@primitive("memcpy __builtin_memcpy memset", where=DEVICE, takes=3, gives=pointer_to(VOID))
def _bytes(call: Call) -> Value:
    target, source, count, *_ = call.values()
    _write_bytes(call, target, source, count, fills=call.name.identifier == "memset")
    return target.retyped(pointer_to(VOID))
