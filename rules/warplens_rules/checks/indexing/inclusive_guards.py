"""Finds guards such as `i <= n` that admit a count as an index, where no overrun shows it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import Witness, function_of
from warplens_rules.checks.indexing.bounds import index_and_bound, is_index, is_last_of_some, tree_around
from warplens_rules.checks.indexing.spelling import same_tokens
from warplens_rules.checks.tree import Tree, contains, tree_of
from warplens_rules.judge.facts import Guard, UnderGuard
from warplens_rules.model import ir
from warplens_rules.model.types import extent, innermost
from warplens_rules.modes.launch import Launch
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import BLOCK, SAMPLED

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def admitted_bounds(analysis: Analysis) -> Iterator[tuple[Witness[UnderGuard], Guard]]:
    for launch, run in analysis.all_outcomes:
        for guard in run.guards.values():
            if guard.accesses and guard.bound > 0 and (access := _culprit(analysis, guard, launch)):
                yield Witness(analysis, launch, run, access), guard


def _culprit(analysis: Analysis, guard: Guard, launch: Launch) -> UnderGuard | None:
    accesses = [each for each in guard.accesses.values() if _protects(analysis, guard, each)]
    certain = (each for each in accesses if each.unwritten and each.direct)
    if found := next(certain, None):
        return found
    if any(each.in_row and not each.selected and _tests_inside(guard, each) for each in accesses):
        return None
    accesses = [each for each in accesses if not _counts_back(analysis, guard, each)]
    if not _bound_is_count(analysis, guard, launch, accesses):
        return None
    # A buffer that was seen to have room for the bound shows that it is meant, unless another has none.
    if any(each.at_bound and each.direct and _has_room(each) for each in accesses):
        accesses = [x for x in accesses if is_dynamic(x.memory) or (x.at_bound and _ends_at(guard, x))]
    ordered = sorted(accesses, key=lambda each: (not each.at_bound, not each.direct))
    return next((each for each in ordered if _goes_past_end(guard, each)), None)


def _counts_back(analysis: Analysis, guard: Guard, access: UnderGuard) -> bool:
    """In `if (i <= n) x[n - i]` the guard keeps the index from going below zero, and the bound gives 0."""
    test, function = guard.site.node, function_of(analysis, access.site.node)
    if function is None or not isinstance(test, ir.Binary):
        return False
    index, bound = index_and_bound(test)
    place = getattr(access.site.node, "target", access.site.node)
    subscript = next((each.index for each in place.walk() if isinstance(each, ir.Index)), None)
    local = subscript and tree_of(function).variable(subscript)
    total = local.initial if local else subscript
    return (
        isinstance(total, ir.Binary)
        and total.operator == "-"
        and same_tokens(total.right, index)
        and (same_tokens(total.left, bound) or _ends_with(total.left, bound))
    )


def _tests_inside(guard: Guard, access: UnderGuard) -> bool:
    """In `if (i + 1 <= n)` before a wide access at `i`, the sum is an end, and only falls within it."""
    test = guard.site.node
    if not isinstance(test, ir.Binary):
        return False
    match index_and_bound(test)[0]:
        case ir.Binary(operator="+", right=ir.Number(value=added)):
            return 0 < added < extent(access.type) // _element_size(access) - 1
    return False


def _ends_with(total: ir.Expr, term: ir.Expr) -> bool:
    return isinstance(total, ir.Binary) and total.operator == "+" and same_tokens(total.right, term)


def is_dynamic(memory: Memory) -> bool:
    return memory.space == "shared" and "extern" in getattr(memory.node, "specifiers", ())


def _has_known_size(access: UnderGuard) -> bool:
    return access.memory.size is not None and not access.memory.foreign


def _has_room(access: UnderGuard) -> bool:
    return (
        isinstance(access.memory, Buffer)
        and _has_known_size(access)
        and access.offset + extent(access.type) <= (access.memory.size or 0)
    )


def _goes_past_end(guard: Guard, access: UnderGuard) -> bool:
    if is_dynamic(access.memory):
        # Dynamic shared memory is cut into regions, so there is room past the end of each but the last.
        return access.at_bound and guard.lowest == 0
    if not isinstance(access.memory, Buffer):
        return access.at_bound and _ends_at(guard, access)
    if not (access.direct or guard.lowest == 0 or (access.in_row and not access.type.is_aggregate)):
        return False
    if not _has_known_size(access):
        return access.at_bound or access.direct or bool(guard.bound_taint & SAMPLED)
    # The thread that meets the bound may be in a block that was not sampled.
    if _ends_at(guard, access) and guard.rejects:
        return True
    # The buffer is made of rows of that length. Either the grid just happens to end there, or the access
    # lands in the next row.
    size, step = access.memory.size or 0, _element_size(access)
    if size % (guard.bound * step) == 0:
        return access.at_bound or (bool(guard.index_taint & BLOCK) and not guard.rejects)
    # Rows that are padded, but not by the one or two elements of a border.
    padded = all(size % ((guard.bound + more) * step) for more in (1, 2))
    return padded and access.at_bound and access.in_row and not access.direct and guard.lowest == 0


def _element_size(access: UnderGuard) -> int:
    return min(extent(access.type), innermost(access.memory.type).size or extent(access.type))


def _ends_at(guard: Guard, access: UnderGuard) -> bool:
    """Whether the index is the element's, and the bound is the number of elements."""
    lengths = [guard.bound * step for step in (_element_size(access), extent(access.type))]
    return access.direct and _has_known_size(access) and access.memory.size in lengths


def _protects(analysis: Analysis, guard: Guard, access: UnderGuard) -> bool:
    """Whether the access is made only if the guard admits the thread."""
    node = guard.site.node
    function = function_of(analysis, node)
    depth = len(guard.site.calls)
    if function is None or access.site.calls[:depth] != guard.site.calls or not isinstance(node, ir.Binary):
        return False
    inner = (*access.site.calls, access.site.node)[depth]
    tree = tree_of(function)
    branch = next((n for n in tree.ancestors(node) if isinstance(n, ir.If | ir.Loop | ir.Conditional)), None)
    if branch is None or branch.condition is None or not contains(branch.condition, node):
        return False
    if isinstance(branch, ir.Loop) and node.operator in ("<", ">"):
        # It is the loop's own counter that stands in the place of the bound.
        return False
    if contains(branch, inner) or (access.selected and isinstance(branch, ir.Conditional)):
        return True
    then = getattr(branch, "then", None)
    last = then.statements[-1] if isinstance(then, ir.Block) and then.statements else then
    return isinstance(last, ir.Return | ir.Continue | ir.Break)


def _bound_is_count(analysis: Analysis, guard: Guard, launch: Launch, accesses: list[UnderGuard]) -> bool:
    node, function = guard.site.node, function_of(analysis, guard.site.node)
    if function is None or not isinstance(node, ir.Binary):
        return False
    index, bound = index_and_bound(node)
    # `n / 4` counts vectors of four.
    has_vectors = any(each.in_row and each.type.is_aggregate for each in accesses)
    scales = has_vectors and getattr(bound, "operator", "") in ("/", ">>")
    tree = tree_of(function)
    # A bound that is worked out in the test, or written as a number, was thought about.
    is_deliberate = not analysis.span(bound).from_macro and (
        isinstance(bound, ir.Number)
        or any(getattr(each, "operator", "") in ("+", "-", "/", ">>") for each in bound.walk()[scales:])
    )
    if is_deliberate or getattr(index, "operator", "") == "-" or is_index(tree, node):
        return False
    return not any(is_last_of_some(*given) for given in _arguments(launch, guard, tree.variable(bound)))


def _arguments(launch: Launch, guard: Guard, parameter: ir.Variable | None) -> Iterator[tuple[Tree, ir.Expr]]:
    """What each caller, from the nearest outwards, passes for a parameter."""
    launched = (*launch.site.calls, launch.site.node) if launch.site else ()
    callee = tree_around(guard.site.node)
    for call in reversed((*launched, *guard.site.calls)):
        caller = tree_around(call)
        if callee is None or caller is None or not isinstance(call, ir.Call | ir.KernelCall):
            return
        given = dict(zip(callee.function.parameters, call.arguments, strict=False))
        if parameter is None or parameter not in given:
            return
        yield caller, given[parameter]
        callee, parameter = caller, caller.variable(given[parameter])
