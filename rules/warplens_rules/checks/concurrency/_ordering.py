"""Which races are real for admitted inputs, and where a barrier would order one."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import TYPE_CHECKING

from warplens_rules.checks._edits import fixes, insert_after, insert_before
from warplens_rules.checks._evidence import Witness, function_of, witnesses
from warplens_rules.checks._finding import Fix
from warplens_rules.checks._tree import tree_of
from warplens_rules.evaluate._facts import OutOfBounds, Party, Race
from warplens_rules.evaluate._flow import Site
from warplens_rules.evaluate._launch import taint_of
from warplens_rules.evaluate._spin_waits import polls
from warplens_rules.evaluate._taint import BLOCK, POSITION, SAMPLED
from warplens_rules.model import _ir as ir

if TYPE_CHECKING:
    from warplens_rules.evaluate._analysis import Analysis

# With more sampled values in an address, two of them are likely a size and its stride.
_MOST_INDEPENDENT_INPUTS = 2
_STRIDE = re.compile("stride|pitch", re.IGNORECASE)


def real_races(analysis: Analysis) -> list[Witness[Race]]:
    return [witness for witness in witnesses(analysis, Race) if _is_real(witness)]


def _is_real(witness: Witness[Race]) -> bool:
    race, launch = witness.fault, witness.launch
    guessed = (taint_of(launch.block) * launch.guessed_block) | (taint_of(launch.grid) * launch.guessed_grid)
    inputs = launch.inputs_of(race.taint & SAMPLED & ~guessed)
    if launch.sample == "huge" or (launch.sample == "odd" and (inputs or race.taint & POSITION)):
        return False
    if any(_waits_for_flag(witness.analysis, party) for party in (race.first, race.second)):
        return False
    if race.hand_off and not guessed:
        return True
    if race.memory.space == "shared":
        # Rows of a sampled length that run into each other only show that the sample is too long.
        if not inputs:
            return True
        if launch.guessed_block:
            return _samples_fit(witness)
        return not (race.first.site == race.second.site and race.first.kind == "write")
    if guessed:
        axes = bin(race.taint & POSITION).count("1")
        return (
            not inputs
            and axes <= 2
            and (
                race.level != "grid"
                or not race.taint & POSITION
                or (bool(race.taint & BLOCK) and race.first.site != race.second.site)
            )
        )
    # A stride that got the same sample as another input makes rows overlap that no caller would let overlap.
    strided = len(inputs) > 1 and any(_STRIDE.search(item.name) for item in inputs)
    if strided and race.first.site == race.second.site:
        return False
    return len(inputs) <= _MOST_INDEPENDENT_INPUTS and all(item.value >= 1024 for item in inputs)


def _waits_for_flag(analysis: Analysis, party: Party) -> bool:
    """A `volatile` load that a loop repeats is meant to meet another thread's store."""
    function = function_of(analysis, party.site.node)
    if function is None or party.kind != "read" or not is_volatile(analysis, party.site):
        return False
    loop = tree_of(function).enclosing(party.site.node, ir.Loop)
    return loop is not None and polls(loop)


def _samples_fit(witness: Witness[Race]) -> bool:
    """Whether the sampled values pick no more than a stage or a round: all stays inside, and apart."""
    memory, run = witness.fault.memory, witness.run
    clashes = [
        each
        for each in run.of(Race)
        if "read" not in (each.first.kind, each.second.kind)
        # The regions of dynamic shared memory may start at sampled offsets.
        and (each.first.site == each.second.site or memory.size is None)
    ]
    misfits: list[OutOfBounds | Race] = [*run.of(OutOfBounds), *clashes]
    return all(each.memory is not memory for each in misfits)


def is_volatile(analysis: Analysis, site: Site) -> bool:
    """Whether the access goes through a name that is declared, or a cast that is written, `volatile`."""
    function = function_of(analysis, site.node)
    if function is None or "volatile" not in function.at.chunk.identifiers:
        return False
    place = getattr(site.node, "target", site.node)
    while isinstance(place, (ir.Index, ir.Member, ir.Unary)):
        place = place.operand if isinstance(place, ir.Unary) else place.base
    written = getattr(tree_of(function).variable(place) or place, "type", None)
    return isinstance(written, ir.Node) and any(getattr(each, "volatile", False) for each in written.walk())


def leans_on_lockstep(analysis: Analysis, race: Race) -> bool:
    """An exchange between lanes of a warp, which worked while warps ran in step."""
    exchange = "read" in (race.first.kind, race.second.kind) or race.first.site != race.second.site
    if race.level != "warp" or not exchange:
        return False
    return race.memory.space == "shared" or is_volatile(analysis, race.first.site)


def barrier_fix(analysis: Analysis, witness: Witness[Race], call: str) -> tuple[Fix, ...]:
    """Puts `call` between the two accesses, in the innermost block that all threads run together."""
    race = witness.fault
    chains = [(*party.site.calls, party.site.node) for party in (race.first, race.second)]
    depth = next(
        (i for i, (a, b) in enumerate(zip(*chains, strict=False)) if a is not b), min(map(len, chains)) - 1
    )
    for level in range(depth, -1, -1):
        function = function_of(analysis, chains[1][level])
        outer = [(function_of(analysis, call_), call_) for call_ in chains[1][:level]]
        if function is None or any(f is None or _divergent(witness, f, node) for f, node in outer):
            continue
        tree = tree_of(function)
        first, second = ([node, *tree.ancestors(node)] for node in (chains[0][level], chains[1][level]))
        for inner, block in pairwise(second):
            if not isinstance(block, ir.Block) or block not in first or _divergent(witness, function, block):
                continue
            assert isinstance(inner, ir.Statement)
            if inner not in first:
                return fixes(f"Add `{call}`", insert_before(analysis, function, inner, f"{call};"), safe=True)
            # Within a statement reads come first, so a write before a read is from an earlier round.
            again = (
                race.first.kind != "read"
                and race.second.kind == "read"
                and isinstance(tree.parent[block], ir.Loop)
            )
            return (
                fixes(f"Add `{call}`", insert_after(analysis, function, inner, f"{call};"), safe=True)
                if again
                else ()
            )
    return ()


def _divergent(witness: Witness[Race], function: ir.Function, node: ir.Node) -> bool:
    """Whether some threads may get to `node` less often than others."""
    tree, parted = tree_of(function), witness.run.divergent
    for outer in tree.ancestors(node):
        jumps = (
            (n for n in outer.walk() if isinstance(n, ir.Break | ir.Continue))
            if isinstance(outer, ir.Loop)
            else ()
        )
        if outer in parted or any(above in parted for jump in jumps for above in tree.ancestors(jump)):
            return True
    leaves = function is not witness.launch.kernel
    return leaves and any(
        r.at.start < node.at.start and set(tree.ancestors(r)) & parted for r in tree.all(ir.Return)
    )
