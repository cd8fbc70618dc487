"""Writes `// warplens:` comments above a kernel, among them a witness as a `run` comment."""

from __future__ import annotations

import textwrap
from math import isfinite, prod
from typing import TYPE_CHECKING, Any

import numpy as np

from warplens_rules.checks.fixing import layout
from warplens_rules.checks.fixing.edits import Edits, insertion
from warplens_rules.judge.facts import KernelRun, Use
from warplens_rules.model import ir
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import DOUBLE, LONG, FloatType, IntType, PointerType, Type, extent
from warplens_rules.modes.data import bit_of
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampled.replay import Replayed
from warplens_rules.semantics.entities import spelling
from warplens_rules.semantics.layout import parts
from warplens_rules.values.conversions import convert, from_bits
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.value import Value, lanes_value, number

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_WIDTH = 100
_MOST_LISTED, _MOST_ELEMENTS, _MOST_THREADS = 1100, 1 << 24, 1 << 20
# For a buffer whose indices are not known, and for dynamic shared memory of unknown size.
_SOME_ELEMENTS, _SOME_SHARED_BYTES = 1 << 16, 1 << 15


class _Unwritable(Exception):
    """No comment can hold this value."""


def comment_above(analysis: Analysis, kernel: ir.Function, text: str) -> Edits:
    """It comes before the comments that are there, since the first `run` comment is the one that is used."""
    span = analysis.span(kernel)
    if span.path != analysis.path or analysis.span(kernel.name_at).from_macro:
        return None
    source, lines = analysis.text(span.path), analysis.lines(span.path)
    line = lines.position(span.start)[0]
    if not layout.starts_line(source, span.start):
        return None
    while line and lines.line_text(line - 1).lstrip("\ufeff \t").startswith(("//", "template")):
        line -= 1
    start = lines.line_start(line)
    start += source.startswith("\ufeff", start)
    indent = layout.indentation(source, span.start)
    head, bracket, rest = f"warplens: {text}".partition(">>>(")
    # It goes on over more lines only while a bracket is open.
    wrapped = textwrap.wrap(
        rest, _WIDTH, initial_indent=head + bracket, subsequent_indent="    ", **_WHOLE_WORDS
    )
    written = "".join(f"{indent}// {each}{lines.newline}" for each in wrapped or [head + bracket])
    return (insertion(span.path, start, written),)


_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}


def run_text(launch: Launch, run: KernelRun) -> str | None:
    """What follows `// warplens: ` to repeat the launch; None if that is too large, or can't be written."""
    templates = [spelling(each) for each in launch.instance.arguments]
    if None in templates or prod((*run.grid, *run.block)) > _MOST_THREADS:
        return None
    writer = _Writer(launch, run)
    try:
        pairs = zip(launch.kernel.parameters, launch.arguments, strict=True)
        values = [f"{each.name} = {writer.argument(each.name, value)}" for each, value in pairs]
        values += [f"{x.symbol} = {writer.symbol(x)}" for x in launch.buffers if x.symbol and x.slots]
    except (_Unwritable, ValueError):
        return None
    shared = number(launch.shared)
    if shared is None:
        shared = _SOME_SHARED_BYTES * any(each.size is None for each in run.shared)
    shape = ", ".join([_shape(run.grid), _shape(run.block), *[str(shared)] * bool(shared)])
    name = f"{launch.kernel.name}<{', '.join(map(str, templates))}>" if templates else ""
    return f"run {name}<<<{shape}>>>({', '.join(values)})"


def _shape(shape: Shape) -> str:
    x, y, z = shape
    return f"dim3({x}, {y}, {z})" if z > 1 else f"dim3({x}, {y})" if y > 1 else str(x)


def _number(value: Any) -> str:
    if not isfinite(value):
        raise _Unwritable
    return str(int(value)) if value == int(value) else repr(float(value))


class _Writer:
    def __init__(self, launch: Launch, run: KernelRun) -> None:
        self._launch, self._run = launch, run
        self._names: dict[Memory, str] = {}

    def argument(self, name: str, value: Value) -> str:
        if not name:
            raise _Unwritable
        if isinstance(value.type, PointerType):
            return self._pointer(name, value, value.type.target)
        if value.type.is_aggregate:
            holder = Memory("", "literal", None, value.type, None)
            holder.put(0, value, extent(value.type))
            items = (holder.get(at, part) or Value(part, None) for at, part in parts(value.type))
            return "{" + ", ".join(self.argument(".", each) for each in items) + "}"
        if not isinstance(value.type, IntType | FloatType):
            raise _Unwritable
        return "1" if number(value) is None else _number(value.data)

    def symbol(self, buffer: Buffer) -> str:
        return self.argument(".", buffer.get(0, buffer.type) or Value(buffer.type, None))

    def _pointer(self, name: str, value: Value, element: Type) -> str:
        buffer = value.memory
        if not isinstance(buffer, Buffer):
            if value.data != 0:
                raise _Unwritable
            return "nullptr"
        start, step = value.data or 0, extent(element)
        use = self._run.uses.get(buffer.index) or Use()
        if (buffer in self._names and start) or (use.low or 0) < start:
            raise _Unwritable
        if buffer in self._names:
            return self._names[buffer]
        if name != "." and not start:
            self._names[buffer] = name
        reached = -(-(max(use.high or 0, start + step) - start) // step)
        is_sized = buffer.size is not None and not (buffer.foreign and buffer.size < (use.high or 0))
        count = ((buffer.size or 0) - start) // step if is_sized else max(reached, _SOME_ELEMENTS * use.vague)
        if count > _MOST_ELEMENTS:
            raise _Unwritable
        if buffer.filled == 0:
            return f"empty({count})"
        return self._data(buffer, element, start + step * np.arange(count)) or f"random({count})"

    def _data(self, buffer: Buffer, element: Type, offsets: Any) -> str | None:
        """None where any data will do."""
        data, run = self._launch.data, self._run
        is_number = isinstance(element, IntType | FloatType)
        if data is None or not isinstance(run, Replayed) or not len(offsets):
            return f"zeros({len(offsets)})" if isinstance(element, IntType) and self._has_vague_use else None
        is_made_up = bool(run.flow.loads.get(buffer.index))
        if is_made_up and not bit_of(buffer.index) & (run.flow.decided | run.flow.addressed):
            return None
        bits = buffer.contents.bits(offsets, extent(element)) if buffer.contents and is_number else None
        if bits is not None:
            values = from_bits(bits, element)
        elif not is_made_up:
            return None
        elif is_number:
            made = data.numbers(buffer.index, offsets, extent(element))
            values = convert(
                lanes_value(LONG, made, 0) if made.dtype.kind == "i" else Value(DOUBLE, made), element
            )
        else:
            raise _Unwritable
        numbers = np.broadcast_to(values.data, offsets.shape)
        for fill, same in (("zeros", 0), ("ones", 1), ("iota", np.arange(len(numbers)))):
            if (numbers == same).all():
                return f"{fill}({len(numbers)})"
        if len(numbers) > _MOST_LISTED:
            if is_made_up:
                raise _Unwritable
            return None
        return "{" + ", ".join(map(_number, numbers.tolist())) + "}"

    @property
    def _has_vague_use(self) -> bool:
        """Random integers might then be indices that fail first."""
        return any(use.vague for use in self._run.uses.values())
