"""One reading (host or device) of a translation unit, and what has been resolved in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.ir import Chunk, Declaration
from warplens_rules.model.program import Program
from warplens_rules.model.types import BUILT_IN_TYPES, WINDOWS_TYPES, OpaqueType, StructType
from warplens_rules.syntax.cached import cached_property

Path = tuple[str, ...]
# The name under which a scope binds the namespaces that a function's own directives have named.
DIRECTIVES = "using namespace"


@dataclass(eq=False)
class Scope:
    """The names beyond a function's locals: template arguments, a class's members, a namespace."""

    world: World
    namespace: tuple[str, ...] = ()
    parent: Scope | None = None
    bindings: dict[str, Any] = field(default_factory=dict)
    struct: StructType | None = None
    # A struct's members by name, and the template and arguments that it came from.
    members: dict[str, list[Declaration]] = field(default_factory=dict)
    primary: Declaration | None = None
    arguments: tuple[Any, ...] = ()
    # Whatever was resolved here, by node.
    cache: dict[Any, Any] = field(default_factory=dict)

    def child(self, bindings: dict[str, Any]) -> Scope:
        return Scope(self.world, self.namespace, self, bindings)

    def outside_classes(self) -> Scope:
        """Its namespace, with the directives of the function."""
        scope: Scope | None = self
        while scope is not None and DIRECTIVES not in scope.bindings:
            scope = scope.parent
        around = self.world.scope(self.namespace)
        return around.child({DIRECTIVES: scope.bindings[DIRECTIVES]}) if scope else around

    def enclosing_struct(self) -> StructType | None:
        scope: Scope | None = self
        while scope is not None and scope.struct is None:
            scope = scope.parent
        return scope.struct if scope else None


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
        # The library models that have been named so far, by namespace, and their chunks.
        self._models: dict[str, Program] = {}
        self.modelled: set[Chunk] = set()
        self._scopes: dict[Path, Scope] = {}

    def scope(self, namespace: Path = ()) -> Scope:
        scope = self._scopes.get(namespace)
        if scope is None:
            scope = self._scopes[namespace] = Scope(self, namespace)
        return scope

    def declarations(self, name: str) -> Sequence[Declaration]:
        found = self.program.declarations(name, self.device)
        for model in self._models.values():
            # The project's own copy of a library comes first.
            found = [
                *found,
                *(x for x in model.declarations(name) if all(x.scope != own.scope for own in found)),
            ]
        return found

    def read_model(self, namespace: str) -> None:
        """From now on the library's model of that namespace, if it has one, is in sight."""
        if self.device and namespace not in self._models and (model := self.library.model_of(namespace)):
            self._models[namespace] = model
            self.modelled.update(model.chunks())
            self.namespaces |= _namespaces_of(model.chunks())

    def opaque(self, name: str, identifier: str, arguments: tuple[Any, ...] = ()) -> OpaqueType:
        found: OpaqueType | None = self.resolved.get(("opaque", name))
        if found is None:
            found = self.resolved["opaque", name] = OpaqueType(name, identifier, arguments)
        return found

    @cached_property
    def namespaces(self) -> frozenset[Path]:
        return _namespaces_of(self.program.chunks(self.device))

    @cached_property
    def _order(self) -> dict[Chunk, int]:
        return {chunk: index for index, chunk in enumerate(self.program.chunks(self.device))}

    def is_before(self, first: Chunk, second: Chunk | None) -> bool:
        """Whether code in `second` sees what `first` declares. Code that is in no file sees it all."""
        return second is None or self._order.get(first, 0) <= self._order.get(second, len(self._order))


def _namespaces_of(chunks: Sequence[SourceChunk]) -> frozenset[Path]:
    paths = [chunk.scope for chunk in {chunk.scopes: chunk for chunk in chunks}.values()]
    return frozenset([(), *(path[: end + 1] for path in paths for end in range(len(path)))])
