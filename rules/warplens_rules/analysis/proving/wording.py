"""Says what proofs rest on, in the user's names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from warplens_rules.analysis.proving.natural import sizes_in, steering
from warplens_rules.analysis.proving.settings import BLOCK, GRID, Setting
from warplens_rules.model import ir
from warplens_rules.model.types import is_size_type
from warplens_rules.modes.symbolic.arguments import scalars_of
from warplens_rules.semantics.entities import spelling
from warplens_rules.solve.algebra.polynomials import as_number
from warplens_rules.solve.inquiry import Inquiry
from warplens_rules.values.terms import ZERO, Term, term

Proof = tuple[Setting, Inquiry]
_MOST_LISTED = 6


def listed(items: Iterable[str], last: str = "and") -> str:
    *first, final = dict.fromkeys(items)
    if len(first) > _MOST_LISTED:
        first, final = first[:_MOST_LISTED], f"{len(first) - _MOST_LISTED + 1} more"
    return f"{', '.join(first)} {last} {final}" if first else final


def free_sizes(proofs: Sequence[Proof]) -> str:
    """`for all n`, of proofs that fix no parameter themselves."""
    setting, inquiry = proofs[0]
    s, used = inquiry.symbols, set(steering(inquiry.summary))
    scalars = (x for x in scalars_of(setting.launch.instance) if x.symbol in used and is_size_type(x.type))
    names = [each.name for each in scalars if as_number(s.value(each.symbol, s.first)) is None]
    return f"for all {listed(names)}" if names else "for all arguments"


def of_shapes(settings: Sequence[Setting]) -> Iterator[str]:
    for sizes in (BLOCK, GRID):
        name, shapes = sizes[0].label[:-2], [*dict.fromkeys(each.shape(sizes) for each in settings)]
        if all(None not in shape for shape in shapes):
            yield f"{name} is {listed(map(str, shapes), 'or')}"
            continue
        by_value: dict[str, list[str]] = {}
        for size, values in zip(sizes, zip(*shapes, strict=True), strict=True):
            if None not in values:
                by_value.setdefault(listed(map(str, values), "or"), []).append(size.label)
        yield from (f"{listed(x)} {'are' if x[1:] else 'is'} {value}" for value, x in by_value.items())


def of_templates(settings: Sequence[Setting]) -> Iterator[str]:
    instances = [each.launch.instance for each in settings if each.launch.instance.arguments]
    if instances:
        names = ", ".join(each.name or "..." for each in instances[0].function.template or ())
        spelled = (f"<{', '.join(spelling(x) or '?' for x in each.arguments)}>" for each in instances)
        yield f"`<{names}>` is {listed((f'`{each}`' for each in spelled), 'or')}"


def of_pointers(proofs: Sequence[Proof]) -> Iterator[str]:
    """Two allocations in sight are known to lie apart."""
    for setting, inquiry in proofs:
        summary = inquiry.summary
        accessed = dict.fromkeys(each.address.memory for each, _ in inquiry.accesses)
        outside = [x for x in accessed if x and x.space == "global" and (x.foreign or x in summary.stored)]
        if len(outside) > 1 and any(x.foreign for x in outside) and not summary.stored.isdisjoint(outside):
            stored = [f"`{x.name}`" for x in outside if x in summary.stored]
            if len(outside) == 2 or len(stored) == len(outside):
                yield f"{listed(f'`{x.name}`' for x in outside)} do not overlap"
            else:
                yield f"{listed(stored)} {'overlap' if stored[1:] else 'overlaps'} no other array"
        for first in dict.fromkeys(first for _, first in setting.aliases):
            names = (f"`{name}`" for name, own in setting.aliases if own == first)
            yield f"{listed(names)} may also share a buffer, as a launch in sight has them"


def of_arithmetic(proofs: Sequence[Proof]) -> Iterator[str]:
    natural = {
        _name(size): None
        for _, inquiry in proofs
        for size in sizes_in((inquiry.general or inquiry).summary)
        if term(">=", None, size, ZERO) in inquiry.context.constraints
    }
    if natural:
        yield f"{listed(natural)} {'are' if len(natural) > 1 else 'is'} not negative"
    if any(inquiry.symbols.assumed for _, inquiry in proofs):
        yield "no index passes 2^31"
    if any(inquiry.symbols.may_divide_by_zero for _, inquiry in proofs):
        yield "no divisor is 0"
    for name in ("__mul24", "__umul24"):
        if any(each.name == name for _, inquiry in proofs for each in inquiry.summary.operations):
            yield f"the operands of `{name}` fit in 24 bits"


def _name(size: Term) -> str:
    return f"`{size.label}`" if size.op == "parameter" else f"the sizes in `{size.label}`"


def of_assertions(proofs: Sequence[Proof]) -> Iterator[str]:
    for _, inquiry in proofs:
        for node in (each.node for each in (inquiry.general or inquiry).summary.exits if each.node):
            if isinstance(node, ir.Call) and node.arguments:
                yield f"`{' '.join(node.arguments[0].text.split())}`"


def of_order(proofs: Sequence[Proof]) -> Iterator[str]:
    if any(inquiry.counts_exits for _, inquiry in proofs):
        yield "threads that have returned count as arrived at a barrier"
    if any(inquiry.has_equal_stores for _, inquiry in proofs):
        yield "stores of the same value to one place are no race"
