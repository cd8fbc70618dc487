"""Runs a function for the active lanes: each block for all lanes that wait at it, the earliest first."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.instructions.table import Operand, Refused
from warplens_rules.model.types import BOOL, UNSIGNED, UNSIGNED_LONG
from warplens_rules.modes.compiled.loaded import Action, Code
from warplens_rules.modes.compiled.registers import Registers, Scattered, Surroundings, merged
from warplens_rules.ptx.control import Block
from warplens_rules.values.conversions import truth
from warplens_rules.values.events import Site
from warplens_rules.values.value import Array, Mask, Value, both, either, without


class Unimplemented(Exception):
    """`what` completes "The simulation can't model"."""

    def __init__(self, what: str) -> None:
        self.what = what


class Driver(Surroundings):
    """What a running function asks of the machine."""

    @abstractmethod
    def call_function(
        self, op: Registers, callee: str | int, results: list[Value], given: list[Value]
    ) -> None:
        """Of a function by its name or its address. The values are the addresses of parameters."""

    @abstractmethod
    def branching(self, condition: Value, op: Registers, may_end_loop: bool) -> None: ...

    @abstractmethod
    def next_round(self, loop: Block, op: Registers, changing: Callable[[], list[Any]]) -> None: ...


class Activation:
    """One call. `site` is the caller's, and `symbols` are the addresses of parameters and local memory."""

    def __init__(
        self, m: Interpreter, driver: Driver, code: Code, symbols: dict[str, Value], site: Site
    ) -> None:
        self._m, self._driver, self._code, self._site = m, driver, code, site
        self.op = op = Registers()
        op.m, op.lanes, op.around, op.symbols, op.node = m, m.lanes, driver, symbols, site.node
        op.f = Frame(None)  # type: ignore[arg-type]
        self._outer_calls = () if code.function.is_kernel else (*site.calls, site.node)
        self._waiting: dict[int, tuple[Mask, dict[str, Value]]] = {0: (m.mask, {})}
        self._returned: Mask = False

    def run(self) -> None:
        """Leaves the lanes that have returned as the machine's mask."""
        m, op, code, waiting, entered, path = (
            self._m,
            self.op,
            self._code,
            self._waiting,
            self._m.mask,
            self._m.path,
        )
        while waiting:
            position = min(waiting)
            m.mask, op.table = waiting.pop(position)
            op.mask = m.mask = both(entered, m.mask) if not waiting and entered is not True else m.mask
            m.path = m.path if waiting else path
            m.ops += len(code.actions[position]) + 1
            self._run_block(code.actions[position])
            if m.mask is not False:
                self._leave(code.blocks[position], code.branches[position])
        m.mask, m.path, m.calls = both(entered, self._returned), path, self._site.calls

    def _enter(self, site: Site | None) -> None:
        self.op.node, calls = site or self._site
        self._m.calls = self._outer_calls + calls if site else calls

    def _run_block(self, actions: list[Action]) -> None:
        m, op, table = self._m, self.op, self.op.table
        last: object = self
        for action in actions:
            step, op.operands, guard, site, dying, _ = action
            if site is not last:
                self._enter(last := site)
            if guard is None and step is not None:
                try:
                    step(op)
                except (Scattered, Refused):
                    m.mask = op.mask
                    self._carefully(action)
            else:
                self._carefully(action)
            if m.mask is not op.mask:
                op.mask = m.mask
                if m.mask is False:
                    return
            for name in dying:
                table.pop(name, None)

    def _carefully(self, action: Action) -> None:
        """For the lanes that its guard admits, and for one allocation at a time."""
        m, op = self._m, self.op
        pending, ended = [both(op.mask, self._holds(action.guard, in_loop=False))], False
        while pending:
            if (lanes := pending.pop()) is False:
                continue
            m.mask = lanes
            try:
                if action.step is None and not action.opcode.startswith("call"):
                    raise Refused
                (action.step or self._call)(op)
                ended = either(ended, without(lanes, m.mask))
            except Scattered as scattered:
                together = ".sync" in action.opcode
                first = both(
                    lanes, m.lanes.threads.whole_warps(scattered.lanes) if together else scattered.lanes
                )
                if first is lanes:
                    raise Unimplemented(f"`{action.opcode}` on several arrays at once") from None
                pending += [without(lanes, first), first]
            except Refused:
                raise Unimplemented(f"the PTX instruction `{action.opcode}`") from None
        m.mask = without(op.mask, ended)

    def _call(self, op: Any) -> None:
        operands = list(op.operands)
        results = operands.pop(0).items if operands and operands[0].kind == "list" else ()
        if not operands:
            raise Refused
        target, arguments = operands[0], operands[1].items if operands[1:] else ()
        if any(each.kind != "symbol" for each in (*results, *arguments)):
            raise Refused
        callee = target.name if target.kind == "symbol" else self._one(op.read(target, UNSIGNED_LONG))
        self._driver.call_function(op, callee, [*map(op.held, results)], [*map(op.held, arguments)])

    def _one(self, value: Value) -> int:
        (lanes, first), *others = self._by_value(value)
        if others:
            raise Scattered(lanes)
        return first

    def _by_value(self, value: Value) -> Iterator[tuple[Mask, int]]:
        mask, data = self._m.mask, value.data
        for each in (
            np.unique(data if mask is True else data[mask]).tolist() if data.__class__ is Array else [data]
        ):
            yield both(mask, data == each), each

    def _holds(self, guard: Operand | None, in_loop: bool) -> Any:
        if guard is None:
            return True
        condition = self.op.read(guard, BOOL)
        self._driver.branching(condition, self.op, in_loop)
        return truth(condition)

    def _leave(self, block: Block, branch: Action | None) -> None:
        m, op, rest = self._m, self.op, self._m.mask
        if branch is not None:
            self._enter(branch.site)
            taken = both(rest, self._holds(branch.guard, block.may_end_loop))
            if taken is not rest and taken is not False and branch.guard:
                m.path |= op.held(branch.guard).taint
            m.mask, rest = taken, without(rest, taken)
            if taken is not False and branch.opcode.startswith("brx"):
                for lanes, index in [*self._by_value(op.read(branch.operands[0], UNSIGNED))]:
                    self._send(lanes, block.targets[index], copies=True)
            elif taken is not False:
                self._send(taken, block.targets[0] if block.targets else None, copies=rest is not False)
        elif (first := block.following) and first.position <= block.position:
            self._driver.next_round(block, op, lambda: _arrays(map(op.table.get, first.live)))
        if rest is not False:
            self._send(rest, block.following, copies=False)

    def _send(self, lanes: Mask, block: Block | None, copies: bool) -> None:
        m, table = self._m, self.op.table
        if block is None or (not block.instructions and not block.successors):
            if self._code.function.is_kernel:
                # At once, since a barrier does not wait for threads that have left.
                m.mask = lanes
                m.lanes.end_threads()
            else:
                self._returned = either(self._returned, lanes)
            return
        if block.position not in self._waiting:
            copy = {name: table[name] for name in block.live if name in table} if copies else table
            self._waiting[block.position] = (lanes, copy)
            return
        others, theirs = self._waiting[block.position]
        for name in block.live:
            if (value := table.get(name)) is not None and (old := theirs.get(name)) is not value:
                theirs[name] = value if old is None else merged(lanes, value, old, m.path)
        self._waiting[block.position] = (either(others, lanes), theirs)


def _arrays(values: Any) -> list[Any]:
    found = []
    for value in filter(None, values):
        found += _arrays(value.data.values()) if value.data.__class__ is dict else [value.data]
    return found
