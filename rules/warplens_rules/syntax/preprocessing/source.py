"""One file, with its comments blanked and its directives found."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from warplens_rules.syntax.limits import refuse_unless_source
from warplens_rules.syntax.lines import LineIndex
from warplens_rules.syntax.preprocessing.macros import Macro, parse_definition
from warplens_rules.syntax.span import Span
from warplens_rules.syntax.text import LITERAL, blank, emptied

_COMMENT_OR_LITERAL = re.compile(rf"//(?:[^\n\\]++|\\ ?\n?)*+|/\*|{LITERAL}")
_SPLICE = re.compile(r"\\[ \t]*\n")
_DIRECTIVE = re.compile(r"\n[ \t]*(#)[ \t]*(\w*)[^\n]*")
_DIGRAPHS = {"<%": "{ ", "%>": " }", "<:": "[ ", ":>": " ]", "%:%:": "##  ", "%:": "# "}
_DIGRAPH = re.compile(r"<%|%>|<:(?!:[^:>])|:>|%:%:|%:")
_SPACE_ATTRIBUTE = re.compile(r"__attribute__ *\( *\( *(global|device|host|shared|constant|managed) *\) *\)")
_NEAR_MISS = re.compile(
    r"(?:/\*+|//[/!]?)[ \t]*(?:wa?r\w{0,2}[ -]?le?n\w{0,2})[ \t]*[:;]?[ \t]*"
    r"(?:run[^\n<]*<<<|expect\b|assume\b|ignore\b)",
    re.IGNORECASE,
)
_OUR_COMMENT = re.compile(r"//[/!]?\s*warplens:\s*(.*?)\s*$", re.DOTALL)


class Comment(NamedTuple):
    """`span` runs from `//` to the end of `text`, which is what follows `warplens:`, stripped."""

    span: Span
    text: str


class Directive(NamedTuple):
    keyword: str
    rest: str
    start: int
    end: int


class Source:
    """`plain` is as long as `text`. It has no comments or spliced lines, and its lines end in `\\n`.

    `code` is the same with its literals emptied.
    """

    def __init__(self, path: str, text: str) -> None:
        refuse_unless_source(path, text)
        self.path = path
        self.text = text
        self.comments: list[Comment] = []
        plain = text.replace("\r\n", " \n").replace("\r", "\n") if "\r" in text else text
        for space in "\ufeff\f\v\x1a":
            plain = plain.replace(space, " ")
        both = self._without_comments(plain, recovering=False)
        if "/*" in plain and both[1].count("{") != both[1].count("}"):
            self.comments = []
            both = self._without_comments(plain, recovering=True)
        self.plain, self.code = (
            _SPLICE.sub(lambda splice: " " * len(splice.group()), each) for each in _respelt(*both)
        )
        # Offsets in the matches are one too high, for the line end that is put first.
        self.directives = [
            Directive(
                match[2], self.plain[match.end(2) - 1 : match.end() - 1], match.start(1) - 1, match.end() - 1
            )
            for match in _DIRECTIVE.finditer("\n" + self.code)
        ]
        self._macros: dict[int, Macro | None] = {}

    @cached_property
    def lines(self) -> LineIndex:
        return LineIndex(self.text)

    @cached_property
    def near_misses(self) -> list[Comment]:
        """The starts of comments that look meant for Warplens, and are not read."""
        ours = {comment.span.start for comment in self.comments}
        return [
            Comment(Span(self.path, *match.span()), match[0])
            for match in _NEAR_MISS.finditer(self.text)
            if match.start() not in ours and self.plain[match.start()].isspace()
        ]

    def directive_at(self, offset: int) -> Directive | None:
        before = bisect_right(self.directives, offset, key=lambda directive: directive.start)
        return self.directives[before - 1] if before and offset < self.directives[before - 1].end else None

    def macro(self, directive: Directive) -> Macro | None:
        if directive.start not in self._macros:
            start = directive.end - len(directive.rest)
            self._macros[directive.start] = parse_definition(directive.rest, self.path, start)
        return self._macros[directive.start]

    def _without_comments(self, text: str, *, recovering: bool) -> tuple[str, str]:
        """While `recovering`, a comment that would swallow the end of a function ends with its line."""
        plain: list[str] = []
        code: list[str] = []
        position, last_close = 0, text.rfind("*/")
        while match := _COMMENT_OR_LITERAL.search(text, position):
            start, found = match.start(), match.group()
            before = text[position:start]
            if found == "/*":
                close = text.find("*/", start + 2) if start < last_close else -1
                if recovering and close > 0 and _swallows_code(text, start, close):
                    close = -1
                found = _block_comment(text, start, close)
            elif found[0] == "/":
                if "warplens:" in found and (ours := _OUR_COMMENT.match(found)):
                    self.comments.append(Comment(Span(self.path, start, start + ours.end(1)), ours[1]))
                found = " " * len(found)
            plain += (before, found)
            code += (before, emptied(found) if found[0] in "\"'" else found)
            position = start + len(found)
        return "".join(plain) + text[position:], "".join(code) + text[position:]


def _respelt(plain: str, code: str) -> tuple[str, str]:
    """Digraphs, and the attributes that CUDA's specifiers stand for, get their usual spelling."""
    changes = []
    if "<%" in code or "<:" in code or "%:" in code:
        changes += [(match.span(), _DIGRAPHS[match[0]]) for match in _DIGRAPH.finditer(code)]
    if "__attribute__" in code:
        changes += [(x.span(), f"__{x[1]}__".ljust(len(x[0]))) for x in _SPACE_ATTRIBUTE.finditer(code)]
    if not changes:
        return plain, code
    both = list(plain), list(code)
    for (start, end), text in changes:
        for characters in both:
            characters[start:end] = text
    return "".join(both[0]), "".join(both[1])


def _block_comment(text: str, start: int, close: int) -> str:
    """What replaces the comment at `start`."""
    if close < 0:
        # It is still being typed: only its own function is damaged.
        end = text.find("\n", start)
        return "@".ljust((len(text) if end < 0 else end) - start)
    comment = text[start : close + 2]
    if "\n" not in comment:
        return " " * len(comment)
    in_directive = text[text.rfind("\n", 0, start) + 1 : start].lstrip().startswith("#")
    spliced = "\\\n" in comment or "\\ \n" in comment
    return " " * len(comment) if in_directive or spliced else blank(comment)


def _swallows_code(text: str, start: int, close: int) -> bool:
    """Whether a comment runs past the end of its function and is closed only by a later comment."""
    comment, starts_line = text[start + 2 : close], text[start - 1 : start] in "\n"
    return (
        "/*" in comment and "\n}" in comment and (not starts_line or comment.count("}") > comment.count("{"))
    )
