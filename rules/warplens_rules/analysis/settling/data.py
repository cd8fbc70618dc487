"""Gives a launch bytes: the host's own where they are known, and made-up ones for the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from warplens_rules.judge.facts import KernelRun
from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.types import (
    BOOL,
    DOUBLE,
    LONG,
    UNSIGNED_LONG,
    VOID,
    FloatType,
    IntType,
    Type,
    innermost,
)
from warplens_rules.modes.contents import Contents, contents_of
from warplens_rules.modes.launch import Detacher, Launch
from warplens_rules.semantics.layout import scalars
from warplens_rules.values.conversions import convert, to_bits
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import Value, number

# Of both signs, so that tests of data go both ways; and small enough to index or count anything.
_REALS = (1.0, -2.0, 3.0, 0.5, -1.0, 2.0, 0.25)
_WHOLE_NUMBERS = (1, 0, 3, 2, 4, 1, 2)
_MOST_SCALARS = 64
# In bytes: for a buffer of unknown size, for the part of any that is made up, and for any at all.
_UNKNOWN_SIZE, _MOST_MADE_UP, _LARGEST = 1 << 20, 1 << 22, 1 << 25
_DYNAMIC_SHARED = 96 << 10


@dataclass
class Data:
    launch: Launch
    bytes: dict[Memory, Any]
    # The buffers, and the names of the variables, that may hold something else in a real run.
    made_up: set[object]

    def copy(self) -> Data:
        return Data(
            self.launch, {memory: data.copy() for memory, data in self.bytes.items()}, set(self.made_up)
        )


def with_data(launch: Launch, sampled: KernelRun, left: Mapping[object, Any]) -> Data:
    """Memory that atomics or `volatile` accesses reach starts at zero, as counters, locks and flags do.

    Before that comes what earlier launches have `left`, by a buffer's index or a variable's name.
    """
    signals = {memory.index for memory in sampled.signals if isinstance(memory, Buffer)}
    detacher, data = Detacher(_decided, lambda memory, buffer: {}), Data(launch, {}, set())
    for original in launch.buffers:
        buffer, use = detacher.buffer(original), sampled.uses.get(original.index)
        buffer.symbol, buffer.space = original.symbol, "global" if buffer.space == "unknown" else buffer.space
        if buffer.space in ("literal", "host"):
            buffer.slots, buffer.fill, buffer.grain = original.slots, original.fill, original.grain
        elif not buffer.symbol or original.slots:
            buffer.size = min(buffer.size or max(_UNKNOWN_SIZE, (use and use.high) or 0), _LARGEST)
            type_ = None if original.index in signals or not use or not use.reads else use.type
            pattern = None if type_ is None else _period(type_, original.index)
            data.bytes[buffer], is_known = _bytes(
                original.contents or contents_of(original), buffer.size, pattern, left.get(original.index)
            )
            data.made_up.update(() if is_known else [buffer.symbol or buffer])
        else:
            data.bytes[buffer] = np.zeros(0, np.uint8)
    given = {x.symbol for x in detacher.buffers if x in data.bytes and data.bytes[x].size}
    for name, contents in launch.symbols.items():
        if (
            name not in given
            and (size := contents.owner.size)
            and (contents.known.any() or contents.rest_is_zero)
        ):
            buffer = Buffer(name, "global", size, contents.owner.type, None)
            buffer.symbol, (data.bytes[buffer], is_known) = name, _bytes(contents, size, None)
            detacher.buffers.insert(0, buffer)
            detacher.originals.insert(0, buffer)
            given.add(name if is_known else None)
    for name in (each for each in left if isinstance(each, str) and each not in given):
        buffer = Buffer(name, "global", left[name].size, VOID, None)
        buffer.symbol, data.bytes[buffer] = name, left[name].copy()
        detacher.buffers.insert(0, buffer)
        detacher.originals.insert(0, buffer)
    data.made_up.update(name for name in _set_elsewhere(launch) if name not in given)
    arguments = [detacher.value(each) for each in launch.arguments]
    shared = (
        launch.shared if number(launch.shared) is not None else Value(UNSIGNED_LONG, _DYNAMIC_SHARED, CHOSEN)
    )
    data.launch = replace(launch, arguments=arguments, buffers=detacher.buffers, shared=shared)
    data.launch.made_from = launch, sampled, left
    return data


def _decided(value: Value) -> Value:
    if value.data is not None or value.memory or not isinstance(value.type, IntType | FloatType):
        return value
    return convert(Value(LONG, 1, CHOSEN), value.type)


def _bytes(contents: Contents, size: int, pattern: Any, left: Any = None) -> tuple[Any, bool]:
    """With whether they are all known."""
    data, known = np.zeros(size, np.uint8), contents.known[:size]
    if left is not None and not contents.rest_is_zero:
        data[: len(left)] = left[:size]
    elif pattern is not None and pattern.size:
        end = len(known) if contents.rest_is_zero else min(size, _MOST_MADE_UP)
        data[:end] = np.resize(pattern, end)
    data[: len(known)][known] = contents.bytes[:size][known]
    return data, bool(known.all()) and (contents.rest_is_zero or len(known) == size)


def _period(type_: Type, shift: int) -> Any:
    """Buffers with another `shift` differ in nearly every element."""
    element = innermost(type_)
    rows = np.zeros((len(_REALS), element.size or 0), np.uint8)
    for index, (at, part) in enumerate(islice(scalars(element), _MOST_SCALARS) if rows.size else ()):
        is_real = isinstance(part, FloatType)
        for row in range(len(rows)) if is_real or isinstance(part, IntType) else ():
            choice = (_REALS if is_real else _WHOLE_NUMBERS)[(row + index + shift) % len(rows)]
            bits = to_bits(convert(Value(DOUBLE if is_real else LONG, choice), part)) or 0
            size = 1 if part is BOOL else part.size or 0
            rows[row, at : at + size] = list(bits.to_bytes(max(size, 8), "little")[:size])
    return rows.ravel()


def _set_elsewhere(launch: Launch) -> list[str]:
    """The variables on the device that the kernel leads to, and that other code names too."""
    program = launch.instance.scope.world.program
    own = set(program.dependencies(launch.kernel)) if program.owns(launch.kernel) else set()
    chunks = (x for x in own if isinstance(x, SourceChunk) and not x.is_function and "__" in x.head)
    variables = [x for chunk in chunks for x in chunk.declarations if isinstance(x, ir.Variable)]
    others = [chunk for chunk in program.chunks(True) if chunk not in own] if variables else []
    return [
        each.qualified_name
        for each in variables
        if each.specifiers & {"extern", "__managed__"}
        or ("__constant__" in each.specifiers and each.initial is None)
        or any(each.name in chunk.text and each.name in chunk.identifiers for chunk in others)
    ]
