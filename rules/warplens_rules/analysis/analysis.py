"""What the rules know of one file. Everything is worked out when it is first asked for."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from warplens_rules.analysis.following.instantiations import explicit, parsed
from warplens_rules.analysis.host_data import HostData
from warplens_rules.analysis.launch_view import LaunchView, ParameterView
from warplens_rules.analysis.lone import asserted, meeting
from warplens_rules.analysis.made_up import (
    dimensions,
    from_comment,
    range_starts,
    sampled_arguments,
    shapes_for,
    with_constants,
)
from warplens_rules.analysis.options import Options
from warplens_rules.analysis.preconditions import Preconditions, named_values, preconditions_of
from warplens_rules.analysis.runner import Outcome, Runner, can_run, handed_code
from warplens_rules.analysis.status import UNPARSED, are_idle, what_is_missing
from warplens_rules.analysis.summaries import summary_of
from warplens_rules.analysis.survey import Survey
from warplens_rules.analysis.trace_cache import TraceCache, host_code, with_kernels
from warplens_rules.analysis.units import Units, instance_of, is_guessed
from warplens_rules.analysis.verdicts import Verdicts, unproved
from warplens_rules.analysis.viewing import launch_view, parameter_views
from warplens_rules.interpret.flow import Cancelled
from warplens_rules.interpret.frames import Closure
from warplens_rules.judge.facts import KernelRun
from warplens_rules.model import ir
from warplens_rules.model.architectures import architecture
from warplens_rules.model.assume_comments import SHAPES
from warplens_rules.model.program import Program
from warplens_rules.model.run_comments import run_requests
from warplens_rules.model.types import Type
from warplens_rules.model.workspace import BuildOptions, Workspace
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import Sampler
from warplens_rules.modes.survey.trace import E, Trace
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.semantics.entities import Instance, Static
from warplens_rules.semantics.lookup import lookup
from warplens_rules.semantics.resolve import constant, resolve_arguments, resolve_type
from warplens_rules.semantics.world import World
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.span import Span
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import number

if TYPE_CHECKING:
    from warplens_rules.analysis.proving.prover import Prover
    from warplens_rules.analysis.settling.settler import Settled, Settler
    from warplens_rules.solve.inquiry import Inquiry

__all__ = ["Analyser", "Analysis", "Cancelled"]

_DEFAULT_BUILD = BuildOptions()
_DEFAULT_OPTIONS = Options()
_FILES_KEPT = 16
_PYTHON_FRAMES = 4000
_MOST_OTHER_UNITS = 3
_SHARED_EVERYWHERE = 48 << 10


class Analyser:
    """Keeps the runs of each file's last analysis, so that an edit re-evaluates only what it changed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        # Each nested statement and call of the analysed code takes a few of Python's frames.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _PYTHON_FRAMES))
        self._traces = TraceCache()
        self._runs: OrderedDict[tuple[str, bool], list[dict[Any, KernelRun]]] = OrderedDict()

    def analyse(
        self,
        path: str,
        build: BuildOptions = _DEFAULT_BUILD,
        options: Options = _DEFAULT_OPTIONS,
        cancelled: Callable[[], bool] | None = None,
    ) -> Analysis:
        program = self.workspace.program(path, build)
        # An analysis that was cancelled has run only some kernels, so the fullest is kept beside the last.
        # The one before the last is what an undo goes back to.
        earlier = self._runs.pop((path, options.sweep), [])
        earlier = [max(reversed(earlier), key=len), *earlier[-2:]] if earlier else []
        # A kernel in a header is asked about for the header, and for the file that launches it.
        in_unit = [runs[-1] for (other, _), runs in self._runs.items() if other in program.files]
        usable = [*in_unit, *earlier]
        runner = Runner(options, {key: run for runs in usable for key, run in runs.items()}, cancelled)
        self._runs[path, options.sweep] = [*earlier, runner.used]
        while len(self._runs) > _FILES_KEPT:
            self._runs.popitem(last=False)
        return Analysis(self.workspace, program, runner, self._traces)


class Analysis:
    def __init__(self, workspace: Workspace, program: Program, runner: Runner, traces: TraceCache) -> None:
        self._traces = traces
        self.workspace = workspace
        self.program = program
        self.path = program.path
        self.options = runner.options
        self.architecture = architecture(self.options.arch)
        self.runner = runner
        # The host functions that the evaluator crashed in. What it found in the others stands.
        self.failures: list[tuple[ir.Function, Exception]] = []
        # By the kernel's name, its runs with made-up data. The search for witnesses adds them.
        self.replays: dict[str, list[Outcome]] = {}
        self._units = Units(workspace, program)
        self._outcomes: dict[ir.Function, list[Outcome]] = {}
        self._provers: dict[ir.Function, Prover] = {}
        self._verdicts: dict[ir.Function, Verdicts] = {}
        self._preconditions: dict[ir.Function, Preconditions] = {}
        # The analysis that this one tries an edit of.
        self.before_edit: Analysis | None = None
        self._views: dict[ir.Function | None, list[LaunchView]] = {}

    @contextmanager
    def as_if(self, text: str) -> Iterator[Analysis]:
        """The analysis of the file with another text. It uses what is known, and displaces none of it."""
        with self.workspace.assuming(self.path, text):
            program = self.workspace.program(self.path, self.program.build)
            other = Analysis(self.workspace, program, self.runner.fork(), self._traces.fork())
            other.before_edit = self
            if "traces" in vars(self) and host_code(program) == host_code(self.program):
                other._take_traces(self, self.traces, lambda x: self.workspace.program(x.path, x.build))
            yield other

    def for_target(self, program: Program, options: Options, changed: Sequence[ir.Function]) -> Analysis:
        """The analysis of the `changed` kernels in another target's `program`, with the same host code."""
        runner = self.runner.fork()
        runner.options = options
        other = Analysis(self.workspace, program, runner, self._traces.fork())
        other.kernels = [each for each in changed if each.at.chunk.path == self.path]
        names = {each.name for each in changed}
        traces = [x for x in self.traces if any(launch.kernel.name in names for launch in x.launches)]
        if not any(_asks_for_all_shared(launch) for trace in traces for launch in trace.launches):
            other._take_traces(
                self, traces, lambda x: self.workspace.for_target(x, program.build.arch), names
            )
        return other

    def _take_traces(
        self,
        source: Analysis,
        traces: list[Trace],
        reread: Callable[[Program], Program],
        only: Collection[str] = (),
    ) -> None:
        """Spares evaluating the same host code again, unless a lambda brings its own device code along."""
        launches = [launch for trace in traces for launch in trace.launches]
        if any(isinstance(value.data, Closure) for launch in launches for value in launch.arguments):
            return
        homes = {self.program.root: self.program}

        def current(kernel: Instance) -> Instance:
            if only and kernel.function.name not in only:
                return kernel
            if (home := kernel.scope.world.program).root not in homes:
                homes[home.root] = reread(home)
            return self._units.current(kernel, homes[home.root])

        self.traces = [with_kernels(trace, current) for trace in traces]
        self.failures += source.failures
        self._units.programs += source._units.programs

    @cached_property
    def kernels(self) -> list[ir.Function]:
        """Those defined in this file."""
        return [each for each in self.program.functions(True, self.path) if each.is_kernel]

    @property
    def files(self) -> set[str]:
        """Every file that has been read for this analysis so far."""
        return {path for program in self._units.programs for path in program.files}

    def span(self, node: ir.Node | ir.Place) -> Span:
        return (self._units.owner(node) or self.program).span(node)

    def has(self, node: ir.Node) -> bool:
        return self._units.owner(node) is not None

    def text(self, path: str) -> str:
        return next(p for p in self._units.programs if path in p.files).text(path)

    def lines(self, path: str) -> LineIndex:
        return next(p for p in self._units.programs if path in p.files).lines(path)

    # The host

    @cached_property
    def traces(self) -> list[Trace]:
        survey = Survey(self._units, self._traces, self.options, self.runner.cancelled)
        survey.cover(self.program, self.path, self.kernels)
        covered = {self.program.root}
        for kernel in self.kernels:
            for other in (
                () if kernel.name in survey.launched else self.workspace.launchers(self.program, kernel)
            ):
                if (
                    other.root not in covered
                    and len(covered) <= _MOST_OTHER_UNITS
                    and kernel.name not in survey.launched
                ):
                    covered.add(other.root)
                    survey.cover(self._units.world(other, False).program, None, self.kernels)
        self.failures += survey.failures
        return survey.traces

    def events(self, kind: type[E]) -> Iterator[tuple[Trace, E]]:
        """What happens for inputs that the code admits."""
        return ((trace, event) for trace in self.traces if not trace.forced for event in trace.of(kind))

    def _is(self, function: ir.Function, kernel: ir.Function) -> bool:
        """A header's kernel is parsed anew in each unit whose macros differ."""
        if (
            function is kernel
            or function.name != kernel.name
            or function.at.chunk.path != kernel.at.chunk.path
        ):
            return function is kernel
        return self.span(function.name_at) == self.span(kernel.name_at)

    @cached_property
    def all_launches(self) -> list[Launch]:
        commented = [
            from_comment(self.instance(kernel, request.template_arguments), request)
            for kernel in (self.kernels if self.program.comments(self.path) else ())
            for request in run_requests(self.program, kernel, self.constant)
        ]
        return commented + [launch for trace in self.traces for launch in trace.launches]

    def launches_of(self, kernel: ir.Function) -> list[Launch]:
        return [launch for launch in self.all_launches if self._is(launch.kernel, kernel)]

    def launches(self, kernel: ir.Function | None = None) -> list[LaunchView]:
        """Run comments, then the launches in the source, with round sizes for what is sampled."""
        if kernel not in self._views:
            self._views[kernel] = self._distinct_views(kernel)
        return self._views[kernel][:]

    def _distinct_views(self, kernel: ir.Function | None) -> list[LaunchView]:
        chosen = self.all_launches if kernel is None else self.launches_of(kernel)
        distinct = {
            (x.site and x.site.node, x.comment, x.key): x for x in reversed(chosen) if x.sample == "round"
        }
        views = [launch_view(launch) for launch in reversed(distinct.values())]
        return [replace(view, kernel=kernel) for view in views] if kernel else views

    # The kernels

    def outcomes(self, kernel: ir.Function) -> list[Outcome]:
        if kernel not in self._outcomes:
            assumed = self.preconditions(kernel)
            found = self.runner.outcomes([each for each in self.launches_of(kernel) if assumed.admit(each)])
            # A launch that no inputs lead to, with no block in sight, tells its template arguments only.
            if all(x.forced and x.guessed_block for x, _ in found) and kernel in self.kernels:
                lone = self.lone(kernel)
                found = [self.runner.best_fit(lone)] if can_run(lone) else []
            if found and kernel in self.kernels and are_idle(found) and (starts := range_starts(kernel)):
                # A range whose two ends got the same sample is empty.
                found.append(self.runner.best_fit(self.lone(kernel, starts)))
            # No values may have been found that keep to the comments.
            self._outcomes[kernel] = [
                Outcome(launch, run if assumed.admit(launch) else replace(run, faults=[]))
                for launch, run in found
            ]
        return self._outcomes[kernel]

    @cached_property
    def all_outcomes(self) -> list[Outcome]:
        """Those of this file's kernels, and of the kernels that it launches or hands a functor."""
        launched = [
            launch.kernel
            for launch in self.all_launches
            if launch.site and self.path != launch.kernel.at.chunk.path
            if self.path in (each.at.chunk.path for each in (launch.site.node, *handed_code(launch)))
        ]
        return [
            outcome
            for kernel in dict.fromkeys([*self.kernels, *launched])
            for outcome in self.outcomes(kernel)
        ]

    def lone(self, kernel: ir.Function, chosen: dict[str, int] | None = None) -> Launch:
        """A launch that no host code makes, with values near the `chosen` that the kernel assumes."""
        launch, assumed = self.with_samples(kernel, Sampler(chosen=chosen)), self.preconditions(kernel)
        options, conditions = self.options, [*assumed.terms]
        if options.solves and ("assert" in kernel.text or "assume" in kernel.text):
            conditions += asserted(self.summary(launch), options)
        if not conditions:
            return launch
        shaped = next(shapes_for(launch, self.options.block, self.options.grid))
        wanted = {name: value.data for name, value in named_values(shaped).items()}
        tried = (meeting(wanted, each, chosen or (), options) for each in (conditions, assumed.terms))
        values = next(filter(None, tried), wanted)
        named = {name.partition(".")[0] for each in assumed.terms for name in symbols_in(each)}
        block, grid = (dimensions((values[f"{x}.x"], values[f"{x}.y"], values[f"{x}.z"])) for x in SHAPES)
        launch = self.with_samples(kernel, Sampler(chosen=values))
        return replace(
            launch,
            block=block if "blockDim" in named else launch.block,
            grid=grid if "gridDim" in named else launch.grid,
        )

    def with_samples(self, kernel: ir.Function, sampler: Sampler, given: tuple[Any, ...] = ()) -> Launch:
        """A launch with no shape, whatever the kernel assumes. `given` are template arguments."""
        world = self._units.world(self.program, True)
        seen = None if given else next((x.instance for x in self.launches_of(kernel)), None)
        instance, guessed = (seen, is_guessed(seen)) if seen else instance_of(kernel, world, sampler, given)
        return replace(with_constants(sampled_arguments(instance, sampler), sampler), forced=guessed)

    def each_instantiation(self, kernel: ir.Function) -> list[Launch]:
        """The `lone` launch, and one for each further explicit instantiation."""
        first = self.lone(kernel)
        written = explicit(kernel, first.instance.scope.world.scope(kernel.scope)) if kernel.template else ()
        launches = (first, *(self.with_samples(kernel, Sampler(), each) for each in written))
        return [*{each.key[1]: each for each in reversed(launches)}.values()][::-1]

    def preconditions(self, kernel: ir.Function) -> Preconditions:
        if kernel not in self._preconditions:
            program = self._units.owner(kernel)
            path = kernel.at.chunk.path
            has_any = program and any("assume" in each.text for each in program.comments(path))
            self._preconditions[kernel] = (
                preconditions_of(self.instance(kernel), self.constant) if has_any else Preconditions()
            )
        return self._preconditions[kernel]

    @cached_property
    def _survey_again(self) -> Survey:
        return Survey(self._units, self._traces, self.options, self.runner.cancelled)

    def rerun(
        self,
        trace: Trace,
        chosen: dict[str, int],
    ) -> Trace:
        """The host function of the trace again, with other values for its inputs."""
        survey = self._survey_again
        found = survey.rerun(self._units.owner(trace.root) or self.program, trace, chosen)
        self.failures += survey.failures
        survey.failures.clear()
        return found

    def summary(self, launch: Launch) -> Summary:
        return summary_of(launch, self.runner.cancelled)

    def _prover(self, kernel: ir.Function) -> Prover:
        # A keystroke does not load the solver's code.
        from warplens_rules.analysis.proving.inquiries import Inquiries
        from warplens_rules.analysis.proving.prover import Prover

        if kernel not in self._provers:
            launches = [each for each in self.launches_of(kernel) if can_run(each)]
            launches = launches or self.each_instantiation(kernel)
            inquiries = Inquiries(self.preconditions(kernel), self.runner.cancelled)
            self._provers[kernel] = Prover(launches, inquiries, self.options)
        return self._provers[kernel]

    def inquiry(self, launch: Launch) -> Inquiry:
        """The solver's questions about a launch; about any, for one that is made up."""
        return self._prover(launch.kernel).inquiry(launch)

    def verdicts(self, kernel: ir.Function) -> Verdicts:
        if kernel not in self._verdicts:
            if kernel.body is None or kernel.body.damaged:
                self._verdicts[kernel] = unproved("unknown")
            elif not self.options.solves:
                self._verdicts[kernel] = unproved("sampled")
            else:
                from warplens_rules.analysis.proving.verdicts import verdicts_of

                self._verdicts[kernel] = verdicts_of(self._prover(kernel), self.preconditions(kernel).texts)
        return self._verdicts[kernel]

    def settled(self, kernel: ir.Function) -> Settled:
        """What exact runs show of how its threads wait for each other. It is for `Options.solves` only."""
        return self._settler.settle(kernel, self.outcomes(kernel))

    @cached_property
    def _settler(self) -> Settler:
        from warplens_rules.analysis.settling.settler import Settler

        return Settler(self.host_data, self.runner, self.where, self.traces)

    @property
    def host_data(self) -> HostData:
        return HostData(self.workspace, self.program, self.architecture, self.runner.cancelled, self.failures)

    def _without_closed_gaps(self, kernel: ir.Function) -> list[Outcome]:
        outcomes = self.outcomes(kernel)
        is_open = self.options.solves and any(run.wants_values for _, run in outcomes)
        return self.settled(kernel).without_closed_gaps(outcomes) if is_open else outcomes

    def status(self, kernel: ir.Function) -> tuple[Literal["complete", "partial", "skipped"], str | None]:
        outcomes = self._without_closed_gaps(kernel)
        if not outcomes:
            return "skipped", UNPARSED
        reason = what_is_missing(
            outcomes,
            self.launches_of(kernel),
            self.where,
            lambda: self.verdicts(kernel).settled,
            self.replays.get(kernel.name, ()),
        )
        return "partial" if reason else "complete", reason

    def where(self, node: ir.Node) -> str:
        """`line 7`, or `util.h:7` in another file."""
        span = self.span(node)
        line = self.lines(span.path).position(span.start)[0] + 1
        name = span.path.replace("\\", "/").rpartition("/")[2]
        return f"line {line}" if span.path == self.path else f"{name}:{line}"

    def sampled_launch(self, kernel: ir.Function) -> LaunchView:
        """The likeliest shape, with sampled scalars. It is not evaluated, so it may not fit."""
        return launch_view(next(shapes_for(self.lone(kernel))))

    # Names and types

    def world(self, node: ir.Node | None, device: bool) -> World:
        """A reading of the unit that holds the node; with None, of this file's."""
        return self._units.world((node and self._units.owner(node)) or self.program, device)

    def instance(self, kernel: ir.Function, template_arguments: Sequence[str] = ()) -> Instance:
        return instance_of(
            kernel, self.world(kernel, True), Sampler(), self._arguments(kernel, template_arguments)
        )[0]

    def _arguments(self, kernel: ir.Function, written: Sequence[str]) -> tuple[Any, ...]:
        name = parsed(self.program.expand(f"kernel<{', '.join(written)}>()")) if written else None
        if not isinstance(name, ir.Call) or not isinstance(name.callee, ir.Name):
            return ()
        scope = self._units.world(self.program, True).scope(kernel.scope)
        return resolve_arguments(name.callee.parts[-1].arguments or (), scope)

    def parameters(
        self, kernel: ir.Function, template_arguments: Sequence[str] = ()
    ) -> tuple[ParameterView, ...]:
        return parameter_views(self.instance(kernel, template_arguments))

    def constant(self, text: str) -> int | float | None:
        """The value of a constant expression at namespace scope, such as `ns::N` or `sizeof(T)`."""
        expression = parsed(text)
        value: int | float | None = (
            number(constant(expression, self._units.world(self.program, True).scope()))
            if expression
            else None
        )
        return value

    def variable_type(self, name: str) -> Type | None:
        *namespace, last = name.split("::")
        found = lookup(self._units.world(self.program, True).scope(tuple(namespace)), last)
        return resolve_type(found.variable.type, found.scope) if isinstance(found, Static) else None


def _asks_for_all_shared(launch: Launch) -> bool:
    """The host code may have asked the GPU how much shared memory it has, which differs by target."""
    return bool(launch.shared.taint & CHOSEN) and (number(launch.shared) or 0) > _SHARED_EVERYWHERE
