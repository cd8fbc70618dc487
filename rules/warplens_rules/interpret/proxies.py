"""Objects that are not plain bytes at one address: a bit field, and the lvalue that `?:` picks."""

from __future__ import annotations

from typing import Any

from warplens_rules.interpret.flow import Flow, Proxy
from warplens_rules.model.ir import Node
from warplens_rules.model.types import INT, LONG, UNSIGNED_CHAR, UNSIGNED_LONG, IntType, Type
from warplens_rules.values.arithmetic import binary
from warplens_rules.values.conversions import convert, select, truth
from warplens_rules.values.terms import applied, constant
from warplens_rules.values.value import Array, Ref, Value, ref_at


def moved_by(whole: Value, offset: Any, type_: Type, cv: int = 0) -> Ref:
    """The object `offset` bytes after where `whole` points."""
    ref = ref_at(whole, type_, cv)
    if offset and ref.data is not None:
        ref.data = ref.data + offset
        if ref.data.__class__ is Array:
            ref.low += offset
            ref.high += offset
        if ref.wrap is not None:
            ref.wrap = ref.wrap._replace(exact=ref.wrap.exact + offset)
    elif offset and ref.term:
        ref.term = applied("+", LONG, ref.term, constant(offset))
    return ref


def _long(amount: int) -> Value:
    return Value(UNSIGNED_LONG, amount)


class BitField(Proxy):
    def __init__(self, type_: IntType, first: Ref, shift: int, width: int) -> None:
        count = -(-(shift + width) // 8)
        super().__init__(type_, tuple(moved_by(first, at, UNSIGNED_CHAR, first.cv) for at in range(count)))
        self._declared, self._shift, self._width = type_, shift, width
        # A narrow field is promoted to `int`, whatever its declared type.
        self.promoted = INT if width < INT.bits and type_.enum is None else type_

    def unpromoted(self) -> Ref:
        """As the result of `?:`, where the declared type counts."""
        twin = BitField(self._declared, self.behind[0], self._shift, self._width)
        twin.promoted = self._declared
        return twin.whole()

    def _moved(self, bits: Value, up: int) -> Value:
        return binary("<<" if up >= 0 else ">>", bits, Value(INT, abs(up)))

    def load(self, m: Flow, ref: Ref, node: Node) -> Value:
        bits, spare = _long(0), Value(INT, 64 - self._width)
        for index, byte in enumerate(self.behind):
            bits = binary(
                "|", bits, self._moved(convert(m.load(byte, node), UNSIGNED_LONG), 8 * index - self._shift)
            )
        bits = convert(binary("<<", bits, spare), LONG if self._declared.signed else UNSIGNED_LONG)
        value = convert(binary(">>", bits, spare), self._declared)
        value.wrap = None
        return convert(value, self.promoted)

    def store(self, m: Flow, ref: Ref, value: Value, node: Node) -> None:
        bits = convert(value, UNSIGNED_LONG)
        for index, byte in enumerate(self.behind):
            own = ((1 << self._width) - 1) << self._shift >> 8 * index & 0xFF
            new = binary("&", self._moved(bits, self._shift - 8 * index), _long(own))
            memory = byte.memory
            is_blank = memory is not None and memory.space == m.private_space and byte.data.__class__ is int
            if own != 0xFF and not (is_blank and memory and memory.get(byte.data, UNSIGNED_CHAR) is None):
                new = binary("|", new, binary("&", m.load(byte, node), _long(0xFF ^ own)))
            stored = convert(new, UNSIGNED_CHAR)
            stored.wrap, stored.garbage = None, value.garbage
            m.store(byte, stored, node)


class Either(Proxy):
    """`decider ? one : other`. `nodes` are the conditional and its two sides."""

    def __init__(self, decider: Value, one: Ref, other: Ref, nodes: tuple[Node, Node, Node], f: Any) -> None:
        super().__init__(one.type, (one, other))
        self._decider, self._nodes, self._frame = decider, nodes, f

    def _side(self, index: int, ref: Ref) -> Ref:
        start = self.behind[index]
        if ref.data.__class__ is int:
            return start if ref.type is start.type else moved_by(start, ref.data, ref.type, ref.cv)
        offset = binary("+", start.retyped(LONG), ref_at(ref, LONG).retyped(LONG))
        offset.memory = start.memory
        return ref_at(offset, ref.type, ref.cv)

    def load(self, m: Flow, ref: Ref, node: Node) -> Value:
        found: dict[int, Value] = {}

        def side(index: int) -> Any:
            return lambda m, f: found.setdefault(
                index, m.load(self._side(index, ref), self._nodes[index + 1])
            )

        m.fork(self._decider, self._nodes[0], side(0), side(1), self._frame)
        if len(found) < 2:
            return next(iter(found.values()), Value(ref.type, None))
        holds, taint = truth(self._decider), self._decider.taint
        if holds is None:
            return m.either_value(found[0], found[1], self._decider)
        return select(holds, found[0], found[1], taint)

    def store(self, m: Flow, ref: Ref, value: Value, node: Node) -> None:
        def side(index: int) -> Any:
            return lambda m, f: m.store(self._side(index, ref), value, self._nodes[index + 1])

        m.fork(self._decider, self._nodes[0], side(0), side(1), self._frame)
