"""One reading of a translation unit, cut into chunks and indexed by name."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from weakref import WeakValueDictionary

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.lowering.base import Kind
from warplens_rules.model.lowering.declarations import UNNAMED
from warplens_rules.syntax.cached import cached_property
from warplens_rules.syntax.extents import Scopes, find_extents
from warplens_rules.syntax.limits import MAX_NESTING, Refusal, nests_too_deeply
from warplens_rules.syntax.preprocessing.packing import Packing
from warplens_rules.syntax.preprocessing.passage import Excerpt, Passage
from warplens_rules.syntax.repair import parses
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import words

# They stand in most declarations, and none declares them.
KEYWORDS = words(
    "operator auto bool char class const constexpr double enum extern float inline int long return short "
    "sizeof static struct template typedef typename unsigned void __device__ __global__ __host__"
)


class Section:
    """The chunks of one passage, each with its offset there."""

    def __init__(
        self, offsets: dict[SourceChunk, int], scopes: Scopes, unfinished: bool, packing: Packing
    ) -> None:
        self.packing = packing
        self.offsets = offsets
        self.scopes = scopes
        self.unfinished = unfinished
        self._candidates: dict[str, list[SourceChunk]] = {}

    @cached_property
    def words(self) -> frozenset[str]:
        return words(" ".join(chunk.outline for chunk in self.offsets))

    def candidates(self, name: str) -> list[SourceChunk]:
        """The chunks that may declare `name`, which is among `words`."""
        if name not in self._candidates:
            self._candidates[name] = [
                chunk for chunk in self.offsets if name in chunk.outline and name in chunk.names
            ]
        return self._candidates[name]


class Chunker:
    """Gives the same chunk for the same text, for as long as anything holds on to it."""

    def __init__(self) -> None:
        self._chunks: WeakValueDictionary[Hashable, SourceChunk] = WeakValueDictionary()

    def sections(self, passages: Sequence[Passage]) -> Iterator[tuple[Passage, Section]]:
        open_braces: Counter[str] = Counter()
        for passage in passages:
            open_braces[passage.path] += passage.open_braces
        last = {passage.path: index for index, passage in enumerate(passages)}
        scopes: Scopes = ()
        # A file that is half typed must not leave a namespace open or closed for its includer.
        resumed: dict[str, Scopes] = {}
        index, packing = 0, Packing()
        while index < len(passages):
            passage, path = passages[index], passages[index].path
            unbalanced = open_braces[path] != 0
            scopes = resumed.get(path, scopes)
            section = self._section(passage, scopes, unbalanced, packing)
            while section.unfinished and not unbalanced and index < last[path] and passage.open_braces:
                # An include stands inside a declaration.
                end = next(at for at in range(index + 1, len(passages)) if passages[at].path == path)
                passage = Passage(
                    [piece for part in (passage, *passages[index + 1 : end + 1]) for piece in part.pieces]
                )
                section, index = self._section(passage, scopes, unbalanced, packing), end
            yield passage, section
            packing = section.packing
            if index < last[path]:
                scopes = resumed[path] = section.scopes
            elif not unbalanced:
                scopes = section.scopes
            index += 1

    def _section(self, passage: Passage, scopes: Scopes, unbalanced: bool, packing: Packing) -> Section:
        known: dict[Hashable, Section] = passage.derived
        key = (scopes, unbalanced, packing)
        if key not in known:
            known[key] = self._cut(passage, *key)
        return known[key]

    def _cut(self, passage: Passage, scopes: Scopes, unbalanced: bool, packing: Packing) -> Section:
        text, code = passage.text, passage.code
        if nests_too_deeply(code):
            message = f"{passage.path} nests brackets past the limit of {MAX_NESTING} levels"
            raise Refusal(message, passage.span(0, 0))
        extents = find_extents(code, scopes, unbalanced, parses)
        offsets: dict[SourceChunk, int] = {}
        seen: dict[tuple[Scopes, str], int] = {}
        packings = list(accumulate((text for _, text in passage.packs), Packing.after, initial=packing))
        is_packed = any(each.value for each in packings)
        for start, body, end, inside in extents.found:
            packs = _packs_in(passage, start, end, packings) if is_packed else ()
            own = text[start:end]
            copy = seen[inside, own] = seen.get((inside, own), 0) + 1
            path = passage.path if passage.from_one_file else passage.span(start, start + 1).path
            waiting = passage.deferred_in(start, end) if body < end else ()
            macros = frozenset(
                (m.name, m.parameters, m.body) for part in waiting for m in part.macros.values()
            )
            key = (path, inside, own, copy, macros, packs)
            chunk = self._chunks.get(key)
            if chunk is None:
                whole = partial(_completed_text, passage.excerpt(start, end)) if macros else partial(str, own)
                reach = frozenset(body for _, _, body in macros)
                chunk = self._chunks[key] = SourceChunk(
                    path, code[start:end], body - start, inside, whole, reach, packs
                )
            offsets[chunk] = start
        return Section(offsets, extents.scopes, extents.unfinished, packings[-1])


def _packs_in(
    passage: Passage, start: int, end: int, packings: list[Packing]
) -> tuple[tuple[int, int | None], ...]:
    """Where each value starts in a chunk's text. `packings` are the states around the pragmas."""
    first, last = (bisect_left(passage.packs, (offset,)) for offset in (start, end))
    packing = packings[first]
    found: list[tuple[int, int | None]] = [(0, packing.value)] if packing.value else []
    if first < last:
        passage, start, end = passage.excerpt(start, end).completed
        for offset, arguments in passage.packs:
            if start <= offset < end:
                packing = packing.after(arguments)
                found.append((offset - start, packing.value))
    return tuple(found)


def _completed_text(excerpt: Excerpt) -> str:
    passage, start, end = excerpt.completed
    return passage.text[start:end]


class Unit:
    def __init__(self, passages: Sequence[Passage], chunker: Chunker) -> None:
        self._sections = list(chunker.sections(passages))
        self._declarations: dict[str, tuple[ir.Declaration, ...]] = {}
        self._candidates: dict[str, list[SourceChunk]] = {}
        self._with_code: dict[str | None, list[SourceChunk]] = {}
        self._kinds: dict[str, Kind | None] = {}
        self._homes: dict[SourceChunk, tuple[Passage, Section]] = {}
        for home in self._sections:
            self._homes.update(dict.fromkeys(home[1].offsets, home))
        self.chunks = list(self._homes)

    def adopt_chunks(self, but: Sequence[Unit] = ()) -> None:
        kind = self._kind
        for chunk in set(self._homes).difference(*(unit._homes for unit in but)) if but else self.chunks:
            chunk.adopt(kind)

    def __contains__(self, chunk: ir.Chunk) -> bool:
        return chunk in self._homes

    def span(self, place: ir.Place) -> Span:
        chunk = place.chunk
        assert isinstance(chunk, SourceChunk)
        passage, section = self._homes[chunk]
        offset = section.offsets[chunk]
        if chunk.is_deferred:
            passage, offset, _ = passage.excerpt(offset, offset + len(chunk.sketch)).completed
        return passage.span(offset + place.start, offset + place.end)

    def with_code(self, path: str | None) -> list[SourceChunk]:
        """The chunks that may hold a function's body: those of one file, or all."""
        if path not in self._with_code:
            self._with_code[path] = [x for x in self.chunks if not x.is_data and path in (None, x.path)]
        return self._with_code[path]

    def candidates(self, name: str) -> list[SourceChunk]:
        found = self._candidates.get(name)
        if found is None:
            key = name if name in self._words else name.removeprefix(UNNAMED).lstrip("~")
            if key.startswith("operator") and not key.isidentifier():
                key = "operator"
            found = self._candidates[name] = self._declaring(key) if key in self._words else []
        return found

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset().union(*(section.words for _, section in self._sections))

    def _declaring(self, word: str) -> list[SourceChunk]:
        sections = [section for _, section in self._sections if word in section.words]
        return list(dict.fromkeys([chunk for section in sections for chunk in section.candidates(word)]))

    def declarations(self, name: str) -> tuple[ir.Declaration, ...]:
        found = self._declarations.get(name)
        if found is None:
            chunks = self.candidates(name)
            found = self._declarations[name] = (
                tuple([x for chunk in chunks for x in with_enumerators(chunk) if x.name == name])
                if chunks
                else ()
            )
        return found

    def closure(self, start: ir.Chunk) -> set[ir.Chunk]:
        """The chunk and all that it names, directly or not."""
        needed: set[ir.Chunk] = {start}
        pending = [start]
        names = set(KEYWORDS)
        while pending:
            fresh = pending.pop().identifiers - names
            names |= fresh
            found = {chunk for name in fresh & self._words for chunk in self.candidates(name)}
            # No identifier names an operator where it is used: it comes along with its operands' types.
            found.update(*[self._operators[name] for name in fresh & self._operators.keys()])
            pending += found - needed
            needed |= found
        return needed

    @cached_property
    def _operators(self) -> dict[str, list[SourceChunk]]:
        """By the names of their operands' types."""
        found: dict[str, list[SourceChunk]] = {}
        for chunk in self.candidates("operator"):
            for name in chunk.operand_names:
                found.setdefault(name, []).append(chunk)
        return found

    def _kind(self, name: str) -> Kind | None:
        if name not in self._kinds:
            kinds = {chunk.names.get(name) for chunk in self.candidates(name)}
            self._kinds[name] = (
                "template" if "template" in kinds else kinds.pop() if len(kinds) == 1 else None
            )
        return self._kinds[name]


def with_enumerators(chunk: SourceChunk) -> Iterator[ir.Declaration]:
    for declaration in chunk.declarations:
        yield declaration
        if isinstance(declaration, ir.Enum):
            yield from declaration.enumerators
