"""What the user may ask to have run, and how the analysis thread turns that into work for a runner."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from warplens.compile.plan import keyed
from warplens.lsp.documents import Document, Kernel
from warplens.project.build import Build
from warplens.project.files import Stamp, stamp
from warplens.run.results import CannotRun, RunResult, refused
from warplens.run.sources import Sources, lines_of, main_of
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.run_comments import kernel_comments

if TYPE_CHECKING:
    from warplens.run.runner import Runner, Watch

    Work = Callable[[Runner, Watch], RunResult]

PROGRAM = "main"
_LOADED = re.compile(r'\bload\s*\(\s*"([^"]+)"')


@dataclass(frozen=True)
class Order:
    """What the user asked for. `kernel` is a qualified name, or "main" for the whole program."""

    kernel: str = PROGRAM
    # Where the cursor was, which picks among overloads and among run comments.
    line: int | None = None
    # Which of them that was, for reruns.
    overload: int = 0
    # None leaves the choice to the instantiation that the user picked.
    comment: int | None = None
    on: str | None = None
    sanitize: bool = False
    compare: bool = False
    save: bool = False
    # That of the GPU which it was run on, where the code rests on it.
    gpu_arch: str | None = None

    def again(self) -> Order:
        """The plain run that a save repeats."""
        return Order(self.kernel, overload=self.overload, comment=self.comment, on=self.on)


@dataclass(frozen=True)
class Prepared:
    order: Order
    sources: Sources
    build: Build
    # The instantiation, shape and arguments, which may come from another file or from the settings.
    launch: str
    work: Work
    data: Mapping[str, Stamp]


KERNEL_COMMANDS = {
    "warplens.run": ("Run `{}`", Order()),
    "warplens.runOnCpu": ("Run `{}` on the CPU", Order(on="cpu")),
    "warplens.runWithSanitizer": ("Run `{}` with sanitizer", Order(sanitize=True)),
    "warplens.compareGpuWithCpu": ("Compare GPU with CPU for `{}`", Order(compare=True)),
    "warplens.saveBuffers": ("Run `{}` and save its buffers as .npy", Order(save=True)),
}
PROGRAM_COMMANDS = {
    "warplens.runProgram": ("Run program", Order()),
    "warplens.runProgramWithSanitizer": ("Run program with sanitizer", Order(sanitize=True)),
}


def main_function(analysis: Analysis) -> Kernel | None:
    main = main_of(analysis.program)
    return Kernel(main, analysis.span(main.name_at), analysis.span(main)) if main else None


def commented_kernels(analysis: Analysis) -> list[str]:
    program = analysis.program
    return [k.qualified_name for k in analysis.kernels if kernel_comments(program, k, analysis.constant).runs]


def _data_files(analysis: Analysis) -> dict[str, Stamp]:
    """Those that the file's comments load, as they are now."""
    comments = " ".join(comment.text for comment in analysis.program.comments(analysis.path))
    paths = (str(Path(analysis.path).parent / name) for name in _LOADED.findall(comments))
    return {path: stamp(path) for path in paths}


def prepare(
    document: Document, order: Order, picked: Mapping[str, tuple[str, ...]], analysis: Analysis
) -> Prepared | None:
    """On the analysis thread. None when the kernel is gone."""
    from warplens.run.plan import Planner

    planner = Planner(analysis, document.project, order.gpu_arch)

    def prepared(launch: str, work: Work) -> Prepared:
        return Prepared(order, planner.sources, planner.build, launch, work, _data_files(analysis))

    if order.kernel == PROGRAM and main_of(analysis.program):
        program, where = planner.program(), order.on or document.project.settings.run_on
        whole = prepared(
            "", lambda runner, watch: runner.run_program(program, where, sanitize=order.sanitize, watch=watch)
        )
        return replace(whole, sources=program.sources)
    kernels = [(key, k) for key, k in keyed(analysis.kernels).items() if k.qualified_name == order.kernel]
    if not kernels:
        return None
    if (line := order.line) is not None:
        lines = [lines_of(analysis, analysis.span(kernel)) for _, kernel in kernels]
        overload = next((i for i, own in enumerate(lines) if line < own.stop), 0)
        comment = planner.comment_at(kernels[overload][1], line) if line < lines[overload].start else None
        order = replace(order, line=None, overload=overload, comment=comment)
    key, kernel = kernels[order.overload if order.overload < len(kernels) else 0]
    template = picked.get(key, ()) if kernel.template else ()
    if order.comment is not None and kernel_comments(analysis.program, kernel, analysis.constant).runs:
        template = ()
    try:
        plan = planner.plan(kernel, order.comment or 0, template)
    except CannotRun as reason:
        result = refused(order.kernel, analysis.span(kernel.name_at), reason)
        return prepared(str(reason), lambda runner, watch: result)
    launch = plan.launch_text
    if order.compare:
        return prepared(launch, lambda runner, watch: runner.compare(plan, watch))
    plan = plan.fetching_all() if order.save else plan
    on = order.on or document.project.settings.run_on
    return prepared(launch, lambda runner, watch: runner.run(plan, on, sanitize=order.sanitize, watch=watch))
