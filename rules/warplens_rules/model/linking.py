"""Links kernels, their launches and function bodies across translation units."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import BuildOptions, Program
from warplens_rules.model.project import Project, name_of, nearness
from warplens_rules.syntax.limits import Refusal

_MAX_UNITS = 8
_MAX_FILES_TRIED = 16


class Linker:
    """A text search picks the candidates, nearest first; only those are parsed."""

    def __init__(self, project: Project, unit_of: Callable[[str, BuildOptions], Program]) -> None:
        self._project = project
        self._unit_of = unit_of

    def launchers(self, program: Program, kernel: ir.Function) -> list[Program]:
        home = kernel.at.chunk.path
        private = _is_private(kernel)
        if home == program.root and (private or self._is_self_contained(program, kernel)):
            return []
        names = [kernel.name]
        if home != program.root:
            wrappers = program.functions(path=home, mentioning=kernel.name)
            names += [
                found.name
                for found in wrappers
                if not found.runs_on_device and kernel.name in found.at.chunk.identifiers
            ]
        paths = {path for name in names for path in self._project.mentioning(name)} - set(program.files)
        if not paths:
            return []
        # A launch needs a declaration in sight: the kernel's own file, or a prototype.
        declaring = (
            [home] if private else [home, *self._project.mentioning(kernel.name, _head(kernel.name, ";"))]
        )
        reaching = set(declaring).union(
            *(self._project.includers(path, program.build.include_dirs) for path in declaring)
        )
        units = self._units(program, home, paths & reaching)
        return list(
            islice((other for other in units if self._launches(other, program, kernel, names)), _MAX_UNITS)
        )

    def _is_self_contained(self, program: Program, kernel: ir.Function) -> bool:
        """Whether its own file uses it, and no header or neighbour names it: no wider search is made."""
        name = kernel.name
        naming = [chunk for chunk in program.chunks() if chunk.mentions(name) and name in chunk.identifiers]
        if any(chunk.path != program.root for chunk in naming) or all(
            name in chunk.names for chunk in naming
        ):
            return False
        others = (path for path in self._project.neighbours(program.root) if path != program.root)
        return not any(name in self._project.entry(path).text for path in others)

    def _launches(self, other: Program, program: Program, kernel: ir.Function, names: list[str]) -> bool:
        home = kernel.at.chunk.path
        foreign = [chunk for chunk in other.chunks() if chunk.path not in program.files]
        if not any(
            chunk.mentions(name) and name in chunk.identifiers and name not in chunk.names
            for name in names
            for chunk in foreign
        ):
            return False
        if home in other.files:
            return True
        prototypes = [found for found in other.declarations(kernel.name) if _same_function(found, kernel)]
        if not prototypes or any(isinstance(found, ir.Function) and found.lower_body for found in prototypes):
            return False
        assert isinstance(prototypes[0], ir.Function)
        defined = self.definition(other, prototypes[0])
        return defined is not None and defined[1].at.chunk.path == home

    def definition(self, program: Program, prototype: ir.Function) -> tuple[Program, ir.Function] | None:
        if _is_private(prototype):
            return None
        declared_in = prototype.at.chunk.path
        name = prototype.name.lstrip("~")
        paths = set(self._project.mentioning(name, _head(name, "{"))) - set(program.files)
        ranked: dict[tuple[str, str], tuple[tuple[int, ...], Program, ir.Function]] = {}
        for other in self._units(program, declared_in, paths):
            # Two programs cannot be linked into one.
            if program.declarations("main") and other.declarations("main"):
                continue
            for found in other.declarations(prototype.name, prototype.runs_on_device):
                if (
                    isinstance(found, ir.Function)
                    and found.lower_body
                    and _same_function(found, prototype)
                    and not _is_private(found)
                ):
                    home = found.at.chunk.path
                    rank = (
                        declared_in not in other.files,
                        nearness(program.root, home)[0],
                        found.signature != prototype.signature,
                        name_of(home).partition(".")[0] != name_of(declared_in).partition(".")[0],
                    )
                    ranked.setdefault((home, found.at.chunk.text), (rank, other, found))
        best = sorted(ranked.values(), key=lambda candidate: candidate[0])
        if not best or (len(best) > 1 and best[0][0] == best[1][0]):
            return None
        return best[0][1:]

    def units_naming(self, program: Program, name: str, owner: str | None) -> list[Program] | None:
        paths = set(self._project.mentioning(owner or name)) - set(program.files)
        paths = {path for path in paths if self._project.entry(path).mentions(name, None)}
        if len(paths) > _MAX_UNITS:
            return None
        units = self._units(program, program.root, paths)
        return [other for other in units if not (program.declarations("main") and other.declarations("main"))]

    def _units(self, program: Program, origin: str, paths: Iterable[str]) -> Iterator[Program]:
        roots = {program.root}
        for path in sorted(paths, key=lambda path: nearness(origin, path))[:_MAX_FILES_TRIED]:
            with suppress(Refusal):
                other = self._unit_of(path, program.build)
                if other.root not in roots:
                    roots.add(other.root)
                    yield other


def _head(name: str, end: str) -> str:
    """A pattern for a line that may declare the function `name`, with `end` after its parameters."""
    before = r"""(?![ \t]*(?:if|else|return|while|for|switch)\b)(?:[\w:<>,*&~" \t]|\([^()\n]*\))*?"""
    return rf"{before}{re.escape(name)}\s*(?:<[^;{{}}()]*>\s*)?\([^;{{}}]*[{end}]"


def _is_private(function: ir.Function) -> bool:
    """Whether no other unit can name it: it is static and no method, or in a namespace with no name."""
    chunk = function.at.chunk
    assert isinstance(chunk, SourceChunk)
    return () in chunk.scopes or ("static" in function.specifiers and function.scope == chunk.scope)


def _same_function(found: ir.Declaration, function: ir.Function) -> bool:
    return (
        isinstance(found, ir.Function)
        and found.scope == function.scope
        and found.is_kernel == function.is_kernel
        and len(found.parameters) == len(function.parameters)
    )
