"""Lowers statements."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import MAX_DEPTH, Malformed, TooDeep, child, first, has
from warplens_rules.model.lowering.expressions import ExpressionLowering
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.syntax.extents import angle_end
from warplens_rules.syntax.text import IDENTIFIER

_POINTER_DECLARATOR = re.compile(
    r"(?:\w++::)*(\w++)(?:<[^;()]*>)?\s*\(\s*[*&]\s*(?:(?:const|__restrict__)\s+)*(\w+)\s*\)\s*[\[(]"
)
_TEMPLATE_NAME = re.compile(r"(?:\w*+::)*(\w++)\s*<(?![<=])")
_DECLARATOR = re.compile(r"[\s*&]*[^\W\d]\w*\s*[=;,(\[{]")
_MAX_BRANCHES = 400


class StatementLowering(ExpressionLowering):
    def block(self, node: Node) -> ir.Block:
        with self.nested():
            return ir.Block(self.at(node), tuple(self._sequence(node.named_children)))

    def _sequence(self, nodes: Iterable[Node]) -> list[ir.Statement]:
        statements: list[ir.Statement] = []
        for node in nodes:
            while node.type == "labeled_statement" and node.named_child_count > 1:
                label = first(node)
                statements.append(
                    ir.Label(self.between(self.start(node), self.end(node.children[1])), self.spelling(label))
                )
                node = node.named_children[-1]
            statements.append(self.statement(node))
        return statements

    def statement(self, node: Node) -> ir.Statement:
        try:
            return _LOWERINGS.get(node.type, StatementLowering._declare)(self, node)
        except Malformed:
            self.damaged = True
            return self._opaque(self.at(node), "a syntax error")
        except TooDeep:
            return self._opaque(self.at(node), f"code nested past the limit of {MAX_DEPTH} levels")

    def _opaque(self, at: ir.Place, what: str) -> ir.Statement:
        return ir.Evaluate(at, ir.Unsupported(at, what))

    def _body(self, node: Node) -> ir.Statement:
        if node.type == "compound_statement":
            return self.statement(node)
        with self.nested():
            statements = self._sequence([node])
        return statements[0] if len(statements) == 1 else ir.Block(self.at(node), tuple(statements))

    def _declare(self, node: Node) -> ir.Statement:
        if node.type == "ERROR":
            raise Malformed
        written = node.child_by_field_name("type")
        if written and written.type == "type_identifier" and written.start_byte == node.start_byte:
            name = self.spelling(written)
            if node.type == "function_definition":
                raise Malformed
            if (
                self.local_kind(name) == "value"
                and not self.code[self.end(written) :][:80].lstrip()[:1].isidentifier()
            ):
                self.read_as_value(written)
        if node.type == "function_definition" and not written:
            return self._under_macro(node, self.end(child(node, "declarator")), child(node, "body"))
        declarations = tuple(self.declarations(node))
        return ir.Declare(self.whole(node), declarations) if declarations else ir.Block(self.whole(node), ())

    def _under_macro(self, node: Node, end: int, body: Node) -> ir.Statement:
        """`LOOP(i, n) { ... }`, where the macro comes from a header that is not read."""
        head = self.between(self.start(node), end)
        name = "".join(IDENTIFIER.findall(self.code, head.start, end)[:1])
        if not name.isupper():
            raise Malformed
        condition = ir.Unsupported(head, f"the macro {name}, whose definition was not found")
        return ir.Loop(self.at(node), None, condition, None, self._body(body))

    def _evaluate(self, node: Node) -> ir.Statement:
        if not node.named_child_count:
            return ir.Block(self.at(node), ())
        inner = first(node)
        if inner.type == "gnu_asm_expression":
            return self._asm(node, inner)
        at = self.at(node)
        if self._declares_pointer(at) or self._declares_instance(at):
            return self.declaration_in(self.whole(node))
        expression = self.expression(inner)
        if isinstance(expression, ir.Name) and not self.spelling(node).endswith(";"):
            # An unknown macro that brings its own semicolon may do anything, as an unknown call may.
            expression = ir.Call(expression.at, expression, ())
        return ir.Evaluate(at, expression)

    def _declares_pointer(self, at: ir.Place) -> bool:
        """tree-sitter reads `float (*rows)[4] = p;` as an assignment to an element of a call's result."""
        match = _POINTER_DECLARATOR.match(self.code, at.start, at.end)
        if not match:
            return False
        kind = self.kind(match[1])
        return (
            match[1] in BUILT_IN_TYPES or kind == "type" or (kind != "function" and not self.kind(match[2]))
        )

    def _declares_instance(self, at: ir.Place) -> bool:
        """tree-sitter reads `cg::thread_block_tile<32> tile = f();` as two comparisons."""
        match = _TEMPLATE_NAME.match(self.code, at.start, at.end)
        if not match or self.kind(match[1]) == "value":
            return False
        end = angle_end(self.code[: at.end], match.end())
        declarator = _DECLARATOR.match(self.code, end, at.end)
        return bool(declarator) and not re.search(r"&&|\|\||->|\?", self.code[match.end() : end])

    @abstractmethod
    def declaration_in(self, at: ir.Place) -> ir.Statement: ...

    def _asm(self, statement: Node, node: Node) -> ir.Statement:
        def operands(field: str) -> tuple[ir.AsmOperand, ...]:
            listed = node.child_by_field_name(field)
            return tuple(
                ir.AsmOperand(
                    self.at(item), self.string(child(item, "constraint")).value, self.operand(item, "value")
                )
                for item in (listed.named_children if listed else ())
            )

        template = self.string(child(node, "assembly_code")).value
        return ir.Asm(self.at(statement), template, operands("output_operands"), operands("input_operands"))

    def _condition(self, clause: Node) -> tuple[ir.Statement | None, ir.Expr]:
        initialiser, value = clause.child_by_field_name("initializer"), child(clause, "value")
        setup = self.statement(first(initialiser)) if initialiser else None
        if value.type != "declaration":
            return setup, self.expression(value)
        declared = self._declare(value)
        if not isinstance(declared, ir.Declare):
            raise Malformed
        variable = declared.declarations[-1]
        if isinstance(setup, ir.Declare):
            declared = ir.Declare(
                self.between(setup.at.start, declared.at.end), setup.declarations + declared.declarations
            )
        return declared, ir.Name(variable.name_at, (ir.NamePart(variable.name),))

    def _if(self, node: Node) -> ir.Statement:
        if end := self.fragment.stand_ins.get(self.start(node)):
            return self._under_macro(node, end, child(node, "consequence"))
        with self.nested():
            # A chain of `else if` is walked without recursion.
            branches = []
            otherwise = None
            while True:
                setup, condition = self._condition(child(node, "condition"))
                branches.append((node, setup, condition, self._body(child(node, "consequence"))))
                alternative = node.child_by_field_name("alternative")
                if not alternative:
                    break
                node = first(alternative)
                if node.type != "if_statement" or self.start(node) in self.fragment.stand_ins:
                    otherwise = self._body(node)
                    break
            if len(branches) > _MAX_BRANCHES:
                raise TooDeep
        for node, setup, condition, then in reversed(branches):
            otherwise = ir.If(self.at(node), setup, condition, then, otherwise, has(node, "constexpr"))
        assert otherwise
        return otherwise

    def _optional(self, node: Node, field: str) -> ir.Expr | None:
        found = node.child_by_field_name(field)
        return self.expression(found) if found else None

    def _for(self, node: Node) -> ir.Statement:
        with self.nested():
            initialiser = node.child_by_field_name("initializer")
            setup: ir.Statement | None = None
            if initialiser and initialiser.type == "declaration":
                setup = self._declare(initialiser)
            elif initialiser:
                setup = ir.Evaluate(self.at(initialiser), self.expression(initialiser))
            condition, step = self._optional(node, "condition"), self._optional(node, "update")
            return ir.Loop(self.at(node), setup, condition, step, self._body(child(node, "body")))

    def _while(self, node: Node) -> ir.Statement:
        with self.nested():
            setup, condition = self._condition(child(node, "condition"))
            body = self._body(child(node, "body"))
        if setup is None:
            return ir.Loop(self.at(node), None, condition, None, body)
        # `while (T x = f())` declares `x` afresh in each round.
        guarded = ir.If(self.at(node), setup, condition, body, ir.Break(condition.at))
        return ir.Loop(self.at(node), None, None, None, guarded)

    def _do(self, node: Node) -> ir.Statement:
        body = self._body(child(node, "body"))
        return ir.Loop(self.at(node), None, self.operand(node, "condition"), None, body, tests_first=False)

    def _range_loop(self, node: Node) -> ir.Statement:
        with self.nested():
            initialiser = node.child_by_field_name("initializer")
            setup = self.statement(first(initialiser)) if initialiser else None
            values, declarator = self.operand(node, "right"), child(node, "declarator")
            at = self.between(self.start(child(node, "type")), self.end(declarator))
            variable = self.variable(at, self.declarator(declarator, self.base_type(node)))
            loop = ir.RangeLoop(self.at(node), variable, values, self._body(child(node, "body")))
        return ir.Block(loop.at, (setup, loop)) if setup else loop

    def _switch(self, node: Node) -> ir.Statement:
        with self.nested():
            setup, value = self._condition(child(node, "condition"))
            before = [setup] if setup else []
            cases: list[ir.Case] = []
            for part in child(node, "body").named_children:
                if part.type == "case_statement":
                    label = self._optional(part, "value")
                    statements = self._sequence(part.named_children[1 if label else 0 :])
                    cases.append(ir.Case(self.at(part), label, tuple(statements)))
                elif cases:
                    last, more = cases.pop(), self._sequence([part])
                    at = self.between(last.at.start, self.end(part))
                    cases.append(ir.Case(at, last.label, (*last.statements, *more)))
                else:
                    before += [found for found in self._sequence([part]) if isinstance(found, ir.Declare)]
        switch = ir.Switch(self.at(node), value, tuple(cases))
        return ir.Block(switch.at, (*before, switch)) if before else switch

    def _stray_case(self, node: Node) -> ir.Statement:
        return self._opaque(self.at(node), "a case label inside a nested block")

    def _return(self, node: Node) -> ir.Statement:
        return ir.Return(self.at(node), self.expression(first(node)) if node.named_child_count else None)

    def _throw(self, node: Node) -> ir.Statement:
        thrown = self.expression(first(node)) if node.named_child_count else None
        return ir.Evaluate(
            self.at(node), ir.Throw(self.between(self.start(node), self.end(node.children[-2])), thrown)
        )

    def _try(self, node: Node) -> ir.Statement:
        clauses = [part for part in node.named_children if part.type == "catch_clause"]
        body = self.block(child(node, "body"))
        return ir.Try(self.at(node), body, tuple(self.block(child(clause, "body")) for clause in clauses))


_LOWERINGS: dict[str, Callable[[StatementLowering, Node], ir.Statement]] = {
    "compound_statement": StatementLowering.block,
    "expression_statement": StatementLowering._evaluate,
    "if_statement": StatementLowering._if,
    "for_statement": StatementLowering._for,
    "while_statement": StatementLowering._while,
    "do_statement": StatementLowering._do,
    "for_range_loop": StatementLowering._range_loop,
    "switch_statement": StatementLowering._switch,
    "case_statement": StatementLowering._stray_case,
    "return_statement": StatementLowering._return,
    "throw_statement": StatementLowering._throw,
    "try_statement": StatementLowering._try,
    "break_statement": lambda self, node: ir.Break(self.at(node)),
    "continue_statement": lambda self, node: ir.Continue(self.at(node)),
    "goto_statement": lambda self, node: ir.Goto(self.at(node), self.spelling(child(node, "label"))),
}
