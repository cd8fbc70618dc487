"""The sampled mode: runs a few blocks of a launch, leaves data unknown and skips the middle of long loops."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import Code
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Action
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.interpret.machine import DEVICE_STORAGE, Machine
from warplens_rules.judge import facts, wraps
from warplens_rules.model import ir
from warplens_rules.model.types import FloatType, IntType, Type
from warplens_rules.modes import lane_hooks
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampled.lanes import SampledLanes
from warplens_rules.modes.sampled.pacing import LoopMark, Pacing
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import truth
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.taint import LOADED, POSITION, SIGNALLED, UNMODELLED
from warplens_rules.values.threads import Threads
from warplens_rules.values.value import Array, Ref, Value, ref_at

_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class SampledMachine(Machine):
    side = "device"
    lanes: SampledLanes
    lanes_type: type[SampledLanes] = SampledLanes

    may_call = lane_hooks.may_call
    built_in = lane_hooks.built_in
    static = lane_hooks.static
    load = lane_hooks.load
    store = lane_hooks.store
    update = lane_hooks.update
    uninitialised = lane_hooks.uninitialised
    set_in_part = lane_hooks.set_in_part
    opaque_call = lane_hooks.opaque_call
    abort = lane_hooks.abort
    foreign_value = lane_hooks.foreign_value

    def __init__(self, launch: Launch, threads: Threads, budget: int, patience: int = 1) -> None:
        super().__init__(budget)
        self.lanes = self.lanes_type(self, launch, threads)
        self.judge, self.facts = self.lanes.judge, self.lanes.run
        self._pacing = Pacing(self.lanes, patience)
        self._last_results: dict[ir.Node, tuple[Value, Value, str, Value]] = {}
        # Whether the loop whose rounds were last left out had done more than compute.
        self._left_out_events = False

    def execute(self) -> facts.KernelRun:
        return self.lanes.execute()

    def unmodelled(self, node: ir.Node, what: str) -> None:
        self.lanes.gap(node, what, unfollowed=True)

    def decided_by(self, condition: Value, node: ir.Node) -> None:
        self.facts.path |= condition.taint
        self.facts.branches[node] = self.facts.branches.get(node, 0) | condition.taint
        fact = condition.garbage.fact if condition.garbage and not self.doubts else None
        if isinstance(fact, facts.Uninitialised) and fact.untouched and fact.memory.space == "local":
            self.facts.report(fact)
        if condition.data is None and condition.taint & UNMODELLED:
            self.unmodelled(node, "a condition depends on code that is out of sight")
        if condition.taint & SIGNALLED and not isinstance(node, ir.Loop):
            self.judge.order.purposes.decide(node, repeats=False)
        varies = condition.data is None and condition.taint & self.lanes.threads.in_block
        if (varies or condition.data.__class__ is Array) and not self.library_call:
            self.lanes.diverged = node
            self.facts.divergent.add(node)

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        self.facts.functions[function] = None
        return super().run_body(function, f, outer)

    # Operators

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        """Most of a loop's index arithmetic is the same in each round."""
        last = self._last_results.get(node)
        if last is None or last[0] is not left or last[1] is not right or last[2] != symbol:
            last = self._last_results[node] = (left, right, symbol, binary(symbol, left, right, node))
        return last[3]

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        result = binary(symbol, left, right, node)
        if symbol not in _FLIPPED or result.data is None or self.quiet or self.library_call:
            return result
        if right.data.__class__ is not int or right.taint & POSITION:
            symbol, left, right = _FLIPPED[symbol], right, left
        if right.data.__class__ is not int or right.taint & POSITION or left.type.__class__ is not IntType:
            return result
        if left.wrap is not None and right.data == 0 and not right.taint and symbol in ("<", ">="):
            wraps.below_zero(self.judge.bounds, left, node, "sign")
        if left.wrap is not None and left.taint & POSITION and right.data > 0:
            wraps.under_bound(self.judge.bounds, left, right.data, node)
        if left.taint & POSITION and not left.wrap:
            holds = truth(result)
            passes = (
                holds
                if symbol[0] == "<"
                else np.logical_not(holds)
                if holds.__class__ is Array
                else not holds
            )
            self.judge.guards.compared(node, left, right, symbol in ("<=", ">"), passes)
        return result

    def wrapped_operand(self, symbol: str, left: Value, right: Value, node: ir.Node) -> None:
        wraps.as_operand(self.judge.bounds, symbol, left, right, node)

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        if given.wrap is not None and given.taint & POSITION and isinstance(type_, FloatType):
            wraps.below_zero(self.judge.bounds, given, node, "float")
        return super().coerce(given, type_, node, f)

    # Memory

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        if "__shared__" in variable.specifiers:
            return self.lanes.shared_variable(variable, type_, f)
        key = (variable, type_.name, id(f.scope))
        if key not in self.statics:
            given = (each for each in self.lanes.launch.buffers if each.symbol == variable.qualified_name)
            space: Any = "constant" if "__constant__" in variable.specifiers else "global"
            space = space if variable.specifiers & DEVICE_STORAGE else "unknown"
            memory = next(given, None) or Memory(variable.name, space, type_.size, type_, variable)
            self.statics[key] = memory.whole()
        return ref_at(self.statics[key], type_)

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        if memory.space == "local":
            super().forget(memory, taint)
            return
        self.judge.freshness.trust(memory)
        if isinstance(memory, Buffer):
            use = self.facts.use(memory)
            use.reads = use.writes = use.vague = True

    # Loops

    def loop_mark(self) -> LoopMark:
        return LoopMark(self.judge.mark(), self.lanes.table_entries, self.doubts)

    def pace(self, progress: Progress) -> Pace:
        return self._pacing.pace(progress)

    def rounds_may_meet(self, mark: LoopMark) -> bool:
        return self._pacing.rounds_may_meet(mark)

    def rounds_to_skip(self, rounds: Any, progress: Progress) -> Any:
        return super().rounds_to_skip(self._pacing.in_step(rounds, progress.mark), progress)

    def landed(self, loop: LoopCode, f: Frame) -> None:
        """The loop's guard has yet to see the last round's indices."""
        if loop.test is not None:
            loop.test(self, f)

    def skipped(self, mark: LoopMark) -> None:
        self._left_out_events = self._pacing.has_done_anything(mark)
        # A way out of the loop that a signal opens is a wait, as a condition is.
        for doubt in self.doubts:
            if doubt.condition.taint & SIGNALLED and doubt not in mark.doubts:
                self.lanes.heed_signal(doubt.node, repeats=True)
        self.judge.rounds_left_out(mark.log)

    def gave_up(self, loop: ir.Loop) -> None:
        if self._left_out_events:
            self.lanes.gap(loop, "a loop was not followed to its end")

    def repeat_unknown(self, condition: Value, node: ir.Node, round_: Action, f: Frame) -> None:
        entered, stores = self.clock, self.judge.log.stores
        retries, met = self.lanes.retries, self.judge.order.last_meeting
        if condition.taint & SIGNALLED:
            self.lanes.heed_signal(node, repeats=True)
        super().repeat_unknown(condition, node, round_, f)
        idles = stores == self.judge.log.stores and all(memory.born > entered for memory in self.written)
        only_retries = 0 < self.lanes.retries - retries == self.judge.log.stores - stores
        if only_retries and met == self.judge.order.last_meeting:
            # It only swaps again with the value that it has just got, so its rounds are all alike.
            return
        if condition.taint & SIGNALLED and idles:
            reason = "only real values would show whether a wait for other threads ends"
            self.facts.leave_open(self.site(node), reason, for_values=True)
        elif condition.taint & LOADED and idles:
            # Only another thread can end a loop that changes nothing.
            self.facts.spans_blocks = True
            self.lanes.needs_values(node, "a loop waits for memory that is neither atomic nor `volatile`")
        elif self._left_out_events or condition.taint & LOADED:
            self.lanes.gap(node, "the number of a loop's rounds is not known")
            self.facts.signalled.update([node] if condition.taint & SIGNALLED else ())
