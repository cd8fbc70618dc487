"""Tensor maps on the host, and the driver's entry points by name."""

from __future__ import annotations

from dataclasses import dataclass

from warplens_rules.library.host.api import ApiCall, models
from warplens_rules.model import ir
from warplens_rules.model.formats.tensor_maps import MOST_AXES, TENSOR_MAP, Mistake, TensorMap
from warplens_rules.model.types import INT, PointerType
from warplens_rules.semantics.entities import Foreign
from warplens_rules.values.conversions import convert
from warplens_rules.values.host_records import Record
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import ZERO, Value, number, ref_at


@dataclass(eq=False)
class BadTensorMap(Record):
    """`taint` is that of the numbers at fault."""

    mistake: Mistake
    taint: int


def _listed(call: ApiCall, index: int, count: int) -> list[Value]:
    m, first = call.m, call.value(index)
    if not isinstance(first.type, PointerType):
        return [Value(INT, None)] * count
    items = (m.element(first, Value(INT, at), call.node, call.f) for at in range(count))
    return [m.known(m.read(item, call.node)) for item in items]


def _encode(call: ApiCall) -> Value:
    m, place, address = call.m, ref_at(call.value(0), TENSOR_MAP), call.value(3)
    rank = number(m.known(call.value(2)))
    axes = min(rank or 0, MOST_AXES)
    lists = [_listed(call, index, axes - (index == 5)) for index in (4, 5, 6, 7)]
    choices = [m.known(call.value(index)) for index in (1, 8, 9, 11)]
    given = [*(item for items in lists for item in items), *choices]
    numbers = {at: Value(field.type, None) for field in TENSOR_MAP.fields.values() if (at := field.offset)}
    if rank is not None and all(isinstance(number(item), int) for item in given):
        sizes, strides, box, steps = (tuple(map(number, items)) for items in lists)
        described = TensorMap(sizes, strides, box, steps, *map(number, choices))
        if rank > MOST_AXES:
            described = described._replace(sizes=())
        _judge(call, described, address, lists)
        taint = 0
        for item in given:
            taint |= item.taint & NOT_FROM_SOURCE
        for at, known in zip(list(numbers), described.numbers, strict=True):
            numbers[at] = convert(Value(INT, known, taint), numbers[at].type)
    m.store(
        place,
        Value(TENSOR_MAP, {0: address.retyped(TENSOR_MAP.fields["address"].type), **numbers}),
        call.node,
    )
    return ZERO


def _judge(call: ApiCall, described: TensorMap, address: Value, lists: list[list[Value]]) -> None:
    found = []
    for mistake in described.mistakes():
        items = lists[mistake.argument - 4] if 4 <= mistake.argument <= 7 else []
        taint = items[mistake.axis].taint & NOT_FROM_SOURCE if items else 0
        if mistake.is_accepted:
            # Two inputs may have been given the same sample. One that is its own stride counts elements.
            sizes = 0
            for size in lists[0][: mistake.axis + 1]:
                sizes |= size.taint & NOT_FROM_SOURCE
            taint = 0 if taint == sizes else taint | sizes
        found.append((mistake, taint))
    memory, start = address.memory, address.data
    if memory is not None and isinstance(start, int) and not found:
        taint = address.taint | memory.size_taint
        for item in (*lists[0], *lists[1]):
            taint |= item.taint
        if memory.space == "host":
            found.append((Mistake("the tensor lies in host memory", 3, is_accepted=True), 0))
        elif start % 16:
            text = f"the tensor starts at byte {start} of its allocation, and must start at a multiple of 16"
            found.append((Mistake(text, 3), address.taint & NOT_FROM_SOURCE))
        elif described.is_modelled and memory.size is not None and start + described.extent > memory.size:
            text = f"the tensor spans {described.extent} bytes, but only {memory.size - start} are there"
            found.append((Mistake(text, 4, is_accepted=True), taint & NOT_FROM_SOURCE))
    for mistake, taint in found:
        call.h.log.emit(BadTensorMap(call.m.site(call.node), mistake, taint))


def _entry_point(call: ApiCall) -> Value | None:
    name = call.value(0).origin
    if not isinstance(name, ir.String):
        return None
    place = call.pointer_variable(1)
    call.m.store(place, Value(place.type, Foreign(name.value)), call.node)
    for index in range(2, len(call.operands)):
        # The result of the search, for which 0 is success.
        if call.value(index).memory is not None:
            call.give(index, ZERO)
    return ZERO


models({"cuTensorMapEncodeTiled": _encode}, takes=12)
models({"cudaGetDriverEntryPoint cudaGetDriverEntryPointByVersion cuGetProcAddress": _entry_point}, takes=3)
