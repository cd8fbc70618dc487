"""One reading (host or device) of a translation unit, and what has been resolved in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warplens_rules.model.ir import Chunk, Declaration
from warplens_rules.model.program import Program
from warplens_rules.model.types import BUILT_IN_TYPES, WINDOWS_TYPES, OpaqueType
from warplens_rules.semantics.entities import Scope
from warplens_rules.syntax.cached import cached_property

Path = tuple[str, ...]


class World:
    """Holds what was resolved: scopes, instantiated structs and the values of constants."""

    def __init__(self, program: Program, device: bool) -> None:
        self.program = program
        self.device = device
        self.built_in_types = WINDOWS_TYPES if program.build.windows else BUILT_IN_TYPES
        self.resolved: dict[Any, Any] = {}
        # Set by whoever builds the world: what evaluates constant expressions, and the built-ins.
        self.constants: Any = None
        self.library: Any = None
        self._scopes: dict[Path, Scope] = {}

    def scope(self, namespace: Path = ()) -> Scope:
        scope = self._scopes.get(namespace)
        if scope is None:
            scope = self._scopes[namespace] = Scope(self, namespace)
        return scope

    def declarations(self, name: str) -> Sequence[Declaration]:
        return self.program.declarations(name, self.device)

    def opaque(self, name: str, identifier: str, arguments: tuple[Any, ...] = ()) -> OpaqueType:
        found: OpaqueType | None = self.resolved.get(("opaque", name))
        if found is None:
            found = self.resolved["opaque", name] = OpaqueType(name, identifier, arguments)
        return found

    @cached_property
    def namespaces(self) -> frozenset[Path]:
        one_of_each = {chunk.scopes: chunk for chunk in self.program.chunks(self.device)}
        paths = [chunk.scope for chunk in one_of_each.values()]
        return frozenset([(), *(path[: end + 1] for path in paths for end in range(len(path)))])

    @cached_property
    def _order(self) -> dict[Chunk, int]:
        return {chunk: index for index, chunk in enumerate(self.program.chunks(self.device))}

    def is_before(self, first: Chunk, second: Chunk | None) -> bool:
        """Whether code in `second` sees what `first` declares. Code that is in no file sees it all."""
        return second is None or self._order.get(first, 0) <= self._order.get(second, len(self._order))
