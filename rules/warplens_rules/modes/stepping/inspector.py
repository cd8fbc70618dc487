"""Evaluates the user's expressions in a paused run. It is a machine of its own, and only reads the run's."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from warplens_rules.interpret.compile.code import Code, mentioned
from warplens_rules.interpret.compile.expressions import condition, operand
from warplens_rules.interpret.compile.leaves import BUILT_IN_INDICES
from warplens_rules.interpret.flow import OutOfBudget
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.model import ir
from warplens_rules.model.types import Type, extent
from warplens_rules.modes import lane_hooks
from warplens_rules.modes.exact.data_memory import gather
from warplens_rules.modes.stepping.execution import Execution
from warplens_rules.modes.stepping.positions import Position
from warplens_rules.semantics.entities import Foreign, Instance
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import spoiled_by, truth
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import UNKNOWN_VALUE, Garbage, Mask, Ref, Value, both, ref_at, without

_BUDGET = 50_000
# Whatever it allocates is born after this, and all else is the run's.
_OWN_CLOCK = 1 << 60
# Stands as the fact of lanes whose address is outside its allocation.
OUTSIDE = "outside"


class CannotShow(Exception):
    """`str()` is the message for the user."""


class UnknownName(CannotShow):
    def __init__(self, name: str) -> None:
        super().__init__(f"There is no `{name}` here.")
        self.name = name


class _OnlyThreads:
    """Primitives reach a run through its lanes. These have none to act on."""

    is_alone = False

    def __init__(self, threads: object) -> None:
        self.threads = threads

    def __getattr__(self, name: str) -> NoReturn:
        raise CannotShow("That would take part in the run, and a watch only reads.")


class Inspector(Machine):
    side = "device"
    guesses = False
    most_private_indices = 4096
    may_call = lane_hooks.may_call
    static = lane_hooks.static

    def __init__(self, run: Execution, lanes: Mask) -> None:
        super().__init__(_BUDGET)
        self._run, self.lanes = run, _OnlyThreads(run.threads)
        self.mask, self.clock = lanes, _OWN_CLOCK

    def evaluate(self, expression: ir.Expr, position: Position, *, as_condition: bool = False) -> Value:
        """Afterwards `mask` holds the lanes that have all the variables which it names."""
        frame = Frame(position.frame.scope, position.frame.this)
        frame.locals = dict(position.frame.locals)
        for declaration in mentioned([expression], position.names):
            if isinstance(declaration, ir.Variable) and declaration not in frame.locals:
                raise UnknownName(declaration.name)
            self.mask = both(self.mask, declared_in(frame.locals.get(declaration)))
        if (lanes := self.mask) is False:
            return UNKNOWN_VALUE
        try:
            with np.errstate(all="ignore"):
                return (condition if as_condition else operand)(expression, position.names)(self, frame)
        except (OutOfBudget, RecursionError):
            raise CannotShow("That takes too long to evaluate.") from None
        finally:
            self.mask = lanes

    def holds(self, expression: ir.Expr, position: Position) -> Mask:
        """The lanes where it is true. It is not where it rests on something unset or out of bounds."""
        value = self.evaluate(expression, position, as_condition=True)
        lanes = both(self.mask, truth(value))
        return without(lanes, both(True, value.garbage.lanes)) if value.garbage else lanes

    # Names

    def built_in(self, name: str, axis: int, node: ir.Node) -> Value:
        return self._run.machine.built_in(name, axis, node)

    def foreign_value(self, name: Foreign, node: ir.Node) -> Value:
        if name.identifier not in BUILT_IN_INDICES:
            raise UnknownName(name.path)
        return lane_hooks.foreign_value(self, name, node)

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        if "__shared__" not in variable.specifiers:
            if variable.specifiers.isdisjoint({"__device__", "__constant__", "__managed__", "static"}):
                raise CannotShow(f"`{variable.name}` is a variable of the host.")
            return self._run.machine.static_local(variable, type_, initial, f)
        memory = next((x for x in self._run.machine.lanes.run.shared if x.node is variable), None)
        if memory is None:
            raise CannotShow(f"No thread has used `{variable.name}` yet.")
        return ref_at(memory.whole(), type_)

    def unmodelled(self, node: ir.Node, what: str) -> None:
        raise CannotShow(f"That can't be evaluated: {what}.")

    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value:
        raise CannotShow(f"That can't be evaluated: {what} can't be followed.")

    def decided_by(self, condition: Value, node: ir.Node) -> None:
        if truth(condition) is None:
            raise CannotShow("That rests on a value which is not set.")

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        return spoiled_by(binary(symbol, left, right, node), left, right)

    compare = arithmetic

    # Memory

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory = ref.memory
        if memory is not None and memory.space == "proxy":
            return super().load(ref, node)
        if memory is None or ref.data is None or self.quiet:
            value, outside = Value(ref.type, None), ref.data is not None
        else:
            outside = both(self.mask, (ref.data < 0) | (ref.data + extent(ref.type) > size_of(memory)))
            is_private = memory.space in ("local", "literal", "host")
            value = super().load(ref, node) if is_private else gather(*self.place_of(ref), ref.type, 0)
        if outside is not False or ref.garbage:
            value = value.retyped(value.type)
            value.garbage = ref.garbage if outside is False else Garbage(outside, OUTSIDE)
        return value

    def uninitialised(self, ref: Ref, node: ir.Node) -> Value:
        value = Value(ref.type, None)
        value.garbage = Garbage(True, None) if ref.type.size and not self.quiet else None
        return value

    def place_of(self, ref: Ref) -> tuple[Any, Any]:
        """The bytes behind shared or global memory, and each lane's offset in them."""
        memory, lanes = ref.memory, self._run.machine.lanes
        assert memory is not None
        if memory.space != "shared":
            return self._run.device.bytes[memory], ref.data
        if (data := lanes.shared_data.get(memory)) is None:
            return np.full(memory.size or 0, 0xFF, np.uint8), ref.data
        return data, ref.data + lanes.threads.block_of * memory.size

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        if ref.memory is not None and ref.memory.space != "proxy":
            self._own(ref.memory)
        super().store(ref, value, node)

    def forget(self, memory: Memory, taint: int = 0) -> None:
        self._own(memory)
        super().forget(memory, taint)

    def _own(self, memory: Memory) -> None:
        if memory.born < _OWN_CLOCK:
            raise CannotShow(f"That would change `{memory.name}`, and a watch only reads.")


def size_of(memory: Memory) -> int:
    return extent(memory.type) if memory.size is None else memory.size


def declared_in(local: object) -> Mask:
    """The lanes that came to a variable's declaration. The others' entries mean nothing."""
    return local.memory.mask if isinstance(local, Ref) and local.memory is not None else True
