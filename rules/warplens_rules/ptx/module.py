"""A compiler's PTX as functions and variables. Most are never needed, so each is read when asked for."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from warplens_rules.library.instructions.table import Refused
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import FloatType, extent
from warplens_rules.ptx.reading import Body, Variable, literal, read_body, split, variable, without_comments
from warplens_rules.values.conversions import convert, to_bits

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)".*', re.M)
_SECTION = re.compile(r"\.section\s[^{]*\{[^}]*\}")
_HEAD = re.compile(
    r"\.(entry|func)\b\s*(?:\.attribute\s*\([^)]*\)+\s*)?(?:\(([^)]*)\))?\s*([$%\w]+)\s*(?:\(([^)]*)\))?([^{;]*)([{;])"
)
_DECLARATION = re.compile(r"\.(?:global|const|shared)\s[^;=]*?([$%\w]+)[\s\[\]\d]*(?:=[^;]*)?;")
_ALIAS = re.compile(r"\.alias\s+([$\w]+)\s*,\s*([$\w]+)")
_WORD = re.compile(r"[$A-Za-z_][$\w]*")
# An address, or with a mask before it one of its bytes.
_ADDRESS = re.compile(r"(?:(0[xX]\w+)\()?(?:generic\()?([$A-Za-z_][$\w]*)\)?\s*(?:\+\s*(\d+))?\)?")


@dataclass
class Function:
    name: str
    is_kernel: bool
    # The declarations of its results and parameters, the directives after them, and its body.
    _results: str
    _parameters: str
    _directives: str
    text: str

    @cached_property
    def results(self) -> list[Variable]:
        return [variable(each) for each in split(self._results)]

    @cached_property
    def parameters(self) -> list[Variable]:
        return [variable(each) for each in split(self._parameters)]

    @cached_property
    def body(self) -> Body:
        return read_body(self.text, {})

    def shape(self, directive: str) -> Shape | None:
        """What `.maxntid`, `.reqnctapercluster` and their kin say."""
        found = re.search(rf"\.{directive}\s+([\d,\s]+)", self._directives)
        if found is None:
            return None
        x, y, z, *_ = (*map(int, found[1].split(",")), 1, 1)
        return x, y, z


class Module:
    def __init__(self, ptx: str) -> None:
        # The paths as PTX spells them, by number.
        self.files = {int(number): path for number, path in _FILE.findall(ptx)}
        self.functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}
        text, position = _SECTION.sub("", without_comments(_FILE.sub("", ptx))), 0
        while head := _HEAD.search(text, position):
            self._declare(text[position : head.start()])
            kind, results, name, parameters, directives, opening = head.groups("")
            position = _after_body(text, head.end()) if opening == "{" else head.end()
            if opening == "{":
                body = text[head.end() : position - 1]
                self.functions[name] = Function(name, kind == "entry", results, parameters, directives, body)
        self._declare(text[position:])
        self.functions |= {
            name: self.functions[to] for name, to in _ALIAS.findall(text) if to in self.functions
        }

    def _declare(self, text: str) -> None:
        self._declarations |= {match[1]: match[0][:-1] for match in _DECLARATION.finditer(text)}

    def variable(self, name: str) -> Variable | None:
        """One outside any function. Raises Refused for a type that is not known."""
        return variable(self._declarations[name]) if name in self._declarations else None

    def needed_by(self, name: str) -> list[str]:
        """That function or variable, and all that it leads to."""
        found = {name: None}
        for each in (pending := [name]):
            text = self.functions[each].text if each in self.functions else self._declarations[each]
            for word in dict.fromkeys(_WORD.findall(text)):
                if word not in found and (word in self.functions or word in self._declarations):
                    found[word] = None
                    pending.append(word)
        return pending


def _after_body(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise Refused


def initial_bytes(declared: Variable, address_of: Callable[[str], int]) -> Any:
    """Those that the initialiser gives, which may be fewer than the variable has."""
    text, size = declared.initial.replace("{", "").replace("}", "").strip(), extent(declared.type)
    if re.fullmatch(r"[\d,\s]+", text) and not isinstance(declared.type, FloatType):
        numbers = list(map(int, text.split(",")))
    else:
        numbers = [_initial_bits(each.strip(), declared, address_of) for each in text.split(",") if text]
    return np.array(numbers, np.uint64).astype(f"<u{size}").view(np.uint8)


def _initial_bits(text: str, declared: Variable, address_of: Callable[[str], int]) -> int:
    if match := _ADDRESS.fullmatch(text):
        mask = int(match[1], 16) if match[1] else (1 << 64) - 1
        return (address_of(match[2]) + int(match[3] or 0) & mask) // (mask & -mask)
    value = literal(text)
    return (
        int(to_bits(convert(value, declared.type) if isinstance(declared.type, FloatType) else value)) % 2**64
    )


def source_name(symbol: str) -> str:
    """The last identifier of a mangled name, which is the one that the source declares."""
    symbol = symbol.partition("#")[0].partition("_$_")[0]
    for length in re.finditer(r"(?=(\d+))", symbol) if symbol.startswith("_Z") else ():
        start = length.start() + len(length[1])
        end = start + int(length[1])
        if end <= len(symbol) and re.fullmatch(r"E?(_\d|__\d+_)?", symbol[end:]) and end > start:
            return symbol[start:end]
    return symbol
