"""Finds the declarations that a name can mean, by C++'s rules for scopes, namespaces and classes.

Types, aliases and enumerators come back as `(declaration, scope)`, for the resolver to settle.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from warplens_rules.model import ir
from warplens_rules.model.types import ArrayType, IntType, PointerType, StructType, Type, derives
from warplens_rules.semantics.entities import (
    FieldOfThis,
    Foreign,
    Namespace,
    Overloads,
    Pack,
    Static,
    Template,
    unqualified,
)
from warplens_rules.semantics.world import DIRECTIVES, Path, Scope, World
from warplens_rules.syntax.text import IDENTIFIER

_FRIEND = re.compile(r"\bfriend\b([^;{]*)")
_TYPES = (ir.Struct, ir.Alias, ir.Enum)


class _Directive(NamedTuple):
    """`using namespace named`, written in the namespace `home`. One in a function has no `chunk`."""

    chunk: ir.Chunk | None
    home: Path
    named: Path


# Namespaces


def _directives(world: World) -> list[_Directive]:
    found: list[_Directive] | None = world.resolved.get(DIRECTIVES)
    if found is None:
        found = world.resolved[DIRECTIVES] = []
        world.new_directives += world.program.using_directives(world.device)
    while world.new_directives:
        pending, world.new_directives = world.new_directives, []
        for chunk in pending:
            named = find_namespace(IDENTIFIER.findall(chunk.head)[2:], world.scope(chunk.scope), chunk)
            if named in world.namespaces:
                found.append(_Directive(chunk, chunk.scope, named))
    return found


def _nominated(world: World, named: Iterable[Path], at: ir.Chunk | None) -> list[Path]:
    """Those namespaces, and the ones that their own directives name."""
    found = [*named]
    for path in found:
        found += [x.named for x in _written_in(world, path, at) if x.named not in found]
    return found


def _written_in(world: World, path: Path, at: ir.Chunk | None) -> Iterator[_Directive]:
    return (x for x in _directives(world) if x.home == path and x.chunk and world.is_before(x.chunk, at))


def _depth(home: Path, scope: Scope, at: ir.Chunk | None) -> int:
    """How far inside lies the namespace in which a member of `home` appears to `scope`; -1 for nowhere."""
    here, world = scope.namespace, scope.world
    if here[: len(home)] == home:
        return len(home)
    for length in range(len(here), -1, -1):
        named = [x.named for x in _written_in(world, here[:length], at)]
        if home in _nominated(world, [*named, *(_own_directives(scope) if length == len(here) else ())], at):
            return next(n for n in range(length, -1, -1) if here[:n] == home[:n])
    return -1


def _own_directives(scope: Scope | None) -> Iterator[Path]:
    while scope is not None:
        yield from scope.bindings.get(DIRECTIVES, ())
        scope = scope.parent


def find_namespace(names: Sequence[str], scope: Scope, at: ir.Chunk | None) -> Path | None:
    """None if the names lead to something else. A namespace that is not read has the path as written."""
    found = lookup(scope, names[0], at, qualifier=True) if names else None
    for name in names[1:]:
        found = lookup_in(scope, found, name, at, qualifier=True) if isinstance(found, Namespace) else None
    return found.path if isinstance(found, Namespace) else None


def home_of(declaration: ir.Declaration, world: World) -> Path:
    """The namespaces and classes that it belongs to, whatever name its definition reaches them by."""
    around = declaration.at.chunk.scope
    if len(declaration.scope) <= len(around):
        return declaration.scope
    key = ("home", declaration.scope, len(around))
    if key not in world.resolved:
        world.resolved[key] = declaration.scope
        world.resolved[key] = _path_named(declaration.scope[len(around) :], world.scope(around))
    found: Path = world.resolved[key]
    return found


def _path_named(names: Path, scope: Scope) -> Path:
    found = lookup(scope, names[0], qualifier=True)
    while isinstance(found, Namespace) and found.path in scope.world.namespaces:
        if not (names := names[1:]):
            return found.path
        found = lookup_in(scope, found, names[0], None, qualifier=True)
    named = (
        found.declarations[0] if isinstance(found, Template) else found[0] if type(found) is tuple else None
    )
    if isinstance(named, ir.Alias) and isinstance(named.type, ir.NamedType) and not named.template:
        written = tuple(part.identifier for part in named.type.parts)
        if written[0] != names[0]:
            return _path_named((*written, *names[1:]), scope.world.scope(named.scope))
    if named is not None:
        return (*home_of(named, scope.world), *names)
    return (
        (*found.path[:-1], *names)
        if isinstance(found, Namespace) and found.path[1:]
        else (*scope.namespace, *names)
    )


def _namespace_members(
    world: World, name: str, types_only: bool, qualifier: bool
) -> dict[Path, list[ir.Declaration]]:
    """What has that name, by its namespace. An empty list stands for a namespace itself."""
    found: dict[Path, list[ir.Declaration]] = {}
    for declaration in world.declarations(name):
        if not (types_only or qualifier) or isinstance(declaration, _TYPES):
            home = home_of(declaration, world)
            if not home or home == declaration.at.chunk.scope or home in world.namespaces:
                found.setdefault(home, []).append(declaration)
    if qualifier:
        found |= {path[:-1]: [] for path in world.namespaces if path and path[-1] == name}
    return found


def _in_sight(
    members: dict[Path, list[ir.Declaration]], world: World, at: ir.Chunk | None
) -> dict[Path, list[ir.Declaration]]:
    """Leaves out what is declared further down. A later definition or specialisation goes with the rest."""
    if at is None or sum(map(len, members.values())) < 2:
        return members
    found = {}
    for home, declared in members.items():
        earlier = [d for d in declared if world.is_before(d.at.chunk, at)]
        if earlier or not declared:
            found[home] = [d for d in declared if d in earlier or not isinstance(d, (ir.Function, ir.Alias))]
    return found or members


def _namespace_entity(
    members: dict[Path, list[ir.Declaration]], name: str, world: World, qualifier: bool, hide: bool
) -> Any:
    found = [d for declared in members.values() for d in declared]
    if not found:
        return Namespace((*next(iter(members)), name))
    imported = [_imported(d, world, qualifier) for d in found if isinstance(d, ir.Alias) and d.imports]
    own = [d for d in found if not (isinstance(d, ir.Alias) and d.imports)]
    if not own or any(isinstance(d, ir.Function) for d in own):
        own += [function for each in imported if isinstance(each, Overloads) for function in each.functions]
    if not own:
        return imported[0]
    entity = _entity(list(dict.fromkeys(own)), world.scope())
    if isinstance(entity, Overloads):
        return entity._replace(hide=hide and not any(isinstance(each, Foreign) for each in imported))
    alias = own[0]
    if qualifier and isinstance(alias, ir.Alias) and alias.text.startswith("namespace"):
        return _guarded(alias, world, lambda: named_by(alias.type, world.scope(alias.scope), qualifier=True))
    return entity


def _imported(alias: ir.Alias, world: World, qualifier: bool) -> Any:
    found = _guarded(alias, world, lambda: named_by(alias.type, world.scope(alias.scope), qualifier))
    return found or (alias, world.scope(alias.scope))


def _guarded(alias: ir.Alias, world: World, find: Any) -> Any:
    """An alias may lead back to itself, in code that is half typed or that extends a library's namespace."""
    key = ("following", alias)
    if key in world.resolved:
        return Foreign(alias.name)
    world.resolved[key] = True
    try:
        return find()
    finally:
        del world.resolved[key]


def is_global(node: ir.Node) -> bool:
    """Whether a name starts with `::`."""
    chunk, start, _ = node.at
    return chunk.text[start : start + 1] == ":"


def named_by(node: ir.Node, scope: Scope, qualifier: bool = False) -> Any:
    """What a name means if only namespaces qualify it, less its template arguments; otherwise None."""
    parts: Sequence[ir.NamePart] = getattr(node, "parts", ())
    found: Any = Namespace(()) if is_global(node) else None
    for index, (name, _) in enumerate(parts):
        leads_on = qualifier or index < len(parts) - 1
        if isinstance(found, Namespace):
            found = lookup_in(scope, found, name, node.at.chunk, leads_on)
        elif index:
            return None
        else:
            found = lookup(scope, name, node.at.chunk, leads_on)
    return found


def _entity(found: Sequence[ir.Declaration], owner: Scope) -> Any:
    functions = tuple([d for d in found if isinstance(d, ir.Function)])
    if functions:
        return Overloads(functions, owner)
    if any(d.template is not None for d in found):
        return Template(tuple(found), owner)
    # `typedef struct A {...} A;` and `extern int n;` stand beside the definition.
    best = max(
        found,
        key=lambda d: (
            isinstance(d, ir.Variable) + ("extern" not in d.specifiers and not isinstance(d, ir.Alias))
        ),
    )
    scope = owner if owner.struct else owner.world.scope(home_of(best, owner.world))
    return Static(best, scope) if isinstance(best, ir.Variable) else (best, scope)


def lookup(
    scope: Scope, name: str, at: ir.Chunk | None = None, qualifier: bool = False, types_only: bool = False
) -> Any:
    """An unqualified name, as the code in `at` sees it. A `qualifier` stands before `::`."""
    current: Scope | None = scope
    while current is not None:
        if name in current.bindings:
            return current.bindings[name]
        if (struct := current.struct) is not None:
            if struct.declaration and name == struct.declaration.name:
                return Template((current.primary,), current) if current.primary else struct
            found = member(struct, name, types_only or qualifier, dependent_bases=False)
            if found is not None:
                return found
        current = current.parent
    world, built_in = scope.world, scope.world.built_in_types.get(name)
    # A directive may name a library, whose model it then brings into sight.
    _directives(world)
    if qualifier:
        world.read_model(name)
    if qualifier or world.declarations(name):
        members = _in_sight(_namespace_members(world, name, types_only, qualifier), world, at)
        depths = {home: _depth(home, scope, at) for home in members}
        deepest = max(depths.values(), default=-1)
        nearest = {home: found for home, found in members.items() if depths[home] == deepest >= 0}
        # A project's own `float2` or `dim3` outside any namespace is for compilers that lack them.
        if nearest and not (built_in is not None and built_in.name == name and () in nearest):
            return _namespace_entity(nearest, name, world, qualifier, hide=deepest > 0)
    return built_in or (Namespace((name,)) if qualifier else Foreign(name))


def lookup_in(
    scope: Scope,
    namespace: Namespace,
    name: str,
    at: ir.Chunk | None,
    qualifier: bool,
    types_only: bool = False,
) -> Any:
    """`namespace::name`."""
    world, path = scope.world, namespace.path
    if not path and (built_in := world.built_in_types.get(name)) and built_in.name == name:
        return built_in
    if qualifier and not path:
        world.read_model(name)
    if path in world.namespaces:
        members = _in_sight(_namespace_members(world, name, types_only, qualifier), world, at)
        homes = [path] if path in members or not members else _nominated(world, [path], at)
        if found := {home: members[home] for home in homes if home in members}:
            return _namespace_entity(found, name, world, qualifier, hide=bool(path) and path[-1] != "std")
    if qualifier:
        return Namespace((*path, name))
    return world.built_in_types.get(name) or foreign_name((*path, name))


def foreign_name(path: Path) -> Foreign:
    return Foreign(path[-1], (), foreign_name(path[:-1]) if path[1:] else None)


# Classes


def member(struct: StructType, name: str, types_only: bool = False, dependent_bases: bool = True) -> Any:
    """The field, method, constant or type of that name in a struct or its bases; None if there is none."""
    scope: Scope | None = struct.scope
    declared = scope.members.get(name, ()) if scope else ()
    if types_only:
        declared = [d for d in declared if isinstance(d, _TYPES)]
    elif name in struct.fields and not any(isinstance(d, ir.Alias) for d in declared):
        return (
            FieldOfThis(struct.fields[name], struct)
            if dependent_bases or _is_own(struct, name)
            else (_inherited(struct, name, types_only, dependent_bases))
        )
    own = [d for d in declared if "friend" not in d.specifiers and not getattr(d, "imports", False)]
    own = own or _defined_outside(struct, name)
    if not own or scope is None:
        imports = any(getattr(d, "imports", False) for d in declared)
        return _inherited(struct, name, types_only, dependent_bases or imports)
    found = _entity(own, scope)
    if isinstance(found, Overloads) and any(getattr(d, "imports", False) for d in declared):
        return found._replace(others=tuple(_overloads_of_bases(struct, name)))
    return found


def is_out_of_reach(found: Any, owner: Any, scope: Scope | None) -> bool:
    """Whether code in `scope` surely may not name a member, which fails a substitution."""
    match found:
        case FieldOfThis():
            found = found.field.declaration
        case Static():
            found = found.variable
        case Overloads():
            found = next((x for x in found.functions if "private" not in x.specifiers), found.functions[0])
        case (ir.Declaration() as declaration, Scope()):
            found = declaration
    if not isinstance(found, ir.Declaration) or "private" not in found.specifiers:
        return False
    friends, in_class = _FRIEND.findall(found.at.chunk.text), False
    while scope is not None:
        if (struct := scope.struct) and struct.declaration:
            in_class, name = True, struct.declaration.name
            is_kin = derives(struct, owner) or derives(owner, struct) or name in found.scope
            if is_kin or any(name in each or len(each.split()) == 1 for each in friends):
                return False
        scope = scope.parent
    # A scope does not tell which function it belongs to.
    return in_class or not any("(" in each for each in friends)


def _is_own(struct: StructType, name: str) -> bool:
    return any(
        field.name == name or (not field.name and name in getattr(field.type, "fields", ()))
        for field in struct.own
    )


def _overloads_of_bases(struct: StructType, name: str) -> Iterator[Overloads]:
    for base, _ in struct.bases:
        if isinstance(base, StructType) and isinstance(found := member(base, name), Overloads):
            yield from (found, *found.others)


def _defined_outside(struct: StructType, name: str) -> list[ir.Declaration]:
    """`struct Outer::Inner {...};`, which `Outer` only announces."""
    outer, scope = struct.declaration, struct.scope
    if outer is None or scope is None or outer.template is not None or name not in outer.at.chunk.identifiers:
        return []
    world = scope.world
    return [
        each
        for each in world.declarations(name)
        if isinstance(each, ir.Struct)
        and each.scope[-1:] == (outer.name,)
        and home_of(each, world) == (*home_of(outer, world), outer.name)
    ]


def _inherited(struct: StructType, name: str, types_only: bool, dependent_bases: bool) -> Any:
    written = struct.declaration.bases if struct.declaration else ()
    for (base, _), node in zip(struct.bases, written, strict=False):
        if not isinstance(base, StructType) or not (dependent_bases or _is_settled(node, struct.scope)):
            continue
        if base.declaration and name == base.declaration.name:
            return Template((base.scope.primary,), base.scope) if base.scope.primary else base
        if (found := member(base, name, types_only)) is not None:
            if isinstance(found, Overloads) and struct.scope.members.get(name):
                return found._replace(others=tuple(_overloads_of_bases(struct, name))[1:])
            return found
    return None


def _is_settled(base: ir.TypeExpr, scope: Scope | None) -> bool:
    """Whether a base class is the same in every instantiation. Only then are its names in sight."""
    names = {x.parts[0].identifier for x in base.walk() if isinstance(x, (ir.Name, ir.NamedType))}
    while scope is not None:
        if scope.primary is not None and not names.isdisjoint(scope.bindings):
            return False
        scope = scope.parent
    return True


def defined_outside(owner: Scope, name: str) -> list[ir.Declaration]:
    """The definitions of a class's member that stand outside the class."""
    declaration, world = owner.struct.declaration if owner.struct else None, owner.world
    found = [d for d in world.declarations(name) if len(d.scope) > len(d.at.chunk.scope)]
    if declaration is None or not found:
        return []
    path = (*home_of(declaration, world), declaration.name)
    return [d for d in found if home_of(d, world) == path]


# The arguments' own namespaces


def _associated(argument: Any, structs: list[StructType], namespaces: set[Path]) -> None:
    type_ = unqualified(argument)
    if isinstance(type_, (PointerType, ArrayType)):
        _associated(type_.target if isinstance(type_, PointerType) else type_.element, structs, namespaces)
    elif isinstance(type_, IntType) and type_.enum:
        namespaces.add(type_.enum.scope.namespace)
    elif isinstance(type_, StructType) and type_ not in structs:
        namespaces.add(type_.scope.namespace if type_.scope else ())
        if type_.scope is not None:
            structs.append(type_)
            outer = type_.scope.parent.enclosing_struct()
            for inner in (*type_.scope.arguments, *(base for base, _ in type_.bases), outer):
                _associated(inner, structs, namespaces)
    elif isinstance(type_, Pack):
        for item in type_.items:
            _associated(item, structs, namespaces)


def with_associated(
    found: Overloads | None, name: str, types: Sequence[Type], scope: Scope, at: ir.Chunk
) -> Overloads | None:
    """Adds the functions that stand beside the arguments' types, and the friends of those types."""
    world, structs, namespaces = scope.world, list[StructType](), set[Path]()
    for type_ in types:
        _associated(type_, structs, namespaces)
    # A type from a header that is not read may belong to any namespace.
    anywhere = found is None and any(type_.size is None and not type_.is_aggregate for type_ in types)
    known = found.functions if found else ()
    # A template's calls are looked up when it is instantiated.
    at_most = at if scope.parent is None else None
    members = _in_sight(_namespace_members(world, name, False, False), world, at_most)
    free = tuple(
        d
        for home, declared in members.items()
        if anywhere or home in namespaces
        for d in declared
        if isinstance(d, ir.Function) and d not in known
    )
    sets = [*([found] if found else []), *([Overloads(free, world.scope())] if free else [])]
    for struct in structs:
        declared = struct.scope.members.get(name, ())
        friends = tuple(d for d in declared if "friend" in d.specifiers and getattr(d, "lower_body", None))
        sets += [Overloads(friends, struct.scope)] if friends else []
    return sets[0]._replace(others=(*sets[0].others, *sets[1:])) if sets else None
