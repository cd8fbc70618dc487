"""`// warplens: ignore[rule, rule]` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Edit, Finding, Fix
from warplens_rules.checks.fixing.layout import indentation
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

# A reason may follow. An unclosed bracket matches nothing, so a half-typed list does not silence every rule.
_IGNORE = re.compile(r"\s*ignore(?:\s*\[(?P<rules>[^\]]*)\]|(?![\w-]|\s*\[))")

# Stands for the rules of a bare `ignore`.
EVERY_RULE = "*"


@dataclass
class _Ignore:
    span: Span
    rules: tuple[str, ...]
    used: set[str] = field(default_factory=set)


class Ignores:
    """A comment covers its own line or, when it stands alone, the next line that is no comment.

    Lines joined by backslashes count as one, since no `//` comment fits between them.
    """

    def __init__(self, analysis: Analysis) -> None:
        self._text = analysis.text(analysis.path)
        self._lines = analysis.lines(analysis.path)
        self._by_line: dict[int, list[_Ignore]] = {}
        for comment in analysis.program.comments(analysis.path):
            if match := _IGNORE.match(comment.text):
                listed = match["rules"]
                rules = (EVERY_RULE,) if listed is None else tuple(re.findall(r"[^\s,]+", listed))
                ignores = self._by_line.setdefault(self._covered_line(comment.span), [])
                ignores.append(_Ignore(comment.span, rules))

    def silences(self, rule: str, span: Span) -> bool:
        """Whether a comment covers the first or the last line of `span`; it then counts as used."""
        silenced = False
        for ignore in self._covering(span):
            matched = {rule, EVERY_RULE}.intersection(ignore.rules)
            ignore.used |= matched
            silenced = silenced or bool(matched)
        return silenced

    def unused(self) -> Iterator[tuple[Span, str]]:
        for ignores in self._by_line.values():
            yield from ((each.span, rule) for each in ignores for rule in each.rules if rule not in each.used)

    def fix(self, finding: Finding, *, with_related: bool = False) -> Fix:
        spans = (finding.span, *(each.span for each in finding.related if with_related))
        edits = dict.fromkeys(self._comment(finding.rule, span) for span in spans)
        return Fix(f"Ignore {finding.rule} here", tuple(edits), safe=True)

    def _comment(self, rule: str, span: Span) -> Edit:
        """Adds the rule to a comment that covers the span, or writes a new comment above it."""
        for ignore in self._covering(span):
            bracket = self._text.find("]", ignore.span.start, ignore.span.end)
            if bracket >= 0 and ignore.rules:
                return Edit(Span(span.path, bracket, bracket), f", {rule}")
        start = self._lines.line_start(self._logical_line(span.start))
        start += self._text.startswith("\ufeff", start)
        comment = f"{indentation(self._text, start)}// warplens: ignore[{rule}]{self._lines.newline}"
        return Edit(Span(span.path, start, start), comment)

    def _covering(self, span: Span) -> list[_Ignore]:
        lines = dict.fromkeys((self._logical_line(span.start), self._logical_line(span.end)))
        return [ignore for line in lines for ignore in self._by_line.get(line, ())]

    def _logical_line(self, offset: int) -> int:
        line = self._lines.position(offset)[0]
        while line and self._lines.line_text(line - 1).rstrip().endswith("\\"):
            line -= 1
        return line

    def _covered_line(self, comment: Span) -> int:
        line = self._logical_line(comment.start)
        while line + 1 < self._lines.line_count and self._is_comment(line):
            line += 1
        return line

    def _is_comment(self, line: int) -> bool:
        return self._lines.line_text(line).lstrip("\ufeff \t\f\v").startswith("//")
