"""Runs a loop's body once, in a round that stands for any.

What the loop changes enters that round as a `carried` unknown. If the round adds to it what no round changes,
it is then defined as `start + round * step`. A summary for proofs knows more closed forms, runs each round of
a loop that halves or doubles a constant, and lets `round` mean the last one once the loop has ended.
"""

from __future__ import annotations

from itertools import count

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.loops import run_round
from warplens_rules.interpret.machine import Machine
from warplens_rules.model import ir
from warplens_rules.model.types import LONG, ArrayType, IntType, Type
from warplens_rules.modes.symbolic.paths import Contents, Paths, is_unknown, narrowed, since
from warplens_rules.modes.symbolic.recurrences import added, count_of, periodic, shifted
from warplens_rules.modes.symbolic.summary import Counter, Loop, Summary
from warplens_rules.values.conversions import truth
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import ONE, ZERO, Term, constant, substitution, term
from warplens_rules.values.value import Ref, Value, symbolic, term_of

_Slot = tuple[Memory, int]
_Carried = dict[_Slot, Value]
_MOST_UNROLLED, _LONGEST_TABLE = 64, 16
_SCALINGS = ("*", "/", "<<", ">>")


class Loops:
    def __init__(self, m: Machine, paths: Paths, summary: Summary) -> None:
        self._m, self._paths, self._summary = m, paths, summary
        self._serials = count(1)
        # Those of the loops that are running.
        self.rounds: tuple[Term, ...] = ()
        # The memories that have been loaded from as if nothing had stored to them.
        self.trusted: list[Memory] = []
        # The summary's definitions, and the last round of each loop whose length is a constant.
        self._settled: dict[Term, Term] = {}

    def unknown(self, type_: Type | None = None) -> Term:
        return term("unknown", type_, *self.rounds, label=f"unknown{next(self._serials)}")

    def common(self, type_: Type, key: Term, name: str | None = None) -> Term:
        """What all threads of a block that agree on the key get here."""
        label = f"{name or next(self._serials)} in {self.rounds[-1:]}"
        return term("common", type_, key, *self.rounds, label=label)

    def run(self, f: Frame, code: LoopCode) -> None:
        m = self._m
        if code.setup is not None:
            code.setup(m, f)
        if m.mask is False:
            return
        outer = f.breaks, f.continues
        if self._summary.is_for_proofs and (_scales(code) or _fills_table(f, code)):
            done = f.breaks = Target(m)
            if not self._unroll(f, code):
                self._any_round(f, code, tests_first=True)
            self._paths.resume(done)
        else:
            self._any_round(f, code, code.node.tests_first)
        f.breaks, f.continues = outer

    def _unroll(self, f: Frame, code: LoopCode) -> bool:
        """Runs rounds for as long as the test is known. Says whether the loop is over."""
        m = self._m
        assert code.test is not None
        if not code.node.tests_first:
            run_round(m, f, code)
        for _ in range(_MOST_UNROLLED):
            holds = m.mask is not False and truth(code.test(m, f))
            if not holds:
                return holds is not None
            run_round(m, f, code)
        return m.mask is False

    def _any_round(self, f: Frame, code: LoopCode, tests_first: bool) -> None:
        m, paths, summary = self._m, self._paths, self._summary
        guard, held, first, inner = m.mask, dict(paths.held), len(summary.events), len(summary.loops)
        logs = [(log, len(log)) for log in (*summary.logs, paths.waiting, self.trusted)]
        named = ((f.locals.get(declaration), way) for declaration, way in code.assigned)
        changing = {
            ref.memory: None
            for ref, way in named
            if isinstance(ref, Ref) and ref.memory and ref.memory.space == "local"
            if (ref.type.is_aggregate or not way) and not is_unknown(ref.memory)
        }
        self.rounds += (term("round", None, label=f"round{next(self._serials)}"),)
        partners: dict[_Slot, _Slot] = {}
        while True:
            done = f.breaks = Target(m)
            carried = self._carry(changing, partners)
            entering = dict(paths.held)
            test, admits = self._round(f, code, done, tests_first)
            # Helpers and references change more than the loop's text shows.
            more = [x for x, now in paths.held.items() if x.born < done.born and now is not entering.get(x)]
            is_stale = summary.is_for_proofs and not summary.stored.isdisjoint(self.trusted[logs[-1][1] :])
            swapped = _swapped(carried) if summary.is_for_proofs and m.mask is not False else {}
            if m.mask is False or (
                changing.keys() >= {*more} and not is_stale and swapped.keys() <= partners.keys()
            ):
                break
            partners |= swapped
            changing |= dict.fromkeys(more)
            for log, before in logs:
                del log[before:]
            paths.restore(held)
            m.mask = guard
        goes_on = ZERO if m.mask is False else since(m.mask, guard)
        if m.mask is not False:
            if not partners.items() <= swapped.items():
                m.unmodelled(code.node, "variables are swapped in a way that can't be followed")
            carried = {slot: value for slot, value in carried.items() if slot not in partners}
            self._define(carried, code, test, goes_on, {each.rounds[-1] for each in summary.loops[inner:]})
        if summary.is_for_proofs:
            self._check_objects(entering, code)
            length = count_of(substitution(self._settled)(goes_on), self.rounds[-1])
            if length is not None:
                self._settled[self.rounds[-1]] = constant(length)
            events = range(first, len(summary.events))
            loop = Loop(code.node, self.rounds, guard, goes_on, admits, length, events, _scales(code))
            summary.loops.append(loop)
        m.mask = False
        paths.resume(done)
        self.rounds = self.rounds[:-1]
        if not summary.is_for_proofs:
            self._finish(done, held)

    def _carry(self, changing: dict[Memory, None], partners: dict[_Slot, _Slot]) -> _Carried:
        """Two variables that each round swaps hold their own first values in the even rounds."""
        firsts = {(memory, at): self._m.known(memory.slots[at]) for memory, at in partners}
        is_even = term("==", None, term("%", None, self.rounds[-1], constant(2)), ZERO)
        carried = {x: self._paths.chosen(is_even, firsts[x], firsts[other]) for x, other in partners.items()}
        for memory in changing:
            self._paths.about_to_change(memory)
            for at, item in memory.slots.items():
                if (memory, at) in partners:
                    memory.slots[at] = carried[memory, at]
                elif isinstance(item.data, int | float | None):
                    start, label = term_of(item) or self.unknown(), f"{memory.name}#{next(self._serials)}"
                    type_ = LONG if item.memory else item.type
                    value = symbolic(item.type, term("carried", type_, start, self.rounds[-1], label=label))
                    value.memory = item.memory
                    memory.slots[at] = carried[memory, at] = value
            memory.fill = Value(memory.type, None)
            self._paths.changed(memory)
        return carried

    def _round(
        self, f: Frame, code: LoopCode, done: Target, tests_first: bool
    ) -> tuple[Term | None, Term | None]:
        """Gives the test if nothing else ends the loop, and again if all the round's events come after it."""
        m, summary, before = self._m, self._summary, len(self._paths.waiting)
        logged = len(summary.events), len(summary.private)
        if not tests_first:
            run_round(m, f, code)
        test = code.test(m, f) if code.test and m.mask is not False else None
        admits = tests_first and logged == (len(summary.events), len(summary.private))
        if test is not None:
            m.fork(test, code.node, None, lambda m, f: m.leave(done), f)
        if tests_first and m.mask is not False:
            run_round(m, f, code)
        found = test.term if test else None
        return found if len(self._paths.waiting) == before + 1 else None, found if admits else None

    def _define(
        self, carried: _Carried, code: LoopCode, test: Term | None, goes_on: Term, inner: set[Term]
    ) -> None:
        summary, round_ = self._summary, self.rounds[-1]
        changed: dict[Term, tuple[Term, ir.Node | None]] = {}
        for (memory, at), before in carried.items():
            after = memory.slots.get(at, before)
            if after.memory is not before.memory:
                summary.escaped.add(None)
                self._m.unmodelled(code.node, f"`{memory.name}` points elsewhere in later rounds")
            elif at in memory.slots and before.term and after.type is before.type and (new := term_of(after)):
                summary.recurrences[before.term] = new
                if new is before.term:
                    self._settle(new, new.operands[0])
                elif isinstance(before.term.type, IntType):
                    changed[before.term] = new, self._paths.held[memory].node
        replaced = substitution(self._settled if summary.is_for_proofs else {})
        afters = {old: replaced(new) if summary.is_for_proofs else new for old, (new, _) in changed.items()}
        selves = {old: replaced(old) for old in changed}
        for old, (_, node) in changed.items():
            start, type_, new = old.operands[0], old.type, afters[old]
            assert isinstance(type_, IntType)
            step = added(new, selves[old], type_)
            is_even = step is not None and step.coordinates.isdisjoint((round_, *inner))
            if step and is_even and (summary.is_for_proofs or (node and "load" not in step.kinds)):
                self._settle(old, term("+", type_, start, term("*", type_, round_, step)))
                summary.counters.append(Counter(node or code.node, old, round_, test))
            elif summary.is_for_proofs:
                states = {selves[each]: after for each, after in afters.items()}
                if form := shifted(new, selves[old], type_, replaced(goes_on)) or periodic(
                    selves[old], states
                ):
                    self._settle(old, form)
                elif new.coordinates.isdisjoint((round_, *inner)):
                    self._settle(old, term("?", None, round_, new, start))

    def _settle(self, carried: Term, definition: Term) -> None:
        self._summary.definitions[carried] = self._settled[carried] = definition

    def _check_objects(self, entering: dict[Memory, Contents], code: LoopCode) -> None:
        """Only numbers and pointers are carried from round to round."""
        for memory, contents in entering.items():
            if self._paths.held.get(memory) is not contents and self._m.mask is not False:
                for at, item in contents.slots.items():
                    if not isinstance(item.data, int | float | None) and memory.slots.get(at) is not item:
                        self._m.unmodelled(code.node, f"`{memory.name}` is another object in later rounds")

    def _finish(self, done: Target, before: dict[Memory, Contents]) -> None:
        """Nothing after the loop speaks of its round."""
        m, paths = self._m, self._paths
        changed = [x for x, now in paths.held.items() if x.born < done.born and now is not before.get(x)]
        for memory in changed if m.mask is not False else ():
            for at, item in memory.slots.items():
                if item.term and self._has_ended(item.term):
                    last = self._summary.definitions.get(item.term, item.term)
                    memory.slots[at] = item = item.retyped(item.type)
                    item.term = self.unknown() if self._has_ended(last) else last
                    paths.changed(memory)
        for index, path in enumerate(paths.waiting):
            if path.time >= done.born:
                paths.waiting[index] = path._replace(guard=narrowed(path.guard, self.unknown()))
        if m.mask not in (False, done.entered):
            m.mask = narrowed(done.entered or ONE, self.unknown())

    def _has_ended(self, value: Term) -> bool:
        return any(each.op == "round" and each not in self.rounds for each in value.coordinates)


def _swapped(carried: _Carried) -> dict[_Slot, _Slot]:
    """The pairs of pointers of which the round has left each with the other's value."""
    pointers = {(x.memory, x.term): slot for slot, x in carried.items() if x.memory and x.term}
    afters = ((slot, slot[0].slots.get(slot[1])) for slot in pointers.values())
    sources = {
        slot: pointers.get((after.memory, after.term)) for slot, after in afters if after and after.term
    }
    return {x: other for x, other in sources.items() if other and other != x and sources.get(other) == x}


def _fills_table(f: Frame, code: LoopCode) -> bool:
    """Whether it is an innermost loop that writes to a thread's own short array of whole numbers."""
    own = (f.locals.get(declaration) for declaration, _ in code.assigned)
    types = (x.type for x in own if isinstance(x, Ref) and x.memory and x.memory.space == "local")
    arrays = (x for x in types if isinstance(x, ArrayType) and isinstance(x.element, IntType))
    if not any((each.length or _MOST_UNROLLED) <= _LONGEST_TABLE for each in arrays):
        return False
    return _has_plain_test(code.node) and not any(isinstance(x, ir.Loop) for x in code.node.body.walk())


def _has_plain_test(loop: ir.Loop) -> bool:
    """One that can be evaluated twice."""
    parts = [*loop.condition.walk()] if loop.condition else []
    return bool(parts) and not any(isinstance(x, (ir.Assign, ir.Step, ir.Call)) for x in parts)


def _scales(code: LoopCode) -> bool:
    return kept_on(code.node, "_scales", lambda: _finds_scaling(code))


def _finds_scaling(code: LoopCode) -> bool:
    """Whether the loop multiplies or divides a variable of its test, which itself changes nothing.

    A tree whose levels are counted shifts other variables, between its barriers.
    """
    loop = code.node
    if not _has_plain_test(loop):
        return False
    for node in (each for part in (loop.step, loop.body) if part for each in part.walk()):
        if isinstance(node, ir.Assign) and isinstance(node.target, ir.Name):
            name, value = node.target.text, node.value
            operator = node.operator or (value.operator if isinstance(value, ir.Binary) else "")
            is_own = node.operator or (isinstance(value, ir.Binary) and value.left.text == name)
            is_level = operator in ("<<", ">>") and is_own and "sync" in loop.text
            if is_level or (operator in _SCALINGS and name in code.tested):
                return True
    return False
