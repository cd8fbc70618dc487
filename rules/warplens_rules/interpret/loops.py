"""Runs loops: short ones in full, long ones by skipping to their last round."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import Locals, is_const, kept_on, points_to_const
from warplens_rules.interpret.compile.loop_code import Changes, LoopCode, Way
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    CONST,
    INT,
    LONG,
    NO_RANK,
    UNKNOWN,
    ArrayType,
    FloatType,
    IntType,
    PointerType,
    StructType,
    Type,
)
from warplens_rules.semantics.entities import Overloads
from warplens_rules.semantics.lookup import member
from warplens_rules.semantics.typer import element_type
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
_WHOLE_UP_TO: dict[int | None, int] = {4: 1 << 24, 8: 1 << 53}
_DEEPEST_LAMBDA = 3
_POINTERS = (ir.PointerTo, ir.ArrayOf)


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
    # What the members of its cycle held at the start of each round since the last skip.
    states: list[dict[Memory, Value]] = field(default_factory=list)

    @property
    def may_come_round(self) -> bool:
        """Whether its cycle is followed, and has yet to repeat itself."""
        numbers = [tuple(each.data for each in state.values()) for state in self.states]
        return bool(numbers) and all(numbers) and len(set(numbers)) == len(numbers)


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
            if m.follows_cycles and code.cycle.members:
                progress.states.append(_cycle_state(f, code))
            run_round(m, f, code)
            progress.rounds += 1
        m.resume(done)
        if progress.skips and code.exits_early:
            # A round that was skipped may have been the last, so the numbers may have stopped anywhere.
            numbers = (
                x for x in m.written if x.born < start and x.__class__ is Memory and x.type.rank != NO_RANK
            )
            for memory in dict.fromkeys((*progress.before, *numbers)):
                m.forget(memory, m.path if memory in progress.before else m.path | LOST)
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


def _cycle_state(f: Frame, code: LoopCode) -> dict[Memory, Value]:
    """Empty unless all members are whole numbers that the lanes share."""
    refs = (f.locals.get(each) for each in code.cycle.members)
    held = ((x.memory, x.slots.get(0)) for x in refs if isinstance(x, Ref) and x.memory and x.slots)
    state = {memory: value for memory, value in held if value and isinstance(number(value), int)}
    return state if len(state) == len(code.cycle.members) else {}


def _come_round(m: Interpreter, f: Frame, progress: Progress, rounds: Any) -> dict[Memory, Value]:
    """If the loop's cycle has been seen whole, moves its members on by those rounds, and gives them."""
    code, states, progress.states = progress.code, progress.states, []
    if not states or np.ptp(rounds) or not (now := _cycle_state(f, code)):
        return {}
    numbers = [[(memory, x.data) for memory, x in state.items()] for state in (*states, now)]
    hidden = set(_Reach(m, code.changes, f).changed(code.cycle.members))
    refs = [f.locals.get(each) for each in (*code.cycle.members, *code.cycle.givens)]
    if (
        not all(states)
        or numbers[-1] not in numbers[:-1]
        or any(isinstance(x, Ref) and x.memory in hidden for x in refs)
    ):
        return {}
    cycle = states[numbers.index(numbers[-1]) :]
    reached = cycle[int(np.max(rounds)) % len(cycle)]
    for memory, value in reached.items():
        memory.slots[0] = value if m.mask is memory.mask else select(m.mask, value, now[memory], 0)
    return reached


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


def _leave_out(
    m: Interpreter, f: Frame, progress: Progress, start: int, kept: Any, changed: set[Memory] | None = None
) -> None:
    """Forgets what the rounds that are not run may change, also in branches that no round has taken yet."""
    m.skipped(progress.mark)
    site = (progress.code.node, m.calls)
    m.cut_short[site] = m.cut_short.get(site, 0) + 1
    m.written.update(_Reach(m, progress.code.changes, f).changed() if changed is None else changed)
    if progress.code.returns_value and f.returns is not None:
        f.returns.doubted = True
        if m.private_space == "local":
            f.returns.value = Value(UNKNOWN, None, LOST)
    m.forget_written(start, kept)


class _Reach:
    """Finds the private memory that some code may change, as the variables of `f` stand now."""

    def __init__(self, m: Interpreter, changes: Changes, f: Frame, depth: int = 0) -> None:
        self.m, self.changes, self.f, self.depth = m, changes, f, depth

    def changed(self, but: Container[Any] = ()) -> Iterator[Memory]:
        """Plain assignments to the variables in `but` do not count."""
        changes = self.changes
        for root in changes.assigned:
            if root in changes.hidden or changes.names.get(root[0]) not in but:
                yield from self._written(*self._start(*root))
        for call, roots in changes.calls:
            yield from self._lent(call, [self._start(*each) for each in roots])

    def _start(self, name: str, way: Way) -> tuple[Ref | None, Way]:
        this = self.f.this
        if name in self.changes.names:
            found = self.f.locals.get(self.changes.names[name])
            return found if isinstance(found, Ref) else None, way
        if name == "this":
            return this, way[1:]
        return this if this and name in getattr(this.type, "fields", ()) else None, (name, *way)

    def _written(self, ref: Ref | None, way: Way) -> list[Memory]:
        if ref is None or ref.memory is None or ref.memory.space != self.m.private_space:
            return []
        if not _stays_inside(ref.type, way):
            return _pointed_to(self.m, ref)
        return [] if ref.const else [ref.memory]

    def _lent(self, call: ir.Call, starts: list[tuple[Ref | None, Way]]) -> Iterator[Memory]:
        """What a call may change: through its arguments, as its object, or as captures."""
        (owner, way), *given = starts
        callee, functions = call.callee, list[Any]()
        for ref, _ in starts:
            held = ref and ref.slots and ref.slots.get(0)
            if held and isinstance(closure := held.data, Closure) and self.depth < _DEEPEST_LAMBDA:
                functions += [closure.function] * (ref is owner)
                inner = _changes_of(closure.function, closure.visible)
                yield from _Reach(self.m, inner, closure.frame, self.depth + 1).changed()
        owner = owner or (self.f.this if isinstance(callee, ir.Name) else None)
        is_named = bool(way and way[-1]) and owner is not None and _type_at(owner.type, way) is UNKNOWN
        way, method = (way[:-1], way[-1] or "") if is_named else (way, "operator()")
        type_ = _type_at(owner.type, way) if owner else UNKNOWN
        found = member(type_, method) if isinstance(type_, StructType) else None
        if owner and isinstance(found, Overloads):
            functions += found.functions
            # Many a method only lacks the `const`, and forgetting `this` loses all of its fields.
            may_write = (each for each in found.functions if not each.specifiers & {"const", "static"})
            may_change = _assigns_field if owner is self.f.this else _may_change_object
            if any(may_change(each, type_) for each in may_write):
                yield from self._written(owner, way)
            yield from (x for x in _pointed_to(self.m, owner) if x.type.rank != NO_RANK)
        elif isinstance(callee, ir.Name) and not functions:
            functions += self.f.scope.world.declarations(callee.identifier)
        for function in functions:
            for parameter, (ref, way) in zip(getattr(function, "parameters", ()), given, strict=False):
                if isinstance(parameter.type, ir.ReferenceTo):
                    yield from () if is_const(parameter.type) else self._written(ref, way)
                elif isinstance(parameter.type, _POINTERS) and not points_to_const(parameter.type):
                    yield from self._written(ref, (*way, None))
                elif ref and not way and not points_to_const(parameter.type):
                    yield from (x for x in _pointed_to(self.m, ref) if x.type.rank != NO_RANK)


def _type_at(type_: Type, way: Way) -> Type:
    for step in way:
        found = getattr(type_, "fields", {}).get(step)
        type_ = element_type(type_) if step is None else found.type if found else UNKNOWN
    return type_


def _changes_of(function: ir.Function, visible: Locals) -> Changes:
    return kept_on(function, "_changes", lambda: Changes(function, visible))


def _assigns_field(method: ir.Function, struct: Type) -> bool:
    ways = (way[1:] if name == "this" else (name, *way) for name, way in _changes_of(method, {}).assigned)
    return any(_stays_inside(struct, way) for way in ways)


def _may_change_object(method: ir.Function, struct: Any) -> bool:
    """False for the accessor of a view, which holds only numbers and pointers and leads past them."""
    if method.body is None or any(field.type.is_aggregate for field in struct.fields.values()):
        return True
    for node in method.walk():
        is_field = isinstance(node, ir.Return) and isinstance(
            node.value, ir.Name | ir.Member | ir.Conditional
        )
        if is_field and isinstance(method.result, ir.ReferenceTo):
            return True
        handed = (node.callee, *node.arguments) if isinstance(node, ir.Call) else ()
        is_address = isinstance(node, ir.Unary) and not isinstance(node.operand, ir.Index)
        if is_address or any(isinstance(x, ir.Name) and member(struct, x.identifier) for x in handed):
            return True
    return _assigns_field(method, struct)


def _pointed_to(m: Interpreter, ref: Ref) -> list[Memory]:
    """The private variables to which a variable holds pointers."""
    if ref.memory is None or ref.memory.space != m.private_space or isinstance(ref.type, ArrayType):
        return []
    held = (x.memory for x in ref.memory.slots.values() if not getattr(x.type, "cv", 0) & CONST)
    return [x for x in held if x.__class__ is Memory and x and x.space == m.private_space]


def _steady_counters(m: Interpreter, f: Frame, code: LoopCode, changed: set[Memory]) -> set[Memory | None]:
    """Those of the text's counters that are plain numbers or pointers, and that nothing disturbs."""
    refs = {each: ref for each in code.counters if isinstance(ref := f.locals.get(each), Ref)}
    unsteady = set[Memory | None](changed)
    for ref in refs.values():
        if isinstance(ref.type, StructType) or getattr(ref.type, "enum", None):
            unsteady.add(ref.memory)
    for counter, named, type_of in code.steps:
        if counter not in refs:
            continue
        read = (ref for each in named if isinstance(ref := f.locals.get(each), Ref))
        varies = any(
            x in changed or x in m.written for ref in read for x in (ref.memory, *_pointed_to(m, ref))
        )
        type_ = refs[counter].type
        if varies or (type_.__class__ is not FloatType and type_of(m, f, type_).__class__ is FloatType):
            unsteady.add(refs[counter].memory)
    return {ref.memory for ref in refs.values()} - unsteady


def _stays_inside(type_: Type, way: Way) -> bool:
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
        if _turns_unsigned(m, a, b) or _turns_unsigned(m, b, a):
            return None
        gaps.append(as_int64(b.data) - as_int64(a.data))
    return gaps


def _turns_unsigned(m: Interpreter, side: Value, other: Value) -> bool:
    """Whether the comparison makes a huge number of a negative one."""
    own, rival = side.type, other.type
    if not (isinstance(own, IntType) and isinstance(rival, IntType) and own.signed and not rival.signed):
        return False
    return rival.bits >= max(own.bits, INT.bits) and _any((side.data < 0) & m.mask)


def _move(m: Interpreter, moves: dict[Memory, tuple[Value, Value]], rounds: Value) -> None:
    for memory, (now, delta) in moves.items():
        if isinstance(now.type, PointerType):
            moved = Value(now.type, None)
            displace(now, moved, binary("*", delta, rounds), 1)
        else:
            total = binary("+", _counted(now).retyped(LONG), binary("*", delta, rounds))
            moved = convert(total, now.type)
            if (
                now.type.__class__ is FloatType
                and total.data is not None
                and _any(abs(total.data) > _WHOLE_UP_TO.get(now.type.size, _EXACT_FLOATS))
            ):
                moved = Value(now.type, None)
        moved.taint = now.taint | rounds.taint
        memory.slots[0] = moved if m.mask is memory.mask else select(m.mask, moved, now, 0)


def _skip(m: Interpreter, f: Frame, progress: Progress, start: int, fewest: int) -> bool:
    """Moves the counters on to each lane's last round and forgets whatever else the loop changes."""
    code = progress.code
    if not (code.limits and progress.before):
        return False
    changed = set(_Reach(m, code.changes, f).changed(code.counters))
    steady = _steady_counters(m, f, code, changed)
    moves: dict[Memory, tuple[Value, Value]] = {}
    for memory, old in progress.before.items():
        now = memory.slots.get(0)
        if memory not in steady or not old or not now or now.wrap is not None or now.type is BOOL:
            continue
        was, is_now = _counted(old).data, _counted(now).data
        if isinstance(was, (int, Array)) and isinstance(is_now, (int, Array)):
            moves[memory] = (now, lanes_value(LONG, as_int64(is_now) - as_int64(was), 0))
    if any(memory.name in code.tested and memory not in moves for memory in progress.before):
        return False
    here = _gaps(m, f, code) if moves else None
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
                cycled = _come_round(m, f, progress, rounds)
                _leave_out(m, f, progress, start, {*moves, *cycled}, changed)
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
