"""Whether a declaration's execution or memory space can be trusted."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from warplens_rules.model import ir

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_MACRO_LIKE = re.compile(r"\b(?:_*[A-Z][A-Z0-9_]{2,}|__\w+__|_[A-Z]\w+)\b")
_KNOWN = frozenset(
    {"__host__", "__forceinline__", "__inline__", "__noinline__", "__attribute__", "__restrict__"}
)
_NOT_CODE = re.compile(r"/\*.*?\*/|//[^\r\n]*|^[ \t]*#(?:\\\r?\n|[^\r\n])*", re.S | re.M)


def is_plain_host(analysis: Analysis, declaration: ir.Function | ir.Variable) -> bool:
    """Whether it has no CUDA specifier, and no macro from an unread header that may stand for one."""
    if any(word.startswith("__") and word != "__host__" for word in declaration.specifiers):
        return False
    name = analysis.span(declaration.name_at)
    before = _NOT_CODE.sub(" ", analysis.text(name.path)[max(name.start - 400, 0) : name.start])
    head = re.split(r"[;{}]", before)[-1]
    written = declaration.result if isinstance(declaration, ir.Function) else declaration.type
    explained = {*_KNOWN, *(each.name for each in declaration.template or ())}
    spelled = written.text if written else ""
    # A lone macro may stand for `__global__ void`.
    if not _MACRO_LIKE.fullmatch(spelled) or analysis.program.declarations(spelled):
        explained.update(re.findall(r"\w+", spelled))
    return all(word in explained or word in analysis.program.macros for word in _MACRO_LIKE.findall(head))
