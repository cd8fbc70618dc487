"""Says what a replayed fault is worth.

A replay shows that a fault is possible, not that anyone supplies those inputs. It is a bug if it holds
whatever the inputs are, if a user can give them, or if it is at odds with the code's own guards. It is an
assumption if callers may well keep clear of it. What only absurd inputs cause is nothing at all.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

import numpy as np

from warplens_rules.analysis.race_reach import is_admitted, samples_fit
from warplens_rules.analysis.witness.subjects import Trial
from warplens_rules.judge import facts
from warplens_rules.model import ir
from warplens_rules.model.types import IntType, extent
from warplens_rules.modes.data import buffers_in
from warplens_rules.modes.launch import Input, Launch, taint_of
from warplens_rules.modes.sampled.replay import Replayed
from warplens_rules.values import taint as taints
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Buffer
from warplens_rules.values.taint import BOUND, DATA, MADE_UP, MATCH, SAMPLED, THRESHOLD

#   bug          as it stands
#   if-always    a bug if it also shows with quite other data, or other sizes
#   repeats      the data needs to be distinct
#   order        two sizes need to be equal, or one no larger than the other
#   most, least  a size needs a bound
Worth = Literal["bug", "if-always", "repeats", "order", "most", "least"]
_VARYING = {
    "warp": taints.IN_WARP,
    "block": taints.IN_WARP | taints.IN_BLOCK,
    "grid": taints.IN_WARP | taints.IN_BLOCK | taints.IN_GRID,
}
_LEAVES, _LEAVES_ALL = re.compile(r"\b(?:return|goto|break|continue)\b"), re.compile(r"\b(?:return|goto)\b")
# Data that reaches this many times an array's length would overrun it by far, if nothing held it.
_FAR = 4
_FEWEST_BINS = 64


def _holds(branch: ir.Node, node: ir.Node) -> bool:
    return branch.at.chunk is node.at.chunk and branch.at.start <= node.at.start < branch.at.end


def _governs(branch: ir.Node, site: Site) -> bool:
    leaves = _LEAVES_ALL if isinstance(branch, ir.Loop) else _LEAVES
    return any(
        _holds(branch, node)
        or (
            branch.at.chunk is node.at.chunk and branch.at.end <= node.at.start and leaves.search(branch.text)
        )
        for node in (*site.calls, site.node)
    )


def along(launch: Launch, taint: int) -> int:
    """What the grid depends on, along the axes whose block index is in the taint."""
    x, y, z = (
        size.taint * bool(taint & bit) for size, bit in zip(launch.grid, taints.BLOCK_AXES, strict=True)
    )
    return x | y | z


class Grader:
    """`first` is the run with the survey's sizes and with no data."""

    def __init__(self, trial: Trial, first: Trial) -> None:
        self.trial, self.launch, self.run, self.first = trial, trial.launch, trial.run, first
        self.flow = self.run.flow if isinstance(self.run, Replayed) else None

    def worth(self, fault: facts.Fault) -> Worth | None:
        steering = self.steering_of(fault)
        if steering & taints.SIGNALLED or (self.launch.forced and self.launch.origin != "made-up"):
            return None
        is_for_sizes = self.trial.kind not in ("data", "model")
        if is_for_sizes and (fault.taint | steering) & DATA:
            return None
        if self.launch.has_guessed_template and not self._parts_at_a_ragged_end(fault):
            return None
        is_binned = isinstance(fault, facts.Race) and fault.taint & _VARYING[fault.level] and is_update(fault)
        if (fault.taint | steering | self.run.path) & taints.SCALED and not is_binned:
            # A scale that nobody chose may take an index, or a branch, anywhere.
            return None
        match fault:
            case facts.Race():
                return self._race(fault, steering)
            case facts.OutOfBounds():
                return self._overrun(fault, steering)
            case facts.DivergentBarrier():
                return self._barrier(fault)
            case facts.BadWarpMask():
                return self._mask(fault, steering)
            case facts.Uninitialised():
                return self._unset(fault, steering)
        return None

    # What a fault depends on

    def steering(self, site: Site) -> int:
        """What the branches that decide whether a thread gets there depend on."""
        taint = 0
        for branch, bits in self.run.branches.items():
            # A flag that data sets in a branch shows that only where the data is unknown.
            is_hidden = self.flow and self.flow.decided and not bits & MADE_UP
            if is_hidden and self.first.run.branches.get(branch, 0) & taints.LOADED:
                bits |= MATCH | taints.IN_WARP
            if bits & (SAMPLED | taints.SIGNALLED) and _governs(branch, site):
                taint |= bits
        return taint

    def steering_of(self, fault: facts.Fault) -> int:
        if isinstance(fault, facts.Race):
            return self.steering(fault.first.site) | self.steering(fault.second.site)
        return self.steering(fault.site)

    def inputs(self, taint: int) -> list[Input]:
        """Less the shape that was guessed, and the flags that the kernel tests for."""
        return [
            item for item in self.launch.inputs_of(taint & ~self.trial.pinned) if item.is_size or item.value
        ]

    def involved(self, fault: facts.Fault) -> int:
        """All that the failing values come from."""
        memory, taint = getattr(fault, "memory", None), fault.taint
        for guard in getattr(fault, "guards", ()):
            taint |= guard.bound_taint
        return taint | (memory.size_taint if memory else 0)

    def _loops_around(self, site: Site) -> list[ir.Node]:
        loops = (each for each in self.run.branches if isinstance(each, ir.Loop))
        return [loop for loop in loops if any(_holds(loop, node) for node in (*site.calls, site.node))]

    @property
    def _has_own_block(self) -> bool:
        return not self.launch.guessed_block and not taint_of(self.launch.block) & SAMPLED

    # Races

    def _race(self, race: facts.Race, steering: int) -> Worth | None:
        varying = _VARYING[race.level]
        if race.hand_off:
            return None
        if race.taint & varying:
            return self._race_at_loaded_index(race, steering)
        if steering & varying and not self._any_data_leads_there(race, varying):
            return None
        is_exchange = self._is_exchange(race)
        if race.taint & MADE_UP and race.taint & taints.THREAD and not is_exchange and not is_update(race):
            # Rows of a loaded length that run into each other.
            return None
        as_usual = replace(race, taint=race.taint & ~DATA & ~self.trial.pinned)
        is_usual = is_admitted(as_usual, replace(self.launch, sample="round"), self.run)
        if self.trial.kind in ("data", "flag"):
            if not is_usual or (race.taint & MADE_UP and not is_exchange and race.taint & taints.THREAD):
                return None
            return "bug" if steering & varying or self.trial.kind == "flag" else "if-always"
        if not is_exchange or self.trial.kind == "round" or not samples_fit(race.memory, self.run):
            return None
        if race.memory.space == "shared" and not self.inputs(race.taint) and not race.taint & MADE_UP:
            return "bug"
        is_steady = self.trial.kind == "unequal" and self.first.like(race) and not self.launch.guessed_grid
        return "if-always" if is_steady and samples_fit(race.memory, self.first.run) else None

    @staticmethod
    def _is_exchange(race: facts.Race) -> bool:
        return race.first.site != race.second.site and "read" in (race.first.kind, race.second.kind)

    def _any_data_leads_there(self, race: facts.Race, varying: int) -> bool:
        """A flag, an equality or a loaded bound may single out one thread. A threshold can't."""
        sides = [self.steering(party.site) for party in (race.first, race.second)]
        steered = [each for each in sides if each & varying]
        by_thresholds = not any(each & (MATCH | BOUND) for each in steered)
        if race.memory.space == "shared" and race.first.site != race.second.site:
            return by_thresholds or len(steered) == 1
        is_counter = not race.taint & taints.THREAD and (is_update(race) or self._is_exchange(race))
        return by_thresholds and (is_counter or (len(steered) == 1 and self._is_exchange(race)))

    def _race_at_loaded_index(self, race: facts.Race, steering: int) -> Worth | None:
        data, memory = self.launch.data, race.memory
        assert data is not None
        if race.taint & BOUND or (self.run.of(facts.OutOfBounds) and not samples_fit(memory, self.run)):
            return None
        equal = {index for index, values in data.dealt if len(values) == 1}
        are_equal = equal.issuperset(buffers_in(race.taint)) and bool(race.taint & MADE_UP)
        patterns = (self.run.patterns.get((x.site, x.kind == "read")) for x in (race.first, race.second))
        is_one_fixed = any(each and not each.taint & DATA for each in patterns)
        if is_one_fixed:
            # A table that some threads fill, while others already look things up in it.
            is_table = memory.space == "shared" and "extern" not in getattr(memory.node, "specifiers", ())
            is_open = not (steering & (MATCH | BOUND) and steering & _VARYING["block"])
            # A mask or a remainder spreads any data over the table.
            is_ordinary = are_equal or (race.taint & taints.FOLDED and not self.inputs(race.taint))
            return "bug" if is_table and race.level == "block" and is_ordinary and is_open else None
        if is_update(race) and not steering & MATCH and not race.taint & taints.CLAMPED:
            if are_equal and race.taint & taints.BINNED:
                return "bug"
            if not equal and race.taint & taints.FOLDED and not self.inputs(race.taint):
                return "bug"
        return "repeats" if are_equal else None

    # Overruns

    def _overrun(self, fault: facts.OutOfBounds, steering: int) -> Worth | None:
        memory, involved = fault.memory, self.involved(fault)
        if memory.foreign or memory.size is None or (not memory.size and memory.space == "shared"):
            return None
        if fault.taint & MADE_UP:
            is_bug = self._is_held_too_loosely(fault) or self._lacks_bins(fault, steering)
            return "bug" if is_bug else None
        sizes = self.inputs(involved)
        if steering & DATA:
            # Data may mark the edge of a buffer, and may keep a counter below an array's length.
            branches = [each for each, bits in self.run.branches.items() if bits & MADE_UP]
            counts = any(_holds(loop, each) for loop in self._loops_around(fault.site) for each in branches)
            is_plain = not (steering & BOUND or counts or sizes or isinstance(memory, Buffer))
            return "bug" if is_plain else None
        if self.trial.kind == "data":
            return None if sizes or (self.launch.guessed_grid and isinstance(memory, Buffer)) else "if-always"
        if self.inputs(memory.size_taint):
            return self._past_a_free_length(fault, sizes)
        for loop in self._loops_around(fault.site):
            involved |= self.run.branches[loop]
        return self._past_a_fixed_length(fault, self.inputs(involved | along(self.launch, fault.taint)))

    def _is_held_too_loosely(self, fault: facts.OutOfBounds) -> bool:
        """Whether the code itself bounds a loaded index, but not to the array."""
        size, step = fault.memory.size or 0, extent(fault.type)
        bounds = [guard for guard in fault.guards if guard.index_taint & MADE_UP]
        if fault.taint & BOUND or self.inputs(fault.taint | fault.memory.size_taint) or not self.flow:
            return False
        if any(guard.bound_taint & SAMPLED for guard in bounds):
            return False
        if any(guard.inclusive and guard.bound * step == size == fault.furthest for guard in bounds):
            return True
        loads = [load for index in buffers_in(fault.taint) for load in self.flow.loads[index]]
        if fault.offset < 0:
            # A table for every byte, indexed by a `char` that has a sign.
            return size == 256 * step and all(load.value.type.size == 1 for load in loads)
        farthest = max(
            (np.broadcast_to(x.value.data, x.active.shape)[x.active].max() for x in loads), default=0
        )
        is_near = fault.furthest <= size + size // 2 or (
            fault.taint & taints.FOLDED and fault.furthest < 2 * size
        )
        is_whole = all(isinstance(load.value.type, IntType) for load in loads)
        is_held = fault.taint & (taints.CLAMPED | THRESHOLD) or bounds or self._has_a_modulus(fault)
        return bool(is_near and is_held and farthest * step >= _FAR * size * (1 if is_whole else 0))

    def _lacks_bins(self, fault: facts.OutOfBounds, steering: int) -> bool:
        """A histogram of raw bytes needs 256 bins. One with only a few counts labels, which stay small."""
        size, step = fault.memory.size or 0, extent(fault.type)
        if not self.flow or steering & DATA or self.inputs(fault.taint | fault.memory.size_taint):
            return False
        loads = [load for index in buffers_in(fault.taint) for load in self.flow.loads[index]]
        is_raw = all(x.value.type.size == 1 for x in loads) and not fault.taint & (taints.FOLDED | BOUND)
        is_count = fault.writes and fault.offset > 0 and isinstance(fault.type, IntType)
        return (
            bool(loads) and is_raw and is_count and _FEWEST_BINS * step <= size <= fault.furthest < 256 * step
        )

    def _has_a_modulus(self, fault: facts.OutOfBounds) -> bool:
        """A quotient only grows more slowly than its data, while a remainder stays put."""
        data = self.launch.data
        return bool(fault.taint & taints.FOLDED and data and data.step > 256)

    def _past_a_fixed_length(self, fault: facts.OutOfBounds, sizes: list[Input]) -> Worth | None:
        launch = self.launch
        if not sizes:
            is_sure = not (launch.guessed_grid and fault.taint & taints.BLOCK)
            return "bug" if is_sure and self.trial.kind not in ("round", "odd") else None
        if self.trial.kind not in ("round", "flag", "model") or not self._has_own_block or fault.offset < 0:
            return None
        if len(sizes) > 1 or not sizes[0].is_size or (launch.guessed_grid and fault.taint & taints.BLOCK):
            return None
        # A grid that splits the size up is meant for sizes past one block's.
        (size,) = sizes
        grid = (each for each in launch.grid if each.taint & SAMPLED == size.bit and not launch.guessed_grid)
        is_split = any(each.data < size.value for each in grid) and not self.inputs(fault.taint)
        if fault.taint & taints.BLOCK:
            # So is one result for each block, where the other buffers grow with the size.
            grows = any(each.size_taint & size.bit and not each.foreign for each in launch.buffers)
            is_split = is_split and grows and not fault.taint & taints.THREAD
        return "bug" if is_split or size.source == "user" else "most"

    def _past_a_free_length(self, fault: facts.OutOfBounds, sizes: list[Input]) -> Worth | None:
        memory, kind, launch = fault.memory, self.trial.kind, self.launch
        name = memory.name
        if launch.guessed_grid or launch.guessed_block:
            return None
        if fault.taint & taints.BLOCK:
            sizes = self.inputs(self.involved(fault) | along(launch, fault.taint))
        is_own = all(item.bit & memory.size_taint for item in sizes) and all(x.is_size for x in sizes)
        if kind == "round":
            return "bug" if is_own else None
        if any(each.memory.name == name for each in self.first.run.of(facts.OutOfBounds)):
            return None
        guards = (*fault.guards, *(each for each in self.run.guards.values() if memory in each.covers))
        guarded = 0
        for guard in guards:
            guarded |= guard.bound_taint
        is_guarded = all(item.bit & guarded for item in sizes)
        is_given = all(item.source != "caller" for item in sizes)
        if kind == "small":
            return None if not is_own or len(sizes) > 1 else "bug" if is_given else "least"
        # Callers may well give only square tensors.
        is_ordinary = (
            is_given if len(sizes) == 1 else kind == "unequal" and all(x.source == "user" for x in sizes)
        )
        if is_own and (is_guarded or is_ordinary or kind == "flag"):
            return "bug"
        return "order" if kind == "unequal" and len(sizes) == 2 else None

    # The rest

    def _barrier(self, fault: facts.DivergentBarrier) -> Worth | None:
        """With no launch in sight, the block may be as wide as the size that its threads are held to."""
        if self.trial.kind == "round" and not self.launch.inputs:
            return None
        is_tied = not fault.taint & taints.BLOCK and not self._loops_around(fault.site)
        return None if self.launch.guessed_block and is_tied and fault.taint & SAMPLED & ~DATA else "bug"

    def _parts_at_a_ragged_end(self, fault: facts.Fault) -> bool:
        """A barrier that only a size's remainder splits is split whatever tile a template is given."""
        is_new = self.trial.kind == "odd" and not self.first.run.of(facts.DivergentBarrier)
        has_size = any(each.is_size for each in self.inputs(fault.taint))
        return isinstance(fault, facts.DivergentBarrier) and is_new and has_size

    def _mask(self, fault: facts.BadWarpMask, steering: int) -> Worth | None:
        if fault.kind not in ("source", "absent", "caller") or not self._has_own_block:
            return None
        if (fault.taint | steering) & MADE_UP:
            is_open = not steering & MATCH and (fault.kind != "absent" or not steering & BOUND)
            return "bug" if is_open else None
        sizes = self.inputs(fault.taint)
        is_given = len(sizes) == 1 and sizes[0].source != "caller"
        return (
            "bug"
            if (self.trial.kind == "flag" and not sizes) or (fault.kind == "source" and is_given)
            else None
        )

    def _unset(self, fault: facts.Uninitialised, steering: int) -> Worth | None:
        """Data may decide what is written first, and so may sizes that the grid is not made for."""
        launch, node = self.launch, fault.site.node
        earlier = (
            branch.at.chunk is not node.at.chunk or branch.at.start < node.at.start
            for branch, bits in self.run.branches.items()
            if bits & MADE_UP
        )
        if fault.memory.space != "shared" or any(earlier) or not self._has_own_block or launch.guessed_grid:
            return None
        sizes = self.inputs(self.run.path | fault.taint)
        if self.trial.kind == "flag":
            return "bug" if fault.untouched else None
        rounds_up = len(sizes) == 1 and sizes[0].is_size and sizes[0].bit & taint_of(launch.grid)
        is_guarded = rounds_up and any(x.bound_taint & sizes[0].bit for x in self.run.guards.values())
        return "bug" if is_guarded and self.trial.kind in ("small", "odd") else None


def is_update(race: facts.Race) -> bool:
    return "update" in (race.first.kind, race.second.kind) or race.writes_back
