"""The mbarrier: its arrivals, its count of bytes, and its phases."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.library.asynchronous.operands import by_number, is_in, misuse, placed_instruction
from warplens_rules.library.instructions.table import Form, Op, Step
from warplens_rules.library.lanes import Lanes
from warplens_rules.model.ir import Node
from warplens_rules.model.types import BOOL, INT, UNSIGNED, UNSIGNED_LONG, ArrayType, StructType, innermost
from warplens_rules.values.events import COPIES, Complete, Reach, Wait
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import SIGNALLED
from warplens_rules.values.transfers import Breach, MBarrier, Phase, share
from warplens_rules.values.value import Mask, Value, both, either, first_lane, lanes_value, ref_at, without

# To the judge of races `mbarrier.init` writes this, and every other operation reads it.
_WORD = share(8, 8)
_MOST_COUNT = (1 << 20) - 1
_ORDERING = "release acquire relaxed cta cluster b64"
_ONE = Value(INT, 1)


class Chosen(NamedTuple):
    """A barrier, the lanes that name it, and for each lane the block whose barrier it names."""

    barrier: MBarrier
    lanes: Mask
    blocks: Any

    def total(self, amounts: Any) -> Any:
        """The sum of the lanes' amounts for each block."""
        weights = np.broadcast_to(amounts * self.lanes, self.blocks.shape)
        return np.bincount(self.blocks, weights, len(self.barrier.phase)).astype(int)

    def which(self, phases: Any) -> Any:
        return phases[self.blocks] * len(phases) + self.blocks

    @property
    def phase(self) -> Phase:
        return Phase(self.barrier, self.barrier.phase)


def _name(memory: Memory, offset: int) -> str:
    if memory.size == 8:
        return f"`{memory.name}`"
    element = innermost(memory.type)
    if isinstance(memory.type, ArrayType) and memory.type.element is element and element.size == 8:
        return f"`{memory.name}[{offset // 8}]`"
    for field in memory.type.fields.values() if isinstance(memory.type, StructType) else ():
        if (
            0 <= offset - field.offset < (field.type.size or 0)
            and field.declaration
            and innermost(field.type).size == 8
        ):
            return (
                f"`{memory.name}.{field.name}{f'[{(offset - field.offset) // 8}]' * (field.type.size != 8)}`"
            )
    return f"the barrier at byte {offset} of `{memory.name}`"


def lose_track(lanes: Lanes, node: Node, reason: str) -> None:
    lanes.pipelines.adrift = True
    lanes.needs_values(node, reason)


def _fail(lanes: Lanes, node: Node, which: Any, taint: int, breach: Breach) -> None:
    misuse(lanes, node, which, taint, breach)
    lanes.pipelines.adrift = lanes.pipelines.has_failed = True
    lanes.gap(node, "what follows the misuse of a barrier is not judged", Reach.BLOCK)


def barriers_at(
    lanes: Lanes, node: Node, address: Value, *operands: Value, sets: bool = False
) -> list[Chosen]:
    """None at all where the counts can't be kept."""
    m, threads, state, ref = lanes.m, lanes.threads, lanes.pipelines, ref_at(address, _WORD)
    state.barrier_steps += 1
    if m.quiet or m.mask is False:
        return []
    if state.has_failed:
        lanes.gap(node, "what follows the misuse of a barrier is not judged", Reach.BLOCK)
        return []
    if ref.memory is not None and ref.memory.space != "shared":
        if m.library_call is None:
            is_in(lanes, node, address, "shared", "an mbarrier operation")
        lanes.unknown_order(node, "a barrier outside shared memory is not modelled")
        return []
    if ref.memory is not None and ref.data is not None:
        m.store(ref, Value(_WORD, {}), node) if sets else lanes.access(ref, node, "read")
    is_known = ref.memory is not None and all(each.data is not None for each in (ref, *operands))
    if not is_known or m.doubts or state.adrift or lanes.has_lost_order:
        lose_track(lanes, node, "only real values would show the phases of a barrier")
        return []
    assert ref.memory is not None
    blocks, offsets = lanes.home_of(ref)
    found = []
    for offset, mask in by_number(m.mask, offsets):
        if (key := (ref.memory, offset)) not in state.barriers:
            state.barriers[key] = MBarrier(_name(*key), len(threads.blocks))
        barrier = state.barriers[key]
        if not sets and (unset := both(mask, barrier.expected[blocks] == 0)) is not False:
            if lanes.m.guesses and (barrier.initialised_at is None and not _all_are_here(lanes, m.mask)):
                lose_track(
                    lanes, node, "only real values would show whether a barrier is initialised in time"
                )
            else:
                _fail(
                    lanes,
                    node,
                    unset,
                    0,
                    Breach("unset-barrier", f"uses {barrier.name} before `mbarrier.init`"),
                )
            return []
        found.append(Chosen(barrier, mask, threads.spread(blocks)))
    return found


def _all_are_here(lanes: Lanes, mask: Mask) -> bool:
    """Whether the blocks of those lanes have no other threads that are still running."""
    return (
        without(without(both(True, lanes.threads.whole_blocks(mask)), lanes.m.mask), lanes.exit.mask) is False
    )


def _each(lanes: Lanes, chosen: list[Chosen]) -> Iterator[Chosen]:
    """While one is handed out, only its lanes run."""
    mask = lanes.m.mask
    try:
        for each in chosen:
            lanes.m.mask = each.lanes
            yield each
    finally:
        lanes.m.mask = mask


def _open(each: Chosen) -> None:
    """What comes to a barrier whose phase lacks nothing belongs to the next phase."""
    each.barrier.begin_next(each.barrier.is_due & (each.total(1) > 0))


def _expect(node: Node, each: Chosen, size: Value) -> None:
    _open(each)
    each.barrier.announced += each.total(size.data)
    each.barrier.announced_at = node


def _arrive(lanes: Lanes, node: Node, each: Chosen, count: Value, drops: bool = False) -> Any:
    """Gives each lane's phase, or None after a fault."""
    _open(each)
    barrier, arrivals = each.barrier, each.total(count.data)
    if (over := both(each.lanes, (arrivals > barrier.pending)[each.blocks])) is not False:
        block = each.blocks[first_lane(over)]
        deed = (
            f"makes one of {arrivals[block]} arrivals at {barrier.name}, whose phase lacks only "
            f"{barrier.pending[block]} of the {barrier.expected[block]} that {{}} sets"
        )
        _fail(lanes, node, over, count.taint, Breach("arrivals", deed, barrier.initialised_at))
        return None
    barrier.pending -= arrivals
    barrier.dropped += arrivals * drops
    lanes.release(node, barrier, each.which(barrier.phase))
    return barrier.phase[each.blocks]


def deliver(lanes: Lanes, node: Node, each: Chosen, size: Any) -> None:
    """The lanes' copies bring `size` bytes each; None if that is not known."""
    if size is None:
        each.barrier.vague |= each.total(1) > 0
    else:
        each.barrier.delivered += each.total(size)
    lanes.release(node, each.barrier, each.which(each.barrier.phase))


def copying_to(lanes: Lanes, node: Node, address: Value) -> Iterator[Chosen | None]:
    """The barriers that the lanes' copies report to, or one None if they are not followed."""
    chosen = barriers_at(lanes, node, address)
    yield from _each(lanes, chosen) if chosen else [None]


def _has_passed(each: Chosen, parity: Any) -> Any:
    return (each.barrier.phase[each.blocks] & 1 != parity & 1) | each.barrier.is_due[each.blocks]


def _lacks(each: Chosen, lane: int) -> str:
    barrier, block = each.barrier, each.blocks[lane]
    phase = f"phase {barrier.phase[block]} of {barrier.name}"
    if barrier.pending[block]:
        expected = barrier.expected[block]
        return f"{phase}, which has {expected - barrier.pending[block]} of its {expected} arrivals"
    announced, delivered = barrier.announced[block], barrier.delivered[block]
    return f"{phase}, for which {announced} bytes were announced and {delivered} copied"


def _is_overfilled(lanes: Lanes, node: Node, chosen: list[Chosen], parity: Any) -> bool:
    for barrier, mask, blocks in chosen:
        too_many = (barrier.pending == 0) & (barrier.delivered > barrier.announced) & ~barrier.vague
        if (bad := both(mask, too_many[blocks] & (barrier.phase[blocks] & 1 == parity & 1))) is not False:
            block, cause = blocks[first_lane(bad)], barrier.announced_at
            said = f"{{}} announces {barrier.announced[block]}" if cause else "nothing announces them"
            deed = (
                f"waits for phase {barrier.phase[block]} of {barrier.name}, which can end too early: "
                f"copies bring {barrier.delivered[block]} bytes, but {said}"
            )
            _fail(lanes, node, bad, 0, Breach("bytes", deed, cause, int(barrier.delivered[block])))
            return True
    return False


def _wait(lanes: Lanes, node: Node, address: Value, parity: Value, blocks: bool) -> Value:
    m, chosen = lanes.m, barriers_at(lanes, node, address, parity)
    mask = m.mask

    def passed(overfilled_too: bool = True) -> Mask:
        found: Mask = False
        for each in chosen:
            barrier = each.barrier
            over = (barrier.pending == 0) & (barrier.delivered > barrier.announced) & overfilled_too
            found = either(found, both(each.lanes, _has_passed(each, parity.data) | over[each.blocks]))
        return found

    def why(lane: int) -> str:
        return _lacks(next(each for each in chosen if lanes.threads.spread(each.lanes)[lane]), lane)

    stuck = without(mask, passed()) if chosen else False
    if stuck is not False and (blocks or m.guesses):
        is_local = lanes.threads.cluster == (1, 1, 1)
        if blocks and is_local and _all_are_here(lanes, stuck) and _all_are_stuck(lanes, stuck):
            barrier = next(each.barrier for each in chosen if both(each.lanes, stuck) is not False)
            counts = barrier.pending[lanes.threads.block_of[first_lane(stuck)]] or not barrier.announced_at
            cause = barrier.initialised_at if counts else barrier.announced_at
            deed = (
                f"waits for ever, with its whole block, for {why(first_lane(stuck))}; the count is from {{}}"
            )
            _fail(lanes, node, stuck, 0, Breach("arrivals" if counts else "bytes", deed, cause))
            return Value(BOOL, 1)
        if not blocks:
            lose_track(lanes, node, "only real values would show whether a barrier's phase has ended")
            return Value(BOOL, None, SIGNALLED)
        if not lanes.wait_until(node, passed, why, chosen[0].barrier):
            lanes.pipelines.adrift = True
            return Value(BOOL, 1)
        stuck = False
    if not chosen or _is_overfilled(lanes, node, chosen, parity.data):
        return Value(BOOL, 1) if blocks or lanes.pipelines.has_failed else Value(BOOL, None, SIGNALLED)
    through = [each._replace(lanes=without(each.lanes, stuck)) for each in chosen]
    for each in _each(lanes, [each for each in through if each.lanes is not False]):
        barrier = each.barrier
        barrier.begin_next(each.total(barrier.phase[each.blocks] & 1 == parity.data & 1) > 0)
        lanes.acquire(node, barrier, each.which(barrier.phase - 1))
        lanes.write(Wait, node, each.phase)
    if blocks:
        return Value(BOOL, 1)
    lanes.poll(node, stuck, why)
    return lanes_value(BOOL, 1 - lanes.threads.spread(stuck).astype(int), SIGNALLED)


def _all_are_stuck(lanes: Lanes, stuck: Mask) -> bool:
    return both(without(lanes.m.mask, stuck), lanes.threads.whole_blocks(stuck)) is False


@placed_instruction("mbarrier.init")
def _init(form: Form) -> Step:
    form.takes(2)
    space = form.space()
    form.has("b64")

    def run(op: Op) -> None:
        lanes, address, count = op.lanes, op.address(0, space), op.value(1, UNSIGNED)
        for each in _each(lanes, barriers_at(lanes, op.node, address, count, sets=True)):
            if (bad := both(each.lanes, (count.data < 1) | (count.data > _MOST_COUNT))) is not False:
                deed = f"gives {each.barrier.name} a count outside 1 to {_MOST_COUNT}"
                _fail(lanes, op.node, bad, count.taint, Breach("arrivals", deed))
                return
            setters = each.total(1)
            each.barrier.reset(setters > 0, each.total(count.data) // np.maximum(setters, 1))
            each.barrier.initialised_at = lanes.m.site(op.node).node

    return run


@placed_instruction("mbarrier.inval")
def _invalidate(form: Form) -> Step:
    form.takes(1)
    space = form.space()
    form.has("b64")

    def run(op: Op) -> None:
        for each in barriers_at(op.lanes, op.node, op.address(0, space), sets=True):
            each.barrier.expected[each.total(1) > 0] = 0

    return run


@placed_instruction("mbarrier.expect_tx mbarrier.complete_tx")
def _count_bytes(form: Form) -> Step:
    form.takes(2)
    space = form.space()
    form.words(_ORDERING)

    def run(op: Op) -> None:
        address, size = op.address(0, space), op.value(1, UNSIGNED)
        for each in _each(op.lanes, barriers_at(op.lanes, op.node, address, size)):
            if "expect" in form.name:
                _expect(op.m.site(op.node).node, each, size)
            else:
                deliver(op.lanes, op.node, each, size.data)

    return run


@placed_instruction("mbarrier.arrive mbarrier.arrive_drop")
def _arrival(form: Form) -> Step:
    space, expects, drops = form.space(), form.has("expect_tx"), form.name.endswith("drop")
    form.words(f"{_ORDERING} noComplete")
    form.takes(3, 3 if expects else 2)

    def run(op: Op) -> None:
        lanes, address = op.lanes, op.address(1, space)
        amount = op.value(2, UNSIGNED) if op.operands[2:] else _ONE
        tokens: Any = None
        for each in _each(lanes, barriers_at(lanes, op.node, address, amount)):
            if expects:
                _expect(op.m.site(op.node).node, each, amount)
            phases = _arrive(lanes, op.node, each, _ONE if expects else amount, drops)
            tokens = phases if tokens is None or phases is None else np.where(each.lanes, phases, tokens)
        op.give(0, lanes_value(UNSIGNED_LONG, tokens, 0))

    return run


@placed_instruction("mbarrier.try_wait mbarrier.test_wait")
def _wait_for_phase(form: Form) -> Step:
    """`try_wait` may wait as long as it likes. A token is the number of its phase, and so has its parity."""
    space = form.space()
    form.words(f"{_ORDERING} parity")
    form.takes(3, 4)
    return lambda op: op.give(
        0, _wait(op.lanes, op.node, op.address(1, space), op.value(2), "try" in form.name)
    )


@placed_instruction("cp.async.mbarrier.arrive")
def _arrive_after_copies(form: Form) -> Step:
    """Without `noinc` it adds the arrival that it makes, and so only holds the phase back."""
    form.takes(1)
    space, counts = form.space(), form.has("noinc")
    form.has("b64")

    def run(op: Op) -> None:
        lanes = op.lanes
        for each in _each(lanes, barriers_at(lanes, op.node, op.address(0, space))):
            _open(each)
            lanes.write(Complete, op.node, each.phase, agent=COPIES)
            _arrive(lanes, op.node, each, Value(INT, int(counts)))

    return run
