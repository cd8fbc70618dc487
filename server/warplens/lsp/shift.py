"""Follows places from one version of a text to another."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace

from warplens_rules.checks.finding import Finding
from warplens_rules.syntax.span import Span


class Shift:
    """Treats all that lies between the texts' common start and common end as one edit."""

    def __init__(self, old: str, new: str) -> None:
        shorter = min(len(old), len(new))
        self.same = old == new
        self.start = shorter if self.same else _common_length(old, new, shorter)
        tail = 0 if self.same else _common_length(old[::-1], new[::-1], shorter - self.start)
        self.old_end = len(old) - tail
        self.new_end = len(new) - tail

    def offset(self, offset: int) -> int:
        """An offset inside the edit moves to the edit's start."""
        return offset + self.new_end - self.old_end if offset >= self.old_end else min(offset, self.start)

    def span(self, span: Span) -> Span | None:
        """None when the edit changed the span's text."""
        if span.end <= self.start:
            return span
        if span.start >= self.old_end:
            return span._replace(start=self.offset(span.start), end=self.offset(span.end))
        return None

    def finding(self, finding: Finding) -> Finding | None:
        """Its fixes stay behind: they were made for the old text."""
        if self.same:
            return finding
        if (span := self.span(finding.span)) is None:
            return None
        related = tuple(
            replace(other, span=moved)
            for other in finding.related
            if (moved := self.span(other.span) if other.span.path == span.path else other.span)
        )
        return replace(finding, span=span, related=related, fixes=())


def _common_length(first: str, second: str, most: int) -> int:
    return bisect_left(range(1, most + 1), True, key=lambda length: not second.startswith(first[:length]))
