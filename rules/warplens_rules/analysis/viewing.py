"""Puts a launch into plain terms."""

from __future__ import annotations

from typing import Any

from warplens_rules.analysis.launch_view import ArgumentView, BufferView, LaunchView, ParameterView
from warplens_rules.interpret.compile.code import points_to_const
from warplens_rules.judge.facts import KernelRun
from warplens_rules.model.types import PointerType, Type, extent, innermost
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.semantics.entities import Instance, spelling
from warplens_rules.semantics.layout import parts, scalars
from warplens_rules.semantics.signatures import parameter_types
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import NOT_FROM_SOURCE
from warplens_rules.values.value import Value, number

_MOST_PARTS = 1024


def parameter_views(instance: Instance) -> tuple[ParameterView, ...]:
    function = instance.function
    return tuple(
        ParameterView(parameter.name, type_, points_to_const(parameter.type))
        for parameter, type_ in zip(
            function.parameters, parameter_types(function, instance.scope), strict=True
        )
    )


def launch_view(launch: Launch, run: KernelRun | None = None) -> LaunchView:
    spelled: list[Any] = [spelling(argument) for argument in launch.instance.arguments]
    guessed = launch.forced and any(
        getattr(a, "taint", 0) & NOT_FROM_SOURCE for a in launch.instance.arguments
    )
    return LaunchView(
        kernel=launch.kernel,
        node=launch.site.node if launch.site else None,
        template_arguments=None if None in spelled or (guessed and launch.site) else tuple(spelled),
        grid=launch.grid_shape,
        block=launch.block_shape,
        shared_bytes=number(launch.shared),
        parameters=parameter_views(launch.instance),
        arguments=tuple(_argument(value, run) for value in launch.arguments),
        grid_is_fixed=not taint_of(launch.grid) & NOT_FROM_SOURCE,
        block_is_fixed=not taint_of(launch.block) & NOT_FROM_SOURCE,
        symbols={
            name: BufferView(size, contents=contents.between(0, size, _needed(contents.owner.type)))
            for name, contents in launch.symbols.items()
            if (size := contents.owner.size) and (len(contents.bytes) or contents.rest_is_zero)
        },
    )


def _needed(type_: Type) -> list[bool]:
    """For each byte of an element, whether it is no padding."""
    element = innermost(type_)
    used = {at + byte for at, part in scalars(element) for byte in range(extent(part))}
    return [byte in used for byte in range(extent(element))]


def _argument(value: Value, run: KernelRun | None) -> ArgumentView:
    buffer = value.memory
    if isinstance(buffer, Buffer) and isinstance(value.type, PointerType):
        size = buffer.size - value.data if buffer.size is not None and value.data is not None else None
        use = run.uses.get(buffer.index) if run and run.stopped is None else None
        contents = None
        if buffer.contents and buffer.size and size and buffer.filled != 0:
            # What lies past the part that was copied is nothing that a kernel may read.
            end = buffer.filled or buffer.size
            contents = buffer.contents.between(value.data, end, _needed(value.type.target))
        if use is None:
            return BufferView(size, contents=contents)
        if size is None and not use.vague and use.high:
            size = use.high - (value.data or 0)
        return BufferView(size, use.reads, use.writes, contents)
    if value.type.is_aggregate:
        holder = Memory("", "literal", None, value.type, None)
        holder.put(0, value, extent(value.type))
        pieces = zip(range(_MOST_PARTS), parts(value.type), strict=False)
        return tuple(_argument(holder.get(at, part) or Value(part, None), run) for _, (at, part) in pieces)
    known: ArgumentView = number(value)
    return known
