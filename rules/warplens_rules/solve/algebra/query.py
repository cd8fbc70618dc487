"""Writes tests as SMT-LIB text. Names go by first use, so that alike questions read alike."""

from __future__ import annotations

from collections.abc import Iterable

from warplens_rules.solve.algebra.atoms import TRUE, Algebra, Test
from warplens_rules.solve.algebra.lemmas import Lemmas
from warplens_rules.solve.algebra.polynomials import Monomial, Poly, split

# Wider bounds tell little, and long numbers slow the solver.
_WIDEST = 1 << 33


def numeral(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"


class Query:
    """Each product is a variable of its own until `exactness` is added."""

    def __init__(self, algebra: Algebra, *, functions: bool = True) -> None:
        """Without `functions`, two loads may differ even where their addresses are equal."""
        self._a, self._functions = algebra, functions
        self.atoms: dict[int, str] = {}
        self.products: dict[Monomial, str] = {}
        self._nodes: dict[Test, str] = {}
        self._compared: list[Poly] = []
        self._asserted: set[Test] = {TRUE}
        self._pending: list[Test] = []
        self._applications: dict[object, list[int]] = {}
        self._lines: list[str] = []

    @property
    def bitwise(self) -> list[int]:
        return [each for each in self.atoms if self._a.atoms[each].kind == "and"]

    def require(self, tests: Iterable[Test]) -> None:
        """With the facts of all the atoms that come up."""
        self._pending += self._a.conjuncts(tests)
        for test in self._pending:
            if test not in self._asserted:
                self._asserted.add(test)
                self._lines.append(f"(assert {self.test(test)})")
        self._pending.clear()

    def add_lemmas(self, lemmas: Lemmas) -> None:
        if bitwise := self.bitwise:
            self.require(lemmas.of_bits(bitwise))
        if self.products:
            own, atoms = [*self.products], self._a.atoms
            self.require(lemmas.of_products(self._compared[:], own))
            exact = [each for each in [*self.products][len(own) :] if any(atoms[x].values for x in each)]
            self.require([test for each in (*own, *exact) for test in lemmas.of_monomial(each)])

    def take_text(self) -> str:
        """What has been added since the last call."""
        text = "".join(self._lines)
        self._lines.clear()
        return text

    def exactness(self, *, bits: bool = True) -> str:
        lines = [
            f"(assert (= {name} (* {' '.join(self.atoms[each] for each in monomial)})))"
            for monomial, name in self.products.items()
        ]
        for index in self.bitwise if bits else ():
            operands = self._a.atoms[index].operands
            widths = [high.bit_length() for low, high in map(self._a.real, operands) if low >= 0]
            width = max(min(*widths, 32, 32), 1)
            one, other = (f"((_ int2bv {width}) {self._sum(each)})" for each in operands)
            own = self.atoms[index]
            lines.append(
                f"(assert (=> (>= {own} 0) (= (mod {own} {1 << width}) (bv2int (bvand {one} {other})))))"
            )
        return self.take_text() + "".join(lines)

    def test(self, test: Test) -> str:
        text = self._nodes.get(abs(test))
        if text is None:
            op, operand = self._a.nodes[abs(test)]
            if op != "and":
                constant, rest = split(operand)
                text = f"({op.replace('==', '=')} {self._sum(rest)} {numeral(-constant)})"
                self._compared += [rest] * any(len(monomial) > 1 for monomial, _ in rest)
            elif operand:
                text = f"(and {' '.join([self.test(each) for each in operand])})"
            else:
                text = "true"
            if len(text) > 400:
                self._lines.append(f"(define-fun t{len(self._nodes)} () Bool {text})")
                text = f"t{len(self._nodes)}"
            self._nodes[abs(test)] = text
        return text if test > 0 else f"(not {text})"

    def mention(self, p: Poly) -> None:
        self._sum(p)

    def _sum(self, p: Poly) -> str:
        parts = [
            numeral(times) if not each else self._name(each) if times == 1 else self._scaled(each, times)
            for each, times in p
        ]
        return parts[0] if len(parts) == 1 else f"(+ {' '.join(parts)})" if parts else "0"

    def _scaled(self, monomial: Monomial, times: int) -> str:
        return f"(* {numeral(times)} {self._name(monomial)})"

    def _name(self, monomial: Monomial) -> str:
        if len(monomial) == 1:
            return self.atoms.get(monomial[0]) or self.atom(monomial[0])
        if monomial not in self.products:
            for each in monomial:
                self.atom(each)
            self.products[monomial] = self._declare(f"m{len(self.products)}", ((monomial, 1),))
        return self.products[monomial]

    def atom(self, index: int) -> str:
        if index not in self.atoms:
            atom = self._a.atoms[index]
            self.atoms[index] = self._declare(f"a{len(self.atoms)}", (((index,), 1),))
            self._pending += atom.facts
            if atom.kind == "free" and atom.operands and self._functions:
                alike = self._applications.setdefault(atom.name, [])
                alike.append(index)
                # A function that is applied once is only a variable.
                if len(alike) > 1:
                    self._apply(alike[:2] if len(alike) == 2 else [index], self.atoms[alike[0]])
        return self.atoms[index]

    def _apply(self, applications: list[int], first: str) -> None:
        if len(applications) > 1:
            sorts = " ".join(["Int"] * len(self._a.atoms[applications[0]].operands))
            self._lines.append(f"(declare-fun f{first} ({sorts}) Int)")
        for index in applications:
            operands = " ".join([self._sum(each) for each in self._a.atoms[index].operands])
            self._lines.append(f"(assert (= {self.atoms[index]} (f{first} {operands})))")

    def _declare(self, name: str, p: Poly) -> str:
        low, high = self._a.real(p)
        self._lines.append(f"(declare-const {name} Int)")
        if low > -_WIDEST:
            self._lines.append(f"(assert (>= {name} {numeral(low)}))")
        if high < _WIDEST:
            self._lines.append(f"(assert (<= {name} {numeral(high)}))")
        return name
