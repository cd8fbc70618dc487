"""PyTorch's tensors and dispatch macros, without its headers."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any

from warplens_rules.interpret.compile.expressions import is_list
from warplens_rules.judge.streams import Context
from warplens_rules.library.accessors import accessor
from warplens_rules.model import ir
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
from warplens_rules.modes.sampler import Symbol
from warplens_rules.modes.survey.memory import receiver_of
from warplens_rules.modes.survey.trace import Allocation
from warplens_rules.semantics.entities import CALLABLE, Closure, Frame
from warplens_rules.semantics.runtime_structs import accessor_of
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import Value, number

if TYPE_CHECKING:
    from warplens_rules.modes.survey.machine import HostMachine

TENSOR = OpaqueType("at::Tensor", "Tensor")
_SAME_TENSOR = ("contiguous", "cuda", "detach")
_FACTORIES = ("empty", "zeros", "ones", "full", "rand", "randn")


class TensorMemory(Allocation):
    tensor: Tensor


@dataclass(eq=False)
class Tensor:
    """Its sizes become inputs as they are asked for. `rank` is None until something fixes it."""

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

    def count(self, m: HostMachine) -> Value:
        """The product of the sizes. Those not asked for so far are taken to be absent."""
        self._counted = True
        axes = range(self.rank) if self.rank is not None else sorted(self.sizes) or [0]
        sizes = [m.known(self.size(axis)) for axis in axes]
        first = convert(sizes[0], LONG) if sizes else Value(LONG, 1)
        return reduce(lambda a, b: binary("*", a, b), sizes[1:], first)

    def packed(self, m: HostMachine, type_: StructType, element: Type) -> Value:
        """An accessor. An axis that a count has taken to be absent has one element."""
        absent = self._counted and self.rank is None
        sizes = [
            self.property(f"size({axis})", 1) if absent and axis not in self.sizes else self.size(axis)
            for axis in range(len(type_.fields) - 1)
        ]
        pointer = Value(pointer_to(element), 0)
        pointer.memory = self.memory()
        return accessor(type_, pointer, [convert(m.known(size), LONG) for size in sizes])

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

    def measure(self, m: HostMachine, pointee: Type) -> None:
        """Gives the memory its size, if all the tensor's sizes have been asked for."""
        own = self.element if m.context[: len(self.typed_in)] == self.typed_in else None
        memory, element = self.memory(), own or pointee
        complete = self.rank is not None or (
            self.sizes and sorted(self.sizes) == list(range(len(self.sizes)))
        )
        memory.size = None
        if complete and isinstance(element, (IntType, FloatType)) and (own or element.size > 1):
            count = self.count(m)
            memory.size, memory.size_taint = (
                number(count) and count.data * element.size,
                count.taint & NOT_FROM_SOURCE,
            )
            memory.type = element


@dataclass(frozen=True, eq=False)
class Sizes:
    tensor: Tensor


def tensor_method(
    m: HostMachine, base: Value, tensor: Tensor, name: str, explicit: tuple[Any, ...], given: list[Value]
) -> Value:
    axis = number(given[0]) if given else None
    if name == "size" and axis is not None:
        return tensor.size(axis)
    if name == "sizes":
        return Value(UNKNOWN, Sizes(tensor))
    if name == "numel":
        return tensor.count(m)
    if name in ("dim", "ndimension"):
        return tensor.property("dim", 1) if tensor.rank is None else Value(LONG, tensor.rank)
    if name == "stride" and axis is not None:
        later = [
            m.known(tensor.size(a)) for a in range(axis + 1, tensor.rank or max(tensor.sizes, default=0) + 1)
        ]
        whole = axis >= 0 and (later or tensor.rank is not None)
        return (
            reduce(lambda a, b: binary("*", a, b), later, Value(LONG, 1))
            if whole or axis == -1
            else tensor.property(f"stride({axis})", 1024)
        )
    if name.endswith("data_ptr") or name == "data":
        element = explicit[0] if explicit and isinstance(explicit[0], Type) else None
        if element:
            tensor.element, tensor.typed_in = element, m.context
        pointer = Value(pointer_to(element or VOID), 0)
        pointer.memory = tensor.memory()
        return pointer
    if name in _SAME_TENSOR:
        return base
    if name.endswith("_") or name.startswith(
        ("view", "reshape", "packed_accessor", "accessor", "narrow", "slice", "select")
    ):
        tensor.memory().filled = None
    if "packed_accessor" in name and len(explicit) > 1 and isinstance(explicit[1], Value):
        type_ = accessor_of(explicit[0], number(explicit[1]))
        if type_ is not None:
            tensor.memory().filled = None
            return tensor.packed(m, type_, explicit[0])
    if not given and not name.endswith("_") and name not in ("clone", "t", "flatten", "squeeze", "cpu"):
        return tensor.property(name)
    return (
        Value(TENSOR, Tensor(f"{tensor.name}.{name}(...)"))
        if not name.startswith(("packed", "accessor"))
        else Value(UNKNOWN, None)
    )


def torch_function(m: HostMachine, name: str, given: list[Value], node: ir.Node, f: Frame) -> Value | None:
    values = [m.read(item, node) for item in given]
    if name.startswith("AT_DISPATCH_") and values and isinstance(values[-1].data, Closure):
        closure = values[-1].data
        alias, type_ = (
            ("index_t", INT) if "INDEX" in name else ("scalar_t", INT if "INTEGRAL" in name else FLOAT)
        )
        frame = Frame(closure.frame.scope.child({alias: type_}), closure.frame.this)
        frame.locals = closure.frame.locals
        return m.call(Value(CALLABLE, closure._replace(frame=frame)), [], node, f)
    if name.removesuffix("_like") not in _FACTORIES or not values:
        return None
    tensor, shape = Tensor("", blank=name.startswith("empty")), values[0].data
    source = shape.tensor if isinstance(shape, Sizes) else shape
    if isinstance(source, Tensor):
        tensor.sizes, tensor.rank, tensor.name = source.sizes, source.rank, f"{name}({source.name})"
    elif is_list(values[0]) or isinstance(values[0].type, IntType):
        sizes = [m.read(item, node) for item in shape[0]] if is_list(values[0]) else values[:1]
        tensor.sizes, tensor.rank = dict(enumerate(sizes)), len(sizes)
    else:
        return None
    tensor.name = receiver_of(node) or tensor.name
    m.allocations.append(tensor.memory())
    return Value(TENSOR, tensor)
