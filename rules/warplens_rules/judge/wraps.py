"""Notices where a value that has wrapped around does harm, other than as an address."""

from __future__ import annotations

from typing import Literal

from warplens_rules.judge.bounds import Bounds
from warplens_rules.judge.facts import UNDECIDED, Wrapped
from warplens_rules.model import ir
from warplens_rules.model.types import FloatType
from warplens_rules.values.conversions import as_int64
from warplens_rules.values.events import Site
from warplens_rules.values.taint import POSITION
from warplens_rules.values.value import Mask, Value, at_lane, both, first_lane, number

Use = Literal["max", "sign", "bound", "float", "remainder"]
# A larger factor, or a value further below zero, is a hash's, which is meant to wrap.
_LARGEST_STRIDE = 4096
_FURTHEST_BELOW_ZERO = 1 << 16


def below_zero(bounds: Bounds, value: Value, node: ir.Node, use: Use) -> None:
    """An unsigned value that should be negative."""
    if value.wrap is not None and not getattr(value.type, "signed", True):
        exact = as_int64(value.wrap.exact)
        near = use in ("max", "sign") or exact > -_FURTHEST_BELOW_ZERO
        _report(bounds, value, (exact < 0) & near, node, use)


def under_bound(bounds: Bounds, index: Value, bound: int, node: ir.Node) -> None:
    """An index that passes its guard only because it has overflowed."""
    wrap = index.wrap
    if wrap and not any(isinstance(n, ir.Number) and n.value > _LARGEST_STRIDE for n in wrap.node.walk()):
        passes = (as_int64(wrap.exact) >= bound) & (index.data < bound) & (index.data >= 0)
        _report(bounds, index, passes, node, "bound")


def as_operand(bounds: Bounds, symbol: str, left: Value, right: Value, node: ir.Node) -> None:
    for value, other in ((left, right), (right, left)):
        if isinstance(other.type, FloatType) and value.taint & POSITION:
            below_zero(bounds, value, node, "float")
    modulus = number(right)
    # Wrapping is harmless modulo a power of two.
    if symbol == "%" and isinstance(modulus, int) and modulus & (modulus - 1) and left.taint & POSITION:
        below_zero(bounds, left, node, "remainder")


def _report(bounds: Bounds, value: Value, lanes: Mask, node: ir.Node, use: Use) -> None:
    flow, wrap = bounds.flow, value.wrap
    bad = both(flow.mask, lanes)
    if wrap is None or bad is False:
        return
    if flow.doubts:
        bounds.run.leave_open(flow.site(node), f"a value wraps around {UNDECIDED}")
        return
    lane = first_lane(bad)
    exact, actual = at_lane(wrap.exact, lane), at_lane(value.data, lane) % (1 << wrap.type.bits)
    site, thread = Site(wrap.node, flow.calls), bounds.threads.thread(lane)
    bounds.run.report(Wrapped(site, thread, value.taint, wrap.type, exact, actual, flow.site(node), use))
