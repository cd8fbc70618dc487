"""What one thread sees in a paused run, as names and text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from warplens_rules.judge.wording import counted, triple
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    DOUBLE,
    HALF,
    LONG,
    UNSIGNED_CHAR,
    VOID,
    ArrayType,
    FloatType,
    IntType,
    PointerType,
    StructType,
    Type,
    array_of,
    extent,
    with_qualifiers,
)
from warplens_rules.modes.stepping.execution import Execution
from warplens_rules.modes.stepping.inspector import OUTSIDE, CannotShow, Inspector, declared_in, size_of
from warplens_rules.modes.stepping.positions import Position
from warplens_rules.modes.stepping.searches import Cell
from warplens_rules.semantics.entities import CALLABLE, Pack, spelling
from warplens_rules.semantics.lookup import lookup
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.threads import WARP, Thread
from warplens_rules.values.value import NULL_OFFSET, Mask, Ref, Value, at_lane, both, ref_at

# How many numbers the one line of an array or a struct shows.
_PREVIEWED = 8
_ABSENT = "<not declared in this thread>"


@dataclass(frozen=True)
class Item:
    """It has `count` children, which `child` makes by index. `expression` gives it again."""

    name: str
    text: str
    type: str = ""
    expression: str | None = None
    count: int = 0
    child: Callable[[int], Item] | None = None
    is_array: bool = False


def group(name: str, items: Sequence[Item], text: str = "") -> Item:
    return Item(name, text, count=len(items), child=items.__getitem__)


class View:
    def __init__(self, run: Execution, thread: Thread, position: Position) -> None:
        self._run, self._thread, self._position, self._node = run, thread, position, position.node
        self._lane = lane = run.lane_of(thread) or 0
        self._warp = run.threads.warp_of == run.threads.warp_of[lane]

    @property
    def function(self) -> str:
        function, scope = self._position.frame.function, self._position.frame.scope
        name = function.qualified_name if function else ""
        if name == "operator()":
            return "a lambda"
        given = spelling(Pack(tuple(lookup(scope, x.name) for x in (function and function.template) or ())))
        return f"{name}<{given}>" if given else name

    def has(self, name: str) -> bool:
        return name in self._position.names

    # Scopes

    def locals(self) -> list[Item]:
        return [self._item(self._inspector(declared_in(x)), name, x, name) for name, x in self._variables()]

    def warp(self) -> list[Item]:
        own = ((name, x) for name, x in self._variables() if x.memory is None or x.memory.space != "shared")
        return [self._across(self._inspector(declared_in(x)), name, x) for name, x in own]

    def shared(self) -> list[Item]:
        return [self._whole(memory) for memory in self._run.machine.lanes.run.shared]

    def buffers(self) -> list[Item]:
        device = self._run.device
        given = [x for x in device.bytes if isinstance(x, Buffer) and not x.symbol]
        return [self._whole(memory) for memory in (*given, *device.variables.values())]

    def built_ins(self) -> list[Item]:
        threads, rank = self._run.threads, int(self._run.threads.rank[self._lane])
        shapes = (*self._thread, threads.block, threads.grid)
        names = ("threadIdx", "blockIdx", "blockDim", "gridDim")
        items = [Item(name, triple(shape), "dim3", name) for name, shape in zip(names, shapes, strict=True)]
        return [*items, Item("warp", str(rank // WARP), "int"), Item("lane", str(rank % WARP), "int")]

    def _variables(self) -> list[tuple[str, Value]]:
        frame = self._position.frame
        found: list[tuple[str, Value]] = [("this", frame.this.address())] if frame.this else []
        for name, declaration in self._position.names.items():
            local = frame.locals.get(declaration) if isinstance(declaration, ir.Variable) and name else None
            if isinstance(local, Pack):
                found += [(f"{name}...[{at}]", x) for at, x in enumerate(local.items) if isinstance(x, Value)]
            elif isinstance(local, Value):
                found.append((name, local))
        return found

    def _whole(self, memory: Memory) -> Item:
        type_ = memory.type
        if memory.node is None and isinstance(memory, Buffer):
            element = UNSIGNED_CHAR if type_ is VOID else type_
            type_ = array_of(element, (memory.size or 0) // extent(element))
        m, named = self._inspector(), self._position.frame.locals.get(self._position.names.get(memory.name))  # type: ignore[arg-type]
        is_named = isinstance(named, Ref) and memory in (named.memory, m.read(named, self._node).memory)
        expression = memory.name if is_named or getattr(memory, "symbol", None) else None
        return self._item(m, memory.name, ref_at(memory.whole(), type_), expression)

    # Expressions

    def evaluate(self, expression: ir.Expr, text: str) -> Item:
        m = self._inspector()
        value = m.evaluate(expression, self._position)
        is_simple = isinstance(expression, ir.Name | ir.Index | ir.Member | ir.Call)
        return self._item(m, text, value, text if is_simple else f"({text})", has_lanes=True)

    def across_warp(self, expression: ir.Expr, text: str) -> Item:
        m = self._inspector()
        return self._across(m, text, m.evaluate(expression, self._position))

    def cell(self, expression: ir.Expr, text: str) -> Cell:
        m = self._inspector()
        ref = m.evaluate(expression, self._position)
        if not isinstance(ref, Ref) or ref.memory is None or ref.data is None or ref.memory.space == "proxy":
            raise CannotShow(f"`{text}` is no variable or element. Name one, such as `y[3]`.")
        offset = at_lane(ref.data, self._lane)
        if not 0 <= offset < size_of(ref.memory):
            raise CannotShow(f"`{text}` is outside `{ref.memory.name}`.")
        return Cell(ref.memory, offset, extent(ref.type), self._thread)

    # Items

    def _inspector(self, lanes: Mask = True) -> Inspector:
        return Inspector(self._run, both(self._warp, lanes))

    def _item(
        self, m: Inspector, name: str, value: Value, expression: str | None, has_lanes: bool = False
    ) -> Item:
        type_ = value.type
        spelled = with_qualifiers(type_, value.cv if isinstance(value, Ref) else 0)
        if not at_lane(m.mask, self._lane):
            return Item(name, _ABSENT, "" if type_.size is None else spelled)
        described = (name, self._text(m, value, self._lane), spelled, expression)
        if isinstance(type_, StructType):
            fields = [each for each in type_.fields.items() if each[0]]

            def field(index: int) -> Item:
                key, each = fields[index]
                inner = expression and f"{expression}.{each.name}"
                return self._item(m, key, m.field_of(value, each, self._node), inner, has_lanes)

            return Item(*described, len(fields), field)
        if isinstance(type_, ArrayType | PointerType):
            count, element = self._elements(m, value, self._lane)

            def child(index: int) -> Item:
                return self._item(m, f"[{index}]", element(index), expression and f"{expression}[{index}]")

            return Item(*described, count, child, is_array=True)
        is_private = value.memory is not None and value.memory.space == "local"
        if (has_lanes or is_private) and isinstance(type_, IntType | FloatType):
            across = self._across(m, name, value)
            return Item(*described, across.count, across.child)
        return Item(*described)

    def _across(self, m: Inspector, name: str, value: Value) -> Item:
        lanes, spelled = np.flatnonzero(self._warp).tolist(), value.type.spelling

        def text(lane: int) -> str:
            return self._text(m, value, lane) if at_lane(m.mask, lane) else _ABSENT

        def child(index: int) -> Item:
            return Item(f"lane {index}", text(lanes[index]), spelled)

        if value.type.is_aggregate:
            return Item(name, "{...}", spelled, None, len(lanes), child)
        texts = [text(lane).replace(_ABSENT, "-") for lane in lanes]
        line = f"{texts[0]} in all lanes" if len(set(texts)) == 1 else ", ".join(texts)
        return Item(name, line, spelled, None, len(lanes), child)

    def _elements(self, m: Inspector, value: Value, lane: int) -> tuple[int, Callable[[int], Ref]]:
        """Of an array, or from where a pointer points to the end of the allocation."""
        type_: Any = value.type
        start: Value
        if isinstance(type_, ArrayType):
            start, target = value if isinstance(value, Ref) else m.temporary(value), type_.element
        else:
            start, target = m.read(value, self._node), type_.target
        memory, offset = start.memory, at_lane(start.data, lane)
        count = 0
        if memory is not None and offset is not None and offset >= 0 and target is not VOID:
            count = max((size_of(memory) - offset) // extent(target), 0)
        first = ref_at(start, target).address()

        def element(index: int) -> Ref:
            return m.element(first, Value(LONG, index), self._node, self._position.frame)

        return min(count, getattr(type_, "length", None) or count), element

    def _text(self, m: Inspector, value: Value, lane: int, room: int = _PREVIEWED) -> str:
        type_ = value.type
        if type_.is_aggregate and not room:
            return "{...}"
        if isinstance(type_, ArrayType):
            count, element = self._elements(m, value, lane)
            shown = min(count, 2 if type_.element.is_aggregate else room)
            texts = [self._text(m, element(index), lane, room // 2) for index in range(shown)]
            return "{" + ", ".join(texts + ["..."] * (shown < count)) + "}"
        if isinstance(type_, StructType):
            fields = [each for each in type_.fields.values() if each.name]
            texts = [
                f"{each.name} = {self._text(m, m.field_of(value, each, self._node), lane, room // 2)}"
                for each in fields[:room]
            ]
            return "{" + ", ".join(texts + ["..."] * (room < len(fields))) + "}"
        loaded = m.read(value, self._node)
        if loaded.garbage and at_lane(loaded.garbage.lanes, lane):
            return "<out of bounds>" if loaded.garbage.fact == OUTSIDE else "<unset>"
        if isinstance(value, Ref) and self._is_unwritten(m, value, lane):
            return "<unwritten>"
        if type_ is CALLABLE:
            return "<function>"
        if isinstance(type_, PointerType) and loaded.data is not None:
            return _pointer(loaded.memory, at_lane(loaded.data, lane), type_.target)
        return _number(type_, at_lane(loaded.data, lane))

    def _is_unwritten(self, m: Inspector, ref: Ref, lane: int) -> bool:
        memory, run = ref.memory, self._run
        if memory is None or ref.data is None:
            return False
        if memory.space == "shared":
            lanes, earlier = run.machine.lanes.judge.freshness.unwritten(ref, run.threads.lanes == lane)
            return lanes is not False and earlier is None
        if memory not in run.recording.blank:
            return False
        place = slice(start := at_lane(ref.data, lane), start + extent(ref.type))
        return bool(np.array_equal(run.device.bytes[memory][place], run.recording.contents[memory][place]))


def _pointer(memory: Memory | None, offset: int, target: Type) -> str:
    if memory is None or offset < NULL_OFFSET // 2:
        return "nullptr" if memory or not offset else hex(offset % (1 << 64))
    name, step = memory.name or "a buffer", extent(target)
    if memory.size == step and memory.type is target and memory.node and not offset:
        return f"&{name}"
    if offset % step or target is VOID:
        return f"byte {offset} of {name}"
    return f"&{name}[{offset // step}] of {counted((memory.size or 0) // step, 'element')}"


def _number(type_: Type, number: Any) -> str:
    if not isinstance(number, int | float):
        return "<unknown>"
    if type_ is BOOL:
        return "true" if number else "false"
    if isinstance(type_, IntType):
        return str(int(number) if type_.signed else int(number) % (1 << type_.bits))
    with np.errstate(all="ignore"):
        # The shortest digits that give this very number back.
        return str(
            float(number) if type_ is DOUBLE else (np.float16 if type_ is HALF else np.float32)(number)
        )
