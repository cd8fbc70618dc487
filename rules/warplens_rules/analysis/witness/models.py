"""Turns the solver's models into replays, for the questions that no other replay has answered."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from warplens_rules.analysis.verdicts import BARRIERS, BOUNDS, RACES
from warplens_rules.analysis.witness.subjects import Subject, Trial
from warplens_rules.analysis.witness.telling import parameter_of
from warplens_rules.model.types import IntType
from warplens_rules.modes.data import Data
from warplens_rules.modes.symbolic.arguments import scalars_of
from warplens_rules.solve.answers import OPEN, Model
from warplens_rules.solve.inquiry import Inquiry, Question
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.terms import ZERO, Term, built_in, constant, term

# Of each kind, this many questions are looked at, and this many get a model.
_MOST_SEEN, _MOST_MODELS = 3, 2
# A model with no larger size shows what the least sizes do.
_LEAST = 2


def _questions(subject: Subject, first: Trial) -> Iterator[tuple[Inquiry, Question]]:
    """Those that a replay could show to be a bug. Free pitches and indices nearly always admit a race."""
    analysis, run = subject.analysis, first.run
    has_lengths = subject.trace is not None and any(x.size and not x.foreign for x in first.launch.buffers)
    wanted = {
        BARRIERS: bool(run.barriers),
        RACES: bool(run.shared),
        # With several sizes, a model is slow to find and mostly breaks a relation between them.
        BOUNDS: len(subject.sizes) < 2 and (bool(subject.trace and run.shared) or has_lengths),
    }
    is_open = subject.sizes or run.gaps
    if not is_open or not any(wanted.values()) or run.stopped:
        return
    verdicts = analysis.verdicts(first.launch.kernel)
    for rule in (
        rule for rule, is_wanted in wanted.items() if is_wanted and verdicts.by_rule[rule] == "sampled"
    ):
        if rule == BOUNDS and BOUNDS in verdicts.settled:
            continue
        inquiry = analysis.inquiry(subject.base)
        asked = {BARRIERS: inquiry.barriers, RACES: inquiry.races, BOUNDS: inquiry.overruns}[rule]
        if next(asked(), None) is None or inquiry.spent:
            # What has used up a proof's budget would use up a model's too.
            continue
        by_sites = {frozenset(x.site for x in each.events): each for each in islice(asked(), _MOST_SEEN)}
        new = (each for sites, each in by_sites.items() if subject.faulted.isdisjoint(sites))
        yield from ((inquiry, each) for each in islice(filter(_is_telling, new), _MOST_MODELS))


def _is_telling(question: Question) -> bool:
    if question.kind == "barrier":
        return True
    kinds = {kind for each in question.events for kind in each.offsets.kinds}
    if question.kind == "overrun":
        return kinds.isdisjoint(("load", "unknown", "carried"))
    one, other = question.events
    is_exchange = one.site != other.site and "read" in (one.kind, other.kind)
    return is_exchange and one.address.memory.space == "shared" and kinds.isdisjoint(("load", "parameter"))


def _symbols(subject: Subject) -> dict[str, Term]:
    """Those of the sizes, by the input's name."""
    formulas, names = subject.base.formulas, {item.name for item in subject.sizes}
    if formulas is None:
        own = (each for each in scalars_of(subject.base.instance) if isinstance(each.type, IntType))
        return {each.name: each.symbol for each in own if each.name in names}
    terms = (*formulas.grid, *formulas.lengths, *(x for each in formulas.arguments for x in each.values()))
    return {name: x for each in terms if each for name, x in symbols_in(each).items() if name in names}


def modelled(subject: Subject, first: Trial) -> Iterator[Trial]:
    launch, symbols = first.launch, _symbols(subject)
    extra = [term(">", None, each, ZERO) for each in symbols.values()]
    if subject.trace is None or launch.guessed_block:
        sizes = zip("xyz", first.run.block, strict=True)
        extra += [term("==", None, built_in("blockDim", axis), constant(size)) for axis, size in sizes]
    pointers = {
        parameter_of(launch, getattr(x.memory, "index", -1)): x
        for x in reversed(launch.arguments)
        if x.memory
    }
    for inquiry, question in _questions(subject, first):
        model = inquiry.model(question, *extra) if subject.can_afford else None
        if model is OPEN:
            return
        if not isinstance(model, Model):
            continue
        values = {name: model.value(symbol) for name, symbol in symbols.items()}
        cells = tuple(
            (pointer.memory.index, load.offset + (pointer.data or 0), load.value)
            for load in model.loads
            if (pointer := pointers.get(load.memory)) and pointer.memory and 0 <= load.value < 1 << 62
        )
        data = Data(cells=cells, written=first.written) if first.run.gaps else None
        is_small = not cells and values and max(values.values()) <= _LEAST
        if trial := subject.attempt("small" if is_small else "model", subject.fitted(values), data):
            yield trial
