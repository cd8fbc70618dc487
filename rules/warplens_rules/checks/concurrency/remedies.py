"""What ends a race. A barrier is the last resort, as it silences many a race whose result stays wrong."""

from __future__ import annotations

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.barrier_places import (
    BLOCK_BARRIER,
    Remedy,
    barrier_remedy,
)
from warplens_rules.checks.concurrency.ordering import is_lost_update, widest_level
from warplens_rules.checks.concurrency.partings import Partings, calls_of
from warplens_rules.checks.evidence import Witness, function_of
from warplens_rules.checks.finding import Fix
from warplens_rules.checks.fixing.edits import fixes, insert_after, replace, source_text
from warplens_rules.checks.tree import contains, tree_of, typer_of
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
    if race.overwrites and barrier == BLOCK_BARRIER:
        return Remedy(
            f"The write replaces what {analysis.where(race.overwrites)} stored before anything has read it, "
            "so a barrier would only hide the fault. Write to a stage that has been used up."
        )
    if wait := witness.run.copies.get(race.first.site):
        return _after_wait(witness, wait.node)
    return barrier_remedy(witness, barrier)


def _after_wait(witness: Witness[Race], node: ir.Node) -> Remedy:
    analysis, where, site = witness.analysis, witness.analysis.where(node), witness.fault.second.site
    function, edits = function_of(analysis, node), None
    tree = tree_of(function) if function else None
    wait = node if isinstance(node, ir.Statement) else tree and tree.enclosing(node, ir.Statement)
    uses = [each for each in (*site.calls, site.node) if function_of(analysis, each) is function]
    if tree and wait and any(contains(tree.parent[wait], x) and wait.at.end <= x.at.start for x in uses):
        fits = Partings(analysis, within_warps=False).all_reach(tree, wait)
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
