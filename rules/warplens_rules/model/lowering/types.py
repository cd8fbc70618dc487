"""Lowers names, types and declarators."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import (
    MAX_DEPTH,
    Declarator,
    Lowering,
    Malformed,
    TooDeep,
    child,
    first,
    has,
    plain_name,
)

TAGGED_TYPES = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")
_TEMPLATES = ("template_type", "template_function", "template_method")
_COMPOUND_NAMES = ("qualified_identifier", *_TEMPLATES)
_WORDS = frozenset({"identifier", "type_identifier", "field_identifier", "primitive_type"})
_WRAPPERS = ("parenthesized_declarator", "attributed_declarator", "variadic_declarator")
_INTEGER_WORDS = frozenset({"int", "char", "double", "__int128"})


def _canonical(words: list[str]) -> str:
    base = next((word for word in words if word in _INTEGER_WORDS), "int")
    size = " ".join(word for word in words if word in ("long", "short"))
    name = size if size and base == "int" else f"{size} {base}".strip()
    if "unsigned" in words:
        return f"unsigned {name}"
    return "signed char" if "signed" in words and base == "char" else name


def named_type(at: ir.Place, name: str) -> ir.NamedType:
    return ir.NamedType(at, plain_name(name))


def operator_name(spelling: str) -> str:
    rest = spelling.removeprefix("operator").strip()
    return (
        f"operator {' '.join(rest.split())}"
        if rest[:1].isidentifier()
        else "operator" + "".join(rest.split())
    )


def name_parts(low: Lowering, node: Node) -> tuple[ir.NamePart, ...]:
    if node.type in _WORDS:
        return plain_name(low.spelling(node))
    parts: list[ir.NamePart] = []
    while True:
        if node.type == "qualified_identifier":
            if scope := node.child_by_field_name("scope"):
                parts.append(name_part(low, scope, qualified=True))
            node = (
                node.children_by_field_name("name")[-1] if node.child_by_field_name("name") else first(node)
            )
        elif node.type in ("dependent_name", "dependent_type"):
            node = first(node)
        else:
            return (*parts, name_part(low, node, qualified=bool(parts)))


def name_part(low: Lowering, node: Node, qualified: bool = False) -> ir.NamePart:
    kind = node.type
    if kind == "dependent_name":
        return name_part(low, first(node), qualified=True)
    if kind in _TEMPLATES:
        name, arguments = name_part(low, child(node, "name")).identifier, child(node, "arguments")
        if _is_comparison(low, node, name, arguments, qualified):
            low.fragment.patch(low.start(arguments), ">")
        with low.nested():
            return ir.NamePart(name, tuple(map(partial(template_argument, low), arguments.named_children)))
    spelling = low.spelling(node)
    if kind == "operator_cast":
        return ir.NamePart(operator_name(spelling.partition("(")[0]))
    if kind == "operator_name":
        return ir.NamePart(operator_name(spelling))
    if kind == "decltype":
        return ir.NamePart("decltype", (_type_of(low, node),))
    return ir.NamePart("".join(spelling.split()) if kind == "destructor_name" else spelling)


def _type_of(low: Lowering, node: Node, const: bool = False) -> ir.TypeOf:
    operand = first(node)
    parenthesised = operand.type == "parenthesized_expression"
    return ir.TypeOf(low.at(node), low.expression(operand), parenthesised, const)


def _is_comparison(low: Lowering, node: Node, name: str, arguments: Node, qualified: bool) -> bool:
    """tree-sitter reads `a < h && b > (c)` as a template with no sign of trouble."""
    start, end = low.start(arguments), low.end(arguments)
    member = node.type == "template_method"
    logical = re.search(r"&&\s*[^\s,>.]|\|\|", low.code[start:end]) is not None
    spaced = low.code[start - 1 : start].isspace()
    if member:
        return logical or (spaced and not low.code[end : end + 80].lstrip().startswith("("))
    if not qualified and low.local_kind(name) == "value":
        return True
    if not logical and not spaced:
        return False
    kind = low.kind(name)
    return kind == "value" or (kind is None and logical and spaced and not qualified)


def template_argument(low: Lowering, node: Node) -> ir.TemplateArgument:
    if node.type == "parameter_pack_expansion":
        return ir.Expansion(low.at(node), template_argument(low, child(node, "pattern")))
    if node.type != "type_descriptor":
        return low.expression(node)
    if _reads_as_expression(low, node):
        return expression_in(low, low.start(node), low.end(node))
    return type_descriptor(low, node)


def _reads_as_expression(low: Lowering, descriptor: Node) -> bool:
    """`f(N)` and `sizes[0]` also have the shape of a function type and of an array type."""
    declarator, base = descriptor.child_by_field_name("declarator"), child(descriptor, "type")
    if not declarator or declarator.type not in ("abstract_function_declarator", "abstract_array_declarator"):
        return False
    if re.search(r"\(\s*[*&]\s*\)|\[\s*\]|^void\b", low.spelling(descriptor)):
        return False
    if declarator.type == "abstract_array_declarator":
        return low.kind(low.spelling(base)) == "value"
    if base.type in ("primitive_type", "sized_type_specifier") or low.kind(low.spelling(base)) == "type":
        parameters = child(declarator, "parameters").named_children
        return len(parameters) == 1 and low.kind(low.spelling(parameters[0])) == "value"
    return not re.search(
        r"\(.*(?:\b(?:int|float|double|const|char)\b(?!\s*[(>)])|[*&]\s*[,)])", low.spelling(declarator)
    )


def expressions_in(low: Lowering, start: int, end: int) -> tuple[ir.Expr, ...]:
    """The comma-separated expressions in a stretch of text."""

    def lower(root: Node) -> tuple[ir.Expr, ...]:
        call = child(child(first(root, "declaration"), "declarator"), "value")
        return tuple(map(low.expression, child(call, "arguments").named_children))

    return low.aside(start, end, "int x = 1(", ");", lower)


def expression_in(low: Lowering, start: int, end: int) -> ir.Expr:
    expressions = expressions_in(low, start, end)
    if len(expressions) != 1:
        raise Malformed
    return expressions[0]


def type_in(low: Lowering, start: int, end: int) -> ir.TypeExpr:
    return low.aside(
        start, end, "using x = ", ";", lambda root: type_descriptor(low, child(first(root), "type"))
    )


def type_descriptor(low: Lowering, node: Node) -> ir.TypeExpr:
    return declarator_of(low, node.child_by_field_name("declarator"), base_type(low, node)).type


def base_type(low: Lowering, owner: Node) -> ir.TypeExpr:
    """The type that the specifiers of a declaration spell."""
    written, qualifiers = child(owner, "type"), set()
    for part in owner.named_children:
        if part.type == "type_qualifier":
            qualifiers.add(low.spelling(part))
    declarator = owner.child_by_field_name("declarator") if written.type in TAGGED_TYPES else None
    return specified_type(low, written, qualifiers, declarator)


def specified_type(
    low: Lowering, node: Node, qualifiers: set[str], declarator: Node | None = None
) -> ir.TypeExpr:
    kind, at = node.type, low.at(node)
    parts: tuple[ir.NamePart, ...]
    if kind in _WORDS:
        parts = plain_name(low._text[at.start : at.end])
    elif kind == "sized_type_specifier":
        words = low.spelling(node).split()
        qualifiers = qualifiers.union(words)
        parts = (ir.NamePart(_canonical(words)),)
    elif kind == "placeholder_type_specifier":
        parts = (ir.NamePart("auto"),)
        if low.invented is not None:
            parts = (ir.NamePart(f"auto:{len(low.invented)}"),)
            low.invented.append(ir.TemplateParameter(at, parts[0].identifier, None, None))
    elif kind == "decltype":
        return _type_of(low, node, "const" in qualifiers)
    elif kind not in TAGGED_TYPES:
        parts = name_parts(low, node)
    elif node.child_by_field_name("body"):
        parts = (ir.NamePart(low.define_type(node, declarator)),)
    else:
        parts = name_parts(low, child(node, "name"))
    return ir.NamedType(at, parts, "const" in qualifiers, "volatile" in qualifiers)


def declarator_of(
    low: Lowering, node: Node | None, type_: ir.TypeExpr, *, declares: bool = False
) -> Declarator:
    """With `declares`, a function's type lacks the parameters, which its declaration lowers."""
    function, pack, start = None, False, type_.at.start
    for _ in range(MAX_DEPTH):
        if node is None or node.type == "identifier":
            return Declarator(node, type_, function, pack)
        kind = node.type.removeprefix("abstract_")
        inner = node.child_by_field_name("declarator")
        if kind in ("pointer_declarator", "pointer_type_declarator"):
            const = any(low.spelling(part) == "const" for part in node.named_children)
            type_, function = ir.PointerTo(low.between(start, low.start(node) + 1), type_, const), None
        elif kind == "reference_declarator":
            at = low.between(start, low.end(node.children[0]))
            type_, function = ir.ReferenceTo(at, type_, has(node, "&&")), None
            inner = node.named_children[0] if node.named_child_count else None
        elif kind == "array_declarator":
            size = node.child_by_field_name("size")
            length = low.expression(size) if size else None
            type_, function = ir.ArrayOf(low.between(start, low.end(node)), type_, length), None
        elif kind == "function_declarator":
            is_own = declares and inner is not None and inner.type != "parenthesized_declarator"
            type_, function = _function_type(low, node, type_, is_own), node
        elif kind in _WRAPPERS:
            pack |= kind == "variadic_declarator"
            inner = node.named_children[0] if node.named_child_count else None
        elif kind != "init_declarator":
            return Declarator(node, type_, function, pack)
        node = inner
    raise TooDeep


def _function_type(low: Lowering, node: Node, result: ir.TypeExpr, is_declared: bool) -> ir.FunctionOf:
    at = low.between(result.at.start, low.end(node))
    with low.nested():
        parameters = (
            () if is_declared else tuple(map(partial(type_descriptor, low), parameter_nodes(low, node)))
        )
        return ir.FunctionOf(at, trailing_result(low, node) or result, parameters)


def trailing_result(low: Lowering, declarator: Node) -> ir.TypeExpr | None:
    for part in declarator.named_children:
        if part.type == "trailing_return_type":
            return type_descriptor(low, first(part))
    return None


def parameter_nodes(low: Lowering, declarator: Node) -> list[Node]:
    parameters = declarator.child_by_field_name("parameters")
    nodes = [node for node in parameters.named_children if node.type != "ERROR"] if parameters else []
    return [] if len(nodes) == 1 and low.spelling(nodes[0]) == "void" else nodes


def variable_of(low: Lowering, at: ir.Place, declarator: Declarator, **details: Any) -> ir.Variable:
    """Also brings the name into scope."""
    node = declarator.name
    bindings: tuple[str, ...] = ()
    name = ""
    name_at = name_place(low, node) if node else low.between(at.end, at.end)
    if node and node.is_missing:
        pass
    elif node and node.type in _WORDS:
        name = low._text[name_at.start : name_at.end]
    elif node and node.type == "structured_binding_declarator":
        bindings = tuple(map(low.spelling, node.named_children))
    elif node:
        name = name_parts(low, node)[-1].identifier
    for declared in (name, *bindings):
        low.names[declared] = "value" if details.get("template") is None else "template"
    if declarator.pack:
        low.names[f"{name}..."] = "value"
    return ir.Variable(at, name, name_at, declarator.type, pack=declarator.pack, bindings=bindings, **details)


def name_place(low: Lowering, node: Node) -> ir.Place:
    """The place of the last identifier in a name."""
    while node.type in _COMPOUND_NAMES:
        node = child(node, "name")
    return low.at(node)
