"""Lowers templates, aliases and variables, and tells them from functions."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import Malformed, child, first, has
from warplens_rules.model.lowering.statements import StatementLowering
from warplens_rules.model.lowering.types import TAGGED_TYPES, Declarator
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


class Context(NamedTuple):
    """What the surroundings add to a declaration. `start` is where its `template<...>` begins."""

    scope: tuple[str, ...] = ()
    specifiers: frozenset[str] = frozenset()
    template: tuple[ir.TemplateParameter, ...] | None = None
    start: int | None = None
    local: bool = False


_LOCAL = Context(local=True)


def _macro_specifiers(word: str) -> set[str]:
    """What a macro such as C10_HOST_DEVICE or CUTLASS_DEVICE stands for, going by its name."""
    parts = {"HOST": "__host__", "DEVICE": "__device__", "INLINE": "inline"}
    found = {meaning for part, meaning in parts.items() if part in word.upper()}
    return found | {"__global__"} if word.endswith("_GLOBAL") else found


def is_unnamed_bits(declarator: Node) -> bool:
    """The grammar has no `unsigned : 3`, and makes up a name."""
    following = declarator.next_named_sibling
    return declarator.is_missing and following is not None and following.type == "bitfield_clause"


class DeclarationLowering(StatementLowering):
    context = _LOCAL
    # The structs and enums that the declaration at hand defines inside a type specifier.
    defined: Sequence[ir.Declaration] = ()

    def declarations(self, node: Node) -> list[ir.Declaration]:
        return self.declare(node, _LOCAL)

    def declaration_in(self, at: ir.Place) -> ir.Statement:
        context = Context(local=True, start=at.start)
        # No expression starts with a storage class, and this one leaves no trace in the IR.
        declared = self.aside(
            at.start, at.end, "thread_local ", "", lambda root: self.declare(first(root), context)
        )
        self.names.update(dict.fromkeys((declaration.name for declaration in declared), "value"))
        return ir.Declare(at, tuple(declared))

    def declare(self, node: Node, context: Context) -> list[ir.Declaration]:
        saved = self.context, self.defined
        self.context, self.defined = context, []
        try:
            declared = self._declare_by_kind(node, context)
            return [*self.defined, *declared]
        finally:
            self.context, self.defined = saved

    def _declare_by_kind(self, node: Node, context: Context) -> list[ir.Declaration]:
        match node.type:
            case kind if kind in _DECLARATIONS:
                return self._declarators(node)
            case kind if kind in TAGGED_TYPES and node.child_by_field_name("body"):
                type_ = self.named(self.at(node), self.define_type(node, None))
                return self._anonymous_member(node, type_) if context.local else []
            case "template_declaration":
                return self._template(node)
            case "type_definition":
                return self._typedef(node)
            case "alias_declaration":
                return [self._alias(node, child(node, "name"), self.type_descriptor(child(node, "type")))]
            case "namespace_alias_definition":
                target = node.named_children[-1]
                parts = tuple(map(ir.NamePart, IDENTIFIER.findall(self.spelling(target))))
                return [self._alias(node, child(node, "name"), ir.NamedType(self.at(target), parts))]
            case "using_declaration" if not has(node, "namespace") and not has(node, "enum"):
                target = first(node)
                parts = self.name_parts(target)
                type_ = ir.NamedType(self.at(target), parts)
                return [
                    ir.Alias(
                        self.at(node),
                        parts[-1].identifier,
                        self.name_place(target),
                        type_,
                        imports=True,
                        scope=context.scope,
                    )
                ]
            case "using_declaration" if context.local and has(node, "namespace"):
                namespace = ir.NamedType(self.at(first(node)), self.name_parts(first(node)))
                return [ir.UsingNamespace(self.at(node), "", namespace.at, namespace)]
            case "linkage_specification":
                return self._within(node, child(node, "body"), 'extern "C"')
            case "friend_declaration" if node.named_child_count:
                return self._within(node, node.named_children[-1], "friend")
        return []

    def _within(self, outer: Node, node: Node, specifier: str) -> list[ir.Declaration]:
        context = self.context
        with self.nested():
            return self.declare(
                node,
                context._replace(specifiers=context.specifiers | {specifier}, start=self._start_of(outer)),
            )

    def _start_of(self, node: Node) -> int:
        return self.whole(node).start if self.context.start is None else self.context.start

    def _template(self, node: Node) -> list[ir.Declaration]:
        context = self.context
        with self.nested():
            parameters = (*(context.template or ()), *self._template_parameters(child(node, "parameters")))
            inner = context._replace(template=parameters, start=self._start_of(node))
            if has(node, "requires_clause"):
                inner = inner._replace(specifiers=context.specifiers | {"requires"})
            declared = self.declare(node.named_children[-1], inner)
        self.names.update(dict.fromkeys((declaration.name for declaration in declared), "template"))
        return declared

    def _template_parameters(self, listed: Node) -> tuple[ir.TemplateParameter, ...]:
        return tuple(self._template_parameter(node) for node in listed.named_children if node.type != "ERROR")

    def _template_parameter(self, node: Node) -> ir.TemplateParameter:
        at, kind = self.at(node), node.type
        if kind == "template_template_parameter_declaration":
            parameter = self._template_parameter(node.named_children[-1])
            self.names[parameter.name] = "template"
            return parameter
        written = node.child_by_field_name("default_type") or node.child_by_field_name("default_value")
        if "type_parameter" not in kind:
            variable = self.variable(
                at, self.declarator(node.child_by_field_name("declarator"), self.base_type(node))
            )
            value = self.expression(written) if written else None
            return ir.TemplateParameter(at, variable.name, variable.type, value, variable.pack)
        names = [part for part in node.named_children if part != written]
        name, pack = self.spelling(names[0]) if names else "", has(node, "...")
        default = self.specifier(written, set()) if written else None
        if written and (end := self.fragment.stand_ins.get(self.start(written))):
            default = self.type_in(self.start(written), end)
        self.names.update({name: "type", f"{name}...": "type"} if pack else {name: "type"})
        return ir.TemplateParameter(at, name, None, default, pack)

    def _alias(self, node: Node, name: Node, type_: ir.TypeExpr) -> ir.Alias:
        self.names[self.spelling(name)] = "type"
        at = self.between(self._start_of(node), self.end(node))
        scope, template = self.context.scope, self.context.template
        # Those before the name of `typedef struct {...} name` belong to the struct.
        alignment = self._alignment(self.fragment.annotations(type_.at.end, at.end))
        return ir.Alias(
            at, self.spelling(name), self.at(name), type_, False, alignment, scope=scope, template=template
        )

    def _typedef(self, node: Node) -> list[ir.Declaration]:
        base = self.base_type(node)
        aliases: list[ir.Declaration] = []
        for name, type_, _, _ in (
            self.declarator(part, base) for part in node.children_by_field_name("declarator")
        ):
            # `typedef struct S S` would otherwise name only itself.
            if name and not (
                isinstance(type_, ir.NamedType) and type_.parts == ((self.spelling(name), None),)
            ):
                aliases.append(self._alias(node, name, type_))
        return aliases

    def _specifiers(self, node: Node, annotations: list[Annotation]) -> frozenset[str]:
        found = set(self.context.specifiers)
        for part in node.children:
            if (kind := part.type) in _KEYWORDS or kind.endswith(("_specifier", "_qualifier")):
                found |= _KEYWORDS & {self.code[self.start(part) : self.end(part)][:20].partition("(")[0]}
        for annotation in annotations:
            found |= {annotation.word} if annotation.word in SPACES else _macro_specifiers(annotation.word)
        return frozenset(found) if found else self.context.specifiers

    def _attributes(self, annotations: list[Annotation]) -> frozenset[str]:
        """Those that change a layout."""
        return frozenset(
            x for each in annotations for x in _ATTRIBUTE.findall(self.code, each.start, each.end)
        )

    def _alignment(self, annotations: list[Annotation]) -> ir.Expr | None:
        for word, _, opening, end in annotations:
            if word not in _ALIGNMENTS:
                aligned = _ALIGNED.search(self.code, opening, end)
                if not aligned:
                    continue
                if not aligned[1]:
                    return ir.Number(self.between(*aligned.span()), _LARGEST_ALIGNMENT, "int")
                opening, end = aligned.end() - 1, closing(self.code, aligned.end() - 1)
            text = self.code[opening + 1 : end - 1].strip()
            if text.split()[:1] in (["int"], ["float"], ["double"], ["long"]) or self.kind(text) == "type":
                return ir.SizeOf(self.between(opening, end), "alignof", self.type_in(opening + 1, end - 1))
            return self.expression_in(opening + 1, end - 1)
        return None

    def _declarators(self, node: Node) -> list[ir.Declaration]:
        start, written = self._start_of(node), node.child_by_field_name("type")
        base = self.base_type(node) if written else self.named(self.at(node), "void")
        listed = node.children_by_field_name("declarator")
        if not listed:
            return self._anonymous_member(node, base)
        annotations = self.fragment.annotations(start, self.start(listed[0]))
        if written and (body := written.child_by_field_name("body")):
            annotations = [
                found for found in annotations if not self.start(written) < found.start < self.end(body)
            ]
        declared: list[ir.Declaration] = []
        for number, part in enumerate(listed):
            declarator = self.declarator(part, base, declares=True)
            if not written and not declarator.function:
                declarator = self._conversion(part)
            if declarator.name is None or (declarator.name.is_missing and not is_unnamed_bits(part)):
                continue
            own = annotations[:]
            if self.fragment.is_annotated:
                own += self.fragment.annotations(self.start(part), self.start(declarator.name))
            *outer, last = self.name_parts(declarator.name)
            instantiated = node.type == "template_instantiation"
            common: dict[str, Any] = {
                "scope": (*self.context.scope, *[step.identifier for step in outer]),
                "specifiers": self._specifiers(node, own),
                "template": self.context.template,
                "specialises": (last.arguments or ()) if instantiated else last.arguments,
                "owner_arguments": outer[-1].arguments if outer else None,
            }
            if declarator.function and not self._constructs(node, declarator):
                declared.append(self._function(node, declarator, last.identifier, own, common))
                continue
            following = self.start(listed[number + 1]) if number + 1 < len(listed) else self.end(node)
            if self.fragment.is_annotated:
                own += self.fragment.annotations(
                    self.end(declarator.name), self._value_start(part, following)
                )
            alignment = self._alignment(own) if own else None
            if own:
                common["specifiers"] |= self._attributes(own)
            declared.append(self._variable(node, part, declarator, following, alignment=alignment, **common))
        return declared

    def _value_start(self, declarator: Node, otherwise: int) -> int:
        value = declarator.child_by_field_name("value")
        return min(self.start(value), otherwise) if value else otherwise

    def _anonymous_member(self, node: Node, type_: ir.TypeExpr) -> list[ir.Declaration]:
        defined = self.defined
        if not defined or not isinstance(defined[-1], ir.Struct) or not defined[-1].name.startswith(UNNAMED):
            return []
        return [ir.Variable(self.at(node), "", self.at(node), type_, scope=self.context.scope)]

    def _conversion(self, name: Node) -> Declarator:
        """`operator float() const`."""
        node = name
        while node.type == "qualified_identifier":
            node = child(node, "name")
        if node.type != "operator_cast":
            raise Malformed
        return self.declarator(child(node, "declarator"), self.base_type(node))._replace(name=name)

    def _constructs(self, node: Node, declarator: Declarator) -> bool:
        """Whether `T x(a, b);` makes an object. It has the shape of a prototype."""
        assert declarator.function and isinstance(declarator.type, ir.FunctionOf)
        parameters = self.parameter_nodes(declarator.function)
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
            text, written = self.spelling(parameter), child(parameter, "type")
            if re.match(r"[\w:]+\s+\w|.*[*&]$", text, re.DOTALL):
                return False
            built_in = written.type in ("primitive_type", "sized_type_specifier")
            name = self.spelling(written).rpartition("::")[2]
            kinds.append(None if "(" in text else "type" if built_in else self.kind(name))
        return "type" not in kinds and (self.context.local or "value" in kinds or result == "dim3")

    def _variable(
        self, node: Node, part: Node, declarator: Declarator, following: int, **details: Any
    ) -> ir.Variable:
        end, value = (
            self.end(part),
            part.child_by_field_name("value") if part.type == "init_declarator" else None,
        )
        # Fields and conditions keep their initial values and widths beside the declarator.
        sibling = part.next_named_sibling
        while (
            sibling and self.start(sibling) < following and sibling.type != "ERROR" and not sibling.is_missing
        ):
            if sibling.type == "bitfield_clause":
                details["bits"] = self.expression(first(sibling))
            elif sibling.type != "gnu_asm_expression":
                value = sibling
            end, sibling = self.end(sibling), sibling.next_named_sibling
        if declarator.function and isinstance(declarator.type, ir.FunctionOf):
            listed = child(declarator.function, "parameters")
            details["arguments"] = self.expressions_in(self.start(listed) + 1, self.end(listed) - 1)
            declarator = declarator._replace(type=declarator.type.result)
        elif value and value.type == "argument_list":
            details["arguments"] = self.arguments(value)
        elif value:
            details["initial"] = self.expression(value)
        return self.variable(self.between(self._start_of(node), end), declarator, **details)

    @abstractmethod
    def _function(
        self,
        node: Node,
        declarator: Declarator,
        name: str,
        annotations: list[Annotation],
        common: dict[str, Any],
    ) -> ir.Function: ...
