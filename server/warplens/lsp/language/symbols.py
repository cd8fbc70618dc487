"""The declarations of one file, read from its text alone.

That is quick enough for a whole project and for every keystroke, works in half-typed code, and sees both
branches of an `#if`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lsprotocol.types import SymbolKind as Kind

from warplens_rules.syntax.extents import LINKAGE, Extent, find_extents, is_function_head, without_templates
from warplens_rules.syntax.preprocessing.source import Source
from warplens_rules.syntax.repair import parses
from warplens_rules.syntax.text import blank, closing, without_literals

_DEEPEST_CLASS = 8
_LONGEST_HEAD = 4000
_ACCESS = re.compile(r"\b(?:public|protected|private)\s*:(?!:)")
_TYPE = re.compile(r"\s*(typedef\s+)?(struct|class|union|enum)\b(?:\s+(?:class|struct)\b)?([^:{<]*)")
_CALLED = re.compile(
    r"(?<![\w~])(operator\s*(?:\(\s*\)|[^\w\s(]+|\s\w+)|~?\w+)\s*(?:<[^()]*>\s*)?\((?!\s*[*&])"
)
_NOT_DECLARED = re.compile(
    r"\s*(?:static_assert|friend|using\s+namespace|template|namespace|(?:struct|class)\s+\w+\s*;)"
)
_DECLARATOR = re.compile(r"\b([^\W\d]\w*)\s*(?:\[[^\]]*\]\s*)*(?:[,;]|(=)|$)")
_WORD_CHARACTER = re.compile(r"\w")
_ARGUMENTS = re.compile(r"\s*[(<]")
_TYPE_KINDS = {"struct": Kind.Struct, "union": Kind.Struct, "class": Kind.Class, "enum": Kind.Enum}


@dataclass(frozen=True)
class Symbol:
    """`head` is the declaration on one line, without its body. `at` is where the name starts."""

    name: str
    kind: Kind
    head: str
    at: int
    start: int
    end: int
    scope: tuple[str, ...] = ()
    members: tuple[Symbol, ...] = ()
    is_prototype: bool = False

    @property
    def is_kernel(self) -> bool:
        return self.kind == Kind.Function and "__global__" in self.head

    @property
    def role(self) -> str:
        """What a CUDA programmer wants to know first."""
        if self.head.startswith("#define"):
            return "macro"
        spaces = re.findall(r"\b__(?:host|device|constant|managed)__\b", self.head.partition("(")[0])
        return "kernel" if self.is_kernel else " ".join(spaces)


class Scan:
    """`code` is as long as the text, without its comments and with dots in its literals. Raises `Refusal`."""

    def __init__(self, path: str, text: str) -> None:
        self.source = Source(path, text)
        self.code = without_literals(self.source.code)

    @cached_property
    def symbols(self) -> list[Symbol]:
        pieces: list[str] = []
        macros, copied = [], 0
        for directive in self.source.directives:
            pieces += (self.code[copied : directive.start], blank(self.code[directive.start : directive.end]))
            copied = directive.end
            macro = self.source.macro(directive) if directive.keyword == "define" else None
            if macro and macro.span:
                written = self.source.code[directive.start : directive.end].rstrip()
                head, end = _one_line(f"#define {directive.rest}"), directive.start + len(written)
                macros.append(Symbol(macro.name, Kind.Constant, head, macro.span.start, directive.start, end))
        code = _ACCESS.sub(lambda label: blank(label[0]), "".join([*pieces, self.code[copied:]]))
        return sorted([*macros, *_declared(code, 0, ())], key=lambda symbol: symbol.start)

    def all_symbols(self) -> Iterator[Symbol]:
        """With the members of classes and enums."""
        pending = list(reversed(self.symbols))
        while pending:
            yield (symbol := pending.pop())
            pending += reversed(symbol.members)


def _declared(code: str, base: int, classes: tuple[str, ...]) -> Iterator[Symbol]:
    for extent in find_extents(code, (), code.count("{") != code.count("}"), parses).found:
        written = code[extent.start : min(extent.body, extent.start + _LONGEST_HEAD)]
        head = without_templates(written)
        scope = (*classes, *(name for names in extent.scopes if names != LINKAGE for name in names))
        has_body = extent.body < extent.end
        if _NOT_DECLARED.match(head):
            continue
        members: tuple[Symbol, ...] = ()
        if is_function := is_function_head(head):
            named = [
                (name, Kind.Method if classes else Kind.Function) for name in _function_name(head, classes)
            ]
        elif has_body and "=" not in head and (opening := _TYPE.match(head)):
            tag = [word for word in re.findall(r"\w+", opening[3]) if word != "final"][-1:]
            alias = (
                re.findall(r"\w+", code[code.rfind("}", 0, extent.end) : extent.end])[:1]
                if opening[1]
                else []
            )
            named = [(name, _TYPE_KINDS[opening[2]]) for name in alias or tag]
            members = tuple(_members(code, base, extent, opening[2], (*scope, *(alias or tag))))
            if not named:
                yield from members
        else:
            named = _variables(head, in_class=bool(classes))
        for name, kind in named:
            if (at := _place_of(name, code, extent, called=is_function)) >= 0:
                at, start, end = base + at, base + extent.start, base + extent.end
                shown = _one_line(written).rstrip("; =")
                yield Symbol(name, kind, shown, at, start, end, scope, members, is_function and not has_body)


def _place_of(name: str, code: str, extent: Extent, *, called: bool) -> int:
    at = code.find(name, extent.start, extent.end)
    while at >= 0:
        starts_word = at == 0 or not _WORD_CHARACTER.match(code, at - 1)
        after = at + len(name)
        if starts_word and (
            _ARGUMENTS.match(code, after) if called else not _WORD_CHARACTER.match(code, after)
        ):
            break
        at = code.find(name, after, extent.end)
    return at


def _function_name(head: str, classes: tuple[str, ...]) -> list[str]:
    """Empty for the use of a macro, which has no result type before it."""
    position = 0
    while called := _CALLED.search(head, position):
        position = max(closing(head, called.end() - 1), called.end())
        # An attribute in a macro, as in `__global__ void BOUNDS(256) scale(...)`.
        if called[1].isupper() and re.match(r"[\w\s*&]+\(", head[position:]):
            continue
        return [called[1]] if classes or head[: called.start()].strip() else []
    return []


def _members(code: str, base: int, extent: Extent, keyword: str, scope: tuple[str, ...]) -> Iterator[Symbol]:
    start = extent.body + 1
    body = code[start : max(code.rfind("}", start, extent.end), start)]
    if keyword == "enum":
        for item in re.finditer(r"(?:^|,)\s*(([^\W\d]\w*)(?:[^,(]|\([^()]*\))*)", body):
            at, head = base + start + item.start(1), item[1].rstrip()
            yield Symbol(item[2], Kind.EnumMember, _one_line(head), at, at, at + len(head), scope)
    elif len(scope) < _DEEPEST_CLASS:
        yield from _declared(body, base + start, scope or ("",))


def _variables(head: str, *, in_class: bool) -> list[tuple[str, Kind]]:
    if alias := re.match(r"\s*using\s+(\w+)\s*=", head):
        return [(alias[1], Kind.Interface)]
    if re.match(r"\s*typedef\b", head):
        kind = Kind.Interface
    elif in_class:
        kind = Kind.Field
    else:
        kind = Kind.Constant if re.search(r"\bconst(?:expr)?\b", head) else Kind.Variable
    # Template arguments hold commas that part no declarators.
    before, equals, _ = head.partition("=")
    plain = re.sub(r"<.*>", " ", before, flags=re.DOTALL).strip() + equals
    return [(found[1], kind) for found in _DECLARATOR.finditer(plain) if found.start()]


def _one_line(text: str) -> str:
    return " ".join(text.split()).replace("( ", "(").replace(" )", ")")
