"""Tells a bound that counts elements from one that is an index itself, by what the kernel does with it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from warplens_rules.checks.indexing.formulas import Access, Indices
from warplens_rules.model import ir
from warplens_rules.values.sums import (
    factors,
    in_units,
    is_linear,
    minus,
    normal,
    origin,
    plus,
    products,
    stride,
    times,
)
from warplens_rules.values.terms import COORDINATES, ONE, ZERO, Term, term


@dataclass(frozen=True)
class Inclusive:
    """A test that admits `index` up to and including `bound`, whichever way round it is written."""

    indices: Indices
    node: ir.Binary
    index: Term
    bound: Term

    def _operands(self, *names: str) -> Iterator[list[Term]]:
        return ([*map(normal, x.operands)] for x in self.indices.summary.operations if x.name in names)

    @property
    def guarded(self) -> list[Access]:
        guard = term("<=", None, self.index, self.bound)
        return [each for each in self.indices.accesses if guard in each.guards]

    @property
    def bound_is_index(self) -> bool:
        """It is computed as `n - 1`, is given one more, is a subscript, is met, or ends a range."""
        index, bound = self.index, self.bound
        guards = (guard for each in self.guarded for guard in each.guards if guard.op == "<=")
        starts = [*products(index), *(x.operands[:1] for x in guards if x.operands[1] is index)]
        return (
            any(products(each).get(()) == -1 for each in _choices(bound))
            or any({*pair} == {bound, ONE} for pair in self._operands("+"))
            or any(bound in _choices(each.index) for each in self.indices.accesses)
            or any({*pair} == {index, bound} for pair in self._operands("=="))
            or any(minus(ZERO, bound) in pair for pair in self._operands("<", "<=", ">", ">="))
            or any([factor.op for factor in each] == ["parameter"] for each in starts)
        )

    @property
    def bound_is_count(self) -> bool:
        """It is the distance of two offsets, a divisor, a strict bound, a row's length, or loses one."""
        bound = self.bound
        ends = sorted((n, *(factor.op for factor in each)) for each, n in products(bound).items())
        return (
            ends == [(-1, "load"), (1, "load")]
            or any(
                right is bound or (right.op == "call" and right.operands == (bound,))
                for _, right in self._operands("/", "%", "<", ">=")
            )
            or any(pair == [bound, ONE] for pair in self._operands("-"))
            or any(stride(each.index, bound).coordinates for each in self.indices.accesses)
        )

    def counts_back_to(self, access: ir.Node) -> int | None:
        """What the bound makes of an index that counts back from it: 0 in `if (i <= n) x[n - i]`."""
        for each in self.indices.accesses:
            rest = minus(plus(each.index, self.index), self.bound) if each.node is access else self.index
            if rest.coordinates.isdisjoint(self.index.coordinates):
                return products(rest).get((), 0)
        return None

    def overrun_of_count(self) -> Access | None:
        """An access at the thread's own number, in some row, that only this test holds to a count."""
        index, own = self.index, {each for each in self.index.coordinates if each.op != "block"}
        is_free = self.bound.number is None and all(
            x.op not in (*COORDINATES, "size") for x in factors(self.bound)
        )
        if not (is_free and "thread" in index.kinds and is_linear(index) and origin(index) is ZERO):
            return None
        rests = [(each, minus(each.index, index)) for each in self.guarded]
        if any(products(rest).get((), 0) < 0 for _, rest in rests):
            return None
        for access, rest in rests:
            tests = [
                x
                for x in access.guards
                if any(index in part.operands for part in x.parts if part.op != "sum")
            ]
            if own.isdisjoint(factors(rest)) and len(tests) == 1:
                return access if self.bound_is_count and not self.bound_is_index else None
        return None

    def overrun_of_rows(self) -> tuple[Access, bool] | None:
        """An access in which the index is a row or a column, and whether its own formula has that extent.

        A flat array may well have an entry past a count, as offsets do. A matrix hardly has such a row.
        """
        index, bound = self.index, self.bound
        is_count = bound.is_uniform and bound.number is None and () not in products(bound)
        if not (is_count and index.coordinates) or "size" in bound.kinds or products(index).get(()) == 1:
            return None
        placed = [(each, *parts) for each in self.guarded if (parts := _as_multiple(each.index, index))]
        taken = [[each for each, n in products(rest).items() if n < 0] for _, _, rest in placed]
        if any(all(x.is_uniform for x in each) for terms in taken for each in terms):
            # An access at `index - 1` shows that the count starts at 1.
            return None
        placed = [each for each, terms in zip(placed, taken, strict=True) if not terms]
        is_parallel = not index.kinds.isdisjoint(("thread", "block"))
        for access, scale, rest in (each for each in placed if self._is_only_test(each[0])):
            if times(scale, bound) in (stride(rest, each) for each in factors(rest) if not each.is_uniform):
                return access, True
            if is_parallel and scale is not ONE and self.bound_is_count and not self.bound_is_index:
                return access, False
        return None

    def _is_only_test(self, access: Access) -> bool:
        """But for a lower limit."""
        parts = {part for each in access.guards for part in each.parts}
        strict = (x.operands[0] for x in parts if x.op == "<" and x.operands[1] is self.bound)
        if any(self.index.coordinates <= each.coordinates for each in strict):
            # A loop that starts at the index tests it again.
            return False
        tests = (x for x in parts if x.op in ("<", "<=", "==", "!=") and self.index in x.operands)
        return sum(x.op[0] != "<" or x.operands[0] is self.index for x in tests) == 1


def _as_multiple(total: Term, index: Term) -> tuple[Term, Term] | None:
    """The `scale` and the `rest` of `scale * index + rest`. A scale such as `n + 1` knows of the bound."""
    for product, count in products(index).items():
        if len(product) == 1 and not product[0].is_uniform and count > 0:
            scale = in_units(stride(total, product[0]), count)
            is_plain = scale and scale.is_uniform and [n > 0 for n in products(scale).values()] == [True]
            return (scale, minus(total, times(scale, index))) if scale and is_plain else None
    return None


def _choices(value: Term) -> tuple[Term, ...]:
    return value.operands if value.op == "min" else (value,)


def index_and_bound(test: ir.Binary) -> tuple[ir.Expr, ir.Expr]:
    return (test.left, test.right) if test.operator in ("<=", ">") else (test.right, test.left)


def inclusive(indices: Indices, test: ir.Binary) -> Inclusive | None:
    index, bound = map(indices.values.get, index_and_bound(test))
    return Inclusive(indices, test, index, bound) if index and bound else None
