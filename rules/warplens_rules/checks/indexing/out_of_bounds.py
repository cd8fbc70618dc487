"""A thread reads or writes outside an allocation or an array.

The GPU raises no error for an access just past a buffer: it lands in padding or in a neighbour. The rule
covers global, shared, local and constant memory. A guard such as `i <= n`, which lets the index reach its
bound, is a warning even where no size is in sight. It is quiet where the code shows the bound to be an index:
it is computed as `n - 1`, is used as a subscript, has 1 added, or ends a range with a free start. An access
that goes wrong only for sampled sizes, with no guard on them at all, is left to `launch-assumption`, unless
the size comes from a user or a tensor. A loaded index counts where the host plainly wrote it, or where the
kernel bounds it too loosely, as in `bins[x % 17]` for 16 bins, or counts raw bytes in fewer than 256.

Where no allocation is in sight, the kernel's own guard or count gives the length. It is a warning to read an
element before the test `i < n` that its use waits for, to stage a whole last tile of which a test admits only
a part, and never to test a count that the grid is rounded up from.

## Example

```cuda
__global__ void scale(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] *= 2.0f;
}

int main()
{
    float *values;
    cudaMallocManaged(&values, 1000 * sizeof(float));
    scale<<<4, 256>>>(values, 1000);
}
```

## Instead

```cuda
__global__ void scale(float *values, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] *= 2.0f;
}

int main()
{
    float *values;
    cudaMallocManaged(&values, 1000 * sizeof(float));
    scale<<<4, 256>>>(values, 1000);
}
```

## Fix

Mends a guard that is off by one, or adds one where a parameter holds the buffer's length. Both are unsafe,
since the buffer may be what is wrong.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import Witness, function_of, once_each, related, witnesses
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_after, quoted, replace
from warplens_rules.checks.indexing.bounds import index_and_bound
from warplens_rules.checks.indexing.implied_lengths import past_implied_lengths
from warplens_rules.checks.indexing.inclusive_guards import (
    admitted_bounds,
    admitted_counts,
    admitted_rows,
    is_dynamic,
)
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import tree_of
from warplens_rules.judge.facts import Guard, OutOfBounds, UnderGuard
from warplens_rules.judge.wording import name_of, thread
from warplens_rules.model import ir
from warplens_rules.model.types import extent
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import LOADED, SAMPLED
from warplens_rules.values.value import number

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_EXCLUDE_IT = "Indices run from 0 to one below the count, so exclude the bound."
_MEETS = re.compile(r"sync|__sync\w+|__\w+_sync|\w+_matrix_sync|mma_sync")
_STRICT = {"<=": "<", ">=": ">", ">": ">=", "<": "<="}


def is_bug(witness: Witness[OutOfBounds]) -> bool:
    """Whether the access is wrong for inputs that the code means to admit."""
    fault, memory = witness.fault, witness.fault.memory
    if witness.basis != "sampled":
        return True
    sizes = memory.size_taint & SAMPLED
    if not sizes and _admits_the_length(witness):
        return True
    if witness.launch.guessed_grid or not sizes:
        # With a guessed block, only what went wrong for every shape is left.
        everywhere = witness.launch.guessed_block and not witness.launch.inputs_of(witness.taint)[:-1]
        return everywhere and (fault.offset < 0 or _off_by_one(witness) is not None)
    if witness.is_usual:
        return (
            not memory.foreign and not witness.taint & SAMPLED & ~sizes and not witness.launch.guessed_block
        )
    guarded = 0
    for guard in fault.guards:
        guarded |= guard.bound_taint
    return not sizes & ~guarded


def _admits_the_length(witness: Witness[OutOfBounds]) -> bool:
    """Whether a guard in the source admits the length as an index, whichever thread it is that meets it."""
    fault, guard = witness.fault, _off_by_one(witness)
    if guard is None or guard.bound_taint & SAMPLED:
        return False
    return guard.bound * extent(fault.type) == fault.memory.size


def _lacks_dimensions(witness: Witness[OutOfBounds]) -> bool:
    """A caller's tensor has more than the code asked for if round sizes overrun it.

    In a kernel that round sizes do not reach, an overrun by the tensor's whole size tells the same.
    """
    fault = witness.fault
    if not fault.memory.foreign or witness.is_usual:
        return fault.memory.foreign
    launches = (launch for launch, _ in witness.analysis.outcomes(witness.launch.kernel))
    is_far = fault.furthest + 2 * extent(fault.type) >= 2 * (fault.memory.size or 0)
    return is_far and all(launch.sample != "round" or launch.forced for launch in launches)


def _check(analysis: Analysis) -> Iterator[Problem]:
    overruns = witnesses(analysis, OutOfBounds)
    dynamic = [w for w in overruns if is_dynamic(w.fault.memory) and w.is_usual and is_bug(w)]
    found = [w for w in overruns if not is_dynamic(w.fault.memory)]
    misjudged = {w.subject for w in found if _lacks_dimensions(w)}
    bugs = [w for w in found if is_bug(w) and (w.subject not in misjudged or _by_one_row(w))]
    blamed: set[ir.Node] = set()
    for witness in once_each(bugs):
        causes = {guard.site.node for guard in witness.fault.guards} or {
            _index_declaration(witness) or witness.fault.site.node
        }
        if not causes <= blamed:
            blamed |= causes
            yield from _overrun(analysis, witness)
    # A guard that also falls short in another way has two mistakes, each with its own mend.
    explained = {guard.site.node for witness in (*bugs, *dynamic) if (guard := _off_by_one(witness))}
    for edge, guard in admitted_bounds(analysis):
        if guard.site.node not in explained:
            explained.add(guard.site.node)
            yield from _inclusive(analysis, edge, guard)
    judged = {witness.launch.kernel for witness in bugs}
    rows = (each for each in admitted_rows(analysis) if each[0] not in judged)
    for kernel, test, memory in (*admitted_counts(analysis), *rows):
        if test in explained:
            continue
        explained.add(test)
        bound = quoted(analysis, index_and_bound(test)[1])
        yield Problem(
            "warning",
            analysis.span(test),
            f"{quoted(analysis, test)} lets the thread whose index equals {bound} "
            f"through to `{memory.name}`, one past the end. {_EXCLUDE_IT}",
            fixes=_mend(analysis, test),
            subjects=(kernel,),
        )
    for kernel in dict.fromkeys(launch.kernel for launch, _ in analysis.all_outcomes):
        if kernel not in judged:
            yield from past_implied_lengths(analysis, kernel, analysis.outcomes(kernel))


def _inclusive(analysis: Analysis, witness: Witness[UnderGuard], guard: Guard) -> Iterator[Problem]:
    fault = witness.fault
    who = f"lets {thread(fault.thread, witness.run)}" if fault.at_bound else "would let one more thread"
    yield from witness.problem(
        _EXCLUDE_IT,
        cause=f"{quoted(analysis, guard.site.node)} {who} through at index {guard.bound}, "
        f"one past the end, to {name_of(fault.memory)}.",
        site=guard.site,
        severity="warning",
        more=related(analysis, fault.site.node, "the access"),
        fixes=_mend(analysis, guard.site.node),
    )


def _off_by_one(witness: Witness[OutOfBounds]) -> Guard | None:
    """The inclusive guard to blame, unless the access starts inside the buffer and only ends past it."""
    fault = witness.fault
    straddles = fault.offset < (fault.memory.size or 0)
    guards = (guard for guard in fault.guards if guard.inclusive and guard.highest >= guard.bound)
    return None if straddles else next(guards, None)


def _by_one_row(witness: Witness[OutOfBounds]) -> bool:
    """Whether an inclusive guard accounts for all of the overrun."""
    guard, size = _off_by_one(witness), witness.fault.memory.size or 0
    return guard is not None and witness.fault.furthest < size + size / max(guard.bound, 1)


def _overrun(analysis: Analysis, witness: Witness[OutOfBounds]) -> Iterator[Problem]:
    fault, memory = witness.fault, witness.fault.memory
    inclusive = _off_by_one(witness)
    if isinstance(memory, Buffer):
        memory = witness.launch.buffers[memory.index]
    mended: tuple[Fix, ...] = ()
    if fault.offset < 0:
        advice = "Keep the index from going below zero."
    elif inclusive is not None:
        advice = f"The guard {quoted(analysis, inclusive.site.node)} admits its bound: exclude it."
        mended = _mend(analysis, inclusive.site.node)
    elif witness.replay and fault.taint & LOADED:
        advice = "The index comes from data: mend that data, or hold the index to the array."
    elif guards := [x for x in fault.guards if not witness.replay or x.bound_taint or not memory.size_taint]:
        advice = (
            f"The guard {quoted(analysis, guards[-1].site.node)} "
            "falls short: make it cover the last element accessed."
        )
    else:
        advice = "Guard the index, or make the buffer large enough."
        mended = _add_guard(analysis, witness)
    yield from witness.problem(advice, more=related(analysis, memory.node, "allocated here"), fixes=mended)


def _mend(analysis: Analysis, node: ir.Node) -> tuple[Fix, ...]:
    if not isinstance(node, ir.Binary):
        return ()
    start = node.at.chunk.text.index(node.operator, node.left.at.end)
    place = ir.Place(node.at.chunk, start, start + len(node.operator))
    strict = _STRICT[node.operator]
    return fixes(f"Change `{node.operator}` to `{strict}`", replace(analysis, place, strict), safe=False)


def _index_declaration(witness: Witness[OutOfBounds]) -> ir.Variable | None:
    """The local that is the whole index of the access."""
    node = witness.fault.site.node
    function = function_of(witness.analysis, node)
    access = getattr(node, "target", node)
    return tree_of(function).variable(access.index) if function and isinstance(access, ir.Index) else None


def _add_guard(analysis: Analysis, witness: Witness[OutOfBounds]) -> tuple[Fix, ...]:
    kernel, index = witness.launch.kernel, _index_declaration(witness)
    length = (witness.fault.memory.size or 0) // extent(witness.fault.type)
    holding = [
        p.name
        for p, value in zip(kernel.parameters, witness.launch.arguments, strict=False)
        if number(value) == length
    ]
    if index is None or not holding or witness.fault.site.calls or function_of(analysis, index) is not kernel:
        return ()
    tree = tree_of(kernel)
    declaration = tree.parent[index]
    # Leaving early would strand the others at a barrier or a shuffle.
    chunks = analysis.program.dependencies(kernel)
    meets = witness.run.barriers or any(
        _MEETS.fullmatch(name) for each in chunks for name in each.identifiers
    )
    if (
        meets
        or not isinstance(declaration, ir.Declare)
        or tree.parent[tree.parent[declaration]] is not kernel
    ):
        return ()
    line = f"if ({index.name} >= {holding[0]}) return;"
    return fixes(f"Add `{line}`", insert_after(analysis, kernel, declaration, line), safe=False)


RULE = Rule(
    "out-of-bounds",
    "bug",
    _check,
    consequence_of=("index-formula", "index-overflow", "unsigned-wrap", "copy-size", "tensor-map"),
)
