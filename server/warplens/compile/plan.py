"""All that compiling a kernel needs from the analysis, as plain data that other threads may hold."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from warplens.compile.flags import compiler_flags
from warplens.compile.instances import Instance, instances
from warplens.compile.jobs import file_job, twin_of
from warplens.compile.listing import SourceLine
from warplens.project.build import Build, build_for
from warplens.project.projects import Project
from warplens.worker.compiling.job import NVRTC_VERSION, CompileJob
from warplens.worker.compiling.slices import job_for
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.architectures import oldest_compiled
from warplens_rules.model.ir import Function
from warplens_rules.model.program import Program
from warplens_rules.slicing.slice import slice_kernel
from warplens_rules.syntax.line_directive import without_line_directives
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.span import Span

# How many kernels of other files are compiled for the sake of a header's device functions.
_MOST_CALLERS = 4


@dataclass(frozen=True, eq=False)
class Plan:
    # Tells the kernel from the others in its file, and stays the same through edits.
    key: str
    # With the template arguments.
    name: str
    parameters: tuple[str, ...]
    name_span: Span
    span: Span
    # Whether the kernel has a syntax error, as it has while it is typed.
    damaged: bool
    instance: Instance
    instances: tuple[Instance, ...]
    job: CompileJob
    # The user's line behind each line of the slice.
    lines: tuple[SourceLine, ...]
    # The files that those are in.
    texts: Mapping[str, str]
    indexes: Mapping[str, LineIndex]
    build: Build

    @cached_property
    def code(self) -> Hashable:
        """Equal for two plans that differ at most in where their lines are."""
        job = self.job
        return without_line_directives(job.source), job.kernels, job.headers, job.flags

    def line_at(self, offset: int) -> SourceLine:
        return SourceLine(self.span.path, self.indexes[self.span.path].position(offset)[0] + 1)

    def holds(self, line: SourceLine | None) -> bool:
        """Whether the line is one of the kernel's own."""
        return line is not None and self.line_at(self.span.start) <= line <= self.line_at(self.span.end)

    def source_text(self, line: SourceLine) -> str | None:
        """None for a line of the toolkit's or a library's."""
        index = self.indexes.get(line.path)
        return index.line_text(line.number - 1) if index and line.number <= index.line_count else None


class Planner:
    """For the analysis thread."""

    def __init__(self, analysis: Analysis, project: Project, gpu_arch: str | None = None) -> None:
        self._analysis = analysis
        path = analysis.path
        self.build = build_for(project, path, lambda: analysis.workspace.includers(path)).on_gpu(gpu_arch)
        self._flags = compiler_flags(project, self.build)

    @cached_property
    def kernels(self) -> dict[str, Function]:
        """By key: the file's own, then those elsewhere in its unit that call its device functions."""
        return keyed([*self._analysis.kernels, *self._callers()])

    @cached_property
    def _program(self) -> Program:
        """With the branches of the architecture that is compiled for, which may not be the one analysed."""
        program, build = self._analysis.program, self.build
        arch = build.virtual_arch
        if build.arch_source != "setting":
            arch = oldest_compiled(arch, (build.toolkit, NVRTC_VERSION))
        if arch == program.build.arch or program.readings[0] is program.readings[1]:
            return program
        return self._analysis.workspace.program(program.path, replace(program.build, arch=arch))

    def _as_compiled(self, kernel: Function) -> tuple[Program, Function]:
        analysed, program = self._analysis.program, self._program
        twin = twin_of(kernel, analysed, program)
        return (program, twin) if twin else (analysed, kernel)

    def plan(
        self, key: str, arguments: tuple[str, ...] | None = None, known: Sequence[Instance] = ()
    ) -> Plan:
        """For the given template arguments, or else the first that the kernel is used with.

        `known` are the instances of an earlier plan, which spare evaluating the host code again.
        """
        choices = known or instances(self._analysis, self.kernels[key])
        program, kernel = self._as_compiled(self.kernels[key])
        instance = choices[0]
        if arguments is not None and kernel.template:
            same = (choice for choice in choices if _compact(choice.arguments) == _compact(arguments))
            instance = next(same, Instance(arguments, instance.threads))
        piece = slice_kernel(program, kernel, instance.arguments)
        span = program.span(kernel)
        paths = {span.path, *(path for path, _ in piece.lines)}
        return Plan(
            key=key,
            name=piece.name,
            parameters=tuple(parameter.name for parameter in kernel.parameters),
            name_span=program.span(kernel.name_at),
            span=span,
            damaged=bool(kernel.body and kernel.body.damaged),
            instance=instance,
            instances=tuple(choices),
            job=job_for(piece, program, self._flags),
            lines=tuple(SourceLine(*line) for line in piece.lines),
            texts={path: program.text(path) for path in paths},
            indexes={path: program.lines(path) for path in paths},
            build=self.build,
        )

    def named(self, name: str | None) -> list[Plan]:
        """For all kernels, or for those called `name`, which may end in template arguments.

        Raises LookupError when there is none.
        """
        bare, bracket, rest = (name or "").partition("<")
        keys = [
            key
            for key, kernel in self.kernels.items()
            if bare.strip() in ("", kernel.name, kernel.qualified_name)
        ]
        if not keys:
            known = ", ".join(dict.fromkeys(kernel.qualified_name for kernel in self.kernels.values()))
            raise LookupError(
                f"there is no kernel `{bare}`; the file has {known}" if known else "there is no kernel"
            )
        return [self.plan(key, (rest.strip().removesuffix(">"),) if bracket else None) for key in keys]

    def file_job(self) -> CompileJob:
        return file_job(self._program, self._flags, output="ptx")

    def _callers(self) -> Iterator[Function]:
        program, path = self._analysis.program, self._analysis.path
        if program.root == path:
            return
        functions = program.functions(device=True, path=path)
        unreached = {f.at.chunk for f in functions if f.runs_on_device and not f.is_kernel}
        for kernel in self._analysis.kernels if unreached else ():
            unreached.difference_update(program.dependencies(kernel))
        room = _MOST_CALLERS
        for kernel in program.kernels if unreached else ():
            if room and not unreached.isdisjoint(needed := program.dependencies(kernel)):
                unreached.difference_update(needed)
                room -= 1
                yield kernel


def keyed(kernels: Iterable[Function]) -> dict[str, Function]:
    """By qualified name, with `.2` after a second overload."""
    found: dict[str, Function] = {}
    for kernel in kernels:
        key, number = kernel.qualified_name, 1
        while key in found:
            number += 1
            key = f"{kernel.qualified_name}.{number}"
        found[key] = kernel
    return found


def _compact(arguments: tuple[str, ...]) -> str:
    return "".join(",".join(arguments).split())
