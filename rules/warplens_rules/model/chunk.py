"""A declaration at namespace scope, parsed when one of its names is asked for; its bodies later still."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.model.lowering.base import Context, Kind, Malformed, TooDeep
from warplens_rules.model.lowering.declared_names import declared_names
from warplens_rules.model.lowering.definitions import WholeLowering
from warplens_rules.syntax.cached import cached_property
from warplens_rules.syntax.extents import LINKAGE, Scopes, is_function_head, members
from warplens_rules.syntax.fragment import Fragment
from warplens_rules.syntax.text import IDENTIFIER, closing, without_literals, words

_BODY = re.compile(
    r"[)}\]]\s*(?:(?:const|noexcept|override|final|volatile|mutable|try)\b\s*|&+\s*)*(?:(?:->|requires\b)[^{};]*)?\{"
)
_ALIGNED_TYPE = re.compile(r"\b(?:struct|union|class)\s+\w+\s*\([^()]*\)\s*$")
_KERNEL_NAME = re.compile(r"\bvoid\s+(?:__\w+__\s*(?:\([^()]*\))?\s*)*(\w+)")


def _unknown_kind(name: str) -> None:
    return None


class SourceChunk(ir.Chunk):
    """`scope` holds the enclosing namespaces, and `head` is the text before the first brace.

    `sketch` is `code` in which function bodies may still stand as written. `text` completes them.
    """

    def __init__(
        self,
        path: str,
        sketch: str,
        body: int,
        scopes: Scopes,
        text: Callable[[], str],
        reach: frozenset[str],
        packs: tuple[tuple[int, int | None], ...],
    ) -> None:
        self._packs = packs
        self.path = path
        self.sketch = sketch
        self.head = sketch[:body]
        self.scopes = scopes
        self._text: Callable[[], str] | None = text
        self._reach = " ".join(("", *reach))
        self._body = body
        # Whether it has no room for a function body, or is a table. Large tables are slow to lower.
        self.is_data = body == len(sketch) or self.head.rstrip().endswith("=")
        # How the other declarations of the unit are told apart, and the answers that the nodes rest on.
        self.outer_kind: Callable[[str], Kind | None] = _unknown_kind
        self.assumed: dict[str, Kind | None] = {}

    @property
    def is_deferred(self) -> bool:
        return bool(self._reach)

    def __repr__(self) -> str:
        return f"<Chunk {self.sketch[:60]!r}>"

    @cached_property
    def text(self) -> str:  # type: ignore[override]
        assert self._text
        text, self._text = self._text(), None
        return text

    @cached_property
    def code(self) -> str:
        """`text` with its literals emptied."""
        return without_literals(self.text) if self._reach else self.sketch

    @cached_property
    def identifiers(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset([word for word in words(self.code) if not word[0].isdigit()])

    @property
    def scope(self) -> tuple[str, ...]:
        return tuple(name for names in self.scopes if names != LINKAGE for name in names)

    def pack_at(self, offset: int) -> int | None:
        return next((value for start, value in reversed(self._packs) if start <= offset), None)

    def mentions(self, piece: str) -> bool:
        """Whether `piece` stands in `code`. Most chunks can tell without expanding their macros."""
        return (piece in self.sketch or piece in self._reach) and piece in self.code

    @cached_property
    def is_function(self) -> bool:
        return self._body < len(self.sketch) and is_function_head(self.head)

    @cached_property
    def outline(self) -> str:
        """The text in which the declared names stand: no bodies, but an enum's."""
        if self._body == len(self.sketch) or not self.sketch.endswith(";"):
            return self.head
        if "enum" in self.head and re.search(r"\benum\b", self.head):
            return self.sketch
        outline, position = self.head, self._body
        while position >= 0 and (end := closing(self.sketch, position)) > 0:
            position = self.sketch.find("{", end)
            outline += "{}" + self.sketch[end : position if position >= 0 else None]
        return outline

    @cached_property
    def names(self) -> dict[str, Kind | None]:
        """At least the names that it declares; `operator` for any operator."""
        return declared_names(self.outline)

    def adopt(self, outer_kind: Callable[[str], Kind | None]) -> None:
        """Joins a unit. If a name now stands for another kind of thing, the text may parse differently."""
        self.outer_kind = outer_kind
        if self.assumed and any(outer_kind(name) != kind for name, kind in self.assumed.items()):
            self.assumed = {}
            self.__dict__.pop("declarations", None)
            self.__dict__.pop("operand_names", None)

    def _assume(self, name: str) -> Kind | None:
        if not name.isidentifier():
            return None
        kind = self.assumed[name] = self.outer_kind(name)
        return kind

    @cached_property
    def declarations(self) -> tuple[ir.Declaration, ...]:
        bodies = self._bodies()
        pieces: list[str] = []
        copied = 0
        for start, end in bodies.items():
            pieces += (
                self.code[copied:start],
                ("{;" if end - start > 2 else "{").ljust(end - start - 1) + "}",
            )
            copied = end
        skeleton = "".join(pieces) + self.code[copied:]
        fragment = Fragment(
            skeleton, 0, len(skeleton), suffix="" if self.is_function or skeleton.endswith(";") else ";"
        )
        fragment.end = len(self.code)
        lowering = WholeLowering(self, fragment, self.code, ChainMap(), self._assume)
        lowering.bodies = bodies
        context = Context(self.scope, frozenset(LINKAGE if LINKAGE in self.scopes else ()))

        def lower(root: Node) -> list[ir.Declaration]:
            declared: list[ir.Declaration] = []
            for node in root.named_children:
                with suppress(Malformed, TooDeep):
                    declared += lowering.declare(node, context)
            return declared

        declared = lowering.run(lower)
        if "__global__" in self.head and self._body < len(self.code) and (lowering.damaged or not declared):
            return self._broken_kernel(declared)
        return tuple(declared)

    @cached_property
    def operand_names(self) -> set[str]:
        """For an operator: the class of a member, or the types of a free one's parameters."""
        functions = [found for found in self.declarations if isinstance(found, ir.Function)]
        if any(len(function.scope) > len(self.scope) for function in functions):
            return {function.scope[-1] for function in functions if function.scope}
        names = {
            node.parts[-1].identifier
            for function in functions
            for parameter in function.parameters
            for node in parameter.type.walk()
            if isinstance(node, ir.NamedType)
        }
        return names - {"int", "float", "double", "bool", "char", "long", "size_t", "uint", "unsigned int"}

    def _bodies(self) -> dict[int, int]:
        """Where the function bodies stand, so that an error in one of them stays there."""
        code, bodies, position = self.code, {}, 0
        if not self.is_function and code.count("{") != code.count("}"):
            return {
                body: end
                for start, body, end, _ in members(code)
                if body < end and is_function_head(code[start:body])
            }
        if self.is_function:
            position = max(code.rfind("}", 0, self._body), 0)
        while match := _BODY.search(code, position):
            start, position = match.end() - 1, match.end()
            end = closing(code, start)
            if self.is_function and (end < 0 or code[end:].lstrip()[:1] not in ("", ",", "{", ")", "c")):
                end = len(code)
            if (
                end > 0
                and (end == len(code) or ";" in code[start:end])
                and not _ALIGNED_TYPE.search(code, max(start - 80, 0), start)
            ):
                bodies[start] = position = end
        return bodies

    def _broken_kernel(self, declared: list[ir.Declaration]) -> tuple[ir.Declaration, ...]:
        """A kernel whose head has a syntax error is still listed, as damaged."""
        name = _KERNEL_NAME.search(self.head)
        if not name or not IDENTIFIER.fullmatch(name[1]):
            return ()
        at, body = ir.Place(self, 0, len(self.text)), ir.Place(self, self._body, len(self.text))
        parameters = next((found.parameters for found in declared if isinstance(found, ir.Function)), ())
        kernel = ir.Function(
            at,
            name[1],
            ir.Place(self, *name.span(1)),
            ir.NamedType(ir.Place(self, name.start(), name.start() + len("void")), (ir.NamePart("void"),)),
            parameters,
            lambda: ir.Body(ir.Block(body, ()), damaged=True),
            scope=self.scope,
            specifiers=frozenset({"__global__"}),
        )
        return (kernel,)
