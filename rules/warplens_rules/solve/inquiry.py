"""The questions about one summary in one context, and their answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import count
from typing import Any

from warplens_rules.interpret.flow import Cancelled
from warplens_rules.modes.symbolic.summary import Summary, Tile
from warplens_rules.solve import engine
from warplens_rules.solve.algebra.atoms import FALSE, TRUE, Test
from warplens_rules.solve.algebra.query import Query
from warplens_rules.solve.answers import IMPOSSIBLE, Answer, Model, NoModel
from warplens_rules.solve.asking import Asking, Reply
from warplens_rules.solve.context import Context, other
from warplens_rules.solve.premises import preconditions, ranges_of, with_equalities
from warplens_rules.solve.questions.barriers import Barriers
from warplens_rules.solve.questions.bounds import Bounds, Located
from warplens_rules.solve.questions.question import Judge, Placed, Question, placed
from warplens_rules.solve.questions.races import Races
from warplens_rules.solve.questions.tickets import Tickets
from warplens_rules.solve.smallest import Search
from warplens_rules.solve.symbols import Symbols
from warplens_rules.values.events import Access, Arrive, Event, Reach, Wait
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import Term, built_in, constant, substitution, term

__all__ = ["Inquiry", "Question", "ask", "other", "preconditions"]

# For each kind of question, in the units of a `Reply`.
_BUDGET, _REPEATED = 900, 0.5
_SIZES = [built_in(variable, axis) for variable in ("blockDim", "gridDim") for axis in "xyz"]
_THREADS = term("*", None, term("*", None, *_SIZES[:2]), _SIZES[2])
_LEGAL = (
    term("<=", None, _THREADS, constant(1024)),
    *(term(">", None, each, constant(0)) for each in _SIZES),
)


class _Spent(Exception):
    """The budget ran out at a question."""


class Inquiry:
    """Its iterators give the questions that may hold. Out of budget, they end with the one at hand."""

    def __init__(
        self, summary: Summary, context: Context, cancelled: Callable[[], bool] | None = None
    ) -> None:
        self.summary, self.context, self.cancelled = summary, context, cancelled
        self.preconditions = preconditions(summary)
        constraints = [*context.constraints, *(each.holds for each in self.preconditions)]
        values = with_equalities(dict(context.values), constraints)
        ranges = ranges_of(Symbols(summary, values, {}, context), constraints) if constraints else {}
        s = self.symbols = Symbols(summary, values, ranges, context)
        given = [
            s.algebra.equal(s.value(x, s.first), s.address(values[x], s.first)) for x in _SIZES if x in values
        ]
        self._premises = [*s.algebra.conjuncts([*(s.truth(x, s.first) for x in constraints), *given])]
        self._asking = Asking(s.algebra, self._premises, self._pause)
        self._bounds = Bounds(s, summary, context)
        self._models: dict[Any, Answer] = {}
        self._found: dict[str, tuple[list[Question], Iterator[Question]]] = {}
        # The kinds of question whose budget ran out.
        self.spent: set[str] = set()
        # What it took for each kind to get to its first question that may hold, or to the end.
        self.costs: dict[str, float] = {}
        self.has_equal_stores = False
        # The inquiry that showed which constants this one's summary could be made for.
        self.general: Inquiry | None = None

    # The summary

    @cached_property
    def _placed(self) -> list[Placed[Any]]:
        return placed(self.summary)

    @cached_property
    def located(self) -> list[tuple[Event, tuple[Term, ...]]]:
        """Each event with the rounds that it is in."""
        return [(each.event, each.rounds) for each in self._placed]

    @cached_property
    def accesses(self) -> list[Located]:
        return [(x.event, x.rounds) for x in self._placed if isinstance(x.event, Access)]

    @cached_property
    def _meetings(self) -> list[Placed[Arrive]]:
        """The arrivals at which a thread waits at once."""
        pairs = zip(self._placed, self.summary.events[1:], strict=False)
        return [x for x, following in pairs if isinstance(following, Wait) and following.on is x.event]

    @cached_property
    def _divergence(self) -> Barriers:
        return Barriers(self.symbols, self.summary, self._meetings)

    @property
    def counts_exits(self) -> bool:
        return self._divergence.counts_exits

    @cached_property
    def unmeasured(self) -> list[Memory]:
        """The memories that are accessed, and whose length is not known."""
        memories = (each.address.memory for each, _ in (*self.accesses, *self.summary.private))
        return [each for each in dict.fromkeys(memories) if each and self._bounds.length(each) is None]

    # Questions

    def barriers(self) -> Iterator[Question]:
        """Those of a block or of the grid."""
        chosen = [each for each in self._meetings if each.event.scope > Reach.WARP]
        return self._kept("barriers", lambda may: self._divergence.among(chosen, may))

    def tile_barriers(self) -> Iterator[Question]:
        """Those of a whole warp or tile."""
        chosen = [x for x in self._meetings if isinstance(x.event.named, Tile) and x.event.orders]
        return self._kept("tiles", lambda may: self._divergence.among(chosen, may))

    def shuffles(self) -> Iterator[Question]:
        """The shuffles and votes of a whole warp or tile."""
        chosen = [x for x in self._meetings if isinstance(x.event.named, Tile) and not x.event.orders]
        return self._kept("shuffles", lambda may: self._divergence.among(chosen, may))

    def races(self) -> Iterator[Question]:
        """Where there are none, that holds if no barrier of a block or of the grid diverges."""
        return self._kept("races", self._races)

    def _races(self, may: Judge) -> Iterator[Question]:
        barriers = [each for each in self._meetings if each.event.orders]
        is_vague = any(x.event.scope == Reach.WARP and x.event.named is None for x in barriers)
        in_tiles = not is_vague and next(self.tile_barriers(), None) is None
        usable = [
            each
            for each in barriers
            if each.event.scope > Reach.WARP or (in_tiles and isinstance(each.event.named, Tile))
        ]
        by_memory: dict[Memory, list[Placed[Access]]] = {}
        for each in self._placed:
            if isinstance(each.event, Access) and each.event.address.memory in self.summary.stored:
                by_memory.setdefault(each.event.address.memory, []).append(each)
        tickets = Tickets(self.symbols, self.summary, [x for each in by_memory.values() for x in each])
        races = Races(self.symbols, usable, tickets, may)
        for memory, accesses in by_memory.items():
            yield from races.on(memory, accesses)
        self.has_equal_stores = races.has_equal_stores

    def overruns(self) -> Iterator[Question]:
        """Of the memories whose length is known."""
        accesses = [*self.accesses, *self.summary.private]
        return self._kept("overruns", lambda may: self._bounds.overruns(accesses, may))

    def shared_overruns(self) -> Iterator[Question]:
        """Of the shared arrays with a size of their own."""
        static = [each for each in self.summary.shared if each.size]
        accesses = [each for each in self.accesses if each[0].address.memory in static]
        return self._kept("shared", lambda may: self._bounds.overruns(accesses, may))

    def overflows(self) -> Iterator[Question]:
        return self._kept("overflows", lambda may: self._bounds.overflows(self.summary, self.accesses, may))

    def reaching(self, event: Event | None, *extra: Term) -> Question:
        """Whether a thread can get to the event with these terms holding. With no event, only the terms."""
        s = self.symbols
        view = s.inside(
            s.first, next((x.rounds for x in self._placed if x.event is event), ()) if event else ()
        )
        question = Question("reach", (event,) * bool(event), (view, s.far), [])
        question.tests = [s.truth(event.guard, view) if event else TRUE, *self._extra(question, extra)]
        return question

    def _kept(self, kind: str, ask_all: Callable[[Judge], Iterator[Question]]) -> Iterator[Question]:
        if kind not in self._found:
            self._found[kind] = [], self._within_budget(kind, ask_all)
        found, rest = self._found[kind]
        for index in count():
            if index == len(found):
                try:
                    found += [each] if (each := next(rest, None)) else []
                except BaseException:
                    self._found.pop(kind, None)
                    raise
            if index == len(found):
                return
            yield found[index]

    def _within_budget(self, kind: str, ask_all: Callable[[Judge], Iterator[Question]]) -> Iterator[Question]:
        spent, seen = 0.0, set[int]()

        def may(question: Question) -> bool:
            nonlocal spent
            reply = self._answer(question, [])
            spent += min(reply.cost, _REPEATED) if reply.text in seen else reply.cost
            seen.add(reply.text)
            if not self._found[kind][0]:
                self.costs[kind] = spent
            if spent >= _BUDGET:
                raise _Spent(question)
            return reply.can_hold is not False

        try:
            yield from ask_all(may)
        except _Spent as end:
            self.spent.add(kind)
            yield end.args[0]

    # Answers

    def may(self, question: Question, *extra: Term) -> bool:
        """False only if it is impossible. The extra terms are those of thread 0, but for `other` parts."""
        return self._answer(question, self._extra(question, extra)).can_hold is not False

    def model(self, question: Question, *extra: Term) -> Answer:
        """The smallest that is found."""
        if (question, extra) not in self._models:
            s, tests = self.symbols, self._extra(question, extra)
            found: dict[int, int] | NoModel = IMPOSSIBLE
            if self._answer(question, tests).can_hold is not False:
                query = Query(s.algebra)
                legal = [s.truth(each, s.first) for each in _LEGAL]
                query.require([*question.tests, *question.refinements(), *tests, *self._premises, *legal])
                self._mention_all(query)
                query.add_lemmas(self._asking.lemmas)
                found = Search(s, query, self._pause).run()
            self._models[question, extra] = (
                Model(s, question.views, found) if isinstance(found, dict) else found
            )
        return self._models[question, extra]

    def _mention_all(self, query: Query) -> None:
        """A model needs the launch's shape, and the address of each load."""
        s = self.symbols
        pending = [s.value(each, s.first) for each in (*_SIZES, *(x for _, x in self.context.values))]
        done: set[int] = set()
        while pending:
            for p in pending:
                query.mention(p)
            query.require([])
            new = [each for each in query.atoms if each not in done]
            done.update(new)
            pending = [p for each in new for p in s.algebra.atoms[each].operands]

    @cached_property
    def is_satisfiable(self) -> bool | None:
        """Whether some legal launch meets all constraints and preconditions."""
        s = self.symbols
        tests = [x for x in (*self._premises, *(s.truth(each, s.first) for each in _LEGAL)) if x != TRUE]
        if not tests or FALSE in tests:
            return not tests
        query = Query(s.algebra)
        query.require(tests)
        query.add_lemmas(self._asking.lemmas)
        return engine.can_hold(query.take_text() + query.exactness())[0]

    def _extra(self, question: Question, extra: Iterable[Term]) -> list[Test]:
        s, tests = self.symbols, []
        for each in extra:
            theirs = {
                x: s.standing_for(x.operands[0], question.views[1]) for x in each.parts if x.op == "other"
            }
            tests.append(s.truth(substitution(theirs)(each), question.views[0]))
        return tests

    def _answer(self, question: Question, extra: list[Test]) -> Reply:
        core, rest = question.tests[: question.core], [*question.tests[question.core :], *extra]
        reply = self._asking.ask(core, rest)
        if reply.can_hold and (more := [each for each in question.refinements() if each != TRUE]):
            refined = self._asking.ask([], [*core, *rest, *more])
            return Reply(refined.can_hold, reply.cost + refined.cost, refined.text)
        return reply

    def _pause(self) -> None:
        if self.cancelled is not None and self.cancelled():
            raise Cancelled


def ask(constraints: Iterable[Term], cancelled: Callable[[], bool] | None = None) -> Answer:
    """The smallest values of the symbols for which all the terms hold."""
    inquiry = Inquiry(Summary(), Context(constraints=tuple(constraints)), cancelled)
    return inquiry.model(inquiry.reaching(None))
