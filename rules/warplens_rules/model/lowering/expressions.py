"""Lowers expressions."""

from __future__ import annotations

import re
from collections.abc import Callable

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import MAX_DEPTH, Malformed, TooDeep, child, first, has, plain_name
from warplens_rules.model.lowering.types import TypeLowering
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.syntax.literals import character_value, number, string_value
from warplens_rules.syntax.text import closing

_SYMBOLS = {
    "and": "&&",
    "or": "||",
    "not": "!",
    "xor": "^",
    "bitand": "&",
    "bitor": "|",
    "compl": "~",
    "not_eq": "!=",
    "and_eq": "&=",
    "or_eq": "|=",
    "xor_eq": "^=",
}
_NAMED_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "dynamic_cast"})
_STRING_NAMES = frozenset({"__FILE__", "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"})
_BUILT_IN_WORDS = frozenset({"bool", "char", "short", "int", "long", "float", "double", "unsigned", "void"})
_DESCRIPTIONS = {
    "user_defined_literal": "a user-defined literal",
    "gnu_asm_expression": "inline assembly inside an expression",
    "ERROR": "a syntax error",
}
_STARTS_OPERAND = re.compile(r"\s*(?:(\()|[-+*&](?![=>]))")
# The words of an expression, but for the packs that it only counts.
_UNCOUNTED = re.compile(r"sizeof\s*\.\.\.\s*\(\s*\w+|(\w+)")
_CHARACTER_TYPES = {"": "char", "u8": "char", "u": "char16_t", "U": "char32_t", "L": "wchar_t"}
_MAX_CHAIN = 400


class ExpressionLowering(TypeLowering):
    def expression(self, node: Node) -> ir.Expr:
        kind = node.type
        if kind == "identifier":
            return self._identifier(node)
        lower = _LOWERINGS.get(kind)
        if lower is None:
            return self._unsupported(node)
        if self.depth > MAX_DEPTH:
            raise TooDeep
        self.depth += 1
        try:
            return lower(self, node)
        finally:
            self.depth -= 1

    def _unsupported(self, node: Node) -> ir.Expr:
        what = _DESCRIPTIONS.get(node.type) or f"a C++ {node.type.replace('_', ' ')}"
        return ir.Unsupported(self.at(node), what)

    def operand(self, node: Node, field: str) -> ir.Expr:
        return self.expression(child(node, field))

    def arguments(self, node: Node) -> tuple[ir.Expr, ...]:
        return tuple([self._argument(part) for part in node.named_children])

    def _argument(self, node: Node) -> ir.Expr:
        kind = node.type
        if kind == "compound_statement":
            return self._statements_as_argument(self.block(node))
        return self._identifier(node) if kind == "identifier" else self.expression(node)

    def _statements_as_argument(self, block: ir.Block) -> ir.Expr:
        """Statements that are handed to an unknown macro read like the lambda that such macros also take."""
        body = ir.Body(block)
        function = ir.Function(
            block.at, "operator()", block.at, self.named(block.at, "auto"), (), lambda: body
        )
        return ir.Lambda(block.at, function, False)

    def _stand_in(self, start: int, end: int) -> ir.Expr:
        """What the grammar takes for no expression: mostly an argument of an unknown macro."""
        at, code = self.between(start, end), self.code[start:end]
        if code.startswith("{") and ";" not in code:
            return self.expression_in(start, end)
        if code.startswith("(") and closing(code, 0) == len(code) and ";" not in code:
            return self._commas(self.expressions_in(start + 1, end - 1))
        if ";" in code or "<<<" in code:
            block = self.aside(
                start, end, "void f(){", ";}", lambda root: self.block(child(first(root), "body"))
            )
            return self._statements_as_argument(ir.Block(at, block.statements))
        return ir.Name(at, (ir.NamePart(" ".join(code.split())),))

    def _operator(self, node: Node) -> str:
        spelling = self.spelling(child(node, "operator"))
        return _SYMBOLS.get(spelling, spelling)

    def _identifier(self, node: Node) -> ir.Expr:
        at = self.at(node)
        name = self._text[at[1] : at[2]]
        if name in _STRING_NAMES:
            return ir.String(at, self.chunk.path if name == "__FILE__" else name)
        return ir.Name(at, plain_name(name))

    def _name(self, node: Node) -> ir.Expr:
        return ir.Name(self.at(node), self.name_parts(node))

    def _number(self, node: Node) -> ir.Expr:
        at = self.at(node)
        if at.start in self.fragment.stand_ins:
            return self._stand_in(at.start, self.fragment.stand_ins[at.start])
        text = self.chunk.text[at.start : at.end]
        # The grammar takes a sign into the literal; C++ does not.
        sign = text[:1] if text[:1] in ("+", "-") else ""
        place, text = (self.between(at.start + 1, at.end), text[1:]) if sign else (at, text)
        literal: ir.Expr
        if text.isidentifier():
            literal = ir.Name(place, (ir.NamePart(text),))
        else:
            try:
                literal = ir.Number(place, *number(text))
            except ValueError:
                literal = ir.Unsupported(place, f"the literal {text[:40]}")
        return ir.Unary(at, sign, literal) if sign else literal

    def _truth(self, node: Node) -> ir.Expr:
        text = self.spelling(node)
        return ir.Number(self.at(node), int(node.type == "true"), "bool" if text.islower() else "int")

    def _character(self, node: Node) -> ir.Expr:
        text = self.spelling(node)
        value = character_value(text)
        type_ = _CHARACTER_TYPES.get(text.partition("'")[0], "int")
        return ir.Number(self.at(node), value, "int" if type_ == "char" and value >= 128 else type_)

    def string(self, node: Node) -> ir.String:
        at = self.at(node)
        if node.type == "string_literal" and (text := self.chunk.text[at.start : at.end]).endswith('"'):
            return ir.String(at, string_value(text))
        parts = node.named_children if node.type == "concatenated_string" else [node]
        # A name among the parts is a macro from a header that is not read, such as PRId64.
        texts = (self.spelling(part) for part in parts)
        return ir.String(at, "".join(string_value(t) if t.endswith('"') else _format_macro(t) for t in texts))

    def _null(self, node: Node) -> ir.Expr:
        return ir.Null(self.at(node))

    def _parenthesised(self, node: Node) -> ir.Expr:
        inner = first(node)
        if self._is_cast(node, inner):
            # `!` binds as a cast does, and has only one reading.
            self.fragment.stand_in(self.start(node), self.end(node), "!")
        return self.expression(inner)

    def _is_cast(self, node: Node, inner: Node) -> bool:
        """tree-sitter reads `(T)(x)` as a call and `(T)-x` as a subtraction."""
        if inner.type not in ("identifier", "qualified_identifier", "template_function"):
            return False
        following = _STARTS_OPERAND.match(self.code, self.end(node))
        if not following or (node.parent and node.parent.type == "sizeof_expression"):
            return False
        name = self.name_parts(inner)[-1].identifier
        kind = self.kind(name)
        if kind in ("type", "value", "function"):
            return kind == "type"
        if name in BUILT_IN_TYPES or name.endswith("_t") or name == "CUdeviceptr":
            return True
        if not following[1] or kind == "template" or name in ("min", "max"):
            return False
        call = node.parent
        return not call or call.type != "call_expression" or child(call, "arguments").named_child_count == 1

    def _unary(self, node: Node) -> ir.Expr:
        at = self.at(node)
        operand = self.operand(node, "argument")
        if end := self.fragment.stand_ins.get(at.start):
            return ir.Cast(at, self._cast_type(at.start + 1, end - 1), operand)
        return ir.Unary(at, self._operator(node), operand)

    def _cast_type(self, start: int, end: int) -> ir.TypeExpr:
        name = self.chunk.text[start:end]
        return self.named(self.between(start, end), name) if name.isidentifier() else self.type_in(start, end)

    def _cast(self, node: Node) -> ir.Expr:
        descriptor = child(node, "type")
        if _STARTS_OPERAND.match(self.code, self.end(node.children[-2])) and self._is_value(descriptor):
            self.read_as_value(descriptor)
        return ir.Cast(self.at(node), self.type_descriptor(descriptor), self.operand(node, "value"))

    def _is_value(self, descriptor: Node) -> bool:
        """Whether what was read as a type, as in `(n) - 1` or `(a[i]) * b`, starts with a value's name."""
        base = child(descriptor, "type")
        if base.type != "type_identifier" or base.start_byte != descriptor.start_byte:
            return False
        name = self.spelling(base)
        kind = self.kind(name)
        if kind is None and not self.spelling(descriptor).rstrip().endswith(("*", "&")):
            operator = self.code[self.end(descriptor) + 1 :][:80].lstrip()[:1]
            return operator in "-+*" and name not in BUILT_IN_TYPES and not name.endswith("_t")
        return kind in ("value", "function")

    def _binary(self, node: Node) -> ir.Expr:
        # Long sums lean left, so they are walked without recursion.
        chain = [node]
        while (left := child(chain[-1], "left")).type == "binary_expression":
            chain.append(left)
        if len(chain) > _MAX_CHAIN:
            raise TooDeep
        result = self.expression(left)
        for link in reversed(chain):
            result = ir.Binary(self.at(link), self._operator(link), result, self.operand(link, "right"))
        return result

    def _comma(self, node: Node) -> ir.Expr:
        return ir.Binary(self.at(node), ",", self.operand(node, "left"), self.operand(node, "right"))

    def _commas(self, operands: tuple[ir.Expr, ...]) -> ir.Expr:
        if not operands:
            raise Malformed
        result = operands[0]
        for other in operands[1:]:
            result = ir.Binary(self.between(result.at.start, other.at.end), ",", result, other)
        return result

    def _offset_of(self, node: Node) -> ir.Expr:
        callee, *arguments = (
            ir.Name(self.at(part), (ir.NamePart(self.spelling(part)),))
            for part in (node.children[0], *node.named_children)
        )
        return ir.Call(self.at(node), callee, tuple(arguments))

    def _assignment(self, node: Node) -> ir.Expr:
        return ir.Assign(
            self.at(node), self._operator(node)[:-1], self.operand(node, "left"), self.operand(node, "right")
        )

    def _step(self, node: Node) -> ir.Expr:
        operator = child(node, "operator")
        by = 1 if operator.type == "++" else -1
        return ir.Step(
            self.at(node), self.operand(node, "argument"), by, operator.start_byte == node.start_byte
        )

    def _conditional(self, node: Node) -> ir.Expr:
        condition, then = self.operand(node, "condition"), node.child_by_field_name("consequence")
        chosen = self.expression(then) if then else condition
        return ir.Conditional(self.at(node), condition, chosen, self.operand(node, "alternative"))

    def _member(self, node: Node) -> ir.Expr:
        operator = self._operator(node)
        if operator.endswith("*"):
            return ir.Unsupported(self.at(node), "a pointer to a member")
        *outer, member = self.name_parts(written := child(node, "field"))
        qualifier = ir.NamedType(self.at(written), tuple(outer)) if outer else None
        return ir.Member(self.at(node), self.operand(node, "argument"), member, operator == "->", qualifier)

    def _index(self, node: Node) -> ir.Expr:
        index = self._commas(self.arguments(child(node, "indices")))
        return ir.Index(self.at(node), self.operand(node, "argument"), index)

    def _call(self, node: Node) -> ir.Expr:
        at, function = self.at(node), child(node, "function")
        name = self.spelling(function)
        if name in _BUILT_IN_WORDS or function.type in ("primitive_type", "sized_type_specifier"):
            type_ = self.named(self.at(function), "unsigned int" if name == "unsigned" else name)
            arguments = self.arguments(child(node, "arguments"))
            return (
                ir.Cast(at, type_, arguments[0]) if len(arguments) == 1 else ir.Braces(at, type_, arguments)
            )
        callee = self.expression(function)
        arguments = self.arguments(child(node, "arguments"))
        if node.named_child_count > 2:
            configuration = first(node, "kernel_call_syntax", "ERROR")
            return ir.KernelCall(at, callee, self.arguments(configuration), arguments)
        if isinstance(callee, ir.Name) and "_cast" in name and callee.identifier in _NAMED_CASTS:
            match callee.parts[-1].arguments, arguments:
                case (ir.TypeExpr() as target,), (operand,):
                    return ir.Cast(at, target, operand, callee.identifier)
                case (ir.Expr() as misread,), (operand,):
                    return ir.Cast(at, self.type_in(*misread.at[1:]), operand, callee.identifier)
        if name == "decltype" and len(arguments) == 1:
            return ir.Name(at, (ir.NamePart("decltype", (ir.TypeOf(at, arguments[0]),)),))
        return ir.Call(at, callee, arguments)

    def braces(self, node: Node, type_: ir.TypeExpr | None = None, at: ir.Place | None = None) -> ir.Expr:
        items: list[ir.Expr] = []
        designators: list[str | None] = []
        for item in node.named_children:
            designator = None
            if item.type == "initializer_pair":
                named = item.children_by_field_name("designator")
                designator = self.spelling(named[0]).lstrip(". ") if len(named) == 1 else ""
                if not designator.isidentifier():
                    return ir.Unsupported(self.at(node), "a nested or indexed designator")
                item = child(item, "value")
            items.append(self.expression(item))
            designators.append(designator)
        return ir.Braces(
            at or self.at(node), type_, tuple(items), tuple(designators) if any(designators) else ()
        )

    def _typed_braces(self, node: Node) -> ir.Expr:
        written = child(node, "type")
        type_ = (
            self.type_descriptor(written)
            if written.type == "type_descriptor"
            else self.specifier(written, set())
        )
        return self.braces(child(node, "value"), type_, self.at(node))

    def _size(self, node: Node) -> ir.Expr:
        operator = (
            "alignof" if node.type == "alignof_expression" else "sizeof..." if has(node, "...") else "sizeof"
        )
        if descriptor := node.child_by_field_name("type"):
            return ir.SizeOf(self.at(node), operator, self.template_argument(descriptor))
        value = child(node, "value")
        if value.type == "cast_expression":
            # `sizeof(T) * n` must not be read as the size of a cast of `*n`.
            self.fragment.stand_in(self.start(value), self.end(value.children[-2]), "(0)")
        if end := self.fragment.stand_ins.get(self.start(value)):
            at = self.between(self.start(node), end)
            return ir.SizeOf(at, operator, self._cast_type(self.start(value) + 1, end - 1))
        return ir.SizeOf(self.at(node), operator, self.expression(value))

    def _new(self, node: Node) -> ir.Expr:
        type_ = self.specifier(child(node, "type"), set())
        lengths = []
        declarator = node.child_by_field_name("declarator")
        for _ in range(self.fragment.stars.get(self.end(child(node, "type")), 0)):
            type_ = ir.PointerTo(type_.at, type_)
        while declarator:
            lengths.append(self.operand(declarator, "length"))
            declarator = next(
                (part for part in declarator.named_children if part.type == "new_declarator"), None
            )
        for length in reversed(lengths[1:]):
            type_ = ir.ArrayOf(type_.at, type_, length)
        arguments, placement = node.child_by_field_name("arguments"), node.child_by_field_name("placement")
        return ir.New(
            self.at(node),
            type_,
            lengths[0] if lengths else None,
            self.arguments(arguments) if arguments else None,
            self.arguments(placement) if placement else (),
        )

    def _delete(self, node: Node) -> ir.Expr:
        return ir.Delete(self.at(node), self.expression(first(node)), has(node, "["))

    def _lambda(self, node: Node) -> ir.Expr:
        copies, captures, listed = False, [], []
        for capture in child(node, "captures").named_children:
            copies |= self.spelling(capture) == "="
            before = capture.prev_sibling.type if capture.prev_sibling else ""
            if capture.type == "this":
                listed.append(("this", before == "*"))
            elif capture.type in ("identifier", "parameter_pack_expansion"):
                listed.append((self.spelling(capture).rstrip(". "), before != "&"))
            elif capture.type == "lambda_capture_initializer":
                name, at = child(capture, "left"), self.at(capture)
                type_: ir.TypeExpr = self.named(at, "auto")
                type_ = ir.ReferenceTo(at, type_) if has(capture, "&") else type_
                value = self.operand(capture, "right")
                captures.append(ir.Variable(at, self.spelling(name), self.at(name), type_, value))
        return ir.Lambda(self.at(node), self.closure(node), copies, tuple(captures), tuple(listed))

    def _statement_expression(self, node: Node) -> ir.Expr:
        return ir.StatementExpression(self.at(node), self.block(node))

    def _expansion(self, node: Node) -> ir.Expr:
        return ir.Expansion(self.at(node), self.operand(node, "pattern"))

    def _fold(self, node: Node) -> ir.Expr:
        operands = [self.expression(part) for part in node.named_children]
        if not operands:
            raise Malformed
        operator = self._operator(node)
        # Of two operands, the start value is the one that names no pack.
        operands.sort(key=lambda operand: not any(map(self.is_pack, _UNCOUNTED.findall(operand.text))))
        dots = next((part for part in node.children if part.type == "..."), node)
        start, rightwards = operands[1] if operands[1:] else None, operands[0].at.start < self.start(dots)
        return ir.Expansion(self.at(node), operands[0], operator, start, rightwards)

    def is_pack(self, name: str) -> bool:
        return f"{name}..." in self.names


def _format_macro(name: str) -> str:
    match = re.fullmatch(r"PRI([diouxX])(\w+)", name)
    return "" if not match else f"l{match[1]}" if match[2] in ("64", "PTR", "MAX") else match[1]


_LOWERINGS: dict[str, Callable[[ExpressionLowering, Node], ir.Expr]] = {
    "this": ExpressionLowering._identifier,
    "qualified_identifier": ExpressionLowering._name,
    "template_function": ExpressionLowering._name,
    "number_literal": ExpressionLowering._number,
    "true": ExpressionLowering._truth,
    "false": ExpressionLowering._truth,
    "char_literal": ExpressionLowering._character,
    "string_literal": ExpressionLowering.string,
    "concatenated_string": ExpressionLowering.string,
    "null": ExpressionLowering._null,
    "parenthesized_expression": ExpressionLowering._parenthesised,
    "unary_expression": ExpressionLowering._unary,
    "pointer_expression": ExpressionLowering._unary,
    "cast_expression": ExpressionLowering._cast,
    "binary_expression": ExpressionLowering._binary,
    "comma_expression": ExpressionLowering._comma,
    "assignment_expression": ExpressionLowering._assignment,
    "update_expression": ExpressionLowering._step,
    "conditional_expression": ExpressionLowering._conditional,
    "field_expression": ExpressionLowering._member,
    "subscript_expression": ExpressionLowering._index,
    "call_expression": ExpressionLowering._call,
    "initializer_list": ExpressionLowering.braces,
    "compound_literal_expression": ExpressionLowering._typed_braces,
    "sizeof_expression": ExpressionLowering._size,
    "alignof_expression": ExpressionLowering._size,
    "offsetof_expression": ExpressionLowering._offset_of,
    "new_expression": ExpressionLowering._new,
    "delete_expression": ExpressionLowering._delete,
    "lambda_expression": ExpressionLowering._lambda,
    "compound_statement": ExpressionLowering._statement_expression,
    "parameter_pack_expansion": ExpressionLowering._expansion,
    "fold_expression": ExpressionLowering._fold,
}
