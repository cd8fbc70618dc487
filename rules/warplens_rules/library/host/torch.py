"""What the survey keeps of a PyTorch tensor. `library/torch` has the primitives that read and make one."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

from warplens_rules.interpret.compile.expressions import is_list
from warplens_rules.library.host.containers import Vector
from warplens_rules.library.host.host import Host
from warplens_rules.library.table import LibraryObject
from warplens_rules.model import ir, types
from warplens_rules.model.types import INT, LONG, VOID, FloatType, IntType, OpaqueType, StructType, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert
from warplens_rules.values.host_records import Allocation, Context, Record
from warplens_rules.values.origins import Symbol
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import Ref, Value, number

# The type of the one field of the model's `Tensor` and `IntArrayRef`.
HANDLE = OpaqueType("__warplens_tensor", "__warplens_tensor")
CPU, CUDA = 0, 1
# By the numbers of `c10::ScalarType`.
ELEMENTS: dict[int, Type] = {
    0: types.UNSIGNED_CHAR,
    1: types.SIGNED_CHAR,
    2: types.SHORT,
    3: types.INT,
    4: types.LONG,
    5: types.HALF,
    6: types.FLOAT,
    7: types.DOUBLE,
    11: types.BOOL,
    15: types.BFLOAT16,
    27: types.UNSIGNED_SHORT,
    28: types.UNSIGNED,
    29: types.UNSIGNED_LONG,
}


class Trait(Symbol):
    """The origin of a tensor's element type or device, which a test teaches but no sample gives."""

    # Whether the code has compared it, or switched to it.
    examined = False
    # Whether a dispatch on it is running.
    dispatched = False


def trait(name: str) -> Value:
    value = Value(INT, None)
    value.origin = Trait(name, sampled=False)
    return value


@dataclass(eq=False)
class Layout:
    """Strides that may not be those of a contiguous tensor. Tensors that follow another's share them."""

    # The tensor that they came with.
    name: str
    # What gave them; None for a tensor that was handed in.
    made_by: ir.Node | None = None
    examined: bool = False


@dataclass(eq=False)
class Shape:
    """Its extents become inputs as they are asked for. While the rank is open, axes may be negative."""

    name: str
    extents: dict[int, Value] = field(default_factory=dict)
    rank: int | None = None
    # The rank as an input, once the code has asked for it.
    asked_rank: Value | None = None
    counted: bool = False

    @classmethod
    def of(cls, extents: list[Value]) -> Shape:
        return cls("", dict(enumerate(extents)), len(extents))

    def known_rank(self, h: Host) -> int | None:
        rank: int | None = number(h.m.known(self.asked_rank)) if self.asked_rank else None
        return rank if self.rank is None else self.rank

    def extent(self, h: Host, axis: int, name: str = "", usual: int | None = None) -> Value:
        twin = axis
        if (rank := self.known_rank(h)) and axis < rank:
            axis, twin = axis % rank, axis % rank - rank
        if axis not in self.extents and twin not in self.extents:
            self.extents[axis] = value = Value(LONG, None)
            value.origin = Symbol(f"{self.name}.{name or f'size({axis})'}", usual=usual, source="tensor")
        return self.extents.get(axis) or self.extents[twin]

    def axes(self, h: Host) -> list[int]:
        """Those that nothing has asked for are taken to be absent, but for a first one."""
        front, back = max(0, *self.extents, 0) + 1, min(0, *self.extents, 0)
        rank = self.known_rank(h)
        if rank is None:
            return [*range(front), *range(back, 0)]
        return [*range(rank if self.rank is not None else max(rank, front))]

    def is_drawn(self, h: Host) -> bool:
        """Whether the code has asked for all its extents."""
        axes, rank = self.axes(h), self.known_rank(h) or 0
        return all(axis in self.extents or (rank and axis - rank in self.extents) for axis in axes)

    def count(self, h: Host) -> Value:
        self.counted, axes = True, self.axes(h)
        if len(axes) == 1:
            # It is not sampled yet, so that a test can tie it to another tensor's.
            return self.extent(h, 0, "numel()")
        return product(h, [self.extent(h, axis) for axis in axes])


def product(h: Host, extents: list[Value]) -> Value:
    factors = [convert(h.m.known(each), LONG) for each in extents]
    return reduce(lambda a, b: binary("*", a, b), factors) if factors else Value(LONG, 1)


class TensorMemory(Allocation):
    tensor: Tensor


@dataclass(eq=False)
class Tensor(LibraryObject):
    type_name = "__warplens::tensor"
    name: str
    shape: Shape
    dtype: Value
    device: Value
    # None where it is contiguous, or where what it went through is not followed.
    layout: Layout | None = None
    blank: bool = False
    # The type that its data was last taken as, and the undecided branches around that.
    element: Type | None = None
    typed_in: Context = ()
    # Where the code took a plain pointer to its data.
    pointer_taken: ir.Node | None = None
    properties: dict[str, Value] = field(default_factory=dict)
    _memory: TensorMemory | None = None

    @classmethod
    def unknown(cls, name: str) -> Tensor:
        return cls(name, Shape(name), trait(f"{name}.dtype()"), trait(f"{name}.device()"))

    @classmethod
    def handed_in(cls, name: str) -> Tensor:
        """`name` is that of the handle, which is a field."""
        tensor = cls.unknown(name.rpartition(".")[0])
        tensor.layout = Layout(tensor.name)
        return tensor

    def memory(self) -> TensorMemory:
        if self._memory is None:
            # Only where the source itself says so: a test of the device guards no access.
            on_cpu = number(self.device) == CPU and not self.device.taint
            memory = self._memory = TensorMemory(self.name, "host" if on_cpu else "unknown", None, VOID, None)
            memory.tensor, memory.filled = self, 0 if self.blank and not on_cpu else None
            memory.foreign, memory.fill = self.shape.rank is None, Value(VOID, None)
        return self._memory

    def written(self) -> None:
        """By code that is not followed, or through a view."""
        self.blank = False
        if self._memory:
            self._memory.filled = None

    def known_element(self, h: Host) -> Type | None:
        return ELEMENTS.get(number(h.m.known(self.dtype)))

    def measure(self, h: Host, pointee: Type) -> None:
        """Gives the memory its size, if all the tensor's extents have been asked for."""
        taken_as = self.element if h.log.certainly_after(self.typed_in) else None
        own = taken_as or self.known_element(h)
        memory, element = self.memory(), own or pointee
        memory.size = None
        if self.shape.is_drawn(h) and isinstance(element, (IntType, FloatType)) and (own or element.size > 1):
            size = product(h, [self.shape.count(h), Value(LONG, element.size)])
            memory.size, memory.size_taint, memory.size_term = (
                number(size),
                size.taint & NOT_FROM_SOURCE,
                size.term,
            )
            memory.type = element


@dataclass(eq=False)
class WrongElement(Record):
    """The data of a tensor is taken as `asked`. `held` is None inside a dispatch on its element type."""

    name: str
    asked: Type
    held: Type | None


def is_tensor(type_: Type) -> bool:
    """Whether it is the model's, and not that of a copy of ATen that the project has."""
    return type_.name == "at::Tensor" and isinstance(type_, StructType) and _holds_handle(type_)


def _holds_handle(struct: StructType) -> bool:
    return any(each.type.name == HANDLE.name for each in struct.fields.values())


def tensors_in(value: Value) -> list[Tensor]:
    """Those that an argument is, or holds in its fields, in its braces or as a vector."""
    if is_list(value):
        return [tensor for item in value.data[0] for tensor in tensors_in(item)]
    if isinstance(value, Ref):
        held = [*value.memory.slots.values()] if value.memory else []
    else:
        held = [*value.data.values()] if value.data.__class__ is dict else [value]
    held += [
        item for each in held if each.data.__class__ is Vector for item in each.data.memory.slots.values()
    ]
    return [each.data for each in held if each.data.__class__ is Tensor]
