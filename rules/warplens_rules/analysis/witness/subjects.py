"""A launch whose inputs can be given other values, and the replays of it."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Literal

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.fitting import with_contents
from warplens_rules.analysis.made_up import completed, shapes_for
from warplens_rules.analysis.preconditions import named_places
from warplens_rules.analysis.runner import can_run
from warplens_rules.judge.facts import DivergentBarrier, FailedAssertion, Fault, KernelRun
from warplens_rules.model.assume_comments import SHAPES
from warplens_rules.model.types import IntType
from warplens_rules.modes.data import Data, with_floats
from warplens_rules.modes.launch import Input, Launch, taint_of
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.events import Site
from warplens_rules.values.nearest import nearest
from warplens_rules.values.taint import BLOCK, DATA, SAMPLED
from warplens_rules.values.terms import Term, constant, term

# `round` and `odd` are the survey's own sizes. The others are described in `probes.py`.
Kind = Literal["round", "odd", "data", "flag", "unequal", "small", "window", "large", "huge", "model"]
# The operations that the replays of one launch may take, and the host's reruns for one file.
_LAUNCH_BUDGET, _HOST_BUDGET = 10_000, 30_000
# What a replay costs beside its operations.
_SETTING_UP = 150
_CONTENTS_BUDGET = 6_000
_PAST_A_TILE = (80, 320, 1280)


@dataclass(eq=False)
class Trial:
    """`pinned` has the bits of the inputs that were given a value for which the kernel itself tests."""

    kind: Kind
    launch: Launch
    run: KernelRun
    pinned: int = 0
    # The launch before a shape was guessed for it.
    unshaped: Launch | None = None

    @property
    def values(self) -> dict[str, int]:
        return {item.name: item.value for item in self.launch.inputs if item.value or item.is_size}

    @property
    def written(self) -> frozenset[int]:
        return frozenset(index for index, use in self.run.uses.items() if use.writes)

    def like(self, fault: Fault) -> Fault | None:
        """The same fault in this run."""
        return next((each for each in self.run.faults if sites_of(each) == sites_of(fault)), None)


def sites_of(fault: Fault) -> tuple[object, ...]:
    parties = (getattr(fault, name, fault).site for name in ("first", "second"))
    return type(fault), frozenset(parties)


class Hosts:
    """Reruns host functions, each once for the same values."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._traces: dict[object, Trace] = {}
        self.spent = 0

    def rerun(self, trace: Trace, values: Mapping[str, int]) -> Trace | None:
        key = (trace, frozenset(values.items()))
        if key not in self._traces:
            # A long function leaves room for the others.
            if self.spent + 3 * trace.ops > _HOST_BUDGET:
                return None
            self._traces[key] = self._analysis.rerun(trace, dict(values))
            self.spent += self._traces[key].ops
        return self._traces[key]


class Subject:
    """`base` is the launch with the survey's values. A kernel that stands alone has no `trace`."""

    def __init__(self, analysis: Analysis, hosts: Hosts, base: Launch, trace: Trace | None) -> None:
        self.analysis, self.hosts, self.base, self.trace = analysis, hosts, base, trace
        self.assumed = analysis.preconditions(base.kernel)
        self.spent = 0
        # Where a replay has gone wrong, whatever that was worth.
        self.faulted: set[Site] = set()
        # The run with the survey's values, or else the first that could be made.
        self.first: Trial | None = None

    def rebase(self, launch: Launch, trace: Trace | None) -> None:
        self.base, self.trace = launch, trace
        for name in ("required", "legal"):
            vars(self).pop(name, None)

    @property
    def sizes(self) -> list[Input]:
        """The free sizes that reach the launch, less those that are only a number of threads."""
        launch, passed = self.base, 0
        for value in launch.arguments:
            for item in value.data.values() if isinstance(value.data, dict) else (value,):
                passed |= item.taint
        for buffer in launch.buffers:
            for item in buffer.slots.values():
                passed |= item.taint
        for buffer in launch.buffers:
            passed |= buffer.size_taint
        reach = passed | (taint_of(launch.grid) | launch.shared.taint) & ~taint_of(launch.block)
        return [item for item in launch.inputs_of(reach) if item.is_size]

    @cached_property
    def required(self) -> list[Term]:
        """What the inputs have to meet for the launch to be reached, and to keep to the kernel's comments."""
        formulas = self.base.formulas
        if formulas is None:
            return []
        known = {name: formulas.arguments[position].get(at) for name, position, at in named_places(self.base)}
        for shape, sizes in zip(SHAPES, (formulas.block, formulas.grid), strict=True):
            known |= {f"{shape}.{axis}": size for axis, size in zip("xyz", sizes, strict=True)}

        def on_host(part: Term) -> Term:
            if part.op in ("parameter", "size"):
                return known.get(part.label) or term("parameter", None, label=None)
            return term(part.op, part.type, *map(on_host, part.operands), label=part.label)

        return [*formulas.required, *map(on_host, self.assumed.terms)]

    @cached_property
    def legal(self) -> list[Term]:
        """What they have to meet for the GPU to take it."""
        formulas, arch = self.base.formulas, self.analysis.architecture
        if formulas is None:
            return []
        threads: Term = constant(1)
        for size in filter(None, formulas.block):
            threads = term("*", None, threads, size)
        limits = [(threads, arch.max_threads_per_block), (formulas.shared, arch.shared_opt_in)]
        limits += zip(formulas.grid, arch.max_grid, strict=True)
        return [term("<=", None, size, constant(most)) for size, most in limits if size]

    def fitted(
        self, wanted: Mapping[str, int], kept: Collection[str] = (), *, legal: bool = True
    ) -> dict[str, int] | None:
        values = {item.name: item.value for item in self.base.inputs if item.value or item.is_size}
        return nearest({**values, **wanted}, [*self.required, *self.legal * legal], kept)

    def highest(self, item: Input) -> int:
        """The largest value that its type holds, less room for rounding up."""
        formulas = self.base.formulas
        whole = (
            (*formulas.grid, *(x for each in formulas.arguments for x in each.values())) if formulas else ()
        )
        parts = (part for each in whole if each for part in each.parts if str(part.label) == item.name)
        own = (x.type for x in self.base.arguments if x.origin == item)
        types = [each for each in (*(part.type for part in parts), *own) if isinstance(each, IntType)]
        most: int = min((each.highest for each in types), default=(1 << 31) - 1)
        return most - (most >> 10)

    def launches(self, values: Mapping[str, int]) -> tuple[Launch | None, Trace | None]:
        """The launch with these inputs, if they lead to it, and all that the host does for them."""
        if self.trace is None:
            return self.analysis.lone(self.base.kernel, dict(values)), None
        trace = self.hosts.rerun(self.trace, values)
        if trace is None or trace.forced:
            return None, None
        here = [each for each in trace.launches if each.site == self.base.site]
        same = (each for each in here if each.key[1] == self.base.key[1])
        return next(same, here[0] if here else None), trace

    def attempt(
        self, kind: Kind, values: Mapping[str, int] | None, data: Data | None = None, pinned: int = 0
    ) -> Trial | None:
        if values is None or not self.can_afford:
            return None
        launch, formulas = self.launches(values)[0], self.base.formulas
        if launch is None and formulas and kind == "small":
            # A test that shares its branch with an unknown one is not known to be required.
            others = nearest(values, formulas.conditions)
            launch = self.launches(others)[0] if others else None
        return self.replay(kind, launch, data, pinned) if launch else None

    @property
    def can_afford(self) -> bool:
        return self.spent < _LAUNCH_BUDGET

    def allow_more(self) -> None:
        """What has been found is worth the replays that confirm it and make it small."""
        self.spent = min(self.spent, _LAUNCH_BUDGET // 4)

    def replay(self, kind: Kind, launch: Launch, data: Data | None, pinned: int = 0) -> Trial | None:
        """None for a launch that the GPU, an assertion or an assumption rules out."""
        if not can_run(launch) or not self.can_afford or not self._is_legal(launch):
            return None
        sample: Literal["huge", "odd"] = "huge" if kind == "huge" else "odd"
        launch = unshaped = replace(completed(launch), data=data, sample=sample)
        if data and data.is_thorough:
            launch = unshaped = replace(launch, arguments=with_floats(launch.arguments))
        if not (launch.grid_shape and launch.block_shape):
            first, options = self.first and self.first.launch, self.analysis.options
            is_lone = launch.origin == "made-up"
            block = first.block_shape if first else options.block if is_lone else None
            launch = next(shapes_for(launch, block, options.grid if is_lone else None))
            if first and first.guessed_block and not unshaped.block_shape:
                launch = replace(launch, block=first.block, guessed_block=True)
        if not self.assumed.admit(launch):
            return None
        run = self.analysis.runner.run(launch)
        self.spent += run.ops + _SETTING_UP
        return None if run.of(FailedAssertion) else Trial(kind, launch, run, pinned, unshaped)

    def _is_legal(self, launch: Launch) -> bool:
        arch, grid = self.analysis.architecture, launch.grid_shape or (1, 1, 1)
        fits = all(size <= most for size, most in zip(grid, arch.max_grid, strict=True))
        return fits and prod(launch.block_shape or (1,)) <= arch.max_threads_per_block

    def with_every_shape(self, trial: Trial, fault: Fault) -> bool:
        """Where the block was guessed, whether the fault shows with all that fit the kernel."""
        if not trial.launch.guessed_block or trial.unshaped is None:
            return True
        is_by_size = fault.taint & SAMPLED & ~DATA and not fault.taint & BLOCK
        if isinstance(fault, DivergentBarrier) and is_by_size and self.analysis.launches_of(self.base.kernel):
            # The host works its block out in a way that was not followed, and may well fit it to that size.
            return False
        fitting = self.analysis.runner.best_fit(trial.unshaped)
        return Trial(trial.kind, *fitting).like(fault) is not None

    def with_host_data(self, data: Data) -> tuple[Launch, Data] | None:
        """The launch with what the host plainly wrote, where that is short work to follow."""
        if (
            self.trace is None
            or self.hosts.spent + (budget := self.trace.ops + _CONTENTS_BUDGET) > _HOST_BUDGET
        ):
            return None
        self.hosts.spent += budget
        launch = with_contents(self.analysis, self.base, budget)
        digest = 0
        for contents in (buffer.contents for buffer in launch.buffers if buffer.contents):
            if contents.rest_is_zero or contents.known.any():
                digest = zlib.crc32(contents.bytes.tobytes() + contents.known.tobytes() + b"\1", digest)
        if not digest:
            return None
        return replace(launch, inputs=self.base.inputs), data._replace(digest=digest)

    def smallest(self, trial: Trial, names: Collection[str], fails: Callable[[Trial], bool]) -> Trial:
        """Lowers one input after another for as long as the replay fails."""

        def lowered(name: str, value: int) -> Trial | None:
            values = self.fitted(trial.values | {name: value}, [name])
            if values is None or sum(values.values()) >= sum(trial.values.values()):
                return None
            other = self.attempt(trial.kind, values, trial.launch.data, trial.pinned)
            return other if other and fails(other) else None

        self.allow_more()
        for name in names:
            # A remainder that is dropped shows for some small sizes, and not for all that are larger.
            tries = (1, *_PAST_A_TILE) if trial.values[name] > _PAST_A_TILE[-1] << 4 else (1,)
            trial = next(filter(None, (lowered(name, value) for value in tries)), trial)
        for name in names:
            # Most faults start just past a power of two, so the search tries those values first.
            passes, steps = 1, [(1 << bit) + 1 for bit in range(trial.values[name].bit_length())]
            is_at_step = False
            while self.can_afford and trial.values[name] - passes > 1:
                now = trial.values[name]
                between = [step for step in steps if passes < step < now]
                if between:
                    value = between[(len(between) - 1) // 2]
                else:
                    value, is_at_step = (now + passes) // 2 if is_at_step else now - 1, True
                other = lowered(name, value)
                trial, passes = (other, passes) if other else (trial, value)
        return trial
