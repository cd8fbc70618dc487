"""Takes a graded fault the rest of the way: confirms it, makes it small, and finds what it assumes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from warplens_rules.analysis.witness.found import Found, Grade, Need, Operand, operand_for
from warplens_rules.analysis.witness.grading import Grader, Worth, along, is_update
from warplens_rules.analysis.witness.subjects import Subject, Trial, sites_of
from warplens_rules.analysis.witness.telling import parameter_of, when_data, with_sizes
from warplens_rules.judge.facts import Fault, OutOfBounds, Race
from warplens_rules.model.types import IntType
from warplens_rules.modes.data import bit_of, buffers_in
from warplens_rules.modes.launch import Input, taint_of
from warplens_rules.modes.sampled.replay import Replayed
from warplens_rules.values.taint import BLOCK, FOLDED, MADE_UP, NOT_FROM_SOURCE

_MOST_PER_LAUNCH = 6
_LARGEST_LEAST = 8
_WIDEST_ELEMENT = 32


class Scales:
    def __init__(self, subject: Subject, first: Trial, seen: set[object]) -> None:
        self.subject, self.first, self.seen = subject, first, seen
        self.with_data: list[Trial] = []
        self.with_sizes: list[Trial] = []
        self._left = _MOST_PER_LAUNCH
        launch = first.launch
        names = subject.assumed.distinct
        self.distinct = sum(bit_of(x.index) for x in launch.buffers if parameter_of(launch, x.index) in names)

    def weigh(self, trial: Trial, only: list[Fault] | None = None) -> Iterator[Found]:
        grader = Grader(trial, self.first)
        for fault in trial.run.faults if only is None else only:
            if trial.kind != "data" or not fault.taint & MADE_UP:
                self.subject.faulted.add(fault.site)
            # One mistake shows at several accesses to its memory.
            cause = (type(fault), getattr(getattr(fault, "memory", None), "name", None))
            keys = {sites_of(fault), *([] if isinstance(fault, Race) else [cause])}
            is_known = trial.kind == "data" and self.first.like(fault)
            if keys & self.seen or is_known or not self._left or fault.taint & self.distinct:
                continue
            worth = grader.worth(fault)
            if worth is None or (worth, cause) in self.seen:
                continue
            self._left -= 1
            self.subject.allow_more()
            if self.subject.with_every_shape(trial, fault) and (found := self._settled(trial, fault, worth)):
                self.seen |= {(worth, cause)} if found.grade == "information" else keys
                yield found

    def weigh_wide_data(self, rising: Trial) -> Iterator[Found]:
        """A remainder that is too large for its array shows only beside data that is larger still."""
        data = rising.launch.data
        if data and any(each.taint & FOLDED for each in rising.run.of(OutOfBounds)):
            wide = self._with(rising, start=1031, step=100_003)
            yield from self.weigh(wide) if wide else ()

    def _with(self, trial: Trial, **changes: int) -> Trial | None:
        assert trial.launch.data is not None
        data = trial.launch.data._replace(**changes)  # type: ignore[arg-type]
        return self.subject.replay(trial.kind, trial.unshaped or trial.launch, data, trial.pinned)

    def _settled(self, trial: Trial, fault: Fault, worth: Worth) -> Found | None:
        if worth == "repeats":
            return self._repeats(trial, fault)
        if worth == "order":
            return self._order(trial, fault)
        if worth in ("most", "least"):
            return self._bound(trial, fault, worth)
        if worth == "if-always" and not self._is_always(trial, fault):
            return None
        trial, fault = self._smallest(trial, fault)
        launch, run = trial.launch, trial.run
        free = fault.taint | run.path | launch.path | taint_of(launch.grid) | taint_of(launch.block)
        is_made_up = isinstance(run, Replayed) and any(run.flow.loads.values())
        is_certain = not (is_made_up or (free | Grader(trial, self.first).involved(fault)) & NOT_FROM_SOURCE)
        return self._found(trial, fault, "error" if is_certain else "warning")

    def _is_always(self, trial: Trial, fault: Fault) -> bool:
        if trial.kind != "data":
            is_steady = len(self.with_sizes) > 1 and all(each.like(fault) for each in self.with_sizes)
            return is_steady and not self._ends_with_wide_strides(trial, fault)
        assert isinstance(trial.run, Replayed)
        if not any(trial.run.flow.loads.values()):
            return True
        steering = Grader(trial, self.first).steering_of(fault)
        if not steering & MADE_UP and not all(each.like(fault) for each in self.with_data):
            return False
        other = self._with(trial, start=67, step=301)
        return other is not None and other.like(fault) is not None

    def _ends_with_wide_strides(self, trial: Trial, fault: Fault) -> bool:
        """An input that bounds nothing is a stride. It may count bytes, and so be far above every size."""
        launch = trial.launch
        bounds = trial.run.path | taint_of(launch.grid) | taint_of(launch.block)
        strides = [item.name for item in launch.inputs_of(fault.taint & ~bounds) if item.is_size]
        if not strides:
            return False
        wide = dict.fromkeys(strides, _WIDEST_ELEMENT * max(trial.values.values()))
        other = self.subject.attempt(trial.kind, self.subject.fitted(trial.values | wide, strides))
        return other is not None and not other.like(fault)

    def _sizes_of(self, trial: Trial, fault: Fault) -> list[Input]:
        grader = Grader(trial, self.first)
        taint = grader.involved(fault) | grader.steering_of(fault)
        taint |= along(trial.launch, BLOCK if getattr(fault, "level", "") == "grid" else taint)
        # A branch that has ended may have left out a barrier or a store.
        inputs = grader.inputs(taint) or grader.inputs(trial.run.path * (trial.kind != "data"))
        return [item for item in inputs if item.is_size]

    def _smallest(self, trial: Trial, fault: Fault) -> tuple[Trial, Fault]:
        """What the host wrote stays as it is, and so do its sizes."""
        own = {item.name for item in (self.subject.trace or self.subject.base).inputs}
        names = [item.name for item in self._sizes_of(trial, fault) if item.name in own]
        if not names or (trial.launch.data and trial.launch.data.digest):
            return trial, fault

        def fails(other: Trial) -> bool:
            same = other.like(fault)
            # The rules tell races apart by how far they reach.
            if isinstance(same, Race) and isinstance(fault, Race) and not is_update(fault):
                return same.level == fault.level
            return same is not None

        trial = self.subject.smallest(trial, names, fails)
        return trial, trial.like(fault) or fault

    def _found(self, trial: Trial, fault: Fault, grade: Grade, need: Need | None = None) -> Found:
        launch, run = trial.launch, trial.run
        when = [with_sizes(launch, sum(item.bit for item in self._sizes_of(trial, fault)) | trial.pinned)]
        if isinstance(run, Replayed):
            when.append(when_data(launch, run, fault, Grader(trial, self.first).steering_of(fault)))
        return Found(replace(launch, sample="replay"), run, fault, grade, ", ".join(filter(None, when)), need)

    def _repeats(self, trial: Trial, fault: Fault) -> Found | None:
        """Only if neighbouring numbers are enough to keep the threads apart."""
        assert isinstance(trial.run, Replayed) and trial.launch.data is not None
        (index, *others), loads = buffers_in(fault.taint), trial.run.flow.loads
        name = parameter_of(trial.launch, index)
        if others or name is None or not all(isinstance(each.value.type, IntType) for each in loads[index]):
            return None
        rest = tuple(each for each in trial.launch.data.dealt if each[0] != index)
        apart = self._with(trial, dealt=rest, **({} if trial.run.flow.bounded else {"step": 1}))  # type: ignore[arg-type]
        if apart is None or apart.like(fault):
            return None
        return self._found(
            *self._smallest(trial, fault), "information", Need("distinct({})", (Operand(name),))
        )

    def _order(self, trial: Trial, fault: Fault) -> Found | None:
        sizes = sorted(self._sizes_of(trial, fault), key=lambda item: -item.value)
        others = [each for each in self.with_sizes if each is not trial]
        if len(sizes) != 2 or sizes[0].value == sizes[1].value or not others:
            return None
        form = "{} == {}" if others[0].like(fault) else "{} <= {}"
        trial, fault = self._smallest(trial, fault)
        now = {item.name: item for item in trial.launch.inputs}
        larger, smaller = (now[item.name] for item in sizes)
        if larger.value <= smaller.value:
            # It fails for equal sizes too, if they are small.
            return None
        need = Need(form, (operand_for(trial.launch, larger), operand_for(trial.launch, smaller)))
        return self._found(trial, fault, "information", need)

    def _bound(self, trial: Trial, fault: Fault, worth: Worth) -> Found | None:
        subject, grader = self.subject, Grader(trial, self.first)
        own = grader.involved(fault) | along(trial.launch, fault.taint)
        sizes = grader.inputs(own) or self._sizes_of(trial, fault)
        if len(sizes) != 1:
            return None
        name = sizes[0].name

        def passes(value: int) -> bool:
            other = subject.attempt(trial.kind, trial.values | {name: value}, trial.launch.data, trial.pinned)
            return other is not None and not other.run.of(OutOfBounds)

        if worth == "least":
            edge = next(filter(passes, range(sizes[0].value + 1, _LARGEST_LEAST + 1)), None)
        else:
            trial = subject.smallest(trial, [name], lambda other: other.like(fault) is not None)
            fault, edge = trial.like(fault) or fault, trial.values[name] - 1
            subject.allow_more()
            edge = edge if edge and passes(edge) else None
        if edge is None:
            return None
        item = next(each for each in trial.launch.inputs if each.name == name)
        need = Need(f"{{}} {'>=' if worth == 'least' else '<='} {edge}", (operand_for(trial.launch, item),))
        return self._found(trial, fault, "information", need)
