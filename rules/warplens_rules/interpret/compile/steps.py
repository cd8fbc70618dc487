"""Wraps compiled code so that it tells the machine how far it has come. Only a debugger asks for that."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from warplens_rules.interpret.compile.code import Code, Effect, Locals
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.values.value import NOTHING, Value

T = TypeVar("T")
# Stands among the locals of a function that is compiled for a debugger. No variable can have this name.
STEPPED = "goto"


def is_step(node: ir.Node) -> bool:
    """Whether a debugger can stop before it."""
    if isinstance(node, ir.Declare):
        return any(isinstance(each, ir.Variable) for each in node.declarations)
    return isinstance(node, ir.Statement) and not isinstance(node, ir.Block | ir.Label | ir.Try)


def after_reaching(
    node: ir.Node, names: Locals, code: Callable[[Interpreter, Frame], T]
) -> Callable[[Interpreter, Frame], T]:
    def run(m: Interpreter, f: Frame) -> T:
        m.reach(node, names, f)
        return code(m, f)

    return run


def then_reaching_test(loop: ir.Loop, names: Locals, step: Code | None) -> Code:
    """The end of a round."""

    def run(m: Interpreter, f: Frame) -> Value:
        if step is not None:
            step(m, f)
        m.reach(loop.condition or loop, names, f)
        return NOTHING

    return run


def then_reaching_end(kernel: ir.Function, names: Locals, body: Effect) -> Effect:
    """The kernel's own node stands for its closing brace."""
    statements = kernel.body.block.statements if kernel.body else ()
    names = names | {x.name: x for each in statements for x in getattr(each, "declarations", ())}

    def run(m: Interpreter, f: Frame) -> None:
        body(m, f)
        m.reach(kernel, names, f)

    return run
