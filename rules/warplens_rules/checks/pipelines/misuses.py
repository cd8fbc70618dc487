"""The misuses that the rules of this family share out between them."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.checks.concurrency.ordering import order_witnesses
from warplens_rules.checks.evidence import Witness, function_of, node_in_file, related
from warplens_rules.checks.finding import Fix, Severity
from warplens_rules.checks.rule import Problem
from warplens_rules.checks.tree import Tree, tree_of
from warplens_rules.judge.facts import Misuse
from warplens_rules.model import ir
from warplens_rules.values.taint import SAMPLED

# These hang on the size of the block, which nobody may have meant if it was guessed.
_NEED_THE_BLOCK = ("arrivals", "bytes", "absent-lanes", "disagreement", "unset-barrier")
# Where sampled sizes decide these, the code merely assumes other sizes.
_ASSUMED = ("alignment", "size", "stride", "map-contents", "absent-lanes")


def misuses(analysis: Analysis, kinds: Container[str]) -> Iterator[Witness[Misuse]]:
    """The first of each kind in each kernel: the others are mostly the same mistake."""
    seen = set()
    for witness in order_witnesses(analysis, Misuse):
        fault, launch = witness.fault, witness.launch
        is_guessed = launch.guessed_block and fault.kind in _NEED_THE_BLOCK
        if fault.kind not in kinds or not witness.is_usual or is_guessed:
            continue
        if fault.taint & SAMPLED and fault.kind in _ASSUMED:
            continue
        if (key := (launch.kernel.name, fault.kind)) not in seen and node_in_file(analysis, fault.site):
            seen.add(key)
            yield witness


def problem(
    witness: Witness[Misuse],
    advice: str,
    role: str,
    fixes: tuple[Fix, ...] = (),
    severity: Severity | None = None,
) -> Iterator[Problem]:
    """`role` says what the breach's cause is."""
    breach, kernel = witness.fault.breach, witness.launch.kernel
    more = related(witness.analysis, breach.cause, role)
    for found in witness.problem(advice, more=more, fixes=fixes, severity=severity):
        own = [(kernel.name, breach.memory.name)] if breach.memory else []
        yield replace(found, subjects=(*own, *found.subjects[1:]))


def statement_of(analysis: Analysis, node: ir.Node | None) -> tuple[Tree, ir.Statement] | None:
    """The statement of the analysed file that is or holds the node."""
    function = function_of(analysis, node) if node else None
    if node is None or function is None:
        return None
    tree = tree_of(function)
    found = node if isinstance(node, ir.Statement) else tree.enclosing(node, ir.Statement)
    return (tree, found) if found else None
