"""Whether an inquiry proves a kernel free of each fault. One proof may rest on another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

from warplens_rules.model.ir import Node
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.solve.inquiry import Inquiry, Question, preconditions
from warplens_rules.values.events import SEEN, THREADS, Access, Arrive, Fence, Gap, Reach, Wait
from warplens_rules.values.sums import conjuncts
from warplens_rules.values.terms import Term


def obstacle(summary: Summary, launch: Launch) -> tuple[Node, str] | None:
    """Why no proof can be made of the summary."""
    if gap := next((each for each in summary.events if isinstance(each, Gap)), None):
        return gap.site.node, gap.reason
    for event, following in pairwise([*summary.events, None]):
        assert event is not None
        is_barrier = type(event) is Arrive and isinstance(following, Wait) and following.on is event
        is_plain = type(event) in (Access, Fence) or (is_barrier and event.scope != Reach.CLUSTER)  # type: ignore[attr-defined]
        is_met = type(event) is Wait and (event.on is SEEN or type(event.on) is Arrive)
        if event.agent is not THREADS or not (is_plain or is_met):
            return event.site.node, "proofs don't cover asynchronous work or split barriers"
    for node, holds in preconditions(summary):
        if any(map(_equates_pointers, conjuncts(holds))):
            return node, "proofs take two pointer parameters to lie apart"
    if summary.escaped:
        return launch.kernel, "a pointer goes where it can't be followed"
    return None


def _equates_pointers(test: Term) -> bool:
    while test.op == "!=" and test.operands[1].number == 0:
        test = test.operands[0]
    return test.op == "call" and test.label.startswith("== of ") and test.label.count(" of ") == 2


def has_hidden_overlap(summary: Summary, launch: Launch) -> bool:
    """Whether the launch leads to one buffer in two ways that the summary keeps apart."""
    parts = (
        x
        for value in launch.arguments
        for x in (value.data.values() if value.data.__class__ is dict else [value])
    )
    passed = {each.memory for each in parts if each.memory}
    if any(each.symbol and each.name in summary.memories for each in passed):
        return True
    held = [x.memory for buffer in launch.buffers for x in buffer.slots.values() if x.memory]
    return bool(summary.pointees) and (len(set(held)) < len(held) or not passed.isdisjoint(held))


def _none(questions: Iterator[Question]) -> bool:
    return next(questions, None) is None


def is_free_of_races(inquiry: Inquiry) -> bool:
    return _none(inquiry.barriers()) and _none(inquiry.races()) and _trades_hold(inquiry)


def barriers_converge(inquiry: Inquiry) -> bool:
    if not (_none(inquiry.barriers()) and _none(inquiry.tile_barriers())):
        return False
    summary = inquiry.summary
    barriers = [(x.guard, rounds) for x, rounds in inquiry.located if isinstance(x, Arrive) and x.orders]
    around = {round_ for _, rounds in barriers for round_ in rounds}
    tests = [(loop.goes_on, loop.rounds) for loop in summary.loops if loop.rounds[-1] in around]
    exits = [(each.guard, each.rounds) for each in summary.exits] if barriers else []
    return _loads_hold(inquiry, [*barriers, *tests, *exits])


def has_no_overrun(inquiry: Inquiry) -> bool:
    """Of the memories whose length is known."""
    return _none(inquiry.overruns()) and _loads_hold(inquiry, _of_accesses(inquiry))


def _of_accesses(inquiry: Inquiry) -> list[tuple[Term, tuple[Term, ...]]]:
    accesses = (*inquiry.accesses, *inquiry.summary.private)
    return [(value, rounds) for each, rounds in accesses for value in (each.guard, each.offsets)]


def _loads_hold(inquiry: Inquiry, terms: Iterable[tuple[Term, tuple[Term, ...]]]) -> bool:
    """Loads of what the kernel stores to are as the summary says only up to the first race."""
    summary = inquiry.summary
    for part in inquiry.symbols.levels.sources(terms):
        if part.op == "common" or (part.op == "load" and summary.memories[part.label] in summary.stored):
            return is_free_of_races(inquiry)
    return True


def _trades_hold(inquiry: Inquiry) -> bool:
    """The lanes of a warp agree on the result of a vote only if they all take part."""
    traded = inquiry.summary.traded
    stored = [(x.value.term, rounds) for x, rounds in inquiry.accesses if x.value and x.value.term]
    terms = [(x.guard, rounds) for x, rounds in inquiry.located] + _of_accesses(inquiry)
    terms += stored if inquiry.has_equal_stores else []
    matters = traded and any(
        x.op == "common" and x.label in traded for x in inquiry.symbols.levels.sources(terms)
    )
    return not matters or _none(inquiry.shuffles())


def overflows(inquiry: Inquiry) -> set[Term]:
    """What may wrap around even where all free sizes are small."""
    s = inquiry.symbols
    for event, rounds in inquiry.located:
        view = s.inside(s.first, rounds)
        s.truth(event.guard, view)
        if isinstance(event, Access):
            s.value(event.offsets, view)
    return s.wrapped
