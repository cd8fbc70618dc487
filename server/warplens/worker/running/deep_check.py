"""One kernel's deep check: it is compiled, its launches run from the PTX, and the rules word the faults."""

from __future__ import annotations

from dataclasses import replace

from warplens.worker.compiling.compilers import limit_memory
from warplens.worker.running.job import DeepCheck, DeepOutcome
from warplens.worker.running.sent_sources import NotCompiled, analyser_of, first_ptx, kernel_at
from warplens_rules.analysis.compiled.deep import deepen, instance_of, launches_to_deepen
from warplens_rules.analysis.options import Options
from warplens_rules.checks.engine import check


def check_deeply(request: DeepCheck) -> DeepOutcome:
    limit_memory(request.memory_bytes)
    options = Options(request.arch, request.block, request.grid, request.toolkit, offers=False)
    analyser = analyser_of(request.files)
    analysis = analyser.analyse(request.path, request.build, options)
    kernel = kernel_at(analysis, request.kernel_offset)
    outcomes, depths = launches_to_deepen(analysis, kernel), []
    try:
        for arguments, jobs in request.jobs:
            ptx, _ = first_ptx(jobs)
            depths += [
                deepen(analysis, each, ptx) for each in outcomes if instance_of(each.launch) == arguments
            ]
    except NotCompiled as reason:
        return DeepOutcome(obstacle=str(reason))
    except MemoryError:
        return DeepOutcome(obstacle="it takes more memory than the `run-memory-mb` setting allows")
    if not (found := [depth.found for depth in depths if depth.found]):
        obstacles = [depth.obstacle for depth in depths if depth.obstacle]
        return DeepOutcome(
            obstacle=next(iter(obstacles), None if depths else "none of its launches can be run")
        )
    # The rules see these launches beside the others, so that a cause is still reported once.
    deeper = analyser.analyse(request.path, request.build, options)
    deeper.outcomes(kernel).extend(found)
    known = {(finding.rule, finding.span) for finding in check(analysis, request.rules).findings}
    new = (x for x in check(deeper, request.rules).findings if (x.rule, x.span) not in known)
    # A fix is offered only once a trial has shown that it helps, and a trial does not compile.
    return DeepOutcome(tuple(replace(finding, fixes=()) for finding in new))
