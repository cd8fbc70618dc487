"""Runs `for (x : range)`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.interpret.compile.expressions import dereference
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import INT, LONG, UNKNOWN, PointerType, StructType
from warplens_rules.semantics.entities import BRACES, Overloads
from warplens_rules.semantics.lookup import member
from warplens_rules.values.conversions import truth
from warplens_rules.values.value import Ref, Value, number

Body = Callable[[Interpreter, Frame, Value], None]

_MOST_ITEMS = 8
# An iterator can't skip ahead, so it gets more rounds.
_MOST_STEPS = 256
# Stands among the items for the rounds that are left out.
_LEFT_OUT = Value(UNKNOWN, None)


def _counted(m: Interpreter, first: Value, count: Value, node: ir.RangeLoop, f: Frame) -> Iterator[Value]:
    known = number(count)
    complete = known is not None and known <= max(_MOST_ITEMS, m.most_private_indices)
    for index in range(known) if complete else (0,) if known is None else (0, known - 1):
        yield m.element(first, Value(LONG, index, count.taint), node, f)
        if not complete:
            yield _LEFT_OUT


def _goes_on(m: Interpreter, at: Ref, end: Ref, node: ir.RangeLoop, f: Frame) -> Value:
    pair = [each if each.type.takes_operators else m.read(each, node) for each in (at, end)]
    return m.as_condition(m.read(m.operate("!=", pair[0], pair[1], node, f), node), node, f)


def _advance(m: Interpreter, at: Ref, node: ir.RangeLoop, f: Frame) -> Value:
    if not at.type.takes_operators or m.call_operator("++", [at], node, f) is None:
        m.update(at, "+", Value(INT, 1), node, f)
    return at


def _as_loop(at: Ref, end: Ref, node: ir.RangeLoop, body: Body) -> LoopCode:
    """For the mode that runs one round which stands for any."""
    return LoopCode(
        kept_on(node, "_loop", lambda: ir.Loop(node.at, None, None, None, node.body)),
        {},
        None,
        lambda m, f: _goes_on(m, at, end, node, f),
        lambda m, f: _advance(m, at, node, f),
        lambda m, f: body(m, f, dereference(m, at, node, f)),
        1,
    )


def _iterated(
    m: Interpreter, source: Ref, done: Target, node: ir.RangeLoop, f: Frame, body: Body
) -> Iterator[Value]:
    first, last = (m.copy_of(m.call_method(source, x, None, [], node, f), node, f) for x in ("begin", "end"))
    if (
        isinstance(first.type, PointerType)
        and number(count := m.arithmetic("-", last, first, node)) is not None
    ):
        yield from _counted(m, first, count, node, f)
        return
    at, end = (m.temporary(m.taken(each), node) for each in (first, last))
    for _ in range(max(_MOST_STEPS, m.most_private_indices) if m.private_space != "host" else _MOST_ITEMS):
        goes_on = _goes_on(m, at, end, node, f)
        if goes_on.term and goes_on.data is None and m.side == "device":
            m.loop(f, _as_loop(at, end, node, body))
            return
        m.fork(goes_on, node, None, lambda m, f: m.leave(done), f)
        if m.mask is False:
            return
        yield dereference(m, at, node, f)
        if truth(goes_on) is None or m.mask is False:
            break
        _advance(m, at, node, f)
    if m.mask is not False:
        yield _LEFT_OUT


def _items(
    m: Interpreter, source: Value, done: Target, node: ir.RangeLoop, f: Frame, body: Body
) -> Iterator[Value]:
    if source.type is BRACES:
        listed = m.read(source, node).data
        return iter([m.read(x, node) for x in listed[0]] if listed else [Value(UNKNOWN, None), _LEFT_OUT])
    if isinstance(source.type, StructType) and isinstance(member(source.type, "end"), Overloads):
        return _iterated(
            m, source if isinstance(source, Ref) else m.temporary(source, node), done, node, f, body
        )
    return _counted(m, *m.elements(source, node), node, f)


def run_range_loop(
    m: Interpreter,
    f: Frame,
    node: ir.RangeLoop,
    source: Value,
    body: Body,
) -> None:
    outer = (f.breaks, f.continues, m.written)
    done = f.breaks = Target(m)
    m.written, mark, complete = set(), m.loop_mark(), True
    for item in _items(m, source, done, node, f, body):
        if item is _LEFT_OUT:
            complete = False
            m.forget_written(done.born, ())
            continue
        if m.mask is False:
            break
        m.check_budget()
        target = f.continues = Target(m)
        body(m, f, item)
        m.resume(target)
    if not complete:
        if not m.guesses:
            m.unmodelled(node, "the length of the range is not known")
        m.skipped(mark)
    f.breaks, f.continues, written = outer
    m.written |= written
    m.resume(done)
