"""Finds the place between two accesses that all threads reach equally often, and puts a barrier there."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.partings import Partings
from warplens_rules.checks.evidence import Witness, function_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import Edits, fixes, insert_after, insert_before
from warplens_rules.checks.tree import Tree, called_name, contains, tree_of
from warplens_rules.judge.facts import Race
from warplens_rules.model import ir

BLOCK_BARRIER, WARP_BARRIER = "__syncthreads", "__syncwarp"


class Remedy(NamedTuple):
    advice: str
    fixes: tuple[Fix, ...] = ()


class Meeting(NamedTuple):
    """The two accesses, or the calls that lead to them, in a function that holds both."""

    tree: Tree
    first: ir.Node
    second: ir.Node


class _Gap(NamedTuple):
    """The statements that hold the two accesses. One statement holds both if they are rounds apart."""

    tree: Tree
    first: ir.Statement
    second: ir.Statement


def meetings(analysis: Analysis, race: Race) -> Iterator[Meeting]:
    """From the innermost function outwards."""
    first, second = ((*party.site.calls, party.site.node) for party in (race.first, race.second))
    common = next((i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a is not b), None)
    for depth in range(min(len(first), len(second)) - 1 if common is None else common, -1, -1):
        function = function_of(analysis, second[depth])
        if function is not None and {first[depth], second[depth]} <= tree_of(function).parent.keys():
            yield Meeting(tree_of(function), first[depth], second[depth])


def barrier_remedy(witness: Witness[Race], barrier: str) -> Remedy:
    analysis, race, call = witness.analysis, witness.fault, f"`{barrier}()`"
    meeting = next(meetings(analysis, race), None)
    partings = Partings(analysis, within_warps=barrier == WARP_BARRIER)
    levels = ("warp",) if barrier == WARP_BARRIER else ("warp", "block")
    beside = [x for x in witness.run.of(Race) if x.interval is race.interval and x.level in levels]
    if whole := next(filter(None, (_exchanging(witness, each) for each in (race, *beside))), None):
        tree, statement = whole
        advice = (
            f"Split each statement that reads what other threads write, as on {analysis.where(statement)}: "
            f"read into a variable, call {call}, write, and call it again."
        )
        if parting := next(partings.before(tree, statement), None):
            advice += f" All threads must make both calls, but they part on {analysis.where(parting)}."
        return Remedy(advice)
    if gap := _gap(analysis, partings, race):
        others = filter(None, (_gap(analysis, partings, each) for each in beside))
        place, edits = _barriers(witness, gap, others, barrier)
        return Remedy(f"Put {call} {place}.", fixes(f"Add {call}", *edits, safe=False))
    around = partings.before(meeting.tree, meeting.second) if meeting else ()
    parting = next((each for each in around if meeting and contains(each, meeting.first)), None)
    if parting is None:
        return Remedy(f"Put {call} between them, at a place that all threads reach each time that it runs.")
    return Remedy(
        f"The threads part on {analysis.where(parting)}, so a barrier inside may hang. "
        + (
            "Give all threads the same number of rounds, with each access under a guard of its own. "
            f"Then put {call} between the two and at the end of each round."
            if isinstance(parting, ir.Loop)
            else f"Give each access a branch of its own, and put {call} between the two branches."
        )
    )


def _exchanging(witness: Witness[Race], race: Race) -> tuple[Tree, ir.Statement] | None:
    """The statement of the race's read, if one thread reads in it what another writes in it."""
    read, other = (race.first, race.second) if race.first.kind == "read" else (race.second, race.first)
    function = function_of(witness.analysis, read.site.node)
    statement = tree_of(function).enclosing(read.site.node, ir.Evaluate) if function else None
    if function is None or statement is None or read.kind != "read":
        return None
    inside = set(statement.walk())
    patterns = [x for x in witness.run.patterns.values() if x.memory is race.memory and x.site.node in inside]
    writers = {offset: lane for each in patterns if each.writes for lane, offset in each.offsets.items()}
    reads = (item for each in patterns if not each.writes for item in each.offsets.items())
    exchanges = any(writers.get(offset, lane) != lane for lane, offset in reads)
    is_race = read is race.first and other.site.node in inside
    return (tree_of(function), statement) if exchanges or is_race else None


def _gap(analysis: Analysis, partings: Partings, race: Race) -> _Gap | None:
    apart: bool | None = None
    for tree, first, second in meetings(analysis, race):
        if apart is None:
            # Only in an earlier round can the first access have come before this one.
            apart = not _precedes(first, second)
        below = {outer: inner for inner, outer in pairwise((first, *tree.ancestors(first)))}
        for inner, outer in pairwise((second, *tree.ancestors(second))):
            earlier = below.get(outer)
            if not isinstance(earlier, ir.Statement) or not isinstance(inner, ir.Statement):
                continue
            if isinstance(outer, ir.Block) and earlier is not inner and partings.all_reach(tree, inner):
                return _Gap(tree, earlier, inner)
            if _is_round(tree, inner):
                fits = apart and earlier is inner and partings.all_reach(tree, inner)
                return _Gap(tree, inner, inner) if fits else None
    return None


def _is_round(tree: Tree, statement: ir.Statement) -> bool:
    """Whether it is a loop's body, or stands right in it."""
    outer = tree.parent[statement]
    body = outer if isinstance(outer, ir.Block) else statement
    return getattr(tree.parent[body], "body", None) is body


def _precedes(one: ir.Node, other: ir.Node) -> bool:
    return one.at.end <= other.at.start


def _barriers(
    witness: Witness[Race], gap: _Gap, others: Iterator[_Gap], barrier: str
) -> tuple[str, list[Edits]]:
    """The fewest barriers for all races in this stretch of the gap's block, and where they go in words."""
    analysis, tree, line = witness.analysis, gap.tree, f"{barrier}();"
    block = tree.parent[gap.second]
    last = block.statements[-1] if isinstance(block, ir.Block) else gap.second
    if gap.first is gap.second:
        return "at the end of each round", [insert_after(analysis, tree.function, gap.second, line)]
    is_backward = _precedes(gap.second, gap.first)
    if is_backward and _is_round(tree, gap.second):
        return "at the end of each round", [insert_after(analysis, tree.function, last, line)]
    places: list[ir.Statement] = []
    alike = (each for each in others if each.tree.parent[each.second] is block)
    for _, first, second in sorted((gap, *alike), key=lambda each: each.second.at.start):
        is_ordered = places and (_precedes(first, places[-1]) or _precedes(second, first))
        if first is not second and not is_ordered and (is_backward or _precedes(first, second)):
            places.append(second)
    where = "between them"
    if isinstance(place := places[0], ir.If | ir.Loop):
        where += f", before the {'branch' if isinstance(place, ir.If) else 'loop'} on {analysis.where(place)}"
    edits = [insert_before(analysis, tree.function, place, line) for place in places]
    calls = (each for each in block.walk() if isinstance(each, ir.Call))
    has_barrier = any(each in witness.run.barriers or called_name(each) == barrier for each in calls)
    if _is_round(tree, gap.second) and not has_barrier:
        where += ", and another at the end of each round"
        edits.append(insert_after(analysis, tree.function, last, line))
    return where, edits
