"""What a lambda captures, and how a lambda is copied."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplens_rules.interpret.compile.code import Code, Locals, mentioned
from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import CONST, decayed
from warplens_rules.semantics.class_traits import copies_itself, needs_destruction
from warplens_rules.semantics.entities import CALLABLE, Pack
from warplens_rules.values.value import Ref, Value

# A lambda names these variables without capturing them.
_NOT_AUTOMATIC = frozenset({"static", "extern", "__shared__", "constexpr"})


def compile_lambda(node: ir.Lambda, names: Locals, operand: Callable[[ir.Expr, Locals], Code]) -> Code:
    function, listed = node.function, dict(node.listed)
    captures = [(v, operand(v.initial, names)) for v in node.captures if v.initial]
    visible = names | {variable.name: variable for variable, _ in captures}
    own = {each.name for each in (*function.parameters, *node.captures)}
    used = [each for each in mentioned([function], names) if each.name not in own]
    is_mutable = "mutable" in function.specifiers
    cv = 0 if is_mutable else CONST

    def copy(m: Interpreter, local: Any, declaration: ir.Node, f: Frame) -> Any:
        if isinstance(local, Pack):
            return Pack(tuple(copy(m, item, declaration, f) for item in local.items))
        if not isinstance(local, Value):
            return local
        if m.private_space != "host" and needs_destruction(local.type):
            m.unmodelled(node, "a lambda holds an object with a destructor")
        return m.captured(local, declaration, node, f, is_mutable).seen_as(cv | local.cv & CONST)

    def run(m: Interpreter, f: Frame) -> Value:
        # A lambda that the host makes for the device can capture by value only.
        travels = function.runs_on_device and m.private_space == "host"
        frame, copied = Frame(f.scope, f.this), []
        if listed.get("this") and f.this is not None:
            frame.this = copy(m, f.this, node, f)
        for declaration in used:
            local = frame.locals[declaration] = f.locals.get(declaration)
            by_copy = (
                listed.get(declaration.name, node.copies) and not declaration.specifiers & _NOT_AUTOMATIC
            )
            if (by_copy or travels) and isinstance(local, (Ref, Pack)):
                frame.locals[declaration] = copy(m, local, declaration, f)
                copied.append(declaration)
        for variable, initial in captures:
            source = initial(m, f)
            if isinstance(variable.type, ir.ReferenceTo) and isinstance(source, Ref):
                frame.locals[variable] = source
                continue
            source = source if decayed(source.type) is source.type else m.read(source, node)
            frame.locals[variable] = copy(m, source, variable, f)
            copied.append(variable)
        held = ((each, frame.locals[each]) for each in copied)
        state = tuple(each for each, x in held if isinstance(x, Ref) and (is_mutable or _has_state(x)))
        return Value(CALLABLE, Closure(function, visible, frame, state))

    return run


def _has_state(capture: Ref) -> bool:
    if capture.type is not CALLABLE:
        return copies_itself(capture.type) and capture.type.size is not None
    held = capture.memory.get(0, CALLABLE) if capture.memory else None
    return held is not None and isinstance(held.data, Closure) and bool(held.data.state)


def copy_of_lambda(m: Interpreter, value: Value, node: ir.Node, f: Frame) -> Value:
    """The copy has its own copies of what the lambda can change."""
    closure = value.data
    if not isinstance(closure, Closure) or not closure.state:
        return value
    frame, is_mutable = (
        Frame(closure.frame.scope, closure.frame.this),
        "mutable" in closure.function.specifiers,
    )
    frame.locals = dict(closure.frame.locals)
    for declaration in closure.state:
        original = frame.locals[declaration]
        frame.locals[declaration] = m.captured(original, declaration, node, f, is_mutable).seen_as(
            original.cv
        )
    return Value(CALLABLE, closure._replace(frame=frame), value.taint)
