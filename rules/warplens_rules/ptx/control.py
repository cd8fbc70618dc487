"""Cuts a function into blocks, and puts those in an order in which lanes that part meet again soonest.

To run the earliest block at which lanes wait, again and again, is then to run branches one side at a time and
loops one round at a time, as the source's interpreter does. The compiler's own layout does not promise that.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from warplens_rules.library.instructions.table import Operand, Refused
from warplens_rules.ptx.reading import Body, Instruction

_LEAVES = ("bra", "brx", "ret", "exit", "trap")


@dataclass(eq=False)
class Block:
    """A block with no instructions whose `following` comes earlier ends a round of a loop."""

    position: int
    instructions: list[Instruction] = field(default_factory=list)
    # The `bra`, `brx` or `ret` at its end, where that may lead, and where the lanes go that it leaves alone.
    branch: Instruction | None = None
    targets: list[Block] = field(default_factory=list)
    following: Block | None = None
    # Whether its branch decides between another round of a loop and the way out.
    may_end_loop: bool = False
    # The registers that may be read before they are set, from its start on.
    live: tuple[str, ...] = ()
    # For each instruction, those that nothing reads after it.
    dying: list[tuple[str, ...]] = field(default_factory=list)

    @property
    def successors(self) -> list[Block]:
        return [*self.targets, *filter(None, [self.following])]


def blocks_of(body: Body) -> list[Block]:
    """In their order, so that the function starts at the first. Raises Refused for a label that is absent."""
    blocks = _ordered(_cut(body))
    _find_lives(blocks)
    return blocks


def _cut(body: Body) -> list[Block]:
    code = body.instructions
    starts = sorted(
        {0, len(code), *body.labels.values(), *(at + 1 for at, x in enumerate(code) if x.name in _LEAVES)}
    )
    blocks = {start: Block(start) for start in starts}
    for start, end in pairwise(starts):
        block, last = blocks[start], code[end - 1]
        block.branch = last if last.name in ("bra", "brx", "ret") else None
        block.instructions = code[start : end - bool(block.branch)]
        block.following = blocks[end] if last.guard or last.name not in _LEAVES else None
        try:
            operands = last.operands or ()
            labels = (
                operands[:1]
                if last.name == "bra"
                else body.tables[operands[1].name]
                if last.name == "brx"
                else ()
            )
            block.targets = [blocks[body.labels[label.name]] for label in labels]
        except LookupError:
            raise Refused from None
    return list(blocks.values())


def _reached(start: Block, neighbours: Callable[[Block], Iterable[Block]]) -> dict[Block, None]:
    found = {start: None}
    for block in (pending := [start]):
        for other in neighbours(block):
            if other not in found:
                found[other] = None
                pending.append(other)
    return found


def _latches(entry: Block) -> dict[Block, Block]:
    """Leads all branches back to a loop's first block through one new block. Inner loops come first."""
    latches: dict[Block, Block] = {}
    path, seen, finished = {entry: iter(entry.successors)}, {entry}, []
    while path:
        block = next(reversed(path))
        other = next(path[block], None)
        if other is None:
            finished.append(path.popitem()[0])
        elif other in path:
            latch = latches.setdefault(other, Block(block.position, following=other))
            block.targets = [latch if each is other else each for each in block.targets]
            block.following = latch if block.following is other else block.following
        elif other not in seen:
            seen.add(other)
            path[other] = iter(other.successors)
    return {header: latches[header] for header in finished if header in latches}


def _ordered(blocks: list[Block]) -> list[Block]:
    latches = _latches(blocks[0])
    later = {block: dict.fromkeys(block.successors) for block in _reached(blocks[0], lambda x: x.successors)}
    later |= {latch: {} for latch in latches.values()}
    earlier: dict[Block, set[Block]] = {block: set() for block in later}
    for block, successors in later.items():
        for other in successors:
            earlier[other].add(block)
    for header, latch in latches.items():
        # What follows a loop waits for its last round.
        leading = _reached(latch, lambda x: () if x is header else earlier[x])  # noqa: B023
        inside = _reached(header, lambda x: (other for other in later[x] if other in leading))  # noqa: B023
        for block, after in [(x, other) for x in inside for other in later[x] if other not in inside]:
            block.may_end_loop = True
            later[latch][after] = None
            earlier[after].add(latch)
    numbers = {block: number for number, block in enumerate(later)}
    ready, ordered = [(0, 0, blocks[0])], list[Block]()
    while ready:
        ordered.append(block := heapq.heappop(ready)[2])
        for other in later[block]:
            earlier[other].remove(block)
            if not earlier[other]:
                heapq.heappush(ready, (other.position, numbers[other], other))
    for position, block in enumerate(ordered):
        block.position = position
    return ordered


def _find_lives(blocks: list[Block]) -> None:
    uses = {
        x: (x.read, x.written) for block in blocks for x in filter(None, (*block.instructions, block.branch))
    }

    def at_end(block: Block) -> set[str]:
        return {name for other in block.successors for name in other.live}.union(
            uses[block.branch][0] if block.branch else ()
        )

    def step_back(live: set[str], instruction: Instruction) -> None:
        read, written = uses[instruction]
        live.difference_update(() if instruction.guard else written)
        live.update(read)

    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = at_end(block)
            for instruction in reversed(block.instructions):
                step_back(live, instruction)
            if len(live) != len(block.live):
                block.live, changed = tuple(sorted(live)), True
    for block in blocks:
        live = at_end(block)
        for instruction in reversed(block.instructions):
            block.dying.append(tuple({name for names in uses[instruction] for name in names} - live))
            _drop_unused_elements(instruction, live)
            step_back(live, instruction)
        block.dying.reverse()


def _drop_unused_elements(instruction: Instruction, live: set[str]) -> None:
    if instruction.name in ("ld", "ldu") and instruction.operands and instruction.operands[0].items:
        kept = tuple(each if each.name in live else Operand("sink") for each in instruction.operands[0].items)
        instruction.operands = (Operand("list", items=kept), *instruction.operands[1:])
