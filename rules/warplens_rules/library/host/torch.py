"""PyTorch's tensors and dispatch macros, without its headers."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

from warplens_rules.interpret.compile.expressions import is_list
from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.library.accessors import accessor
from warplens_rules.library.host.api import ApiCall, method_models, models
from warplens_rules.library.host.heap import receiver_of
from warplens_rules.library.host.host import Host
from warplens_rules.library.table import LibraryObject
from warplens_rules.model.types import (
    FLOAT,
    INT,
    LONG,
    UNKNOWN,
    VOID,
    FloatType,
    IntType,
    OpaqueType,
    StructType,
    Type,
    pointer_to,
)
from warplens_rules.semantics.entities import CALLABLE
from warplens_rules.semantics.runtime_structs import accessor_of
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.host_records import Allocation, Context
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import Value, number

TENSOR = OpaqueType("at::Tensor", "Tensor")
_FACTORIES = ("empty", "zeros", "ones", "full", "rand", "randn")


class TensorMemory(Allocation):
    tensor: Tensor


@dataclass(eq=False)
class Tensor(LibraryObject):
    """Its sizes become inputs as they are asked for. `rank` is None until something fixes it."""

    type_name = "at::Tensor"
    name: str
    sizes: dict[int, Value] = field(default_factory=dict)
    rank: int | None = None
    element: Type | None = None
    # The undecided branches inside which `element` was asked for. Another may ask for another type.
    typed_in: Context = ()
    blank: bool = False
    _counted: bool = False
    _memory: TensorMemory | None = None
    _properties: dict[str, Value] = field(default_factory=dict)

    def size(self, axis: int) -> Value:
        if axis < 0 and self.rank is not None:
            axis += self.rank
        if axis not in self.sizes:
            self.sizes[axis] = Value(LONG, None)
            self.sizes[axis].origin = Symbol(f"{self.name}.size({axis})")
        return self.sizes[axis]

    def count(self, h: Host) -> Value:
        """The product of the sizes. Those not asked for so far are taken to be absent."""
        self._counted = True
        axes = range(self.rank) if self.rank is not None else sorted(self.sizes) or [0]
        sizes = [h.m.known(self.size(axis)) for axis in axes]
        first = convert(sizes[0], LONG) if sizes else Value(LONG, 1)
        return reduce(lambda a, b: binary("*", a, b), sizes[1:], first)

    def packed(self, h: Host, type_: StructType, element: Type) -> Value:
        """An accessor. An axis that a count has taken to be absent has one element."""
        absent = self._counted and self.rank is None
        sizes = [
            self.property(f"size({axis})", 1) if absent and axis not in self.sizes else self.size(axis)
            for axis in range(len(type_.fields) - 1)
        ]
        pointer = Value(pointer_to(element), 0)
        pointer.memory = self.memory()
        return accessor(type_, pointer, [convert(h.m.known(size), LONG) for size in sizes])

    def property(self, name: str, usual: int | None = None) -> Value:
        if name not in self._properties:
            self._properties[name] = Value(LONG if usual else UNKNOWN, None)
            self._properties[name].origin = Symbol(
                f"{self.name}.{name}()", sampled=usual is not None, usual=usual
            )
        return self._properties[name]

    def memory(self) -> TensorMemory:
        if self._memory is None:
            self._memory = TensorMemory(self.name, "unknown", None, VOID, None)
            self._memory.tensor, self._memory.filled = self, 0 if self.blank else None
            self._memory.foreign, self._memory.fill = self.rank is None, Value(VOID, None)
        return self._memory

    def measure(self, h: Host, pointee: Type) -> None:
        """Gives the memory its size, if all the tensor's sizes have been asked for."""
        own = self.element if h.log.certainly_after(self.typed_in) else None
        memory, element = self.memory(), own or pointee
        complete = self.rank is not None or (
            self.sizes and sorted(self.sizes) == list(range(len(self.sizes)))
        )
        memory.size = None
        if complete and isinstance(element, (IntType, FloatType)) and (own or element.size > 1):
            count = self.count(h)
            memory.size, memory.size_taint = (
                number(count) and count.data * element.size,
                count.taint & NOT_FROM_SOURCE,
            )
            memory.type = element


@dataclass(frozen=True, eq=False)
class Sizes(LibraryObject):
    type_name = "at::IntArrayRef"
    tensor: Tensor


def _axis(call: ApiCall) -> int | None:
    axis: int | None = number(call.m.known(call.value(0)))
    return axis


def _size(call: ApiCall, tensor: Tensor) -> Value | None:
    axis = _axis(call)
    return None if axis is None else tensor.size(axis)


def _rank(tensor: Tensor) -> Value:
    return tensor.property("dim", 1) if tensor.rank is None else Value(LONG, tensor.rank)


def _stride(call: ApiCall) -> Value | None:
    tensor, axis = call.this.data, _axis(call)
    if axis is None:
        return None
    rank = tensor.rank or max(tensor.sizes, default=0) + 1
    later = [call.m.known(tensor.size(each)) for each in range(axis + 1, rank)]
    is_known = axis == -1 or (axis >= 0 and (later or tensor.rank is not None))
    product = reduce(lambda a, b: binary("*", a, b), later, Value(LONG, 1))
    return product if is_known else tensor.property(f"stride({axis})", 1024)


def _data(call: ApiCall) -> Value:
    tensor, element = call.this.data, next(iter(call.foreign.arguments), None)
    if isinstance(element, Type):
        tensor.element, tensor.typed_in = element, call.h.log.context
    pointer = Value(pointer_to(element if isinstance(element, Type) else VOID), 0)
    pointer.memory = tensor.memory()
    return pointer


def _other_method(call: ApiCall) -> Value:
    h, name, explicit, given = call.h, call.name, call.foreign.arguments, call.operands
    tensor: Tensor = call.this.data
    if name.endswith("_") or name.startswith(
        ("view", "reshape", "packed_accessor", "accessor", "narrow", "slice", "select")
    ):
        tensor.memory().filled = None
    if "packed_accessor" in name and len(explicit) > 1 and isinstance(explicit[1], Value):
        type_ = accessor_of(explicit[0], number(explicit[1]))
        if type_ is not None:
            tensor.memory().filled = None
            return tensor.packed(h, type_, explicit[0])
    if not given and not name.endswith("_") and name not in ("clone", "t", "flatten", "squeeze", "cpu"):
        return tensor.property(name)
    return (
        Value(TENSOR, Tensor(f"{tensor.name}.{name}(...)"))
        if not name.startswith(("packed", "accessor"))
        else Value(UNKNOWN, None)
    )


def _dispatch(call: ApiCall) -> Value | None:
    closure = call.value(len(call.operands) - 1).data
    if not isinstance(closure, Closure):
        return None
    is_integer = "INDEX" in call.name or "INTEGRAL" in call.name
    alias = {"index_t" if "INDEX" in call.name else "scalar_t": INT if is_integer else FLOAT}
    frame = Frame(closure.frame.scope.child(alias), closure.frame.this)
    frame.locals = closure.frame.locals
    return call.m.call(Value(CALLABLE, closure._replace(frame=frame)), [], call.node, call.f)


def _factory(call: ApiCall) -> Value | None:
    h, name, node = call.h, call.name, call.node
    values = [h.m.read(item, node) for item in call.operands]
    tensor, shape = Tensor("", blank=name.startswith("empty")), values[0].data
    source = shape.tensor if isinstance(shape, Sizes) else shape
    if isinstance(source, Tensor):
        tensor.sizes, tensor.rank, tensor.name = source.sizes, source.rank, f"{name}({source.name})"
    elif is_list(values[0]) or isinstance(values[0].type, IntType):
        sizes = [h.m.read(item, node) for item in shape[0]] if is_list(values[0]) else values[:1]
        tensor.sizes, tensor.rank = dict(enumerate(sizes)), len(sizes)
    else:
        return None
    tensor.name = receiver_of(node) or tensor.name
    h.heap.allocations.append(tensor.memory())
    return Value(TENSOR, tensor)


_NAMES = (
    f"{space}::{name}{like}" for space in ("torch", "at") for name in _FACTORIES for like in ("", "_like")
)
models({" ".join(_NAMES): _factory, "AT_DISPATCH_*": _dispatch}, takes=1)
models({"cuda::warp_size": lambda call: Value(INT, 32)})
method_models(
    Tensor.type_name,
    {
        "size": lambda call: _size(call, call.this.data),
        "sizes": lambda call: Value(UNKNOWN, Sizes(call.this.data)),
        "numel": lambda call: call.this.data.count(call.h),
        "dim ndimension": lambda call: _rank(call.this.data),
        "stride": _stride,
        "data data_ptr const_data_ptr mutable_data_ptr": _data,
        "contiguous cuda detach": lambda call: call.this,
        "*": _other_method,
    },
)
method_models(
    Sizes.type_name,
    {
        "operator[]": lambda call: _size(call, call.this.data.tensor),
        "size": lambda call: _rank(call.this.data.tensor),
    },
)
