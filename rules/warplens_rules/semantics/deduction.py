"""Deduces template arguments from the patterns that they stand in, and tells the more specialised of two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from warplens_rules.model import ir
from warplens_rules.model.types import (
    CONST,
    NULL_POINTER,
    UNKNOWN,
    UNSIGNED_LONG,
    VOLATILE,
    ArrayType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
)
from warplens_rules.semantics.entities import (
    Pack,
    Qualified,
    Template,
    identity,
    qualified,
    simplest,
    unqualified,
)
from warplens_rules.semantics.lookup import named_by
from warplens_rules.semantics.world import Scope
from warplens_rules.values.value import Value


def written_cv(node: ir.Node) -> int:
    return CONST * getattr(node, "const", False) | VOLATILE * getattr(node, "volatile", False)


def lone_name(node: ir.Node | None) -> str | None:
    if isinstance(node, (ir.Name, ir.NamedType)) and len(node.parts) == 1 and node.parts[0].arguments is None:
        return node.parts[0].identifier
    return None


def names_in(node: ir.Node) -> set[str]:
    return {x.parts[0].identifier for x in node.walk() if isinstance(x, (ir.Name, ir.NamedType))}


class Deduction:
    """Binds the `names` that patterns mention. It does not check the rest of a pattern."""

    def __init__(self, names: set[str], scope: Scope) -> None:
        self.names = names
        self.scope = scope
        self.bound: dict[str, Any] = {}
        # Whether one name was found to be two things.
        self.conflicts = False

    def bind(self, name: str, found: Any) -> None:
        earlier = self.bound.get(name, UNKNOWN)
        if unqualified(earlier) is UNKNOWN:
            self.bound[name] = found
        elif identity(earlier) != identity(found):
            self.conflicts |= not any(isinstance(unqualified(x), OpaqueType) for x in (earlier, found))

    def match_all(self, patterns: Sequence[ir.Node], actuals: Sequence[Any]) -> None:
        for index, pattern in enumerate(patterns):
            if isinstance(pattern, ir.Expansion):
                self.match_each(pattern.pattern, [(pattern.pattern, actual) for actual in actuals[index:]])
            elif index < len(actuals):
                self.match(pattern, actuals[index])

    def match_each(self, expanded: ir.Node, pairs: Sequence[tuple[ir.Node, Any]]) -> None:
        """Each pair gives one element to the packs that `expanded` names."""
        packs = names_in(expanded) & self.names - self.bound.keys()
        rows = [Deduction(packs, self.scope) for _ in pairs]
        for row, (pattern, actual) in zip(rows, pairs, strict=True):
            row.match(pattern, actual)
        for name in packs:
            if all(name in row.bound for row in rows):
                self.bound[name] = Pack(tuple(row.bound[name] for row in rows))

    def match(self, pattern: ir.Node, actual: Any) -> None:
        type_ = unqualified(actual)
        match pattern:
            case ir.NamedType() | ir.Name() if pattern.parts[-1].arguments is not None:
                self._match_template(pattern, pattern.parts[-1].arguments, type_)
            case ir.NamedType() | ir.Name() if (name := lone_name(pattern)) in self.names:
                assert name is not None
                if isinstance(actual, Qualified):
                    if actual.reference and written_cv(pattern):
                        return
                    actual = simplest(actual._replace(cv=actual.cv & ~written_cv(pattern)))
                self.bind(name, actual)
            case ir.ReferenceTo():
                self.match(pattern.target, simplest(qualified(actual)._replace(reference="")))
            case ir.PointerTo() if isinstance(type_, PointerType) and type_ is not NULL_POINTER:
                self.match(pattern.target, simplest(Qualified(type_.target, type_.cv)))
            case ir.PointerTo() if type_ is UNKNOWN:
                self.match(pattern.target, UNKNOWN)
            case ir.ArrayOf() if isinstance(type_, ArrayType):
                self.match(pattern.element, simplest(Qualified(type_.element, qualified(actual).cv)))
                if pattern.length:
                    self.match(pattern.length, Value(UNSIGNED_LONG, type_.length))
            case ir.ArrayOf() if isinstance(type_, PointerType):
                self.match(pattern.element, simplest(Qualified(type_.target, type_.cv)))

    def _match_template(self, pattern: ir.Node, written: Sequence[ir.Node], actual: Any) -> None:
        name = pattern.parts[-1].identifier  # type: ignore[attr-defined]
        found = None if name in self.names else named_by(pattern, self.scope)
        declaration = found.declarations[0] if isinstance(found, Template) else None
        if isinstance(declaration, ir.Alias):
            names = [parameter.name for parameter in declaration.template or ()]
            inner = Deduction(set(names), self.scope.world.scope(declaration.scope))
            inner.match(declaration.type, actual)
            for own, node in zip(names, written, strict=False):
                if own in inner.bound:
                    self.match(node, inner.bound[own])
        elif isinstance(actual, StructType) and actual.scope is not None:
            for struct in _with_bases(actual):
                primary = struct.scope.primary
                if primary is not None and (primary.name == name or name in self.names):
                    if name in self.names:
                        self.bind(name, Template((primary,), struct.scope))
                    self.match_all(written, struct.scope.arguments)
                    return
        elif isinstance(actual, Type):
            self.match_all(written, _library_arguments(actual, name))


def _with_bases(struct: StructType) -> Iterator[StructType]:
    yield struct
    for base, _ in struct.bases:
        if isinstance(base, StructType) and base.scope is not None:
            yield from _with_bases(base)


def _library_arguments(type_: Type, template: str) -> Sequence[Any]:
    if isinstance(type_, ArrayType):
        return () if type_.decays else (type_.element, Value(UNSIGNED_LONG, type_.length))
    if isinstance(type_, StructType):
        return [field.type for field in type_.own] if template in ("pair", "tuple") else ()
    arguments: Sequence[Any] = getattr(type_, "arguments", ())
    return arguments[1:] if template in ("index_sequence", "bool_constant") else arguments


class _Cover:
    """Whether all that fits one template's patterns fits another's. One list is known to fit both."""

    def __init__(self, general: ir.Declaration, special: ir.Declaration) -> None:
        self._names = {parameter.name for parameter in general.template or ()}
        self._others = {parameter.name for parameter in special.template or ()}
        self._bound: dict[str, str] = {}

    def all(self, general: Sequence[ir.Node], special: Sequence[ir.Node]) -> bool:
        for index, pattern in enumerate(general):
            if isinstance(pattern, ir.Expansion):
                return True
            if index < len(special) and (
                isinstance(special[index], ir.Expansion) or not self.one(pattern, special[index])
            ):
                return False
        return not any(isinstance(pattern, ir.Expansion) for pattern in special[len(general) :])

    def one(self, general: ir.Node, special: ir.Node, with_cv: bool = True) -> bool:
        if with_cv and written_cv(general) & ~written_cv(special):
            return False
        if (name := lone_name(general)) in self._names:
            assert name is not None
            text = "".join(special.text.split())
            return self._bound.setdefault(name, text) == text
        if names_in(general).isdisjoint(self._names):
            return names_in(special).isdisjoint(self._others)
        match general, special:
            case (ir.PointerTo(target=wide), ir.PointerTo(target=narrow)) | (
                ir.ReferenceTo(target=wide),
                ir.ReferenceTo(target=narrow),
            ):
                return self.one(wide, narrow)
            case ir.ArrayOf(), ir.ArrayOf():
                lengths = not general.length or not special.length or self.one(general.length, special.length)
                return lengths and self.one(general.element, special.element)
            case (ir.NamedType() | ir.Name(), ir.NamedType() | ir.Name()) if general.parts[-1].arguments:
                return self.all(general.parts[-1].arguments, special.parts[-1].arguments or ()) and (
                    special.parts[-1].arguments is not None
                )
            case (ir.PointerTo() | ir.ReferenceTo() | ir.ArrayOf(), _):
                return False
        # Nothing is deduced from it, as from `typename T::type`.
        return lone_name(special) not in self._others


def _covers_class(general: ir.Declaration, special: ir.Declaration) -> bool:
    wide, narrow = general.specialises or (), special.specialises or ()
    return _Cover(general, special).all(wide, narrow)


def is_narrower_class(one: ir.Declaration, other: ir.Declaration) -> bool:
    return not one.template or (_covers_class(other, one) and not _covers_class(one, other))


def _called_with(function: ir.Function, count: int) -> list[ir.Variable]:
    listed = function.parameters
    return [
        listed[min(index, len(listed) - 1)]
        for index in range(count)
        if index < len(listed) or _ends_in_pack(function)
    ]


def _ends_in_pack(function: ir.Function) -> bool:
    return bool(function.parameters) and function.parameters[-1].pack


def _referred(node: ir.TypeExpr) -> ir.TypeExpr:
    return node.target if isinstance(node, ir.ReferenceTo) else node


def _covers_function(general: ir.Function, special: ir.Function, count: int) -> bool:
    cover = _Cover(general, special)
    for wide, narrow in zip(_called_with(general, count), _called_with(special, count), strict=False):
        if narrow.pack and not wide.pack:
            return False
        own = _Cover(general, special) if wide.pack else cover
        if not own.one(_referred(wide.type), _referred(narrow.type), with_cv=False):
            return False
    return True


def is_narrower_function(one: ir.Function, other: ir.Function, count: int) -> bool:
    """Whether `one` is the more specialised template for a call with `count` arguments."""
    if not _covers_function(other, one, count):
        return False
    if not _covers_function(one, other, count):
        return True
    for own, theirs in zip(_called_with(one, count), _called_with(other, count), strict=False):
        if isinstance(own.type, ir.ReferenceTo) and isinstance(theirs.type, ir.ReferenceTo):
            mine, rival = ((not x.rvalue, written_cv(x.target)) for x in (own.type, theirs.type))
            if mine != rival:
                return mine > rival
    return _ends_in_pack(other) and not _ends_in_pack(one)
