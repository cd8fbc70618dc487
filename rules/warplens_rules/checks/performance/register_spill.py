"""A kernel keeps values in local memory, which is as slow as global memory.

A thread's variables live in registers while they fit. When the compiler runs out of registers, or is held to
fewer by `__launch_bounds__` or `-maxrregcount`, it spills some to local memory. An array goes there whole as
soon as one of its indices is not known at compile time, since registers can't be indexed.

This rule reads the compiler's results, so it shows in the editor and under `warplens ptx`, and
`warplens check` never reports it.

## Example

```cuda
__global__ void histogram(const unsigned char *data, int *out, int n) {
    int counts[64] = {};
    for (int i = threadIdx.x; i < n; i += blockDim.x) counts[data[i] & 63]++;
    for (int bin = 0; bin < 64; bin++) atomicAdd(&out[bin], counts[bin]);
}
```

## Instead

Unroll the loops that index the array, so that every index is a constant, or move it to shared memory. For
spills, keep fewer values alive at once, or allow the kernel more registers.

```cuda
__global__ void histogram(const unsigned char *data, int *out, int n) {
    __shared__ int counts[64];
    for (int bin = threadIdx.x; bin < 64; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(&counts[data[i] & 63], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 64; bin += blockDim.x) atomicAdd(&out[bin], counts[bin]);
}
```
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Finding, Related
from warplens_rules.checks.ignores import Ignores
from warplens_rules.checks.rule import Rule
from warplens_rules.checks.tree import tree_of
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

RULE = Rule("register-spill", "performance", lambda analysis: (), from_compiler=True)

# These use local memory of their own, on the line that calls them.
_USES_LOCAL_MEMORY = re.compile(r"\b(printf|assert|(sin|cos|tan|sincos|[jy][01n])f?)\s*\(")


@dataclass(frozen=True)
class CompilerFacts:
    """What the compiler made of one instantiation of a kernel. Sizes are in bytes per thread."""

    name: str
    arch: str
    registers: int
    spill_stores: int
    spill_loads: int
    stack: int
    # The paths and lines, from 1, whose PTX reads or writes local memory.
    local_lines: Set[tuple[str, int]]


def findings(analysis: Analysis, kernel: ir.Function, facts: CompilerFacts) -> list[Finding]:
    found = [*_spills(analysis, kernel, facts), *_local_arrays(analysis, facts)]
    ignores = Ignores(analysis) if found else None
    return [
        finding
        for finding in found
        if ignores and finding.span.path == analysis.path and not ignores.silences(RULE.name, finding.span)
    ]


def _spills(analysis: Analysis, kernel: ir.Function, facts: CompilerFacts) -> Iterator[Finding]:
    if facts.spill_stores:
        remedy = " or loosen `__launch_bounds__`" if kernel.launch_bounds else ""
        message = (
            f"`{facts.name}` does not fit in its {facts.registers} registers on {facts.arch}: its code "
            f"spills {facts.spill_stores} bytes to local memory and loads {facts.spill_loads} back. Keep "
            f"fewer values alive at once{remedy}."
        )
        yield Finding(RULE.name, RULE.category, "information", analysis.span(kernel.name_at), message)


def _local_arrays(analysis: Analysis, facts: CompilerFacts) -> Iterator[Finding]:
    if not (facts.stack and facts.local_lines):
        return
    lines = analysis.lines(analysis.path)
    for function in analysis.program.functions(device=True, path=analysis.path):
        if not function.runs_on_device:
            continue
        tree = tree_of(function)
        uses: dict[ir.Variable, list[ir.Index]] = {}
        for access in tree.all(ir.Index):
            base: ir.Expr = access
            while isinstance(base, ir.Index):
                base = base.base
            array = tree.variable(base)
            if array and _is_own_array(array, function) and not isinstance(access.index, ir.Number):
                span = analysis.span(access)
                line = lines.position(span.start)[0]
                if (span.path, line + 1) in facts.local_lines and not _USES_LOCAL_MEMORY.search(
                    lines.line_text(line)
                ):
                    uses.setdefault(array, []).append(access)
        # Of two arrays on one line, either may be the one: each must have a line of its own, or be alone.
        numbers = {
            a: {lines.position(analysis.span(use).start)[0] for use in found} for a, found in uses.items()
        }
        for array, accesses in uses.items():
            if numbers[array].difference(*(numbers[other] for other in uses if other is not array)):
                yield _array_finding(analysis, array, accesses, facts)


def _is_own_array(variable: ir.Variable, function: ir.Function) -> bool:
    elsewhere = variable.specifiers & {"__shared__", "static", "extern"} or variable in function.parameters
    return isinstance(variable.type, ir.ArrayOf) and not elsewhere


def _array_finding(
    analysis: Analysis, array: ir.Variable, accesses: list[ir.Index], facts: CompilerFacts
) -> Finding:
    message = (
        f"`{array.name}` is kept in local memory, not in registers: `{facts.name}` takes {facts.stack} "
        f"bytes of it per thread on {facts.arch}. Make every index a constant, by unrolling, or use shared "
        "memory."
    )
    related = tuple(Related(analysis.span(access), "This goes to local memory.") for access in accesses[:3])
    return Finding(RULE.name, RULE.category, "information", analysis.span(array.name_at), message, related)
