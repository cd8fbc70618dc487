"""Finds guards such as `i <= n` that admit a count as an index, where no overrun shows it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import Witness, function_of
from warplens_rules.checks.indexing.bounds import Inclusive, inclusive, index_and_bound
from warplens_rules.checks.indexing.formulas import indices_of
from warplens_rules.checks.tree import contains, tree_of
from warplens_rules.judge.facts import Guard, UnderGuard
from warplens_rules.model import ir
from warplens_rules.model.program import defined_functions
from warplens_rules.model.types import extent, innermost
from warplens_rules.modes.launch import Launch
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import BLOCK, SAMPLED, THREAD

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_ORDERS = ("<", "<=", ">", ">=")


def admitted_bounds(analysis: Analysis) -> Iterator[tuple[Witness[UnderGuard], Guard]]:
    for launch, run in analysis.all_outcomes:
        for guard in run.guards.values():
            if guard.accesses and guard.bound > 0 and isinstance(guard.site.node, ir.Binary):
                test = inclusive(indices_of(analysis.summary(launch)), guard.site.node)
                if access := _culprit(analysis, guard, launch, test):
                    yield Witness(analysis, launch, run, access), guard


def admitted_counts(analysis: Analysis) -> Iterator[tuple[ir.Function, ir.Binary, Memory]]:
    """Where the count is loaded or differs between threads, so that no run has tried it."""
    for kernel in analysis.kernels:
        outcomes = analysis.outcomes(kernel)
        tried = {site.node for _, run in outcomes for site in run.guards}
        branches = {
            node: launch for launch, run in outcomes for node, taint in run.branches.items() if taint & THREAD
        }
        for branch, launch in branches.items():
            condition = getattr(branch, "condition", branch)
            for node in condition.walk() if isinstance(condition, ir.Expr) else ():
                if isinstance(node, ir.Binary) and node.operator in ("<=", ">") and node not in tried:
                    tried.add(node)
                    test = inclusive(indices_of(analysis.summary(launch)), node)
                    if access := test and test.overrun_of_count():
                        yield kernel, node, access.memory


def admitted_rows(analysis: Analysis) -> Iterator[tuple[ir.Function, ir.Binary, Memory]]:
    """Where the formula of an access tells, though no run has had a thread at the bound."""
    for kernel in analysis.kernels:
        for launch, run in {x.launch.key[1]: x for x in reversed(analysis.outcomes(kernel))}.values():
            indices = indices_of(analysis.summary(launch))
            has_lengths = any(x.size and not (x.foreign or x.symbol) for x in launch.buffers)
            for node in (x for x in indices.values if isinstance(x, ir.Binary) and x.operator in _ORDERS):
                test = inclusive(indices, node) if analysis.has(node) else None
                access, is_own_extent = (test and test.overrun_of_rows()) or (None, False)
                guards = (guard for site, guard in run.guards.items() if site.node is node)
                if access is None or any(_is_last_on_host(analysis, x, launch, test) for x in guards):
                    continue
                if is_own_extent or (access.memory.space == "global" and not has_lengths):
                    yield kernel, node, access.memory


def _counts_back_to(test: Inclusive | None, access: UnderGuard) -> int | None:
    """Any place before the start is -1."""
    last = test.counts_back_to(access.site.node) if test else None
    return last and max(last, -1)


def _culprit(analysis: Analysis, guard: Guard, launch: Launch, test: Inclusive | None) -> UnderGuard | None:
    accesses = [each for each in guard.accesses.values() if _protects(analysis, guard, each)]
    certain = (each for each in accesses if each.unwritten and each.direct)
    if found := next(certain, None):
        return found
    if any(each.in_row and not each.selected and _tests_inside(guard, each) for each in accesses):
        return None
    accesses = [each for each in accesses if _counts_back_to(test, each) in (None, -1)]
    if not accesses or _is_deliberate(analysis, guard, accesses) or (test and test.bound_is_index):
        return None
    if _is_last_on_host(analysis, guard, launch, test):
        return None
    # A buffer that was seen to have room for the bound shows that it is meant, unless another has none.
    if any(each.at_bound and each.direct and _has_room(each) for each in accesses):
        accesses = [x for x in accesses if is_dynamic(x.memory) or (x.at_bound and _ends_at(guard, x))]
    ordered = sorted(accesses, key=lambda each: (not each.at_bound, not each.direct))
    return next((each for each in ordered if _goes_past_end(guard, each)), None)


def _is_last_on_host(analysis: Analysis, guard: Guard, launch: Launch, test: Inclusive | None) -> bool:
    """Whether the host has taken one from a size, or adds one to the variable or field that it passes."""
    sizes = (each.value for each in launch.inputs_of(guard.bound_taint) if each.is_size and each.value > 2)
    if any((guard.bound + 1) % size == 0 for size in sizes):
        return True
    call = launch.site and launch.site.node
    if call is None or test is None:
        return False
    # The launch may stand in another file.
    hosts = defined_functions(getattr(call.at.chunk, "declarations", ()))
    caller = function_of(analysis, call) or next((x for x in hosts if contains(x, call)), None)
    if caller is None:
        return False
    tree, pairs = tree_of(caller), zip(launch.kernel.parameters, getattr(call, "arguments", ()), strict=False)
    passed = next((given for each, given in pairs if each.name == test.bound.label), None)
    if not isinstance(passed, ir.Name | ir.Member | ir.Index):
        return False
    return any(
        each.operator == "+"
        and getattr(each.right, "value", None) == 1
        and each.left.text.split() == passed.text.split()
        and tree.variable(each.left) is tree.variable(passed)
        for each in tree.all(ir.Binary)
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


def _is_deliberate(analysis: Analysis, guard: Guard, accesses: list[UnderGuard]) -> bool:
    """A bound that is worked out in the test, or written as a number, was thought about."""
    assert isinstance(guard.site.node, ir.Binary)
    index, bound = index_and_bound(guard.site.node)
    # `n / 4` counts vectors of four.
    has_vectors = any(each.in_row and each.type.is_aggregate for each in accesses)
    scales = has_vectors and getattr(bound, "operator", "") in ("/", ">>")
    is_worked_out = any(
        getattr(each, "operator", "") in ("+", "-", "/", ">>") for each in bound.walk()[scales:]
    )
    is_written = (isinstance(bound, ir.Number) or is_worked_out) and not analysis.span(bound).from_macro
    return is_written or getattr(index, "operator", "") == "-"
