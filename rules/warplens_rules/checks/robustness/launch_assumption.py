"""A launch works only for inputs of a certain kind, and nothing says so.

Warplens tries a wrapper with round sizes, odd sizes and very large ones. If only the odd or the large ones go
wrong, the code has an assumption: a multiple of the tile, an index under 2^31, a grid under 65535. That may
be just what was meant, so it is information. An assertion that rules the inputs out ends it, and a caller
that breaks the assertion gets a warning.

## Example

```cuda
#include <cstddef>

__global__ void clear(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 0.0f; }

float *cleared(int n)
{
    float *values;
    cudaMalloc(&values, n * sizeof(float));
    clear<<<(n + 255) / 256, 256>>>(values);
    return values;
}
```

## Instead

```cuda
#include <cassert>

__global__ void clear(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 0.0f; }

float *cleared(int n)
{
    float *values;
    cudaMalloc(&values, n * sizeof(float));
    assert(n % 256 == 0);
    clear<<<(n + 255) / 256, 256>>>(values);
    return values;
}
```

## Fix

Asserts the assumption before the launch. Unsafe: callers that break it will now stop.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import lcm
from typing import TYPE_CHECKING, Any

from warplens_rules.analysis.preconditions import named_values
from warplens_rules.checks.evidence import (
    Witness,
    basis_of,
    callers,
    function_of,
    node_in_file,
    related,
    sampled_values,
    witnesses,
)
from warplens_rules.checks.finding import Fix, Related
from warplens_rules.checks.fixing.edits import add_include, fixes, insert_before, quoted
from warplens_rules.checks.indexing.index_overflow import goes_below_zero
from warplens_rules.checks.indexing.out_of_bounds import is_bug
from warplens_rules.checks.launch.remainders import is_computed, is_taken_over
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import tree_of
from warplens_rules.judge.facts import FailedAssertion, KernelRun, Misaligned, OutOfBounds, Wrapped
from warplens_rules.model import ir
from warplens_rules.modes.launch import Launch
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.host_records import Refused
from warplens_rules.values.origins import Truncation
from warplens_rules.values.taint import GRID_SIZE, SAMPLED
from warplens_rules.values.value import number

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def _check(analysis: Analysis) -> Iterator[Problem]:
    yield from _multiples(analysis)
    yield from _broken_assertions(analysis)
    yield from _broken_comments(analysis)
    for wrap in witnesses(analysis, Wrapped):
        if wrap.basis == "sampled" and wrap.launch.sample == "huge" and not goes_below_zero(wrap.fault):
            node, bits = wrap.fault.site.node, 31 if wrap.fault.type.signed else 32
            need = f"{quoted(analysis, node)} on {analysis.where(node)} to stay under 2^{bits}"
            values = sampled_values(wrap.launch.inputs, wrap.taint)
            yield from _problem(
                analysis, wrap.launch, f"This launch needs {need}: it wraps around for {values}.", None, node
            )
    for launch in analysis.all_launches:
        yield from _limits(analysis, launch) if not launch.forced else ()


def _broken_assertions(analysis: Analysis) -> Iterator[Problem]:
    for failed in witnesses(analysis, FailedAssertion):
        if failed.basis == "source" and _tests_something(failed.fault.site.node):
            yield from failed.problem("Mend the launch, or the assertion.", severity="warning")
    for _, refused in analysis.events(Refused):
        site, node = refused.site, node_in_file(analysis, refused.site)
        calls = [call for call in site.calls if not isinstance(call, ir.Function)]
        if (
            node
            and calls
            and basis_of(refused.taint, refused.path) == "source"
            and _tests_something(site.node)
        ):
            yield Problem(
                "warning",
                analysis.span(node),
                f"The call on {analysis.where(calls[0])} breaks the assertion {quoted(analysis, site.node)}. "
                "Mend the call, or handle such inputs.",
                callers(analysis, site),
            )


def _broken_comments(analysis: Analysis) -> Iterator[Problem]:
    """A caller out of sight takes the duty over. A user or a tensor does not."""
    for launch in (each for each in analysis.all_launches if not each.forced):
        node = launch.site and node_in_file(analysis, launch.site)
        span = analysis.span(getattr(node, "callee", node)) if node else launch.comment
        for (holds, comment), taint in analysis.preconditions(launch.kernel).broken_by(launch):
            is_free = bool(taint & SAMPLED)
            if span is None or any(each.source == "caller" for each in launch.inputs_of(taint)):
                continue
            named = named_values(launch)
            values = ", ".join(
                f"`{name} = {named[name].data}`" for name in symbols_in(holds) if name in named
            )
            yield Problem(
                "information" if is_free else "warning",
                span,
                f"`{launch.kernel.name}` assumes `{comment.text}`, but this launch "
                f"{'can give' if is_free else 'gives'} it {values}. "
                + ("Check the input first." if is_free else "Mend the launch, or the assumption."),
                (
                    Related(comment.span, "assumed here"),
                    *(callers(analysis, launch.site) if launch.site else ()),
                ),
            )


def _tests_something(node: ir.Node) -> bool:
    """`assert(0)` and `__trap()` are meant to fail."""
    tested = node.arguments if isinstance(node, ir.Call) else ()
    return any(isinstance(inner, ir.Name) for argument in tested for inner in argument.walk())


def _multiples(analysis: Analysis) -> Iterator[Problem]:
    overruns = witnesses(analysis, OutOfBounds)
    always = {w.subject for w in overruns if w.is_usual}
    found: list[Witness[Any]] = [*(w for w in overruns if not is_bug(w)), *witnesses(analysis, Misaligned)]
    for witness in found:
        if witness.launch.sample == "odd" and witness.basis == "sampled" and witness.subject not in always:
            harm = f"{witness.description[:-1]} ({analysis.where(witness.fault.site.node)})."
            width = (
                witness.fault.type.alignment // (witness.fault.memory.type.size or 1)
                if isinstance(witness.fault, Misaligned)
                else 0
            )
            yield from _multiple(analysis, witness.launch, witness.run, witness.taint, harm, width)
    for launch, run in analysis.all_outcomes:
        if launch.sample != "odd" or launch.forced or any(bit & GRID_SIZE for bit in run.built_ins):
            continue
        for size in launch.grid:
            if isinstance(size.origin, Truncation) and size.taint & SAMPLED:
                if is_computed(size.origin) or is_taken_over(analysis, launch, run):
                    continue
                harm = (
                    f"{quoted(analysis, size.origin.node)} drops the "
                    f"last {size.origin.dividend % size.origin.divisor}."
                )
                yield from _multiple(analysis, launch, run, size.taint, harm, size.origin.divisor)


def _multiple(
    analysis: Analysis, launch: Launch, run: KernelRun, taint: int, harm: str, tile: int
) -> Iterator[Problem]:
    needs = []
    for item in launch.inputs_of(taint):
        steps = [step for bits, step in (*launch.divisors, *run.divisors) if bits & item.bit and step > 1]
        multiple = tile if tile > 1 else lcm(*steps)
        if item.is_size and multiple > 1 and item.value % multiple:
            needs.append(f"{item.name} % {multiple} == 0")
    condition = " && ".join(needs) or None
    need = f"`{condition}`" if condition else "round sizes"
    message = (
        f"This launch needs {need}. For {sampled_values(launch.inputs, taint)}: {harm[0].lower()}{harm[1:]}"
    )
    yield from _problem(analysis, launch, message, condition, None)


def _limits(analysis: Analysis, launch: Launch) -> Iterator[Problem]:
    arch = analysis.architecture
    for whole, sizes, limits in (
        ("grid", launch.grid, arch.max_grid),
        ("block", launch.block, arch.max_block),
    ):
        for axis, (size, limit) in enumerate(zip(sizes, limits, strict=True)):
            if size.taint & SAMPLED and (number(size) or 0) > limit and not size.wrap and limit < 1 << 30:
                inputs = launch.inputs_of(size.taint)
                direct = (
                    f"{inputs[0].name} <= {limit}"
                    if len(inputs) == 1 and inputs[0].value == size.data
                    else None
                )
                message = (
                    f"This launch needs `{whole}Dim.{'xyz'[axis]}` to be at most {limit}, and fails for "
                    f"{sampled_values(launch.inputs, size.taint)}, which makes it {size.data}."
                )
                yield from _problem(analysis, launch, message, direct, None)


def _problem(
    analysis: Analysis, launch: Launch, message: str, condition: str | None, cause: ir.Node | None
) -> Iterator[Problem]:
    node = launch.site and node_in_file(analysis, launch.site)
    if node is not None:
        yield Problem(
            "information",
            analysis.span(getattr(node, "callee", node)),
            f"{message} Assert that, or handle the other inputs.",
            related(analysis, cause, "it wraps here"),
            _assert(analysis, launch, node, condition) if condition else (),
            (launch.kernel,),
        )


def _assert(analysis: Analysis, launch: Launch, node: ir.Node, condition: str) -> tuple[Fix, ...]:
    """The inputs have their names only in the function that was sampled."""
    function = function_of(analysis, node)
    if function is None or not launch.site or launch.site.calls != (function,) or "'" in condition:
        return ()
    statement = tree_of(function).enclosing(node, ir.Statement)
    edits = insert_before(analysis, function, statement, f"assert({condition});") if statement else None
    return fixes(f"Assert `{condition}`", edits, add_include(analysis, "cassert", "assert.h"), safe=False)


RULE = Rule(
    "launch-assumption",
    "robustness",
    _check,
    consequence_of=("grid-coverage", "out-of-bounds", "shared-size", "index-formula"),
)
