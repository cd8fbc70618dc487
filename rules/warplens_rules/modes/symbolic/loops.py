"""Runs a loop's body once, in a round that stands for any.

What the loop changes enters that round as a `carried` unknown. If the round adds to it what no round changes,
it is then defined as `start + round * step`.
"""

from __future__ import annotations

from itertools import count

from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.loops import run_round
from warplens_rules.interpret.machine import Machine
from warplens_rules.model.types import LONG, IntType, Type
from warplens_rules.modes.symbolic.paths import Contents, Paths, is_unknown, narrowed
from warplens_rules.modes.symbolic.summary import Counter, Summary
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import ONE, ZERO, Term, term
from warplens_rules.values.value import Ref, Value, symbolic, term_of

_Carried = dict[tuple[Memory, int], Value]


class Loops:
    def __init__(self, m: Machine, paths: Paths, summary: Summary) -> None:
        self._m, self._paths, self._summary = m, paths, summary
        self._serials = count(1)
        # Those of the loops that are running.
        self._rounds: tuple[Term, ...] = ()
        self.definitions: dict[Term, Term] = {}

    def unknown(self, type_: Type | None = None) -> Term:
        return term("unknown", type_, *self._rounds, label=f"unknown{next(self._serials)}")

    def run(self, f: Frame, code: LoopCode) -> None:
        m, paths, summary = self._m, self._paths, self._summary
        if code.setup is not None:
            code.setup(m, f)
        if m.mask is False:
            return
        outer, guard, held = (f.breaks, f.continues, self._rounds), m.mask, dict(paths.held)
        logs = [
            (log, len(log)) for log in (summary.events, summary.operations, summary.counters, paths.waiting)
        ]
        named = ((f.locals.get(declaration), way) for declaration, way in code.assigned)
        changing = {
            ref.memory: None
            for ref, way in named
            if isinstance(ref, Ref) and ref.memory and ref.memory.space == "local"
            if (ref.type.is_aggregate or not way) and not is_unknown(ref.memory)
        }
        self._rounds += (term("round", None, label=f"round{next(self._serials)}"),)
        while True:
            done = f.breaks = Target(m)
            carried = self._carry(changing)
            entering, test = dict(paths.held), self._round(f, code, done)
            # Helpers and references change more than the loop's text shows.
            more = [x for x, now in paths.held.items() if x.born < done.born and now is not entering.get(x)]
            if m.mask is False or changing.keys() >= {*more}:
                break
            changing |= dict.fromkeys(more)
            for log, length in logs:
                del log[length:]
            paths.restore(held)
            m.mask = guard
        if m.mask is not False:
            self._define(carried, code, test)
        m.mask = False
        paths.resume(done)
        f.breaks, f.continues, self._rounds = outer
        self._finish(done, held)

    def _carry(self, changing: dict[Memory, None]) -> _Carried:
        carried: _Carried = {}
        for memory in changing:
            self._paths.about_to_change(memory)
            for at, item in memory.slots.items():
                if isinstance(item.data, int | float | None):
                    start, label = term_of(item) or self.unknown(), f"{memory.name}{next(self._serials)}"
                    value = symbolic(item.type, term("carried", None, start, self._rounds[-1], label=label))
                    value.memory = item.memory
                    memory.slots[at] = carried[memory, at] = value
            memory.fill = Value(memory.type, None)
            self._paths.changed(memory)
        return carried

    def _round(self, f: Frame, code: LoopCode, done: Target) -> Term | None:
        """Gives the test that admits the round, if nothing else ends the loop."""
        m, before = self._m, len(self._paths.waiting)
        if not code.node.tests_first:
            run_round(m, f, code)
        test = code.test(m, f) if code.test and m.mask is not False else None
        if test is not None:
            m.fork(test, code.node, None, lambda m, f: m.leave(done), f)
        if code.node.tests_first and m.mask is not False:
            run_round(m, f, code)
        return test.term if test and len(self._paths.waiting) == before + 1 else None

    def _define(self, carried: _Carried, code: LoopCode, test: Term | None) -> None:
        for (memory, at), before in carried.items():
            after, node = memory.slots.get(at, before), self._paths.held[memory].node
            if after.memory is not before.memory:
                self._summary.escaped.add(None)
                self._m.unmodelled(code.node, f"`{memory.name}` points elsewhere in later rounds")
            elif at in memory.slots and before.term and after.term:
                start, round_ = before.term.operands
                type_ = LONG if before.memory else before.type
                step = _added(after.term, before.term, type_) if isinstance(type_, IntType) else None
                if after.term is before.term:
                    self.definitions[before.term] = start
                elif step and node and round_ not in step.coordinates and "load" not in step.kinds:
                    self.definitions[before.term] = term("+", type_, start, term("*", type_, round_, step))
                    self._summary.counters.append(Counter(node, before.term, round_, test))

    def _finish(self, done: Target, before: dict[Memory, Contents]) -> None:
        """Nothing after the loop speaks of its round."""
        m, paths = self._m, self._paths
        changed = [x for x, now in paths.held.items() if x.born < done.born and now is not before.get(x)]
        for memory in changed if m.mask is not False else ():
            for at, item in memory.slots.items():
                if item.term and self._has_ended(item.term):
                    last = self.definitions.get(item.term, item.term)
                    memory.slots[at] = item = item.retyped(item.type)
                    item.term = self.unknown() if self._has_ended(last) else last
                    paths.changed(memory)
        for index, path in enumerate(paths.waiting):
            if path.time >= done.born:
                paths.waiting[index] = path._replace(guard=narrowed(path.guard, self.unknown()))
        if m.mask not in (False, done.entered):
            m.mask = narrowed(done.entered or ONE, self.unknown())

    def _has_ended(self, value: Term) -> bool:
        return any(each.op == "round" and each not in self._rounds for each in value.coordinates)


def _added(after: Term, before: Term, type_: IntType) -> Term | None:
    """What a chain of sums adds, where none of them is narrower than the variable."""
    if after is before:
        return ZERO
    if (
        after.op not in ("+", "-", "cast")
        or not isinstance(after.type, IntType)
        or after.type.size < type_.size
    ):
        return None
    if after.op == "cast":
        return _added(after.operands[0], before, type_)
    left, right = after.operands[::-1] if after.op == "+" and after.operands[1] is before else after.operands
    earlier = _added(left, before, type_)
    return earlier and term(after.op, type_, earlier, right)
