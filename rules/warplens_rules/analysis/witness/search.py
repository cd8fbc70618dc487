"""Replays each launch with other sizes and data, and keeps the faults that are worth reporting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.runner import Outcome
from warplens_rules.analysis.witness import probes
from warplens_rules.analysis.witness.coverage import block_guards, shortfall
from warplens_rules.analysis.witness.found import Found, Grade, Need, operand_for
from warplens_rules.analysis.witness.limits import LARGE, empty_grid, past_limits, with_one_large
from warplens_rules.analysis.witness.overflow import overflow
from warplens_rules.analysis.witness.subjects import Hosts, Subject, Trial
from warplens_rules.analysis.witness.telling import with_sizes
from warplens_rules.analysis.witness.weighing import Scales
from warplens_rules.judge.facts import Race
from warplens_rules.model import ir
from warplens_rules.modes.data import Data
from warplens_rules.modes.launch import Launch, taint_of
from warplens_rules.modes.sampled.replay import Replayed
from warplens_rules.values.events import Site
from warplens_rules.values.taint import MADE_UP, SAMPLED

# Of a kernel's launches, this many are replayed, and this many are held to the GPU's limits.
_MOST_REPLAYED, _MOST_LIMITED = 2, 8
# More would take the bits that tell of data.
_MOST_INPUTS = 90
_MOST_ROWS = 65535
_SHORT_LOOP = 6
# The steps whose faults are shown in the kernel's own code, and those shown at the launch.
_IN_KERNEL = frozenset({"first", "data", "sizes", "windows", "models", "stated", "overflow", "thorough"})
_AT_LAUNCH = frozenset({"first", "uncovered", "overflow", "limits"})
# For each kernel by name, what each step has found.
_Results = dict[str, dict[str, list[Found]]]


def found_in(analysis: Analysis) -> list[Found]:
    """Nothing unless `Options.solves` is on."""
    is_wanted = analysis.options.solves and analysis.options.sweep
    results = _results(analysis).values() if is_wanted else ()
    return [each for steps in results for found in steps.values() for each in found]


def _results(analysis: Analysis) -> _Results:
    """The trial of a fix repeats only the steps that had found something."""
    if __name__ not in vars(analysis):
        hosts, results, path = Hosts(analysis), _Results(), analysis.path
        before = vars(analysis.before_edit).get(__name__) if analysis.before_edit else None
        launched = {x.kernel: None for x in analysis.all_launches if x.site and _is_in(x.site, path)}
        for kernel in dict.fromkeys((*analysis.kernels, *launched)):
            steps = _IN_KERNEL | _AT_LAUNCH if before is None else frozenset(before.get(kernel.name, ()))
            for step, found in _of_kernel(analysis, hosts, kernel, steps) if steps else ():
                results.setdefault(kernel.name, {}).setdefault(step, []).append(found)
        vars(analysis)[__name__] = results
    kept: _Results = vars(analysis)[__name__]
    return kept


def _is_in(site: Site, path: str) -> bool:
    return any(node.at.chunk.path == path for node in (site.node, *site.calls))


def _subjects(analysis: Analysis, hosts: Hosts, kernel: ir.Function) -> Iterator[Subject]:
    """One for each place that launches the kernel, those that have been run first."""
    outcomes = [each for each in analysis.outcomes(kernel) if each.launch.sample == "round"]
    traces = {launch: trace for trace in analysis.traces for launch in trace.launches}
    runs = {
        (launch.site, launch.key[1], launch.block_shape): (launch, run) for launch, run in reversed(outcomes)
    }
    keys = {launch.key for launch, _ in outcomes}
    launches = [x for x in analysis.launches_of(kernel) if x.site and x.sample == "round" and x in traces]
    places = set()
    for launch in sorted(launches, key=lambda x: (x.key not in keys, x.forced, not x.is_known)):
        assert launch.site is not None
        place = (launch.site.node, launch.is_known or launch.is_sampled)
        if place in places or len(launch.inputs) > _MOST_INPUTS:
            continue
        places.add(place)
        subject = Subject(analysis, hosts, launch, traces[launch])
        ran = [each for each in outcomes if each.launch.key == launch.key and each.launch.site == launch.site]
        if seen := ran[0] if ran else runs.get((launch.site, launch.key[1], launch.block_shape)):
            is_own = bool(ran) or not launch.is_known
            subject.first = Trial("round", *seen) if is_own and not launch.forced else None
        yield subject
    for launch, run in outcomes[:1] if not any(not each.forced for each in launches) else ():
        if launch.origin == "made-up" and len(launch.inputs) <= _MOST_INPUTS:
            subject = Subject(analysis, hosts, analysis.lone(kernel), None)
            subject.first = Trial("round", launch, run)
            yield subject


def _of_kernel(
    analysis: Analysis, hosts: Hosts, kernel: ir.Function, wanted: frozenset[str]
) -> Iterator[tuple[str, Found]]:
    """Takes only the steps whose findings would stand in the analysed file."""
    seen: set[object] = set()
    is_here = kernel.at.chunk.path == analysis.path
    for rank, subject in zip(range(_MOST_LIMITED), _subjects(analysis, hosts, kernel), strict=False):
        site = subject.base.site
        is_launched_here = site is not None and _is_in(site, analysis.path)
        steps = {x for x in wanted if (is_here and x in _IN_KERNEL) or (is_launched_here and x in _AT_LAUNCH)}
        if rank < _MOST_REPLAYED and steps - {"limits"}:
            yield from _Search(subject, seen).take(steps)
        if "limits" in steps and not subject.base.forced and subject.base.formulas:
            yield from (("limits", x) for x in (*past_limits(subject), empty_grid(subject)) if x)


class _Search:
    """`seen` holds the faults that an earlier launch of the kernel has shown."""

    def __init__(self, subject: Subject, seen: set[object]) -> None:
        self.subject, self.analysis, self.seen = subject, subject.analysis, seen
        self.data: Data | None = None
        self.kinds: set[type] = set()

    def take(self, steps: set[str]) -> Iterator[tuple[str, Found]]:
        subject = self.subject
        first = subject.first = subject.first or self._first()
        if first and not first.run.uses and first.run.path & SAMPLED and subject.trace:
            # A range whose two ends got the same sample is empty.
            first = subject.first = self._unequal_first() or first
        if first is None:
            return
        self.scales = Scales(subject, first, self.seen)
        if "stated" in steps and self._is_stated:
            # It adds only what they don't find.
            steps |= _IN_KERNEL
        if steps & {"sizes", "windows", "models", "thorough"}:
            # They go on with its data.
            steps.add("data")
        for step, find in (
            ("first", self.scales.weigh),
            ("data", self._with_data),
            ("sizes", self._with_sizes),
            ("windows", self._windows),
            ("uncovered", self._uncovered),
            ("models", self._with_models),
            ("overflow", self._overflow),
            ("thorough", self._thoroughly),
            ("stated", self._as_stated),
        ):
            for found in find(first) if step in steps else ():
                self.kinds.add(type(found.fault))
                yield step, found

    @property
    def _is_stated(self) -> bool:
        base = self.subject.base
        return base.origin == "made-up" and bool(self.analysis.options.block) and not base.forced

    def _as_stated(self, first: Trial) -> Iterator[Found]:
        if self._is_stated:
            from warplens_rules.analysis.witness.stated import refutations

            yield from refutations(self.subject, first, self.kinds)

    def _overflow(self, first: Trial) -> Iterator[Found]:
        if "overflow" not in self.seen and (found := overflow(self.subject)):
            self.seen.add("overflow")
            yield found

    def _first(self) -> Trial | None:
        """The survey's values may not lead to the launch, or may be more than it takes."""
        subject, base = self.subject, self.subject.base
        if not base.forced and (trial := subject.replay("round", base, None)):
            return trial
        return self._unequal_first(() if base.forced else [subject.fitted({})])

    def _unequal_first(self, before: Iterable[dict[str, int] | None] = ()) -> Trial | None:
        subject = self.subject
        for values in chain(before, probes.unequal(subject)):
            launch, trace = subject.launches(values) if values else (None, None)
            if launch and (trial := subject.replay("round", launch, None)) and trial.run.uses:
                subject.rebase(launch, trace)
                return trial
        return None

    def _with_data(self, first: Trial) -> Iterator[Found]:
        subject, launch = self.subject, self.subject.base
        if not first.run.gaps or not first.run.uses:
            return
        data = Data(written=first.written)
        rising = subject.replay("data", launch, data)
        if rising is None or not isinstance(rising.run, Replayed):
            return
        flow = rising.run.flow
        matters = flow.addressed | flow.decided
        is_new = any(not first.like(fault) for fault in rising.run.faults)
        is_in_sight = any(flow.loads.get(x.index) and not x.foreign and x.size for x in rising.launch.buffers)
        if is_in_sight and (is_new or flow.indexed) and (own := subject.with_host_data(data)):
            launch, data = own
            rising = subject.replay("data", launch, data)
            if rising is None or not isinstance(rising.run, Replayed):
                return
            flow = rising.run.flow
        self.data = data if matters else None
        opposed = probes.contrary(data, flow, self.scales.distinct)
        contrary = subject.replay("data", launch, opposed) if opposed else None
        self.scales.with_data = [each for each in (rising, contrary) if each]
        replays = self.analysis.replays.setdefault(launch.kernel.name, [])
        replays += [Outcome(each.launch, each.run) for each in self.scales.with_data]
        for trial in self.scales.with_data:
            yield from self.scales.weigh(trial)
        yield from self.scales.weigh_wide_data(rising)

    def _thoroughly(self, first: Trial) -> Iterator[Found]:
        """Only for what is still open, since it takes longer."""
        subject, rising = self.subject, next(iter(self.scales.with_data), None)
        if rising is None or not rising.launch.data or rising.run.stopped:
            return
        for launch, data in self._for_thoroughness(rising, rising.launch.data._replace(is_thorough=True)):
            subject.allow_more()
            trial = subject.replay("data", launch, data)
            if trial is None or not isinstance(trial.run, Replayed):
                continue
            opposed = probes.contrary(data, trial.run.flow, self.scales.distinct)
            for each in filter(None, (trial, opposed and subject.replay("data", launch, opposed))):
                self.analysis.replays[launch.kernel.name].append(Outcome(each.launch, each.run))
                # What the sizes alone break is for the other steps, which know how to grade those.
                faults = [x for x in each.run.faults if each.values == rising.values or x.taint & MADE_UP]
                yield from self.scales.weigh(each, faults)

    def _for_thoroughness(self, rising: Trial, data: Data) -> Iterator[tuple[Launch, Data]]:
        """The launch as it is, and then with sizes and data that make its loops short."""
        subject, launch = self.subject, rising.unshaped or rising.launch
        if self.analysis.status(launch.kernel)[0] == "complete":
            return
        yield launch, data
        if self.analysis.status(launch.kernel)[0] != "complete":
            values = subject.sizes and subject.fitted({item.name: _SHORT_LOOP for item in subject.sizes})
            yield (values and subject.launches(values)[0]) or launch, data._replace(start=0, step=1)

    def _with_sizes(self, first: Trial) -> Iterator[Found]:
        subject, analysis = self.subject, self.analysis
        if not subject.sizes:
            return
        odd = [x for x in analysis.outcomes(first.launch.kernel) if x.launch.sample == "odd"]
        trials = [Trial("odd", *each) for each in odd if each.launch.site == first.launch.site][:1]
        if subject.trace is None or first.launch.guessed_grid:
            meets = first.run.barriers and first.run.guards
            trials += filter(
                None, [subject.attempt("odd", probes.odd(subject) if meets else None, self.data)]
            )
        summary = analysis.summary(first.launch)
        for item, value in probes.flags(first.launch, summary):
            values = subject.fitted({})
            trials += filter(
                None, [subject.attempt("flag", values and values | {item.name: value}, None, item.bit)]
            )
        # With no length, no shared memory and no race in sight, other sizes have nothing to break.
        run, buffers = first.run, first.launch.buffers
        is_exposed = (
            run.shared or run.barriers or run.faults or any(x.size and not x.foreign for x in buffers)
        )
        if is_exposed and not first.launch.guessed_grid:
            self.scales.with_sizes = [
                *filter(None, (subject.attempt("unequal", x) for x in probes.unequal(subject)))
            ]
            trials += self.scales.with_sizes
            trials += filter(None, [subject.attempt("small", probes.small(subject), self.data)])
        for trial in trials:
            yield from self.scales.weigh(trial)

    def _with_models(self, first: Trial) -> Iterator[Found]:
        # A keystroke must not load the solver.
        from warplens_rules.analysis.witness.models import modelled

        return (found for trial in modelled(self.subject, first) for found in self.scales.weigh(trial))

    def _windows(self, first: Trial) -> Iterator[Found]:
        subject = self.subject
        if len(subject.sizes) < 2 or not any(use.reads and use.writes for use in first.run.uses.values()):
            return
        for site, pairs in probes.windows(first.launch, self.analysis.summary(first.launch)).items():
            wanted = {x.name: value for pair in pairs for x, value in zip(pair, (2, 1), strict=True)}
            trial = subject.attempt("window", subject.fitted(wanted), self.data)
            races = (
                x for x in (trial.run.of(Race) if trial else ()) if x.first.site == site == x.second.site
            )
            if trial and (race := next(races, None)) and not first.like(race) and site not in self.seen:
                self.seen.add(site)
                inputs = {item.name: item for item in trial.launch.inputs}
                if not any(inputs[length.name].value > inputs[step.name].value for length, step in pairs):
                    continue
                operands = tuple(operand_for(trial.launch, inputs[x.name]) for pair in pairs for x in pair)
                need = Need(" && ".join(["{} <= {}"] * len(pairs)), operands)
                when = with_sizes(trial.launch, sum({x.bit for pair in pairs for x in pair}))
                yield Found(trial.launch, trial.run, race, "information", when, need)

    def _uncovered(self, first: Trial) -> Iterator[Found]:
        subject, analysis = self.subject, self.analysis
        if first.launch.guessed_grid or not block_guards(first.run):
            return
        unequal = self.scales.with_sizes or (subject.attempt("unequal", x) for x in probes.unequal(subject))
        trials = chain([first], filter(None, unequal))

        def falls_short(trial: Trial) -> bool:
            trace = subject.trace if trial is first else subject.launches(trial.values)[1]
            return shortfall(analysis, trial.launch, trial.run, trace) is not None

        short = next(filter(falls_short, chain(trials, self._large(first))), None)
        fault = shortfall(analysis, short.launch, short.run, None) if short else None
        if short is None or fault is None:
            return
        bound, grid = fault.guard.bound_taint & SAMPLED, short.launch.grid[fault.axis].taint & SAMPLED
        inputs = short.launch.inputs_of(bound)
        is_tied = not bound & ~grid
        if not all(item.is_size for item in inputs) or (not is_tied and (grid or len(inputs) > 1)):
            return
        if taint_of(
            short.launch.block
        ) & SAMPLED & ~grid or grid & ~bound & ~fault.guard.index_taint & ~taint_of(short.launch.block):
            # The caller chooses how the work is split, too.
            return
        short = subject.smallest(
            replace(short, kind="large"),
            [x.name for x in reversed(short.launch.inputs_of(bound | grid))],
            falls_short,
        )
        fault = shortfall(analysis, short.launch, short.run, None) or fault
        is_extreme = fault.axis > 0 and short.run.grid[fault.axis] >= _MOST_ROWS
        is_bug = not is_extreme and (is_tied or inputs[0].source == "user")
        grade: Grade = "warning" if is_bug else "information"
        need = None
        if len(inputs := short.launch.inputs_of(bound)) == 1:
            need = Need(f"{{}} <= {inputs[0].value - 1}", (operand_for(short.launch, inputs[0]),))
        yield Found(short.launch, short.run, fault, grade, with_sizes(short.launch, bound | grid), need)

    def _large(self, first: Trial) -> Iterator[Trial]:
        """Only where the grid fails to grow as the guard's bound does."""
        subject, tried = self.subject, set()
        for guard, axis in block_guards(first.run) if subject.trace else ():
            inputs = [x for x in first.launch.inputs_of(guard.bound_taint) if x.is_size and x not in tried]
            tried.update(inputs[-1:])
            values = with_one_large(subject, inputs[-1], legal=True) if inputs else None
            launch = subject.launches(values)[0] if values else None
            if launch and launch.grid_shape and _may_fall_short(first.launch, launch, guard.bound, axis):
                yield from filter(None, [subject.replay("large", launch, None)])


def _may_fall_short(usual: Launch, large: Launch, bound: int, axis: int) -> bool:
    """`bound` is that of the usual launch, whose grid covers it."""
    assert usual.grid_shape and large.grid_shape
    places = [at for at, value in enumerate(usual.arguments) if value.data == bound and value.taint & SAMPLED]
    now = max((x for at in places if isinstance(x := large.arguments[at].data, int)), default=LARGE)
    threads = usual.block_shape[axis] if usual.block_shape else 1
    return large.grid_shape[axis] * min(max(bound // usual.grid_shape[axis], 1), threads) < now
