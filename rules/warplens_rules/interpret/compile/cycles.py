"""The variables of a loop that go round by themselves, as the stage and the parity of a pipeline do."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from warplens_rules.interpret.compile.code import Locals, nesting_of
from warplens_rules.model import ir
from warplens_rules.semantics.nesting import Nesting

_PLAIN = (ir.Name, ir.Number, ir.Binary, ir.Assign, ir.Step, ir.Conditional)


class Cycle(NamedTuple):
    """What the `members` hold after a round follows from what they held before it, and from the `givens`."""

    members: list[ir.Declaration]
    givens: list[ir.Declaration]


def _deciders(write: ir.Node, nesting: Nesting, loop: ir.Loop) -> list[ir.Node] | None:
    """The write's whole expression and the conditions around it; None if more decides whether it runs."""
    node, found = write, [write]
    while isinstance(parent := nesting.parent[node], ir.Expr):
        # The other side of a comma decides nothing.
        found = found if getattr(parent, "operator", "") == "," else [parent]
        node = parent
    while (parent := nesting.parent[node]) is not loop:
        if not isinstance(parent, (ir.Block, ir.Evaluate, ir.If)):
            return None
        found += [parent.condition] if isinstance(parent, ir.If) else []
        node = parent
    return found


def cycle_of(loop: ir.Loop, names: Locals, candidates: Collection[str], assigned: Collection[str]) -> Cycle:
    """`assigned` are all the outer names that the loop changes."""
    parts = [node for part in (loop.step, loop.body) if part for node in part.walk()]
    writes = [x for x in parts if isinstance(x, (ir.Assign, ir.Step)) and x.target.text in candidates]
    if not writes or any(isinstance(node, (ir.Continue, ir.Goto)) for node in parts):
        return Cycle([], [])
    nesting, inner, reads = Nesting(loop), nesting_of(loop.body), dict[str, set[str]]()
    for write in writes:
        deciders = _deciders(write, nesting, loop)
        inside = [node for each in deciders or () for node in each.walk()]
        is_plain = deciders is not None and all(
            isinstance(x, _PLAIN) or (isinstance(x, ir.Unary) and x.operator in "!~-") for x in inside
        )
        named = [x for x in inside if isinstance(x, ir.Name)]
        is_plain = is_plain and not any(inner.local(x.identifier, x) for x in named)
        # The empty name stands for whatever else it may hang on.
        reads.setdefault(write.target.text, set()).update((x.text for x in named) if is_plain else [""])
    tested = {x.text for x in loop.condition.walk() if isinstance(x, ir.Name)} if loop.condition else set()
    members = reads.keys() & names.keys() - tested
    while lost := {
        x for x in members if any(y not in members and (not y or y in assigned) for y in reads[x])
    }:
        members -= lost
    givens = {name for member in members for name in reads[member]} - members
    return Cycle(*([names[x] for x in sorted(each) if x in names] for each in (members, givens)))
