"""Compiles statements and function bodies to closures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from warplens_rules.interpret.compile.code import Code, Effect, Locals, cost, is_plainly_scalar, kept_on
from warplens_rules.interpret.compile.declarations import compile_binder, compile_declarations
from warplens_rules.interpret.compile.expressions import (
    arguments,
    condition,
    effect,
    full_expression,
    operand,
    value,
)
from warplens_rules.interpret.compile.leaves import entity
from warplens_rules.interpret.compile.loop_code import compile_loop
from warplens_rules.interpret.compile.range_loops import run_range_loop
from warplens_rules.interpret.compile.steps import (
    STEPPED,
    after_reaching,
    is_step,
    then_reaching_end,
    then_reaching_test,
)
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.semantics.entities import BRACES, unqualified
from warplens_rules.values.conversions import truth
from warplens_rules.values.value import NOTHING, Ref, Value, number

# For each field's name and base's type that a constructor lists: code for its arguments and their place.
Initialisers = dict[Any, Callable[[], tuple[list[Value], ir.Node]]]


class FunctionCode(NamedTuple):
    body: Effect
    initialisers: Callable[[Interpreter, Frame], Initialisers]
    # Whether it is one `return`, so that no lanes can diverge in it.
    result: Code | None


def compile_function(function: ir.Function, outer: Locals | None = None) -> FunctionCode:
    return kept_on(function, "_code", lambda: _function(function, outer or {}))


def make_steppable(function: ir.Function, outer: Locals | None = None) -> None:
    """From now on the function calls `reach` before each statement. No other code pays for a debugger."""
    vars(function)["_code"] = kept_on(
        function, "_steppable", lambda: _function(function, (outer or {}) | {STEPPED: function})
    )


def _function(function: ir.Function, outer: Locals) -> FunctionCode:
    assert function.body is not None
    names = outer | {parameter.name: parameter for parameter in function.parameters}
    initialisers, block = _initialisers(function.body.initialisers, names), function.body.block
    match block.statements:
        case (ir.Return(value=ir.Expr() as returned) as only,):
            result = _returned(returned, function, names)
            result = after_reaching(only, names, result) if STEPPED in names else result
            return FunctionCode(result, initialisers, result)
    body = statement(block, names | {_FUNCTION: function})
    if STEPPED in names and function.is_kernel:
        body = then_reaching_end(function, names, body)
    return FunctionCode(body, initialisers, None)


# The name under which the function itself stands among its locals.
_FUNCTION = "return"


def _returned(node: ir.Expr, function: ir.Declaration | None, names: Locals) -> Code:
    result = getattr(function, "result", None)
    is_number = (
        isinstance(node, (ir.Conditional, ir.Assign, ir.Step)) and result and is_plainly_scalar(result)
    )
    return value(node, names, keeps_objects=True) if is_number else operand(node, names)


def _initialisers(calls: Sequence[ir.Call], names: Locals) -> Callable[[Interpreter, Frame], Initialisers]:
    compiled = [
        (call, call.callee.identifier, entity(call.callee, {}), arguments(call.arguments, names))
        for call in calls
        if isinstance(call.callee, ir.Name)
    ]

    def run(m: Interpreter, f: Frame) -> Initialisers:
        found: Initialisers = {}
        for call, name, target, given in compiled:

            def listed(call: ir.Call = call, given: Any = given) -> tuple[list[Value], ir.Node]:
                values = given(m, f)
                return [Value(BRACES, (values, ()))] if call.text.endswith("}") else values, call

            is_field = f.this is not None and name in getattr(f.this.type, "fields", ())
            found[name if is_field else m.type_named(unqualified(target(m, f)), call, f)] = listed
        return found

    return run


def is_always_returned(variable: ir.Node | None, function: ir.Function) -> bool:
    """Whether compilers make the variable in the caller's place: every `return` names it."""

    def find() -> list[ir.Declaration]:
        assert function.body is not None
        top = [x for each in function.body.block.statements for x in getattr(each, "declarations", ())]
        returned, pending = set(), list[ir.Node]([function.body.block])
        for node in pending:
            if isinstance(node, ir.Return):
                returned.add(node.value.text if node.value else "")
            pending += () if isinstance(node, ir.Lambda) else node.children()
        return [each for each in top if {each.name} == returned]

    return variable in kept_on(function, "_returned", find)


def compile_statement_expression(node: ir.StatementExpression, names: Locals) -> Code:
    names, statements = dict(names), node.block.statements
    last = statements[-1] if statements and isinstance(statements[-1], ir.Evaluate) else None
    steps = [statement(inner, names) for inner in statements if inner is not last]
    result = operand(last.expression, names) if isinstance(last, ir.Evaluate) else None

    def run(m: Interpreter, f: Frame) -> Value:
        alive, older = len(f.cleanups), f.older_temporaries
        f.older_temporaries = len(m.temporaries)
        _run_all(steps, m, f)
        found = m.copy_of(result(m, f), node, f) if result and m.mask is not False else NOTHING
        m.destroy_locals(f, alive)
        f.older_temporaries = older
        return found

    return run


def statement(node: ir.Statement, names: Locals) -> Effect:
    """Declarations are added to `names`."""
    if STEPPED in names and is_step(node):
        return after_reaching(node, dict(names), _COMPILERS[type(node)](node, names))
    return _COMPILERS[type(node)](node, names)


def _deferred(node: ir.Statement, names: Locals) -> Effect:
    """Compiles a branch when it is first taken: most error paths never are. `names` must stay as it is."""
    compiled: Effect | None = None

    def run(m: Interpreter, f: Frame) -> None:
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

    def run(m: Interpreter, f: Frame) -> None:
        alive = len(f.cleanups)
        for step in steps:
            step(m, f)
            if m.mask is False:
                break
        if len(f.cleanups) > alive:
            m.destroy_locals(f, alive)

    def run_with_labels(m: Interpreter, f: Frame) -> None:
        alive = len(f.cleanups)
        f.labels = f.labels | {name: Target(m) for name in labels.values()}
        for index, step in enumerate(steps):
            if index in labels:
                m.resume(f.labels.pop(labels[index]))
            elif m.mask is not False:
                step(m, f)
        m.destroy_locals(f, alive)

    return run_with_labels if labels else run


def _scoped(inner: Effect) -> Effect:
    """Destroys what `inner` declares."""

    def run(m: Interpreter, f: Frame) -> None:
        alive = len(f.cleanups)
        inner(m, f)
        if len(f.cleanups) > alive:
            m.destroy_locals(f, alive)

    return run


def _evaluate(node: ir.Evaluate, names: Locals) -> Effect:
    code, weight = effect(node.expression, names), cost(node)

    def run(m: Interpreter, f: Frame) -> None:
        m.ops += weight
        code(m, f)
        if m.temporaries:
            m.end_expression(f)

    return run


def _if(node: ir.If, names: Locals) -> Effect:
    names = dict(names)
    setup = statement(node.setup, names) if node.setup else None
    test, weight = condition(node.condition, names), cost(node.condition)
    then = _deferred(node.then, names)
    otherwise = _deferred(node.otherwise, names) if node.otherwise else None

    def run(m: Interpreter, f: Frame) -> None:
        m.ops += weight
        if setup is not None:
            setup(m, f)
        decider = test(m, f)
        if m.temporaries:
            m.end_expression(f)
        if m.mask is not False:
            m.fork(decider, node, then, otherwise, f)

    return _scoped(run) if setup else run


def _loop(node: ir.Loop, names: Locals) -> Effect:
    if not node.tests_first and isinstance(node.condition, ir.Number) and not node.condition.value:
        return _once(statement(node.body, dict(names)))
    names = dict(names)
    setup = statement(node.setup, names) if node.setup else None
    code = compile_loop(node, names, setup, _deferred(node.body, names))
    if STEPPED in names:
        code.step = then_reaching_test(node, names, code.step)
    return _scoped(lambda m, f: m.loop(f, code))


def _once(body: Effect) -> Effect:
    """`do { ... } while (0)`, which macros are full of."""

    def run(m: Interpreter, f: Frame) -> None:
        m.ops += 2
        m.check_budget()
        outer = f.breaks, f.continues
        end = f.breaks = f.continues = Target(m)
        body(m, f)
        f.breaks, f.continues = outer
        m.resume(end)

    return run


def _range_loop(node: ir.RangeLoop, names: Locals) -> Effect:
    items, names = operand(node.range, names), dict(names)
    bind = compile_binder(node.variable, names)
    body = _deferred(node.body, names)

    def round_(m: Interpreter, f: Frame, item: Value) -> None:
        alive = len(f.cleanups)
        bind(m, f, item)
        m.end_expression(f)
        body(m, f)
        m.destroy_locals(f, alive)

    def run(m: Interpreter, f: Frame) -> None:
        source = items(m, f)
        if source.origin.__class__ is Ref:
            m.outlast_expression(source := m.temporary(source, node), f)
        run_range_loop(m, f, node, source, round_)

    return _scoped(run)


def _switch(node: ir.Switch, names: Locals) -> Effect:
    chooser, names = full_expression(value(node.value, names), node.value), dict(names)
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

    def run(m: Interpreter, f: Frame) -> None:
        chosen, outer = m.switch_value(m.as_number(chooser(m, f), node, f)), f.breaks
        target = f.breaks = Target(m)

        def attempt(m: Interpreter, f: Frame, start: int = 0) -> None:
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

    return _scoped(run)


def _run_all(steps: Sequence[Effect], m: Interpreter, f: Frame) -> None:
    for step in steps:
        step(m, f)
        if m.mask is False:
            return


def _return(node: ir.Return, names: Locals) -> Effect:
    result = _returned(node.value, names.get(_FUNCTION), names) if node.value else None
    weight = cost(node)

    def run(m: Interpreter, f: Frame) -> None:
        m.ops += weight
        returned = None if result is None else m.returned(result(m, f), node, f)
        if m.mask is not False:
            m.leave(f.returns, returned)

    return run


def _goto(node: ir.Goto, names: Locals) -> Effect:
    def run(m: Interpreter, f: Frame) -> None:
        if node.label not in f.labels:
            m.unmodelled(node, "a `goto` that leads backwards")
        m.leave(f.labels.get(node.label, f.returns))

    return run


def _asm(node: ir.Asm, names: Locals) -> Effect:
    outputs = arguments([item.value for item in node.outputs], names)
    inputs = [value(item.value, names) for item in node.inputs]
    weight = cost(node)

    def run(m: Interpreter, f: Frame) -> None:
        m.ops += weight
        f.scope.world.run_assembly(m, node, outputs(m, f), [code(m, f) for code in inputs], f)

    return run


_COMPILERS: dict[type, Callable[[Any, Locals], Effect]] = {
    ir.Block: _block,
    ir.Evaluate: _evaluate,
    ir.Declare: compile_declarations,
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
