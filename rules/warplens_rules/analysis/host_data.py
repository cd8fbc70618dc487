"""Follows the host code to a launch again, this time with the data that it plainly writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from warplens_rules.analysis.units import Units, instance_of
from warplens_rules.interpret.flow import Cancelled
from warplens_rules.model import ir
from warplens_rules.model.architectures import Architecture
from warplens_rules.model.program import Program
from warplens_rules.model.workspace import Workspace
from warplens_rules.modes.launch import Launch
from warplens_rules.modes.sampler import ROUND_SIZE, Sampler
from warplens_rules.modes.survey.machine import HostMachine
from warplens_rules.modes.survey.replay import REPLAY_BUDGET
from warplens_rules.modes.survey.trace import Trace
from warplens_rules.values.value import number


@dataclass
class HostData:
    workspace: Workspace
    program: Program
    architecture: Architecture
    cancelled: Callable[[], bool] | None
    # The host functions that the evaluator crashed in.
    failures: list[tuple[ir.Function, Exception]]
    # The operations that all replays have taken.
    spent: int = 0

    def replayed(
        self, trace: Trace, launch: Launch, largest: int | None = None, budget: int = REPLAY_BUDGET
    ) -> Launch | None:
        """The launch with `contents` in its buffers, if the host code leads there again.

        Sampled sizes are held to the `largest`.
        """
        if not self.program.owns(trace.root):
            return None
        units = Units(self.workspace, self.program)
        values = {x.name: min(x.value, largest) if largest and x.is_size else x.value for x in trace.inputs}
        sizes = [values[item.name] for item in trace.inputs if item.is_size]
        sampler = Sampler(sizes[0] if sizes else ROUND_SIZE, values)
        machine = HostMachine(
            Trace(trace.root, trace.sample), sampler, units, self.architecture, budget, launch
        )
        machine.cancelled = self.cancelled
        try:
            machine.execute(instance_of(trace.root, units.world(self.program, False), sampler)[0])
        except Cancelled:
            raise
        except Exception as error:
            self.failures.append((trace.root, error))
        found = machine.replay.found if machine.replay else None
        self.spent += machine.ops
        machine.discard()
        is_whole = found and found.grid_shape and found.block_shape and number(found.shared) is not None
        return found if is_whole else None
