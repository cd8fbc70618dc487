"""Runs an `asm` statement in any mode. Its branches and loops are the machine's own."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.instructions.formats import TYPES, as_type
from warplens_rules.library.instructions.integers import CARRY
from warplens_rules.library.instructions.table import Op, Operand, Refused, Step, decode
from warplens_rules.library.instructions.threads import special_register
from warplens_rules.library.lanes import NoLanes
from warplens_rules.model import ir
from warplens_rules.model.types import BOOL, LONG, UNSIGNED, Type
from warplens_rules.ptx.reading import Body, Instruction, inside, read_body, without_comments
from warplens_rules.values.conversions import truth
from warplens_rules.values.events import Reach
from warplens_rules.values.taint import EXCHANGED, LOADED, THREAD, VARYING
from warplens_rules.values.value import Ref, Value, unknown_from

_CONSTRAINTS = {"h": "b16", "r": "b32", "l": "b64", "q": "b128", "f": "f32", "d": "f64"}
_SYNCHRONISING = re.compile(r"\b(bar|barrier|mbarrier|wgmma|tcgen05|async|bulk|bra|brx|call|ret)\b")
_ORDERING = re.compile(r"\b(atom|red|fence|membar|relaxed|acquire|release)\b")
# The flag that sends the lanes round a loop again.
_AGAIN = "again"


class _Registers(Op):
    """Those that only some lanes or paths may set are variables of the machine, which merges their values."""

    __slots__ = ("plain", "targets", "variables")

    def __init__(self, m: Interpreter, node: ir.Asm, f: Frame) -> None:
        self.m, self.lanes, self.node, self.f = m, m.lanes, node, f
        self.plain: dict[str, Value] = {}
        self.variables: dict[str, Ref] = {}
        self.targets: dict[int, Target] = {}

    def held(self, operand: Operand) -> Value:
        variable = self.variables.get(operand.name)
        if variable is not None and variable.slots:
            return self.m.read(variable, self.node)
        if operand.name in self.plain:
            return self.plain[operand.name]
        if operand.kind == "register":
            return Value(operand.type or UNSIGNED, None, VARYING)
        found = special_register(self, operand.name) if operand.kind == "symbol" else None
        if found is None and not (operand.kind == "symbol" and operand.name.startswith("%")):
            raise Refused
        return found or Value(UNSIGNED, None, VARYING)

    def write(self, operand: Operand, value: Value) -> None:
        if operand.kind != "register" or operand.type is None:
            raise Refused
        variable = self.variables.get(operand.name)
        if variable is not None:
            self.m.store(variable, as_type(value, variable.type), self.node)
        else:
            self.plain[operand.name] = (
                value if value.type.size == operand.type.size else as_type(value, operand.type)
            )

    def pointer(self, address: Value, space: str = "") -> Value:
        if space.startswith("shared"):
            address = self.lanes.window.pointer(address, self.m.mask)
        if (
            address.memory is None
            and address.data is not None
            and (space.startswith("shared") or truth(address) is not False)
        ):
            return unknown_from(address.type, address)
        return address


_Action: TypeAlias = Callable[[_Registers], object]


@dataclass
class Program:
    body: Body
    # The operands `%0`, `%1` and so on.
    operands: list[Operand]
    # The registers that are set under a guard or after a branch.
    merged: dict[str, Type] = field(default_factory=dict)
    run: _Action | None = None


def _unimplemented(op: _Registers, instruction: Instruction) -> None:
    """One that neither waits nor takes an address only computes, which is no gap among unknown values."""
    lanes, node, opcode, operands = op.lanes, op.node, instruction.opcode, instruction.operands
    what, waits = f"the PTX instruction `{opcode}`", _SYNCHRONISING.search(opcode)
    addresses = [each for each in operands or () if each.kind == "address"]
    lanes.approximate(
        node, what, only_computes=not (waits or addresses or operands is None or ".sync" in opcode)
    )
    if waits or _ORDERING.search(opcode):
        short = ".".join(opcode.split(".")[:2])
        lanes.unknown_order(
            node, f"the PTX instruction `{short}` is not modelled", Reach.BLOCK if waits else Reach.GRID
        )
    elif ".sync" in opcode:
        lanes.warp_exchange(node)
    given = [
        op.held(each)
        for each in inside(operands or ())
        if each.kind == "register" and each.name in instruction.read
    ]
    if operands is None or (addresses and not instruction.written):
        for memory in dict.fromkeys(
            each.memory for each in (given if operands else op.plain.values()) if each.memory
        ):
            op.m.forget(memory)
        if not any(each.memory for each in given):
            lanes.unknown_write(node)
    result = unknown_from(UNSIGNED, *given)
    result.taint |= LOADED * bool(addresses) | (EXCHANGED | THREAD) * (".sync" in opcode)
    for each in inside(operands or ()):
        if each.name in instruction.written and each.type:
            op.write(each, result.retyped(each.type))


def _plain(instruction: Instruction) -> _Action:
    operands = instruction.operands
    step: Step | None = None if operands is None else decode(instruction.opcode, operands)

    def run(op: _Registers) -> None:
        if step is None or operands is None:
            return _unimplemented(op, instruction)
        op.operands, mask = operands, op.m.mask
        try:
            step(op)
        except Refused:
            op.m.mask = mask
            _unimplemented(op, instruction)
        return None

    return run


def _guarded(guard: Operand | None, action: _Action) -> _Action:
    if guard is None:
        return action

    def run(op: _Registers) -> None:
        if guard.kind != "register":
            raise Refused
        condition = op.m.known(op.read(guard, BOOL))
        # What ends a loop is asked about again at its test.
        op.plain[_AGAIN] = Value(BOOL, 0, op.plain.get(_AGAIN, condition).taint | condition.taint)
        op.m.fork(condition, op.node, lambda m, f: action(op), None, op.f)

    return run


class _Structure:
    """Makes a `do` loop of each branch that leads back, and a `goto` of each that leads forward."""

    def __init__(self, body: Body, node: ir.Asm) -> None:
        self._instructions, self._node = body.instructions, node
        self._jumps: dict[int, int] = {}
        for index, each in enumerate(body.instructions):
            if each.name == "bra":
                if not each.operands or each.operands[0].name not in body.labels:
                    raise Refused
                self._jumps[index] = body.labels[each.operands[0].name]
        # By its first instruction, the index after each loop's last.
        self._ends = {to: index + 1 for index, to in self._jumps.items() if to <= index}
        for start, end in self._ends.items():
            if any(start < to < end and not start <= index < end for index, to in self._jumps.items()):
                raise Refused

    def sequence(self, start: int, end: int, in_loop: bool = False) -> _Action:
        actions: list[tuple[int, _Action]] = []
        index = start
        while index < end:
            if index in self._ends and not (in_loop and index == start):
                actions.append((index, self._loop(index, self._ends[index])))
                index = self._ends[index]
                continue
            each = self._instructions[index]
            jump = self._jump(index, start, end, in_loop) if index in self._jumps else None
            actions.append((index, _guarded(each.guard, jump or _plain(each))))
            index += 1
        # A loop's own end is apart from the place after it, where the lanes from before it may meet too.
        last = -end if in_loop else end
        places = [at for at, _ in actions if at > start and at in self._jumps.values()] + [last] * bool(
            self._jumps
        )

        def run(op: _Registers) -> None:
            m, targets = op.m, {at: Target(op.m) for at in places}
            op.targets.update(targets)
            for at, action in actions:
                if at in targets:
                    m.resume(targets[at])
                if m.mask is not False:
                    action(op)
            if last in targets:
                m.resume(targets[last])

        return run

    def _jump(self, index: int, start: int, end: int, in_loop: bool) -> _Action:
        to = self._jumps[index]
        if to > index:
            return lambda op: op.m.leave(op.targets[-end if in_loop and to == end else to])

        def again(op: _Registers) -> None:
            op.m.store(op.variables[f"{_AGAIN} {to}"], Value(BOOL, 1), op.node)
            op.m.leave(op.targets[-self._ends[to]])

        return again

    def _loop(self, start: int, end: int) -> _Action:
        at, body = self._node.at, self.sequence(start, end, in_loop=True)
        loop = ir.Loop(at, None, None, None, self._node, tests_first=False)

        def run(op: _Registers) -> None:
            flag = op.variables[f"{_AGAIN} {start}"] = op.m.allocate("a predicate", BOOL, None)

            def round_(m: Interpreter, f: Frame) -> None:
                m.store(flag, Value(BOOL, 0), loop)
                body(op)

            def test(m: Interpreter, f: Frame) -> Value:
                again = m.known(m.read(flag, loop))
                return again.retyped(BOOL, op.plain.get(_AGAIN, again).taint)

            op.m.loop(op.f, LoopCode(loop, {}, None, test, None, round_, end - start))

        return run


def _program(node: ir.Asm) -> Program:
    letters = (item.constraint.strip("=+&") for item in (*node.outputs, *node.inputs))
    types = {f"%{at}": TYPES[_CONSTRAINTS[x]] if x in _CONSTRAINTS else LONG for at, x in enumerate(letters)}
    program = Program(Body(), [Operand("register", name, type_) for name, type_ in types.items()])
    try:
        body = program.body = read_body(without_comments(node.template).replace("%%", "%"), types)
        program.run = _Structure(body, node).sequence(0, len(body.instructions))
    except Refused:
        return program
    for each in body.instructions:
        if each.guard or body.labels:
            declared = {x.name: x.type for x in (CARRY, *inside(each.operands or ())) if x.type}
            program.merged |= {name: declared[name] for name in each.written}
    return program


def program_of(node: ir.Asm) -> Program:
    return kept_on(node, "_program", lambda: _program(node))


def run_assembly(m: Interpreter, node: ir.Asm, outputs: list[Value], inputs: list[Value], f: Frame) -> None:
    if m.side != "device":
        m.opaque_call("inline assembly", outputs, node)
        return
    program, op, mask = program_of(node), _Registers(m, node, f), m.mask
    for name, type_ in program.merged.items():
        op.variables[name] = m.allocate(name, type_, None)
    given = [
        m.read(ref, node) if "+" in x.constraint else None
        for ref, x in zip(outputs, node.outputs, strict=True)
    ]
    for operand, value in zip(program.operands, (*given, *inputs), strict=True):
        if value is not None:
            op.write(operand, value)
    try:
        if program.run is None:
            raise Refused
        program.run(op)
    except (NoLanes, Refused) as error:
        m.mask = mask
        if isinstance(error, Refused):
            m.lanes.approximate(node, "this inline PTX")
        m.opaque_call("inline assembly", [*outputs, *inputs], node)
        return
    for operand, ref in zip(program.operands, outputs, strict=False):
        if isinstance(ref, Ref) and m.mask is not False:
            value = op.held(operand)
            m.store(ref, as_type(value, ref.type) if ref.type.size else unknown_from(ref.type, value), node)
