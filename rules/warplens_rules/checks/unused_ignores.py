"""The finding for an ignore comment that silences nothing, which is known only once all rules have run."""

from __future__ import annotations

import re

from warplens_rules.checks.catalogue import all_rules
from warplens_rules.checks.finding import Edit, Finding, Fix
from warplens_rules.checks.ignores import EVERY_RULE
from warplens_rules.syntax.span import Span

UNUSED_IGNORE = "unused-ignore"
MANUAL = """An ignore comment that silences nothing.

The finding that it hid is gone, or the rule's name is misspelt. Left in place, it would hide a new finding.

## Fix

Removes the rule from the comment, or the whole comment if that was its only one. Unsafe: the comment may
still be needed for another architecture or other defines.
"""


def unused_ignore(text: str, comment: Span, rule: str) -> Finding:
    if rule == EVERY_RULE:
        message = "This ignore is no longer needed: it silences nothing. Remove it."
    elif rule in all_rules():
        message = f"`ignore[{rule}]` is no longer needed: it silences nothing here. Remove it."
    else:
        message = f"`ignore[{rule}]` silences nothing: there is no such rule. `warplens explain` lists them."
    fix = Fix("Remove the unused ignore", (Edit(_removed(text, comment, rule), ""),), safe=False)
    return Finding(UNUSED_IGNORE, "robustness", "information", comment, message, fixes=(fix,))


def _removed(text: str, comment: Span, rule: str) -> Span:
    name = re.escape(rule)
    among_others = re.compile(rf"(?<=\[)\s*{name}[\s,]+(?=[^\]\s,])|[\s,]+{name}(?=[\s,\]])")
    bracket = text.find("[", comment.start, comment.end)
    if bracket >= 0 and (listed := among_others.search(text, bracket, text.find("]", bracket) + 1)):
        return Span(comment.path, *listed.span())
    start = len(text[: comment.start].rstrip(" \t"))
    line_end = re.compile(r"\r\n?|\n").match(text, comment.end)
    stands_alone = text[start - 1 : start] in ("", "\n", "\r", "\ufeff")
    return Span(comment.path, start, line_end.end() if line_end and stands_alone else comment.end)
