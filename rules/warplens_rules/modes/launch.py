"""A launch as the lane evaluator takes it: cut loose from the host state that it came from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.model.ir import Function
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import PointerType, is_size_type
from warplens_rules.modes.data import Data
from warplens_rules.semantics.entities import Instance, Pack, identity, spelling
from warplens_rules.semantics.resolve import constant
from warplens_rules.syntax.cached import cached_property
from warplens_rules.syntax.span import Span
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.origins import Source
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.terms import Term
from warplens_rules.values.value import Ref, Value, number, ref_at

if TYPE_CHECKING:
    from warplens_rules.modes.contents import Contents


class Input(NamedTuple):
    """A free input, and the value that was sampled for it."""

    name: str
    value: int
    bit: int
    # Whether it was taken for a size, and so is varied in a sweep.
    is_size: bool = True
    # Whether a function out of sight gives it, which may never give this value.
    is_result: bool = False
    source: Source = "caller"


@dataclass(frozen=True)
class Formulas:
    """A launch in terms of the host's inputs. None stands for what was not followed.

    The terms hold for all inputs that meet the `conditions`, which are every test on the host's way. Without
    the `required` ones among those, the launch is not reached at all.
    """

    grid: tuple[Term | None, ...]
    block: tuple[Term | None, ...]
    shared: Term | None
    # For each argument, its whole numbers by byte offset.
    arguments: tuple[dict[int, Term], ...]
    # In bytes, by `Buffer.index`.
    lengths: tuple[Term | None, ...]
    conditions: tuple[Term, ...]
    required: tuple[Term, ...]


@dataclass(eq=False)
class Launch:
    instance: Instance
    site: Site | None
    grid: tuple[Value, ...]
    block: tuple[Value, ...]
    shared: Value
    arguments: list[Value]
    buffers: list[Buffer]
    origin: Literal["source", "comment", "made-up"] = "source"
    # Whether the sampled sizes were chosen to be multiples of nothing, or to be very large.
    # A `replay` is a witness whose worth is settled.
    sample: Literal["round", "odd", "huge", "replay"] = "round"
    inputs: list[Input] = field(default_factory=list)
    # Reached only by ignoring a condition, so that its arguments may never occur together.
    forced: bool = False
    guessed_block: bool = False
    guessed_grid: bool = False
    comment: Span | None = None
    # The dynamic shared memory that the kernel has opted in to: 0 for none, None when unknown.
    opted_in: int | None = 0
    # What the conditions on the way to it depend on.
    path: int = 0
    # The constants that the host divided sampled values by, with the taint of those values.
    divisors: set[tuple[int, int]] = field(default_factory=set)
    # The arguments that wrapped around on the host.
    wrapped: list[Value] = field(default_factory=list)
    # The host's own allocations behind `buffers`.
    allocations: list[Any] = field(default_factory=list)
    # Like `Buffer.contents`, for the `__constant__` and `__device__` variables by name.
    symbols: dict[str, Contents] = field(default_factory=dict)
    # Only where the solver may be asked.
    formulas: Formulas | None = None
    # With this, loads give real values.
    data: Data | None = None
    # For one that was given bytes: what `with_data` made it from, to make them again.
    made_from: Any = None

    @property
    def kernel(self) -> Function:
        return self.instance.function

    @cached_property
    def grid_shape(self) -> Shape | None:
        return shape_of(self.grid)

    @cached_property
    def block_shape(self) -> Shape | None:
        return shape_of(self.block)

    @cached_property
    def cluster_shape(self) -> Shape:
        """The blocks of one cluster, as the kernel declares them."""
        sizes = [number(constant(each, self.instance.scope)) or 1 for each in self.kernel.cluster_dims]
        x, y, z, *_ = *sizes, 1, 1, 1
        return x, y, z

    @cached_property
    def key(self) -> tuple[Any, ...]:
        """Equal for launches of one kernel that must run alike."""
        values = (*self.grid, *self.block, self.shared, *self.arguments)
        return (
            self.kernel,
            spelling(Pack(self.instance.arguments)) or identity(Pack(self.instance.arguments)),
            tuple(map(_frozen, values)),
            tuple(
                (b.space, b.size, b.size_taint, b.filled, b.may_be_null, b.symbol, _frozen_slots(b.slots))
                for b in self.buffers
            ),
        )

    @cached_property
    def is_known(self) -> bool:
        """Whether the shape, the sizes and the pointers are all known."""
        return bool(self.grid_shape and self.block_shape) and not any(map(is_missing, self.arguments))

    @property
    def has_guessed_template(self) -> bool:
        return any(getattr(argument, "taint", 0) & SAMPLED for argument in self.instance.arguments)

    @property
    def is_sampled(self) -> bool:
        """Whether a sampled size is among its values."""
        taint = taint_of(self.grid) | taint_of(self.block) | self.shared.taint
        constants = (item for buffer in self.buffers if buffer.symbol for item in buffer.slots.values())
        for value in (*self.arguments, *constants):
            for item in value.data.values() if value.data.__class__ is dict else (value,):
                taint |= item.taint
        return any(item.is_size for item in self.inputs_of(taint))

    def inputs_of(self, taint: int) -> list[Input]:
        return [item for item in self.inputs if item.bit & taint]


def is_missing(value: Value) -> bool:
    """Whether a size or a pointer is unknown. A flag or a float may well be."""
    wanted = isinstance(value.type, PointerType) or is_size_type(value.type)
    return wanted and value.data is None


def shape_of(values: tuple[Value, ...]) -> Shape | None:
    x, y, z = map(number, values)
    return None if None in (x, y, z) else (x, y, z)


def taint_of(values: tuple[Value, ...]) -> int:
    return values[0].taint | values[1].taint | values[2].taint


def _frozen_slots(slots: dict[int, Value]) -> Any:
    return tuple((at, _frozen(item)) for at, item in slots.items())


def _frozen(value: Value) -> Any:
    data = value.data
    if data.__class__ is dict:
        data = _frozen_slots(data)
    elif isinstance(data, Closure):
        captured = (x.memory.slots for x in data.frame.locals.values() if isinstance(x, Ref) and x.memory)
        data = (data.function, tuple(map(_frozen_slots, captured)))
    elif not isinstance(data, (int, float)):
        data = spelling(value) if data is not None else None
    return (value.type.name, data, value.taint, getattr(value.memory, "index", None))


class Detacher:
    """Copies values, with a `Buffer` in place of each allocation that they point to."""

    def __init__(
        self, known: Callable[[Value], Value], describe: Callable[[Memory, Buffer], dict[int, Value]]
    ) -> None:
        self.buffers: list[Buffer] = []
        self.originals: list[Memory] = []
        self.wrapped: list[Value] = []
        self._known = known
        self._describe = describe

    def buffer(self, memory: Memory) -> Buffer:
        if memory in self.originals:
            return self.buffers[self.originals.index(memory)]
        buffer = Buffer(memory.name, memory.space, memory.size, memory.type, memory.node)
        buffer.index, buffer.size_taint = len(self.buffers), memory.size_taint
        buffer.foreign, buffer.may_be_null = memory.foreign, memory.may_be_null
        self.buffers.append(buffer)
        self.originals.append(memory)
        for at, item in self._describe(memory, buffer).items():
            buffer.put(at, self.value(item), item.type.size or 8)
        return buffer

    def value(self, value: Value) -> Value:
        value = self._known(value)
        copy = value.retyped(value.type)
        copy.wrap = copy.term = None
        if value.wrap is not None:
            self.wrapped.append(value)
        if value.memory is not None:
            copy.memory = self.buffer(value.memory)
        if value.data.__class__ is dict:
            copy.data = {at: self.value(item) for at, item in value.data.items()}
        elif isinstance(value.data, Closure):
            frame = Frame(value.data.frame.scope)
            frame.locals = {d: self._captured(item) for d, item in value.data.frame.locals.items()}
            this, text = value.data.frame.this, value.data.function.text
            if this is not None and not text.partition("]")[0].replace(" ", "").endswith("*this"):
                frame.this = self._captured(this)
            copy.data = value.data._replace(frame=frame)
        return copy

    def _captured(self, local: Any) -> Any:
        return ref_at(self.value(local.address()), local.type) if isinstance(local, Ref) else local
