"""A stretch of a declaration, prepared for tree-sitter.

The parser reads a copy in which every character keeps its offset. What the grammar lacks is blanked there and
noted, and a misparse is repaired by changing the copy. Names, operators and literals come from the original.
"""

from __future__ import annotations

import re
from bisect import bisect_left, insort
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import tree_sitter
import tree_sitter_cuda

from warplens_rules.syntax.text import closing

_CAPS = r"[A-Z_][A-Z0-9_]{2,}\b"
_BUILT_IN = r"(?:void|bool|char|short|int|long|float|double|unsigned|signed|auto)\b"
_NOT_A_TYPE = (
    r"(?:static|inline|constexpr|explicit|template|struct|class|extern|virtual|friend|typename|for|while)\b"
)
_WITH_ARGUMENTS = (
    "__attribute__|__attribute|__declspec|__align__|__builtin_align__|alignas|_Alignas|__launch_bounds__"
    "|__cluster_dims__|__maxnreg__|__block_size__|_Pragma|__pragma"
    r"|[A-Z_]*(?:PRAGMA|UNROLL)[A-Z_]*(?=\([^()]*\)\s*(?:for|while|do)\b)"
)
_PLAIN = (
    "__global__|__device__|__host__|__shared__|__constant__|__managed__|__forceinline__|__forceinline"
    "|__noinline__|__inline__|__inline|__inline_hint__|__restrict__|__restrict|__grid_constant__|__extension__"
    "|__cdecl|__stdcall|__thread|register|CUDART_CB|CUDA_CB|CUDARTAPI|CUDAAPI"
)
_ANNOTATION = re.compile(
    # A first character lets the regex engine skip ahead. It then steps back, and group 1 is the annotation.
    r"[_ar#\[A-Z](?<!\w\w)(?<=(?=("
    rf"\b({_WITH_ARGUMENTS})\s*(?=\()|\b({_PLAIN})\b|(\[\s*\[[^\[\]]*\]\s*\])|(\#\s*pragma[^\n]*)"
    # A macro from a header that was not read, where only a specifier can stand.
    rf"|\b({_CAPS})(?=\s+(?:{_BUILT_IN}|{_NOT_A_TYPE}|__global__|__device__|__host__)"
    r"|\s+(?!const\b|volatile\b|and\b|or\b|operator\b|__)\w+(?:\s+(?!__|asm\b)\w|\s*[*&]+\s*\w+\s*\()"
    r"|\s+const\s+\w+[\s*&]+\w"
    r"|(?:(?<=API)|(?<=CALL)|(?<=CALLBACK)|(?<=ENTRY))\s*\*\s*\w+\s*\)\s*\("
    r"|(?:(?<=DEVICE)|(?<=_HOST)|(?<=INLINE)|(?<=_API)|(?<=EXPORT))\s+(?:~|\w+\s*[(<:{]|const\b))"
    r")).)"
)
_RAW_PREFIX = re.compile(r'\b(?:u8|[LuU])?R"')
_SPACED_LAUNCH = re.compile(r"(?<!operator)(?<!operator )(<\s*<\s*<)([^;{}]*?)(>\s*>\s*>)(?=\s*\()")
_SPACED_ANGLES = re.compile(r"<\s+<|>\s+>")
_SPACED_OPERATOR = re.compile(r"\boperator\s*(?:(?:new|delete)\s*)?(\(\s+\)|\[\s+\])")
_NEW_POINTER = re.compile(r"\bnew\s+[\w:<>,\s]*[\w>]([\s*]*\*)")
_EMPTY_FUNCTION = re.compile(r"\)\s*(?:const\s*)?\{\s*\}\s*;")
_FORMAT_MACRO = re.compile(r'"\.*"(?:(?<!extern "\.")\s*(PRI\w+|[A-Z_][A-Z0-9_]+\b))?')
_LONG_BLANK = re.compile(b" " * 48 + rb"\s*")
_START = attrgetter("start")
_FIRST_TOKEN = re.compile(rb"\s*")


class Annotation(NamedTuple):
    """A blanked specifier or attribute. `opening` is where its parenthesis stands, or `end`."""

    word: str
    start: int
    opening: int
    end: int


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_cuda.language())


@cache
def field_id(name: str) -> int:
    """tree-sitter looks a field's name up by comparing it with each."""
    return _language().field_id_for_name(name) or 0


def parse(source: bytes) -> tree_sitter.Node:
    """Half of the text is blanked comments and bodies, over which the lexer would go byte by byte."""
    ranges, start = [], 0
    for blank in _LONG_BLANK.finditer(source):
        ranges.append(_range(start, blank.start() + 1))
        start = blank.end() - 1
    ranges.append(_range(start, len(source)))
    return tree_sitter.Parser(_language(), included_ranges=ranges).parse(source).root_node


def _range(start: int, end: int) -> tree_sitter.Range:
    """Only offsets are read from a tree, so its rows and columns need not be true."""
    return tree_sitter.Range((0, start), (0, end), start, end)


class Fragment:
    """`code[start:end]` between `prefix` and `suffix`. All offsets here are those of `code`."""

    def __init__(self, code: str, start: int, end: int, prefix: str = "", suffix: str = "") -> None:
        self.start = start
        self.end = end
        self.shift = start - len(prefix)
        self.changed = self.is_annotated = False
        self._annotations: list[Annotation] = []
        # For a token that follows annotations, where the first of them starts.
        self.leads: dict[int, int] = {}
        # Where a stand-in starts, and where the text ends that it stands for.
        self.stand_ins: dict[int, int] = {}
        # For `new T*[n]`: where `T` ends, and how many stars were blanked there.
        self.stars: dict[int, int] = {}
        text = prefix + code[start:end] + suffix
        if not text.isascii():
            text = "".join(
                c if c.isascii() else "_" if c.isalnum() else " " if c.isspace() else "@" for c in text
            )
        self._buffer = bytearray(text, "ascii")
        self._blank_annotations(text, in_body=bool(prefix))
        if 'R"' in text:
            for match in _RAW_PREFIX.finditer(text):
                self.patch(match.start() + self.shift, '"'.ljust(len(match.group()), "."))
        # The grammar would read `f() {};` as a variable with an empty initialiser.
        for match in _EMPTY_FUNCTION.finditer(text) if not prefix else ():
            self.patch(match.end() - 1 + self.shift, " ")
        for match in _FORMAT_MACRO.finditer(text):
            if match[1]:
                self.patch(match.start(1) + self.shift, '"'.ljust(len(match[1]) - 1, ".") + '"')
        if "new" in text:
            for match in _NEW_POINTER.finditer(text):
                self.stars[match.start(1) + self.shift] = match[1].count("*")
                self.patch(match.start(1) + self.shift, " " * len(match[1]))
                self.patch(
                    match.start() + self.shift,
                    re.sub(r"\bconst\b", " " * 5, text[match.start() : match.start(1)]),
                )
        if "operator" in text:
            for match in _SPACED_OPERATOR.finditer(text):
                self.patch(match.start(1) + self.shift, "".join(match[1].split()).rjust(len(match[1])))
        if _SPACED_ANGLES.search(text):
            for match in _SPACED_LAUNCH.finditer(text):
                self.patch(match.start(1) + self.shift, "<<<".ljust(len(match[1])))
                self.patch(match.start(3) + self.shift, ">>>".rjust(len(match[3])))

    @property
    def code(self) -> str:
        """What the parser reads; add `shift` to its offsets."""
        return self._buffer.decode("ascii")

    def parse(self) -> tree_sitter.Node:
        self.changed = False
        return parse(bytes(self._buffer))

    def patch(self, offset: int, text: str) -> None:
        at = offset - self.shift
        self._buffer[at : at + len(text)] = text.encode("ascii")
        self.changed = True

    def stand_in(self, start: int, end: int, text: str) -> None:
        self.patch(start, text.ljust(end - start))
        self.stand_ins[start] = end

    def annotations(self, start: int, end: int) -> list[Annotation]:
        """Those that start in a range."""
        found = self._annotations
        if not found:
            return []
        return found[bisect_left(found, start, key=_START) : bisect_left(found, end, key=_START)]

    def annotate(self, word: str, start: int, opening: int, end: int) -> None:
        self.patch(start, " " * (end - start))
        self.is_annotated = True
        insort(self._annotations, Annotation(word, start, opening, end), key=_START)
        following = _FIRST_TOKEN.match(self._buffer, end - self.shift)
        assert following
        token = following.end() + self.shift
        self.leads[token] = min(self.leads.pop(start, start), self.leads.get(token, start))

    def _blank_annotations(self, text: str, in_body: bool) -> None:
        position, shift = 0, self.shift
        while match := _ANNOTATION.search(text, position):
            start, opening = match.span(1)
            _, called, plain, _, pragma, macro = match.groups()
            position = closing(text, opening) if called else opening
            if position < 0 or (in_body and macro and _stands_alone(macro, text, opening)):
                position = opening
            elif pragma or called in ("_Pragma", "__pragma"):
                self.patch(start + shift, " " * (position - start))
            else:
                self.annotate(
                    called or plain or macro or "[[", start + shift, opening + shift, position + shift
                )


def _stands_alone(macro: str, text: str, end: int) -> bool:
    """A macro on a line of its own in a body may be a statement, even a barrier, and must not vanish."""
    ends_line = text[end : end + 200].lstrip(" \t").startswith("\n")
    return ends_line and not re.search("UNROLL|PRAGMA|LOOP|DEVICE|INLINE", macro)
