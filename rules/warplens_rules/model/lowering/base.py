"""What all parts of the lowering share: the text, the names in scope, and the parse-and-repair loop."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from tree_sitter import Node

from warplens_rules.model import ir
from warplens_rules.syntax.fragment import Annotation, Fragment, field_id
from warplens_rules.syntax.repair import has_error, parse_repaired

Result = TypeVar("Result")
# What a name stands for, as far as that decides how C++ parses.
Kind: TypeAlias = Literal["type", "value", "function", "template"]
MAX_DEPTH = 120
_MAX_REPAIR_ROUNDS = 12
_TYPE = attrgetter("type")
# A named tuple's own constructor takes twice as long.
_new_tuple = tuple.__new__


class Malformed(Exception):
    """The tree lacks a part that the construct must have."""


class TooDeep(Exception):
    pass


class Declarator(NamedTuple):
    """`function` is the declarator that holds the parameters, when a function is declared."""

    name: Node | None
    type: ir.TypeExpr
    function: Node | None = None
    pack: bool = False


class Context(NamedTuple):
    """What the surroundings add to a declaration. `start` is where its `template<...>` begins."""

    scope: tuple[str, ...] = ()
    specifiers: frozenset[str] = frozenset()
    template: tuple[ir.TemplateParameter, ...] | None = None
    start: int | None = None
    local: bool = False


LOCAL = Context(local=True)


def child(node: Node, field: str) -> Node:
    found = node.child_by_field_id(field_id(field))
    if found is None:
        raise Malformed
    return found


def first(node: Node, *types: str) -> Node:
    """The first named child, or the first of one of `types`."""
    for found in node.named_children:
        if not types or found.type in types:
            return found
    raise Malformed


def has(node: Node, token: str) -> bool:
    return token in map(_TYPE, node.children)


@lru_cache(maxsize=512)
def plain_name(identifier: str) -> tuple[ir.NamePart, ...]:
    """Most names are used many times, and can share their parts."""
    return (ir.NamePart(identifier),)


class _Nested:
    """Every block enters one, and `contextmanager` takes several times as long."""

    __slots__ = ("_lowering", "_names")

    def __init__(self, lowering: Lowering) -> None:
        self._lowering, self._names = lowering, lowering.names

    def __enter__(self) -> None:
        self._lowering.names = self._names.new_child()
        self._lowering.depth += 1

    def __exit__(self, *_: object) -> None:
        self._lowering.names = self._names
        self._lowering.depth -= 1


class Lowering(ABC):
    """The state while one fragment of a chunk is lowered.

    Types, expressions, statements, declarations and definitions each have a module of functions that take it.
    Each imports those before it, and reaches those after it through the abstract methods.
    """

    context = LOCAL
    # The structs and enums that the declaration at hand defines inside a type specifier.
    defined: Sequence[ir.Declaration] = ()
    # While a function's parameters are lowered: the template parameters that their `auto`s stand for.
    invented: list[ir.TemplateParameter] | None = None
    # Where the function bodies that were left out of this parse start and end.
    bodies: dict[int, int] | None = None

    def __init__(
        self,
        chunk: ir.Chunk,
        fragment: Fragment,
        code: str,
        names: ChainMap[str, Kind],
        outer_kind: Callable[[str], Kind | None],
        depth: int = 0,
    ) -> None:
        self.chunk = chunk
        self._text = chunk.text
        self.fragment = fragment
        self.code = code
        self.names = names
        self.outer_kind = outer_kind
        self.depth = depth
        self.shift = fragment.shift
        self.damaged = False

    def run(self, lower: Callable[[Node], Result]) -> Result:
        """Lowering patches the misparses that it meets, and then starts again on the better tree."""
        root, names = parse_repaired(self.fragment), self.names
        for _ in range(_MAX_REPAIR_ROUNDS):
            self.damaged, self.names = has_error(root), names.new_child()
            try:
                result = lower(root)
            except Malformed:
                if not self.fragment.changed:
                    raise
            else:
                if not self.fragment.changed:
                    return result
            root = self.fragment.parse()
        self.damaged = True
        return lower(root)

    def aside(
        self, start: int, end: int, prefix: str, suffix: str, lower: Callable[[Node], Result]
    ) -> Result:
        """Parses part of the text by itself, in a frame that allows only the wanted reading."""
        if start > end:
            raise Malformed
        saved = self.fragment, self.shift, self.names, self.damaged
        self.fragment = Fragment(self.code, start, end, prefix, suffix)
        self.shift = self.fragment.shift
        try:
            with self.nested():
                return self.run(lower)
        finally:
            self.fragment, self.shift, self.names = saved[:3]
            self.damaged |= saved[3]

    def nested(self) -> _Nested:
        """A new scope for names, one level deeper."""
        if self.depth > MAX_DEPTH:
            raise TooDeep
        return _Nested(self)

    def kind(self, name: str) -> Kind | None:
        return self.local_kind(name) or self.outer_kind(name)

    def local_kind(self, name: str) -> Kind | None:
        for scope in self.names.maps:
            if name in scope:
                return scope[name]
        return None

    def start(self, node: Node) -> int:
        start = node.start_byte + self.shift
        return start if 0 <= start <= self.fragment.end else self.at(node).start

    def end(self, node: Node) -> int:
        end = node.end_byte + self.shift
        return end if 0 <= end <= self.fragment.end else self.at(node).end

    def at(self, node: Node) -> ir.Place:
        shift = self.shift
        start, end = node.start_byte + shift, node.end_byte + shift
        if start < 0 or end > self.fragment.end:
            # It reaches into the frame around the fragment.
            end = min(max(end, 0), self.fragment.end)
            start = min(max(start, 0), end)
        return _new_tuple(ir.Place, (self.chunk, start, end))

    def whole(self, node: Node) -> ir.Place:
        """The place of a declaration or statement, with the blanked specifiers before it."""
        at = self.at(node)
        lead = self.fragment.leads.get(at.start)
        return at if lead is None else at._replace(start=lead)

    def between(self, start: int, end: int) -> ir.Place:
        if not start <= end <= len(self.code):
            end = min(end, len(self.code))
            start = min(start, end)
        return _new_tuple(ir.Place, (self.chunk, start, end))

    def spelling(self, node: Node) -> str:
        start, end = node.start_byte + self.shift, node.end_byte + self.shift
        if start < 0 or end > self.fragment.end:
            _, start, end = self.at(node)
        return self._text[start:end]

    def read_as_value(self, node: Node) -> None:
        """Has the name at the start of `node` read as a value next time: a number can be no type."""
        while node.child_count:
            node = node.children[0]
        self.fragment.patch(self.start(node), "1" * (node.end_byte - node.start_byte))

    @abstractmethod
    def expression(self, node: Node) -> ir.Expr: ...

    @abstractmethod
    def block(self, node: Node) -> ir.Block: ...

    @abstractmethod
    def declare(self, node: Node, context: Context) -> list[ir.Declaration]: ...

    @abstractmethod
    def declaration_in(self, at: ir.Place) -> ir.Statement: ...

    @abstractmethod
    def function(
        self,
        node: Node,
        declarator: Declarator,
        name: str,
        annotations: list[Annotation],
        common: dict[str, Any],
    ) -> ir.Function: ...

    @abstractmethod
    def define_type(self, node: Node, declarator: Node | None) -> str:
        """Lowers the struct or enum that a type specifier defines, and returns its name."""

    @abstractmethod
    def closure(self, node: Node) -> ir.Function: ...
