"""A 32-bit index or size wraps around at the sizes that the program uses.

`blockIdx.x * width` is computed in 32 bits however wide the variable that receives it. Past 2^31 or 2^32 it
silently becomes a small or negative number. The rule covers products and loop counters in kernels, and sizes
on the host. Wrapping that only sampled sizes cause is left to `launch-assumption`.

## Example

```cuda
__global__ void clear_rows(char *cells, int width)
{
    cells[blockIdx.x * width + threadIdx.x] = 0;
}

void clear(char *cells) { clear_rows<<<200000, 256>>>(cells, 40000); }
```

## Instead

```cuda
__global__ void clear_rows(char *cells, int width)
{
    cells[(long long)blockIdx.x * width + threadIdx.x] = 0;
}

void clear(char *cells) { clear_rows<<<200000, 256>>>(cells, 40000); }
```

## Fix

Widens the first factor, and the variable that takes the product or counts the loop. Unsafe, as later uses of
a widened variable may narrow it again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.analysis.witness.overflow import goes_below_zero
from warplens_rules.checks.evidence import (
    basis_of,
    callers,
    function_of,
    node_in_file,
    related,
    severity_of,
    witnesses,
)
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, quoted, replace, wrap
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import tree_of
from warplens_rules.judge.facts import Wrapped
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.values.events import Site
from warplens_rules.values.host_records import Allocated, Fill, Transfer
from warplens_rules.values.value import Value

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_WIDE = "long long"
_ADVICE = "Widen to 64 bits before the arithmetic, not after it."


def _check(analysis: Analysis) -> Iterator[Problem]:
    for witness in witnesses(analysis, Wrapped):
        fault = witness.fault
        if witness.basis != "sampled" and not goes_below_zero(fault):
            used = related(analysis, fault.use.node, "used as an index here")
            yield from witness.problem(_ADVICE, more=used, fixes=widened(analysis, fault.site.node))
    for site, value, use in _host_wraps(analysis):
        node, basis = node_in_file(analysis, site), basis_of(value.taint)
        assert value.wrap is not None
        if node is not None and basis != "sampled" and value.wrap.exact > 0:
            yield Problem(
                severity_of(basis),
                analysis.span(node),
                f"{quoted(analysis, site.node)} wraps around in `{value.wrap.type.name}`: the {use} gets "
                f"{value.data} in place of {value.wrap.exact}. {_ADVICE}",
                callers(analysis, site),
                widened(analysis, site.node),
            )


def _host_wraps(analysis: Analysis) -> Iterator[tuple[Site, Value, str]]:
    """Wrapped values that become a size, a launch's shape or a kernel's argument."""
    for trace in analysis.traces:
        uses = [(e.site, e.size, "size") for e in trace.events if isinstance(e, Allocated | Transfer | Fill)]
        for launch in trace.launches:
            assert launch.site is not None
            arguments = (value for value in launch.wrapped if not _is_bit_pattern(value, launch.kernel))
            uses += [(launch.site, value, "launch") for value in (*launch.grid, *arguments)]
        for site, value, use in () if trace.forced else uses:
            if value.wrap is not None and value.wrap.exact != value.data:
                where = f"{use} on {analysis.where(site.node)}"
                yield Site(value.wrap.node, site.calls), value, where


def _is_bit_pattern(value: Value, kernel: ir.Function) -> bool:
    """A cast that keeps every bit, for a kernel that reads integers as the bits of floats."""
    wrap = value.wrap
    return (
        wrap is not None
        and isinstance(wrap.node, ir.Cast)
        and 0 <= wrap.exact < 1 << wrap.type.bits
        and "int_as_float" in kernel.text
    )


def _is_narrow(written: ir.TypeExpr) -> bool:
    named = BUILT_IN_TYPES.get(written.parts[-1].identifier) if isinstance(written, ir.NamedType) else None
    return named is not None and named.size == 4


def widened(analysis: Analysis, node: ir.Node) -> tuple[Fix, ...]:
    function = function_of(analysis, node)
    if function is None:
        return ()
    tree = tree_of(function)
    holder = node if isinstance(node, ir.Variable) else tree.variable(getattr(node, "target", node))
    first: ir.Node | None = node if isinstance(node, ir.Binary) else None
    while isinstance(first, ir.Binary):
        first = first.left
    outer = node
    while isinstance(tree.parent[outer], ir.Binary):
        outer = tree.parent[outer]
    if isinstance(parent := tree.parent[outer], ir.Variable):
        holder = parent
    cast = _cast(analysis, first) if first else ()
    if holder is None or not _is_narrow(holder.type):
        return cast
    declaration = tree.parent[holder]
    if not isinstance(declaration, ir.Declare) or len(declaration.declarations) > 1 or (first and not cast):
        return ()
    const = "const " * getattr(holder.type, "const", False)
    retyped = replace(analysis, holder.type, const + _WIDE)
    return fixes(f"Compute `{holder.name}` as `{_WIDE}`", retyped, *(fix.edits for fix in cast), safe=False)


def _cast(analysis: Analysis, operand: ir.Node) -> tuple[Fix, ...]:
    simple = isinstance(operand, ir.Name | ir.Member | ir.Index | ir.Call | ir.Number)
    edits = wrap(analysis, operand, f"({_WIDE})" + "(" * (not simple), ")" * (not simple))
    return fixes(f"Cast `{' '.join(operand.text.split())}` to `{_WIDE}`", edits, safe=False)


RULE = Rule("index-overflow", "bug", _check)
