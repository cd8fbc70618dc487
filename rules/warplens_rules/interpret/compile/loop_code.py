"""A compiled loop, and what its text says about the variables that it changes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from warplens_rules.interpret.compile.code import Code, Effect, Locals, cost
from warplens_rules.interpret.compile.expressions import condition, effect, full_expression, value
from warplens_rules.model import ir
from warplens_rules.semantics.nesting import Nesting
from warplens_rules.syntax.cached import cached_property

_WRITERS = (ir.Assign, ir.Step, ir.Unary)
# Their results rise and fall as a counter moves on.
_CYCLIC = ("%", "&", "|", "^")


@dataclass
class LoopCode:
    node: ir.Loop
    names: Locals
    setup: Effect | None
    test: Code | None
    step: Code | None
    body: Effect
    weight: int

    @cached_property
    def exits_early(self) -> bool:
        """Whether it may end in a round that its counters do not foretell."""
        if any(isinstance(n, (ir.Break, ir.Return, ir.Goto)) for n in _walk_level(self.node.body)):
            return True
        counters = {counter.name for counter in self.counters}
        parts = [n for part in (self.node.step, self.node.body) if part for n in part.walk()]
        inner = Nesting(self.node.body)
        writes = ((_assigned_name(n), n) for n in parts if isinstance(n, _WRITERS))
        if any(name in self.tested - counters and not inner.local(name, n) for name, n in writes if name):
            return True
        return any(
            isinstance(n, ir.Binary)
            and n.operator in _CYCLIC
            and any(isinstance(x, ir.Name) and x.identifier in counters for x in n.walk())
            for n in (self.node.condition.walk() if self.node.condition else ())
        )

    @cached_property
    def returns_value(self) -> bool:
        return any(isinstance(n, ir.Return) and n.children() for n in _walk_level(self.node.body))

    @cached_property
    def tested(self) -> set[str]:
        return (
            {n.identifier for n in self.node.condition.walk() if isinstance(n, ir.Name)}
            if self.node.condition
            else set()
        )

    @cached_property
    def assigned(self) -> list[tuple[ir.Declaration, tuple[str | None, ...]]]:
        """The outer locals that a round may assign to, each with the way there: fields, or None for `[]`."""
        found: dict[tuple[ir.Declaration, tuple[str | None, ...]], None] = {}
        inside = [n for part in (self.node.body, self.node.step) if part for n in part.walk()]
        inner = Nesting(self.node.body)
        for node in inside:
            for target in _targets(node):
                way: tuple[str | None, ...] = ()
                if isinstance(target, ir.Unary) and target.operator == "*":
                    target, way = target.operand, (None,)
                while isinstance(target, ir.Index) or (isinstance(target, ir.Member) and not target.arrow):
                    way = (target.member.identifier if isinstance(target, ir.Member) else None, *way)
                    target = target.base
                name = target.identifier if isinstance(target, ir.Name) else ""
                if name and name in self.names and not inner.local(name, node):
                    found[self.names[name], way] = None
        return list(found)

    @cached_property
    def calls(self) -> list[ir.Call]:
        return [
            n
            for part in (self.node.body, self.node.step)
            if part
            for n in part.walk()
            if isinstance(n, ir.Call)
        ]

    @cached_property
    def counters(self) -> list[ir.Declaration]:
        return _affine_variables(self.node, self.names)

    @cached_property
    def limits(self) -> list[tuple[str, Code, Code]]:
        """The comparisons that must all hold for the loop to go on; empty unless that is the whole test."""
        found = [*_split(self.node.condition, "&&")] if self.node.condition else []
        if not all(isinstance(n, ir.Binary) and n.operator in ("<", "<=", ">", ">=", "!=") for n in found):
            return []
        if any(isinstance(inner, (ir.Step, ir.Assign)) for n in found for inner in n.walk()):
            return []
        binaries = [n for n in found if isinstance(n, ir.Binary)]
        return [(n.operator, value(n.left, self.names), value(n.right, self.names)) for n in binaries]


def compile_loop(node: ir.Loop, names: Locals, setup: Effect | None, body: Effect) -> LoopCode:
    test = full_expression(condition(node.condition, names), node.condition) if node.condition else None
    step = full_expression(effect(node.step, names), node.step) if node.step else None
    return LoopCode(
        node, names, setup, test, step, body, sum(cost(n) for n in (node.condition, node.step) if n) + 1
    )


def _split(node: ir.Expr, symbol: str) -> Iterator[ir.Expr]:
    if isinstance(node, ir.Binary) and node.operator == symbol:
        yield from _split(node.left, symbol)
        yield from _split(node.right, symbol)
    else:
        yield node


def _walk_level(node: ir.Node, hidden: tuple[type, ...] = ()) -> Iterator[ir.Node]:
    """The statements below `node`, without the breaks and continues that belong to something inside it."""
    if not isinstance(node, hidden):
        yield node
    if isinstance(node, (ir.Loop, ir.RangeLoop)):
        hidden = (ir.Break, ir.Continue)
    elif isinstance(node, ir.Switch):
        hidden = hidden or (ir.Break,)
    for child in node.children():
        if not isinstance(child, ir.Expr):
            yield from _walk_level(child, hidden)


def _assigned_name(node: ir.Node) -> str | None:
    target = node.target if isinstance(node, (ir.Assign, ir.Step)) else None
    if isinstance(node, ir.Unary) and node.operator == "&":
        target = node.operand
    while isinstance(target, ir.Member) and not target.arrow:
        target = target.base
    return target.identifier if isinstance(target, ir.Name) else None


def _targets(node: ir.Node) -> list[ir.Expr]:
    """What it assigns to, or hands to a function by address."""
    if isinstance(node, ir.Call):
        return [x.operand for x in node.arguments if isinstance(x, ir.Unary) and x.operator == "&"]
    return [node.target] if isinstance(node, (ir.Step, ir.Assign)) else []


def _may_change(node: ir.Node, changing: set[str], names: Locals) -> bool:
    """A pointer, a reference or a lambda may lead to a variable that changes."""
    if isinstance(node, ir.Name):
        local = names.get(node.identifier)
        is_alias = isinstance(local, ir.Variable) and isinstance(local.type, ir.ReferenceTo) and local.initial
        return node.identifier in changing or bool(is_alias)
    if isinstance(node, ir.Call):
        return isinstance(node.callee, ir.Name) and node.callee.identifier in names
    return isinstance(node, ir.Unary) and node.operator == "*"


def _increment(node: ir.Expr, name: str) -> tuple[ir.Expr, ...] | None:
    """What `node` adds to the variable: nothing to speak of for `++`, None if it is no addition."""
    match node:
        case ir.Step(target=ir.Name()):
            return ()
        case ir.Assign(operator="+" | "-", target=ir.Name()):
            return (node.value,)
        case ir.Assign(operator="", value=ir.Binary(operator="+" | "-", left=ir.Name() as left) as total):
            return (total.right,) if left.identifier == name else None
    return None


def _affine_variables(loop: ir.Loop, names: Locals) -> list[ir.Declaration]:
    """The locals that every round moves by the same amount."""
    inside = [n for part in (loop.condition, loop.step, loop.body) if part for n in part.walk()]
    writes = [(name, n) for n in inside if isinstance(n, _WRITERS) and (name := _assigned_name(n))]
    changing = {name for name, _ in writes} | {n.name for n in inside if isinstance(n, ir.Variable)}
    if len(writes) > 1:
        inner = Nesting(loop.body)
        writes = [(name, n) for name, n in writes if not inner.local(name, n)]
    always = [*_split(loop.step, ",")] if loop.step else []
    if "continue" not in loop.text or not any(isinstance(n, ir.Continue) for n in _walk_level(loop.body)):
        top = loop.body.statements if isinstance(loop.body, ir.Block) else (loop.body,)
        always += [e for s in top if isinstance(s, ir.Evaluate) for e in _split(s.expression, ",")]
    irregular = set()
    for name, write in writes:
        added = _increment(write, name) if isinstance(write, ir.Expr) and write in always else None
        if added is None or any(_may_change(n, changing, names) for a in added for n in a.walk()):
            irregular.add(name)
    return [names[name] for name in sorted({name for name, _ in writes} - irregular) if name in names]
