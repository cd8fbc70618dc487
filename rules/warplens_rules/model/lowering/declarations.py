"""Lowers templates, aliases and variables, and tells them from functions."""

from __future__ import annotations

import re
from typing import Any

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import Context, Declarator, Lowering, Malformed, child, first, has
from warplens_rules.model.lowering.expressions import arguments_of
from warplens_rules.model.lowering.types import (
    TAGGED_TYPES,
    base_type,
    declarator_of,
    expression_in,
    expressions_in,
    name_parts,
    name_place,
    named_type,
    parameter_nodes,
    specified_type,
    type_descriptor,
    type_in,
    variable_of,
)
from warplens_rules.syntax.fragment import Annotation
from warplens_rules.syntax.text import IDENTIFIER, closing

UNNAMED = "__unnamed_"
SPACES = frozenset({"__global__", "__device__", "__host__", "__shared__", "__constant__", "__managed__"})
_KEYWORDS = frozenset({"static", "extern", "constexpr", "inline", "virtual", "explicit", "friend", "mutable"})
_ATTRIBUTE = re.compile(r"\b(?:__)?(packed|no_unique_address)(?:__)?\b")
# What a bare `aligned` attribute asks for.
_LARGEST_ALIGNMENT = 16
_ALIGNMENTS = frozenset({"__align__", "__builtin_align__", "alignas", "_Alignas"})
_ALIGNED = re.compile(r"\b(?:aligned|__aligned__|align)\b\s*(\()?")
_DECLARATIONS = ("declaration", "field_declaration", "function_definition", "template_instantiation")


def _macro_specifiers(word: str) -> set[str]:
    """What a macro such as C10_HOST_DEVICE or CUTLASS_DEVICE stands for, going by its name."""
    parts = {"HOST": "__host__", "DEVICE": "__device__", "INLINE": "inline"}
    found = {meaning for part, meaning in parts.items() if part in word.upper()}
    return found | {"__global__"} if word.endswith("_GLOBAL") else found


def is_unnamed_bits(declarator: Node) -> bool:
    """The grammar has no `unsigned : 3`, and makes up a name."""
    following = declarator.next_named_sibling
    return declarator.is_missing and following is not None and following.type == "bitfield_clause"


def declaration_in(low: Lowering, at: ir.Place) -> ir.Statement:
    context = Context(local=True, start=at.start)
    # No expression starts with a storage class, and this one leaves no trace in the IR.
    declared = low.aside(
        at.start, at.end, "thread_local ", "", lambda root: low.declare(first(root), context)
    )
    low.names.update(dict.fromkeys((declaration.name for declaration in declared), "value"))
    return ir.Declare(at, tuple(declared))


def declare(low: Lowering, node: Node, context: Context) -> list[ir.Declaration]:
    saved = low.context, low.defined
    low.context, low.defined = context, []
    try:
        declared = _declare_by_kind(low, node, context)
        return [*low.defined, *declared]
    finally:
        low.context, low.defined = saved


def _declare_by_kind(low: Lowering, node: Node, context: Context) -> list[ir.Declaration]:
    match node.type:
        case kind if kind in _DECLARATIONS:
            return _declarators(low, node)
        case kind if kind in TAGGED_TYPES and node.child_by_field_name("body"):
            type_ = named_type(low.at(node), low.define_type(node, None))
            return _anonymous_member(low, node, type_) if context.local else []
        case "template_declaration":
            return _template(low, node)
        case "type_definition":
            return _typedef(low, node)
        case "alias_declaration":
            return [_alias(low, node, child(node, "name"), type_descriptor(low, child(node, "type")))]
        case "namespace_alias_definition":
            target = node.named_children[-1]
            parts = tuple(map(ir.NamePart, IDENTIFIER.findall(low.spelling(target))))
            return [_alias(low, node, child(node, "name"), ir.NamedType(low.at(target), parts))]
        case "using_declaration" if not has(node, "namespace") and not has(node, "enum"):
            target = first(node)
            parts = name_parts(low, target)
            type_ = ir.NamedType(low.at(target), parts)
            return [
                ir.Alias(
                    low.at(node),
                    parts[-1].identifier,
                    name_place(low, target),
                    type_,
                    imports=True,
                    scope=context.scope,
                )
            ]
        case "using_declaration" if context.local and has(node, "namespace"):
            namespace = ir.NamedType(low.at(first(node)), name_parts(low, first(node)))
            return [ir.UsingNamespace(low.at(node), "", namespace.at, namespace)]
        case "linkage_specification":
            return _within(low, node, child(node, "body"), 'extern "C"')
        case "friend_declaration" if node.named_child_count:
            return _within(low, node, node.named_children[-1], "friend")
    return []


def _within(low: Lowering, outer: Node, node: Node, specifier: str) -> list[ir.Declaration]:
    context = low.context
    with low.nested():
        return low.declare(
            node, context._replace(specifiers=context.specifiers | {specifier}, start=start_of(low, outer))
        )


def start_of(low: Lowering, node: Node) -> int:
    return low.whole(node).start if low.context.start is None else low.context.start


def _template(low: Lowering, node: Node) -> list[ir.Declaration]:
    context = low.context
    with low.nested():
        parameters = (*(context.template or ()), *template_parameters(low, child(node, "parameters")))
        inner = context._replace(template=parameters, start=start_of(low, node))
        if has(node, "requires_clause"):
            inner = inner._replace(specifiers=context.specifiers | {"requires"})
        declared = low.declare(node.named_children[-1], inner)
    low.names.update(dict.fromkeys((declaration.name for declaration in declared), "template"))
    return declared


def template_parameters(low: Lowering, listed: Node) -> tuple[ir.TemplateParameter, ...]:
    return tuple(_template_parameter(low, node) for node in listed.named_children if node.type != "ERROR")


def _template_parameter(low: Lowering, node: Node) -> ir.TemplateParameter:
    at, kind = low.at(node), node.type
    if kind == "template_template_parameter_declaration":
        parameter = _template_parameter(low, node.named_children[-1])
        low.names[parameter.name] = "template"
        return parameter
    written = node.child_by_field_name("default_type") or node.child_by_field_name("default_value")
    if "type_parameter" not in kind:
        variable = variable_of(
            low, at, declarator_of(low, node.child_by_field_name("declarator"), base_type(low, node))
        )
        value = low.expression(written) if written else None
        return ir.TemplateParameter(at, variable.name, variable.type, value, variable.pack)
    names = [part for part in node.named_children if part != written]
    name, pack = low.spelling(names[0]) if names else "", has(node, "...")
    default = specified_type(low, written, set()) if written else None
    if written and (end := low.fragment.stand_ins.get(low.start(written))):
        default = type_in(low, low.start(written), end)
    low.names.update({name: "type", f"{name}...": "type"} if pack else {name: "type"})
    return ir.TemplateParameter(at, name, None, default, pack)


def _alias(low: Lowering, node: Node, name: Node, type_: ir.TypeExpr) -> ir.Alias:
    low.names[low.spelling(name)] = "type"
    at = low.between(start_of(low, node), low.end(node))
    scope, template = low.context.scope, low.context.template
    # Those before the name of `typedef struct {...} name` belong to the struct.
    alignment = alignment_of(low, low.fragment.annotations(type_.at.end, at.end))
    return ir.Alias(
        at,
        low.spelling(name),
        low.at(name),
        type_,
        False,
        alignment,
        scope=scope,
        template=template,
        specifiers=low.context.specifiers & {"private"},
    )


def _typedef(low: Lowering, node: Node) -> list[ir.Declaration]:
    base = base_type(low, node)
    aliases: list[ir.Declaration] = []
    for name, type_, _, _ in (
        declarator_of(low, part, base) for part in node.children_by_field_name("declarator")
    ):
        # `typedef struct S S` would otherwise name only itself.
        if name and not (isinstance(type_, ir.NamedType) and type_.parts == ((low.spelling(name), None),)):
            aliases.append(_alias(low, node, name, type_))
    return aliases


def _specifiers(low: Lowering, node: Node, annotations: list[Annotation]) -> frozenset[str]:
    found = set(low.context.specifiers)
    for part in node.children:
        if (kind := part.type) in _KEYWORDS or kind.endswith(("_specifier", "_qualifier")):
            found |= _KEYWORDS & {low.code[low.start(part) : low.end(part)][:20].partition("(")[0]}
    for annotation in annotations:
        found |= {annotation.word} if annotation.word in SPACES else _macro_specifiers(annotation.word)
    return frozenset(found) if found else low.context.specifiers


def layout_attributes(low: Lowering, annotations: list[Annotation]) -> frozenset[str]:
    """Those that change a layout."""
    return frozenset(x for each in annotations for x in _ATTRIBUTE.findall(low.code, each.start, each.end))


def alignment_of(low: Lowering, annotations: list[Annotation]) -> ir.Expr | None:
    for word, _, opening, end in annotations:
        if word not in _ALIGNMENTS:
            aligned = _ALIGNED.search(low.code, opening, end)
            if not aligned:
                continue
            if not aligned[1]:
                return ir.Number(low.between(*aligned.span()), _LARGEST_ALIGNMENT, "int")
            opening, end = aligned.end() - 1, closing(low.code, aligned.end() - 1)
        text = low.code[opening + 1 : end - 1].strip()
        if text.split()[:1] in (["int"], ["float"], ["double"], ["long"]) or low.kind(text) == "type":
            return ir.SizeOf(low.between(opening, end), "alignof", type_in(low, opening + 1, end - 1))
        return expression_in(low, opening + 1, end - 1)
    return None


def _declarators(low: Lowering, node: Node) -> list[ir.Declaration]:
    start, written = start_of(low, node), node.child_by_field_name("type")
    base = base_type(low, node) if written else named_type(low.at(node), "void")
    listed = node.children_by_field_name("declarator")
    if not listed:
        return _anonymous_member(low, node, base)
    annotations = low.fragment.annotations(start, low.start(listed[0]))
    if written and (body := written.child_by_field_name("body")):
        annotations = [found for found in annotations if not low.start(written) < found.start < low.end(body)]
    declared: list[ir.Declaration] = []
    for number, part in enumerate(listed):
        declarator = declarator_of(low, part, base, declares=True)
        if not written and not declarator.function:
            declarator = _conversion(low, part)
        if declarator.name is None or (declarator.name.is_missing and not is_unnamed_bits(part)):
            continue
        own = annotations[:]
        if low.fragment.is_annotated:
            own += low.fragment.annotations(low.start(part), low.start(declarator.name))
        *outer, last = name_parts(low, declarator.name)
        instantiated = node.type == "template_instantiation"
        common: dict[str, Any] = {
            "scope": (*low.context.scope, *[step.identifier for step in outer]),
            "specifiers": _specifiers(low, node, own),
            "template": low.context.template,
            "specialises": (last.arguments or ()) if instantiated else last.arguments,
            "owner_arguments": outer[-1].arguments if outer else None,
        }
        if declarator.function and not _constructs(low, node, declarator):
            declared.append(low.function(node, declarator, last.identifier, own, common))
            continue
        following = low.start(listed[number + 1]) if number + 1 < len(listed) else low.end(node)
        if low.fragment.is_annotated:
            own += low.fragment.annotations(low.end(declarator.name), _value_start(low, part, following))
        alignment = alignment_of(low, own) if own else None
        if own:
            common["specifiers"] |= layout_attributes(low, own)
        declared.append(_variable(low, node, part, declarator, following, alignment=alignment, **common))
    return declared


def _value_start(low: Lowering, declarator: Node, otherwise: int) -> int:
    value = declarator.child_by_field_name("value")
    return min(low.start(value), otherwise) if value else otherwise


def _anonymous_member(low: Lowering, node: Node, type_: ir.TypeExpr) -> list[ir.Declaration]:
    defined = low.defined
    if not defined or not isinstance(defined[-1], ir.Struct) or not defined[-1].name.startswith(UNNAMED):
        return []
    return [ir.Variable(low.at(node), "", low.at(node), type_, scope=low.context.scope)]


def _conversion(low: Lowering, name: Node) -> Declarator:
    """`operator float() const`."""
    node = name
    while node.type == "qualified_identifier":
        node = child(node, "name")
    if node.type != "operator_cast":
        raise Malformed
    return declarator_of(low, child(node, "declarator"), base_type(low, node))._replace(name=name)


def _constructs(low: Lowering, node: Node, declarator: Declarator) -> bool:
    """Whether `T x(a, b);` makes an object. It has the shape of a prototype."""
    assert declarator.function and isinstance(declarator.type, ir.FunctionOf)
    parameters = parameter_nodes(low, declarator.function)
    result = declarator.type.result.text
    if (
        node.type != "declaration"
        or not parameters
        or result == "void"
        or not node.child_by_field_name("type")
    ):
        return False
    kinds = []
    for parameter in parameters:
        text, written = low.spelling(parameter), child(parameter, "type")
        if re.match(r"[\w:]+\s+\w|.*[*&]$", text, re.DOTALL):
            return False
        built_in = written.type in ("primitive_type", "sized_type_specifier")
        name = low.spelling(written).rpartition("::")[2]
        kinds.append(None if "(" in text else "type" if built_in else low.kind(name))
    return "type" not in kinds and (low.context.local or "value" in kinds or result == "dim3")


def _variable(
    low: Lowering, node: Node, part: Node, declarator: Declarator, following: int, **details: Any
) -> ir.Variable:
    end, value = (
        low.end(part),
        part.child_by_field_name("value") if part.type == "init_declarator" else None,
    )
    # Fields and conditions keep their initial values and widths beside the declarator.
    sibling = part.next_named_sibling
    while sibling and low.start(sibling) < following and sibling.type != "ERROR" and not sibling.is_missing:
        if sibling.type == "bitfield_clause":
            details["bits"] = low.expression(first(sibling))
        elif sibling.type != "gnu_asm_expression":
            value = sibling
        end, sibling = low.end(sibling), sibling.next_named_sibling
    if declarator.function and isinstance(declarator.type, ir.FunctionOf):
        listed = child(declarator.function, "parameters")
        details["arguments"] = expressions_in(low, low.start(listed) + 1, low.end(listed) - 1)
        declarator = declarator._replace(type=declarator.type.result)
    elif value and value.type == "argument_list":
        details["arguments"] = arguments_of(low, value)
    elif value:
        details["initial"] = low.expression(value)
    return variable_of(low, low.between(start_of(low, node), end), declarator, **details)
