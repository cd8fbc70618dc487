"""Arguments for a kernel that has no run comment, and the comment that says the same."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from warplens.run.arguments import parameter_name
from warplens.run.layouts import Unsupported, layout_of, members
from warplens.run.results import CannotRun
from warplens.worker.running.elements import decode, filled
from warplens.worker.running.job import Buffer
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.fitting import host_launch, made_up_launch
from warplens_rules.analysis.launch_view import ArgumentView, BufferView, LaunchView, ParameterView
from warplens_rules.model.ir import Function, Variable
from warplens_rules.model.run_request import ArgumentRequest, BufferRequest, RunRequest, Shape
from warplens_rules.model.types import ArrayType, IntType, PointerType, StructType, Type, innermost

_UNKNOWN_COUNT = 1024
_MOST_LISTED = 32
# A larger buffer is not built here only to see whether `ones` or `iota` would say the same.
_MOST_COMPARED_BYTES = 1 << 26


def device_variables(analysis: Analysis, kernel: Function) -> Iterator[tuple[Variable, ParameterView]]:
    """The `__constant__` and `__device__` variables that the kernel may use."""
    needed = set(analysis.program.dependencies(kernel))
    chunks = (chunk for chunk in analysis.program.chunks(device=True) if chunk in needed)
    for declaration in (declaration for chunk in chunks for declaration in chunk.declarations):
        if (
            isinstance(declaration, Variable)
            and declaration.specifiers & {"__constant__", "__device__", "__managed__"}
            and any(declaration.name in user.identifiers for user in needed - {declaration.at.chunk})
            and "constexpr" not in declaration.specifiers
            and (type_ := analysis.variable_type(declaration.qualified_name))
        ):
            constant = "__constant__" in declaration.specifiers
            yield declaration, ParameterView(declaration.qualified_name, type_, constant)


def is_unset(variable: Variable) -> bool:
    """Whether it is constant memory that only the host can have filled."""
    return "__constant__" in variable.specifiers and variable.initial is None


class Choice(NamedTuple):
    request: RunRequest
    # Where it is from, in words.
    origin: str


def choose(
    analysis: Analysis, kernel: Function, template: tuple[str, ...] = (), *, from_host: bool = True
) -> Choice:
    """A launch from the host code if there is any, else one made up."""
    view = host_launch(analysis, kernel, template) if from_host else None
    if not (view and view.node):
        return Choice(
            _request(analysis, kernel, made_up_launch(analysis, kernel, template)), "chosen by Warplens"
        )
    request = _request(analysis, kernel, view)
    views = {parameter_name(p, at): view.arguments[at] for at, p in enumerate(view.parameters)} | view.symbols
    chosen = [
        f"`{name}`"
        for name, value in request.arguments.items()
        if name in view.made_up or name not in views or _has_chosen_contents(value, views[name])
    ]
    origin = f"from the launch on {analysis.where(view.node)}"
    return Choice(request, origin + (f", with {', '.join(chosen)} chosen by Warplens" if chosen else ""))


def _has_chosen_contents(value: ArgumentRequest, view: ArgumentView) -> bool:
    if isinstance(value, tuple) and isinstance(view, tuple):
        return any(map(_has_chosen_contents, value, view))
    is_input = isinstance(value, BufferRequest) and value.fill != "empty"
    return is_input and not (isinstance(view, BufferView) and view.contents is not None)


def _request(analysis: Analysis, kernel: Function, view: LaunchView | None) -> RunRequest:
    if view is None or view.template_arguments is None or view.grid is None or view.block is None:
        template = "" if kernel.template is None else f"{kernel.name}<...>"
        raise CannotRun(
            f"No launch could be chosen for `{kernel.name}`. "
            f"Write `// warplens: run {template}<<<grid, block>>>(name = value, ...)` above it."
        )
    accumulates = any(name.startswith("atomic") for name in kernel.at.chunk.identifiers)
    arguments = {}
    for position, (parameter, value) in enumerate(zip(view.parameters, view.arguments, strict=True)):
        arguments[parameter_name(parameter, position)] = _value(
            parameter.type, value, parameter.read_only, accumulates
        )
    for variable, symbol in device_variables(analysis, kernel):
        written = view.symbols.get(symbol.name)
        if written and (contents := _host_contents(innermost(symbol.type), written)):
            arguments[symbol.name] = contents
        elif is_unset(variable) and isinstance(symbol.type, ArrayType):
            count = (symbol.type.size or 0) // (innermost(symbol.type).size or 1)
            arguments[symbol.name] = BufferRequest("random", count)
        elif is_unset(variable) and not isinstance(symbol.type, PointerType | StructType):
            arguments[symbol.name] = 1
    return RunRequest(None, view.template_arguments, view.grid, view.block, view.shared_bytes or 0, arguments)


def _value(type_: Type, view: ArgumentView, read_only: bool, accumulates: bool) -> ArgumentRequest:
    if isinstance(type_, PointerType):
        if view == 0:
            return 0
        buffer = view if isinstance(view, BufferView) else BufferView(None)
        element = innermost(type_.target)
        count = _UNKNOWN_COUNT if buffer.size is None else -(-buffer.size // (element.size or 1))
        if contents := _host_contents(element, buffer):
            return contents
        if read_only or not buffer.writes:
            return BufferRequest("random", count)
        if not buffer.reads:
            return BufferRequest("empty", count)
        return BufferRequest("zeros" if accumulates else "random", count)
    if isinstance(type_, StructType | ArrayType):
        try:
            listed = members(type_)
        except Unsupported:  # Packing says so, with the parameter's name.
            return ()
        views = view if isinstance(view, tuple) and len(view) == len(listed) else (None,) * len(listed)
        return tuple(_value(t, v, False, accumulates) for (_, t, _), v in zip(listed, views, strict=True))
    if isinstance(view, int | float):
        return view
    return 1 if isinstance(type_, IntType) else 1.5


def _host_contents(element: Type, buffer: BufferView) -> ArgumentRequest | None:
    """In the words of a comment, where those are few."""
    try:
        layout = layout_of(element)
    except Unsupported:
        return None
    count = (buffer.size or 0) // layout.size
    if buffer.contents is None or not count:
        return None
    if not buffer.contents:
        return BufferRequest("zeros", count)
    data = buffer.contents[: count * layout.size]
    if count * layout.size > _MOST_COMPARED_BYTES:
        return BufferRequest("host", count, data=data)
    whole = np.frombuffer(data.ljust(count * layout.size, b"\0"), np.uint8)
    for fill in ("ones", "iota") if count > 1 else ():
        if np.array_equal(whole, filled(Buffer("", layout, count, fill), 0)):
            return BufferRequest(fill, count)
    if count * len(layout.scalars) <= _MOST_LISTED and len({each.kind for each in layout.scalars}) == 1:
        return tuple(decode(layout, whole).ravel().tolist())
    return BufferRequest("host", count, data=data)


def comment_text(kernel: Function, request: RunRequest, host: str = "random") -> str:
    """What follows `// warplens: `. Sizes are spelt with the scalars' names where that gives the same.

    `host` stands for contents that no comment can hold.
    """
    sizes = {
        name: value
        for name, value in request.arguments.items()
        if isinstance(value, int) and value > 2 and name.isidentifier()
    }
    name = f"{kernel.name}<{', '.join(request.template_arguments)}>" if request.template_arguments else ""
    blocks = [
        _blocks_text(count, threads, sizes)
        for count, threads in zip(request.grid, request.block, strict=True)
    ]
    launch = [_shape_text(request.grid, blocks), _shape_text(request.block, list(map(str, request.block)))]
    launch += [str(request.shared_bytes)] if request.shared_bytes else []
    # An unnamed parameter can only be given by its place, and so can those before it.
    by_place = max((int(key[1:]) for key in request.arguments if key.startswith("#")), default=0)
    values = [
        ("" if position < by_place else f"{key} = ") + _value_text(value, sizes, host)
        for position, (key, value) in enumerate(request.arguments.items())
    ]
    return f"run {name}<<<{', '.join(launch)}>>>({', '.join(values)})"


def _blocks_text(blocks: int, threads: int, sizes: dict[str, int]) -> str:
    names = [
        name for name, size in sizes.items() if threads > 1 and blocks > 1 and -(-size // threads) == blocks
    ]
    return f"({names[0]} + {threads - 1}) / {threads}" if len(names) == 1 else str(blocks)


def _shape_text(shape: Shape, texts: list[str]) -> str:
    used = 3 if shape[2] != 1 else 2 if shape[1] != 1 else 1
    return texts[0] if used == 1 else f"dim3({', '.join(texts[:used])})"


def _value_text(value: ArgumentRequest, sizes: dict[str, int], host: str) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(_value_text(item, sizes, host) for item in value) + "}"
    if isinstance(value, BufferRequest) and value.operation:
        # A float has to stay one, or it would divide otherwise.
        parts = [
            repr(x) if isinstance(x, float) and x.is_integer() else _value_text(x, sizes, host)
            for x in value.operands
        ]
        if not value.operation.isidentifier():
            return "({} ? {} : {})".format(*parts) if parts[2:] else f"({f' {value.operation} '.join(parts)})"
        size = [str(value.count)] * (value.operation in ("random", "iota", "full"))
        return f"{value.operation}({', '.join([*size, *parts])})"
    if isinstance(value, BufferRequest):
        products = (
            " * ".join(names)
            for length in (1, 2, 3)
            for names in combinations(sizes, length)
            if math.prod(sizes[name] for name in names) == value.count
        )
        fill = host if value.fill == "host" else value.fill
        return f'load("{value.file}")' if value.file else f"{fill}({next(products, value.count)})"
    if isinstance(value, float) and not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return f"{value:.9g}" if isinstance(value, float) else str(int(value))
