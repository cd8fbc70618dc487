"""What the symbols, loads and rounds of a summary are for each thread of a question."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from warplens_rules.model.types import BOOL, IntType, Type
from warplens_rules.modes.symbolic.summary import Loop, Summary
from warplens_rules.solve.algebra.atoms import FALSE, Atom, Range, Test, meet
from warplens_rules.solve.algebra.polynomials import Poly, as_number, number, shift, subtract
from warplens_rules.solve.context import OFFSET, VALUE, Context
from warplens_rules.solve.encoding import Encoding, is_whole
from warplens_rules.solve.levels import Levels
from warplens_rules.solve.views import View
from warplens_rules.values.events import Reach
from warplens_rules.values.sums import conjuncts
from warplens_rules.values.terms import Term, built_in, substitution, term

_ANY: Range = (-1 << 64, 1 << 64)
_SMALL = 4
_MOST = {"blockDim.z": 64, "gridDim.x": (1 << 31) - 1, "gridDim.y": 65535, "gridDim.z": 65535}
_MOST_THREADS = 1024
_BIT_COUNTS = ("__popc", "__ffs", "__clz", "__builtin_popcount")
# A larger term that is no whole number is one unknown, rather than a function of its parts.
_LARGEST_OPENED = 24
_TURNED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}


class Symbols(Encoding):
    def __init__(
        self,
        summary: Summary,
        values: Mapping[Term, Term],
        ranges: Mapping[Term, Range],
        context: Context,
    ) -> None:
        super().__init__()
        self.levels = Levels(summary)
        self.loops = self.levels.loops
        self._values, self._ranges, self._contents = values, ranges, dict(context.contents)
        self._distinct = context.distinct
        self._definitions = {carried.label: form for carried, form in summary.definitions.items()}
        self._needed: dict[frozenset[Term], frozenset[Term]] = {}
        # The first thread; a second in its block; a second in any block.
        self.first, self.near, self.far = View(0, 0), View(1, 0), View(1, 1)
        self._borrowed: dict[Term, tuple[Term, View]] = {}

    def standing_for(self, value: Term, view: View) -> Term:
        """A symbol that any thread reads as that view's value of the term."""
        symbol = term("parameter", None, label=(value, view))
        self._borrowed[symbol] = value, view
        return symbol

    def home(self, value: Term, view: View) -> View:
        if view.parent is not None:
            needed = self._rounds_of(value)
            while view.parent is not None and view.rounds[-1] not in needed:
                view = view.parent
        return view

    def _rounds_of(self, value: Term) -> frozenset[Term]:
        found = self._needed.get(value.coordinates)
        if found is None:
            loops = (self.loops[each] for each in value.coordinates if each in self.loops)
            found = self._needed[value.coordinates] = frozenset(x for loop in loops for x in loop.rounds)
        return found

    def stand_in(self, value: Term, view: View) -> tuple[Term, View] | None:
        if value.op == "carried" and value.label in self._definitions:
            return self._definitions[value.label], view
        if value.op in ("parameter", "load") and value in self._values:
            return self._values[value], self.first
        return self._borrowed.get(value)

    def leaf(self, value: Term, view: View) -> Poly:
        op = value.op
        if op == "size":
            return self._size(value)
        if op in ("thread", "block"):
            return self._index(value, view)
        if op == "round":
            return view.numbers[view.rounds.index(value)] if value in view.rounds else self._last(value, view)
        if op == "parameter":
            return self._free(value, (), value, self._ranges.get(value) or _range_of(value.type), small=True)
        if op == "load":
            return self._load(value, view)
        if op == "carried":
            return self._carried(value, view)
        if op == "unknown":
            return self._data(value, (value.label, view.thread), self._operands(value, view))
        if op == "common":
            return self._data(
                value, (value.label, value.type), self._block(view) + self._operands(value, view)
            )
        return self._opaque(value, view, value.type)

    def unknown_truth(self, value: Term, view: View) -> Test:
        if value.op == "!=":
            return -self.truth(term("==", value.type, *value.operands), view)
        return -self.algebra.equal(self._opaque(value, view, BOOL), ())

    def _operands(self, value: Term, view: View) -> tuple[Poly, ...]:
        return tuple([self.value(each, view) for each in value.operands])

    def _block(self, view: View) -> tuple[Poly, ...]:
        return tuple([self.value(built_in("blockIdx", axis), view) for axis in "xyz"])

    def _free(self, name: Any, operands: tuple[Poly, ...], source: Any, real: Range, *, small: bool) -> Poly:
        if real[0] == real[1]:
            return number(real[0])
        found = self.algebra.find((name, operands))
        if found is None:
            near = min(max(0, real[0]), real[1])
            usual = meet((near - _SMALL, near + _SMALL), real) if small and real[1] - real[0] >> 9 else real
            atom = Atom("free", name, operands, real, usual, source=source)
            found = self.algebra.enter((name, operands), atom)
        return found

    def _data(self, value: Term, name: Any, operands: tuple[Poly, ...], type_: Type | None = None) -> Poly:
        """Signed data is taken not to overflow, which C++ leaves undefined. Unsigned data may well wrap."""
        type_ = type_ or value.type
        real = (0, 64) if value.op == "call" and value.label.startswith(_BIT_COUNTS) else _range_of(type_)
        found = self._free(name, operands, value, real, small=getattr(type_, "signed", True))
        self._atom(found).is_data = True
        return found

    def _atom(self, own: Poly) -> Atom:
        return self.algebra.atoms[own[0][0][0]]

    def _size(self, value: Term) -> Poly:
        a, real = self.algebra, self._ranges.get(value) or (1, _MOST.get(value.label, _MOST_THREADS))
        if value not in self._values:
            return self._free(value, (), value, real, small=value.label != "blockDim.x")
        given = self.address(self._values[value], self.first)
        low, high = a.real(given)
        if as_number(given) is not None or (len(given) == 1 and real[0] <= low <= high <= real[1]):
            return given
        found = self._free(value, (), value, meet((low, high), real), small=False)
        if as_number(found) is None and not self._atom(found).facts:
            self._atom(found).usual = meet(a.usual(given), self._atom(found).real)
            self._atom(found).facts.append(a.equal(found, given))
        return found

    def _index(self, value: Term, view: View) -> Poly:
        is_thread = value.op == "thread"
        size = self.value(built_in("blockDim" if is_thread else "gridDim", value.label[-1]), self.first)
        name, most = (value, view.thread if is_thread else view.block), max(self.algebra.real(size)[1] - 1, 0)
        found = self._free(name, (), value, (0, most), small=False)
        if most and not self._atom(found).facts:
            self._atom(found).usual = (0, max(self.algebra.usual(size)[1] - 1, 0))
            self._atom(found).facts.append(self.algebra.less(found, size))
        return found

    def _load(self, value: Term, view: View) -> Poly:
        found = self._data(value, (value.label, value.type), self._operands(value, view))
        atom, view.known[value] = self._atom(found), found
        if not atom.facts and is_whole(value):
            if value.label in self._contents:
                fact = substitution({OFFSET: value.operands[0], VALUE: value})(self._contents[value.label])
                atom.facts.append(self.truth(fact, view))
            if value.label in self._distinct:
                place = self._free((value.label, value.type, "place"), (found,), None, _ANY, small=False)
                atom.facts.append(self.algebra.equal(place, atom.operands[0]))
        return found

    def _shared_among(self, level: Reach, name: Any, view: View) -> tuple[Any, tuple[Poly, ...]]:
        """The name and the operands of a function of the view's rounds."""
        if level == Reach.THREAD:
            return (name, view.thread, len(view.rounds)), view.numbers
        return (name, level, len(view.rounds)), view.numbers + self._block(view) * (level == Reach.BLOCK)

    def _opaque(self, value: Term, view: View, type_: Type | None) -> Poly:
        if value.size > _LARGEST_OPENED and not all(map(is_whole, value.operands)):
            level = self.levels.of(value, view.rounds)
            return self._data(value, *self._shared_among(level, (value, type_), view), type_)
        if type_ is not value.type and value.op not in _TURNED and value.op != "==":
            return self._data(value, ("truth", value.type), (self.value(value, view),), type_)
        kinds = tuple([is_whole(each) or each.type for each in value.operands])
        found = self._data(
            value, (value.op, value.label, value.type, kinds), self._operands(value, view), type_
        )
        self._atom(found).source = (value, view)
        return found

    # Loops

    def _carried(self, value: Term, view: View) -> Poly:
        start, round_ = value.operands
        now = self.value(round_, view)
        if not now and is_whole(value):
            return self.value(start, view)
        inside = self._ended(self.loops[round_], view).at(round_, now)
        level = self.levels.of(value, inside.rounds)
        found = self._data(value, *self._shared_among(level, value.label, inside))
        if is_whole(value) and not self._atom(found).facts:
            a = self.algebra
            self._atom(found).facts.append(
                a.any_of([-a.equal(now, ()), a.equal(found, self.value(start, view))])
            )
        return found

    def _ended(self, loop: Loop, view: View) -> View:
        """The view just outside the loop. Those around it that have ended are in their last round."""
        outer = view.within(loop.rounds[:-1])
        for round_ in loop.rounds[len(outer.rounds) : -1]:
            outer = outer.at(round_, self.value(round_, outer))
        return outer

    def _last(self, round_: Term, view: View) -> Poly:
        a, loop = self.algebra, self.loops[round_]
        if loop.length is not None:
            return number(loop.length)
        outer = self._ended(loop, view)
        name, operands = self._shared_among(self.levels.of(loop.goes_on, loop.rounds), round_, outer)
        found = self._free(name, operands, None, (0, _ANY[1]), small=True)
        if (round_, "last") not in outer.known:
            outer.known[round_, "last"] = found
            stops = -self.truth(loop.goes_on, outer.at(round_, found))
            ends = a.any_of([-self.truth(loop.entered, outer), stops])
            self._atom(found).facts += [ends, *self.history(loop, outer, found)]
        return found

    def inside(self, view: View, rounds: tuple[Term, ...]) -> View:
        """The view, in any round of each of the loops that it is not yet in."""
        for round_ in rounds[len(view.rounds) :]:
            found = view.known.get((round_, "any"))
            if found is None:
                real, usual = self._most_rounds(self.loops[round_], view)
                name = (round_, view.thread, view.block, view.numbers)
                found = view.known[round_, "any"] = self._free(name, (), round_, (0, real), small=False)
                if real:
                    self._atom(found).usual = (0, min(usual, real))
            view = view.at(round_, found)
        return view

    def _most_rounds(self, loop: Loop, outer: View) -> tuple[int, int]:
        """The highest round that has events: for any sizes, and for small ones."""
        a, most = self.algebra, [_ANY[1], _SMALL]
        if self.truth(loop.goes_on, outer.at(loop.rounds[-1], ())) == FALSE:
            return 0, 0
        admitting = conjuncts(loop.admits) if loop.admits else []
        for test in (each for each in conjuncts(loop.goes_on) if each.op in _TURNED):
            for op, (counter, limit) in ((test.op, test.operands), (_TURNED[test.op], test.operands[::-1])):
                form = self._definitions.get(counter.label) if counter.op == "carried" else None
                if not form or form.op != "+" or counter.operands[1] is not loop.rounds[-1]:
                    continue
                if loop.rounds[-1] in self._rounds_of(limit) or not isinstance(test.type, IntType):
                    continue
                start, end = self.value(form.operands[0], outer), self.converted(limit, test.type, outer)
                step, sign = (
                    self.modulo(form.operands[1].operands[1], form.type, outer),
                    1 if op[0] == "<" else -1,
                )
                distance = shift(subtract(end, start) if sign > 0 else subtract(start, end), len(op) - 2)
                for index, ranges in enumerate((a.real, a.usual)):
                    least, largest = sorted(sign * each for each in ranges(step))
                    ends = (*ranges(start), *(each + sign * largest for each in ranges(end)))
                    limits = map(_range_of, (form.type, test.type))
                    fits = all(low <= min(ends) and max(ends) <= high for low, high in limits)
                    if least > 0 and fits:
                        most[index] = max(ranges(distance)[1] // least + (test not in admitting), 0)
        if loop.length is not None:
            most = [min(most[0], loop.length)] * 2
        return most[0], most[1]

    def history(self, loop: Loop, outer: View, now: Poly) -> list[Test]:
        """Some of the rounds before `now`, which all went on: the first, the latest, where a test flips."""
        a, round_ = self.algebra, loop.rounds[-1]
        earlier = [(), shift(now, -1)]
        for test in conjuncts(loop.goes_on):
            is_fragile = test.op not in _TURNED or not getattr(test.type, "signed", True)
            sides = test.operands if test.op in (*_TURNED, "!=") else (test,)
            if is_fragile and round_ in test.coordinates and all(map(is_whole, sides)):
                first, second = (
                    self._distance(sides, test.type, outer.at(round_, number(x))) for x in (0, 1)
                )
                step = as_number(subtract(second, first))
                if step in (1, -1) and (test.op not in _TURNED or (step < 0) == (test.op[0] == ">")):
                    earlier.append(first if step < 0 else subtract((), first))
        return [
            a.any_of([a.less(x, ()), a.at_most(now, x), self.truth(loop.goes_on, outer.at(round_, x))])
            for x in earlier
        ]

    def _distance(self, sides: tuple[Term, ...], type_: Type | None, view: View) -> Poly:
        left, *right = (self.modulo(each, type_, view) for each in sides)
        return subtract(left, right[0]) if right else left


def _range_of(type_: Type | None) -> Range:
    return (type_.lowest, type_.highest) if isinstance(type_, IntType) else _ANY
