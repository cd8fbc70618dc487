"""One reading (host or device) of a translation unit, and what has been resolved in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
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
        # Set by whoever builds the world: what evaluates constants, the built-ins, and what runs `asm`.
        self.constants: Any = None
        self.library: Any = None
        # Gives the definition that another unit has for a prototype.
        self.link: Callable[[Any], Any] | None = None
        self.run_assembly: Any = None
        # The library models that are in sight so far, by file, their chunks, and the directives among these.
        self._models: dict[str, Program] = {}
        self.modelled: set[Chunk] = set()
        self.new_directives: list[SourceChunk] = []
        self._scopes: dict[Path, Scope] = {}
        self._declarations: dict[str, Sequence[Declaration]] = {}

    def scope(self, namespace: Path = ()) -> Scope:
        scope = self._scopes.get(namespace)
        if scope is None:
            scope = self._scopes[namespace] = Scope(self, namespace)
        return scope

    def declarations(self, name: str) -> Sequence[Declaration]:
        found = self._declarations.get(name)
        if found is None:
            found = self._declarations[name] = self._own_and_supplied(name)
        return found

    def _own_and_supplied(self, name: str) -> Sequence[Declaration]:
        own = self.program.declarations(name, self.device)
        if name in self._modelled_names and not own:
            self._read_models(self._modelled_names[name])
        supplied = [x for model in self._models.values() for x in model.declarations(name, self.device)]
        if not supplied:
            return own
        # The project's own copy of a library comes first, but an operator only adds to the others.
        taken = () if name.startswith("operator") else {x.scope for x in own}
        return [*own, *(x for x in dict.fromkeys(supplied) if x.scope not in taken)]

    @cached_property
    def _modelled_names(self) -> dict[str, list[str]]:
        """The first lookup also brings into sight what the unit's includes and own namespaces ask for."""
        self._read_models(self.library.models.included_by(self.program, self.device))
        for path in self.namespaces:
            if len(path) == 1:
                self.read_model(path[0])
        found: dict[str, list[str]] = self.library.models.triggers("names", self.device)
        return found

    def read_model(self, namespace: str) -> None:
        """From now on the library's models of that namespace, if it has any, are in sight."""
        self._read_models(self.library.models.triggers("namespaces", self.device).get(namespace, ()))

    def _read_models(self, files: Iterable[str]) -> None:
        for file in files:
            if file not in self._models:
                model = self._models[file] = self.library.models.read(file)
                self._declarations.clear()
                self.new_directives += [
                    x for x in model.using_directives(self.device) if x not in self.modelled
                ]
                self.modelled.update(model.chunks(self.device))
                self.namespaces |= _namespaces_of(model.chunks(self.device))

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
