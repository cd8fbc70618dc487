"""Tells the two kinds of wrap-around apart, on the device and on the host."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.evidence import Basis, basis_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, wrap
from warplens_rules.judge.facts import Wrapped
from warplens_rules.model import ir
from warplens_rules.values.events import Site
from warplens_rules.values.host_records import Allocated, Fill, Transfer
from warplens_rules.values.value import Value

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


class HostWrap(NamedTuple):
    site: Site
    value: Value
    use: str
    basis: Basis


def goes_below_zero(fault: Wrapped) -> bool:
    """An unsigned value that should have been negative, rather than a value that grew too large."""
    return not fault.type.signed and fault.actual > fault.exact


def host_wraps(analysis: Analysis) -> Iterator[HostWrap]:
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
                yield HostWrap(Site(value.wrap.node, site.calls), value, where, basis_of(value.taint))


def _is_bit_pattern(value: Value, kernel: ir.Function) -> bool:
    """A cast that keeps every bit, for a kernel that reads integers as the bits of floats."""
    wrap = value.wrap
    return (
        wrap is not None
        and isinstance(wrap.node, ir.Cast)
        and 0 <= wrap.exact < 1 << wrap.type.bits
        and "int_as_float" in kernel.text
    )


def cast_fix(analysis: Analysis, operand: ir.Node, type_: str, safe: bool) -> tuple[Fix, ...]:
    simple = isinstance(operand, ir.Name | ir.Member | ir.Index | ir.Call | ir.Number)
    edits = wrap(analysis, operand, f"({type_})" + "(" * (not simple), ")" * (not simple))
    return fixes(f"Cast `{' '.join(operand.text.split())}` to `{type_}`", edits, safe=safe)
