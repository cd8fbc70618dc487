"""Explains a line of PTX."""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

_STATEMENT = re.compile(r"[\s{]*(?:[\w$]+:\s+)?(?:@(!?)(%?[\w$]+)\s+)?([a-z]\w*)((?:\.[\w:]+)*)")
_KINDS = {"s": "signed integer", "u": "unsigned integer", "f": "float", "b": "value of no particular type"}


@dataclass(frozen=True)
class Explanation:
    """Plain text with code in backticks."""

    summary: str
    details: tuple[str, ...] = ()


def explain(line: str, column: int) -> Explanation | None:
    """The special register or directive at `column`, else the instruction there."""
    code = line.partition("//")[0].rstrip()
    if column >= len(code):
        return None
    for match in re.finditer(r"%(\w+)(\.[xyz])?", code):
        if match.start() <= column < match.end() and (text := _table("registers").get(match[1])):
            return Explanation(f"`{match[0]}`: {text}")
    statement = code[code.rfind(";", 0, column) + 1 :]
    if statement.lstrip().startswith("."):
        words = [word for word in re.finditer(r"\.(\w+)", code) if word[1] in _table("directives")]
        word = next((word for word in words if word.end() > column), words[-1] if words else None)
        return Explanation(f"`{word[0]}`: {_table('directives')[word[1]]}") if word else None
    instruction = _STATEMENT.match(statement)
    if not instruction or instruction[3] not in _table("opcodes"):
        return None
    negated, predicate, opcode, suffix = instruction.groups()
    details = [f"`.{name}`: {text}" for name in suffix.split(".")[1:] if (text := _modifier(opcode, name))]
    if predicate:
        details.append(
            f"`@{negated}{predicate}`: only where `{predicate}` is {'false' if negated else 'true'}"
        )
    return Explanation(f"`{opcode}{suffix}`: {_table('opcodes')[opcode]}", tuple(details))


def _modifier(opcode: str, name: str) -> str | None:
    if text := _help()["modifiers_of"].get(opcode, {}).get(name) or _table("modifiers").get(name):
        return str(text)
    if match := re.fullmatch(r"([sufb])(\d+)", name):
        return f"{match[2]}-bit {_KINDS[match[1]]}"
    if match := re.fullmatch(r"v(\d)", name):
        return f"{match[1]} values at once"
    if match := re.fullmatch(r"x(\d+)", name):
        return f"{match[1]} matrices at once"
    if match := re.fullmatch(r"m(\d+)n(\d+)(?:k(\d+))?", name):
        return f"a tile of {match[1]} by {match[2]}" + (f", summed over {match[3]}" if match[3] else "")
    return None


@cache
def _table(name: str) -> dict[str, str]:
    return {spelling: text for spellings, text in _help()[name].items() for spelling in spellings.split()}


@cache
def _help() -> dict[str, Any]:
    return tomllib.loads(resources.files("warplens.compile").joinpath("ptx_help.toml").read_text("utf-8"))
