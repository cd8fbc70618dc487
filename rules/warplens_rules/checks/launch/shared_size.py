"""A launch gives a kernel less shared memory than it uses, or asks for more than a block may have.

The third value in `<<<...>>>` is in bytes, and is 0 when left out. Above 48 KB a kernel has to opt in, or the
launch fails. The size that it opts in to is its limit, even where that is under 48 KB. All
`extern __shared__` arrays of a kernel start at the same address.

## Example

```cuda
__global__ void reverse(float *values)
{
    extern __shared__ float staged[];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

void reverse_all(float *values) { reverse<<<1, 256, 256>>>(values); }
```

## Instead

```cuda
__global__ void reverse(float *values)
{
    extern __shared__ float staged[];
    staged[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

void reverse_all(float *values) { reverse<<<1, 256, 256 * sizeof(float)>>>(values); }
```

## Fix

Turns a count of elements into bytes, passes the bytes that the kernel was seen to use, or opts in with
`cudaFuncSetAttribute`. All are unsafe: the index may be what is wrong, and other sizes may reach the launch.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from warplens_rules.analysis.options import Options
from warplens_rules.checks.evidence import (
    Witness,
    basis_of,
    callers,
    function_of,
    launch_sentence,
    node_in_file,
    once_each,
    related,
    severity_of,
    shared_memory_of,
    witnesses,
)
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_before, source_text, wrap
from warplens_rules.checks.indexing.inclusive_guards import is_dynamic
from warplens_rules.checks.indexing.out_of_bounds import is_bug
from warplens_rules.checks.launch.replayed import at_launch, refused
from warplens_rules.checks.launch.spelling import spelling
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, naming, tree_of, trees_in_file
from warplens_rules.judge.facts import OutOfBounds
from warplens_rules.judge.wording import thread
from warplens_rules.model import ir
from warplens_rules.model.types import extent, innermost
from warplens_rules.modes.launch import Launch
from warplens_rules.values.taint import SAMPLED, SIZEOF
from warplens_rules.values.value import number

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def _check(analysis: Analysis) -> Iterator[Problem]:
    found = [w for w in witnesses(analysis, OutOfBounds) if is_dynamic(w.fault.memory)]
    for witness in once_each(w for w in found if w.fault.memory.size == 0 or (is_bug(w) and w.is_usual)):
        yield from _too_small(analysis, witness, [w.fault for w in found if w.run is witness.run])
    for launch in analysis.all_launches:
        if launch.site is not None and not launch.forced and (number(launch.shared) or 0) > 0:
            yield from _too_large(analysis, launch)
    for found_large, cause in refused(analysis, for_shared_memory=True):
        limit, mended = _needs_opt_in(analysis, found_large.launch)
        yield from at_launch(analysis, found_large, f"{cause} M{limit[1:]}", mended)
    yield from _static_too_large(analysis)
    yield from _aliases(analysis)


def _too_small(
    analysis: Analysis, witness: Witness[OutOfBounds], faults: list[OutOfBounds]
) -> Iterator[Problem]:
    fault, launch = witness.fault, witness.launch
    size, needed = fault.memory.size or 0, max(each.furthest + extent(each.type) for each in faults)
    if fault.offset < 0:
        yield from witness.problem("Keep the index from going below zero.")
        return
    verb = "writes" if fault.writes else "reads"
    element = innermost(fault.memory.type)
    in_elements = size > 0 and not launch.shared.taint & SIZEOF and size * extent(element) >= needed
    advice = (
        f"The size is in bytes: multiply it by `sizeof({element.name})`."
        if in_elements
        else f"Pass at least {needed} bytes as the launch's third value."
    )
    cause = (
        f"The launch gives `{fault.memory.name}` {size} bytes of dynamic shared memory, but "
        f"{thread(fault.thread, witness.run)} {verb} it at byte "
        f"{fault.offset} on {analysis.where(fault.site.node)}."
    )
    at_launch = launch.site is not None and node_in_file(analysis, launch.site) is not None
    yield from witness.problem(
        advice,
        cause=cause,
        site=launch.site if at_launch else None,
        more=related(analysis, fault.site.node, "the access"),
        fixes=_pass_bytes(analysis, witness, element.name if in_elements else None, needed),
    )


def _pass_bytes(
    analysis: Analysis, witness: Witness[OutOfBounds], element: str | None, needed: int
) -> tuple[Fix, ...]:
    node = witness.launch.site and witness.launch.site.node
    if not isinstance(node, ir.KernelCall):
        return ()
    if element is not None and len(node.configuration) > 2 and not witness.launch.kernel.template:
        size = node.configuration[2]
        loose = isinstance(size, ir.Conditional) or (isinstance(size, ir.Binary) and size.operator != "*")
        edits = wrap(analysis, size, "(" * loose, ")" * loose + f" * sizeof({element})")
        return fixes(f"Multiply by `sizeof({element})`", edits, safe=False)
    if len(node.configuration) == 2 and witness.basis == "source":
        return fixes(
            f"Pass {needed} bytes", wrap(analysis, node.configuration[1], "", f", {needed}"), safe=False
        )
    return ()


def _too_large(analysis: Analysis, launch: Launch) -> Iterator[Problem]:
    arch, dynamic = analysis.architecture, launch.shared.data
    assert launch.site is not None
    node = node_in_file(analysis, launch.site)
    if node is None or launch.shared.taint & SAMPLED or launch.opted_in is None or launch.shared.wrap:
        return
    static = _static_bytes(analysis, launch)
    asked = f"{dynamic} bytes of dynamic shared memory" + (f" beside {static} static" if static else "")
    mended: tuple[Fix, ...] = ()
    # An opt-in past the default target's limit only shows that the code is meant for another.
    meant_for_another = launch.opted_in and arch.name == Options.arch
    if dynamic + static > arch.shared_opt_in and not meant_for_another:
        limit = f"a block on {arch.name} can have at most {arch.shared_opt_in}. Use smaller tiles."
    elif launch.opted_in:
        if dynamic <= launch.opted_in:
            return
        limit = f"the kernel has opted in to only {launch.opted_in}. Opt in to the full size."
    elif dynamic + static <= arch.shared_per_block or _may_have_opted_in(analysis, launch):
        return
    else:
        limit, mended = _needs_opt_in(analysis, launch)
    yield Problem(
        severity_of(basis_of(launch.shared.taint, launch.path)),
        analysis.span(node),
        f"The launch fails: it asks for {asked}, but {limit} {launch_sentence(analysis, launch, 0)}",
        callers(analysis, launch.site),
        mended,
    )


def _static_bytes(analysis: Analysis, launch: Launch) -> int:
    """The text often shows that there are none, which spares the runs of another file's kernel."""
    code = (chunk.text for chunk in launch.instance.scope.world.program.dependencies(launch.kernel))
    if all(text.count("__shared__") == text.count("extern __shared__") for text in code):
        return 0
    runs = [run for other, run in analysis.outcomes(launch.kernel) if other.key[1] == launch.key[1]]
    return sum(memory.size or 0 for memory in runs[0].shared if not is_dynamic(memory)) if runs else 0


def _may_have_opted_in(analysis: Analysis, launch: Launch) -> bool:
    """Without `main` in sight, an opt-in anywhere may have come first."""
    if not launch.inputs and any(trace.root.name == "main" for trace in analysis.traces):
        return False
    return any("cudaFuncSetAttribute" in analysis.text(path) for path in analysis.program.files)


def _needs_opt_in(analysis: Analysis, launch: Launch) -> tuple[str, tuple[Fix, ...]]:
    advice = (
        f"more than {analysis.architecture.shared_per_block} needs an opt-in. "
        "Call `cudaFuncSetAttribute` with `cudaFuncAttributeMaxDynamicSharedMemorySize` first."
    )
    node = launch.site and launch.site.node
    function = function_of(analysis, node) if node else None
    if (
        not isinstance(node, ir.KernelCall)
        or function is None
        or (launch.kernel.template and "<" not in node.callee.text)
    ):
        return advice, ()
    kernel, size = (source_text(analysis, part) for part in (node.callee, node.configuration[2]))
    statement = tree_of(function).enclosing(node, ir.Statement)
    if kernel is None or size is None or statement is None:
        return advice, ()
    line = f"cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {size});"
    return advice, fixes("Opt in to the size", insert_before(analysis, function, statement, line), safe=False)


def _static_too_large(analysis: Analysis) -> Iterator[Problem]:
    limit = analysis.architecture.static_shared
    for launch, run in analysis.all_outcomes:
        arrays = [memory for memory in run.shared if not is_dynamic(memory) and memory.size and memory.node]
        total = sum(memory.size or 0 for memory in arrays)
        largest = max(arrays, key=lambda memory: memory.size or 0, default=None)
        if (
            total > limit
            and not (launch.forced or launch.has_guessed_template or run.stopped)
            and largest
            and isinstance(largest.node, ir.Variable)
        ):
            yield Problem(
                "error",
                analysis.span(largest.node.name_at),
                f"`{launch.kernel.name}` declares {total} bytes of "
                f"static shared memory, and the limit is {limit}. "
                "Make the arrays smaller, or use dynamic shared memory with an opt-in.",
            )


def _aliases(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, naming({"extern"})):
        arrays = [v for v in tree.all(ir.Variable) if {"extern", "__shared__"} <= v.specifiers]
        written = [
            array
            for array in arrays
            if any(
                isinstance(index := tree.parent[use], ir.Index)
                and getattr(tree.parent[index], "target", None) is index
                for use in tree.uses(array)
            )
        ]
        for first, second in pairwise(written):
            # The later array is written while the earlier is still to be read.
            live = max(use.at.start for use in tree.uses(first)) > min(
                use.at.start for use in tree.uses(second)
            )
            if (
                live
                and tree.parent[tree.parent[first]] is tree.parent[tree.parent[second]]
                and _same_indices(tree, first, second)
            ):
                yield Problem(
                    "error",
                    analysis.span(second.name_at),
                    f"`{second.name}` starts at the same address as "
                    f"`{first.name}`, as all `extern __shared__` arrays "
                    "do, so each overwrites the other. "
                    f"Declare one array and point `{second.name}` past `{first.name}`.",
                    related(analysis, first, "the other array"),
                    subjects=(shared_memory_of(tree.function),),
                )


def _same_indices(tree: Tree, first: ir.Variable, second: ir.Variable) -> bool:
    """Two arrays that are kept apart by hand are indexed differently."""
    indices = [
        {spelling(getattr(tree.parent[use], "index", use)) for use in tree.uses(array)}
        for array in (first, second)
    ]
    return bool(indices[0] & indices[1])


RULE = Rule("shared-size", "bug", _check, consequence_of=("index-formula",))
