"""Shows some mutants to be harmless, by running the original with every launch in sight.

Each test gives up at the first doubt, and the mutant then counts. A mutant is harmless when:

- no launch reaches it, none has a sampled value, and no branch around it depends on the block;
- for a guard: its two sides are never equal, for any thread of any block in any round, and no launch has a
  sampled value;
- for a barrier: nothing that a thread writes on one side of it is accessed by another thread of its block on
  the other, up to the neighbouring barriers, in the sampled blocks. Every address there is known, no loop
  there is skipped, and no block shape is guessed. Fences, `memcpy_async` and library collectives order more
  than the run sees, so no barrier is excused in a kernel that has them, nor one between a global atomic and
  any other access to global memory.
"""

import re
from collections import defaultdict
from math import prod

import numpy as np

from warplens_rules.analysis.made_up import completed, shapes_for
from warplens_rules.analysis.runner import can_run
from warplens_rules.checks.tree import tree_of
from warplens_rules.interpret.loops import Pace
from warplens_rules.model import ir
from warplens_rules.modes.launch import taint_of
from warplens_rules.modes.sampled.machine import SampledMachine
from warplens_rules.values.events import Access, Arrive, Gap, Reach
from warplens_rules.values.taint import BLOCK, SAMPLED
from warplens_rules.values.threads import Threads, all_blocks, sampled_blocks

UNREACHED = "no launch reaches it"
NEVER_EQUAL = "no index equals the bound"
ORDERS_NOTHING = "no exchange between threads crosses it"

_UNSEEN = ("write", None, None, True)
_BUDGET = 60_000
_MOST_LAUNCHES = 48
_MOST_THREADS = 1 << 20
_LANES_AT_ONCE = 1 << 15
_HIDDEN_ORDER = re.compile(r"fence|membar|memcpy_async|\bcub\b|Block[A-Z]\w+\s*<|cluster|pipeline")
# Predicated instructions and displaced addresses.
_UNFOLLOWED_PTX = re.compile(r"@|\[[^]]*[+]")


class _Doubt(Exception):
    """The mutant can't be shown to be harmless."""


class _Probe(SampledMachine):
    """Runs the original and watches one node. Loops that hold the node are run in full."""

    def __init__(self, launch, blocks, target):
        super().__init__(launch, Threads(launch.grid_shape, launch.block_shape, blocks), _BUDGET)
        self.judge.find_races = lambda: None
        self.log = self.judge.log
        self.node = target.node
        self.around = set(tree_of(target.function).ancestors(target.node))
        self.last_seen = None
        self.block_branch = False
        self.loop_cut_short = False

    def observe(self):
        if self.execute().stopped:
            raise _Doubt
        if self.last_seen is None and (
            self.block_branch or self.loop_cut_short or self.lanes.launch.inputs_of(self.facts.path)
        ):
            raise _Doubt
        return self

    def decided_by(self, condition, node):
        super().decided_by(condition, node)
        self.block_branch |= node in self.around and bool(condition.taint & BLOCK)

    def pace(self, progress):
        wanted = super().pace(progress)
        if self.last_seen is not None and self.last_seen >= progress.ops:
            return Pace.GO_ON
        self.loop_cut_short |= wanted is not Pace.GO_ON and progress.code.node in self.around
        return wanted


class _GuardProbe(_Probe):
    taint = 0

    def compare(self, symbol, left, right, node):
        if node is self.node and not self.quiet:
            self.last_seen = self.ops
            self.taint |= left.taint | right.taint | self.path | self.facts.path
            if left.data is None or right.data is None or np.any((left.data == right.data) & self.mask):
                raise _Doubt
        return super().compare(symbol, left, right, node)

    def repeat_unknown(self, condition, node, round_, f):
        before = self.last_seen
        super().repeat_unknown(condition, node, round_, f)
        if self.last_seen != before:
            raise _Doubt


class _BarrierProbe(_Probe):
    def __init__(self, launch, blocks, target, thorough):
        super().__init__(launch, blocks, target)
        self.thorough = thorough
        # The accesses by memory, for each stretch since the last other barrier. None stands for unseen ones.
        self.stretches = [defaultdict(list)]
        self.unseen_beside = self.lost_copies = False
        for kind, listener in ((Access, self._access), (Arrive, self._arrive), (Gap, self._gap)):
            self.judge.listeners[kind].append(listener)

    def observe(self):
        super().observe()
        self._compare_stretches()
        return self

    def _access(self, access):
        ref = access.address
        self.stretches[-1][ref.memory].append((access.kind, ref.data, ref.type.size, access.guard))

    def _gap(self, gap):
        is_ptx = isinstance(gap.site.node, ir.Asm)
        if _UNFOLLOWED_PTX.search(gap.site.node.template) if is_ptx else "pointer" in gap.reason:
            self._note_unseen()

    def _note_unseen(self):
        self.stretches[-1][None].append(_UNSEEN)

    def _arrive(self, arrival):
        if arrival.scope != Reach.BLOCK:
            return
        if arrival.site.node is self.node:
            self.last_seen = self.ops
            self._compare_stretches()
            self.stretches.append(self._new_stretch())
        elif self.mask is True and not self.doubts:
            self._compare_stretches()
            self.stretches = [self._new_stretch()]

    def _new_stretch(self):
        """A `cp.async` that has not been waited for may write on this side too."""
        stretch = defaultdict(list)
        for copy in (each.access for each in self.judge.transfers.running):
            stretch[copy.address.memory].append(("write", copy.offsets, copy.size, copy.guard))
        if self.lost_copies:
            stretch[None].append(_UNSEEN)
        return stretch

    def pace(self, progress):
        wanted = super().pace(progress)
        return Pace.GO_ON if self.thorough and progress.mark.log.accesses != self.log.count else wanted

    def skipped(self, mark):
        self.lost_copies |= bool(self.judge.transfers.running) and mark.log.accesses != self.log.count
        running = [*self.judge.transfers.running]
        super().skipped(mark)
        self.judge.transfers.running = running
        if mark.log.accesses != self.log.count:
            self._note_unseen()

    def repeat_unknown(self, condition, node, round_, f):
        before = self.log.count
        super().repeat_unknown(condition, node, round_, f)
        if before != self.log.count:
            self._note_unseen()

    def _compare_stretches(self):
        *earlier, latest = self.stretches
        for other in (each for each in earlier if each and latest):
            self.unseen_beside |= None in other or None in latest
            if _may_hand_over(other, latest) or _may_hand_over(latest, other):
                raise _Doubt
            for memory in (each for each in latest if each in other and each is not None):
                for writers, users in ((latest[memory], other[memory]), (other[memory], latest[memory])):
                    if self._exchange([each for each in writers if each[0] != "read"], users):
                        raise _Doubt

    def _exchange(self, writers, users):
        if not writers or all(each[0] == "atomic" for each in (*writers, *users)):
            return False
        if any(offsets is None or size is None for _, offsets, size, _ in (*writers, *users)):
            return True
        grain = np.gcd.reduce([size for _, _, size, _ in (*writers, *users)])
        sides = [self._cells(side, grain) for side in (writers, users)]
        common = np.intersect1d(*(cells for cells, _ in sides))
        owned = np.concatenate([np.stack(side)[:, np.isin(side[0], common)] for side in sides], axis=1)
        return np.unique(owned, axis=1).shape[1] > common.size

    def _cells(self, accesses, grain):
        """Each cell that is accessed, as a number that differs between blocks, and the lane that does it."""
        threads, cells, owners = self.lanes.threads, [], []
        for _, offsets, size, mask in accesses:
            lanes = threads.lanes[threads.spread(mask)]
            first = threads.spread(offsets)[lanes] // grain + (threads.block_of[lanes] << 44)
            cells += [first + step for step in range(size // grain)]
            owners += [lanes] * (size // grain)
        return np.concatenate(cells), np.concatenate(owners)


def _may_hand_over(signalling, working):
    """An atomic in global memory may tell other blocks that the work on the barrier's other side is done."""
    signals, work = (
        [kind for memory, made in side.items() if memory and memory.space != "shared" for kind, *_ in made]
        for side in (signalling, working)
    )
    return "atomic" in signals and bool(work)


def why_harmless(analysis, kind, target):
    """The reason, or None when the mutant may do harm."""
    try:
        launches = [launch for kernel in target.kernels for launch in _launches(analysis, kernel, kind)]
        reached = [(_guard if kind == "guard" else _barrier)(launch, target) for launch in launches]
    except _Doubt:
        return None
    if not any(reached):
        return None if any(x.is_sampled or x.forced or x.guessed_grid for x in launches) else UNREACHED
    if kind == "guard":
        return NEVER_EQUAL
    chunks = (chunk for kernel in target.kernels for chunk in analysis.program.dependencies(kernel))
    return None if any(_HIDDEN_ORDER.search(chunk.text) for chunk in chunks) else ORDERS_NOTHING


def _launches(analysis, kernel, kind):
    """All that are in sight, also those that the analysis had no budget for."""
    seen = {launch.key: launch for launch in analysis.launches_of(kernel)}.values()
    if kind == "barrier":
        # A barrier orders one block's threads, so any grid will do where the host's is unknown.
        seen = [next(shapes_for(completed(each))) if each.block_shape else each for each in seen]
    shaped = all(launch.grid_shape and launch.block_shape for launch in seen)
    runnable = [launch for launch in seen if can_run(launch)]
    if not (shaped and 0 < len(runnable) <= _MOST_LAUNCHES):
        raise _Doubt
    return runnable


def _guard(launch, target):
    if launch.is_sampled or launch.forced:
        raise _Doubt
    grid, block = launch.grid_shape, launch.block_shape
    blocks = sampled_blocks(grid, block)
    probe = _GuardProbe(launch, blocks, target).observe()
    if (probe.taint | taint_of(launch.grid) | taint_of(launch.block)) & SAMPLED:
        raise _Doubt
    if probe.taint & BLOCK and len(blocks) < prod(grid):
        if prod(grid) * prod(block) > _MOST_THREADS:
            raise _Doubt
        blocks, step = all_blocks(grid), _LANES_AT_ONCE // prod(block)
        for start in range(0, len(blocks), step):
            _GuardProbe(launch, blocks[start : start + step], target).observe()
    return probe.last_seen is not None


def _barrier(launch, target):
    blocks = sampled_blocks(launch.grid_shape, launch.block_shape)
    for thorough in (False, True):
        probe = _BarrierProbe(launch, blocks, target, thorough).observe()
        if not probe.unseen_beside:
            return probe.last_seen is not None
    raise _Doubt
