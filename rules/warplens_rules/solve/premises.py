"""What a kernel's own assertions and a context say of the symbols, in a form that keeps questions easy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from warplens_rules.model.ir import Node
from warplens_rules.model.types import IntType
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.solve.algebra.atoms import Range
from warplens_rules.solve.algebra.polynomials import split
from warplens_rules.solve.symbols import Symbols
from warplens_rules.values.sums import conjuncts
from warplens_rules.values.terms import Term, negated, substitution, term


class Precondition(NamedTuple):
    node: Node
    holds: Term


def preconditions(summary: Summary) -> list[Precondition]:
    """The assertions that all threads make alike. Any other only ends the threads that fail it."""
    found: list[Precondition] = []
    failing: set[Term] = set()
    for exit_ in summary.exits:
        if exit_.node is None or not exit_.guard.is_uniform or "common" in exit_.guard.kinds:
            continue
        tests, guard = [], exit_.guard
        while guard.op == "&&":
            guard, test = guard.operands
            tests += [test] * (negated(test) not in failing and all(negated(x) is not test for x in failing))
        failing.update(tests[:1] if len(tests) == 1 else ())
        found.append(Precondition(exit_.node, negated(tests[0] if len(tests) == 1 else exit_.guard)))
    return found


def with_equalities(values: dict[Term, Term], constraints: Iterable[Term]) -> dict[Term, Term]:
    """Each `n == ...` of a free parameter defines it."""
    for test in (part for each in constraints for part in conjuncts(each) if part.op == "=="):
        sides = [substitution(values)(each) for each in test.operands]
        for symbol, value in (sides, sides[::-1]):
            if symbol.op != "parameter" or not isinstance(symbol.type, IntType) or symbol in value.parts:
                continue
            if test.type is None or (isinstance(test.type, IntType) and test.type.bits >= symbol.type.bits):
                values[symbol] = term("cast", symbol.type, value)
                break
    return values


def ranges_of(symbols: Symbols, constraints: Iterable[Term]) -> dict[Term, Range]:
    """The bounds that constraints put on single symbols."""
    a, found = symbols.algebra, dict[Term, Range]()
    for test in a.conjuncts([symbols.truth(each, symbols.first) for each in constraints]):
        op, operand = a.nodes[abs(test)]
        constant, rest = split(operand) if op != "and" else (0, ())
        if len(rest) != 1 or len(rest[0][0]) != 1:
            continue
        atom = a.atoms[rest[0][0][0]]
        if isinstance(atom.name, Term) and atom.name.op in ("parameter", "size"):
            low, high = found.get(atom.name, atom.real)
            if op == "<=":
                low, high = (low, min(high, -constant)) if test > 0 else (max(low, 1 - constant), high)
            elif test > 0:
                low, high = max(low, -constant), min(high, -constant)
            elif low == -constant:
                low += 1
            if low <= high:
                found[atom.name] = low, high
    return found
