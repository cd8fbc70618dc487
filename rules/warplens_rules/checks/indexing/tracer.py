"""Follows a kernel's statements once, with each variable as a polynomial."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from warplens_rules.checks.changes import Lookups, is_mutable_reference, kept_while_valid
from warplens_rules.checks.indexing.expression_tracer import ExpressionTracer, Frame
from warplens_rules.checks.indexing.polynomial import (
    ONE,
    ZERO,
    Atom,
    Polynomial,
    applied,
    conjuncts,
    negated,
    number,
    single,
    upper_bound,
)
from warplens_rules.checks.indexing.trace import Buffer, Formula, Trace, Value
from warplens_rules.checks.tree import contains, tree_of
from warplens_rules.model import ir
from warplens_rules.semantics.typer import INDEX_VARIABLES

# Helpers are followed only while that stays cheap enough for a keystroke. Sizes are characters of source.
_LARGEST_HELPER = 1500
_ALL_HELPERS = 8000
_DEEPEST_CALL = 4


@kept_while_valid
def trace_of(kernel: ir.Function, lookups: Lookups) -> Trace:
    """Empty for a kernel that is damaged or jumps."""
    frame = Frame(tree_of(kernel))
    tracer = _Tracer(lookups, frame)
    if kernel.body and not kernel.body.damaged and not frame.tree.all(ir.Goto):
        for parameter in kernel.parameters:
            if isinstance(parameter.type, ir.PointerTo | ir.ArrayOf):
                tracer.bind(parameter, Value(ZERO, buffer=Buffer(parameter.name)))
            else:
                tracer.bind(parameter, Value(single(Atom("parameter", parameter.name))))
        tracer.run(kernel.body.block)
    return tracer.trace


class _Tracer(ExpressionTracer):
    """A path that has left its function or loop has the guard zero."""

    def __init__(self, lookups: Lookups, frame: Frame) -> None:
        super().__init__(lookups, frame)
        self._depth = 0
        self._helper_budget = _ALL_HELPERS

    def run(self, statement: ir.Statement | None) -> None:
        match statement:
            case ir.Block(statements=statements):
                for each in statements:
                    self.run(each)
            case ir.Evaluate(expression=expression):
                self.value(expression)
            case ir.Declare(declarations=declarations):
                for declaration in declarations:
                    if isinstance(declaration, ir.Variable):
                        self._declare(declaration)
            case ir.If():
                self._branch(statement)
            case ir.Loop():
                self._loop(statement)
            case ir.Return(value=value):
                self.frame.results.append(self.value(value) if value else self.unknown())
                self.guards += (ZERO,)
            case ir.Break() | ir.Continue():
                self.guards += (ZERO,)
            case ir.Asm(template=template) if "exit" not in template and "trap" not in template:
                self.skip(statement)
            case ir.Statement():
                self.skip(statement)
                if isinstance(statement, ir.Asm) or self._holds(statement, ir.Return, ir.Continue):
                    self.frame.results.append(self.unknown())
                    self.guards += (self.unknown().polynomial,)

    def _holds(self, outer: ir.Node, *kinds: type[ir.Node]) -> bool:
        return any(contains(outer, each) for kind in kinds for each in self.frame.tree.all(kind))

    def _declare(self, variable: ir.Variable) -> None:
        if "__shared__" in variable.specifiers:
            type_ = variable.type
            while isinstance(type_, ir.ArrayOf) and type_.length:
                self.trace.shared_lengths.append(self.value(type_.length).polynomial)
                type_ = type_.element
            is_array = isinstance(variable.type, ir.ArrayOf)
            self.bind(
                variable, Value(ZERO, buffer=Buffer(variable.name, True)) if is_array else self.unknown()
            )
            return
        given = [self.value(each) for each in variable.arguments or filter(None, [variable.initial])]
        if len(given) == 1 and not variable.bindings and not isinstance(variable.type, ir.ArrayOf):
            self.bind(variable, given[0])
        else:
            for each in given:
                self.lose(each)
            self.bind(variable, self.unknown())

    def _branch(self, branch: ir.If) -> None:
        self.run(branch.setup)
        condition = self.value(branch.condition).polynomial
        outer, before = self.guards, self.frame.variables
        ends = []
        for test, body in ((condition, branch.then), (negated(condition), branch.otherwise)):
            self.guards, self.frame.variables = outer + conjuncts(test), dict(before)
            entered = self.guards
            self.run(body)
            ends.append((self.guards, self.frame.variables, self.guards != entered))
        (then_guards, then, then_narrows), (else_guards, otherwise, else_narrows) = ends
        if ZERO in then_guards:
            return
        if ZERO in else_guards:
            self.guards, self.frame.variables = then_guards, then
            return
        self.frame.variables = {each: self.chosen(condition, then[each], otherwise[each]) for each in before}
        self.guards = outer
        if then_narrows or else_narrows:
            either = (applied("&&", ONE, *each[len(outer) :]) for each in (then_guards, else_guards))
            self.guards += (applied("||", *either),)

    def _loop(self, loop: ir.Loop) -> None:
        self.run(loop.setup)
        counter = Atom("counter", str(next(self.serial)))
        starts = {each: self.frame.variables[each] for each in self._changed_in(loop)}
        for variable, start in starts.items():
            carried = applied("first", start.polynomial, single(counter))
            self.bind(variable, start._replace(polynomial=carried, fields=()))
        steps = {each: even for each in starts if (even := self._even_step(loop, each, counter))}
        for variable, (node, step) in steps.items():
            start = starts[variable]
            self.bind(variable, start._replace(polynomial=start.polynomial + step * single(counter)))
            self.trace.progressions[node] = start.polynomial, step
        outer = self.guards
        condition = self.value(loop.condition).polynomial if loop.condition else ONE
        if loop.tests_first:
            self.guards += conjuncts(condition)
        bounded = {bound[0] for guard in conjuncts(condition) if (bound := upper_bound(guard))}
        for variable, (node, _) in steps.items():
            value = self.frame.variables[variable]
            if value.polynomial in bounded and not self._holds(loop, ir.Break, ir.Return):
                self.bind(variable, self.with_formula(value, Formula(node, value.polynomial, counter)))
        self.run(loop.body)
        if loop.step:
            self.value(loop.step)
        self.guards = outer + ((self.unknown().polynomial,) if self._holds(loop, ir.Return) else ())
        for variable, start in starts.items():
            self.bind(variable, self.unknown()._replace(buffer=start.buffer))

    def _repeated(self, loop: ir.Loop, node: ir.Node) -> bool:
        return contains(loop, node) and not (loop.setup and contains(loop.setup, node))

    def _changes_in(self, loop: ir.Loop, variable: ir.Variable) -> list[ir.Node]:
        changes = self.frame.changes
        calls = [
            call for call, position in changes.calls[variable] if self.lookups.may_change(call, position)
        ]
        return [each for each in (*changes.writes[variable], *calls) if self._repeated(loop, each)]

    def _changed_in(self, loop: ir.Loop) -> list[ir.Variable]:
        changes = self.frame.changes
        changing = (each for each in self.frame.variables if changes.writes[each] or changes.calls[each])
        return [each for each in changing if self._changes_in(loop, each)]

    def _even_step(
        self, loop: ir.Loop, variable: ir.Variable, counter: Atom
    ) -> tuple[ir.Expr, Polynomial] | None:
        """What each round adds to the variable, if that is always the same."""
        change, *others = self._changes_in(loop, variable)
        if others or all(each is not change for each in self._each_round(loop)):
            return None
        match change:
            case ir.Step(by=by):
                return change, number(by)
            case ir.Assign(operator="+", value=node):
                pass
            case ir.Assign(operator="", value=ir.Binary(operator="+", left=left, right=node)):
                if self.frame.changes.variable.get(left) is not variable:
                    return None
            case _:
                return None
        if any(isinstance(each, ir.Assign | ir.Step | ir.Index) for each in node.walk()):
            return None
        step = self.value(node).polynomial
        return None if counter in step.atoms or "unknown" in step.kinds else (node, step)

    def _each_round(self, loop: ir.Loop) -> Iterator[ir.Expr]:
        pending = [loop.step] if loop.step else []
        if not self._holds(loop, ir.Continue):
            statements = loop.body.statements if isinstance(loop.body, ir.Block) else (loop.body,)
            pending += [each.expression for each in statements if isinstance(each, ir.Evaluate)]
        for each in pending:
            if isinstance(each, ir.Binary) and each.operator == ",":
                pending += [each.left, each.right]
            else:
                yield each

    def enter(self, call: ir.Call, arguments: list[Value]) -> Value | None:
        helper = self._worth_following(call, arguments)
        if helper is None or helper.body is None:
            return None
        self._helper_budget -= helper.at.end - helper.at.start
        caller, guards = self.frame, self.guards
        callee = self.frame = Frame(tree_of(helper), template=self._template_values(call, helper))
        for parameter, argument in zip(helper.parameters, arguments, strict=True):
            self.bind(parameter, argument)
        self._depth += 1
        self.run(helper.body.block)
        self._depth -= 1
        self.frame, self.guards = caller, guards
        for parameter, node in zip(helper.parameters, call.arguments, strict=True):
            if is_mutable_reference(parameter.type) and (variable := caller.changes.variable.get(node)):
                self.bind(variable, self.unknown() if callee.results else callee.variables[parameter])
        doubt = self.unknown()
        return reduce(lambda one, other: self.chosen(doubt.polynomial, one, other), callee.results or [doubt])

    def _worth_following(self, call: ir.Call, arguments: list[Value]) -> ir.Function | None:
        candidates = [each for each in self.lookups.functions(call) if each.lower_body]
        if len(candidates) != 1 or self._depth == _DEEPEST_CALL:
            return None
        place = candidates[0].at
        size = place.end - place.start
        if size > min(_LARGEST_HELPER, self._helper_budget):
            return None
        mentions_threads = not INDEX_VARIABLES.isdisjoint(place.chunk.identifiers)
        if size > _LARGEST_HELPER // 4 and not (mentions_threads or any(each.buffer for each in arguments)):
            return None
        helper = self.lookups.helper(call)
        return None if helper is None or tree_of(helper).all(ir.Goto) else helper

    def _template_values(self, call: ir.Call, helper: ir.Function) -> dict[str, Polynomial]:
        """A helper's template parameter must not pass for the kernel's of the same name."""
        given = (call.callee.parts[-1].arguments if isinstance(call.callee, ir.Name) else None) or ()
        values = {}
        for position, parameter in enumerate(helper.template or ()):
            argument = given[position] if position < len(given) else None
            if isinstance(argument, ir.Expr):
                values[parameter.name] = self.value(argument).polynomial
            else:
                values[parameter.name] = single(Atom("parameter", f"{parameter.name}#{next(self.serial)}"))
        return values
