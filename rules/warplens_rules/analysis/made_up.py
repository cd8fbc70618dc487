"""Launches that no host code makes: from a `run` comment, or sampled for a kernel that stands alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.run_request import BufferRequest, RunRequest, Shape
from warplens_rules.model.types import (
    DOUBLE,
    LONG,
    UNSIGNED,
    UNSIGNED_LONG,
    IntType,
    PointerType,
    Type,
    is_size_type,
    pointer_to,
)
from warplens_rules.modes.constants import constants_of
from warplens_rules.modes.launch import Input, Launch, is_missing
from warplens_rules.modes.sampler import MANY_INPUTS, ROUND_SIZE, SMALL_ROUND_SIZE, Sampler
from warplens_rules.semantics.entities import Instance
from warplens_rules.semantics.layout import parts, scalars
from warplens_rules.semantics.resolve import constant, resolve_type
from warplens_rules.semantics.signatures import parameter_types
from warplens_rules.values.conversions import convert
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import FIRST_INPUT
from warplens_rules.values.value import Value, number

_BLOCKS: dict[int, tuple[Shape, ...]] = {
    0: ((1, 1, 1),),
    1: ((256, 1, 1), (128, 1, 1), (64, 1, 1), (512, 1, 1), (1024, 1, 1), (32, 1, 1)),
    2: ((16, 16, 1), (32, 8, 1), (32, 32, 1), (32, 4, 1), (8, 8, 1)),
    3: ((8, 8, 4), (8, 8, 8), (32, 2, 2), (4, 4, 4)),
}
_ROW = r"(?:blockDim\.y\s*\*\s*blockIdx\.y|blockIdx\.y\s*\*\s*blockDim\.y)"
# What numbers the threads of a block, or the rows of the grid, however many rows a block has.
_FLATTENING = re.compile(
    r"blockDim\.x\s*\*\s*threadIdx\.y|threadIdx\.y\s*\*\s*blockDim\.x"
    rf"|{_ROW}\s*\+\s*threadIdx\.y|threadIdx\.y\s*\+\s*{_ROW}"
)
_ADDED_TO_INDEX = re.compile(r"threadIdx\.x\s*\+\s*(\w+)\s*;|=\s*(\w+)\s*\+\s*(?:block|thread)[ID]")
_MOST_THREADS = 1024
_MOST_FIELDS = 64
_MOST_BLOCKS_PER_AXIS = 65


class Arguments:
    """Builds a kernel's arguments and the buffers that they point to."""

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self.buffers: list[Buffer] = []

    def buffer(self, name: str, type_: PointerType, size: int | None, filled: int | None = None) -> Value:
        buffer = Buffer(name, "unknown" if size is None else "global", size, type_.target, None)
        buffer.index, buffer.foreign, buffer.filled = len(self.buffers), size is None, filled
        self.buffers.append(buffer)
        pointer = Value(type_, 0)
        pointer.memory = buffer
        return pointer

    def make(self, name: str, type_: Type, request: Any = None) -> Value:
        if isinstance(type_, PointerType):
            if isinstance(request, int):
                return Value(type_, 0)
            count = (
                request.count
                if isinstance(request, BufferRequest)
                else len(request)
                if isinstance(request, tuple)
                else None
            )
            size = None if count is None or type_.target.size is None else count * type_.target.size
            return self.buffer(name, type_, size, 0 if getattr(request, "fill", "") == "empty" else None)
        if type_.is_aggregate:
            names = {x.offset: f"{name}.{x.name}" for x in getattr(type_, "fields", {}).values()}
            result = Value(type_, {})
            result.fill = Value(type_, None)
            for index, (offset, part) in zip(range(_MOST_FIELDS), parts(type_), strict=False):
                wanted = request[index] if isinstance(request, tuple) and index < len(request) else None
                item = self.make(names.get(offset, f"{name}[{index}]"), part, wanted)
                inner = item.data if item.data.__class__ is dict else {0: item}
                result.data |= {offset + at: value for at, value in inner.items()}
            return result
        if isinstance(request, (int, float)):
            return convert(Value(DOUBLE if isinstance(request, float) else LONG, request), type_)
        return self.sampler.fresh(name, type_) if is_size_type(type_) else Value(type_, None)

    def for_kernel(self, instance: Instance, requests: dict[str, Any]) -> list[Value]:
        values = []
        for parameter, type_ in zip(
            instance.function.parameters, parameter_types(instance.function, instance.scope), strict=True
        ):
            if isinstance(parameter.type, ir.ReferenceTo):
                values.append(self.buffer(parameter.name, pointer_to(type_), None))
            elif not parameter.pack:
                values.append(self.make(parameter.name, type_, requests.get(parameter.name)))
        return values


def dimensions(shape: Shape, taint: int = 0) -> tuple[Value, ...]:
    return tuple(Value(UNSIGNED, size, taint) for size in shape)


def from_comment(instance: Instance, request: RunRequest) -> Launch:
    arguments = Arguments(Sampler())
    values = arguments.for_kernel(instance, request.arguments)
    grid, block, shared = (
        dimensions(request.grid),
        dimensions(request.block),
        Value(UNSIGNED_LONG, request.shared_bytes),
    )
    launch = Launch(instance, None, grid, block, shared, values, arguments.buffers, "comment")
    return replace(launch, inputs=arguments.sampler.inputs, opted_in=None, comment=request.span)


def sampled_arguments(instance: Instance, sampler: Sampler) -> Launch:
    """A launch with sampled arguments whose shape is still to be chosen."""
    types = parameter_types(instance.function, instance.scope)
    many = sum(isinstance(type_, IntType) or 4 * type_.is_aggregate for type_ in types) > MANY_INPUTS
    sampler.size = SMALL_ROUND_SIZE if many else ROUND_SIZE
    arguments = Arguments(sampler)
    values = arguments.for_kernel(instance, {})
    unknown = (Value(UNSIGNED, None),) * 3
    launch = Launch(
        instance, None, unknown, unknown, Value(UNSIGNED_LONG, None), values, arguments.buffers, "made-up"
    )
    return replace(launch, inputs=sampler.inputs, opted_in=None)


def range_starts(kernel: ir.Function) -> dict[str, int]:
    """The parameters that are added to the thread's index, each with the 0 at which a range can start."""
    added = set(_ADDED_TO_INDEX.findall(kernel.text))
    return {each.name: 0 for each in kernel.parameters if {(each.name, ""), ("", each.name)} & added}


def _is_lost_object(value: Value) -> bool:
    """Whether it has sizes, as a shape does, and nothing at all is known of it."""
    is_lost = value.type.is_aggregate and not value.data and (value.fill or value).data in (None, {})
    return is_lost and any(is_size_type(type_) for _, type_ in islice(scalars(value.type), _MOST_FIELDS))


def completed(launch: Launch) -> Launch:
    """The launch with a sample in place of each size or pointer that the host evaluator lost track of."""
    if not any(is_missing(value) or _is_lost_object(value) for value in launch.arguments):
        return launch
    sampler = Sampler(SMALL_ROUND_SIZE)
    sampler.inputs += launch.inputs
    arguments = Arguments(sampler)
    arguments.buffers += launch.buffers
    names = chain((parameter.name for parameter in launch.kernel.parameters), repeat("an argument"))
    values = [
        arguments.make(name, value.type)
        if _is_lost_object(value) or (is_missing(value) and getattr(value.memory, "space", "") != "host")
        else value
        for name, value in zip(names, launch.arguments, strict=False)
    ]
    return replace(
        launch, arguments=values, buffers=arguments.buffers, inputs=sampler.inputs, guessed_grid=True
    )


def bound_on_threads(instance: Instance) -> int | None:
    bounds = instance.function.launch_bounds
    found = number(constant(bounds[0], instance.scope)) if bounds else None
    return found if isinstance(found, int) else None


def _rank(text: str, index: str, *groups: str) -> int:
    # A pattern that starts with `\b` is tried at every character.
    word = rf"{index}(?<!\w{index})"
    axes = re.findall(rf"{word}\s*\.\s*([xyz])", text)
    whole = re.search(rf"{word}\b(?!\s*\.)", text) or any(name in text for name in groups)
    return max(("xyz".index(axis) + 1 for axis in axes), default=int(bool(whole)))


def _blocks_like_arrays(launch: Launch, rank: int) -> Iterator[Shape]:
    """A thread for each element of a shared array, less a column of padding."""
    body = launch.kernel.body
    statements = body.block.statements if body else ()
    for variable in (d for s in statements if isinstance(s, ir.Declare) for d in s.declarations):
        if isinstance(variable, ir.Variable) and "__shared__" in variable.specifiers:
            type_ = resolve_type(variable.type, launch.instance.scope)
            rows, columns = (
                getattr(type_, "length", None),
                getattr(getattr(type_, "element", None), "length", None),
            )
            if rank == 1 and rows and not columns and 1 < rows <= _MOST_THREADS:
                yield rows, 1, 1
            elif rank == 2 and rows and columns and rows * rows <= _MOST_THREADS and columns - rows in (0, 1):
                yield rows, rows, 1


def shapes_for(launch: Launch, block: Shape | None = None, grid: Shape | None = None) -> Iterator[Launch]:
    """The launch with each shape worth trying in place of what is unknown, likeliest first."""
    program = launch.instance.scope.world.program
    text = " ".join(chunk.text for chunk in program.dependencies(launch.kernel))
    bit = 1 << FIRST_INPUT + len(launch.inputs) + 64
    size = max((item.value for item in launch.inputs if item.is_size), default=SMALL_ROUND_SIZE)
    rank, limit = (
        _rank(text, "threadIdx", "this_thread_block", "this_grid", "laneid"),
        bound_on_threads(launch.instance),
    )
    known = launch.block_shape or block
    candidates = [known] if known else [*_BLOCKS[rank], *_blocks_like_arrays(launch, rank)]
    if rank >= 2 and not known and "threadIdx.y" not in _FLATTENING.sub("", text):
        # Neither a helper that numbers the threads of any block, nor z alone, says that this one has rows.
        candidates[1:1] = _BLOCKS[1][:2]
    if limit and not known:
        fitting = [shape for shape in candidates if shape[0] * shape[1] * shape[2] <= limit]
        candidates = [(limit, 1, 1) if rank < 2 else (32, max(limit // 32, 1), 1), *fitting]
    axes = _rank(text, "blockIdx", "this_grid", "group_index")
    for shape in dict.fromkeys(candidates):
        # One block more than the sizes need, so that the guards have threads to turn away.
        x, y, z = (
            min(size // shape[axis] + 1, _MOST_BLOCKS_PER_AXIS) if axis < axes else 1 for axis in range(3)
        )
        yield replace(
            launch,
            block=launch.block if launch.block_shape else dimensions(shape, 0 if block else bit),
            grid=launch.grid
            if launch.grid_shape
            else dimensions(grid or (max(x, 2 * bool(axes)), y, z), 0 if grid else bit),
            inputs=[*launch.inputs, Input("the launch shape", 0, bit, False)],
            guessed_block=not known,
            guessed_grid=launch.guessed_grid or not (launch.grid_shape or grid),
        )


def with_constants(launch: Launch, sampler: Sampler) -> Launch:
    """The launch with a sample for each `__constant__` size that its kernel reads."""
    arguments = Arguments(sampler)
    arguments.buffers += launch.buffers
    for (variable, _), type_, free in constants_of(launch.kernel, launch.instance.scope.world):
        buffer = Buffer(variable.name, "constant", type_.size, type_, variable)
        buffer.index, buffer.symbol = len(arguments.buffers), variable.qualified_name
        arguments.buffers.append(buffer)
        for at, name, scalar in free:
            buffer.put(at, arguments.make(name, scalar), scalar.size or 0)
    return replace(launch, buffers=arguments.buffers, inputs=sampler.inputs)
