"""Finds the threads that a formula sends to one element, and the elements that it sends no thread to.

Tilings overlap and leave gaps on purpose, so a formula is judged only when it reads as a plain global index,
and only through an access that the fault really reaches.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from warplens_rules.checks.indexing.configuration import Configuration, Threads, axis_of
from warplens_rules.checks.indexing.formulas import Access, Formula, Indices
from warplens_rules.checks.tree import remembered
from warplens_rules.values.sums import (
    factors,
    is_linear,
    minus,
    origin,
    products,
    stride,
    times,
    upper_bound,
    without,
)
from warplens_rules.values.terms import COORDINATES, ONE, ZERO, Term

_MOST_THREADS = 1 << 16
# How many values of a coordinate to try beyond those that must overlap, as guards may exclude the first few.
_MARGIN = 4


@dataclass(frozen=True)
class Candidate:
    """`index` is the formula in the first round of every loop but its own.

    It is `built_in` when the built-ins give all its strides, and `evident` when it then has no use but as a
    one-to-one index, so that even reading through it is wrong.
    """

    formula: Formula
    index: Term
    coordinates: tuple[Term, ...]
    built_in: bool
    evident: bool
    accesses: tuple[Access, ...]


@dataclass(frozen=True)
class Fault:
    """Two threads that both get `index`, or none for an index that is skipped."""

    access: Access
    index: int
    threads: tuple[dict[Term, int], ...]
    certain: bool


@remembered
def candidates(indices: Indices) -> list[Candidate]:
    formulas = dict.fromkeys(formula for access in indices.accesses for formula in access.formulas)
    return [candidate for formula in formulas if (candidate := _candidate(indices, formula))]


def _candidate(indices: Indices, formula: Formula) -> Candidate | None:
    counters = {each for each in formula.value.coordinates if each.op == "round"}
    index = without(formula.value, counters - {formula.round})
    coordinates = tuple(sorted(index.coordinates, key=lambda each: (each.op, each.label)))
    if len(coordinates) < 2 or not all(each in coordinates or each.is_uniform for each in factors(index)):
        return None
    strides = [stride(index, each) for each in coordinates]
    built_in = all(len(products(each)) == 1 and _is_built_in(each) for each in strides)
    if formula.round:
        step = stride(index, formula.round)
        spans_blocks = "block" in index.kinds or any(
            str(each.label).startswith("gridDim.") for each in factors(step)
        )
        built_in = evident = plausible = spans_blocks and "size" in step.kinds and _is_built_in(step)
    elif not is_linear(index):
        built_in = evident = plausible = _is_mistyped(index, coordinates)
    else:
        evident = built_in and len(coordinates) == 2 and ONE in strides and "size" in index.kinds
        # `x + y` for two whole indices is a diagonal, and `threadIdx.x + threadIdx.y` a filter's tap.
        plausible = (built_in and strides.count(ONE) == 1) or _kinds(coordinates) == ["block", "thread"]
    accesses = tuple(each for each in indices.accesses if formula in each.formulas) if plausible else ()
    return Candidate(formula, index, coordinates, built_in, evident, accesses) if accesses else None


def _kinds(coordinates: tuple[Term, ...]) -> list[str]:
    return [each.op for each in coordinates]


def _is_built_in(total: Term) -> bool:
    return total.kinds <= {"size", "block", "thread", "sum", "number"} and set(products(total).values()) == {
        1
    }


def _is_mistyped(index: Term, coordinates: tuple[Term, ...]) -> bool:
    """Whether it is the usual three built-ins of one axis, whatever joins them."""
    return (
        _kinds(coordinates) == ["block", "thread"]
        and axis_of(coordinates[0]) == axis_of(coordinates[1])
        and _is_built_in(index)
        and sum(map(len, products(index))) == 3
    )


def fault(indices: Indices, candidate: Candidate, configuration: Configuration) -> Fault | None:
    if not _can_judge(candidate, configuration):
        return None
    if not is_linear(candidate.index):
        return _repeat(candidate, configuration, dict.fromkeys(candidate.coordinates, _MARGIN))
    numbers = {each: configuration.number(stride(candidate.index, each)) for each in candidate.coordinates}
    strides = {each: step for each, step in numbers.items() if step and step > 0}
    if len(strides) < len(numbers) or not (candidate.built_in or _is_block_size(strides, configuration)):
        return None
    reach, gaps, overlaps = 0, [], False
    for coordinate, step in sorted(strides.items(), key=lambda each: each[1]):
        if configuration.extent(coordinate) > 1:
            overlaps |= step <= reach
            gaps += [reach + 1] if step > reach + 1 else []
            reach += step * (configuration.extent(coordinate) - 1)
    needed = {each: max(strides.values()) // step + _MARGIN for each, step in strides.items()}
    repeat = _repeat(candidate, configuration, needed) if overlaps else None
    adds_size = "size" in origin(candidate.index).kinds
    if (
        not repeat
        and adds_size
        and _is_mistyped(candidate.index, candidate.coordinates)
        and set(strides.values()) == {1}
    ):
        return _skipped_start(indices, candidate)
    if overlaps:
        return repeat
    # A coordinate that is always 0 is a fault of the launch.
    if gaps and gaps[0] > 1 and all(configuration.extent(each) > 1 for each in strides):
        return _gap(indices, candidate, configuration, gaps[0])
    return None


def _skipped_start(indices: Indices, candidate: Candidate) -> Fault | None:
    """`blockIdx.x + blockDim.x + threadIdx.x` starts past the first elements, even in a lone block."""
    for access in _telling_accesses(candidate):
        others = (each for each in indices.accesses if each.memory == access.memory)
        if indices.are_all_known(access.memory) and all(
            candidate.formula in each.formulas for each in others
        ):
            return Fault(access, 0, (), certain=True)
    return None


def _can_judge(candidate: Candidate, configuration: Configuration) -> bool:
    """Sampled sizes prove nothing about a formula that ties one size to another, or to a constant."""
    if configuration.block_is_fixed:
        return True
    atoms = [each for each in candidate.index.parts if each.op in ("thread", "block", "size")]
    if not (
        candidate.evident and "block" in candidate.index.kinds and len({axis_of(each) for each in atoms}) == 1
    ):
        return False
    # `blockIdx.x * gridDim.x + threadIdx.x` is right for one square matrix, which needs no guard.
    square = is_linear(candidate.index) and "size" not in origin(candidate.index).kinds
    return not square or any(_bounds(candidate, access) for access in candidate.accesses)


def _is_block_size(strides: dict[Term, int], configuration: Configuration) -> bool:
    """Whether the stride between blocks looks like their size rather than a row's length or a halo's."""
    (block, size), (thread, items) = strides.items()
    round_size = size % 32 == 0 or size & size - 1 == 0
    return (
        size >= items
        and axis_of(block) == axis_of(thread)
        and (round_size or size == configuration.extent(thread))
    )


def _bounds(candidate: Candidate, access: Access) -> list[Term]:
    """The uniform limits that guards put on the whole formula."""
    found = filter(None, map(upper_bound, access.guards))
    return [limit for value, limit in found if value == candidate.formula.value]


def _repeat(candidate: Candidate, configuration: Configuration, needed: dict[Term, int]) -> Fault | None:
    counts = [min(configuration.extent(each), count) for each, count in needed.items()]
    if prod(counts) > _MOST_THREADS:
        return None
    coordinates = dict(zip(needed, np.indices(counts).reshape(len(counts), -1), strict=True))
    threads = Threads(configuration, coordinates, arguments=False)
    with_arguments = Threads(configuration, coordinates, arguments=True)
    for access in _telling_accesses(candidate):
        active = np.ones(prod(counts), bool)
        for guard in filter(with_arguments.knows, access.guards):
            active &= with_arguments.values(guard) != 0
        # Both threads pass a guard that is not decided only if they give it the same inputs.
        undecided = [guard for guard in access.guards if not threads.knows(guard)]
        compared = [*undecided, access.index, candidate.index]
        keys = np.stack([np.broadcast_to(threads.values(each), active.shape) for each in compared])
        lanes = np.flatnonzero(active)
        lanes = lanes[np.lexsort(keys[:, lanes])]
        twins = np.flatnonzero((keys[:, lanes[1:]] == keys[:, lanes[:-1]]).all(axis=0))
        if twins.size:
            pair = lanes[twins[0] : twins[0] + 2]
            witness = tuple(
                {each: int(values[lane]) for each, values in coordinates.items()} for lane in pair
            )
            index = Threads(configuration, witness[0], arguments=False).values(_known_part(candidate))
            return Fault(access, int(index), witness, certain=not undecided)
    return None


def _known_part(candidate: Candidate) -> Term:
    index = candidate.index
    return without(index, [each for each in factors(index) if each.op not in (*COORDINATES, "size")])


def _telling_accesses(candidate: Candidate) -> Iterator[Access]:
    """Blocks do not share their shared memory, and overlapping reads are what windows and halos are."""
    for access in sorted(candidate.accesses, key=lambda each: not each.writes):
        private = access.memory.space == "shared" and "block" in candidate.index.kinds
        if not private and (access.writes or candidate.evident):
            yield access


def _gap(indices: Indices, candidate: Candidate, configuration: Configuration, gap: int) -> Fault | None:
    if origin(candidate.index) is not ZERO:
        return None
    for access in candidate.accesses:
        offsets = {each.index for each in indices.accesses if each.memory == access.memory}
        unsure = len(offsets) > 1 or not indices.are_all_known(access.memory)
        if unsure or _may_fill(access.index, candidate, configuration, gap):
            return None
    for access in _telling_accesses(candidate):
        limits = _bounds(candidate, access)
        guards = [each for each in access.guards if not each.coordinates.isdisjoint(candidate.coordinates)]
        known = [configuration.number(each, arguments=True) for each in limits]
        # Without a limit, a gap after a literal stride may be a row's padding.
        dense = len(guards) == len(limits) and (limits or candidate.evident)
        if dense and all(limit is None or gap < limit for limit in known):
            certain = all(configuration.number(each) is not None for each in limits)
            return Fault(access, gap, (), certain)
    return None


def _may_fill(offset: Term, candidate: Candidate, configuration: Configuration, gap: int) -> bool:
    """Whether the rest of an address may reach the element that the formula skips."""
    unit = next((each for each in candidate.coordinates if stride(candidate.index, each) == ONE), None)
    if unit is None or not is_linear(offset):
        return True
    scale = stride(offset, unit)
    rest = minus(offset, times(scale, candidate.index))
    if not rest.coordinates.isdisjoint(candidate.coordinates):
        return True
    if "parameter" in origin(rest).kinds:
        return True
    size = configuration.number(scale)
    for other in (stride(rest, each) for each in rest.coordinates):
        step = configuration.number(other)
        if (size and step and size <= abs(step) <= size * gap) or {*factors(scale)} & {*factors(other)}:
            return True
    return False
