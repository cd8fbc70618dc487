"""Finds a witness for whatever the solver can't rule out, where the user has said how a kernel is launched.

With `--block`, the question is whether a kernel that stands alone fails for any arguments and data that keep
to the written conditions. So every model is replayed, also one that callers may well keep clear of.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from warplens_rules.analysis.made_up import dimensions, shapes_for
from warplens_rules.analysis.race_reach import is_admitted
from warplens_rules.analysis.verdicts import BARRIERS, BOUNDS, FAULTS, RACES
from warplens_rules.analysis.witness.found import Found
from warplens_rules.analysis.witness.grading import Grader
from warplens_rules.analysis.witness.subjects import Subject, Trial
from warplens_rules.analysis.witness.telling import when_data, with_numbers
from warplens_rules.judge.facts import DivergentBarrier, FailedAssertion, Fault, OutOfBounds, Race
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import LONG, FloatType, IntType, PointerType
from warplens_rules.modes.data import Data, bit_of
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampled.replay import Replayed
from warplens_rules.modes.sampler import Sampler
from warplens_rules.modes.symbolic.arguments import Scalar, is_set, scalars_of
from warplens_rules.solve.answers import OPEN, Model
from warplens_rules.solve.inquiry import Inquiry
from warplens_rules.values.conversions import convert
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.taint import BLOCK, BOUND, MADE_UP, MATCH
from warplens_rules.values.value import Value

_MOST_MODELS, _MOST_OPEN, _MOST_INSTANTIATIONS = 6, 2, 4
# The operations for the replays of one kind of fault.
_BUDGET = 60_000


class _Candidate(NamedTuple):
    launch: Launch
    blocks: list[Shape] | None = None
    cells: tuple[tuple[int, int, int], ...] = ()
    # The arguments that the model speaks of.
    numbers: tuple[tuple[str, int], ...] = ()


def refutations(subject: Subject, first: Trial, found: Collection[type]) -> Iterator[Found]:
    """At most one for each verdict. `found` has the kinds of fault that are already reported."""
    kernel = first.launch.kernel
    verdicts, bases = subject.analysis.verdicts(kernel), subject.analysis.each_instantiation(kernel)
    for rule, kind in FAULTS.items():
        is_shown = kind in found or any(_is_reported(each, first) for each in first.run.of(kind))
        if rule not in verdicts.settled and not is_shown:
            refuters = (_Refuter(subject, first, base, rule) for base in bases[:_MOST_INSTANTIATIONS])
            yield from islice((each for refuter in refuters for each in refuter.search()), 1)


def _is_reported(fault: Fault, first: Trial) -> bool:
    return not isinstance(fault, Race) or is_admitted(fault, first.launch, first.run)


def _argument(launch: Launch, scalar: Scalar) -> Value | None:
    value = launch.arguments[scalar.position] if scalar.position < len(launch.arguments) else None
    return value.data.get(scalar.offset) if value and value.data.__class__ is dict else value


class _Refuter:
    def __init__(self, subject: Subject, first: Trial, base: Launch, rule: str) -> None:
        self._subject, self._analysis, self._first, self._rule = subject, subject.analysis, first, rule
        self._base = base
        self._scalars = {x: value for x in scalars_of(base.instance) if (value := _argument(base, x))}
        pointers = ((x.name, value.memory) for x, value in self._scalars.items())
        self._buffers = {name: each.index for name, each in pointers if each in base.buffers}
        self._distinct = {self._buffers[x] for x in subject.assumed.distinct if x in self._buffers}
        is_followed = self._analysis.verdicts(base.kernel).obstacle is None
        self._inquiry = self._analysis.inquiry(base) if is_followed else None

    def search(self) -> Iterator[Found]:
        spent = 0
        for candidate in filter(lambda each: self._subject.assumed.admit(each.launch), self._candidates()):
            tries = [(data, False) for data in self._data(candidate)]
            # A model may speak of a round in the middle of a long loop.
            for data, every_round in (*tries, *[(tries[0][0], True)] * bool(candidate.blocks)):
                launch = replace(candidate.launch, data=data, sample="odd")
                run = self._analysis.runner.run(launch, candidate.blocks, every_round=every_round)
                assert isinstance(run, Replayed)
                faults = () if run.of(FailedAssertion) else run.of(FAULTS[self._rule])
                yield from (self._found(candidate, launch, run, x) for x in faults if self._is_sure(x))
                if (spent := spent + run.ops) > _BUDGET:
                    return

    def _candidates(self) -> Iterator[_Candidate]:
        if inquiry := self._inquiry:
            asked = {BARRIERS: inquiry.barriers, RACES: inquiry.races, BOUNDS: inquiry.overruns}[self._rule]
            left = _MOST_OPEN
            for question in islice(asked(), _MOST_MODELS):
                if isinstance(model := inquiry.model(question), Model):
                    yield self._of_model(inquiry, model, len(question.views))
                elif model is OPEN and not (left := left - 1):
                    break
        options = self._analysis.options
        is_first = self._base.key[1] == self._subject.base.key[1]
        if not (options.grid and is_first) or self._rule == BOUNDS:
            return
        for sizes in ({}, {item.name: 1 for item in self._subject.sizes}):
            launch = self._analysis.lone(self._subject.base.kernel, sizes)
            numbers = tuple((item.name, item.value) for item in launch.inputs)
            yield _Candidate(next(shapes_for(launch, options.block, options.grid)), numbers=numbers)

    def _of_model(self, inquiry: Inquiry, model: Model, threads: int) -> _Candidate:
        base, s = self._base, inquiry.symbols
        numbers = {
            each: model.value(each.symbol)
            for each in self._scalars
            if isinstance(each.type, IntType | FloatType)
            if each.symbol in model.symbols or s.stand_in(each.symbol, s.first)
        }
        chosen = {item.name: 1 for item in base.inputs}
        for scalar, number in numbers.items():
            chosen |= {item.name: number for item in base.inputs_of(self._scalars[scalar].taint)}
        for buffer in (each for each in base.buffers if each.symbol):
            loads = (x for x in model.loads if x.memory == buffer.name and x.offset in buffer.slots)
            chosen |= {y.name: x.value for x in loads for y in base.inputs_of(buffer.slots[x.offset].taint)}
        launch = self._analysis.with_samples(base.kernel, Sampler(chosen=chosen), base.instance.arguments)
        for scalar, value in self._scalars.items():
            if isinstance(scalar.type, PointerType) and model.symbols.get(is_set(scalar.name)) == 0:
                _pass(launch, scalar, Value(scalar.type, 0))
            elif value.data is None and isinstance(scalar.type, IntType | FloatType):
                _pass(launch, scalar, convert(Value(LONG, numbers.get(scalar, 1)), scalar.type))
        cells = tuple(
            (self._buffers[load.memory], load.offset, (load.value + (1 << 63)) % (1 << 64) - (1 << 63))
            for load in (*model.later_loads, *model.loads)
            if load.memory in self._buffers
        )
        block, grid = (dimensions(model.shape(each)) for each in ("blockDim", "gridDim"))
        blocks = [*dict.fromkeys(model.block(each) for each in range(threads))]
        named = tuple((each.name, number) for each, number in numbers.items())
        return _Candidate(replace(launch, block=block, grid=grid), blocks, cells, named)

    def _data(self, candidate: _Candidate) -> Iterator[Data]:
        """A model says nothing of what other threads load, nor of what passes through shared memory."""
        free = [each for each in self._buffers.values() if each not in self._distinct]
        stored = {each.name for each in self._analysis.summary(self._base).stored}
        written = self._first.written | {index for name, index in self._buffers.items() if name in stored}
        rising = Data(cells=candidate.cells, written=written)
        yield rising
        for values in ((), (0,), (1,)) if free else ():
            yield rising._replace(dealt=tuple((index, values) for index in free))

    def _is_sure(self, fault: Fault) -> bool:
        if isinstance(fault, Race) and (fault.offset is None or fault.condition or fault.flaw):
            return False
        if isinstance(fault, OutOfBounds) and (not fault.memory.size or fault.taint & MADE_UP):
            return False
        return not any(fault.taint & bit_of(each) for each in self._distinct)

    def _found(self, candidate: _Candidate, launch: Launch, run: Replayed, fault: Fault) -> Found:
        """It is a bug unless it takes data, or an argument, of which nothing is written down."""
        steering = Grader(Trial("model", launch, run), self._first).steering_of(fault)
        is_exchange = isinstance(fault, Race) and fault.memory.space == "shared"
        needed = fault.taint | (0 if is_exchange else steering)
        written = [*self._subject.assumed.terms]
        if self._inquiry:
            written += [each.holds for each in (self._inquiry.general or self._inquiry).preconditions]
        held = {name for each in written for name in symbols_in(each)}
        is_open = (
            fault.taint & MADE_UP
            or (steering & MADE_UP and steering & (MATCH | BOUND))
            or (needed & BLOCK and not self._analysis.options.grid)
            or any(item.name not in held for item in launch.inputs_of(needed))
        )
        when = (with_numbers(candidate.numbers), when_data(launch, run, fault, steering))
        is_bug = isinstance(fault, DivergentBarrier) or not is_open
        launch = replace(launch, sample="replay")
        return Found(
            launch, run, fault, "warning" if is_bug else "information", ", ".join(filter(None, when))
        )


def _pass(launch: Launch, scalar: Scalar, value: Value) -> None:
    whole = launch.arguments[scalar.position]
    if whole.data.__class__ is dict:
        whole.data[scalar.offset] = value
    else:
        launch.arguments[scalar.position] = value
