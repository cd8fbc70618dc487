"""Extents, strides and views."""

from __future__ import annotations

from dataclasses import replace

from warplens_rules.library.host.api import ApiCall, models
from warplens_rules.library.host.containers import Vector
from warplens_rules.library.host.heap import receiver_of
from warplens_rules.library.host.torch import HANDLE, Layout, Shape, Tensor, product
from warplens_rules.library.torch.handles import axis_of, first_field, foresee, handle, tensor_of
from warplens_rules.model.types import BOOL, LONG, ArrayType, IntType
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import NOTHING, Value, number

_HIGHEST_RANK = 8
_USUAL_STRIDE = 1024


def _shape(call: ApiCall, index: int = 0) -> Shape:
    return tensor_of(call, call.operands[index]).shape


def _size(call: ApiCall) -> Value:
    axis = axis_of(call, 1)
    return Value(LONG, None) if axis is None else _shape(call).extent(call.h, axis)


def _count(call: ApiCall) -> Value:
    foresee(call, shape := _shape(call))
    return shape.count(call.h)


def _rank(call: ApiCall) -> Value:
    shape = _shape(call)
    if shape.rank is not None:
        return Value(LONG, shape.rank)
    if shape.asked_rank is None:
        foresee(call, shape)
        usual, shape.asked_rank = len(shape.axes(call.h)), Value(LONG, None)
        shape.asked_rank.origin = Symbol(f"{shape.name}.dim()", usual=usual)
    return shape.asked_rank


def _stride(call: ApiCall) -> Value:
    """That of a contiguous tensor, which is one of those that the code admits."""
    h, tensor, axis = call.h, tensor_of(call, call.operands[0]), axis_of(call, 1)
    shape = tensor.shape
    if tensor.layout:
        tensor.layout.examined = True
    if axis is None:
        return Value(LONG, None)
    foresee(call, shape)
    axes, is_fixed = shape.axes(h), shape.known_rank(h) is not None
    later = axes[axis + 1 :] if axis >= 0 else [*range(axis + 1, 0)]
    if axis == -1 or is_fixed or (axis >= 0 and later):
        return product(h, [shape.extent(h, each) for each in later])
    name = f"stride({axis})"
    if name not in tensor.properties:
        tensor.properties[name] = Value(LONG, None)
        tensor.properties[name].origin = Symbol(f"{tensor.name}.{name}", usual=_USUAL_STRIDE)
    return tensor.properties[name]


def _listed(call: ApiCall) -> list[Value] | None:
    """The numbers that an `IntArrayRef` is made of."""
    m, node, given = call.m, call.node, call.operands
    if len(given) != 1 or isinstance(given[0].type, IntType):
        return [m.read(each, node) for each in given]
    if not isinstance(given[0].type, ArrayType) and not isinstance(m.read(given[0], node).data, Vector):
        return None
    first, count = m.elements(given[0], node)
    if number(count) not in range(_HIGHEST_RANK + 1):
        return None
    return [m.read(m.element(first, Value(LONG, index), node, call.f), node) for index in range(count.data)]


def _make_shape(call: ApiCall) -> Value:
    given = call.operands
    if len(given) == 1 and first_field(call, given[0]).type.name == HANDLE.name:
        return handle(tensor_of(call, given[0]))
    # With a pointer and a count, or with what is not followed, the rank is open.
    listed, tensor = _listed(call), Tensor.unknown(receiver_of(call.node) or "a shape")
    if listed is not None and all(each.memory is None for each in listed):
        tensor.shape = Shape.of([convert(each, LONG) for each in listed])
    return handle(tensor)


def _same_shape(call: ApiCall) -> Value:
    """Shapes that may be equal are made so, which is the case that the code goes on with."""
    h, tensors = call.h, [tensor_of(call, each) for each in call.operands]
    one, other = sorted(tensors, key=lambda each: (each.shape.rank is None, -len(each.shape.extents)))
    if one.shape is other.shape:
        return Value(BOOL, 1, CHOSEN)
    if other.shape.rank is not None:
        return Value(BOOL, None)
    shape, earlier = one.shape, other.shape
    for axis, extent in earlier.extents.items():
        equal = call.m.compare("==", extent, shape.extent(h, axis), call.node)
        if number(equal) == 0:
            return equal
        if equal.data is None:
            # Neither is sampled, or only one: a choice between them ties them.
            call.m.either_value(Value(BOOL, 1), Value(BOOL, 0), equal)
    # Tensors that were made like it follow.
    vars(earlier).update(vars(shape))
    other.shape = shape
    return Value(BOOL, 1, CHOSEN)


def _view(call: ApiCall, source: Tensor, shape: Shape, layout: Layout | None) -> Value:
    """It gets memory of its own, so what goes through it does not meet what goes through its source."""
    source.written()
    shape.name = shape.name or source.name
    view = Tensor(receiver_of(call.node) or source.name, shape, source.dtype, source.device, layout)
    view.memory().foreign = source.memory().foreign or shape.rank is None
    return handle(view)


def _reshape(call: ApiCall) -> Value:
    h, source, shape = call.h, tensor_of(call, call.operands[0]), _shape(call, 1)
    inferred = next((axis for axis, each in shape.extents.items() if number(each) == -1), None)
    if inferred is not None:
        rest = {axis: each for axis, each in shape.extents.items() if axis != inferred}
        shape = replace(shape, name=receiver_of(call.node) or f"{source.name}.view(...)", extents=rest)
        if source.shape.is_drawn(h) or not rest:
            total, part = product(h, [source.shape.count(h)]), product(h, [*rest.values()])
            if number(total) is not None and number(part) and not total.data % part.data:
                rest[inferred] = binary("/", total, part)
        shape.extent(h, inferred)
    return _view(call, source, shape, source.layout)


def _reordered(call: ApiCall, order: list[int | None] | None) -> Value:
    source = tensor_of(call, call.operands[0])
    name = receiver_of(call.node) or " ".join(call.node.text.split())
    shape = Shape(name)
    if order is not None and None not in order:
        shape = Shape.of([source.shape.extent(call.h, axis or 0) for axis in order])
    return _view(call, source, shape, Layout(name, call.node))


def _permute(call: ApiCall) -> Value:
    order = _shape(call, 1)
    return _reordered(call, None if order.rank is None else [*map(number, order.extents.values())])


def _transpose(call: ApiCall) -> Value:
    rank, one, other = _shape(call).known_rank(call.h), axis_of(call, 1), axis_of(call, 2)
    if not rank or one is None or other is None:
        return _reordered(call, None)
    swapped = {one % rank: other % rank, other % rank: one % rank}
    return _reordered(call, [swapped.get(axis, axis) for axis in range(rank)])


def _resize(call: ApiCall) -> Value:
    tensor = tensor_of(call, call.operands[0])
    tensor.shape, tensor.layout = _shape(call, 1), None
    tensor.written()
    return NOTHING


models(
    {
        "__warplens_size": _size,
        "__warplens_count": _count,
        "__warplens_rank": _rank,
        "__warplens_stride": _stride,
        "__warplens_shape": _make_shape,
        "__warplens_same_shape": _same_shape,
        "__warplens_view": _reshape,
        "__warplens_permute": _permute,
        "__warplens_transpose": _transpose,
        "__warplens_resize": _resize,
    }
)
