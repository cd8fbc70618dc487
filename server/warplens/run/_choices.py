"""Arguments for a kernel that has no run comment, and the comment that says the same."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import combinations

from warplens.run._arguments import parameter_name
from warplens.run._layouts import Unsupported, members
from warplens.run._results import CannotRun
from warplens_rules.evaluate._analysis import Analysis
from warplens_rules.evaluate._fitting import host_launch, made_up_launch
from warplens_rules.evaluate._launch_view import ArgumentView, BufferView, LaunchView, ParameterView
from warplens_rules.model._ir import Function, Variable
from warplens_rules.model._run_request import ArgumentRequest, BufferRequest, RunRequest, Shape
from warplens_rules.model._types import ArrayType, IntType, PointerType, StructType, Type, innermost

_UNKNOWN_COUNT = 1024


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


def choose(
    analysis: Analysis, kernel: Function, template: tuple[str, ...] = (), *, from_host: bool = True
) -> tuple[RunRequest, str]:
    """A launch, and where it is from: one in the host code if there is any, else one made up."""
    view = host_launch(analysis, kernel, template) if from_host else None
    if view and view.node:
        place = analysis.where(view.node)
        return _request(
            analysis, kernel, view
        ), f"from the launch on {place}, with contents chosen by Warplens"
    return _request(analysis, kernel, made_up_launch(analysis, kernel, template)), "chosen by Warplens"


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
        if is_unset(variable) and isinstance(symbol.type, ArrayType):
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


def comment_text(kernel: Function, request: RunRequest) -> str:
    """What follows `// warplens: `. Sizes are spelt with the scalars' names where that gives the same."""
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
        ("" if position < by_place else f"{key} = ") + _value_text(value, sizes)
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


def _value_text(value: ArgumentRequest, sizes: dict[str, int]) -> str:
    if isinstance(value, tuple):
        return "{" + ", ".join(_value_text(item, sizes) for item in value) + "}"
    if isinstance(value, BufferRequest):
        products = (
            " * ".join(names)
            for length in (1, 2, 3)
            for names in combinations(sizes, length)
            if math.prod(sizes[name] for name in names) == value.count
        )
        return f'load("{value.file}")' if value.file else f"{value.fill}({next(products, value.count)})"
    if isinstance(value, float) and not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return f"{value:.9g}" if isinstance(value, float) else str(int(value))
