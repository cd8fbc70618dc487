"""Finds the declarations that a kernel needs, and leaves the host's code out.

Names are matched by their last identifier, so a parameter called `data` also finds a host variable of that
name. Leaving out whatever device code could not use anyway keeps such chance matches from spreading.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import Program
from warplens_rules.syntax.text import blank, words

_MEMBER_ACCESS = re.compile(r"(?:(?<!\.)\.|->)\s*(?:template\s+)?[^\W\d]\w*")
_DEVICE_WORD = re.compile(
    r"\b(__device__|__constant__|__shared__|__managed__|const(expr|eval)|[A-Z0-9_]+_DEVICE\w*)\b"
)
_DEVICE_DATA = re.compile(rf"{_DEVICE_WORD.pattern}|\bconst\b")


class Trimmed(NamedTuple):
    """A chunk's `text` and `code` with a class's host-only methods blanked, and the names left in it."""

    text: str
    code: str
    names: frozenset[str]


_trimmed: WeakKeyDictionary[SourceChunk, Trimmed] = WeakKeyDictionary()


def trimmed(chunk: SourceChunk, host_code: bool) -> Trimmed:
    if not host_code and chunk in _trimmed:
        return _trimmed[chunk]
    text, code = chunk.text, chunk.code
    if not (host_code or chunk.is_data or chunk.is_function):
        for _, start, end in _host_methods(chunk.declarations):
            text, code = (whole[:start] + blank(whole[start:end]) + whole[end:] for whole in (text, code))
    names = words(_MEMBER_ACCESS.sub(" ", code))
    result = Trimmed(text, code, names | {name.removeprefix("make_") for name in names})
    return result if host_code else _trimmed.setdefault(chunk, result)


def _host_methods(declarations: Iterable[ir.Declaration]) -> Iterator[ir.Place]:
    for struct in declarations:
        if isinstance(struct, ir.Struct):
            yield from _host_methods(struct.members)
            for member in struct.members:
                if isinstance(member, ir.Function) and not _is_for_device(member):
                    yield member.at


def _is_for_device(function: ir.Function) -> bool:
    """Virtual, defaulted and deleted methods count, since they shape the class."""
    if function.runs_on_device or function.specifiers & {"constexpr", "virtual", "default", "delete"}:
        return True
    # A library's macro, which the front end does not expand, may hold the specifier.
    return bool(_DEVICE_WORD.search(function.at.chunk.text, function.at.start, function.name_at.start))


class Closure:
    """With `host_code`, host functions are kept, so that a compiler can object to a call of one."""

    def __init__(self, program: Program, kernel: ir.Function, host_code: bool) -> None:
        self._program = program
        self._unit = program.units[True]
        self._kernel = kernel
        self._host_code = host_code
        self.chunks: set[SourceChunk] = set()
        self.names: set[str] = set()
        self._pending: list[SourceChunk] = []
        self._launches = False

    def collect(self, names: Iterable[str]) -> list[SourceChunk]:
        """The kernel, and all that it and `names` lead to, in source order."""
        own = self._kernel.at.chunk
        assert isinstance(own, SourceChunk)
        self._add(own)
        self._look_up(set(names))
        operators = {
            chunk: chunk.operand_names for chunk in self._unit.candidates("operator") if _is_free(chunk)
        }
        while self._pending:
            while self._pending:
                self._follow(self._pending.pop())
            # No identifier names an operator where it is used: it comes along with its operands' types.
            for chunk, operands in operators.items():
                if not operands.isdisjoint(self.names):
                    self._add(chunk)
        ordered = [chunk for chunk in self._program.chunks(device=True) if chunk in self.chunks]
        return ordered if own in ordered else [*ordered, own]

    def _add(self, chunk: SourceChunk) -> None:
        if chunk not in self.chunks:
            self.chunks.add(chunk)
            self._pending.append(chunk)

    def _follow(self, chunk: SourceChunk) -> None:
        kept = trimmed(chunk, self._host_code)
        if "<<<" in kept.code and not self._launches:
            self._launches = True
            self._pending += self.chunks
            self.names.clear()
        self._look_up(kept.names)
        if not (chunk.is_data or chunk.is_function):
            for struct in _structs(chunk.declarations):
                self._add_definitions_of_members(struct)

    def _look_up(self, names: Iterable[str]) -> None:
        for name in set(names) - self.names:
            self.names.add(name)
            for chunk in self._unit.candidates(name):
                if name != "operator" and chunk not in self.chunks and self._supplies(chunk, name):
                    self._add(chunk)

    def _supplies(self, chunk: SourceChunk, name: str) -> bool:
        # Large tables are slow to lower, and what did not parse has no declarations.
        if (chunk.is_data and len(chunk.code) > 2000) or not chunk.declarations:
            kind = chunk.names.get(name)
            is_type = kind in ("type", "template") and "(" not in chunk.head and not chunk.is_function
            return kind is not None and (is_type or bool(_DEVICE_DATA.search(chunk.head.partition("(")[0])))
        return any(
            found.at.chunk is chunk and self._is_usable(found, chunk)
            for found in self._program.declarations(name, device=True)
        )

    def _is_usable(self, found: ir.Declaration, chunk: SourceChunk) -> bool:
        if isinstance(found, ir.Function | ir.Variable) and self._is_member(found, chunk):
            return False
        if isinstance(found, ir.Function) and found.is_kernel:
            return self._belongs_with_kernel(found) if found.name == self._kernel.name else self._launches
        if isinstance(found, ir.Function):
            return _is_for_device(found) or (self._host_code and found.name != "main")
        if isinstance(found, ir.Variable):
            return self._host_code or bool(_DEVICE_DATA.search(chunk.outline))
        return True

    def _is_member(self, found: ir.Declaration, chunk: SourceChunk) -> bool:
        owners = (
            self._program.declarations(found.scope[-1], True) if len(found.scope) > len(chunk.scope) else ()
        )
        return any(isinstance(owner, ir.Struct) for owner in owners)

    def _belongs_with_kernel(self, other: ir.Function) -> bool:
        """An overload would make the kernel's name ambiguous."""
        kernel = self._kernel
        if other.scope != kernel.scope or (other.template is None and other.specialises is not None):
            return False
        if kernel.template == () or other.template == ():
            return bool(other.template or kernel.template)
        return other.lower_body is None and other.signature == kernel.signature

    def _add_definitions_of_members(self, struct: ir.Struct) -> None:
        declared = {m.name for m in struct.members if isinstance(m, ir.Function) and m.lower_body is None}
        for name in declared:
            for found in self._program.declarations(name, device=True):
                wanted = isinstance(found, ir.Function) and (self._host_code or _is_for_device(found))
                if wanted and found.scope[-1:] == (struct.name,) and isinstance(found.at.chunk, SourceChunk):
                    self._add(found.at.chunk)


def _structs(declarations: Iterable[ir.Declaration]) -> Iterator[ir.Struct]:
    for declaration in declarations:
        if isinstance(declaration, ir.Struct):
            yield declaration
            yield from _structs(declaration.members)


def _is_free(chunk: SourceChunk) -> bool:
    """Whether it is a device operator outside any class."""
    return any(
        isinstance(found, ir.Function) and found.scope == chunk.scope and _is_for_device(found)
        for found in chunk.declarations
    )
