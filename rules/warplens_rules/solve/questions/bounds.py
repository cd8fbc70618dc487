"""Whether an access can lie outside its memory, and whether its index can overflow."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from warplens_rules.modes.symbolic.summary import DYNAMIC, Summary
from warplens_rules.solve.algebra.atoms import FALSE, TRUE, Test
from warplens_rules.solve.algebra.polynomials import Poly, add, number, shift, split
from warplens_rules.solve.context import Context
from warplens_rules.solve.questions.question import Judge, Question
from warplens_rules.solve.questions.threads import histories
from warplens_rules.solve.symbols import Symbols
from warplens_rules.solve.views import View
from warplens_rules.values.events import Access
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import ZERO, Term, constant

Located = tuple[Access, tuple[Term, ...]]


class Bounds:
    def __init__(self, symbols: Symbols, summary: Summary, context: Context) -> None:
        self._s, self._lengths, self._starts = symbols, dict(context.lengths), dict(context.starts)
        self._dynamic = summary.dynamic

    def length(self, memory: Memory | None) -> Term | None:
        if memory is None:
            return ZERO
        if memory.size is not None:
            return constant(memory.size)
        if memory.space == "shared":
            return self._lengths.get(DYNAMIC) if memory is self._dynamic else None
        return self._lengths.get(memory.name) if memory.foreign else None

    def overruns(self, accesses: list[Located], may: Judge) -> Iterator[Question]:
        """Those of memories whose length is known."""
        s = self._s
        groups: dict[object, list[tuple[Access, View, Poly]]] = {}
        for event, rounds in accesses:
            if self.length(event.address.memory) is not None:
                view = s.inside(s.first, rounds)
                offset = s.value(event.offsets, view)
                key = (event.address.memory, event.guard, view, split(offset)[1])
                groups.setdefault(key, []).append((event, view, offset))
        for group in groups.values():
            lowest = min(group, key=lambda each: split(each[2])[0])
            highest = max(group, key=lambda each: split(each[2])[0] + each[0].size)
            for event, view, offset in [highest] if lowest is highest else [highest, lowest]:
                outside = self._outside(event, offset)
                if outside != FALSE:
                    tests = [outside, s.truth(event.guard, view)]
                    question = Question("overrun", (event,), (view,), tests, core=1)
                    question.refinements = partial(histories, s, view)
                    if may(question):
                        yield question

    def _outside(self, event: Access, offset: Poly) -> Test:
        s, memory = self._s, event.address.memory
        if memory is None:
            return TRUE
        start = self._starts.get(memory.name, ZERO) if memory.size is None else ZERO
        before = s.algebra.less(add(offset, s.value(start, s.first)), ())
        length = s.value(self.length(memory) or ZERO, s.first)
        return s.algebra.any_of([before, s.algebra.less(length, shift(offset, event.size))])

    def overflows(self, summary: Summary, accesses: list[Located], may: Judge) -> Iterator[Question]:
        """Of the indices that are otherwise taken to fit."""
        s, a = self._s, self._s.algebra
        nodes = {each.result: each.node for each in reversed(summary.operations)}
        seen: set[tuple[Term, Term]] = set()
        for event, rounds in accesses:
            view = s.inside(s.first, rounds)
            s.value(event.offsets, view)
            for part in s.levels.sources([(event.offsets, rounds)]):
                type_ = s.assumed.get(part)
                if type_ is not None and type_.bits < 64 and (part, event.guard) not in seen:
                    seen.add((part, event.guard))
                    beyond = a.less(number(type_.highest), s.modulo(part, type_, view))
                    question = Question("overflow", (event,), (view,), [beyond, s.truth(event.guard, view)])
                    question.node = nodes.get(part) or nodes.get(part.operands[0] if part.operands else part)
                    if may(question):
                        yield question
