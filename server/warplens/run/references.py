"""The host functions that an `expect` compares with."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from warplens.run.layouts import Unsupported, layout_of
from warplens.run.results import CannotRun
from warplens.worker.compiling.job import CompileJob, Flags
from warplens.worker.compiling.slices import job_for
from warplens.worker.running.elements import Numbers, decode, encode
from warplens.worker.running.job import Layout
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.comment_values import BadValue, identifier
from warplens_rules.model.ir import Function, ReferenceTo
from warplens_rules.model.run_comments import Expectation
from warplens_rules.model.types import VOID, PointerType, innermost
from warplens_rules.semantics.signatures import result_type
from warplens_rules.slicing.slice import slice_kernel

# Runs the function of that name so many times on the bytes of its arguments and results, and gives them back.
Call = Callable[[str, tuple[bytes, ...], int], Sequence[bytes]]
# A file's own function of such a name does not take the place of the comment's.
_ALWAYS_OURS = ("sum", "min", "max", "abs", "zeros", "ones", "iota", "load", "dim3")


class Parameter(NamedTuple):
    """`given` names the run's value for it, if there is one."""

    name: str
    layout: Layout
    is_pointer: bool
    is_output: bool
    given: str | None


@dataclass(frozen=True)
class HostFunction:
    name: str
    job: CompileJob
    parameters: tuple[Parameter, ...]
    result: Layout | None

    def called(self, arguments: Sequence[Numbers], call: Call) -> list[Numbers]:
        """The rows of each argument afterwards, and then of the result if it has one.

        Where a number is wanted and a buffer is given, it is called for each element.
        """
        pieces, counts = [], {1}
        for parameter, numbers in zip(self.parameters, arguments, strict=True):
            layout = parameter.layout
            if numbers.size % len(layout.scalars) or not (numbers.size or parameter.is_pointer):
                raise BadValue(
                    f"the {numbers.size} numbers for `{parameter.name}` make no whole `{layout.name}`"
                )
            pieces.append(encode(layout, numbers.reshape(-1, len(layout.scalars))).tobytes())
            counts |= set() if parameter.is_pointer else {len(pieces[-1]) // layout.size}
        if len(counts) > 2:
            raise BadValue(
                f"`{self.name}` is given buffers of {' and '.join(map(str, sorted(counts)[1:]))} elements"
            )
        results = [self.result] if self.result else []
        pieces.append(bytes(max(counts) * sum(each.size for each in results)))
        layouts = [*(each.layout for each in self.parameters), *results]
        after = call(self.name, tuple(pieces), max(counts))
        return [
            decode(layout, np.frombuffer(data, np.uint8))
            for layout, data in zip(layouts, after, strict=False)
        ]


class HostCalls(NamedTuple):
    functions: Mapping[str, HostFunction]
    call: Call


def used_functions(
    analysis: Analysis, expectation: Expectation, taken: Collection[str]
) -> Iterator[tuple[str, Function]]:
    """Those that it calls, or names as in `reference.y`. A call with other arguments is the comment's own."""
    nodes = [each for each in (expectation.condition, expectation.tolerance) if each is not None]
    for node in nodes:
        nodes += node
        kind = type(node).__name__
        if kind not in ("FuncCall", "StructRef") or type(node.name).__name__ != "ID":
            continue
        name = identifier(node.name)
        if name in (_ALWAYS_OURS if kind == "FuncCall" else taken) or name.startswith("make_"):
            continue
        found = [
            each
            for each in analysis.program.declarations(name.rpartition("::")[2], device=True)
            if isinstance(each, Function) and each.lower_body and each.runs_on_host
            if f"::{each.qualified_name}".endswith(f"::{name}") and each.name != "main"
            if kind == "StructRef" or len(each.parameters) == len(node.args.exprs if node.args else ())
        ]
        yield from ((name, each) for each in found[:1])


def host_function(
    analysis: Analysis,
    name: str,
    function: Function,
    flags: Flags,
    template: Sequence[str],
    names: Sequence[str],
    values: Sequence[str],
) -> HostFunction:
    """`template` and `names` are the kernel's template arguments and parameters, and `values` all that its
    run has. Raises `CannotRun`.
    """
    template = tuple(template[: len(function.template or ())])
    own, parameters = [each.name for each in function.parameters], []
    try:
        if len(template) < sum(each.default is None for each in function.template or ()):
            raise Unsupported("it is a template, and the run comment gives no arguments for it")
        for position, (written, view) in enumerate(
            zip(function.parameters, analysis.parameters(function, template), strict=True)
        ):
            is_pointer = isinstance(view.type, PointerType)
            layout = layout_of(
                innermost(view.type.target) if isinstance(view.type, PointerType) else view.type
            )
            by_place = names[position] if position < len(names) and names[position] not in own else None
            is_output = (is_pointer and not view.read_only) or (
                isinstance(written.type, ReferenceTo) and "const" not in written.text
            )
            given = view.name if view.name in values else by_place
            parameters.append(
                Parameter(view.name or f"#{position + 1}", layout, is_pointer, is_output, given)
            )
        result = result_type(analysis.instance(function, template)).type
        returned = None if result is VOID else layout_of(result)
    except Unsupported as reason:
        raise CannotRun(
            f"`{function.name}` can't be compared with: {reason}.",
            "unsupported",
            analysis.span(function.name_at),
        ) from None
    job = job_for(slice_kernel(analysis.program, function, template, host_code=True), analysis.program, flags)
    return HostFunction(name, job, tuple(parameters), returned)
