"""Tells which names a declaration introduces, and as what, without parsing it. Parsing needs the answer."""

from __future__ import annotations

import re

from warplens_rules.model.lowering.base import Kind
from warplens_rules.syntax.extents import without_templates

_POINTER = r"\s*[*&]+\s*(?:const\s+)?\w+\s*"
# Any parentheses but those of `(*name)` and of `(CONVENTION *name)(...)`.
_GROUP = re.compile(rf"\((?!{_POINTER}[)\[$]|\s*\w+{_POINTER}\)\s*[($])[^()]*\)")
_SUBSCRIPT = re.compile(r"\[[^\[\]]*\]")
_INITIALISER = re.compile(r"(?<![=!<>])=(?!=)\s*(?:\{\})?[^,;}]*")
_ANGLES = re.compile(r"<[^<>]*>")
_BASES = re.compile(r"(?<!:):(?!:)[^{;]*")
_DECLARED = re.compile(
    r"(?:\b(struct|class|union|enum|using)\s+)?\b([^\W\d]\w*+)\s*+(?:final\s*)?([$;=,{}()]|\Z)"
)
_ALIAS = re.compile(r"\b(?:typedef|using|namespace)\b")
_MAX_NESTING = 12


def _flattened(text: str, pattern: re.Pattern[str], replacement: str) -> str:
    for _ in range(_MAX_NESTING):
        text, count = pattern.subn(replacement, text)
        if not count:
            break
    return text


def declared_names(outline: str) -> dict[str, Kind | None]:
    """`outline` is a declaration with no bodies but an enum's. The answer may hold a few names too many."""
    template = "template" in outline
    alias = _ALIAS.search(outline) is not None
    text = _flattened(_SUBSCRIPT.sub("", without_templates(outline)), _GROUP, "$")
    if "operator" in text and re.search(r"\boperator\b", text):
        return {"operator": None}
    text = _BASES.sub("", _flattened(_INITIALISER.sub("=", text), _ANGLES, " "))
    enumerators = range(text.find("{"), text.rfind("}")) if "enum" in text else ()
    names: dict[str, Kind | None] = {}
    for match in _DECLARED.finditer(text):
        keyword, name, following = match.groups()
        if template:
            names[name] = "template"
        elif keyword == "using" and following != "=":
            names[name] = None
        elif match.start(2) in enumerators:
            names[name] = "value"
        elif keyword or alias:
            # `using std::max;` may bring in anything.
            names[name] = "type" if keyword or "typedef" in text else None
        else:
            names[name] = "function" if following in ("$", "(") else "value"
    return names
