"""Textures, which hold unknown data, and surfaces, at whose elements threads can race."""

from __future__ import annotations

from warplens_rules.library.device.modelling import uncomputed
from warplens_rules.library.table import DEVICE, Call, primitive
from warplens_rules.model.types import (
    FLOAT,
    LONG,
    UNSIGNED_CHAR,
    OpaqueType,
    PointerType,
    Type,
    array_of,
    pointer_to,
)
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import LOADED, UNMODELLED, VARYING
from warplens_rules.values.value import NOTHING, Ref, Value, ref_at, unknown_from

# More bytes than a surface has in a row, and more rows than in a layer.
_SIDE = 1 << 20
_AXES = {"1D": 1, "2D": 2, "3D": 3, "1DLayered": 2, "2DLayered": 3, "Cubemap": 3, "CubemapLayered": 3}


def _fetched_type(call: Call) -> Type:
    """A texture reference has it in its own type, unless it is read as normalised floats."""
    reference = call.given[0].type if call.given else None
    arguments = reference.arguments if isinstance(reference, OpaqueType) else ()
    own = arguments[0] if arguments and isinstance(arguments[0], Type) else None
    is_plain = len(arguments) < 3 or "ElementType" in str(getattr(arguments[2], "identifier", ""))
    return call.explicit_type() or (own if is_plain else None) or FLOAT


@primitive("tex1D* tex2D* tex3D* texCubemap*", where=DEVICE, gives=_fetched_type)
def _fetch(call: Call) -> Value:
    """The result is unknown, and so is whatever an argument points to."""
    values = call.values()
    for item in values:
        if item.memory is not None:
            call.m.forget(item.memory, LOADED | VARYING)
    result = unknown_from(_fetched_type(call), *values)
    result.taint = result.taint & ~UNMODELLED | LOADED
    return result


def _element(call: Call, handle: int, type_: Type) -> Ref | None:
    """Handles have no values here, so a surface is known by the kernel's variable that holds it."""
    m, holder = call.m, call.given[handle]
    axes = _AXES[call.name.identifier.removeprefix("surf").removesuffix("read").removesuffix("write")]
    corner = [convert(call.value(index), LONG) for index in range(handle + 1, len(call.given))][:axes]
    is_named = isinstance(holder, Ref) and isinstance(holder.data, int) and not m.calls
    if not is_named or holder.memory is None or call.lanes.is_alone or len(corner) < axes:
        call.lanes.approximate(call.node, f"`{call.name.identifier}`")
        return None
    key = ("surface", holder.memory, holder.data)
    if key not in m.statics:
        bytes_: Type = array_of(UNSIGNED_CHAR, _SIDE)
        for _ in range(axes - 1):
            bytes_ = array_of(bytes_, _SIDE)
        m.statics[key] = Memory(holder.memory.name, "unknown", None, bytes_, None).whole()
    address = m.statics[key].retyped(pointer_to(UNSIGNED_CHAR))
    for axis, index in enumerate(corner):
        address = binary("+", address, binary("*", index, Value(LONG, _SIDE**axis)))
    return ref_at(address, type_)


@primitive(" ".join(f"surf{shape}read" for shape in _AXES), where=DEVICE, takes=2, gives=_fetched_type)
def _read(call: Call) -> Value:
    has_target = isinstance(call.given[0].type, PointerType)
    type_ = call.target_type() if has_target else _fetched_type(call)
    result = uncomputed(call, type_).retyped(type_, LOADED | VARYING)
    if element := _element(call, has_target, type_):
        result = call.m.load(element, call.node)
    if has_target:
        call.m.store(call.target(0), result, call.node)
    return result


@primitive(" ".join(f"surf{shape}write" for shape in _AXES), where=DEVICE, takes=3)
def _write(call: Call) -> Value:
    value = call.value(0)
    type_ = uncomputed(call, call.explicit_type() or value.type).type
    if element := _element(call, 1, type_):
        call.m.store(element, call.m.coerce(value, type_, call.node, call.f), call.node)
    return NOTHING
