"""Lowers what has a body: functions, lambdas, structs and enums. This completes the lowering."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import Kind, Malformed, TooDeep, child, first, has
from warplens_rules.model.lowering.declarations import SPACES, UNNAMED, Context, DeclarationLowering
from warplens_rules.model.lowering.types import Declarator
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


class DefinitionLowering(DeclarationLowering):
    # Where the function bodies that were left out of this parse start and end.
    bodies: dict[int, int] | None = None

    def _parameters(self, declarator: Node, invented: list[ir.TemplateParameter]) -> tuple[ir.Variable, ...]:
        parameters = []
        for node in self.parameter_nodes(declarator):
            default, before = node.child_by_field_name("default_value"), len(invented)
            self.invented = invented
            try:
                base = self.base_type(node)
            finally:
                self.invented = None
            found = self.declarator(node.child_by_field_name("declarator"), base)
            if found.pack and len(invented) > before:
                invented[-1] = replace(invented[-1], pack=True)
            parameters.append(
                self.variable(self.whole(node), found, initial=self.expression(default) if default else None)
            )
        return tuple(parameters)

    def _function(
        self,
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
            _METHOD_WORDS.get(part.type) or self.spelling(part)
            for part in signature.named_children
            if part.type in _METHOD_WORDS
        }
        words |= {word for word in ("delete", "default") if has(node, f"{word}_method_clause")}
        if re.search(r"=\s*delete\s*;$", self.code[self.end(signature) : self.end(node)]):
            words.add("delete")
        common["specifiers"] |= words
        bounds = [
            found
            for found in annotations
            if "launch_bounds" in found.word.lower() and found.opening < found.end
        ]
        self.names.setdefault(name, "function")
        with self.nested():
            invented: list[ir.TemplateParameter] = []
            parameters = () if macro else self._parameters(signature, invented)
            if invented:
                common["template"] = (*(common["template"] or ()), *invented)
            lower_body = (
                self._deferred_body(node)
                if node.child_by_field_name("body") or has(node, "try_statement")
                else None
            )
            return ir.Function(
                self.between(self._start_of(node), self.end(node)),
                name,
                self.name_place(declarator.name),
                None if typeless and not macro else result,
                parameters,
                lower_body,
                has(child(signature, "parameters"), "..."),
                self.expressions_in(bounds[0].opening + 1, bounds[0].end - 1) if bounds else (),
                **common,
            )

    def _initialisers(self, node: Node) -> tuple[ir.Call, ...]:
        calls = []
        for listed in (part for part in node.named_children if part.type == "field_initializer_list"):
            for item in listed.named_children:
                name, values = first(item), first(item, "argument_list", "initializer_list")
                callee = ir.Name(self.at(name), self.name_parts(name))
                calls.append(ir.Call(self.at(item), callee, self.arguments(values)))
        return tuple(calls)

    def _deferred_body(self, node: Node) -> Callable[[], ir.Body]:
        body = node.child_by_field_name("body") or first(node, "try_statement")
        if body.type == "try_statement":
            body = child(body, "body")
        initialisers, start = self._initialisers(node), self.start(body)
        end = (self.bodies or {}).get(start, self.end(body))
        chunk, code, names, outer_kind, broken = (
            self.chunk,
            self.code,
            self.names,
            self.outer_kind,
            node.has_error,
        )

        def lower() -> ir.Body:
            block, damaged = lower_block(chunk, code, start, end, names, outer_kind)
            return ir.Body(block, initialisers, damaged or broken)

        return lower

    def closure(self, node: Node) -> ir.Function:
        at, signature = self.at(node), node.child_by_field_name("declarator")
        listed, block = node.child_by_field_name("template_parameters"), child(node, "body")
        words = (
            frozenset(found.word for found in self.fragment.annotations(at.start, self.start(block))) & SPACES
        )
        with self.nested():
            invented: list[ir.TemplateParameter] = []
            written = self._template_parameters(listed) if listed else ()
            parameters = self._parameters(signature, invented) if signature else ()
            template = (*written, *invented) or None
            if signature and any(self.spelling(part) == "mutable" for part in signature.named_children):
                words |= {"mutable"}
            result = (self.trailing_result(signature) if signature else None) or self.named(at, "auto")
            if self.start(block) in (self.bodies or {}):
                lower_body = self._deferred_body(node)
            else:
                body = ir.Body(self.block(block), damaged=node.has_error)

                def lower_body() -> ir.Body:
                    return body

        name_at = self.at(child(node, "captures"))
        return ir.Function(
            at, "operator()", name_at, result, parameters, lower_body, specifiers=words, template=template
        )

    def define_type(self, node: Node, declarator: Node | None) -> str:
        context, written, body = self.context, node.child_by_field_name("name"), child(node, "body")
        typedef = node.parent is not None and node.parent.type == "type_definition"
        if (
            not written
            and typedef
            and declarator
            and declarator.type in ("type_identifier", "primitive_type")
        ):
            written = declarator
        if written:
            *outer, (name, specialises) = self.name_parts(written)
        else:
            # Named after something that the same declaration declares, by which it can be found again.
            words = IDENTIFIER.findall(self.spelling(declarator or body))
            outer, specialises = [], None
            name = UNNAMED + (
                words[0] if words and (declarator or node.type == "enum_specifier") else str(self.start(body))
            )
        self.names[name] = "type" if context.template is None else "template"
        scope = (*context.scope, *(step.identifier for step in outer))
        at = self.between(self.whole(node).start if context.start is None else context.start, self.end(node))
        name_at = self.name_place(written) if written else self.at(node.children[0])
        around = self.fragment.annotations(self.start(node), self.start(body))
        following = self.fragment.annotations(at.end, len(self.code))[:1]
        around += [found for found in following if not self.code[at.end : found.start].strip()]
        specifiers = self._attributes(around) | context.specifiers & {"requires"}
        if node.type == "enum_specifier":
            self.defined = [*self.defined, self._enum(node, at, name, name_at, scope, specifiers)]
            return name
        clauses = [clause for clause in node.named_children if clause.type == "base_class_clause"]
        struct = ir.Struct(
            at,
            name,
            name_at,
            self._members(body, Context((*scope, name)), node.type == "class_specifier"),
            tuple(base for clause in clauses for base in self._bases(clause)),
            node.type == "union_specifier",
            self._alignment(around),
            self.chunk.pack_at(self.end(body) - 1),
            any(has(clause, "virtual") for clause in clauses),
            scope=scope,
            specifiers=specifiers,
            template=context.template,
            specialises=specialises,
        )
        self.defined = [*self.defined, struct]
        return name

    def _bases(self, clause: Node) -> list[ir.TypeExpr]:
        bases: list[ir.TypeExpr] = []
        for part in clause.children:
            if part.type == "..." and bases:
                # A pack of bases is not expanded, so it stands as a type that is not known.
                bases[-1] = self.named(bases[-1].at, "...")
            elif part.is_named and part.type != "access_specifier":
                bases.append(self.specifier(part, set()))
        return bases

    def _members(self, body: Node, context: Context, private: bool) -> tuple[ir.Declaration, ...]:
        members: list[ir.Declaration] = []
        hidden = context._replace(specifiers=frozenset({"private"}))
        with self.nested():
            for node in body.named_children:
                if node.type == "access_specifier":
                    private = self.spelling(node) != "public"
                try:
                    members += self.declare(node, hidden if private else context)
                except Malformed:
                    self.damaged = True
        return tuple(members)

    def _enum(
        self,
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
                base, offset = self.expression(value), 0
            label = child(item, "name")
            self.names[self.spelling(label)] = "value"
            enumerators.append(
                ir.Enumerator(self.at(item), self.spelling(label), self.at(label), base, offset, scope=inner)
            )
            offset += 1
        written = node.child_by_field_name("base")
        underlying = self.specifier(written, set()) if written else None
        if blanked := _UNNAMED_BASE.match(self.code, self.start(node)):
            # The grammar allows an underlying type only after a name, so the parser did not see this one.
            underlying = self.type_in(*blanked.span(1))
        return ir.Enum(
            at, name, name_at, tuple(enumerators), underlying, scoped, scope=scope, specifiers=specifiers
        )


def lower_block(
    chunk: ir.Chunk,
    code: str,
    start: int,
    end: int,
    names: ChainMap[str, Kind],
    outer_kind: Callable[[str], Kind | None],
) -> tuple[ir.Block, bool]:
    """A function's body, and whether it is damaged."""
    lowering = DefinitionLowering(chunk, Fragment(code, start, end, _BODY_FRAME), code, names, outer_kind)
    at = ir.Place(chunk, start, end)
    try:
        block, alone = lowering.run(
            lambda root: (lowering.block(child(first(root), "body")), root.named_child_count == 1)
        )
    except (Malformed, TooDeep):
        return ir.Block(at, ()), True
    return ir.Block(at, block.statements), lowering.damaged or not alone
