"""Infers a buffer's length from the kernel's own guard or count, where no allocation gives one.

A guard `i < n` says that there are threads past `n`, and that what they would index ends there.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.analysis.runner import Outcome
from warplens_rules.checks.evidence import function_of, launch_sentence, node_in_file, related
from warplens_rules.checks.fixing.edits import quoted
from warplens_rules.checks.indexing.formulas import Access, Indices, indices_of
from warplens_rules.checks.rule import Problem
from warplens_rules.checks.tree import called_name, contains, remembered, tree_of
from warplens_rules.judge.facts import OutOfBounds
from warplens_rules.model import ir
from warplens_rules.model.types import is_size_type
from warplens_rules.modes.launch import Launch
from warplens_rules.values import events
from warplens_rules.values.sums import conjuncts, in_units, minus, normal, plus, products, stride, times
from warplens_rules.values.taint import NOT_FROM_SOURCE, SAMPLED
from warplens_rules.values.terms import ONE, ZERO, Term, built_in, constant, negated, term
from warplens_rules.values.value import Value, number

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_ASSERTIONS = ("assert", "CUDA_KERNEL_ASSERT", "__builtin_assume", "__assume")
_FROM_OUTSIDE = frozenset({"parameter", "load", "unknown"})


class _Guard(NamedTuple):
    """`test` is `position < limit`, however `node` spells it."""

    node: ir.Node
    test: Term
    position: Term
    limit: Term


class _Unguarded(NamedTuple):
    access: Access
    guard: _Guard


def past_implied_lengths(
    analysis: Analysis, kernel: ir.Function, outcomes: Sequence[Outcome]
) -> Iterator[Problem]:
    """One for a kernel: the others are mostly the same mistake."""
    instances = {launch.key[1]: launch for launch, _ in reversed(outcomes)}
    for launch in instances.values():
        indices = indices_of(analysis.summary(launch))
        alike = [each for each in outcomes if each.launch.key[1] == launch.key[1]]
        for access, guard in _unguarded(indices):
            site = _site_of(indices, access)
            # The call that reads is what has to move, where the guard stands beside it.
            beside = (x for x in (site.node, *reversed(site.calls)) if x.at.chunk is guard.node.at.chunk)
            node = node_in_file(analysis, site._replace(node=next(beside, site.node)))
            is_guard = _turns_threads_away(guard, alike) and not _is_asserted(analysis, guard.node)
            if node and is_guard and not _has_room(access, alike):
                yield Problem(
                    "warning",
                    analysis.span(node),
                    f"This reads `{access.memory.name}` also where {quoted(analysis, guard.node)} on "
                    f"{analysis.where(guard.node)} finds the index past the end. Unless "
                    "the buffer is padded, that is outside it. Test the index before the read.",
                    related(analysis, guard.node, "the guard"),
                    subjects=(kernel,),
                )
                return
        for outcome in alike:
            for problem in _untested(analysis, indices, outcome, alike):
                yield problem
                return


def _site_of(indices: Indices, access: Access) -> events.Site:
    return next(event.site for event in indices.summary.events if event.site.node is access.node)


def _turns_threads_away(guard: _Guard, outcomes: Sequence[Outcome]) -> bool:
    """A grid that fits its count exactly needs no guard, whether or not the kernel has one."""
    runs = (run for launch, run in outcomes if not launch.guessed_grid and not launch.forced)
    seen = [each for run in runs for each in run.guards.values() if each.site.node is guard.node]
    return not seen or any(each.rejects for each in seen)


def _is_asserted(analysis: Analysis, test: ir.Node) -> bool:
    """An assertion turns no thread away. It says that there is none past the end."""
    function = function_of(analysis, test)
    around = tree_of(function).ancestors(test) if function and test in tree_of(function).parent else ()
    return any(isinstance(each, ir.Call) and called_name(each) in _ASSERTIONS for each in around)


def _has_room(access: Access, outcomes: Sequence[Outcome]) -> bool:
    """Whether the runs knew the buffer's length, and stayed inside it."""
    named = {}
    for launch, run in outcomes:
        pairs = zip(launch.kernel.parameters, launch.arguments, strict=False)
        named = {each.name: value.memory for each, value in pairs}
        buffer = named.get(access.memory.name.partition(".")[0])
        if any(fault.site.node is access.node for fault in run.of(OutOfBounds)):
            return False
        if buffer is not None and buffer.size is None:
            return False
    sizes = [each.size for launch, _ in outcomes for each in launch.buffers if each.space != "constant"]
    return named.get(access.memory.name) is not None or (bool(sizes) and None not in sizes)


# Reads that a guard comes too late for


@remembered
def _unguarded(indices: Indices) -> list[_Unguarded]:
    reads = [
        each
        for each in indices.accesses
        if not each.writes and each.memory.size is None and each.memory.space == "global"
        if "thread" in each.index.kinds and _is_free_to_stray(each)
    ]
    guards = list(_guards(indices)) if reads else []
    found = [each for read in reads if guards for each in _late_guards(read, guards, indices)]
    return found + [each for read in reads for each in _staged_whole(read, indices)]


def _late_guards(read: Access, guards: list[_Guard], indices: Indices) -> Iterator[_Unguarded]:
    """Unrolled code loads in one loop and stores in the next, so loops nested alike count as one."""
    if any(_threads(read.index) <= each.coordinates for each in read.guards):
        return
    rounds, accesses, tests = _rounds(read), [], dict[Term, Term]()
    for access in indices.accesses:
        own = _rounds(access)
        names = dict(zip(own, rounds, strict=True)) if len(own) == len(rounds) and own != rounds else {}
        renamed = {each: _renamed(each, names) for each in (access.index, *access.guards)}
        accesses.append(
            replace(access, index=renamed[access.index], guards=tuple(renamed[x] for x in access.guards))
        )
        tests |= renamed
    for guard in guards:
        test = tests.get(guard.test, guard.test)
        if (sides := _as_less(test)) and _comes_late(
            guard, _Guard(guard.node, test, *sides), read, accesses, indices
        ):
            yield _Unguarded(read, guard)


def _rounds(access: Access) -> list[Term]:
    coordinates = access.index.coordinates.union(*(each.coordinates for each in access.guards))
    return sorted((each for each in coordinates if each.op == "round"), key=lambda each: each.serial)


def _renamed(old: Term, names: dict[Term, Term]) -> Term:
    if old in names or old.coordinates.isdisjoint(names):
        return names.get(old, old)
    if old.op != "sum":
        return term(old.op, old.type, *(_renamed(each, names) for each in old.operands), label=old.label)
    parts = (
        reduce(times, (_renamed(x, names) for x in each), constant(n)) for each, n in products(old).items()
    )
    return reduce(plus, parts)


def _is_free_to_stray(access: Access) -> bool:
    """Whether no test on its way is about a multiple, or about what another thread has loaded."""
    return not any(each.op == "unknown" or ("%" in each.kinds and each.is_uniform) for each in access.guards)


def _threads(value: Term) -> set[Term]:
    return {each for each in value.coordinates if each.op == "thread"}


def _is_count(limit: Term) -> bool:
    """`n - 1` bounds the inner elements, and a block's size or a literal bounds a part of the work."""
    is_shared = limit.kinds.isdisjoint(("thread", "round", "size", "/", "%"))
    return is_shared and () not in products(limit) and not limit.kinds.isdisjoint(_FROM_OUTSIDE)


def _as_less(test: Term) -> tuple[Term, Term] | None:
    if test.op not in ("<", "<="):
        return None
    return test.operands[0], plus(test.operands[1], ONE if test.op == "<=" else ZERO)


def _guards(indices: Indices) -> Iterator[_Guard]:
    for node, name, _, result, _ in indices.summary.operations:
        for test in (result, negated(result)) if result and name in ("<", "<=", ">", ">=") else ():
            sides = _as_less(normal(test))
            if sides and _threads(sides[0]) and _is_count(sides[1]):
                yield _Guard(node, normal(test), *sides)


def _follows(index: Term, position: Term, count: Term) -> bool:
    """Whether `index` is past the end of a dense array when `position` is past `count`."""
    for thread in _threads(position):
        step, scaled = stride(position, thread), stride(index, thread)
        scale = in_units(scaled, step.number) if (step.number or 0) > 0 and step.number else None
        if scale is None or scale is ZERO or not scale.is_uniform or min(products(scale).values()) < 0:
            continue
        rest = minus(index, times(scale, position))
        if rest.coordinates.isdisjoint(position.coordinates):
            # Rows of another length than the count may be padded.
            whole = {factor for product in products(count) for factor in product}
            rows = (each for each in products(rest) if any(factor.coordinates for factor in each))
            return scale.number is None or all(whole <= {*each} for each in rows)
    return False


def _comes_late(
    written: _Guard, guard: _Guard, read: Access, accesses: list[Access], indices: Indices
) -> bool:
    """`guard` and `accesses` are in the rounds of the read."""
    threads = _threads(guard.position)
    if any(threads & each.coordinates for each in read.guards):
        return False
    if not _follows(read.index, guard.position, guard.limit):
        return False
    needed = {*read.guards, guard.test}
    stores = [x for x in accesses if x.writes and x.memory.space != "shared"]
    for store in stores:
        # What all threads store shows that the guard is about some of the elements only.
        if guard.test not in store.guards and threads & store.index.coordinates:
            return False
    guarded = [each for each in accesses if needed.issubset(each.guards)]
    if any(each.memory is read.memory and each.index is read.index for each in guarded):
        return True
    uses = list(_uses(indices, read.memory.name, written.test))
    return all(uses) and (bool(uses) or any(each in guarded for each in stores))


def _uses(indices: Indices, memory: str, test: Term) -> Iterator[bool]:
    """For each place where a value from the memory leaves the thread, whether the test has held."""
    for event in indices.summary.events:
        if isinstance(event, events.Access):
            is_guarded = test in map(normal, conjuncts(event.guard))
            for used in _terms_in(event.value):
                yield from _loads_in(used, memory, test, is_guarded, set())
            if event.kind != "read":
                yield from _loads_in(event.guard, memory, test, is_guarded, set())
    for call in indices.warp_calls:
        for used in call.operands:
            yield from _loads_in(used, memory, test, False, set())


def _terms_in(value: Value | None) -> list[Term]:
    parts = value.data.values() if value and isinstance(value.data, dict) else [value]
    return [each.term for each in parts if each and each.term]


def _loads_in(
    value: Term, memory: str, test: Term, held: bool, seen: set[tuple[Term, bool]]
) -> Iterator[bool]:
    if "load" not in value.kinds or (value, held) in seen:
        return
    seen.add((value, held))
    if value.op == "load" and value.label == memory:
        yield held
    sides = [held] * len(value.operands)
    if value.op == "?":
        condition = value.operands[0]
        holds = [held or test in map(normal, conjuncts(each)) for each in (condition, negated(condition))]
        sides = [any(holds), *holds]
    for operand, is_held in zip(value.operands, sides, strict=True):
        yield from _loads_in(operand, memory, test, is_held, seen)


def _staged_whole(read: Access, indices: Indices) -> Iterator[_Unguarded]:
    """`tile[i] = a[base + i]` for every `i`, though `tile[j]` is read only while `base + j < n`."""
    shared = [each for each in indices.accesses if each.memory.space == "shared"]
    store = next((each for each in shared if each.writes and contains(each.node, read.node)), None)
    base = minus(read.index, store.index) if store and store.guards == read.guards else ZERO
    if store is None or _threads(base) or not base.coordinates:
        return
    uses = [each for each in shared if each.memory is store.memory and not each.writes]
    uses = [each for each in uses if each.index.coordinates]
    tests = [next(_tile_guards(read, base, use), None) for use in uses]
    if tests and all(tests) and tests[0]:
        test, index, count = tests[0]
        nodes = (node for node, value in indices.values.items() if value is test)
        yield from (_Unguarded(read, _Guard(node, test, index, count)) for node in nodes)


def _tile_guards(read: Access, base: Term, use: Access) -> Iterator[tuple[Term, Term, Term]]:
    """Those that bound the place that the used element came from, by a count that the read ignores."""
    index = plus(base, use.index)
    own = [each for each in read.guards if each not in use.guards or _threads(each)]
    for test in use.guards:
        if test in read.guards or (sides := _as_less(test)) is None:
            continue
        for limit in sides[1].operands if sides[1].op == "min" else sides[1:]:
            count = minus(index, minus(sides[0], limit))
            inputs = {each for each in count.parts if each.op in _FROM_OUTSIDE}
            if count.is_uniform and _is_count(count) and all(inputs.isdisjoint(x.parts) for x in own):
                yield test, index, count


# Counts that are never tested


def _untested(
    analysis: Analysis, indices: Indices, outcome: Outcome, alike: Sequence[Outcome]
) -> Iterator[Problem]:
    launch = outcome.launch
    if launch.guessed_grid or launch.guessed_block or launch.forced or None in indices.summary.escaped:
        return
    for parameter, count, axis, size in _rounded_up(launch):
        if _is_tested(parameter, indices, is_literal=not count.taint & SAMPLED):
            continue
        thread, block = built_in("threadIdx", axis), built_in("blockIdx", axis)
        positions = [
            plus(times(block, each), thread) for each in (built_in("blockDim", axis), constant(size))
        ]
        for access in (each for each in indices.accesses if each.memory.space == "global"):
            symbol = next(
                (x for x in access.index.parts if x.op == "parameter" and x.label == parameter), ONE
            )
            is_free = _is_free_to_stray(access) and all(each.is_uniform for each in access.guards)
            if not is_free or not any(_follows(access.index, each, symbol) for each in positions):
                continue
            node = node_in_file(analysis, _site_of(indices, access))
            if node and access.memory.size is None and not _has_room(access, alike):
                yield Problem(
                    "warning",
                    analysis.span(node),
                    f"The grid is rounded up from `{parameter}`, which the kernel never tests, so the last "
                    f"threads go past the end in {quoted(analysis, access.node)}. "
                    f"{launch_sentence(analysis, launch, count.taint)} "
                    f"Leave out the threads past `{parameter}`.",
                    related(analysis, launch.site and launch.site.node, "launched here"),
                    subjects=(launch.kernel,),
                )


def _rounded_up(launch: Launch) -> Iterator[tuple[str, Value, str, int]]:
    """The arguments that end inside the last block along an axis, with the size of a block along it."""
    for parameter, count in zip(launch.kernel.parameters, launch.arguments, strict=False):
        value = number(count) if is_size_type(count.type) else None
        for axis, blocks, threads in zip("xyz", launch.grid, launch.block, strict=True) if value else ():
            end, size = blocks.data * threads.data, threads.data
            inputs = count.taint & NOT_FROM_SOURCE
            if inputs == blocks.taint & NOT_FROM_SOURCE and blocks.data > 1 and end - size < value < end:
                yield parameter.name, count, axis, size


def _is_tested(parameter: str, indices: Indices, *, is_literal: bool) -> bool:
    """A literal may be near the grid's size by chance, so any use of it counts."""
    for _, name, operands, _, _ in indices.summary.operations:
        is_named = any(x.op == "parameter" and x.label == parameter for each in operands for x in each.parts)
        if is_named and (is_literal or name not in ("+", "-", "*", "/")):
            return True
    return False
