"""Tells what is wrong with a size in bytes, given the size that was needed."""

from __future__ import annotations

from typing import NamedTuple

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.evidence import function_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, quoted, replace, wrap
from warplens_rules.checks.host_evidence import uncast
from warplens_rules.checks.memory.copies import is_vector
from warplens_rules.model import ir
from warplens_rules.model.types import PointerType, Type, innermost
from warplens_rules.values.origins import Measure, Scaled
from warplens_rules.values.taint import SAMPLED, SIZEOF
from warplens_rules.values.value import Value


class Diagnosis(NamedTuple):
    reason: str
    advice: str
    fixes: tuple[Fix, ...] = ()


def comparable(one: int, other: int) -> bool:
    """Whether two sizes with these taints stand in the same relation whatever was sampled."""
    return one & SAMPLED == other & SAMPLED


def may_be_bytes(size: Value, element: Type) -> bool:
    """Whether a literal in it equals the element's size, as in `n * 4`."""
    return isinstance(size.origin, Scaled) and size.origin.factor == element.size


def _scales_one_term(node: ir.Binary) -> bool:
    """Whether it is like `n + 1 * sizeof(T)`."""
    scaled = isinstance(node.right, ir.Binary) and node.right.operator == "*" and "sizeof" in node.right.text
    return node.operator == "+" and scaled and "sizeof" not in node.left.text


def too_small(
    analysis: Analysis, size: Value, node: ir.Node | None, element: Type, needed: int, pointer: ir.Node | None
) -> Diagnosis | None:
    """The mistake that explains why `size` is not `needed`. `pointer` points to the elements."""
    step, measure = element.size or 0, size.origin
    if step == 0 or size.data >= needed:
        return None
    unit = f"sizeof({_spelled(analysis, element, pointer)})"
    if isinstance(measure, Measure) and measure.type is not element:
        if is_vector(measure.type) or (
            isinstance(measure.type, PointerType) and not isinstance(element, PointerType)
        ):
            what = "the vector without its elements" if is_vector(measure.type) else "a pointer"
            cause = f"{quoted(analysis, measure.node)} is the size of {what}"
            if measure.count * step != needed:
                return Diagnosis(cause, f"Use the number of elements times `{unit}`.")
            return Diagnosis(cause, f"Use `{unit}`.", _measured(analysis, measure, unit))
        is_part = measure.count == 1 and any(
            x.type is measure.type for x in getattr(element, "fields", {}).values()
        )
        if measure.count * step == needed and not is_part and innermost(measure.type) is measure.type:
            cause = f"{quoted(analysis, measure.node)} is not the size of a `{element.name}`"
            return Diagnosis(cause, f"Use `{unit}`.", _measured(analysis, measure, unit))
    if isinstance(node, ir.Binary) and _scales_one_term(node):
        share = (size.data - needed // step) % max(step - 1, 1)
        if (
            needed % step == 0
            and size.data > needed // step
            and share == 0
            and size.data < needed // step + 64 * step
        ):
            return Diagnosis(
                f"in {quoted(analysis, node)} the `sizeof` multiplies only the last term",
                "Put the count in parentheses.",
            )
    if not size.taint & SIZEOF and size.data * step == needed:
        return _in_elements(analysis, node, unit)
    return None


def _in_elements(analysis: Analysis, node: ir.Node | None, unit: str) -> Diagnosis:
    loose = isinstance(node, ir.Conditional) or (isinstance(node, ir.Binary) and node.operator != "*")
    edits = wrap(analysis, node, "(" * loose, f"{')' * loose} * {unit}") if node else None
    return Diagnosis(
        f"{quoted(analysis, node) if node else 'the size'} counts elements, not bytes",
        f"Multiply it by `{unit}`.",
        fixes(f"Multiply by `{unit}`", edits, safe=False),
    )


def too_large(analysis: Analysis, size: Value, element: Type, room: int) -> Diagnosis | None:
    measure = size.origin
    if not isinstance(measure, Measure):
        return None
    if measure.again is not None or (
        measure.count == room and measure.type is element and size.taint & SIZEOF
    ):
        return Diagnosis("the size is multiplied by `sizeof` twice", "Pass a count where a count is taken.")
    if measure.type is element or not element.size or measure.count * element.size > room:
        return None
    unit = f"sizeof({element.name})"
    what = "a pointer" if isinstance(measure.type, PointerType) else f"a `{measure.type.name}`"
    cause = f"{quoted(analysis, measure.node)} is the size of {what}, not of a `{element.name}`"
    in_template = is_generic(analysis, measure.node)
    return Diagnosis(cause, f"Use `{unit}`.", () if in_template else _measured(analysis, measure, unit))


def _measured(analysis: Analysis, measure: Measure, unit: str) -> tuple[Fix, ...]:
    elsewhere = "*" in unit or not analysis.has(measure.node)
    return fixes(f"Use `{unit}`", None if elsewhere else replace(analysis, measure.node, unit), safe=False)


def is_generic(analysis: Analysis, node: ir.Node) -> bool:
    return function_of(analysis, node) is not None and node.at.chunk.text.lstrip().startswith("template")


def _spelled(analysis: Analysis, element: Type, pointer: ir.Node | None) -> str:
    """In a template the type is only one of several, so the pointer names it."""
    written = uncast(pointer) if pointer else None
    if isinstance(written, ir.Name | ir.Member | ir.Call) and is_generic(analysis, written):
        return f"*{written.text}"
    return element.name
