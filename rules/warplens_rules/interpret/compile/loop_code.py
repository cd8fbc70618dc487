"""A compiled loop, and what its text says about the variables that it changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from warplens_rules.interpret.compile.code import Code, Effect, Locals, cost, mentioned, nesting_of
from warplens_rules.interpret.compile.conditions import TypeAlone, type_alone
from warplens_rules.interpret.compile.cycles import Cycle, cycle_of
from warplens_rules.interpret.compile.expressions import condition, effect, full_expression, operand, value
from warplens_rules.model import ir
from warplens_rules.semantics.nesting import contains
from warplens_rules.syntax.cached import cached_property

_WRITERS = (ir.Assign, ir.Step, ir.Unary)
# Their results rise and fall as a counter moves on.
_CYCLIC = ("%", "&", "|", "^")


# From a variable to what is written: fields, or None for `[]` and `*`.
Way = tuple[str | None, ...]


class Changes:
    """What a piece of code may assign to outside itself, and the calls that it makes."""

    def __init__(self, body: ir.Node, names: Locals, head: Sequence[ir.Node] = ()) -> None:
        self.names, self._inner = names, nesting_of(body)
        inside = [n for part in (body, *head) for n in part.walk()]
        self.calls = [(n, [*map(self.root, (n.callee, *n.arguments))]) for n in inside if type(n) is ir.Call]
        roots = [(n, self.root(x, way)) for n in inside for x, way in _targets(n)]
        self.assigned = [*dict.fromkeys(root for _, root in roots)]
        # Those that an assignment to the plain name does not account for.
        self.hidden = {root for n, root in roots if getattr(n, "target", n).text != root[0]}

    def root(self, node: ir.Node, way: Way = ()) -> tuple[str, Way]:
        """The outer name that `node` is reached from, also by way of an inner alias. It is empty if none."""
        match node:
            case ir.Index(base=base) | ir.Unary(operator="*", operand=base):
                return self.root(base, (None, *way))
            case ir.Member(base=base):
                return self.root(base, (*[None] * node.arrow, node.member.identifier, *way))
            case ir.Unary(operator="&") if way:
                return self.root(node.operand, way[1:])
            case ir.Binary(operator="+" | "-", left=base) | ir.Cast(operand=base) if way:
                return self.root(base, way)
            case ir.Name(identifier=name):
                local = self._inner.local(name, node)
                if local is None:
                    return name, way
                if isinstance(loop := self._inner.parent.get(local), ir.RangeLoop):
                    is_alias = isinstance(loop.variable.type, ir.ReferenceTo)
                    return self.root(loop.range, (None, *way)) if is_alias else ("", ())
                if isinstance(local, ir.Variable) and local.initial and not contains(local, node):
                    is_pointer = isinstance(local.type, (ir.PointerTo, ir.NamedType)) and way[:1] == (None,)
                    if isinstance(local.type, ir.ReferenceTo) or is_pointer:
                        return self.root(local.initial, way)
        return "", ()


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
        inner = nesting_of(self.node.body)
        writes = ((_assigned_name(n), n) for n in parts if isinstance(n, _WRITERS))
        if any(name in self.tested - counters and not inner.local(name, n) for name, n in writes if name):
            return True
        return any(
            (isinstance(n, ir.Conditional) or (isinstance(n, ir.Binary) and n.operator in _CYCLIC))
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
    def changes(self) -> Changes:
        test, step = self.node.condition, self.node.step
        in_test = (n for n in (test.walk() if test else ()) if isinstance(n, (ir.Assign, ir.Step)))
        return Changes(self.node.body, self.names, [*in_test, *filter(None, [step])])

    @property
    def assigned(self) -> list[tuple[ir.Declaration, Way]]:
        return [(self.names[name], way) for name, way in self.changes.assigned if name in self.names]

    @cached_property
    def counters(self) -> dict[ir.Declaration, list[ir.Expr]]:
        """Each with what is added to it."""
        return _affine_variables(self.node, self.names)

    @cached_property
    def cycle(self) -> Cycle:
        """Counters never come back to a value, so they are no members."""
        assigned = {name for name, _ in self.changes.assigned}
        counters = {counter.name for counter in self.counters}
        plain = {name for name, way in self.changes.assigned if not way} - counters
        return cycle_of(self.node, self.names, plain, assigned) if plain else Cycle([], [])

    @cached_property
    def steps(self) -> list[tuple[ir.Declaration, list[ir.Declaration], TypeAlone]]:
        """For each amount but a whole number: its counter, the locals that it names, and its type."""
        return [
            (counter, mentioned([amount], self.names), type_alone(amount, operand(amount, self.names)))
            for counter, amounts in self.counters.items()
            for amount in amounts
            if not (isinstance(amount, ir.Number) and isinstance(amount.value, int))
        ]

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


def _targets(node: ir.Node) -> list[tuple[ir.Expr, Way]]:
    """What it assigns to, or hands to a function by address."""
    if isinstance(node, ir.Call):
        name = node.callee.identifier if isinstance(node.callee, ir.Name) else ""
        if name == "swap":
            return [(x, ()) for x in node.arguments]
        if name in ("memset", "memcpy"):
            return [(x, (None,)) for x in node.arguments[:1]]
        return [(x, (None,)) for x in node.arguments if isinstance(x, ir.Unary) and x.operator == "&"]
    return [(x, ()) for x in _choices(node.target)] if isinstance(node, (ir.Step, ir.Assign)) else []


def _choices(node: ir.Expr) -> list[ir.Expr]:
    return [*_choices(node.then), *_choices(node.otherwise)] if isinstance(node, ir.Conditional) else [node]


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


def _affine_variables(loop: ir.Loop, names: Locals) -> dict[ir.Declaration, list[ir.Expr]]:
    """The locals that every round moves by the same amount."""
    inside = [n for part in (loop.condition, loop.step, loop.body) if part for n in part.walk()]
    writes = [(name, n) for n in inside if isinstance(n, _WRITERS) and (name := _assigned_name(n))]
    changing = {name for name, _ in writes} | {n.name for n in inside if isinstance(n, ir.Variable)}
    if len(writes) > 1:
        inner = nesting_of(loop.body)
        writes = [(name, n) for name, n in writes if not inner.local(name, n)]
    always = [*_split(loop.step, ",")] if loop.step else []
    if "continue" not in loop.text or not any(isinstance(n, ir.Continue) for n in _walk_level(loop.body)):
        top = loop.body.statements if isinstance(loop.body, ir.Block) else (loop.body,)
        always += [e for s in top if isinstance(s, ir.Evaluate) for e in _split(s.expression, ",")]
    irregular, amounts = set(), dict[str, list[ir.Expr]]()
    for name, write in writes:
        added = _increment(write, name) if isinstance(write, ir.Expr) and write in always else None
        if added is None or any(_may_change(n, changing, names) for a in added for n in a.walk()):
            irregular.add(name)
        amounts.setdefault(name, []).extend(added or ())
    return {names[name]: amounts[name] for name in sorted(amounts.keys() - irregular) if name in names}
