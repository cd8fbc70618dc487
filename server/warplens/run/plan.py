"""Everything that a run needs from the analysis, taken at once so that the run can go on without it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from warplens.compile.flags import compiler_flags
from warplens.compile.jobs import file_job, simulation_jobs, slice_job, twin_of
from warplens.project.build import build_for
from warplens.project.projects import Project
from warplens.run import npy
from warplens.run.arguments import Packer, parameter_name
from warplens.run.choices import choose, comment_text, device_variables, is_unset
from warplens.run.linked_files import linked_files
from warplens.run.made_up_data import REFILLS, refilled
from warplens.run.references import HostFunction, host_function, used_functions
from warplens.run.results import CannotRun
from warplens.run.sources import Sources, lines_of, main_of
from warplens.worker.compiling.hopper import for_its_instructions
from warplens.worker.compiling.job import CompileJob
from warplens.worker.programs.job import Unit
from warplens.worker.running.job import Buffer, CpuRun, Launch
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.fitting import is_instantiation
from warplens_rules.analysis.launch_view import ParameterView
from warplens_rules.model.architectures import architecture
from warplens_rules.model.comment_values import identifier
from warplens_rules.model.ir import Function, ReferenceTo
from warplens_rules.model.run_comments import Expectation, kernel_comments
from warplens_rules.model.run_request import ArgumentRequest, RunRequest
from warplens_rules.syntax.span import Span

# A launch from the host code with no more threads than this needs no smaller one to stand in for it.
_FEW_THREADS = 1 << 10


@dataclass(frozen=True)
class Plan:
    """`span` is that of the kernel's name, and `launch_span` that of its run comment if it has one."""

    kernel: str
    span: Span
    launch_span: Span
    launch_text: str
    origin: str
    sources: Sources
    launch: Launch
    slice: CompileJob
    whole_file: CompileJob
    keep_arch: bool
    cpu: CpuRun
    notes: tuple[str, ...] = ()
    expectations: tuple[Expectation, ...] = ()
    # What expectations name, beside the buffers: numbers, and other kernels to run on the same input.
    values: dict[str, ArgumentRequest] = field(default_factory=dict)
    references: dict[str, Plan] = field(default_factory=dict)
    host_functions: dict[str, HostFunction] = field(default_factory=dict)
    # What to simulate instead, when the host code's launch is too large for that.
    smaller: Plan | None = None
    # The launch as a comment can give it.
    comment: str = ""
    # The buffers of integers that Warplens made up, and the same run with other contents there.
    made_up_integers: tuple[str, ...] = ()
    refills: dict[str, Plan] = field(default_factory=dict)

    def fetching(self, names: set[str]) -> Plan:
        """The plan that also brings those buffers back whole."""
        launch = replace(self.launch, fetch=tuple(names.union(self.launch.fetch)))
        refills = {fill: plan.fetching(names) for fill, plan in self.refills.items()}
        return replace(
            self, launch=launch, smaller=self.smaller and self.smaller.fetching(names), refills=refills
        )

    def fetching_all(self) -> Plan:
        plans = (self, self.smaller) if self.smaller else (self,)
        return self.fetching({buffer.name for plan in plans for buffer in plan.launch.buffers})


@dataclass(frozen=True)
class ProgramPlan:
    """`span` is that of the name `main`."""

    span: Span
    sources: Sources
    # The first has `main`.
    units: tuple[Unit, ...]
    keep_arch: bool
    arguments: tuple[str, ...] = ()


class Planner:
    def __init__(self, analysis: Analysis, project: Project, gpu_arch: str | None = None) -> None:
        """`gpu_arch` is what `Runner.gpu_arch` says."""
        self._analysis, self._project = analysis, project
        self.build = build_for(project, analysis.path, lambda: analysis.workspace.includers(analysis.path))
        self._flags = compiler_flags(project, self.build)
        self._keep_arch = self.build.arch_source == "setting"
        self._memory_limit = project.settings.run_memory_mb << 20
        program = analysis.program
        # The device code as it is compiled, which is for the GPU at hand unless a target is set.
        self._compiled = program
        is_free = not (self._keep_arch or self._flags.virtual_arch)
        if gpu_arch and is_free and gpu_arch != self.build.arch.rstrip("af"):
            self._compiled = analysis.workspace.program(program.path, replace(program.build, arch=gpu_arch))
        self.sources = Sources({path: x.text(path) for x in (program, self._compiled) for path in x.files})

    def program(self, others: Sequence[str] = (), arguments: Sequence[str] = ()) -> ProgramPlan:
        """`others` are source files that the user has named. Raises `CannotRun` when there is no `main`."""
        program, workspace = self._analysis.program, self._analysis.workspace
        if (main := main_of(program)) is None:
            raise CannotRun("This file has no `main`.")
        units, texts = [Unit(file_job(program, self._flags), program.build)], dict(self.sources.texts)
        named = [program, *(workspace.program(path, program.build) for path in others)]
        for path in dict.fromkeys([*others, *linked_files(workspace, named)]):
            build = build_for(self._project, path)
            other = workspace.program(path, build.options)
            if other.root not in (unit.job.path for unit in units):
                units.append(Unit(file_job(other, compiler_flags(self._project, build)), other.build))
                texts |= {file: other.text(file) for file in other.files}
        return ProgramPlan(
            program.span(main.name_at), Sources(texts), tuple(units), self._keep_arch, tuple(arguments)
        )

    def comment_at(self, kernel: Function, line: int | None) -> int:
        """The number of the kernel's run comment at or above `line`, from 0; 0 from inside the kernel."""
        analysis = self._analysis
        if line is None or line in lines_of(analysis, analysis.span(kernel)):
            return 0
        runs = kernel_comments(analysis.program, kernel, analysis.constant).runs
        above = (i for i, run in enumerate(runs) if run.span and lines_of(analysis, run.span).start <= line)
        return max(above, default=0)

    def plan(self, kernel: Function, comment: int = 0, template: tuple[str, ...] = ()) -> Plan:
        """By the kernel's run comment of that number, if it has any for `template`. Raises `CannotRun`."""
        analysis = self._analysis
        comments = kernel_comments(analysis.program, kernel, analysis.constant)
        if comments.errors:
            error = comments.errors[0]
            raise CannotRun(f"The comment can't be read: {error}.", span=error.span)
        if runs := [run for run in comments.runs if is_instantiation(run.template_arguments, template)]:
            request = runs[comment if comment < len(runs) else 0]
            expectations = [e for e in comments.expectations if e.run in (None, request.span)]
            return self._with_expectations(kernel, request, "from its run comment", expectations)
        # Those beside a run comment are about that launch.
        expectations = [] if comments.runs else comments.expectations
        request, origin = choose(analysis, kernel, template)
        small = None
        if math.prod(request.grid + request.block) > _FEW_THREADS:
            with suppress(CannotRun):
                smaller, its_origin = choose(analysis, kernel, template, from_host=False)
                if its_origin != origin:
                    its_origin += ", since the host code's launch is too large here"
                    small = self._with_refills(kernel, smaller, its_origin, expectations)
        try:
            plan = self._with_refills(kernel, request, origin, expectations)
        except CannotRun as refusal:
            if small is None or refusal.status != "out-of-memory":
                raise
            return small
        return replace(plan, smaller=small)

    def _with_refills(
        self, kernel: Function, request: RunRequest, origin: str, expectations: list[Expectation]
    ) -> Plan:
        plan = self._with_expectations(kernel, request, origin, expectations)
        names = tuple(
            buffer.name
            for buffer in plan.launch.buffers
            if buffer.fill == "random" and any("int" in scalar.kind for scalar in buffer.layout.scalars)
        )
        refills: dict[str, Plan] = {}
        for fill in REFILLS if names else ():
            other = refilled(request, plan.launch, names, fill)
            refills[fill] = self._with_expectations(kernel, other, origin, expectations)
        return replace(plan, made_up_integers=names, refills=refills)

    def _with_expectations(
        self, kernel: Function, request: RunRequest, origin: str, expectations: list[Expectation]
    ) -> Plan:
        plan = self._plan(kernel, request, origin, {})
        values = dict(request.arguments)
        references, functions = {}, {}
        for expectation in expectations:
            for name in _names_in(expectation.condition, expectation.tolerance) - set(values):
                other = next((k for k in self._analysis.kernels if k.name == name and k is not kernel), None)
                if other:
                    references[name] = self._reference(
                        other, kernel, request, expectation.span
                    ).fetching_all()
                elif (constant := self._analysis.constant(name)) is not None:
                    values[name] = constant
            for name, function in used_functions(self._analysis, expectation, {*values, *references}):
                parameters = [parameter_name(each, at) for at, each in enumerate(kernel.parameters)]
                template = request.template_arguments
                functions[name] = host_function(
                    self._analysis, name, function, self._flags, template, parameters, [*values]
                )
        named = _names_in(*(expectation.condition for expectation in expectations))
        buffers = {buffer.name: buffer.name for buffer in plan.launch.buffers} | plan.launch.aliases
        used = {buffers[name] for name in buffers if name.partition(".")[0].rpartition(":")[2] in named}
        plan = replace(
            plan,
            expectations=tuple(expectations),
            values=values,
            references=references,
            host_functions=functions,
        )
        return plan.fetching(used)

    def _reference(self, other: Function, kernel: Function, request: RunRequest, span: Span) -> Plan:
        """`other` gets this run's values: by name, or else by place. Its own comment gives the shape."""
        names, others = (
            [parameter_name(parameter, position) for position, parameter in enumerate(function.parameters)]
            for function in (kernel, other)
        )
        renamed = {
            theirs: ours
            for theirs, ours in zip(others, names, strict=False)
            if theirs not in request.arguments and ours not in others
        }
        given = {**request.arguments, **{theirs: request.arguments[ours] for theirs, ours in renamed.items()}}
        own = kernel_comments(self._analysis.program, other, self._analysis.constant, given).runs
        shared_template = request.template_arguments[: len(other.template or ())]
        shape = own[0] if own else replace(request, template_arguments=shared_template, span=span)
        return self._plan(other, replace(shape, arguments={**shape.arguments, **given}), "", renamed)

    def _plan(self, kernel: Function, request: RunRequest, origin: str, seeds: dict[str, str]) -> Plan:
        analysis, program, flags = self._analysis, self._analysis.program, self._flags
        span = analysis.span(kernel.name_at)
        template = request.template_arguments
        variables = list(device_variables(analysis, kernel))
        request = replace(
            request, arguments=_qualified(request.arguments, kernel, [v.name for _, v in variables])
        )
        symbols = [symbol for _, symbol in variables if symbol.name in request.arguments]
        try:
            launch = self._launch(kernel, request, symbols, seeds)
        except CannotRun as refusal:
            refusal.span = refusal.span or request.span
            raise
        sources, compiled = self.sources, self._compiled
        if (twin := twin_of(kernel, program, compiled)) is None:
            raise CannotRun(
                f"An `#if` leaves `{kernel.name}` out for this GPU, {compiled.build.arch}.", "mismatch"
            )
        names = tuple(symbol.name for symbol in symbols)
        simulated = simulation_jobs(compiled, twin, flags, template, names)
        return Plan(
            kernel=kernel.qualified_name + (f"<{', '.join(template)}>" if template else ""),
            span=span,
            launch_span=request.span or span,
            launch_text=comment_text(kernel, request, "from_host"),
            comment=comment_text(kernel, request),
            origin=origin,
            sources=sources,
            launch=launch,
            slice=slice_job(compiled, twin, flags, template, symbols=names),
            whole_file=file_job(compiled, flags, twin, template, symbols=names),
            keep_arch=self._keep_arch,
            cpu=CpuRun(
                span.path,
                compiled.span(twin.name_at).start,
                template,
                launch,
                compiled.build,
                self.build.arch,
                sources.texts,
                jobs=simulated if self._keep_arch else tuple(map(for_its_instructions, simulated)),
            ),
            notes=tuple(
                f"`{symbol.name}` is given no value, so it holds zeros."
                for variable, symbol in variables
                if is_unset(variable) and symbol not in symbols
            ),
        )

    def _launch(
        self, kernel: Function, request: RunRequest, symbols: list[ParameterView], seeds: dict[str, str]
    ) -> Launch:
        needed = [p.name for p in kernel.template or () if p.default is None and not p.pack]
        if len(request.template_arguments) < len(needed):
            form = f"run {kernel.name}<{', '.join(needed)}><<<...>>>(...)"
            raise CannotRun(f"`{kernel.name}` is a template: give its arguments, as in `{form}`.")
        parameters = self._analysis.parameters(kernel, request.template_arguments)
        for position, (written, parameter) in enumerate(zip(kernel.parameters, parameters, strict=False)):
            if isinstance(written.type, ReferenceTo):
                name = parameter_name(parameter, position)
                raise CannotRun(f"The parameter `{name}` can't be passed: it is a reference.", "unsupported")
        _check_shape(request)
        load = partial(npy.load, source=self._analysis.path, limit=self._memory_limit)
        launch = Packer(load, seeds, kernel.text, self._memory_limit).pack(request, parameters, symbols)
        if (size := sum(buffer.size for buffer in launch.buffers)) > self._memory_limit:
            raise CannotRun(
                f"The buffers take {size >> 20} MiB, and a run may take {self._memory_limit >> 20}. "
                "Use smaller sizes, or raise the `run-memory-mb` setting.",
                "out-of-memory",
            )
        return replace(launch, buffers=tuple(_with_columns(buffer, request) for buffer in launch.buffers))


def _qualified(
    arguments: Mapping[str, ArgumentRequest], kernel: Function, symbols: list[str]
) -> dict[str, ArgumentRequest]:
    """A comment may leave out a variable's namespace."""
    parameters = {parameter.name for parameter in kernel.parameters}
    full = {symbol.rpartition("::")[2]: symbol for symbol in symbols}
    return {name if name in parameters else full.get(name, name): value for name, value in arguments.items()}


def _check_shape(request: RunRequest) -> None:
    # These limits are the same on every GPU that a current driver supports.
    limits = architecture("sm_80")
    sizes = zip(
        [f"{what}.{axis}" for what in ("gridDim", "blockDim") for axis in "xyz"],
        request.grid + request.block,
        (*limits.max_grid, *limits.max_block),
        strict=True,
    )
    threads = ("the number of threads in a block", math.prod(request.block), limits.max_threads_per_block)
    for what, size, limit in (*sizes, threads):
        if not 1 <= size <= limit:
            raise CannotRun(
                f"The launch is invalid: {what} is {size}, and must be 1 to {limit}.", "launch-error"
            )


def _with_columns(buffer: Buffer, request: RunRequest) -> Buffer:
    """For a 2D launch, guesses the buffer's row length from the scalars and the launch's proportions."""
    across, down = (request.grid[axis] * request.block[axis] for axis in (0, 1))
    if buffer.columns or down == 1 or not buffer.count:
        return buffer
    scalars = [value for value in request.arguments.values() if isinstance(value, int)]
    for candidates in (scalars, [across, math.isqrt(buffer.count)]):
        if widths := [
            width for width in candidates if 1 < width < buffer.count and buffer.count % width == 0
        ]:
            best = min(widths, key=lambda width: abs(math.log(width * width / buffer.count * down / across)))
            return replace(buffer, columns=best)
    return buffer


def _names_in(*trees: Any) -> set[str]:
    def walk(node: Any) -> Iterator[str]:
        if type(node).__name__ == "ID":
            yield identifier(node)
        for child in node:
            yield from walk(child)

    return {name for tree in trees if tree is not None for name in walk(tree)}
