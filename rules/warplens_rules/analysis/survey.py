"""Decides which host functions to evaluate, and for which samples of their inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from warplens_rules.analysis.following.set_ups import SetUps
from warplens_rules.analysis.made_up import range_starts
from warplens_rules.analysis.options import Options
from warplens_rules.analysis.trace_cache import TraceCache, is_self_contained, with_kernels
from warplens_rules.analysis.units import Units, instance_of
from warplens_rules.model import ir
from warplens_rules.model.architectures import architecture
from warplens_rules.model.program import Program
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import MANY_INPUTS, ROUND_SIZE, SMALL_ROUND_SIZE, Sampler
from warplens_rules.modes.survey.machine import HostMachine
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.host_records import Allocated

Sample = Literal["round", "odd"]
_ROOT_BUDGET = {False: 6_000, True: 16_000}
# A function that takes more operations than this is evaluated for one sample only.
_RERUN_LIMIT = 4_000
# One that takes fewer is also tried with values that might only lead to other instantiations.
_HINT_LIMIT = 400
_FILE_BUDGET = {False: 8_000, True: 40_000}
_MOST_RETRIES = 6
_MOST_CALLERS = 200
_SMALLER_SIZES = (256, 64, 32, 8, 1)
# Sizes that are multiples of less and less, for each round size.
_ODD_SIZES = {ROUND_SIZE: (1001, 1000, 992), SMALL_ROUND_SIZE: (125, 120, 96)}


class Survey:
    def __init__(
        self, units: Units, cache: TraceCache, options: Options, cancelled: Callable[[], bool] | None
    ) -> None:
        self.units = units
        units.is_thorough = options.sweep
        self.options = options
        self.sweep = options.sweep
        self.cancelled = cancelled
        self.traces: list[Trace] = []
        self.failures: list[tuple[ir.Function, Exception]] = []
        self._cache = cache
        self._kept: dict[Any, Trace] = {}
        self._rerun: Program | None = None
        self._spent = 0
        self._executed: set[ir.Function] = set()
        self._explored: set[ir.Function] = set()
        # The kernels with some launch, and those with one whose shape and sizes are all known.
        self._reached: set[str] = set()
        self.launched: set[str] = set()

    def cover(self, program: Program, path: str | None, kernels: Sequence[ir.Function]) -> None:
        """Evaluates what uses the GPU in the file at `path`, and whatever in the unit launches `kernels`."""
        self._kept = self._cache.of(program)
        names = {kernel.name for kernel in kernels}
        seeds = (
            [f for text in ("<<<", "cuda", "<< <") for f in program.functions(False, path, text)]
            if path
            else []
        )
        # It may reach the GPU through an operator or a member's initialiser, which no call names.
        seeds += [f for f in program.functions(False, path, "main") if f.name == "main"] if seeds else []
        seeds += [f for name in sorted(names) for f in _naming(program, name)]
        seeds += [f for name in _functors(program, path) for f in _naming(program, name)]
        ordered = _callers_first(
            program, [f for f in dict.fromkeys(seeds) if f.runs_on_host and not f.is_kernel]
        )
        explored = set(self._explored)
        needless: set[ir.Function] = set()
        for function in ordered:
            is_new = function not in self._executed and function not in needless
            if is_new and self._spent < _FILE_BUDGET[self.sweep] * 2:
                self._explore(program, function, names)
                if function.name == "main":
                    needless = self._callbacks(ordered, set(seeds))
        for function in reversed(ordered):
            # Its callers told too little, so its own inputs are sampled.
            launches = names.intersection(function.at.chunk.identifiers)
            if launches - self.launched and function not in self._explored:
                self._explore(program, function, names)
            # Nothing admitted leads to these launches, but their shapes and template arguments still tell.
            if launches - self._reached or (self.sweep and self._hides_functor(function)):
                self._keep(self._run(program, function, ROUND_SIZE, {}, "round", forced=True))
        if self.sweep:
            self._set_up(program, [each for each in ordered if each in self._explored - explored], names)

    def _hides_functor(self, root: ir.Function) -> bool:
        """Whether it got to a header's launcher, though not to the launch, and may hand it device code."""
        traces = [trace for trace in self.traces if trace.root is root]
        ran = (function for trace in traces for function in trace.executed if function.template)
        launchers = (each for each in ran if each.at.chunk.path != root.at.chunk.path and "<<<" in each.text)
        return not any(trace.launches for trace in traces) and any(launchers) and self._affordable()

    def _set_up(self, program: Program, roots: list[ir.Function], wanted: set[str]) -> None:
        """Evaluates functions again after the code that allocates their buffers, where that tells more."""
        set_ups = SetUps(self.units.workspace, lambda other: self.units.world(other, False))
        spent, self._spent = self._spent, 0
        for root in roots:
            before = [trace for trace in self.traces if trace.root is root and not trace.forced]
            if not (self._affordable() and _unsized(before)):
                continue
            instance = instance_of(root, self.units.world(program, False), Sampler())[0]
            if (found := set_ups.of(instance, before)) is None:
                continue
            self.units.set_ups[root], kept, self.traces = found, self.traces, []
            self._explore(program, root, wanted)
            after, self.traces = self.traces, kept
            if _sites(after) >= _sites(before) and _unsized(before) - _unsized(after):
                at = kept.index(before[0])
                self.traces = [*kept[:at], *after, *(each for each in kept[at:] if each not in before)]
            else:
                del self.units.set_ups[root]
        self._spent = spent

    def rerun(self, program: Program, trace: Trace, chosen: dict[str, int]) -> Trace:
        """The trace's function again, with other values for some of its inputs."""
        if self._rerun is not program:
            self._kept, self._rerun = self._cache.of(program), program
        values = {item.name: item.value for item in trace.inputs} | chosen
        size = min((item.value for item in trace.inputs if item.is_size), default=ROUND_SIZE)
        return self._run(program, trace.root, max(size, SMALL_ROUND_SIZE), values, "odd", like=trace)

    def _callbacks(self, callers_first: list[ir.Function], seeds: set[ir.Function]) -> set[ir.Function]:
        """What `main` never calls, and reaches the GPU only through code that it has been through."""
        found: set[ir.Function] = set()
        unseen = [function for function in callers_first if function not in self._executed]
        for function in reversed(unseen):
            callees = (x for x in unseen if x is not function and x not in found)
            if function not in seeds and not any(_names(function, x.name.lstrip("~")) for x in callees):
                found.add(function)
        return found

    def _run(
        self,
        program: Program,
        root: ir.Function,
        size: int,
        chosen: dict[str, int],
        sample: Sample,
        forced: bool = False,
        like: Trace | None = None,
    ) -> Trace:
        budget, keeps_terms = _ROOT_BUDGET[self.sweep], self.sweep and self.options.solves
        key = (
            root,
            size,
            frozenset(chosen.items()),
            sample,
            forced,
            budget,
            self.options.arch,
            keeps_terms,
            not like,
        )
        # What a set-up leaves rests on other files too.
        is_kept = root not in self.units.set_ups
        trace = self._kept.get(key) if is_kept else None
        if trace is not None:
            trace = with_kernels(trace, lambda kernel: self.units.current(kernel, program))
        else:
            sampler = Sampler(size, chosen, keeps_terms=keeps_terms)
            sampler.repeat(like.inputs if like else ())
            instance, guessed = instance_of(root, self.units.world(program, False), sampler)
            trace = Trace(root, sample, forced=forced)
            machine = HostMachine(trace, sampler, self.units, architecture(self.options.arch), budget)
            machine.cancelled = self.cancelled
            links_before = self.units.links_sought
            try:
                machine.execute(instance)
            except Exception as error:
                self.failures.append((root, error))
                return Trace(root, sample, ops=machine.ops)
            machine.discard()
            trace.forced = forced or guessed
            for launch in trace.launches if guessed else ():
                launch.forced = True
            if is_kept and self.units.links_sought == links_before and is_self_contained(trace, program):
                self._kept[key] = trace
        self._spent += trace.ops
        return trace

    def _keep(self, trace: Trace) -> None:
        self._executed |= trace.executed
        if not (trace.aborted and trace.rejections):
            self.traces.append(trace)
            self._reached |= {launch.kernel.name for launch in trace.launches}
            self.launched |= {
                launch.kernel.name for launch in trace.launches if launch.is_known and not launch.forced
            }

    def _explore(self, program: Program, root: ir.Function, wanted: set[str]) -> None:
        self._explored.add(root)
        size = ROUND_SIZE
        chosen: dict[str, int] = {}
        trace = self._run(program, root, size, chosen, "round")
        cheap = trace.ops < _RERUN_LIMIT
        if cheap and _needs_smaller_sizes(trace):
            size = SMALL_ROUND_SIZE
            trace = self._run(program, root, size, chosen, "round")
        if cheap and (chosen := _range_starts(trace)):
            trace = self._run(program, root, size, chosen, "round")
        tried: set[tuple[str, int]] = set()
        while cheap and len(tried) < _MOST_RETRIES and (remedy := _remedy(trace, tried)):
            tried.add(remedy)
            retry = self._run(program, root, size, chosen | dict([remedy]), "round")
            if _merit(retry) > _merit(trace):
                trace, chosen = retry, chosen | dict([remedy])
        self._keep(trace)
        if cheap and self._affordable():
            self._follow_hints(program, trace, size, chosen, wanted)
            if self.sweep and any(launch.is_sampled for launch in trace.launches):
                self._vary(program, trace, size, chosen)

    def _affordable(self) -> bool:
        return self._spent < _FILE_BUDGET[self.sweep]

    def _follow_hints(
        self, program: Program, trace: Trace, size: int, chosen: dict[str, int], wanted: set[str]
    ) -> None:
        """Tries the values that the code compares its inputs with, where that leads to other launches."""
        reached = {_site_of(launch) for launch in trace.launches}
        sampled = {item.name: item.value for item in trace.inputs}
        hints = [(name, value) for name, value in trace.hints if value > 0 and sampled.get(name) != value]
        for name, value in hints[: 8 if self.sweep else 3]:
            missing = any(_names(f, kernel) for kernel in wanted - self._reached for f in trace.executed)
            if not missing and not (
                self.sweep and reached and self._affordable() and trace.ops < _HINT_LIMIT
            ):
                return
            other = self._run(program, trace.root, size, chosen | {name: value}, "round")
            if {_site_of(launch) for launch in other.launches} - reached:
                reached |= {_site_of(launch) for launch in other.launches}
                self._keep(other)

    def _vary(self, program: Program, trace: Trace, size: int, chosen: dict[str, int]) -> None:
        pinned = dict(chosen)
        for odd in _ODD_SIZES[size]:
            other = self._run(program, trace.root, odd, pinned, "odd")
            if _merit(other) >= _merit(trace) or (other.launches and not other.rejections):
                self._keep(other)
                break
            # What has to be one of a few values keeps the one that was admitted.
            compared = {name for name, _ in other.hints}
            rejected = {
                item.name for item in other.inputs if any(item.bit & taint for taint in other.rejections)
            }
            pinned |= {item.name: item.value for item in trace.inputs if item.name in compared & rejected}


def _needs_smaller_sizes(trace: Trace) -> bool:
    """Whether there are many sizes, and they reach a launch, end the program or overflow."""
    return sum(item.is_size for item in trace.inputs) > MANY_INPUTS and (
        bool(trace.rejections)
        or any(launch.is_sampled or not launch.is_known for launch in trace.launches)
        or any(event.size.wrap for event in trace.of(Allocated))
    )


def _range_starts(trace: Trace) -> dict[str, int]:
    """A range whose two ends get the same sample is empty, so the inputs that start one are made 0."""
    found = {}
    for launch in trace.launches:
        ends = launch.inputs_of(launch.grid[0].taint)
        starts = range_starts(launch.kernel) if len(ends) == 2 and (launch.grid[0].data or 0) <= 1 else {}
        for parameter, value in zip(launch.kernel.parameters, launch.arguments, strict=False):
            if parameter.name in starts and value.origin in ends:
                found[value.origin.name] = 0
    return found


def _sites(traces: list[Trace]) -> set[object]:
    return {launch.site and launch.site.node for trace in traces for launch in trace.launches}


def _unsized(traces: list[Trace]) -> set[str]:
    """The buffers from out of sight."""
    launches = (launch for trace in traces for launch in trace.launches)
    return {each.name for launch in launches for each in launch.buffers if each.node is None}


def _site_of(launch: Launch) -> tuple[object, object]:
    return launch.site and launch.site.node, launch.instance.scope


def _merit(trace: Trace) -> tuple[bool, bool, int, int]:
    return not trace.aborted, bool(trace.launches), -len(trace.rejections), trace.ops * trace.aborted


def _remedy(trace: Trace, tried: set[tuple[str, int]]) -> tuple[str, int] | None:
    """Another value for one of the inputs that made the program give up."""
    if not trace.rejections or (trace.launches and not trace.aborted):
        return None
    blamed = {item.name: item.value for item in trace.inputs if item.bit & trace.rejections[-1]}
    options = [hint for hint in reversed(trace.hints) if hint[0] in blamed and hint[1] > 0]
    if any(item.name in blamed and not item.is_size for item in trace.inputs):
        # What has to be below the number of devices is the index of one.
        options[:0] = [(item.name, 0) for item in trace.inputs if item.name in blamed and item.is_size]
    options += [(name, size) for size in _SMALLER_SIZES for name in reversed(blamed)]
    return next((option for option in options if option not in tried and option not in blamed.items()), None)


def _functors(program: Program, path: str | None) -> set[str]:
    """The file's classes that the device calls. Their code runs in whatever kernel they are handed to."""
    found = program.functions(True, path, "operator") if path else ()
    return {
        each.scope[-1] for each in found if each.name == "operator()" and each.runs_on_device and each.scope
    }


def _naming(program: Program, name: str) -> list[ir.Function]:
    found = program.functions(False, None, name)
    return [f for f in found if f.name != name and _names(f, name) and not f.runs_on_device]


def _names(function: ir.Function, name: str) -> bool:
    """A method's chunk is its whole class."""
    return name in function.at.chunk.identifiers and name in function.text


def _callers_first(program: Program, seeds: list[ir.Function]) -> list[ir.Function]:
    order: dict[ir.Function, None] = {}
    entered: set[ir.Function] = set()

    def visit(function: ir.Function) -> None:
        if function in entered or len(entered) > _MOST_CALLERS + len(seeds):
            return
        entered.add(function)
        if function.name != "main":
            for caller in _naming(program, function.name.lstrip("~")):
                visit(caller)
        order[function] = None

    for seed in seeds:
        visit(seed)
    return sorted(order, key=lambda function: function.name != "main")
