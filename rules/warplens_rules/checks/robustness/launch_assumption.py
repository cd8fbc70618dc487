"""A launch works only for inputs of a certain kind, and nothing says so.

Warplens replays each launch with other sizes and data. What only extreme sizes break, or a relation that
callers may well keep, is an assumption: a multiple of the tile, an index under 2^31, a grid under 65535, a
tensor that is not empty, a window no wider than its step, an index array with no repeats. That may be just
what was meant, so it is information, given once for each cause. An `assert`, a `TORCH_CHECK`, an early return
or a `// warplens: assume` comment that rules the inputs out ends it, and a launch that breaks one of those
gets a warning. `check --quick` finds only the multiples.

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

Writes the assumption down, as an `assert` or a `TORCH_CHECK` before the launch or as a comment on the kernel.
For an index that wraps around, another fix widens it. All are unsafe: callers that break an assertion will
now stop, and a comment is taken on trust where the callers are out of sight.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import lcm
from typing import TYPE_CHECKING, Any

from warplens_rules.analysis.preconditions import named_values
from warplens_rules.analysis.witness.found import Excess, Found, HostWrap, Need, Shortfall, operand_for
from warplens_rules.analysis.witness.search import found_in
from warplens_rules.checks.evidence import (
    Witness,
    basis_of,
    callers,
    node_in_file,
    related,
    sampled_values,
    witnesses,
)
from warplens_rules.checks.finding import Fix, Related
from warplens_rules.checks.fixing.edits import quoted
from warplens_rules.checks.indexing.index_overflow import widened
from warplens_rules.checks.indexing.out_of_bounds import is_bug
from warplens_rules.checks.launch.launch_config import skip_when_empty
from warplens_rules.checks.launch.remainders import is_computed, is_taken_over
from warplens_rules.checks.launch.replayed import excess_sentence, shortfall_clause
from warplens_rules.checks.robustness.assuming import as_assertion, as_comment
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.judge.facts import FailedAssertion, KernelRun, Misaligned, OutOfBounds, Wrapped
from warplens_rules.judge.wording import describe_fault
from warplens_rules.model import ir
from warplens_rules.model.types import INT, extent
from warplens_rules.modes.launch import Launch
from warplens_rules.values.events import Site
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.host_records import Refused
from warplens_rules.values.memory import Buffer
from warplens_rules.values.origins import Truncation
from warplens_rules.values.taint import GRID_SIZE, SAMPLED
from warplens_rules.values.value import Value

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def _check(analysis: Analysis) -> Iterator[Problem]:
    yield from _multiples(analysis)
    yield from _broken_assertions(analysis)
    yield from _broken_comments(analysis)
    causes = set()
    for found in (each for each in found_in(analysis) if each.grade == "information"):
        # A size that is too large, or a tensor that is empty, fails all the launches of its function alike.
        site, fault = found.launch.site, found.fault
        owner = site.node.at.chunk if site and isinstance(fault, Excess) else found.launch.kernel
        cause = (owner, str(found.need))
        if cause not in causes:
            causes.add(cause)
            yield from (replace(each, witness=found) for each in _replayed(analysis, found))


def _replayed(analysis: Analysis, found: Found) -> Iterator[Problem]:
    launch, fault, need = found.launch, found.fault, found.need
    when = found.when[:1].upper() + found.when[1:] if found.when else "Otherwise"
    if isinstance(fault, Wrapped | HostWrap):
        node, bits = fault.site.node, getattr(fault, "bits", 0) or 32 - getattr(fault, "type", INT).signed
        so = f", so it needs `{need}`" if need else ""
        what = f"`{node.name}`" if isinstance(node, ir.Variable) else quoted(analysis, node)
        message = f"{what} has to stay under 2^{bits}{so}. {when}, it wraps around."
        yield from _problem(analysis, launch, message, need, fault.site, widened(analysis, node))
    elif isinstance(fault, Excess):
        skipped = skip_when_empty(analysis, launch.site.node, 0) if launch.site and not fault.size else ()
        yield from _problem(analysis, launch, excess_sentence(analysis, found, fault), need, more=skipped)
    elif isinstance(fault, Shortfall):
        message = f"This launch needs `{need}`. {when}, {shortfall_clause(analysis, fault)}."
        yield from _problem(analysis, launch, message, need)
    elif found.run is not None:
        harm = describe_fault(fault, found.run, analysis.where)
        lack = f"needs `{need}`" if need else "needs a condition on its inputs"
        message = f"`{launch.kernel.name}` {lack}. {when}, {harm[0].lower()}{harm[1:]}"
        yield from _problem(analysis, launch, message, need, fault.site)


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
        for size in (*launch.grid, *(x for x in launch.arguments if _leaves_a_tail(launch, run, x))):
            cut = size.origin
            if isinstance(cut, Truncation) and cut.is_by_constant and size.taint & SAMPLED:
                if is_computed(cut) or is_taken_over(analysis, launch, run):
                    continue
                harm = f"{quoted(analysis, cut.node)} drops the last {cut.dividend % cut.divisor}."
                yield from _multiple(analysis, launch, run, size.taint, harm, cut.divisor)


def _leaves_a_tail(launch: Launch, run: KernelRun, count: Value) -> bool:
    """A count of vectors that is rounded down, with which the kernel writes all but the end of a buffer."""
    cut = count.origin
    guards = [x for x in run.guards.values() if x.bound == count.data and x.bound_taint == count.taint]
    if not isinstance(cut, Truncation) or any(x.data == cut.dividend for x in launch.arguments):
        return False
    covered = (x for guard in guards for x in guard.covers if isinstance(x, Buffer) and x.index in run.uses)
    for buffer in covered:
        use = run.uses[buffer.index]
        step = extent(use.type or buffer.type)
        is_vector = len(getattr(use.type, "fields", ())) == cut.divisor
        is_whole = buffer.size is None or buffer.size * cut.divisor == cut.dividend * step
        if use.written_end == count.data * step and is_whole and (is_vector or buffer.size):
            return True
    return False


def _multiple(
    analysis: Analysis, launch: Launch, run: KernelRun, taint: int, harm: str, tile: int
) -> Iterator[Problem]:
    multiples = {}
    for item in launch.inputs_of(taint):
        steps = [step for bits, step in (*launch.divisors, *run.divisors) if bits & item.bit and step > 1]
        multiple = tile if tile > 1 else lcm(*steps)
        if item.is_size and multiple > 1 and item.value % multiple:
            multiples[operand_for(launch, item)] = multiple
    form = " && ".join(f"{{}} % {multiple} == 0" for multiple in multiples.values())
    need = Need(form, tuple(multiples)) if multiples else None
    values = sampled_values(launch.inputs, taint)
    message = f"This launch needs {f'`{need}`' if need else 'round sizes'}. For {values}: "
    yield from _problem(analysis, launch, message + harm[0].lower() + harm[1:], need)


def _problem(
    analysis: Analysis,
    launch: Launch,
    message: str,
    need: Need | None,
    site: Site | None = None,
    more: tuple[Fix, ...] = (),
) -> Iterator[Problem]:
    """At `site` if there is one, and else at the launch."""
    launched = launch.site and node_in_file(analysis, launch.site)
    own = site and node_in_file(analysis, site)
    if (node := own if site else getattr(launched, "callee", launched)) is None:
        return
    ways = (as_comment, as_assertion) if own else (as_assertion, as_comment)
    written = next(filter(None, (way(analysis, launch, need) for way in ways)), ()) if need else ()
    yield Problem(
        "information",
        analysis.span(node),
        f"{message} Write that down, or handle the other inputs.",
        related(analysis, launch.site.node if site and launch.site else None, "launched here"),
        (*written, *more),
        (launch.kernel,),
    )


RULE = Rule(
    "launch-assumption",
    "robustness",
    _check,
    consequence_of=("grid-coverage", "out-of-bounds", "shared-size", "index-formula", "launch-config"),
)
