"""Which node holds which, and which local declaration a name means."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, TypeVar

from warplens_rules.model import ir

_Node = TypeVar("_Node", bound=ir.Node)


def contains(outer: ir.Node, inner: ir.Node) -> bool:
    return outer.at.start <= inner.at.start and inner.at.end <= outer.at.end


class Nesting:
    """An index of all that lies below `root`, lambdas and local classes too."""

    def __init__(self, root: ir.Node) -> None:
        self.root = root
        self.parent: dict[ir.Node, ir.Node] = {}
        self._by_kind: dict[type, list[Any]] = defaultdict(list)
        pending = [root]
        parent, by_kind = self.parent, self._by_kind
        while pending:
            node = pending.pop()
            by_kind[node.__class__].append(node)
            if children := node.children():
                children.reverse()
                pending += children
                for child in children:
                    parent[child] = node
        self._locals: dict[str, list[tuple[ir.Declaration, range]]] = defaultdict(list)
        for kind in (ir.Variable, ir.Alias, ir.Struct, ir.Enum, ir.Enumerator):
            for declaration in by_kind[kind]:
                for name in (declaration.name, *getattr(declaration, "bindings", ())):
                    self._locals[name].append((declaration, self.reach(declaration)))

    def all(self, kind: type[_Node]) -> list[_Node]:
        """The nodes of exactly this class, in source order."""
        return self._by_kind[kind]

    def local(self, name: str, use: ir.Node) -> ir.Declaration | None:
        """The parameter or local declaration that `name` means at `use`."""
        found, (chunk, start, _) = None, use.at
        for declaration, reach in self._locals.get(name, ()):
            if start in reach and (found is None or declaration.name_at.start > found.name_at.start):
                found = declaration
        return None if found is None or chunk.text.startswith("::", start) else found

    def reach(self, declaration: ir.Declaration) -> range:
        """The offsets at which it is in sight."""
        holder = self.parent.get(declaration)
        while isinstance(holder, (ir.Declare, ir.Case)) or (
            isinstance(holder, ir.Enum) and not holder.scoped
        ):
            holder = self.parent.get(holder)
        match holder:
            case ir.RangeLoop(body=body):
                return range(body.at.start, body.at.end)
            case ir.Lambda():
                return range(declaration.at.end, holder.at.end)
            case ir.Struct():
                return range(holder.at.start, holder.at.end)
        start = declaration.at if isinstance(declaration, (ir.Struct, ir.Enum)) else declaration.name_at
        return range(start.start, holder.at.end) if holder else range(0)
