"""What an identifier means at each place where a file has it, for an editor's questions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.semantics.dependent import dependent_scope
from warplens_rules.semantics.entities import Instance
from warplens_rules.semantics.nesting import Nesting
from warplens_rules.semantics.signatures import definition_of
from warplens_rules.semantics.typer import Typer
from warplens_rules.semantics.world import World

Meaning = ir.Declaration | ir.TemplateParameter
_LEADING = re.compile(r"\b(?:\w+\s*(?:\.|->|::)\s*)+\Z")
_LONGEST_PATH = 200


class Mentions:
    """Only the declarations that are asked about are resolved. Offsets are those of the file's text."""

    def __init__(self, host: World, device: World, path: str, identifier: str) -> None:
        self._worlds, self._identifier = (host, device), identifier
        self._typers: dict[ir.Declaration, Typer] = {}
        self._places: dict[int, ir.Place] = {}
        program = host.program
        for chunk in dict.fromkeys([*program.chunks(False), *program.chunks(True)]):
            if chunk.path == path and identifier in chunk.identifiers:
                for found in re.finditer(rf"\b{identifier}\b", chunk.text):
                    if not (span := program.span(place := ir.Place(chunk, *found.span()))).from_macro:
                        self._places[span.start] = place

    def meanings(self, start: int, *, chosen: bool = True) -> Sequence[Meaning] | None:
        """None where the code does not tell: outside it, or if it depends on a template's argument.

        A call gives the overload that is `chosen`, if that can be told. A prototype gives its body.
        """
        place = self._places.get(start)
        holders = (
            _holders(place.chunk.declarations, place)
            if place and isinstance(place.chunk, SourceChunk)
            else []
        )
        if not place or not holders:
            return None
        typer = self._typer(holders[-1])
        found = self._meanings(typer, place, holders, chosen)
        return found and [*dict.fromkeys(_defined(each, typer.world) for each in found)]

    def namesakes(self, *, members: bool) -> list[Meaning]:
        """All that has the name: what lies outside classes, or else their `members`."""
        found: list[Meaning] = []
        for world in self._worlds:
            declared = [] if members else [*world.program.declarations(self._identifier, world.device)]
            for chunk in () if declared else world.program.chunks(world.device):
                if not chunk.is_function and self._identifier in chunk.identifiers:
                    declared += (x for each in chunk.declarations for x in getattr(each, "members", ()))
            found += (_defined(each, world) for each in declared if each.name == self._identifier)
        return found

    def _typer(self, context: ir.Declaration) -> Typer:
        if context not in self._typers:
            host, device = self._worlds[0].program.units
            chunk, runs_on_device = context.at.chunk, getattr(context, "runs_on_device", False)
            world = self._worlds[chunk in device and (runs_on_device or chunk not in host)]
            self._typers[context] = Typer(world, Nesting(context))
        return self._typers[context]

    def _meanings(
        self, typer: Typer, place: ir.Place, holders: list[ir.Declaration], chosen: bool
    ) -> Sequence[Meaning] | None:
        node = _naming(typer.context, place, self._identifier) or _read_from_text(place)
        if node is None or isinstance(node, ir.Declaration):
            return [node] if node else None
        written = [part.identifier for part in getattr(node, "parts", ())]
        part = written.index(self._identifier) if written else -1
        is_last = part in (-1, len(written) - 1)
        if chosen and is_last and (call := typer.call_of(node)) and (function := typer.chosen(call)):
            return [function]
        if found := typer.meanings(node, part):
            return found
        if isinstance(node, ir.Member):
            return None if "?" in typer.owner(node).name else []
        parameters = (each for holder in holders[::-1] for each in holder.template or ())
        named = [each for each in parameters if each.name == self._identifier and not part]
        return named[:1] or ([] if part and written[0] not in typer.template_parameters else None)


def name_place(meaning: Meaning, identifier: str) -> ir.Place:
    """Where it is given that name, which may be one of a structured binding's."""
    if isinstance(meaning, ir.Declaration) and meaning.name == identifier:
        return meaning.name_at
    chunk, start, end = meaning.at
    found = re.compile(rf"\b{identifier}\b").search(chunk.text, start, end)
    return ir.Place(chunk, *found.span()) if found else getattr(meaning, "name_at", meaning.at)


def _covers(node: ir.Node, place: ir.Place) -> bool:
    return node.at.start <= place.start and place.end <= node.at.end


def _holders(declarations: Sequence[ir.Declaration], place: ir.Place) -> list[ir.Declaration]:
    """The classes around the place, outermost first, and then the member. `int a, b` are two that overlap."""
    around = [each for each in declarations if _covers(each, place)]
    named = [each for each in around if each.name_at.start <= place.start]
    return [
        x
        for holder in named[-1:] or around[:1]
        for x in (holder, *_holders(getattr(holder, "members", ()), place))
    ]


def _naming(context: ir.Declaration, place: ir.Place, identifier: str) -> ir.Node | None:
    """The declaration, name or member access that has the identifier at that place."""
    found: ir.Node | None = None
    for node in context.walk():
        match node:
            case ir.Declaration(name_at=at) if node.name == identifier and at.start <= place.start < at.end:
                return node
            case ir.Name() | ir.NamedType() if _covers(node, place) and identifier in dict(node.parts):
                found = node
            case ir.Member() if _covers(node, place) and node.member.identifier == identifier:
                found = found if _covers(node.base, place) else node
    return found


def _read_from_text(place: ir.Place) -> ir.Expr | None:
    """For a name that has no node: in a capture list, or in a statement that is half typed."""
    chunk, start, end = place
    leading = _LEADING.search(chunk.text, max(start - _LONGEST_PATH, 0), start)
    start = leading.start() if leading else start
    if chunk.text[:start].rstrip().endswith((".", "->", "::")):
        return None
    first, *steps = re.split(r"(\.|->)", "".join(chunk.text[start:end].split()))
    at = ir.Place(chunk, start, end)
    node: ir.Expr = ir.Name(at, tuple(map(ir.NamePart, first.split("::"))))
    for operator, field in zip(steps[::2], steps[1::2], strict=True):
        node = ir.Member(at, node, ir.NamePart(field), operator == "->")
    return node


def _defined(meaning: Meaning, world: World) -> Meaning:
    if not isinstance(meaning, ir.Function) or meaning.lower_body:
        return meaning
    scope = dependent_scope(meaning, world)
    struct = scope.enclosing_struct()
    return definition_of(Instance(meaning, scope), struct.scope if struct else scope).function
