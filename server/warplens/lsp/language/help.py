"""What there is to say about a name: a built-in, a part of the CUDA API, or the project's own."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from lsprotocol.types import CompletionItemKind as Kind

from warplens_rules.model.api import Api


@dataclass(frozen=True)
class Help:
    name: str
    kind: Kind
    declaration: str
    summary: str = ""
    details: str = ""
    deprecated: bool = False


_KINDS = {
    "variable": Kind.Variable,
    "qualifier": Kind.Keyword,
    "type": Kind.Struct,
    "function": Kind.Function,
}


@cache
def _written() -> Mapping[str, Any]:
    return tomllib.loads(Path(__file__).with_name("builtins.toml").read_text(encoding="utf-8"))


@cache
def builtins() -> Mapping[str, Help]:
    found = {}
    for table, kind in _KINDS.items():
        for entry in _written()[table]:
            for declaration in entry["declarations"]:
                name = re.findall(r"\w+", declaration.partition("(")[0])[-1]
                found[name] = Help(name, kind, declaration, entry["summary"], entry.get("details", ""))
    return found


@lru_cache(maxsize=4)
def api_help(api: Api) -> Mapping[str, Help]:
    found = {name: Help(name, Kind.Enum, f"enum {name}") for name in api.enums}
    for name, enum in api.constants.items():
        found[name] = Help(name, Kind.EnumMember if enum else Kind.Constant, f"{enum} {name}".strip())
    for name, function in api.functions.items():
        summary = "Deprecated." if function.deprecated else _written()["runtime"].get(name, "")
        found[name] = Help(name, Kind.Function, function.signature, summary, deprecated=function.deprecated)
    return found
