"""Lowers expressions."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import (
    MAX_DEPTH,
    Lowering,
    Malformed,
    TooDeep,
    child,
    first,
    has,
    plain_name,
)
from warplens_rules.model.lowering.types import (
    expression_in,
    expressions_in,
    name_parts,
    named_type,
    operator_name,
    specified_type,
    template_argument,
    type_descriptor,
    type_in,
)
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.syntax.literals import character_value, number, string_value
from warplens_rules.syntax.text import IDENTIFIER, closing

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
_BUILT_IN_WORDS = frozenset(
    {"bool", "char", "short", "int", "long", "float", "double", "unsigned", "signed", "void"}
)
_SIGNS = {"unsigned": "unsigned int", "signed": "int"}
_DESCRIPTIONS = {
    "user_defined_literal": "a user-defined literal",
    "gnu_asm_expression": "inline assembly inside an expression",
    "ERROR": "a syntax error",
}
_STARTS_OPERAND = re.compile(r"\s*(?:(\()|[-+*&](?![=>]))")
# The words of an expression, but for the packs that it only counts.
_UNCOUNTED = re.compile(r"sizeof\s*\.\.\.\s*\(\s*\w+|(\w+)")
_CHARACTER_TYPES = {"": "char", "u8": "char", "u": "char16_t", "U": "char32_t", "L": "wchar_t"}
_THROW = re.compile(r"throw\b")
_OPERATOR = re.compile(r"(?:\w*\s*::\s*)*(operator\b.*)", re.DOTALL)
_MAX_CHAIN = 400


def lower_expression(low: Lowering, node: Node) -> ir.Expr:
    kind = node.type
    if kind == "identifier":
        return _identifier(low, node)
    lower = _LOWERINGS.get(kind)
    if lower is None:
        return _unsupported(low, node)
    if low.depth > MAX_DEPTH:
        raise TooDeep
    low.depth += 1
    try:
        return lower(low, node)
    finally:
        low.depth -= 1


def _unsupported(low: Lowering, node: Node) -> ir.Expr:
    what = _DESCRIPTIONS.get(node.type) or f"a C++ {node.type.replace('_', ' ')}"
    return ir.Unsupported(low.at(node), what)


def operand_of(low: Lowering, node: Node, field: str) -> ir.Expr:
    return low.expression(child(node, field))


def arguments_of(low: Lowering, node: Node) -> tuple[ir.Expr, ...]:
    return tuple([_argument(low, part) for part in node.named_children])


def _argument(low: Lowering, node: Node) -> ir.Expr:
    kind = node.type
    if kind == "compound_statement":
        return _statements_as_argument(low, low.block(node))
    return _identifier(low, node) if kind == "identifier" else low.expression(node)


def _statements_as_argument(low: Lowering, block: ir.Block) -> ir.Expr:
    """Statements that are handed to an unknown macro read like the lambda that such macros also take."""
    body = ir.Body(block)
    function = ir.Function(block.at, "operator()", block.at, named_type(block.at, "auto"), (), lambda: body)
    return ir.Lambda(block.at, function, False)


def block_in(low: Lowering, start: int, end: int) -> ir.Block:
    """The statements in a stretch of text."""
    block = low.aside(start, end, "void f(){", ";}", lambda root: low.block(child(first(root), "body")))
    return ir.Block(low.between(start, end), block.statements)


def _stand_in(low: Lowering, start: int, end: int) -> ir.Expr:
    """What the grammar takes for no expression: mostly an argument of an unknown macro."""
    at, code = low.between(start, end), low.code[start:end]
    if _THROW.match(code):
        return ir.Throw(at, expression_in(low, start + len("throw"), end) if code[5:].strip() else None)
    if operator := _OPERATOR.match(code):
        scopes = map(ir.NamePart, IDENTIFIER.findall(code, 0, operator.start(1)))
        return ir.Name(at, (*scopes, ir.NamePart(operator_name(operator[1]))))
    if code.startswith("{") and ";" not in code:
        return expression_in(low, start, end)
    if code.startswith("(") and closing(code, 0) == len(code) and ";" not in code:
        return _commas(low, expressions_in(low, start + 1, end - 1))
    if ";" in code or "<<<" in code:
        return _statements_as_argument(low, block_in(low, start, end))
    return ir.Name(at, (ir.NamePart(" ".join(code.split())),))


def _operator(low: Lowering, node: Node) -> str:
    spelling = low.spelling(child(node, "operator"))
    return _SYMBOLS.get(spelling, spelling)


def _identifier(low: Lowering, node: Node) -> ir.Expr:
    at = low.at(node)
    name = low._text[at[1] : at[2]]
    if name in _STRING_NAMES:
        return ir.String(at, low.chunk.path if name == "__FILE__" else name)
    return ir.Name(at, plain_name(name))


def _name(low: Lowering, node: Node) -> ir.Expr:
    return ir.Name(low.at(node), name_parts(low, node))


def _number(low: Lowering, node: Node) -> ir.Expr:
    at = low.at(node)
    if at.start in low.fragment.stand_ins:
        return _stand_in(low, at.start, low.fragment.stand_ins[at.start])
    text = low.chunk.text[at.start : at.end]
    # The grammar takes a sign into the literal; C++ does not.
    sign = text[:1] if text[:1] in ("+", "-") else ""
    place, text = (low.between(at.start + 1, at.end), text[1:]) if sign else (at, text)
    literal: ir.Expr
    if text.isidentifier():
        literal = ir.Name(place, (ir.NamePart(text),))
    else:
        try:
            literal = ir.Number(place, *number(text))
        except ValueError:
            literal = ir.Unsupported(place, f"the literal {text[:40]}")
    return ir.Unary(at, sign, literal) if sign else literal


def _truth(low: Lowering, node: Node) -> ir.Expr:
    text = low.spelling(node)
    return ir.Number(low.at(node), int(node.type == "true"), "bool" if text.islower() else "int")


def _character(low: Lowering, node: Node) -> ir.Expr:
    text = low.spelling(node)
    value = character_value(text)
    type_ = _CHARACTER_TYPES.get(text.partition("'")[0], "int")
    return ir.Number(low.at(node), value, "int" if type_ == "char" and value >= 128 else type_)


def string_literal(low: Lowering, node: Node) -> ir.String:
    at = low.at(node)
    if node.type == "string_literal" and (text := low.chunk.text[at.start : at.end]).endswith('"'):
        return ir.String(at, string_value(text))
    parts = node.named_children if node.type == "concatenated_string" else [node]
    # A name among the parts is a macro from a header that is not read, such as PRId64.
    texts = (low.spelling(part) for part in parts)
    return ir.String(at, "".join(string_value(t) if t.endswith('"') else _format_macro(t) for t in texts))


def _null(low: Lowering, node: Node) -> ir.Expr:
    return ir.Null(low.at(node))


def _parenthesised(low: Lowering, node: Node) -> ir.Expr:
    inner = first(node)
    if _is_cast(low, node, inner):
        # `!` binds as a cast does, and has only one reading.
        low.fragment.stand_in(low.start(node), low.end(node), "!")
    return low.expression(inner)


def _is_cast(low: Lowering, node: Node, inner: Node) -> bool:
    """tree-sitter reads `(T)(x)` as a call and `(T)-x` as a subtraction."""
    if inner.type not in ("identifier", "qualified_identifier", "template_function"):
        return False
    following = _STARTS_OPERAND.match(low.code, low.end(node))
    if not following or (node.parent and node.parent.type == "sizeof_expression"):
        return False
    name = name_parts(low, inner)[-1].identifier
    kind = low.kind(name)
    if kind in ("type", "value", "function"):
        return kind == "type"
    if name in BUILT_IN_TYPES or name.endswith("_t") or name == "CUdeviceptr":
        return True
    if not following[1] or kind == "template" or name in ("min", "max"):
        return False
    call = node.parent
    return not call or call.type != "call_expression" or child(call, "arguments").named_child_count == 1


def _unary(low: Lowering, node: Node) -> ir.Expr:
    at = low.at(node)
    operand = operand_of(low, node, "argument")
    if end := low.fragment.stand_ins.get(at.start):
        return ir.Cast(at, _cast_type(low, at.start + 1, end - 1), operand)
    return ir.Unary(at, _operator(low, node), operand)


def _cast_type(low: Lowering, start: int, end: int) -> ir.TypeExpr:
    name = low.chunk.text[start:end]
    return named_type(low.between(start, end), name) if name.isidentifier() else type_in(low, start, end)


def _cast(low: Lowering, node: Node) -> ir.Expr:
    descriptor = child(node, "type")
    if _STARTS_OPERAND.match(low.code, low.end(node.children[-2])) and _is_value(low, descriptor):
        low.read_as_value(descriptor)
    return ir.Cast(low.at(node), type_descriptor(low, descriptor), operand_of(low, node, "value"))


def _is_value(low: Lowering, descriptor: Node) -> bool:
    """Whether what was read as a type, as in `(n) - 1` or `(a[i]) * b`, starts with a value's name."""
    base = child(descriptor, "type")
    if base.type != "type_identifier" or base.start_byte != descriptor.start_byte:
        return False
    name = low.spelling(base)
    kind = low.kind(name)
    if kind is None and not low.spelling(descriptor).rstrip().endswith(("*", "&")):
        operator = low.code[low.end(descriptor) + 1 :][:80].lstrip()[:1]
        return operator in "-+*" and name not in BUILT_IN_TYPES and not name.endswith("_t")
    return kind in ("value", "function")


def _binary(low: Lowering, node: Node) -> ir.Expr:
    # Long sums lean left, so they are walked without recursion.
    chain = [node]
    while (left := child(chain[-1], "left")).type == "binary_expression":
        chain.append(left)
    if len(chain) > _MAX_CHAIN:
        raise TooDeep
    result = low.expression(left)
    for link in reversed(chain):
        result = ir.Binary(low.at(link), _operator(low, link), result, operand_of(low, link, "right"))
    return result


def _comma(low: Lowering, node: Node) -> ir.Expr:
    return ir.Binary(low.at(node), ",", operand_of(low, node, "left"), operand_of(low, node, "right"))


def _commas(low: Lowering, operands: tuple[ir.Expr, ...]) -> ir.Expr:
    if not operands:
        raise Malformed
    result = operands[0]
    for other in operands[1:]:
        result = ir.Binary(low.between(result.at.start, other.at.end), ",", result, other)
    return result


def _offset_of(low: Lowering, node: Node) -> ir.Expr:
    callee, *arguments = (
        ir.Name(low.at(part), (ir.NamePart(low.spelling(part)),))
        for part in (node.children[0], *node.named_children)
    )
    return ir.Call(low.at(node), callee, tuple(arguments))


def _assignment(low: Lowering, node: Node) -> ir.Expr:
    symbol, left, value = (
        _operator(low, node)[:-1],
        operand_of(low, node, "left"),
        operand_of(low, node, "right"),
    )

    def assign(target: ir.Expr, at: ir.Place) -> ir.Expr:
        # tree-sitter may read `c ? a : b = x` as `(c ? a : b) = x`.
        if isinstance(target, ir.Conditional) and target.at.start == at.start:
            last = target.otherwise
            text = at.chunk.text
            start = last.at.start if last.at.end == target.at.end else text.rindex(":", 0, last.at.start) + 1
            return ir.Conditional(at, target.condition, target.then, assign(last, low.between(start, at.end)))
        return ir.Assign(at, symbol, target, value)

    return assign(left, low.at(node))


def _step(low: Lowering, node: Node) -> ir.Expr:
    operator = child(node, "operator")
    by = 1 if operator.type == "++" else -1
    return ir.Step(
        low.at(node), operand_of(low, node, "argument"), by, operator.start_byte == node.start_byte
    )


def _conditional(low: Lowering, node: Node) -> ir.Expr:
    condition, then = operand_of(low, node, "condition"), node.child_by_field_name("consequence")
    chosen = low.expression(then) if then else condition
    return ir.Conditional(low.at(node), condition, chosen, operand_of(low, node, "alternative"))


def _member(low: Lowering, node: Node) -> ir.Expr:
    operator = _operator(low, node)
    if operator.endswith("*"):
        return ir.Unsupported(low.at(node), "a pointer to a member")
    *outer, member = name_parts(low, written := child(node, "field"))
    qualifier = ir.NamedType(low.at(written), tuple(outer)) if outer else None
    return ir.Member(low.at(node), operand_of(low, node, "argument"), member, operator == "->", qualifier)


def _index(low: Lowering, node: Node) -> ir.Expr:
    index = _commas(low, arguments_of(low, child(node, "indices")))
    return ir.Index(low.at(node), operand_of(low, node, "argument"), index)


def _call(low: Lowering, node: Node) -> ir.Expr:
    at, function = low.at(node), child(node, "function")
    name = low.spelling(function)
    if name in _BUILT_IN_WORDS or function.type in ("primitive_type", "sized_type_specifier"):
        type_ = named_type(low.at(function), _SIGNS.get(name, name))
        arguments = arguments_of(low, child(node, "arguments"))
        return ir.Cast(at, type_, arguments[0]) if len(arguments) == 1 else ir.Braces(at, type_, arguments)
    callee = low.expression(function)
    arguments = arguments_of(low, child(node, "arguments"))
    if node.named_child_count > 2:
        configuration = first(node, "kernel_call_syntax", "ERROR")
        return ir.KernelCall(at, callee, arguments_of(low, configuration), arguments)
    if isinstance(callee, ir.Name) and "_cast" in name and callee.identifier in _NAMED_CASTS:
        match callee.parts[-1].arguments, arguments:
            case (ir.TypeExpr() as target,), (operand,):
                return ir.Cast(at, target, operand, callee.identifier)
            case (ir.Expr() as misread,), (operand,):
                return ir.Cast(at, type_in(low, *misread.at[1:]), operand, callee.identifier)
    if name == "decltype" and len(arguments) == 1:
        return ir.Name(at, (ir.NamePart("decltype", (ir.TypeOf(at, arguments[0]),)),))
    return ir.Call(at, callee, arguments)


def _braces(
    low: Lowering, node: Node, type_: ir.TypeExpr | None = None, at: ir.Place | None = None
) -> ir.Expr:
    items: list[ir.Expr] = []
    designators: list[str | None] = []
    for item in node.named_children:
        designator = None
        if item.type == "initializer_pair":
            named = item.children_by_field_name("designator")
            designator = low.spelling(named[0]).lstrip(". ") if len(named) == 1 else ""
            if not designator.isidentifier():
                return ir.Unsupported(low.at(node), "a nested or indexed designator")
            item = child(item, "value")
        items.append(low.expression(item))
        designators.append(designator)
    return ir.Braces(at or low.at(node), type_, tuple(items), tuple(designators) if any(designators) else ())


def _typed_braces(low: Lowering, node: Node) -> ir.Expr:
    written = child(node, "type")
    if written.type == "type_identifier" and (end := low.fragment.stand_ins.get(low.start(written))):
        return _braces(low, child(node, "value"), type_in(low, low.start(written), end), low.at(node))
    type_ = (
        type_descriptor(low, written)
        if written.type == "type_descriptor"
        else specified_type(low, written, set())
    )
    return _braces(low, child(node, "value"), type_, low.at(node))


def _size(low: Lowering, node: Node) -> ir.Expr:
    operator = (
        "alignof" if node.type == "alignof_expression" else "sizeof..." if has(node, "...") else "sizeof"
    )
    if descriptor := node.child_by_field_name("type"):
        return ir.SizeOf(low.at(node), operator, template_argument(low, descriptor))
    value = child(node, "value")
    if value.type == "cast_expression":
        # `sizeof(T) * n` must not be read as the size of a cast of `*n`.
        low.fragment.stand_in(low.start(value), low.end(value.children[-2]), "(0)")
    if end := low.fragment.stand_ins.get(low.start(value)):
        at = low.between(low.start(node), end)
        return ir.SizeOf(at, operator, _cast_type(low, low.start(value) + 1, end - 1))
    return ir.SizeOf(low.at(node), operator, low.expression(value))


def _new(low: Lowering, node: Node) -> ir.Expr:
    type_ = specified_type(low, child(node, "type"), set())
    lengths = []
    declarator = node.child_by_field_name("declarator")
    for _ in range(low.fragment.stars.get(low.end(child(node, "type")), 0)):
        type_ = ir.PointerTo(type_.at, type_)
    while declarator:
        lengths.append(operand_of(low, declarator, "length"))
        declarator = next((part for part in declarator.named_children if part.type == "new_declarator"), None)
    for length in reversed(lengths[1:]):
        type_ = ir.ArrayOf(type_.at, type_, length)
    arguments, placement = node.child_by_field_name("arguments"), node.child_by_field_name("placement")
    return ir.New(
        low.at(node),
        type_,
        lengths[0] if lengths else None,
        arguments_of(low, arguments) if arguments else None,
        arguments_of(low, placement) if placement else (),
    )


def _delete(low: Lowering, node: Node) -> ir.Expr:
    return ir.Delete(low.at(node), low.expression(first(node)), has(node, "["))


def _lambda(low: Lowering, node: Node) -> ir.Expr:
    copies, captures, listed = False, [], []
    for capture in child(node, "captures").named_children:
        copies |= low.spelling(capture) == "="
        before = capture.prev_sibling.type if capture.prev_sibling else ""
        if capture.type == "this":
            listed.append(("this", before == "*"))
        elif capture.type in ("identifier", "parameter_pack_expansion"):
            listed.append((low.spelling(capture).rstrip(". "), before != "&"))
        elif capture.type == "lambda_capture_initializer":
            name, at = child(capture, "left"), low.at(capture)
            type_: ir.TypeExpr = named_type(at, "auto")
            type_ = ir.ReferenceTo(at, type_) if has(capture, "&") else type_
            value = operand_of(low, capture, "right")
            captures.append(ir.Variable(at, low.spelling(name), low.at(name), type_, value))
    return ir.Lambda(low.at(node), low.closure(node), copies, tuple(captures), tuple(listed))


def _statement_expression(low: Lowering, node: Node) -> ir.Expr:
    return ir.StatementExpression(low.at(node), low.block(node))


def _expansion(low: Lowering, node: Node) -> ir.Expr:
    return ir.Expansion(low.at(node), operand_of(low, node, "pattern"))


def _fold(low: Lowering, node: Node) -> ir.Expr:
    operands = [low.expression(part) for part in node.named_children]
    if not operands:
        raise Malformed
    operator = _operator(low, node)
    # Of two operands, the start value is the one that names no pack.
    operands.sort(key=lambda operand: not any(map(partial(_is_pack, low), _UNCOUNTED.findall(operand.text))))
    dots = next((part for part in node.children if part.type == "..."), node)
    start, rightwards = operands[1] if operands[1:] else None, operands[0].at.start < low.start(dots)
    return ir.Expansion(low.at(node), operands[0], operator, start, rightwards)


def _is_pack(low: Lowering, name: str) -> bool:
    return f"{name}..." in low.names


def _format_macro(name: str) -> str:
    match = re.fullmatch(r"PRI([diouxX])(\w+)", name)
    return "" if not match else f"l{match[1]}" if match[2] in ("64", "PTR", "MAX") else match[1]


_LOWERINGS: dict[str, Callable[[Lowering, Node], ir.Expr]] = {
    "this": _identifier,
    "qualified_identifier": _name,
    "template_function": _name,
    "number_literal": _number,
    "true": _truth,
    "false": _truth,
    "char_literal": _character,
    "string_literal": string_literal,
    "concatenated_string": string_literal,
    "null": _null,
    "parenthesized_expression": _parenthesised,
    "unary_expression": _unary,
    "pointer_expression": _unary,
    "cast_expression": _cast,
    "binary_expression": _binary,
    "comma_expression": _comma,
    "assignment_expression": _assignment,
    "update_expression": _step,
    "conditional_expression": _conditional,
    "field_expression": _member,
    "subscript_expression": _index,
    "call_expression": _call,
    "initializer_list": _braces,
    "compound_literal_expression": _typed_braces,
    "sizeof_expression": _size,
    "alignof_expression": _size,
    "offsetof_expression": _offset_of,
    "new_expression": _new,
    "delete_expression": _delete,
    "lambda_expression": _lambda,
    "compound_statement": _statement_expression,
    "parameter_pack_expansion": _expansion,
    "fold_expression": _fold,
}
