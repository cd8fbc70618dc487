"""A CPU run: the lane evaluator on real data, in a process that can be killed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from warplens.worker.channel import report_progress
from warplens.worker.running.elements import Bytes
from warplens.worker.running.job import RUNNING, CpuRun, Fault, Outcome, Severity
from warplens.worker.running.output import capped
from warplens.worker.running.summaries import initial_contents, summarise
from warplens_rules.analysis.analysis import Analyser, Analysis
from warplens_rules.analysis.options import Options
from warplens_rules.analysis.simulation import Simulation, Stop, simulate
from warplens_rules.model.architectures import ARCHITECTURES
from warplens_rules.model.workspace import Workspace

_STATUSES = {"access": "out-of-bounds", "limit": "timeout", "launch": "launch-error"}


@dataclass(frozen=True)
class _SentFiles:
    texts: dict[str, str]

    def read(self, path: str) -> str | None:
        return self.texts.get(path)

    def files(self) -> Sequence[str]:
        return list(self.texts)


def run_on_cpu(run: CpuRun) -> Outcome:
    analysis = Analyser(Workspace(_SentFiles(run.files))).analyse(run.path, run.build, Options(arch=run.arch))
    kernel = next(k for k in analysis.kernels if analysis.span(k.name_at).start == run.kernel_offset)
    launch = run.launch
    if launch.shared_bytes > (most := max(each.shared_opt_in for each in ARCHITECTURES.values())):
        message = (
            f"The launch asks for {launch.shared_bytes} bytes of shared memory; no GPU allows over {most}."
        )
        return Outcome(faults=(Fault("launch-error", message),))
    simulations: list[Simulation] = []

    def results_from(contents: list[Bytes]) -> list[Bytes]:
        memory = {buffer.name: data.copy() for buffer, data in zip(launch.buffers, contents, strict=True)}
        arguments = _with_memory(launch.arguments, memory)
        symbols = {buffer.name: memory[buffer.name] for buffer in launch.buffers if buffer.is_symbol}
        shape = (launch.grid, launch.block, launch.shared_bytes)
        report_progress(RUNNING)
        simulations.append(
            simulate(analysis, kernel, run.template_arguments, *shape, arguments, symbols, run.seconds)
        )
        report_progress("Reading the results")
        return list(memory.values())

    before = initial_contents(launch)
    after = results_from(before)
    first = simulations[0]
    output = capped(first.output.encode(errors="replace"))
    if first.stop:
        return Outcome(output=output, faults=(_fault(analysis, first.stop, run.seconds),))
    buffers = summarise(launch, before, after, results_from)
    if first.unwritten_read is None:
        return Outcome(buffers=buffers, output=output)
    severity: Severity = "warning" if any(summary.nan for summary in buffers) else "information"
    fault = replace(_fault(analysis, first.unwritten_read, run.seconds), severity=severity)
    return Outcome(buffers=buffers, output=output, faults=(fault,))


def _fault(analysis: Analysis, stop: Stop, seconds: float) -> Fault:
    span, message = stop.span, stop.message
    if stop.kind == "limit":
        message = (
            f"The simulation did not finish in {seconds:g} s. {message} "
            "Use smaller sizes, or raise the `run-timeout` setting."
        )
    line = analysis.lines(span.path).position(span.start)[0] + 1
    return Fault(
        _STATUSES.get(stop.kind, stop.kind), message, ((span.path, line),), extent=(span.start, span.end)
    )


def _with_memory(argument: Any, memory: dict[str, Bytes]) -> Any:
    if isinstance(argument, list | tuple):
        return tuple(_with_memory(item, memory) for item in argument)
    return memory[argument] if isinstance(argument, str) else argument
