"""The tests that the sampled inputs have met on the host's way, as terms."""

from __future__ import annotations

import re
from dataclasses import dataclass

from warplens_rules.interpret.flow import Flow
from warplens_rules.model import ir
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.taint import SAMPLED
from warplens_rules.values.terms import OPPOSITES, ZERO, Term, negated, term
from warplens_rules.values.value import Value

_MOST_CONDITIONS = 96
_ENDS = re.compile(r"\b(?:throw|_?exit|abort|terminate|\w*(?:assert|ASSERT|ERROR|ABORT|CHECK)\w*)\b")
_LEAVES = re.compile(r"\b(?:return|goto)\b")


@dataclass(eq=False)
class Condition:
    """`holds` is true for the sampled inputs. The launch needs it while the calls of `scope` are running."""

    holds: Term
    taint: int
    scope: tuple[ir.Node, ...] | None = None


class Conditions:
    def __init__(self, m: Flow, trace: Trace) -> None:
        self._m, self._trace = m, trace
        self._met: dict[Term, Condition] = {}
        # Those that no branch has used yet.
        self._pending: list[Condition] = []

    def note(self, test: Value) -> None:
        formula = test.term
        if formula is None or test.data.__class__ is not int:
            return
        formula = formula if formula.op in OPPOSITES else term("!=", None, formula, ZERO)
        holds = formula if test.data else negated(formula)
        if holds not in self._met and len(self._met) < _MOST_CONDITIONS:
            self._met[holds] = Condition(holds, test.taint & SAMPLED)
            self._trace.conditions.append(holds)
        if holds in self._met:
            self._pending.append(self._met[holds])

    def enter(self, condition: Value, node: ir.Node, holds: bool) -> list[Condition]:
        """A branch is taken. Gives the conditions that are needed only inside it."""
        deciding = [
            each for each in self._pending if each.scope is None and not each.taint & ~condition.taint
        ]
        self._pending = []
        avoided = (node.otherwise if holds else node.then) if isinstance(node, ir.If) else None
        # An assertion is a branch at its call.
        ends = isinstance(node, ir.Call) or (avoided is not None and _ENDS.search(avoided.text) is not None)
        for each in deciding:
            each.scope = () if ends else self._m.calls
        return [] if ends or (avoided is not None and _LEAVES.search(avoided.text)) else deciding

    @staticmethod
    def leave(inside: list[Condition]) -> None:
        for each in inside:
            each.scope = None

    def required(self) -> tuple[Term, ...]:
        calls = self._m.calls
        needed = (x for x in self._met.values() if x.scope is not None and calls[: len(x.scope)] == x.scope)
        return tuple(each.holds for each in needed)
