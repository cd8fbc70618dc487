"""What an instruction of compiled code sees: the registers and the memory of lanes that run together."""

from __future__ import annotations

from abc import ABC, abstractmethod

from warplens_rules.judge.facts import Uninitialised
from warplens_rules.library.instructions.formats import SIGNED_OF, UNSIGNED_OF, as_type
from warplens_rules.library.instructions.table import Op, Operand, Refused
from warplens_rules.model.ir import Node
from warplens_rules.model.types import UNSIGNED_LONG
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import from_bits, select
from warplens_rules.values.textures import Texture
from warplens_rules.values.value import Mask, Value


class Scattered(Exception):
    """The lanes point into several allocations. `lanes` are those that point into the first."""

    def __init__(self, lanes: Mask) -> None:
        self.lanes = lanes


class Surroundings(ABC):
    """What the machine adds."""

    @abstractmethod
    def symbol(self, op: Op, name: str) -> Value:
        """A special register, or the address of what is declared outside the running call."""

    @abstractmethod
    def pointer(self, address: Value, offset: int, space: str, node: Node) -> Value: ...

    @abstractmethod
    def address(self, pointer: Value) -> Value:
        """The reverse of `pointer`."""

    @abstractmethod
    def texture(self, handle: Value) -> Texture: ...


class Registers(Op):
    """One call's. Lanes that part take a copy of `table` along, so that most instructions merge nothing."""

    __slots__ = ("around", "mask", "symbols", "table")
    around: Surroundings
    # The lanes whose values `table` holds.
    mask: Mask
    table: dict[str, Value]
    # The addresses of the call's parameters and local memory.
    symbols: dict[str, Value]

    def held(self, operand: Operand) -> Value:
        value = self.table.get(operand.name)
        if value is not None:
            return value
        if operand.type is not None:
            # The optimiser reads a register that nothing has set where any value will do.
            return as_type(from_bits(0, UNSIGNED_LONG), operand.type)
        if operand.kind == "address":
            (symbol,) = operand.terms
            return binary("+", self.held(symbol), Value(SIGNED_OF[8], operand.offset))
        if operand.kind != "symbol":
            raise Refused
        return self.symbols.get(operand.name) or self.around.symbol(self, operand.name)

    def write(self, operand: Operand, value: Value) -> None:
        declared = operand.type
        if declared is None:
            raise Refused
        if value.memory is not None:
            value = self.around.address(value)
        if value.type.size != declared.size:
            is_signed = (
                getattr(value.type, "signed", False) and declared.size in SIGNED_OF and declared.size != 1
            )
            value = as_type(value, SIGNED_OF[declared.size or 0] if is_signed else declared)
        if value.garbage is not None and value.garbage.fact.__class__ is not Uninitialised:
            # The optimiser may compute with what a shuffle read from an absent lane, and then drop it.
            value = value.retyped(value.type)
            value.garbage = None
        if self.m.mask is not self.mask and (old := self.table.get(operand.name)) is not None:
            value = merged(self.m.mask, value, old, self.m.path)
        self.table[operand.name] = value

    def pointer(self, address: Value, space: str = "") -> Value:
        return self.around.pointer(address, 0, space, self.node)

    def texture(self, handle: Value) -> Texture:
        return self.around.texture(handle)

    def displaced(self, base: Value, more: list[Value], offset: int, space: str) -> Value:
        for steps in more:
            base = binary("+", base, steps)
        return self.around.pointer(base, offset, space, self.node)


def merged(lanes: Mask, taken: Value, other: Value, taint: int) -> Value:
    if taken.type.is_aggregate and taken.type.size in UNSIGNED_OF and taken.type is not other.type:
        taken = as_type(taken, other.type)
    return select(lanes, taken, as_type(other, taken.type), taint)
