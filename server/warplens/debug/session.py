"""One launch under the debugger: where it opens, and what is left to say at its end."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import prod

from warplens.debug.targets import RUN, Suspect, Target
from warplens.run.results import Problem
from warplens_rules.analysis.debugging import recordings
from warplens_rules.analysis.debugging.recordings import CannotShow, Debugger, Failure, Fault, Stop, Thread


class Session:
    def __init__(self, target: Target, attend: Callable[[], None], tell: Callable[[str], None]) -> None:
        self.target, self._attend, self._tell = target, attend, tell
        self.debugger = self._debugger()
        self._unmet: list[Problem] | None = None

    def _debugger(self) -> Debugger:
        chosen, recording = self.target.configuration, self.target.recording
        block = chosen.block or (recording.blocks or [(0, 0, 0)])[0]
        focus = Thread(chosen.thread or (0, 0, 0), block)
        if chosen.only_block:
            recording = recordings.only_block(recording, block)
        debugger = Debugger(recording, self._attend, self._tell)
        debugger.check(focus)
        debugger.focus = focus
        return debugger

    def open(self) -> Stop:
        """The first move."""
        target, chosen = self.target, self.target.configuration
        self.debugger.scout()
        fails = self.debugger.sees_fault_ahead
        if fails and target.plan and target.plan.refills and not target.suspect and target.follow_run():
            breakpoints, self.debugger = self.debugger.breakpoints, self._debugger()
            self.debugger.breakpoints = breakpoints
            self.debugger.scout()
            for doubt in target.result.doubts:
                self._tell(doubt.message)
        self._tell(target.description)
        if blocks := self.debugger.recording.blocks:
            self._tell(f"Of the grid, only these blocks run: {', '.join(map(recordings.triple, blocks))}.")
        if target.suspect:
            return self._at_finding(target.suspect)
        if chosen.finding == RUN:
            return self._at_failed_run()
        files = target.source.analysis.files
        has_breakpoint = any(path in files for path, _ in self.debugger.breakpoints.by_line)
        stops = not has_breakpoint if chosen.stops_on_entry is None else chosen.stops_on_entry
        return self.debugger.enter() if stops and not chosen.never_stops else self.debugger.resume()

    def _at_finding(self, suspect: Suspect) -> Stop:
        debugger, fault = self.debugger, suspect.fault
        if isinstance(fault, Fault) and (moment := debugger.before(fault)):
            debugger.travel(moment)
            return debugger.blame(suspect.failure)
        place = (self.target.configuration.path, suspect.line)
        return self._at_line(
            place, fault.thread if isinstance(fault, Fault) else debugger.focus, suspect.failure
        )

    def _at_line(self, place: tuple[str, int], thread: Thread, failure: Failure | None) -> Stop:
        """For what has no moment of its own."""
        debugger = self.debugger
        if failure:
            self._tell(failure.message)
        with suppress(CannotShow):
            debugger.visit(thread, lambda run: run.here.location[:2] == place)
            if debugger.run.here.location[:2] == place:
                return Stop("goto")
            if not debugger.sees_fault_ahead:
                return Stop("entry")
        self._tell("The run meets a fault before the thread gets to that line.")
        return debugger.resume(heeds_breakpoints=False)

    def _at_failed_run(self) -> Stop:
        """A program's run has checks that span its launches, so its line and thread come with the request."""
        target, debugger, chosen = self.target, self.debugger, self.target.configuration
        place, failure = (chosen.path, chosen.line or 0), None
        if target.plan:
            if not (failures := target.result.failures):
                self._tell("On the CPU this run does not fail.")
                return debugger.enter()
            problem = failures[0]
            if problem.kind == "expectation":
                self._unmet = [each for each in failures if each.kind == "expectation"]
                return self._at_wrong_element(problem)
            place = problem.span.path, target.plan.sources.position(problem.span)[0] - 1
            failure = Failure(problem.kind, problem.message)
        if not (failure and failure.kind == "timeout") and (halt := debugger.scout(whole=True)):
            if debugger.sees_fault_ahead:
                return debugger.resume(heeds_breakpoints=False)
            if halt.fault and (moment := debugger.before(halt.fault)):
                debugger.travel(moment)
                return debugger.blame(Failure(halt.kind, halt.message))
        return self._at_line(place, debugger.focus, failure)

    def _at_wrong_element(self, problem: Problem) -> Stop:
        """Before its last write, or at the kernel's end if it has none."""
        debugger, recorded, wrong = self.debugger, self.target.recorded, problem.element
        assert recorded is not None
        try:
            if wrong and (moment := debugger.writer(recorded.cell(wrong))):
                debugger.travel(moment)
            else:
                debugger.visit(debugger.focus, lambda run: run.here.is_end)
        except CannotShow:
            return debugger.resume(heeds_breakpoints=False)
        return debugger.blame(Failure(problem.kind, problem.message))

    def judged(self, stop: Stop) -> Stop:
        """A kernel that has come to its end may yet fail an `expect`, which leads back into it once."""
        target, plan = self.target, self.target.plan
        if stop.reason != "end" or stop.failure or not (plan and plan.expectations):
            return stop
        if self.debugger.recording.blocks:
            return stop
        if self._unmet is None:
            self._unmet = [each for each in target.result.failures if each.kind == "expectation"]
            for sentence in target.result.passed:
                self._tell(sentence)
            for other in (each for each in target.result.failures if each.kind != "expectation"):
                self._tell(f"The `expect` comments were not checked. {other.message}")
            if self._unmet:
                return self._at_wrong_element(self._unmet[0])
        return (
            Stop("end", Failure("expectation", " ".join(x.message for x in self._unmet)))
            if self._unmet
            else stop
        )

    def warp(self) -> list[Thread]:
        """That of the focus."""
        (x, y, z), block = self.debugger.focus
        width, height, _ = shape = self.debugger.recording.shape[1]
        first = ((z * height + y) * width + x) // recordings.WARP * recordings.WARP
        ranks = range(first, min(first + recordings.WARP, prod(shape)))
        return [
            Thread((rank % width, rank // width % height, rank // (width * height)), block) for rank in ranks
        ]
