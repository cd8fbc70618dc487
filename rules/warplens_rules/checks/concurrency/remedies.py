"""What ends a race. A barrier is the last resort, as it silences many a race whose result stays wrong."""

from __future__ import annotations

import re

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.barrier_places import (
    BLOCK_BARRIER,
    Remedy,
    barrier_remedy,
    meetings,
)
from warplens_rules.checks.concurrency.ordering import is_lost_update, widest_level
from warplens_rules.checks.concurrency.partings import Partings, calls_of
from warplens_rules.checks.evidence import Witness, function_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_after, replace, source_text
from warplens_rules.checks.tree import Tree, called_name, contains, tree_of, typer_of
from warplens_rules.judge.facts import Race
from warplens_rules.model import ir
from warplens_rules.model.types import (
    DOUBLE,
    FLOAT,
    INT,
    UNSIGNED,
    UNSIGNED_LONG_LONG,
    FloatType,
    IntType,
)
from warplens_rules.semantics.typer import Typer

_ATOMIC_TYPES = (INT, UNSIGNED, UNSIGNED_LONG_LONG, FLOAT, DOUBLE)
_FIRST_WITH_DOUBLE_ATOMICS = 60
_STARTS_A_COPY = re.compile(r"\bcp\.async\.c[ag]\b|memcpy_async\b")
_WAITS_FOR_COPIES = re.compile(r"\bcp\.async\.wait_|\b__pipeline_wait_prior\b")


def remedy(witness: Witness[Race], barrier: str) -> Remedy:
    analysis, race = witness.analysis, witness.fault
    if is_lost_update(race):
        return Remedy("Updates get lost: use an atomic, or reduce first.", _atomic(witness))
    if race.writes_back or (race.condition and race.first.site == race.second.site):
        return Remedy("Several threads read it and write it back: use an atomic, or let one thread do it.")
    if race.hand_off:
        return Remedy(
            f"The atomic on {analysis.where(race.hand_off)} tells other blocks that this one is done, "
            "while its other warps may still be writing. Put `__syncthreads()` before it, outside the branch "
            "that picks its thread."
        )
    if race.first.site == race.second.site and race.first.kind == race.second.kind:
        return Remedy("Let one thread write, or give each its own element.")
    if race.level == "grid" and race.memory.space == "shared":
        return Remedy("Only the cluster's `sync()` orders its blocks: call it between the two.")
    if widest_level(witness) == "grid":
        if race.condition and race.first.kind == race.second.kind == "write":
            return Remedy("No barrier orders blocks: give it its first value before the launch.")
        also = "" if race.level == "grid" else "Threads of different blocks can meet there too. "
        change = (
            "make the plain access before or after the launch"
            if "atomic" in (race.first.kind, race.second.kind)
            else "write to a second buffer, or move one access to a second kernel"
        )
        return Remedy(f"{also}No barrier orders blocks: {change}.")
    if race.overwrites:
        return Remedy(
            f"The write replaces what {analysis.where(race.overwrites)} stored before anything has read it, "
            "so a barrier would only hide the fault. Write to a stage that has been used up."
        )
    if _STARTS_A_COPY.search(race.first.site.node.text):
        return _after_copy(witness)
    return barrier_remedy(witness, barrier)


def _after_copy(witness: Witness[Race]) -> Remedy:
    analysis = witness.analysis
    if meeting := next(meetings(analysis, witness.fault), None):
        tree, _, use = meeting
        earlier = [
            each for each in (*tree.all(ir.Evaluate), *tree.all(ir.Asm)) if each.at.end <= use.at.start
        ]
        waits = [each for each in earlier if _waits(analysis, each)]
        if wait := max(waits, key=lambda each: each.at.start, default=None):
            return _after_wait(witness, tree, wait, use)
    return Remedy(
        "A barrier does not wait for an asynchronous copy. Wait for it, then call `__syncthreads()`."
    )


def _waits(analysis: Analysis, statement: ir.Statement) -> bool:
    calls = (each for each in statement.walk() if isinstance(each, ir.Call))
    helpers = (each for call in calls for each in analysis.program.declarations(called_name(call), True))
    return any(_WAITS_FOR_COPIES.search(each.text) for each in (statement, *helpers))


def _after_wait(witness: Witness[Race], tree: Tree, wait: ir.Statement, use: ir.Node) -> Remedy:
    analysis, where = witness.analysis, witness.analysis.where(wait)
    between = (each for each in tree.all(ir.Call) if wait.at.end <= each.at.start < use.at.start)
    if any(each in witness.run.barriers for each in between):
        return Remedy(
            f"The wait on {where} leaves this copy in flight, and no barrier waits for one. "
            "Keep the stages that are copied and read apart, or let fewer copies stay pending."
        )
    fits = contains(tree.parent[wait], use) and Partings(analysis, within_warps=False).all_reach(tree, wait)
    edits = insert_after(analysis, tree.function, wait, f"{BLOCK_BARRIER}();") if fits else None
    return Remedy(
        f"A thread waits only for its own copies: all must call `__syncthreads()` after the wait on {where}.",
        fixes("Add `__syncthreads()` after the wait", edits, safe=False),
    )


def _atomic(witness: Witness[Race]) -> tuple[Fix, ...]:
    analysis, race = witness.analysis, witness.fault
    node = race.second.site.node
    function = function_of(analysis, node)
    if function is None or not isinstance(node, ir.Step | ir.Assign):
        return ()
    typer, target = typer_of(analysis, function), node.target
    if (
        race.type not in _ATOMIC_TYPES
        or (race.type is DOUBLE and analysis.architecture.number < _FIRST_WITH_DOUBLE_ATOMICS)
        or not isinstance(tree_of(function).parent[node], ir.Evaluate)
        or not _may_hold_an_atomic(analysis, function, race)
        or race.second.volatile
        or _may_be_a_bit_field(typer, target)
    ):
        return ()
    through = isinstance(target, ir.Unary) and target.operator == "*"
    place = source_text(analysis, getattr(target, "operand", target) if through else target)
    amount = str(node.by) if isinstance(node, ir.Step) else _amount(analysis, typer, node, race)
    if amount is None or place is None:
        return ()
    call = f"atomicAdd({'&' * (not through)}{place}, {amount})"
    return fixes("Use `atomicAdd`", replace(analysis, node, call), safe=False)


def _may_hold_an_atomic(analysis: Analysis, function: ir.Function, race: Race) -> bool:
    """The host has none, another instantiation may have none, and another caller may pass a local."""
    launches = (launch for launch, _ in analysis.all_outcomes if launch.kernel is function)
    return (
        not function.runs_on_host
        and all(call in race.second.site.calls for _, call in calls_of(analysis, function))
        and len({launch.key[1] for launch in launches}) <= 1
    )


def _may_be_a_bit_field(typer: Typer, target: ir.Expr) -> bool:
    if not isinstance(target, ir.Member):
        return False
    fields = typer.meanings(target)
    return any(getattr(each, "bits", None) for each in fields) or not (
        fields or isinstance(typer.of(target), IntType | FloatType)
    )


def _amount(analysis: Analysis, typer: Typer, update: ir.Assign, race: Race) -> str | None:
    text, type_ = source_text(analysis, update.value), typer.of(update.value)
    rounds = isinstance(race.type, IntType) and isinstance(type_, FloatType)
    if text is None or update.operator not in ("+", "-") or rounds:
        return None
    if update.operator == "+":
        return text
    if type_ is race.type or isinstance(type_, FloatType):
        return f"-({text})"
    # An unsigned amount has to be converted before it is negated.
    return f"-({race.type.name})({text})" if typer.of(update.target) is race.type else None
