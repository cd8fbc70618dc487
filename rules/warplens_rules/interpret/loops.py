"""Runs loops: short ones in full, long ones by skipping to their last round."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import is_const
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    LONG,
    UNKNOWN,
    ArrayType,
    FloatType,
    PointerType,
    StructType,
    Type,
)
from warplens_rules.semantics.entities import Overloads
from warplens_rules.semantics.lookup import member
from warplens_rules.values.arithmetic import binary, displace
from warplens_rules.values.conversions import as_int64, convert, select, truth
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import LOST, NOT_FROM_SOURCE, VARYING
from warplens_rules.values.value import Array, Ref, Value, both, either, lanes_value, number, without

# A loop that can't be skipped, such as one that halves, gets this many rounds before it is given up.
_MOST_IRREGULAR_ROUNDS = 33
_MOST_SKIPS = 2
_MANY_ROUNDS = 7
_EXACT_FLOATS = 1 << 11  # Even for `__half`.


class Pace(Enum):
    GO_ON = auto()
    SKIP = auto()
    SKIP_IF_MANY = auto()
    GIVE_UP = auto()


@dataclass
class Progress:
    """How far one run of a loop has come. `mark` is the machine's own, from the loop's start."""

    code: LoopCode
    ops: int
    mark: Any
    rounds: int = 0
    skips: int = 0
    before: dict[Memory, Value | None] = field(default_factory=dict)


def run_loop(m: Interpreter, f: Frame, code: LoopCode) -> None:
    outer = (f.breaks, f.continues, m.written)
    done = f.breaks = Target(m)
    if code.setup is not None:
        code.setup(m, f)
    m.written = set()
    m.clock += 1
    start = m.clock
    progress = Progress(code, m.ops, m.loop_mark())
    try:
        if not code.node.tests_first:
            run_round(m, f, code)
        while m.mask is not False and _admit(m, f, code, done, start):
            pace = m.pace(progress) if progress.rounds else Pace.GO_ON
            fewest = _MANY_ROUNDS if pace is Pace.SKIP_IF_MANY else 0
            if (
                pace in (Pace.SKIP, Pace.SKIP_IF_MANY)
                and progress.skips < _MOST_SKIPS
                and _skip(m, f, progress, start, fewest)
            ):
                progress.skips += 1
                m.landed(code, f)
            elif pace is Pace.GIVE_UP or (pace is Pace.SKIP and _hopeless(m, progress)):
                _leave_out(m, f, progress, start, ())
                m.gave_up(code.node)
                break
            progress.before = _counter_values(f, code)
            run_round(m, f, code)
            progress.rounds += 1
        m.resume(done)
        if progress.skips and code.exits_early:
            # A round that was skipped may have been the last, so the counters may have stopped anywhere.
            for counter in progress.before:
                m.forget(counter, m.path)
    finally:
        f.breaks, f.continues, written = outer
        written.update(memory for memory in m.written if memory.born < start)
        m.written = written


def _hopeless(m: Interpreter, progress: Progress) -> bool:
    too_long = progress.rounds >= _MOST_IRREGULAR_ROUNDS or m.ops - progress.ops > m.budget // 8
    return too_long or progress.skips >= _MOST_SKIPS


def _counter_values(f: Frame, code: LoopCode) -> dict[Memory, Value | None]:
    values = {}
    for counter in code.counters:
        ref = f.locals.get(counter)
        if isinstance(ref, Ref) and ref.memory and ref.slots:
            values[ref.memory] = ref.slots.get(0)
    return values


def run_round(m: Interpreter, f: Frame, code: LoopCode) -> None:
    m.ops += code.weight
    m.check_budget()
    target = f.continues = Target(m)
    code.body(m, f)
    m.resume(target)
    if code.step is not None and m.mask is not False:
        code.step(m, f)


def _admit(m: Interpreter, f: Frame, code: LoopCode, done: Target, start: int) -> bool:
    """Tests the condition and parks the lanes that fail it. False when the loop is over."""
    if code.test is None:
        return True
    decider = code.test(m, f)
    m.decided_by(decider, code.node)
    holds = truth(decider)
    if decider.taint & NOT_FROM_SOURCE:
        _taint_counters(m, f, code, decider.taint & NOT_FROM_SOURCE)
    if holds is None:
        m.repeat_unknown(decider, code.node, lambda m, f: run_round(m, f, code), f)
        m.forget_written(start, (), decider.taint)
        return False
    staying = both(m.mask, holds)
    if staying is False:
        return False
    if staying is not m.mask:
        done.mask = either(done.mask, without(m.mask, staying))
        m.mask = staying
        m.path |= decider.taint
    return True


def _taint_counters(m: Interpreter, f: Frame, code: LoopCode, taint: int) -> None:
    """How far a counter gets depends on whatever the loop's condition does."""
    tested = {x: x.slots.get(0) for x in m.written if x.space == "host" and x.name in code.tested}
    for memory, now in (_counter_values(f, code) | tested).items():
        if now is not None and taint & ~now.taint:
            memory.slots[0] = now.retyped(now.type, taint)


def _leave_out(m: Interpreter, f: Frame, progress: Progress, start: int, kept: Any) -> None:
    """Forgets what the rounds that are not run may change, also in branches that no round has taken yet."""
    m.skipped(progress.mark)
    site = (progress.code.node, m.calls)
    m.cut_short[site] = m.cut_short.get(site, 0) + 1
    for declaration, way in progress.code.assigned:
        ref = f.locals.get(declaration)
        if not isinstance(ref, Ref) or ref.memory is None:
            continue
        if _stays_inside(ref.type, way):
            m.written.add(ref.memory)
        elif (held := ref.slots and ref.slots.get(0)) and held.memory and held.memory.space == "local":
            m.written.add(held.memory)
    for call in progress.code.calls:
        m.written.update(
            ref.memory
            for ref in _lent(call, progress.code, f)
            if ref.memory and ref.memory.space == m.private_space
        )
    if progress.code.returns_value and m.private_space == "local" and f.returns is not None:
        f.returns.value, f.returns.doubted = Value(UNKNOWN, None, LOST), True
    m.forget_written(start, kept)


def _lent(call: ir.Call, code: LoopCode, f: Frame) -> Iterator[Ref]:
    """The variables that a call may change by reference: as arguments, as its object, or as captures."""

    def variable(node: ir.Node) -> Ref | None:
        while isinstance(node, ir.Index) or (isinstance(node, ir.Member) and not node.arrow):
            node = node.base
        declaration = code.names.get(node.identifier) if isinstance(node, ir.Name) else None
        found = f.locals.get(declaration) if declaration else None
        is_own = isinstance(found, Ref) and not found.const and not isinstance(found.type, PointerType)
        return found if is_own else None

    callee, functions = call.callee, list[Any]()
    if (owner := variable(callee)) and isinstance(owner.type, StructType):
        found = member(
            owner.type, callee.member.identifier if isinstance(callee, ir.Member) else "operator()"
        )
        functions += found.functions if isinstance(found, Overloads) else ()
        yield from [owner] if any("const" not in each.specifiers for each in functions) else ()
    elif owner and owner.slots and isinstance(closure := owner.slots[0].data, Closure):
        functions.append(closure.function)
        changed = {
            x.target.text.partition("[")[0]
            for x in closure.function.walk()
            if isinstance(x, (ir.Assign, ir.Step))
        }
        yield from (
            x for each, x in closure.frame.locals.items() if each.name in changed and isinstance(x, Ref)
        )
    elif isinstance(callee, ir.Name):
        functions += f.scope.world.declarations(callee.identifier)
    for function in functions:
        for parameter, argument in zip(getattr(function, "parameters", ()), call.arguments, strict=False):
            if isinstance(parameter.type, ir.ReferenceTo) and not is_const(parameter.type):
                yield from filter(None, [variable(argument)])


def _stays_inside(type_: Type, way: tuple[str | None, ...]) -> bool:
    """Whether fields and indices lead to a part of the object itself, rather than through a pointer."""
    for step in way:
        if step is None and isinstance(type_, ArrayType):
            type_ = type_.element
        elif isinstance(type_, StructType) and step in type_.fields:
            type_ = type_.fields[step].type
        else:
            return False
    return True


def _counted(value: Value) -> Value:
    """A `float` counts as well as an integer does while it is a small whole number. Any other is unknown."""
    if value.type.__class__ is not FloatType:
        return value
    known = number(value)
    is_whole = known is not None and abs(known) < _EXACT_FLOATS and known % 1 == 0
    return Value(LONG, int(known) if is_whole else None, value.taint)


def _gaps(m: Interpreter, f: Frame, code: LoopCode) -> list[Any] | None:
    """For each limit, how far its left side is below its right."""
    gaps = []
    for _, left, right in code.limits:
        a, b = _counted(m.known(m.quietly(left, f))), _counted(m.known(m.quietly(right, f)))
        if a.data is None or b.data is None or a.memory is not b.memory:
            return None
        gaps.append(as_int64(b.data) - as_int64(a.data))
    return gaps


def _move(m: Interpreter, moves: dict[Memory, tuple[Value, Value]], rounds: Value) -> None:
    for memory, (now, delta) in moves.items():
        if isinstance(now.type, PointerType):
            moved = Value(now.type, None)
            displace(now, moved, binary("*", delta, rounds), 1)
        else:
            moved = convert(binary("+", _counted(now).retyped(LONG), binary("*", delta, rounds)), now.type)
        moved.taint = now.taint | rounds.taint
        memory.slots[0] = moved if m.mask is memory.mask else select(m.mask, moved, now, 0)


def _skip(m: Interpreter, f: Frame, progress: Progress, start: int, fewest: int) -> bool:
    """Moves the counters on to each lane's last round and forgets whatever else the loop changes."""
    code = progress.code
    moves: dict[Memory, tuple[Value, Value]] = {}
    for memory, old in progress.before.items():
        now = memory.slots.get(0)
        if not old or not now or now.wrap is not None or now.type is BOOL:
            continue
        was, is_now = _counted(old).data, _counted(now).data
        if isinstance(was, (int, Array)) and isinstance(is_now, (int, Array)):
            moves[memory] = (now, lanes_value(LONG, as_int64(is_now) - as_int64(was), 0))
    if any(memory.name in code.tested and memory not in moves for memory in progress.before):
        return False
    here = _gaps(m, f, code) if moves and code.limits else None
    if here is None:
        return False
    _move(m, moves, Value(LONG, -1))
    behind = _gaps(m, f, code)
    rounds = None if behind is None else _rounds_left(code, here, behind)
    if rounds is not None and _any(rounds >= fewest):
        if rounds.__class__ is Array and m.mask is not True:
            rounds = np.where(m.mask, rounds, -1)
        rounds = m.rounds_to_skip(rounds, progress)
        _move(m, moves, lanes_value(LONG, rounds, 0))
        landed = _gaps(m, f, code) or []
        off_line = [a != h + (h - b) * rounds for a, h, b in zip(landed, here, behind or (), strict=False)]
        if landed and not any(_any(lanes & m.mask) for lanes in off_line):
            if _any(rounds):
                _leave_out(m, f, progress, start, moves)
                if code.exits_early:
                    m.doubt_rest(Value(BOOL, None, VARYING), code.node, f.breaks)
            return True
    for memory, (now, _) in moves.items():
        memory.slots[0] = now
    return False


def _rounds_left(code: LoopCode, here: list[Any], behind: list[Any]) -> Any:
    """How many more rounds follow the one about to run."""
    least = None
    for (symbol, _, _), gap, earlier in zip(code.limits, here, behind, strict=True):
        closing = earlier - gap
        if not _any(closing):
            continue
        nearing = (earlier != 0) & (closing != 0) & ((earlier > 0) == (closing > 0))
        if not _any(nearing):
            return None
        left = (abs(gap) - (symbol in ("<", ">", "!="))) // (abs(closing) + (closing == 0)) * nearing
        least = left if least is None else np.minimum(least, left)
    if least is None:
        return None
    return np.maximum(least, 0) if least.__class__ is Array else max(int(least), 0)


def _any(data: Any) -> bool:
    """`np.any` takes microseconds over a plain number."""
    return bool(data.any() if data.__class__ is Array else data)
