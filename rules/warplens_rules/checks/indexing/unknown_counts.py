"""Finds `i <= count` where the count is loaded or differs between threads, so that no run can try it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens_rules.checks.evidence import function_of
from warplens_rules.checks.indexing.bounds import is_count, is_index
from warplens_rules.checks.indexing.polynomial import ZERO, Polynomial, applied
from warplens_rules.checks.indexing.trace import Access
from warplens_rules.checks.indexing.tracer import trace_of
from warplens_rules.checks.tree import tree_of
from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


def counts_admitted(analysis: Analysis) -> Iterator[tuple[ir.Function, ir.Binary, str]]:
    """Each such test, with its kernel and the buffer that the index then goes into."""
    for kernel in analysis.kernels:
        trace, outcomes = trace_of(kernel, analysis.program), analysis.outcomes(kernel)
        tried = {site.node for _, run in outcomes for site in run.guards}
        for test in trace.values:
            if not isinstance(test, ir.Binary) or test.operator not in ("<=", ">") or test in tried:
                continue
            index, bound = trace.values.get(test.left), trace.values.get(test.right)
            if index is None or bound is None or not _counts_threads_from_zero(index):
                continue
            function = function_of(analysis, test)
            if (
                not function
                or not is_count(tree_of(function), test.right)
                or is_index(tree_of(function), test)
            ):
                continue
            guard = applied("<=", index, bound)
            accesses = [each for each in trace.accesses if guard in each.guards]
            if any((each.offset - index).terms.get((), 0) < 0 for each in accesses):
                continue
            if access := next((each for each in accesses if _is_indexed(each, index, guard)), None):
                yield kernel, test, access.buffer.name


def _counts_threads_from_zero(index: Polynomial) -> bool:
    return "thread" in index.kinds and index.is_linear and index.without(index.coordinates) == ZERO


def _is_indexed(access: Access, index: Polynomial, guard: Polynomial) -> bool:
    """Whether the index picks the element, in some row, and no other test narrows it."""
    own = {atom for atom in index.coordinates if atom.kind != "block"}
    others = (each for each in access.guards if each != guard)
    return own.isdisjoint((access.offset - index).factors) and not any(_tests(each, index) for each in others)


def _tests(guard: Polynomial, index: Polynomial) -> bool:
    return any(index in atom.operands for atom in guard.atoms)
