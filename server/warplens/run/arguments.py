"""Turns the values of a run comment into buffers and the parameter block that a kernel takes."""

from __future__ import annotations

import itertools
import math
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from warplens.run.formulas import computed
from warplens.run.layouts import Unsupported, layout_of, members, scalar_kind
from warplens.run.results import CannotRun
from warplens.worker.running.elements import (
    TOLERANCES,
    Numbers,
    decode,
    encode,
    filled,
    to_bits,
    uniform,
    width,
)
from warplens.worker.running.job import Buffer, Launch, Layout
from warplens_rules.analysis.launch_view import ParameterView
from warplens_rules.model.comment_values import BadValue
from warplens_rules.model.formats.tensor_maps import TENSOR_MAP, TYPES, TensorMap
from warplens_rules.model.ir import Variable
from warplens_rules.model.run_request import ArgumentRequest, BufferRequest, RunRequest
from warplens_rules.model.types import (
    BUILT_IN_TYPES,
    DIM3,
    UNSIGNED_CHAR,
    ArrayType,
    PointerType,
    StructType,
    Type,
    innermost,
    pointer_to,
)

_TEXTURE = "cudaTextureObject_t"


def parameter_name(parameter: ParameterView | Variable, position: int) -> str:
    return parameter.name or f"#{position + 1}"


class Packer:
    """Packs one launch. `seeds` names the buffers whose random values are to be another's.

    `code` is the kernel's text, whose fetches say what a texture holds. `limit` is in bytes.
    """

    def __init__(
        self, load: Callable[[str], Numbers], seeds: dict[str, str], code: str = "", limit: int = 1 << 31
    ) -> None:
        self._limit = limit
        # The buffers that are computed once all others are known.
        self._formulas: dict[str, BufferRequest] = {}
        self._code = code
        self._load = load
        self._seeds = seeds
        self._packed = bytearray()
        self._pointers: list[tuple[int, str]] = []
        self._buffers: dict[str, Buffer] = {}
        # `y = x` hands on the very request, and then both point to one buffer.
        self._names_by_request: dict[tuple[int, Layout], str] = {}
        self._aliases: dict[str, str] = {}
        self._textures: dict[str, tuple[str, tuple[int, ...]]] = {}
        self._tensor_maps: list[int] = []
        self._named: dict[int, str] = {}

    def pack(
        self, request: RunRequest, parameters: Sequence[ParameterView], symbols: Sequence[ParameterView]
    ) -> Launch:
        arguments, starts = [], []
        self._named = {id(value): name for name, value in reversed(request.arguments.items())}
        for position, parameter in enumerate(parameters):
            name = parameter_name(parameter, position)
            type_ = parameter.type
            offset = -(-len(self._packed) // type_.alignment) * type_.alignment
            starts.append(offset)
            self._packed += bytes(offset - len(self._packed) + (type_.size or 0))
            try:
                if name not in request.arguments:
                    raise CannotRun(
                        f"The comment gives no value for `{name}`; add `{name} = {_example(type_)}`."
                    )
                arguments.append(self._put(name, type_, request.arguments[name], offset, parameter.read_only))
            except Unsupported as reason:
                raise CannotRun(f"The parameter `{name}` can't be passed: {reason}.", "unsupported") from None
        for symbol in symbols:
            try:
                self._symbol(symbol, request.arguments[symbol.name])
            except Unsupported as reason:
                raise CannotRun(
                    f"The variable `{symbol.name}` can't be set: {reason}.", "unsupported"
                ) from None
        for name in [*self._formulas]:
            self._compute(name)
        shape = (request.grid, request.block, request.shared_bytes)
        buffers = tuple(self._buffers.values())
        packed, pointers = bytes(self._packed), tuple(self._pointers)
        return Launch(
            *shape,
            buffers,
            tuple(arguments),
            packed,
            pointers,
            aliases=self._aliases,
            textures=self._textures,
            starts=tuple(starts),
            tensor_maps=tuple(self._tensor_maps),
        )

    def _put(
        self, name: str, type_: Type, value: ArgumentRequest, offset: int, read_only: bool = False
    ) -> Any:
        if isinstance(type_, PointerType):
            return self._pointer(name, type_, value, offset, read_only)
        if type_.name == _TEXTURE:
            return self._texture(name, value)
        if type_ is TENSOR_MAP:
            return self._tensor_map(name, value, offset)
        if isinstance(type_, StructType | ArrayType):
            listed = members(type_)
            if not isinstance(value, tuple) or len(value) > len(listed):
                raise CannotRun(f"`{name}` is a `{type_.name}`: give its {len(listed)} members in `{{...}}`.")
            values = [*value, *(1 if type_ is DIM3 else _zero(t) for _, t, _ in listed[len(value) :])]
            return [
                self._put(name + suffix, member, item, offset + start)
                for (suffix, member, start), item in zip(listed, values, strict=True)
            ]
        layout = layout_of(type_)
        data = _number_bytes(name, scalar_kind(type_), value)
        self._packed[offset : offset + len(data)] = data
        return decode(layout, np.frombuffer(data, np.uint8)).item()

    def _pointer(
        self, name: str, type_: PointerType, value: ArgumentRequest, offset: int, const: bool
    ) -> Any:
        if value == 0:
            return 0
        layout = layout_of(innermost(type_.target))
        if isinstance(value, int | float):
            raise CannotRun(f"`{name}` is a pointer: give it a buffer, such as `zeros(n)`, or `nullptr`.")
        if isinstance(value, BufferRequest):
            first = self._names_by_request.setdefault((id(value), layout), name)
            if first != name:
                self._aliases[name] = first
                name = first
        buffer = self._buffers.get(name) or replace(self._buffer(name, layout, value), read_only=True)
        self._buffers[name] = replace(buffer, read_only=buffer.read_only and const)
        self._pointers.append((offset, name))
        return name

    def _texture(self, name: str, value: ArgumentRequest) -> str:
        """A buffer, or one in braces with the lengths of all its axes but the last."""
        contents, *lengths = (
            value
            if isinstance(value, tuple) and value and not isinstance(value[0], int | float)
            else (value,)
        )
        sizes = [each for each in lengths if isinstance(each, int) and each > 0]
        fetched = re.findall(r"\btex\w+\s*<\s*([\w ]+?)\s*>\s*\(\s*(\w*)", self._code)
        spelled = min(fetched, key=lambda fetch: fetch[1] != name, default=["float"])[0]
        if spelled not in BUILT_IN_TYPES:
            raise Unsupported(f"a texture of `{spelled}` is not supported")
        if isinstance(contents, int | float) or sizes != lengths or len(sizes) > 2:
            raise CannotRun(f"`{name}` is a texture: give it a buffer, or `{{buffer, width}}` for rows.")
        buffer = self._buffers[name] = replace(
            self._buffer(name, layout_of(BUILT_IN_TYPES[spelled]), contents), read_only=True
        )
        last, spare = divmod(buffer.count, math.prod(sizes))
        if spare or not last:
            raise CannotRun(
                f"The {buffer.count} elements of `{name}` make no whole rows of {math.prod(sizes)}."
            )
        self._textures[name] = (spelled, (*sizes, last))
        return name

    def _tensor_map(self, name: str, value: ArgumentRequest, offset: int) -> list[Any]:
        """Its buffer goes by the name that the comment gives it. One with none is counted in bytes."""
        _, *listed = members(TENSOR_MAP)
        if not isinstance(value, tuple) or len(value) != 1 + len(listed):
            raise CannotRun(f"`{name}` is a tensor map: give it as `{_example(TENSOR_MAP)}`.")
        buffer, *given = value
        numbers = [
            self._put(name + x[0], x[1], item, offset + x[2]) for x, item in zip(listed, given, strict=True)
        ]
        described = TensorMap.of(numbers)
        element: Type = UNSIGNED_CHAR
        if not described.is_modelled:
            raise Unsupported("its tensor is interleaved or packed, or not known")
        if isinstance(buffer, BufferRequest):
            element = TYPES[described.element]
            if id(buffer) not in self._named and buffer.count:
                buffer = replace(buffer, count=-(-buffer.count // described.width))
        self._tensor_maps.append(offset)
        held = self._named.get(id(buffer), name)
        return [self._pointer(held, pointer_to(element), buffer, offset, const=False), *numbers]

    def _symbol(self, symbol: ParameterView, value: ArgumentRequest) -> None:
        name, layout = symbol.name, layout_of(innermost(symbol.type))
        buffer = self._buffer(name, layout, (value,) if isinstance(value, int | float) else value)
        if symbol.type.size is not None and buffer.size > symbol.type.size:
            raise CannotRun(f"`{name}` holds {symbol.type.size // layout.size} elements, not {buffer.count}.")
        self._buffers[name] = replace(buffer, is_symbol=True, read_only=symbol.read_only)

    def _buffer(
        self, name: str, layout: Layout, value: BufferRequest | tuple[ArgumentRequest, ...]
    ) -> Buffer:
        scalars = layout.scalars
        if isinstance(value, tuple):
            numbers = list(_flattened(value))
            data = bytearray(_elements_in(name, layout, len(numbers)) * layout.size)
            for index, number in enumerate(numbers):
                element, column = divmod(index, len(scalars))
                packed = _number_bytes(
                    f"{name}[{element}]{scalars[column].field}", scalars[column].kind, number
                )
                start = element * layout.size + scalars[column].offset
                data[start : start + len(packed)] = packed
            return Buffer(name, layout, len(data) // layout.size, "data", bytes(data))
        if value.fill == "host":
            count = value.count or 0
            return Buffer(name, layout, count, "data", value.data.ljust(count * layout.size, b"\0"))
        if value.fill == "formula":
            self._formulas[name] = value
            return Buffer(name, layout, self._count(name, layout, value), "data")
        if value.fill != "load":
            seed = zlib.crc32(self._seeds.get(name, name).encode())
            return Buffer(name, layout, value.count or 0, value.fill, seed=seed)
        array = self._load(value.file or "")
        count = _elements_in(name, layout, array.size)
        if array.dtype.kind == "f" and not any(scalar.kind in TOLERANCES for scalar in scalars):
            raise CannotRun(f"`{value.file}` holds {array.dtype}, but `{name}` holds `{layout.name}`.")
        columns = array.shape[-1] if array.ndim == 2 and len(scalars) == 1 else None
        packed = encode(layout, array.reshape(count, len(scalars))).tobytes()
        return Buffer(name, layout, count, "data", packed, columns=columns)

    def _count(self, name: str, layout: Layout, value: BufferRequest) -> int:
        if value.count is not None:
            return value.count
        inner = next((each for each in value.operands if isinstance(each, BufferRequest)), None)
        return (
            self._count(name, layout, inner)
            if inner
            else _elements_in(name, layout, self._load(value.file or "").size)
        )

    def _compute(self, name: str) -> None:
        """A buffer that has a name of its own comes in with the values that it has there."""
        if (formula := self._formulas.pop(name, None)) is None:
            return
        buffer, draws = self._buffers[name], itertools.count()
        each = len(buffer.layout.scalars)
        is_whole = not any(scalar.kind in TOLERANCES for scalar in buffer.layout.scalars)
        if buffer.size > self._limit:
            raise CannotRun(
                f"`{name}` takes more memory than the `run-memory-mb` setting allows.", "out-of-memory"
            )

        def given(part: BufferRequest) -> Numbers | None:
            own = next((x for (request, _), x in self._names_by_request.items() if request == id(part)), name)
            if own != name:
                self._compute(own)
                return decode(self._buffers[own].layout, filled(self._buffers[own], 0)).ravel()
            if part.file is not None:
                return self._load(part.file).ravel()
            if "random" not in (part.fill, part.operation):
                return None
            source = self._named.get(id(part)) or name
            seed = zlib.crc32(self._seeds.get(source, source).encode()) + (
                0 if id(part) in self._named else next(draws)
            )
            low, high = (
                x for x in part.operands or (0, 100 if is_whole else 1) if isinstance(x, int | float)
            )
            return uniform(seed, (part.count or 0) * each, low, high, is_whole)

        try:
            with np.errstate(all="ignore"):
                numbers = computed(formula, given, each)
        except BadValue as error:
            raise CannotRun(f"`{name}` can't be computed: {error}.") from None
        if numbers.size != buffer.count * each:
            raise CannotRun(
                f"`{name}` needs {buffer.count * each} numbers, and its formula gives {numbers.size}."
            )
        self._buffers[name] = replace(buffer, data=encode(buffer.layout, numbers.reshape(-1, each)).tobytes())


def _elements_in(name: str, layout: Layout, numbers: int) -> int:
    count, spare = divmod(numbers, len(layout.scalars))
    if spare:
        each = f"each `{layout.name}` takes {len(layout.scalars)}"
        raise CannotRun(f"`{name}` is given {numbers} numbers, but {each}.")
    return count


def _number_bytes(name: str, kind: str, value: ArgumentRequest) -> bytes:
    if not isinstance(value, int | float):
        raise CannotRun(f"`{name}` takes a number, not a buffer.")
    if kind in TOLERANCES or kind == "bool":
        return to_bits(kind, np.array([float(value)])).tobytes()
    size = width(kind)
    # As in C++, -1 is the largest unsigned value and 0xFFFFFFFF is the int -1.
    if not (math.isfinite(value) and value == int(value) and -(1 << size * 8 - 1) <= value < 1 << size * 8):
        raise CannotRun(f"`{name}` is an integer of {size * 8} bits, which can't hold {value}.")
    return (int(value) % (1 << size * 8)).to_bytes(size, "little")


def _flattened(value: ArgumentRequest) -> Iterator[ArgumentRequest]:
    if isinstance(value, tuple):
        for item in value:
            yield from _flattened(item)
    else:
        yield value


def _zero(type_: Type) -> ArgumentRequest:
    return () if isinstance(type_, StructType | ArrayType) else 0


def _example(type_: Type) -> str:
    if isinstance(type_, PointerType) or type_.name == _TEXTURE:
        return "zeros(1024)"
    if type_ is TENSOR_MAP:
        return "tensor_map(float, buffer, {columns, rows}, {32, 32})"
    if isinstance(type_, StructType):
        return "{...}"
    scalar_kind(type_)
    return "1"
