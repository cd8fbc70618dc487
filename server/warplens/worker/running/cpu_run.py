"""A CPU run, in a process that can be killed.

The numbers come from the compiler's PTX. The source's interpreter goes first, since it sees faults that the
optimiser hides and words them best, and it stands in for the PTX where that can't be had or run.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from warplens.worker.channel import report_progress
from warplens.worker.running.elements import Bytes
from warplens.worker.running.job import RUNNING, CpuRun, Fault, Launch, Outcome, Severity
from warplens.worker.running.output import capped
from warplens.worker.running.sent_sources import NotCompiled, analyser_of, first_ptx, kernel_at
from warplens.worker.running.summaries import initial_contents, summarise
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.options import Options
from warplens_rules.analysis.simulation import Inside, Simulation, Stop, TextureShape, simulate
from warplens_rules.model.architectures import ARCHITECTURES

STATUSES = {"access": "out-of-bounds", "limit": "timeout", "launch": "launch-error"}
_LARGE_BLOCK = 31 << 20


class _Attempt(NamedTuple):
    simulation: Simulation
    after: list[Bytes]
    # The same route on other contents.
    again: Callable[[list[Bytes]], _Attempt]
    compiler: str = ""
    note: str = ""

    @property
    def is_refused(self) -> bool:
        return self.simulation.stop is not None and self.simulation.stop.kind == "unsupported"


def run_on_cpu(run: CpuRun) -> Outcome:
    # Having freed so large a block, glibc keeps the lanes' arrays, where it would fault each in anew.
    bytes(_LARGE_BLOCK)
    analysis = analyser_of(run.files).analyse(run.path, run.build, Options(arch=run.arch))
    kernel, launch = kernel_at(analysis, run.kernel_offset), run.launch
    if launch.shared_bytes > (most := max(each.shared_opt_in for each in ARCHITECTURES.values())):
        message = (
            f"The launch asks for {launch.shared_bytes} bytes of shared memory; no GPU allows over {most}."
        )
        return Outcome(faults=(Fault("launch-error", message),))

    def attempt(contents: list[Bytes], **route: Any) -> _Attempt:
        memory = {buffer.name: data.copy() for buffer, data in zip(launch.buffers, contents, strict=True)}
        arguments, symbols = bound_to(launch, memory)
        shape = (launch.grid, launch.block, launch.shared_bytes)
        report_progress(RUNNING)
        simulation = simulate(
            analysis, kernel, run.template_arguments, *shape, arguments, symbols, run.seconds, **route
        )
        report_progress("Reading the results")
        return _Attempt(simulation, list(memory.values()), partial(attempt, **route))

    before = initial_contents(launch)
    chosen = _by_both_routes(run, partial(attempt, before))
    first, notes = chosen.simulation, (chosen.note,) if chosen.note else ()
    outcome = Outcome(
        compiler=chosen.compiler, output=capped(first.output.encode(errors="replace")), notes=notes
    )
    if first.stop:
        return replace(outcome, faults=(_fault(analysis, first.stop, run.seconds),))
    buffers = summarise(launch, before, chosen.after, lambda contents: chosen.again(contents).after)
    if first.unwritten_read is None:
        return replace(outcome, buffers=buffers)
    severity: Severity = "warning" if any(summary.nan for summary in buffers) else "information"
    fault = replace(_fault(analysis, first.unwritten_read, run.seconds), severity=severity)
    return replace(outcome, buffers=buffers, faults=(fault,))


def bound_to(launch: Launch, memory: dict[str, Bytes]) -> tuple[Any, dict[str, Bytes]]:
    """The arguments and the variables as a simulation takes them. `memory` holds each buffer's bytes."""
    textures = {name: TextureShape(memory[name], *shape) for name, shape in launch.textures.items()}
    symbols = {buffer.name: memory[buffer.name] for buffer in launch.buffers if buffer.is_symbol}
    return _with_memory(launch.arguments, memory | textures), symbols


def _by_both_routes(run: CpuRun, attempt: Callable[..., _Attempt]) -> _Attempt:
    """Of a long launch the interpreter takes a sample. It takes all of it when anything goes wrong."""
    if run.route == "source":
        return attempt()
    if run.route == "ptx":
        ptx, compiler = first_ptx(run.jobs)
        return attempt(ptx=ptx)._replace(compiler=compiler)
    source = attempt(samples=True)
    if source.simulation.is_sample and source.simulation.stop and not source.is_refused:
        source = attempt()
    if source.simulation.stop and not source.is_refused:
        return source
    is_judged = not (source.simulation.is_sample or source.is_refused)

    def without_ptx(why: str) -> _Attempt:
        whole = attempt() if source.simulation.is_sample and not source.is_refused else source
        if whole.is_refused:
            return whole._replace(note=f"Its PTX can't stand in: {why}.")
        return (
            whole
            if whole.simulation.stop
            else whole._replace(note=f"The numbers come from the source: {why}.")
        )

    report_progress("Compiling")
    try:
        # The slower compilers are asked only where there is no other way.
        ptx, compiler = first_ptx(run.jobs if source.is_refused else run.jobs[:1])
    except NotCompiled as reason:
        return without_ptx(str(reason))
    compiled = attempt(ptx=ptx, judges=not is_judged)._replace(compiler=compiler)
    if (stop := compiled.simulation.stop) is None:
        read = source.simulation.unwritten_read or (None if is_judged else compiled.simulation.unwritten_read)
        return compiled._replace(simulation=replace(compiled.simulation, unwritten_read=read))
    if source.is_refused or stop.kind == "launch" or (stop.kind == "limit" and not is_judged):
        return compiled
    fallback = without_ptx(f"in the PTX, {stop.message[0].lower()}{stop.message[1:-1]}")
    return compiled if fallback.is_refused else fallback


def _fault(analysis: Analysis, stop: Stop, seconds: float) -> Fault:
    span, message = stop.span, stop.message
    if stop.kind == "limit":
        message = (
            f"The simulation did not finish in {seconds:g} s. {message} "
            "Use smaller sizes, or raise the `run-timeout` setting."
        )
    line = analysis.lines(span.path).position(span.start)[0] + 1
    return Fault(
        STATUSES.get(stop.kind, stop.kind), message, ((span.path, line),), extent=(span.start, span.end)
    )


def _with_memory(argument: Any, memory: dict[str, Any]) -> Any:
    if isinstance(argument, list | tuple):
        return tuple(_with_memory(item, memory) for item in argument)
    if isinstance(argument, dict):
        return Inside(memory[argument["buffer"]], argument["offset"])
    return memory[argument] if isinstance(argument, str) else argument
