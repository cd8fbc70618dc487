"""What a name means where it stands, as far as declarations alone tell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from warplens_rules.checks.tree import Tree
from warplens_rules.model import ir
from warplens_rules.syntax.cached import cached_property

if TYPE_CHECKING:
    from warplens_rules.model.program import Program


class Names:
    """The names visible in one declaration. With `tree`, its locals too. Templates are not instantiated."""

    def __init__(self, program: Program, context: ir.Declaration, device: bool, tree: Tree | None) -> None:
        self.program = program
        self.context = context
        self.device = device
        self.tree = tree

    @cached_property
    def _scope(self) -> tuple[str, ...]:
        own = (self.context.name,) if isinstance(self.context, ir.Struct) else ()
        return (*self.context.scope, *own)

    @cached_property
    def _classes(self) -> list[ir.Struct]:
        """Innermost first."""
        own = [self.context] if isinstance(self.context, ir.Struct) else []
        return own + [each for name in self._scope[::-1] for each in self._structs(name)]

    @cached_property
    def template_parameters(self) -> frozenset[str]:
        lambdas = self.tree.all(ir.Function) if self.tree else ()
        holders = (self.context, *self._classes, *lambdas)
        return frozenset(parameter.name for each in holders for parameter in each.template or ())

    def is_local(self, declaration: ir.Declaration) -> bool:
        return self.tree is not None and declaration in self.tree.parent

    def lookup(self, name: ir.Name | ir.NamedType) -> Sequence[ir.Declaration]:
        """All that the name may mean. Empty for a template parameter or a name from an unread header."""
        *qualifiers, identifier = [part[0] for part in name.parts]
        if not qualifiers and self.tree and (local := self.tree.local(identifier, name)):
            return [local]
        if name.parts[0].identifier in self.template_parameters:
            return []
        if qualifiers:
            return self._qualified(tuple(qualifiers), identifier)
        for struct in self._classes:
            if members := self.members(struct, identifier):
                return members
            if struct.bases and not all(self._bases(struct)):
                return []
        if not (declared := self.program.declarations(identifier, self.device)):
            return []
        found = [each for each in declared if not self._is_member(each)]
        if any(isinstance(each, ir.Function) for each in found):
            # Arguments and using-directives may bring in overloads from any namespace.
            return found
        visible = [each for each in found if each.scope == self._scope[: len(each.scope)]]
        depth = max((len(each.scope) for each in visible), default=0)
        return [each for each in visible if len(each.scope) == depth] or found

    def members(self, struct: ir.Struct, identifier: str, depth: int = 8) -> list[ir.Declaration]:
        """Its own members of that name, or else those it inherits."""
        own = [each for each in struct.members if each.name == identifier]
        if own or not depth:
            return own
        return [
            each for base in self._bases(struct) if base for each in self.members(base, identifier, depth - 1)
        ]

    def _bases(self, struct: ir.Struct) -> Iterator[ir.Struct | None]:
        """None for a base that is not known for certain."""
        for base in struct.bases:
            name = base.parts[-1].identifier if isinstance(base, ir.NamedType) else ""
            found = self._structs(name)
            dependent = any(parameter.name == name for parameter in struct.template or ())
            yield found[0] if len(found) == 1 and not dependent else None

    def _qualified(self, qualifiers: tuple[str, ...], identifier: str) -> Sequence[ir.Declaration]:
        if structs := self._structs(qualifiers[-1], qualifiers[:-1]):
            # An alias in another scope may be the one that is meant.
            scopes = {struct.scope for struct in structs}
            namesakes = self.program.declarations(qualifiers[-1], self.device)
            if any(isinstance(each, ir.Alias) and each.scope not in scopes for each in namesakes):
                return []
            return [each for struct in structs for each in self.members(struct, identifier)]
        found = self.program.declarations(identifier, self.device)
        return [each for each in found if each.scope[-len(qualifiers) :] == qualifiers]

    def _structs(self, name: str, qualifiers: tuple[str, ...] = ()) -> list[ir.Struct]:
        """Those of the nearest namespace that has one; failing that, all of that name."""
        found = [each for each in self.program.declarations(name, self.device) if isinstance(each, ir.Struct)]
        for length in range(len(self._scope), -1, -1):
            if nearest := [each for each in found if each.scope == (*self._scope[:length], *qualifiers)]:
                return nearest
        return found

    def _is_member(self, declaration: ir.Declaration) -> bool:
        return bool(declaration.scope and self._structs(declaration.scope[-1]))
