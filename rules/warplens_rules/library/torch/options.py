"""Element types and devices, and the tensors that are made with them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from warplens_rules.library.host.api import ApiCall, models
from warplens_rules.library.host.heap import receiver_of
from warplens_rules.library.host.torch import CPU, ELEMENTS, Layout, Shape, Tensor, Trait, trait
from warplens_rules.library.table import LibraryObject
from warplens_rules.library.torch.handles import first_field, handle, tensor_of
from warplens_rules.model.types import BOOL, INT, LONG, UNKNOWN, IntType, OpaqueType, Type
from warplens_rules.values.origins import Symbol
from warplens_rules.values.value import Value, number

_OPTIONS = OpaqueType("__warplens_options", "__warplens_options")
_PRESERVE_FORMAT = 1
_USUAL_ELEMENT_SIZE = 4


@dataclass(frozen=True, eq=False)
class Options(LibraryObject):
    """None is what has not been set."""

    type_name = "__warplens::options"
    dtype: Value | None = None
    device: Value | None = None
    sets_format: bool = False
    pinned: bool = False


def _enum_name(type_: Type) -> str:
    return type_.enum.declaration.name if isinstance(type_, IntType) and type_.enum else ""


def _options_in(call: ApiCall, given: Value) -> Options:
    """What an argument says, whichever of the types it has that options can be made from."""
    given = first_field(call, given)
    value = call.m.read(given, call.node)
    if isinstance(value.data, Options):
        return value.data
    if isinstance(value.data, Tensor) or given.type.name == "__warplens_tensor":
        tensor = tensor_of(call, given)
        return Options(tensor.dtype, tensor.device)
    if given.type is BOOL:
        return Options()
    match _enum_name(given.type):
        case "ScalarType":
            return Options(dtype=value.retyped(INT))
        case "DeviceType":
            return Options(device=value.retyped(INT))
        case "MemoryFormat":
            return Options(sets_format=number(value) != _PRESERVE_FORMAT)
    return Options(trait("an element type"), trait("a device"), sets_format=True)


def _combined(call: ApiCall) -> Value:
    """Later arguments override earlier ones."""
    found = Options()
    for each in (_options_in(call, given) for given in call.operands):
        dtype, device = each.dtype or found.dtype, each.device or found.device
        found = Options(dtype, device, each.sets_format or found.sets_format, each.pinned or found.pinned)
    return Value(_OPTIONS, found)


def _place(call: ApiCall) -> Value:
    return Value(_OPTIONS, Options(device=_options_in(call, call.operands[0]).device))


def _dtype(call: ApiCall) -> Value:
    return _options_in(call, call.operands[0]).dtype or trait("the default element type")


def _device(call: ApiCall) -> Value:
    return _options_in(call, call.operands[0]).device or Value(INT, CPU)


def _dtype_of(call: ApiCall) -> Value:
    code = next((code for code, each in ELEMENTS.items() if each in call.foreign.arguments), None)
    return trait("an element type") if code is None else Value(INT, code)


def _element_size(call: ApiCall) -> Value:
    dtype = call.m.known(_dtype(call))
    if element := ELEMENTS.get(number(dtype)):
        return Value(LONG, element.size, dtype.taint)
    name = dtype.origin.name if isinstance(dtype.origin, Symbol) else "an element type"
    return call.h.device.value(f"the size of {name}", _USUAL_ELEMENT_SIZE)


def _examined(call: ApiCall) -> Value:
    value = call.value(0)
    if isinstance(value.origin, Trait):
        value.origin.examined = True
    return value


def _current(call: ApiCall) -> Value:
    """The current stream or device. To ask for a tensor's device is to look where it is."""
    if isinstance(origin := call.value(0).origin, Trait):
        origin.examined = True
    return Value(UNKNOWN, None)


def _new(call: ApiCall, name: str, shape: Shape, layout: Layout | None) -> Value:
    options = _options_in(call, call.operands[1])
    device = trait("a device") if options.pinned else options.device or Value(INT, CPU)
    dtype = options.dtype or trait("the default element type")
    tensor = Tensor(receiver_of(call.node) or name, shape, dtype, device, layout, bool(number(call.value(2))))
    shape.name = shape.name or tensor.name
    memory = tensor.memory()
    memory.node, memory.site = call.node, call.m.site(call.node)
    if memory.space == "host":
        memory.allocator = getattr(call.node, "callee", call.node).text
    call.h.heap.allocations.append(memory)
    return handle(tensor)


def _make(call: ApiCall) -> Value:
    return _new(call, "a new tensor", tensor_of(call, call.operands[0]).shape, None)


def _like(call: ApiCall) -> Value:
    """It keeps the order of its model's strides."""
    model, options = tensor_of(call, call.operands[0]), _options_in(call, call.operands[1])
    return _new(call, model.name, model.shape, None if options.sets_format else model.layout)


def _contiguous(call: ApiCall) -> Value:
    tensor = tensor_of(call, call.operands[0])
    if tensor.layout is None:
        return handle(tensor)
    tensor.written()
    copy = replace(tensor, layout=None, pointer_taken=None, properties={}, _memory=None)
    return handle(copy)


def derived(call: ApiCall, source: Tensor) -> Tensor:
    """The result of an operation that is not followed, which may be a view."""
    source.written()
    tensor = Tensor.unknown(receiver_of(call.node) or " ".join(call.node.text.split())[:40])
    if isinstance(source.device.origin, Trait) or number(source.device) != CPU:
        tensor.device = source.device
    return tensor


models(
    {
        "__warplens_with": _combined,
        "__warplens_place": _place,
        "__warplens_pinned": lambda call: Value(_OPTIONS, Options(pinned=True)),
        "__warplens_dtype": _dtype,
        "__warplens_device": _device,
        "__warplens_dtype_of": _dtype_of,
        "__warplens_element_size": _element_size,
        "__warplens_examined": _examined,
        "__warplens_current": _current,
        "__warplens_make": _make,
        "__warplens_like": _like,
        "__warplens_contiguous": _contiguous,
        "__warplens_derived": lambda call: handle(derived(call, tensor_of(call, call.operands[0]))),
    }
)
