"""Lowers what has a body: functions, lambdas, structs and enums. This completes the lowering."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import (
    Context,
    Declarator,
    Kind,
    Lowering,
    Malformed,
    TooDeep,
    child,
    first,
    has,
)
from warplens_rules.model.lowering.declarations import (
    SPACES,
    UNNAMED,
    alignment_of,
    declaration_in,
    declare,
    layout_attributes,
    start_of,
    template_parameters,
)
from warplens_rules.model.lowering.expressions import arguments_of, lower_expression
from warplens_rules.model.lowering.statements import lower_block
from warplens_rules.model.lowering.types import (
    base_type,
    declarator_of,
    expressions_in,
    name_parts,
    name_place,
    named_type,
    parameter_nodes,
    specified_type,
    trailing_result,
    type_in,
    variable_of,
)
from warplens_rules.syntax.fragment import Annotation, Fragment
from warplens_rules.syntax.text import IDENTIFIER

# After a plain `f()`, the grammar may take `{ {} }` for an initialiser.
_BODY_FRAME = "f():f()"
_UNNAMED_BASE = re.compile(r"enum\s*:([\w:\s]+)\{")
# What follows the parameters, and the specifier that it counts as if that is not its own spelling.
_METHOD_WORDS = {
    "type_qualifier": "",
    "ref_qualifier": "",
    "virtual_specifier": "virtual",
    "requires_clause": "requires",
}


def _parameters(
    low: Lowering, declarator: Node, invented: list[ir.TemplateParameter]
) -> tuple[ir.Variable, ...]:
    parameters = []
    for node in parameter_nodes(low, declarator):
        default, before = node.child_by_field_name("default_value"), len(invented)
        low.invented = invented
        try:
            base = base_type(low, node)
        finally:
            low.invented = None
        found = declarator_of(low, node.child_by_field_name("declarator"), base)
        if found.pack and len(invented) > before:
            invented[-1] = replace(invented[-1], pack=True)
        parameters.append(
            variable_of(low, low.whole(node), found, initial=low.expression(default) if default else None)
        )
    return tuple(parameters)


def lower_function(
    low: Lowering,
    node: Node,
    declarator: Declarator,
    name: str,
    annotations: list[Annotation],
    common: dict[str, Any],
) -> ir.Function:
    assert declarator.name and declarator.function and isinstance(declarator.type, ir.FunctionOf)
    signature, result = declarator.function, declarator.type.result
    typeless = not node.child_by_field_name("type") and not name.startswith("operator")
    # `TEST(suite, name) { ... }` and `PYBIND11_MODULE(name, m) { ... }`
    macro = typeless and common["scope"][-1:] != (name.lstrip("~"),)
    words = {
        _METHOD_WORDS.get(part.type) or low.spelling(part)
        for part in signature.named_children
        if part.type in _METHOD_WORDS
    }
    words |= {word for word in ("delete", "default") if has(node, f"{word}_method_clause")}
    if re.search(r"=\s*delete\s*;$", low.code[low.end(signature) : low.end(node)]):
        words.add("delete")
    common["specifiers"] |= words
    bounds = [
        found for found in annotations if "launch_bounds" in found.word.lower() and found.opening < found.end
    ]
    clusters = [found for found in annotations if "cluster_dims" in found.word and found.opening < found.end]
    low.names.setdefault(name, "function")
    with low.nested():
        invented: list[ir.TemplateParameter] = []
        parameters = () if macro else _parameters(low, signature, invented)
        if invented:
            common["template"] = (*(common["template"] or ()), *invented)
        lower_body = (
            _deferred_body(low, node)
            if node.child_by_field_name("body") or has(node, "try_statement")
            else None
        )
        return ir.Function(
            low.between(start_of(low, node), low.end(node)),
            name,
            name_place(low, declarator.name),
            None if typeless and not macro else result,
            parameters,
            lower_body,
            has(child(signature, "parameters"), "..."),
            expressions_in(low, bounds[0].opening + 1, bounds[0].end - 1) if bounds else (),
            expressions_in(low, clusters[0].opening + 1, clusters[0].end - 1) if clusters else (),
            **common,
        )


def _initialisers(low: Lowering, node: Node) -> tuple[ir.Call, ...]:
    calls = []
    for listed in (part for part in node.named_children if part.type == "field_initializer_list"):
        for item in listed.named_children:
            name, values = first(item), first(item, "argument_list", "initializer_list")
            callee = ir.Name(low.at(name), name_parts(low, name))
            calls.append(ir.Call(low.at(item), callee, arguments_of(low, values)))
    return tuple(calls)


def _deferred_body(low: Lowering, node: Node) -> Callable[[], ir.Body]:
    body = node.child_by_field_name("body") or first(node, "try_statement")
    if body.type == "try_statement":
        body = child(body, "body")
    initialisers, start = _initialisers(low, node), low.start(body)
    end = (low.bodies or {}).get(start, low.end(body))
    chunk, code, names, outer_kind, broken = (low.chunk, low.code, low.names, low.outer_kind, node.has_error)

    def lower() -> ir.Body:
        block, damaged = _body_of(chunk, code, start, end, names, outer_kind)
        return ir.Body(block, initialisers, damaged or broken)

    return lower


def lower_closure(low: Lowering, node: Node) -> ir.Function:
    at, signature = low.at(node), node.child_by_field_name("declarator")
    listed, block = node.child_by_field_name("template_parameters"), child(node, "body")
    words = frozenset(found.word for found in low.fragment.annotations(at.start, low.start(block))) & SPACES
    with low.nested():
        invented: list[ir.TemplateParameter] = []
        written = template_parameters(low, listed) if listed else ()
        parameters = _parameters(low, signature, invented) if signature else ()
        template = (*written, *invented) or None
        if signature and any(low.spelling(part) == "mutable" for part in signature.named_children):
            words |= {"mutable"}
        result = (trailing_result(low, signature) if signature else None) or named_type(at, "auto")
        if low.start(block) in (low.bodies or {}):
            lower_body = _deferred_body(low, node)
        else:
            body = ir.Body(low.block(block), damaged=node.has_error)

            def lower_body() -> ir.Body:
                return body

    name_at = low.at(child(node, "captures"))
    return ir.Function(
        at, "operator()", name_at, result, parameters, lower_body, specifiers=words, template=template
    )


def define_type(low: Lowering, node: Node, declarator: Node | None) -> str:
    context, written, body = low.context, node.child_by_field_name("name"), child(node, "body")
    typedef = node.parent is not None and node.parent.type == "type_definition"
    if not written and typedef and declarator and declarator.type in ("type_identifier", "primitive_type"):
        written = declarator
    if written:
        *outer, (name, specialises) = name_parts(low, written)
    else:
        # Named after something that the same declaration declares, by which it can be found again.
        words = IDENTIFIER.findall(low.spelling(declarator or body))
        outer, specialises = [], None
        name = UNNAMED + (
            words[0] if words and (declarator or node.type == "enum_specifier") else str(low.start(body))
        )
    low.names[name] = "type" if context.template is None else "template"
    scope = (*context.scope, *(step.identifier for step in outer))
    at = low.between(low.whole(node).start if context.start is None else context.start, low.end(node))
    name_at = name_place(low, written) if written else low.at(node.children[0])
    around = low.fragment.annotations(low.start(node), low.start(body))
    following = low.fragment.annotations(at.end, len(low.code))[:1]
    around += [found for found in following if not low.code[at.end : found.start].strip()]
    specifiers = layout_attributes(low, around) | context.specifiers & {"requires"}
    if node.type == "enum_specifier":
        low.defined = [*low.defined, _enum(low, node, at, name, name_at, scope, specifiers)]
        return name
    clauses = [clause for clause in node.named_children if clause.type == "base_class_clause"]
    struct = ir.Struct(
        at,
        name,
        name_at,
        _members(low, body, Context((*scope, name)), node.type == "class_specifier"),
        tuple(base for clause in clauses for base in _bases(low, clause)),
        node.type == "union_specifier",
        alignment_of(low, around),
        low.chunk.pack_at(low.end(body) - 1),
        any(has(clause, "virtual") for clause in clauses),
        scope=scope,
        specifiers=specifiers,
        template=context.template,
        specialises=specialises,
    )
    low.defined = [*low.defined, struct]
    return name


def _bases(low: Lowering, clause: Node) -> list[ir.TypeExpr]:
    bases: list[ir.TypeExpr] = []
    for part in clause.children:
        if part.type == "..." and bases:
            # A pack of bases is not expanded, so it stands as a type that is not known.
            bases[-1] = named_type(bases[-1].at, "...")
        elif part.is_named and part.type != "access_specifier":
            bases.append(specified_type(low, part, set()))
    return bases


def _members(low: Lowering, body: Node, context: Context, private: bool) -> tuple[ir.Declaration, ...]:
    members: list[ir.Declaration] = []
    hidden = context._replace(specifiers=frozenset({"private"}))
    with low.nested():
        for node in body.named_children:
            if node.type == "access_specifier":
                private = low.spelling(node) != "public"
            try:
                members += low.declare(node, hidden if private else context)
            except Malformed:
                low.damaged = True
    return tuple(members)


def _enum(
    low: Lowering,
    node: Node,
    at: ir.Place,
    name: str,
    name_at: ir.Place,
    scope: tuple[str, ...],
    specifiers: frozenset[str],
) -> ir.Enum:
    scoped = has(node, "class") or has(node, "struct")
    inner = (*scope, name) if scoped else scope
    enumerators, base, offset = [], None, 0
    for item in child(node, "body").named_children:
        if item.type != "enumerator":
            continue
        if value := item.child_by_field_name("value"):
            base, offset = low.expression(value), 0
        label = child(item, "name")
        low.names[low.spelling(label)] = "value"
        enumerators.append(
            ir.Enumerator(low.at(item), low.spelling(label), low.at(label), base, offset, scope=inner)
        )
        offset += 1
    written = node.child_by_field_name("base")
    underlying = specified_type(low, written, set()) if written else None
    if blanked := _UNNAMED_BASE.match(low.code, low.start(node)):
        # The grammar allows an underlying type only after a name, so the parser did not see this one.
        underlying = type_in(low, *blanked.span(1))
    return ir.Enum(
        at, name, name_at, tuple(enumerators), underlying, scoped, scope=scope, specifiers=specifiers
    )


class WholeLowering(Lowering):
    expression = lower_expression
    block = lower_block
    declare = declare
    declaration_in = declaration_in
    function = lower_function
    closure = lower_closure
    define_type = define_type


def _body_of(
    chunk: ir.Chunk,
    code: str,
    start: int,
    end: int,
    names: ChainMap[str, Kind],
    outer_kind: Callable[[str], Kind | None],
) -> tuple[ir.Block, bool]:
    """A function's body, and whether it is damaged."""
    lowering = WholeLowering(chunk, Fragment(code, start, end, _BODY_FRAME), code, names, outer_kind)
    at = ir.Place(chunk, start, end)
    try:
        block, alone = lowering.run(
            lambda root: (lowering.block(child(first(root), "body")), root.named_child_count == 1)
        )
    except (Malformed, TooDeep):
        return ir.Block(at, ()), True
    return ir.Block(at, block.statements), lowering.damaged or not alone
