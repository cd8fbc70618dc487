"""Compiles statements and function bodies to closures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from warplens_rules.evaluate._code import (
    Code,
    Effect,
    Locals,
    compile_scope,
    compile_type,
    cost,
    is_const,
    kept_on,
    mentioned,
)
from warplens_rules.evaluate._conversions import truth
from warplens_rules.evaluate._entities import Frame
from warplens_rules.evaluate._expressions import Arguments, arguments, condition, operand, value
from warplens_rules.evaluate._flow import Target
from warplens_rules.evaluate._layout import parts
from warplens_rules.evaluate._loop_code import compile_loop
from warplens_rules.evaluate._loops import run_loop, run_range_loop
from warplens_rules.evaluate._resolve import settle
from warplens_rules.evaluate._values import Ref, Value, number
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import UNKNOWN, FloatType, IntType, PointerType

if TYPE_CHECKING:
    from warplens_rules.evaluate._machine import Machine

_SCALARS = (IntType, FloatType, PointerType)


class FunctionCode(NamedTuple):
    body: Effect
    initialisers: dict[str, tuple[ir.Call, Arguments]]
    # Whether it is one `return`, so that no lanes can diverge in it.
    result: Code | None


def compile_function(function: ir.Function, outer: Locals | None = None) -> FunctionCode:
    def make() -> FunctionCode:
        assert function.body is not None
        names = (outer or {}) | {parameter.name: parameter for parameter in function.parameters}
        initialisers = {
            call.callee.identifier: (call, arguments(call.arguments, names))
            for call in function.body.initialisers
            if isinstance(call.callee, ir.Name)
        }
        match function.body.block.statements:
            case (ir.Return(value=ir.Expr() as returned),):
                result = operand(returned, names)
                return FunctionCode(result, initialisers, result)
        return FunctionCode(statement(function.body.block, names), initialisers, None)

    return kept_on(function, "_code", make)


def statement(node: ir.Statement, names: Locals) -> Effect:
    """Declarations are added to `names`."""
    return _COMPILERS[type(node)](node, names)


def _deferred(node: ir.Statement, names: Locals) -> Effect:
    """Compiles a branch when it is first taken: most error paths never are. `names` must stay as it is."""
    compiled: Effect | None = None

    def run(m: Machine, f: Frame) -> None:
        nonlocal compiled, names
        if compiled is None:
            compiled, names = statement(node, dict(names)), {}
        compiled(m, f)

    return run


def _block(node: ir.Block, names: Locals) -> Effect:
    names = dict(names)
    steps = [statement(inner, names) for inner in node.statements]
    labels = {i: inner.name for i, inner in enumerate(node.statements) if isinstance(inner, ir.Label)}
    if len(steps) == 1 and not isinstance(node.statements[0], ir.Declare):
        return steps[0]

    def run(m: Machine, f: Frame) -> None:
        alive = len(f.cleanups)
        for step in steps:
            step(m, f)
            if m.mask is False:
                break
            if f.temporaries:
                m.destroy_temporaries(f)
        if len(f.cleanups) > alive:
            m.destroy_locals(f, alive)

    def run_with_labels(m: Machine, f: Frame) -> None:
        alive = len(f.cleanups)
        f.labels = f.labels | {name: Target(m) for name in labels.values()}
        for index, step in enumerate(steps):
            if index in labels:
                m.resume(f.labels.pop(labels[index]))
            elif m.mask is not False:
                step(m, f)
        m.destroy_locals(f, alive)

    return run_with_labels if labels else run


def _evaluate(node: ir.Evaluate, names: Locals) -> Effect:
    code, weight = operand(node.expression, names), cost(node)

    def run(m: Machine, f: Frame) -> None:
        m.ops += weight
        code(m, f)

    return run


def _declare(node: ir.Declare, names: Locals) -> Effect:
    steps = [
        _variable(item, names) if isinstance(item, ir.Variable) else _local_type(item, names)
        for item in node.declarations
        if not isinstance(item, ir.Function)
    ]
    if len(steps) == 1:
        return steps[0]

    def run(m: Machine, f: Frame) -> None:
        for step in steps:
            step(m, f)

    return run


def _local_type(node: ir.Declaration, names: Locals) -> Effect:
    scope_of = compile_scope(mentioned([node], names))
    declared = [node, *getattr(node, "enumerators", ())]
    names.update({item.name: item for item in declared})

    def run(m: Machine, f: Frame) -> None:
        scope = scope_of(m, f)
        for item in declared:
            f.locals[item] = settle((item, scope))

    return run


def _variable(node: ir.Variable, names: Locals) -> Effect:
    type_of, weight, const = compile_type(node.type, names), cost(node), is_const(node.type)
    names[node.name] = node
    initial = operand(node.initial, names) if node.initial else None
    given = None if node.arguments is None else arguments(node.arguments, names)
    if node.specifiers & {"__shared__", "static", "extern"} and not (
        node.initial and (const or "constexpr" in node.specifiers)
    ):

        def declare_static(m: Machine, f: Frame) -> None:
            f.locals[node] = m.static_local(node, type_of(m, f), initial, f)

        return declare_static
    if isinstance(node.type, ir.ReferenceTo) or node.bindings:
        return _reference(node, names, initial or (lambda m, f: Value(UNKNOWN, None)))
    is_auto = "auto" in node.type.text and any(
        isinstance(n, ir.NamedType) and n.parts[0].identifier == "auto" for n in node.type.walk()
    )

    def declare(m: Machine, f: Frame) -> None:
        m.ops += weight
        type_ = type_of(m, f)
        if is_auto and initial is not None:
            source = initial(m, f)
            first = m.copy_of(source, node.initial or node, f)
            ref = f.locals[node] = m.allocate(node.name, first.type, node)
            m.adopt(ref, first, f, owns=source is first)
        elif initial is not None and type_.__class__ in _SCALARS:
            ref = f.locals[node] = m.allocate(node.name, type_, node)
            first = initial(m, f)
            if first.__class__ is Ref:
                first = m.read(first, node.initial or node)
            ref.slots[0] = first if first.type is type_ else m.coerce(first, type_, node, f)  # type: ignore[index]
            ref.memory.grain = type_.size  # type: ignore[union-attr]
        else:
            ref = m.declare_object(node, type_, initial, given, f)
        ref.const = const

    return declare


def _reference(node: ir.Variable, names: Locals, initial: Code) -> Effect:
    bindings = [ir.Variable(node.at, name, node.name_at, node.type) for name in node.bindings]
    names.update({binding.name: binding for binding in bindings})

    def run(m: Machine, f: Frame) -> None:
        source = initial(m, f)
        ref = f.locals[node] = source if isinstance(source, Ref) else m.temporary(source, node)
        pieces = list(parts(ref.type)) if bindings else []
        for index, binding in enumerate(bindings):
            known = index < len(pieces)
            f.locals[binding] = m.part(ref, *pieces[index]) if known else m.temporary(Value(UNKNOWN, None))

    return run


def _if(node: ir.If, names: Locals) -> Effect:
    names = dict(names)
    setup = statement(node.setup, names) if node.setup else None
    test, weight = condition(node.condition, names), cost(node.condition)
    then = _deferred(node.then, names)
    otherwise = _deferred(node.otherwise, names) if node.otherwise else None

    def run(m: Machine, f: Frame) -> None:
        m.ops += weight
        if setup is not None:
            setup(m, f)
        decider = test(m, f)
        if m.mask is not False:
            m.fork(decider, node, then, otherwise, f)

    return run


def _loop(node: ir.Loop, names: Locals) -> Effect:
    if not node.tests_first and isinstance(node.condition, ir.Number) and not node.condition.value:
        return _once(statement(node.body, dict(names)))
    names = dict(names)
    setup = statement(node.setup, names) if node.setup else None
    code = compile_loop(node, names, setup, _deferred(node.body, names))
    return lambda m, f: run_loop(m, f, code)


def _once(body: Effect) -> Effect:
    """`do { ... } while (0)`, which macros are full of."""

    def run(m: Machine, f: Frame) -> None:
        m.ops += 2
        m.check_budget()
        outer = f.breaks, f.continues
        end = f.breaks = f.continues = Target(m)
        body(m, f)
        f.breaks, f.continues = outer
        m.resume(end)

    return run


def _range_loop(node: ir.RangeLoop, names: Locals) -> Effect:
    items = operand(node.range, names)
    body = _deferred(node.body, names | {node.variable.name: node.variable})
    return lambda m, f: run_range_loop(m, f, node, items(m, f), body)


def _switch(node: ir.Switch, names: Locals) -> Effect:
    chooser, names = value(node.value, names), dict(names)
    labels = [(i, case, value(case.label, names)) for i, case in enumerate(node.cases) if case.label]
    default = next((i for i, case in enumerate(node.cases) if case.label is None), len(node.cases))
    bodies = [
        [
            statement(s, names) if isinstance(s, ir.Declare) else _deferred(s, {**names})
            for s in case.statements
        ]
        for case in node.cases
    ]

    def from_case(first: int) -> Effect:
        return lambda m, f: _run_all([step for body in bodies[first:] for step in body], m, f)

    def run(m: Machine, f: Frame) -> None:
        chosen, outer = m.switch_value(chooser(m, f)), f.breaks
        target = f.breaks = Target(m)

        def attempt(m: Machine, f: Frame, start: int = 0) -> None:
            for position in range(start, len(labels)):
                index, case, label = labels[position]
                matches = m.as_condition(m.compare("==", chosen, label(m, f), case), case, f)
                if truth(matches) is not False:
                    m.fork(matches, node, from_case(index), lambda m, f, p=position: attempt(m, f, p + 1), f)  # type: ignore[misc]
                    return
            m.decided_by(chosen, node)
            from_case(default)(m, f)

        if number(chosen) is not None:
            m.offer_labels(chosen, [label(m, f) for _, _, label in labels])
        attempt(m, f)
        f.breaks = outer
        m.resume(target)

    return run


def _run_all(steps: Sequence[Effect], m: Machine, f: Frame) -> None:
    for step in steps:
        step(m, f)
        if m.mask is False:
            return


def _return(node: ir.Return, names: Locals) -> Effect:
    result, weight = operand(node.value, names) if node.value else None, cost(node)

    def run(m: Machine, f: Frame) -> None:
        m.ops += weight
        returned = None if result is None else m.returned(result(m, f), node, f)
        if m.mask is not False:
            m.leave(f.returns, returned)

    return run


def _goto(node: ir.Goto, names: Locals) -> Effect:
    def run(m: Machine, f: Frame) -> None:
        if node.label not in f.labels:
            m.unmodelled(node, "a `goto` that leads backwards")
        m.leave(f.labels.get(node.label, f.returns))

    return run


def _asm(node: ir.Asm, names: Locals) -> Effect:
    outputs = arguments([item.value for item in node.outputs], names)
    inputs = [value(item.value, names) for item in node.inputs]
    weight = cost(node)

    def run(m: Machine, f: Frame) -> None:
        m.ops += weight
        m.assembly(node, outputs(m, f), [code(m, f) for code in inputs])

    return run


_COMPILERS: dict[type, Callable[[Any, Locals], Effect]] = {
    ir.Block: _block,
    ir.Evaluate: _evaluate,
    ir.Declare: _declare,
    ir.If: _if,
    ir.Loop: _loop,
    ir.RangeLoop: _range_loop,
    ir.Switch: _switch,
    ir.Return: _return,
    ir.Break: lambda node, names: lambda m, f: m.leave(f.breaks or f.returns),
    ir.Continue: lambda node, names: lambda m, f: m.leave(f.continues or f.returns),
    ir.Goto: _goto,
    ir.Label: lambda node, names: lambda m, f: None,
    ir.Try: lambda node, names: statement(node.body, names),
    ir.Asm: _asm,
}
