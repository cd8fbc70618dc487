"""The ways to a tensor's data, the dispatch macros, and the methods that the model does not spell out."""

from __future__ import annotations

import re

from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.library.host.api import ApiCall, method_models, models
from warplens_rules.library.host.containers import Owner
from warplens_rules.library.host.torch import ELEMENTS, Tensor, Trait, WrongElement, is_tensor, tensors_in
from warplens_rules.library.torch.accessors import accessor
from warplens_rules.library.torch.handles import handle, tensor_of
from warplens_rules.library.torch.options import derived
from warplens_rules.model.types import (
    BOOL,
    FLOAT,
    HALF,
    INT,
    LONG,
    UNKNOWN,
    VOID,
    FloatType,
    IntType,
    Type,
    pointer_to,
)
from warplens_rules.semantics.entities import CALLABLE, unqualified
from warplens_rules.semantics.runtime_structs import accessor_of
from warplens_rules.values.conversions import convert
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import CHOSEN, SAMPLED
from warplens_rules.values.value import ZERO, Value, number

_TELLS_LAYOUT = ("is_contiguous", "strides", "suggest_memory_format", "is_non_overlapping_and_dense")
_GIVES_NO_TENSOR = re.compile(
    r"(is|has|sym)_.*|.*strides|item.*|defined|requires_grad|storage.*|layout|names?|suggest_memory_format"
    r"|toString|equal|allclose|chunk|split.*|unbind|sort|topk|max|min|record_stream|use_count"
)
_MOVES = ("pin_memory", "to", "cuda", "cpu")


def _pointer(call: ApiCall, tensor: Tensor) -> Value:
    element = unqualified(next(iter(call.foreign.arguments), VOID))
    element = element if isinstance(element, Type) else UNKNOWN
    if element is not VOID:
        tensor.element, tensor.typed_in = element, call.h.log.context
        _check_element(call, tensor, element)
    if any(number(each) == 0 and not each.taint & SAMPLED for each in tensor.shape.extents.values()):
        # A placeholder: its pointer is null, unless code out of sight has resized it.
        return Value(pointer_to(element), None)
    pointer = Value(pointer_to(element), 0)
    pointer.memory = tensor.memory()
    return pointer


def _check_element(call: ApiCall, tensor: Tensor, asked: Type) -> None:
    held, origin = tensor.known_element(call.h), tensor.dtype.origin
    if asked not in ELEMENTS.values() or held is asked or tensor.dtype.taint & CHOSEN:
        return
    if held or (isinstance(origin, Trait) and origin.dispatched):
        call.h.log.emit(WrongElement(call.m.site(call.node), tensor.name, asked, held), asked)


def _data(call: ApiCall) -> Value:
    tensor = tensor_of(call, call.operands[0])
    tensor.pointer_taken = tensor.pointer_taken or call.node
    return _pointer(call, tensor)


def _accessor(call: ApiCall) -> Value:
    h, tensor, explicit = call.h, tensor_of(call, call.this), call.foreign.arguments
    rank = number(explicit[1]) if len(explicit) > 1 and isinstance(explicit[1], Value) else None
    type_ = accessor_of(unqualified(explicit[0]), rank) if rank else None
    tensor.written()
    if type_ is None:
        return Value(UNKNOWN, None)
    # An axis that a count has taken to be absent has one element.
    usual = 1 if tensor.shape.counted else None
    sizes = [convert(h.m.known(tensor.shape.extent(h, axis, usual=usual)), LONG) for axis in range(rank or 0)]
    pointer = _pointer(call, tensor)
    if tensor.shape.rank in (None, rank):
        tensor.measure(h, VOID)
    return accessor(type_, pointer, sizes)


def _other_method(call: ApiCall) -> Value | None:
    if not is_tensor(call.this.type):
        return None
    name, tensor = call.name, tensor_of(call, call.this)
    if "accessor" in name:
        return _accessor(call)
    if name in _TELLS_LAYOUT and tensor.layout:
        tensor.layout.examined = True
    if _GIVES_NO_TENSOR.fullmatch(name):
        return _property(call, tensor)
    for other in (each for given in call.operands for each in tensors_in(given)):
        other.written()
    if name.endswith("_"):
        tensor.written()
        if name.startswith(("set", "squeeze", "unsqueeze", "transpose", "resize", "as_strided", "t_")):
            tensor.shape, tensor.layout = Tensor.unknown(tensor.name).shape, None
        return call.lvalue
    result = derived(call, tensor)
    if name in _MOVES:
        result.device = Tensor.unknown(result.name).device
    return Value(call.this.type, {0: handle(result)})


def _property(call: ApiCall, tensor: Tensor) -> Value:
    """With no arguments it is the same each time, but for a value in the tensor."""
    name, explicit = call.name, next(iter(call.foreign.arguments), None)
    is_flag = name.startswith(("is_", "has_")) or name in ("defined", "requires_grad")
    value = Value(
        BOOL if is_flag else explicit if isinstance(explicit, (IntType, FloatType)) else UNKNOWN, None
    )
    if name.startswith("item"):
        value.origin = Symbol(f"{tensor.name}.item()", ordered=False)
    elif not call.operands:
        value.origin = Symbol(f"{tensor.name}.{name}()", sampled=False)
        return tensor.properties.setdefault(name, value)
    return value


def _dispatch(call: ApiCall) -> Value | None:
    """Runs the lambda once: for the tensor's element type if that is known, or else for a likely one."""
    values = [call.m.read(each, call.node) for each in call.operands]
    at = next((index for index, each in enumerate(values) if isinstance(each.data, Closure)), None)
    if at is None:
        return None
    name, has_cases = call.name, call.name == "AT_DISPATCH_CASES"
    position = 0 if has_cases else max(at - 2, 0)
    given = call.operands[position]
    dtype = tensor_of(call, given).dtype if is_tensor(given.type) else values[position]
    code = number(call.m.known(dtype))
    if has_cases:
        cases = {number(values[index - 1]): index for index in range(2, len(values), 2)}
        at = cases.get(code, at)
        code = code if code in ELEMENTS else number(values[at - 1])
    likely = INT if "INDEX" in name or "INTEGRAL" in name else HALF if "REDUCED" in name else FLOAT
    closure = values[at].data
    alias = {"index_t" if "INDEX" in name else "scalar_t": ELEMENTS.get(code, likely)}
    frame = Frame(closure.frame.scope.child(alias), closure.frame.this)
    frame.locals = closure.frame.locals
    subject = dtype.origin if isinstance(dtype.origin, Trait) and not has_cases else Trait("")
    outer, subject.dispatched = subject.dispatched, True
    result = call.m.call(Value(CALLABLE, closure._replace(frame=frame)), [], call.node, call.f)
    subject.dispatched = outer
    return result


models({"__warplens_data": _data, "AT_DISPATCH_*": _dispatch}, takes=1)
# An optional tensor is followed as a pointer that may be null.
method_models(
    Owner.type_name,
    {
        "value": lambda call: call.m.element(call.this.data.pointer, ZERO, call.node, call.f),
        "has_value": lambda call: call.m.as_condition(call.this.data.pointer, call.node, call.f),
    },
)
method_models("at::Tensor", {"*": _other_method})
