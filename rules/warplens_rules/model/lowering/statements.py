"""Lowers statements."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import (
    LOCAL,
    MAX_DEPTH,
    Lowering,
    Malformed,
    TooDeep,
    child,
    first,
    has,
)
from warplens_rules.model.lowering.expressions import block_in, operand_of, string_literal
from warplens_rules.model.lowering.types import base_type, declarator_of, variable_of
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.syntax.extents import angle_end
from warplens_rules.syntax.text import IDENTIFIER

_POINTER_DECLARATOR = re.compile(
    r"(?:\w++::)*(\w++)(?:<[^;()]*>)?\s*\(\s*[*&]\s*(?:(?:const|__restrict__)\s+)*(\w+)\s*\)\s*[\[(]"
)
_TEMPLATE_NAME = re.compile(r"(?:\w*+::)*(\w++)\s*<(?![<=])")
_DECLARATOR = re.compile(r"[\s*&]*[^\W\d]\w*\s*[=;,(\[{]")
_MAX_BRANCHES = 400


def lower_block(low: Lowering, node: Node) -> ir.Block:
    with low.nested():
        return ir.Block(low.at(node), tuple(_sequence(low, node.named_children)))


def _sequence(low: Lowering, nodes: Iterable[Node]) -> list[ir.Statement]:
    statements: list[ir.Statement] = []
    for node in nodes:
        while node.type == "labeled_statement" and node.named_child_count > 1:
            label = first(node)
            statements.append(
                ir.Label(low.between(low.start(node), low.end(node.children[1])), low.spelling(label))
            )
            node = node.named_children[-1]
        statements.append(_statement(low, node))
    return statements


def _statement(low: Lowering, node: Node) -> ir.Statement:
    try:
        return _LOWERINGS.get(node.type, _declare)(low, node)
    except Malformed:
        low.damaged = True
        return _opaque(low, low.at(node), "a syntax error")
    except TooDeep:
        return _opaque(low, low.at(node), f"code nested past the limit of {MAX_DEPTH} levels")


def _opaque(low: Lowering, at: ir.Place, what: str) -> ir.Statement:
    return ir.Evaluate(at, ir.Unsupported(at, what))


def _body(low: Lowering, node: Node) -> ir.Statement:
    if node.type == "compound_statement":
        end = low.fragment.stand_ins.get(low.start(node))
        return block_in(low, low.start(node), end) if end else _statement(low, node)
    with low.nested():
        statements = _sequence(low, [node])
    return statements[0] if len(statements) == 1 else ir.Block(low.at(node), tuple(statements))


def _declare(low: Lowering, node: Node) -> ir.Statement:
    if node.type == "ERROR":
        raise Malformed
    written = node.child_by_field_name("type")
    if written and written.type == "type_identifier" and written.start_byte == node.start_byte:
        name = low.spelling(written)
        if node.type == "function_definition":
            raise Malformed
        if (
            low.local_kind(name) == "value"
            and not low.code[low.end(written) :][:80].lstrip()[:1].isidentifier()
        ):
            low.read_as_value(written)
    if node.type == "function_definition" and not written:
        return _under_macro(low, node, low.end(child(node, "declarator")), child(node, "body"))
    declarations = tuple(low.declare(node, LOCAL))
    return ir.Declare(low.whole(node), declarations) if declarations else ir.Block(low.whole(node), ())


def _under_macro(low: Lowering, node: Node, end: int, body: Node) -> ir.Statement:
    """`LOOP(i, n) { ... }`, where the macro comes from a header that is not read."""
    head = low.between(low.start(node), end)
    name = "".join(IDENTIFIER.findall(low.code, head.start, end)[:1])
    if not name.isupper():
        raise Malformed
    condition = ir.Unsupported(head, f"the macro {name}, whose definition was not found")
    return ir.Loop(low.at(node), None, condition, None, _body(low, body))


def _evaluate(low: Lowering, node: Node) -> ir.Statement:
    if not node.named_child_count:
        return ir.Block(low.at(node), ())
    inner = first(node)
    if inner.type == "gnu_asm_expression":
        return _asm(low, node, inner)
    at = low.at(node)
    if _declares_pointer(low, at) or _declares_instance(low, at):
        return low.declaration_in(low.whole(node))
    expression = low.expression(inner)
    if isinstance(expression, ir.Name) and not low.spelling(node).endswith(";"):
        # An unknown macro that brings its own semicolon may do anything, as an unknown call may.
        expression = ir.Call(expression.at, expression, ())
    return ir.Evaluate(at, expression)


def _declares_pointer(low: Lowering, at: ir.Place) -> bool:
    """tree-sitter reads `float (*rows)[4] = p;` as an assignment to an element of a call's result."""
    match = _POINTER_DECLARATOR.match(low.code, at.start, at.end)
    if not match:
        return False
    kind = low.kind(match[1])
    return match[1] in BUILT_IN_TYPES or kind == "type" or (kind != "function" and not low.kind(match[2]))


def _declares_instance(low: Lowering, at: ir.Place) -> bool:
    """tree-sitter reads `cg::thread_block_tile<32> tile = f();` as two comparisons."""
    match = _TEMPLATE_NAME.match(low.code, at.start, at.end)
    if not match or low.kind(match[1]) == "value":
        return False
    end = angle_end(low.code[: at.end], match.end())
    declarator = _DECLARATOR.match(low.code, end, at.end)
    return bool(declarator) and not re.search(r"&&|\|\||->|\?", low.code[match.end() : end])


def _asm(low: Lowering, statement: Node, node: Node) -> ir.Statement:
    def operands(field: str) -> tuple[ir.AsmOperand, ...]:
        listed = node.child_by_field_name(field)
        return tuple(
            ir.AsmOperand(
                low.at(item),
                string_literal(low, child(item, "constraint")).value,
                operand_of(low, item, "value"),
            )
            for item in (listed.named_children if listed else ())
        )

    template = string_literal(low, child(node, "assembly_code")).value
    return ir.Asm(low.at(statement), template, operands("output_operands"), operands("input_operands"))


def _condition(low: Lowering, clause: Node) -> tuple[ir.Statement | None, ir.Expr]:
    initialiser, value = clause.child_by_field_name("initializer"), child(clause, "value")
    setup = _statement(low, first(initialiser)) if initialiser else None
    if value.type != "declaration":
        return setup, low.expression(value)
    declared = _declare(low, value)
    if not isinstance(declared, ir.Declare):
        raise Malformed
    variable = declared.declarations[-1]
    if isinstance(setup, ir.Declare):
        declared = ir.Declare(
            low.between(setup.at.start, declared.at.end), setup.declarations + declared.declarations
        )
    return declared, ir.Name(variable.name_at, (ir.NamePart(variable.name),))


def _if(low: Lowering, node: Node) -> ir.Statement:
    if end := low.fragment.stand_ins.get(low.start(node)):
        return _under_macro(low, node, end, child(node, "consequence"))
    with low.nested():
        # A chain of `else if` is walked without recursion.
        branches = []
        otherwise = None
        while True:
            setup, condition = _condition(low, child(node, "condition"))
            branches.append((node, setup, condition, _body(low, child(node, "consequence"))))
            alternative = node.child_by_field_name("alternative")
            if not alternative:
                break
            node = first(alternative)
            if node.type != "if_statement" or low.start(node) in low.fragment.stand_ins:
                otherwise = _body(low, node)
                break
        if len(branches) > _MAX_BRANCHES:
            raise TooDeep
    for node, setup, condition, then in reversed(branches):
        otherwise = ir.If(low.at(node), setup, condition, then, otherwise, has(node, "constexpr"))
    assert otherwise
    return otherwise


def _optional(low: Lowering, node: Node, field: str) -> ir.Expr | None:
    found = node.child_by_field_name(field)
    return low.expression(found) if found else None


def _for(low: Lowering, node: Node) -> ir.Statement:
    with low.nested():
        initialiser = node.child_by_field_name("initializer")
        setup: ir.Statement | None = None
        if initialiser and initialiser.type == "declaration":
            setup = _declare(low, initialiser)
        elif initialiser:
            setup = ir.Evaluate(low.at(initialiser), low.expression(initialiser))
        condition, step = _optional(low, node, "condition"), _optional(low, node, "update")
        return ir.Loop(low.at(node), setup, condition, step, _body(low, child(node, "body")))


def _while(low: Lowering, node: Node) -> ir.Statement:
    with low.nested():
        setup, condition = _condition(low, child(node, "condition"))
        body = _body(low, child(node, "body"))
    if setup is None:
        return ir.Loop(low.at(node), None, condition, None, body)
    # `while (T x = f())` declares `x` afresh in each round.
    guarded = ir.If(low.at(node), setup, condition, body, ir.Break(condition.at))
    return ir.Loop(low.at(node), None, None, None, guarded)


def _do(low: Lowering, node: Node) -> ir.Statement:
    body = _body(low, child(node, "body"))
    return ir.Loop(low.at(node), None, operand_of(low, node, "condition"), None, body, tests_first=False)


def _range_loop(low: Lowering, node: Node) -> ir.Statement:
    with low.nested():
        initialiser = node.child_by_field_name("initializer")
        setup = _statement(low, first(initialiser)) if initialiser else None
        values, declarator = operand_of(low, node, "right"), child(node, "declarator")
        at = low.between(low.start(child(node, "type")), low.end(declarator))
        variable = variable_of(low, at, declarator_of(low, declarator, base_type(low, node)))
        loop = ir.RangeLoop(low.at(node), variable, values, _body(low, child(node, "body")))
    return ir.Block(loop.at, (setup, loop)) if setup else loop


def _switch(low: Lowering, node: Node) -> ir.Statement:
    with low.nested():
        setup, value = _condition(low, child(node, "condition"))
        before = [setup] if setup else []
        cases: list[ir.Case] = []
        for part in child(node, "body").named_children:
            if part.type == "case_statement":
                label = _optional(low, part, "value")
                statements = _sequence(low, part.named_children[1 if label else 0 :])
                cases.append(ir.Case(low.at(part), label, tuple(statements)))
            elif cases:
                last, more = cases.pop(), _sequence(low, [part])
                at = low.between(last.at.start, low.end(part))
                cases.append(ir.Case(at, last.label, (*last.statements, *more)))
            else:
                before += [found for found in _sequence(low, [part]) if isinstance(found, ir.Declare)]
    switch = ir.Switch(low.at(node), value, tuple(cases))
    return ir.Block(switch.at, (*before, switch)) if before else switch


def _stray_case(low: Lowering, node: Node) -> ir.Statement:
    return _opaque(low, low.at(node), "a case label inside a nested block")


def _return(low: Lowering, node: Node) -> ir.Statement:
    return ir.Return(low.at(node), low.expression(first(node)) if node.named_child_count else None)


def _throw(low: Lowering, node: Node) -> ir.Statement:
    thrown = low.expression(first(node)) if node.named_child_count else None
    return ir.Evaluate(
        low.at(node), ir.Throw(low.between(low.start(node), low.end(node.children[-2])), thrown)
    )


def _try(low: Lowering, node: Node) -> ir.Statement:
    clauses = [part for part in node.named_children if part.type == "catch_clause"]
    body = low.block(child(node, "body"))
    return ir.Try(low.at(node), body, tuple(low.block(child(clause, "body")) for clause in clauses))


_LOWERINGS: dict[str, Callable[[Lowering, Node], ir.Statement]] = {
    "compound_statement": lower_block,
    "expression_statement": _evaluate,
    "if_statement": _if,
    "for_statement": _for,
    "while_statement": _while,
    "do_statement": _do,
    "for_range_loop": _range_loop,
    "switch_statement": _switch,
    "case_statement": _stray_case,
    "return_statement": _return,
    "throw_statement": _throw,
    "try_statement": _try,
    "break_statement": lambda low, node: ir.Break(low.at(node)),
    "continue_statement": lambda low, node: ir.Continue(low.at(node)),
    "goto_statement": lambda low, node: ir.Goto(low.at(node), low.spelling(child(node, "label"))),
}
