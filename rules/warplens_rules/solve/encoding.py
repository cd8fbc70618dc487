"""C++ arithmetic on terms, as polynomials and tests.

Sums and products are kept whole until something looks at the result. If it may not fit its type even while
all free sizes are small, as in a hash, it wraps around. Otherwise it is taken to fit, and `assumed` says so.
An unsigned result below zero always wraps.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

from warplens_rules.model.types import IntType, PointerType, Type
from warplens_rules.solve.algebra import operators
from warplens_rules.solve.algebra.atoms import Algebra, Test
from warplens_rules.solve.algebra.polynomials import Poly, add, as_number, number, poly, shift, subtract
from warplens_rules.solve.views import View
from warplens_rules.values.terms import OPPOSITES, Term

_RING = frozenset({"+", "-", "*", "<<", "cast"})
_OPERATORS = frozenset({"/", "%", ">>", "&", "|", "^", "min", "max"})
_LOGIC = frozenset({"&&", "||", *OPPOSITES})
_WIDEST_SHIFT = 64


def is_whole(value: Term) -> bool:
    while value.op == "?":
        value = value.operands[1 if value.operands[1].number is None else 2]
    return value.op in _LOGIC or value.type is None or isinstance(value.type, (IntType, PointerType))


def is_exact(value: Term) -> bool:
    """Whether it is an operator on whole numbers alone."""
    return (value.type is None or value.type.__class__ is IntType) and all(map(is_whole, value.operands))


def single_bit(value: Term) -> Term | None:
    """The `x` of `x & (x - 1)`, which is 0 if `x` has at most one bit set."""
    for whole, less in (value.operands, value.operands[::-1]) if value.op == "&" else ():
        if less.op == "-" and less.operands[0] is whole and less.operands[1].number == 1:
            is_one_type = value.type is less.type and value.type in (whole.type, None)
            return whole if is_one_type and isinstance(whole.type, IntType) else None
    return None


def powers_of_two(test: Term) -> list[int]:
    """The values for which a term that has a `single_bit` is 0."""
    type_ = getattr(single_bit(test), "type", None)
    assert isinstance(type_, IntType)
    lowest = [type_.lowest] * (type_.signed and test.type is not None)
    return [0, *(1 << bit for bit in range(type_.bits - type_.signed)), *lowest]


class Encoding(ABC):
    def __init__(self) -> None:
        self.algebra = Algebra()
        # The terms that are taken to fit a type, and those of 32 bits or more that may really wrap around.
        self.assumed: dict[Term, IntType] = {}
        self.wrapped: set[Term] = set()
        self.may_divide_by_zero = False
        # The atoms that say that an unsigned result has wrapped below zero.
        self._borrows: set[int] = set()

    @abstractmethod
    def leaf(self, value: Term, view: View) -> Poly:
        """A symbol, a load, or anything else that is no arithmetic."""

    @abstractmethod
    def stand_in(self, value: Term, view: View) -> tuple[Term, View] | None:
        """What the term is defined as."""

    @abstractmethod
    def home(self, value: Term, view: View) -> View:
        """The outermost view for which the term is the same."""

    @abstractmethod
    def unknown_truth(self, value: Term, view: View) -> Test: ...

    def value(self, value: Term, view: View) -> Poly:
        if value.op == "number" and value.number is not None:
            return number(value.number)
        found: Poly | None = view.known.get(value)
        if found is None:
            home = self.home(value, view)
            found = view.known[value] = self._value(value, view) if home is view else self.value(value, home)
        return found

    def _value(self, value: Term, view: View) -> Poly:
        op, a = value.op, self.algebra
        if other := self.stand_in(value, view):
            return self.value(*other)
        if op in _LOGIC:
            return a.flag(self.truth(value, view))
        if op == "?" and is_whole(value):
            test, one, two = value.operands
            holds = self.truth(test, view)
            if abs(holds) == 1:
                return self.value(one if holds > 0 else two, view)
            return a.choice(holds, self.value(one, view), self.value(two, view))
        if op in _RING and is_exact(value):
            return self._fitted(value, self._ring(value, view), value.type)
        if op in _OPERATORS and is_exact(value):
            return self._operator(value, view)
        return self.leaf(value, view)

    def modulo(self, value: Term, type_: Type | None, view: View) -> Poly:
        """Right but for a multiple of the number of values that the type has."""
        if not isinstance(type_, IntType):
            return self.value(value, view)
        if value.op == "number" and value.number is not None:
            half = 1 << type_.bits - 1
            return number((value.number + half) % (2 * half) - half)
        if other := self.stand_in(value, view):
            return self.modulo(other[0], type_, other[1])
        if value.op in _RING and isinstance(value.type, IntType) and value.type.bits >= type_.bits:
            return self._ring(value, view) if is_exact(value) else self.value(value, view)
        return self.value(value, view)

    def converted(self, value: Term, type_: Type | None, view: View) -> Poly:
        if type_ is None or type_ is value.type:
            return self.value(value, view)
        return self._fitted(value, self.modulo(value, type_, view), type_)

    def _ring(self, value: Term, view: View) -> Poly:
        view = self.home(value, view)
        found: Poly | None = view.known.get((value,))
        if found is None:
            a, op, found = self.algebra, value.op, self.modulo(value.operands[0], value.type, view)
            if op == "<<":
                bits, count = getattr(value.type, "bits", _WIDEST_SHIFT), self.value(value.operands[1], view)
                found = operators.product(
                    a, found, operators.by_count(a, count, bits, lambda x: number(1 << x))
                )
            elif op != "cast":
                right = self.modulo(value.operands[1], value.type, view)
                found = operators.product(a, found, right) if op == "*" else add(found, right, int(f"{op}1"))
            view.known[value,] = found
        return found

    def _fitted(self, value: Term, p: Poly, type_: Type | None) -> Poly:
        a = self.algebra
        low, high = a.real(p)
        if not isinstance(type_, IntType) or type_.lowest <= low <= high <= type_.highest:
            return p
        count, is_number = 1 << type_.bits, as_number(p) is not None
        least, most = (low, high) if not type_.signed and a.has_data(p) else a.usual(p)
        if type_.bits < 32 or is_number or least < -count // 2 or most > type_.highest:
            if type_.bits >= 32 and not is_number and not a.has_data(p):
                self.wrapped.add(value)
            return shift(operators.floor_division(a, shift(p, -type_.lowest), count)[1], type_.lowest)
        if low < -count // 2 or high > type_.highest:
            self.assumed[value] = type_
        if type_.signed or low >= 0:
            return p
        return add(p, self._borrow(a.less(p, ())), count)

    def _borrow(self, test: Test) -> Poly:
        """It is a flag of its own, which no other test of the same thing shares."""
        found = self.algebra.cases([(-test, ()), (test, number(1))])
        self._borrows.update(atom for monomial, _ in found for atom in monomial)
        return found

    def address(self, offset: Term, view: View) -> Poly:
        """An unsigned index that has wrapped below zero has passed 2^31, and counts as the negative one."""
        found = self.value(offset, view)
        kept = poly({x: times for x, times in found if times % (1 << 32) or self._borrows.isdisjoint(x)})
        if kept != found:
            self.assumed.setdefault(offset, offset.type)  # type: ignore[arg-type]
        return kept

    def _operator(self, value: Term, view: View) -> Poly:
        a, op, type_, (first, second) = self.algebra, value.op, value.type, value.operands
        bits = getattr(type_, "bits", _WIDEST_SHIFT)
        if op == ">>":
            left = self.converted(first, type_, view)
            most = min(bits, max(map(abs, a.real(left))).bit_length())
            count = self.value(second, view)
            return operators.by_count(a, count, most, lambda x: operators.floor_division(a, left, 1 << x)[0])
        right = self.converted(second, type_, view)
        mask = as_number(right)
        if op == "&" and mask is not None and 0 <= mask < 1 << bits - 1:
            return operators.masked(a, self.modulo(first, type_, view), mask)
        left = self.converted(first, type_, view)
        if op in ("min", "max"):
            return operators.extreme(a, op, left, right)
        if op in ("/", "%"):
            self.may_divide_by_zero |= a.equal(right, ()) != -1
            return operators.division(a, left, right)[op == "%"]
        # These operators can make a wrapped number small again, so `address` must not see into it.
        left, right = (
            a.named(x) if any(self._borrows.intersection(m) for m, _ in x) else x for x in (left, right)
        )
        if type_ is not None and mask is not None and mask >> bits - 1 > 0:
            # No bit lies above the type's, so the mask may as well go on for ever.
            both = operators.masked(a, left, mask - (1 << bits))
        else:
            both = operators.both_bits(a, left, right)
        return both if op == "&" else add(add(left, right), both, -1 if op == "|" else -2)

    def truth(self, value: Term, view: View) -> Test:
        found: Test | None = view.known.get((value, bool))
        if found is None:
            home = self.home(value, view)
            found = self._truth(value, view) if home is view else self.truth(value, home)
            view.known[value, bool] = found
        return found

    def _truth(self, value: Term, view: View) -> Test:
        a, op = self.algebra, value.op
        if op in ("&&", "||"):
            return (a.all_of if op == "&&" else a.any_of)(self.truth(each, view) for each in value.operands)
        if op not in OPPOSITES:
            if not is_whole(value):
                return self.unknown_truth(value, view)
            return -a.equal(self.value(value, view), ())
        first, second = value.operands
        if op in ("==", "!=") and second.number == 0 and (tested := single_bit(first)):
            whole = self.converted(tested, first.type, view)
            cases = (a.equal(whole, number(each)) for each in powers_of_two(first))
            return a.any_of(cases) * (1 if op == "==" else -1)
        is_plain = value.type is None or first.op in _LOGIC
        if op in ("==", "!=") and second.number == 0 and is_plain:
            return self.truth(first, view) * (1 if op == "!=" else -1)
        if not is_exact(value):
            return self.unknown_truth(value, view)
        left, right = (self.converted(each, value.type, view) for each in value.operands)
        if op in ("==", "!="):
            return a.equal(subtract(left, right), ()) * (1 if op == "==" else -1)
        left, right = (left, right) if op[0] == "<" else (right, left)
        return a.less(left, right) if len(op) == 1 else a.at_most(left, right)
