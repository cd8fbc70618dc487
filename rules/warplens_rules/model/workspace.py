"""Builds programs from a project's files, keeps them between edits, and links them to each other."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from warplens_rules.model import ir
from warplens_rules.model.linking import Linker
from warplens_rules.model.program import BuildOptions, Program
from warplens_rules.model.project import Project, Reader, name_of, nearness
from warplens_rules.model.unit import Chunker, Unit
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.preprocessing.macros import Macro, initial_macros
from warplens_rules.syntax.preprocessing.preprocessor import Preprocessor
from warplens_rules.syntax.preprocessing.targets import LIST_MACRO
from warplens_rules.syntax.preprocessing.wrappers import demanded_options, wrapping_options
from warplens_rules.syntax.recent import Recent

__all__ = ["BuildOptions", "Reader", "Workspace"]

_SOURCES = (".cu", ".cpp", ".cc", ".cxx", ".c")
_MAIN = re.compile(r"main\s*\((?<!\wmain\()")
_DEFAULT_BUILD = BuildOptions()
_MAX_INCLUDERS_TRIED = 4


class Workspace:
    """Holds all caches of the front end. One thread at a time may use it and its programs."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self._project = Project(reader)
        self._assumed: dict[str, str] = {}
        self._preprocessor = Preprocessor(self._read)
        self._chunker = Chunker()
        self._programs: Recent[tuple[str, str, BuildOptions], Program] = Recent(64)
        self._roots: Recent[tuple[str, BuildOptions], str] = Recent(256)
        self._macros: Recent[BuildOptions, list[dict[str, Macro]]] = Recent(16)
        self._linker = Linker(self._project, self._unit_of)

    def program(self, path: str, build: BuildOptions = _DEFAULT_BUILD) -> Program:
        """The same object for as long as nothing in the unit changes. Raises `Refusal`."""
        self._project.refresh(path)
        return self._unit_of(path, build)

    def rooted_at(self, path: str) -> Program:
        """A header as a unit of its own, whatever includes it."""
        return self._build(path, path, _DEFAULT_BUILD)

    def for_target(self, program: Program, arch: str) -> Program:
        """The same host code, with the device code of another target. It is not kept."""
        build, host = replace(program.build, arch=arch), program.units[0]
        given = initial_macros(build, True) | {LIST_MACRO: program.given[LIST_MACRO]}
        resolve = self._project.resolver((program.path, program.root), build.include_dirs)
        reading = self._preprocessor.read(program.root, dict(given), resolve, build.forced_includes, arch)
        device = Unit(reading.passages, self._chunker)
        device.adopt_chunks(but=program.units)
        return Program(
            program.path, program.root, build, (program.readings[0], reading), (host, device), given
        )

    def reconsider(self, path: str) -> None:
        """The next `program` of `path` trusts nothing that was kept for the sake of typing."""
        self._roots = Recent(256)
        self._project.refresh(path)

    def freeze(self, *, index: bool) -> None:
        """No file will change from now on. An `index` pays when many files are to be analysed."""
        self._project.is_frozen = True
        self._preprocessor.share_other_targets()
        for _ in self._project.index() if index else ():
            pass

    @contextmanager
    def hurried_for(self, path: str) -> Iterator[None]:
        """Meanwhile no search waits for a large project to be read. `finish_index` makes up for it."""
        self._project.hurried_for = path
        try:
            yield
        finally:
            self._project.hurried_for = None
            self._project.refresh()

    @contextmanager
    def assuming(self, path: str, text: str) -> Iterator[None]:
        """Meanwhile programs read `text` for the file, even when frozen. Searches keep to the real one."""
        earlier, self._assumed = self._assumed, {**self._assumed, path: text}
        try:
            yield
        finally:
            self._assumed = earlier

    def _read(self, path: str) -> str | None:
        return self._assumed[path] if path in self._assumed else self._project.read(path)

    def finish_index(self, cancelled: Callable[[], bool]) -> bool:
        """Whether a hurried search had left files out. What was read stays when it is cancelled."""
        if not self._project.was_cut_short:
            return False
        for _ in self._project.index():
            if cancelled():
                break
        return True

    def includers(self, path: str) -> set[str]:
        """The files that include `path`, directly or not."""
        self._project.refresh()
        return self._project.includers(path)

    def mentioning(self, name: str) -> list[str]:
        """The project's files in which `name` stands as a word, as of the last call of `program`."""
        return self._project.mentioning(name)

    def launchers(self, program: Program, kernel: ir.Function) -> list[Program]:
        """The other units that launch this very kernel, or call a function of its header that does."""
        return self._linker.launchers(program, kernel)

    def definition(self, program: Program, prototype: ir.Function) -> tuple[Program, ir.Function] | None:
        """The body in another unit, unless there is doubt which one is meant."""
        return self._linker.definition(program, prototype)

    def units_naming(self, program: Program, name: str, owner: str | None) -> list[Program] | None:
        """The other units with a file that names a variable, or a member and its class. None for many."""
        return self._linker.units_naming(program, name, owner)

    def _unit_of(self, path: str, build: BuildOptions) -> Program:
        for root in self._possible_roots(path, build):
            with suppress(Refusal):
                program = self._build(path, root, build)
                if path in program.files:
                    self._roots.put((path, build), root)
                    return program
        return self._build(path, path, build)

    def _possible_roots(self, path: str, build: BuildOptions) -> Iterator[str]:
        """The main files through which `path` may be read, nearest first."""
        text = self._project.read(path)
        if text is None or (path.endswith(_SOURCES) and (not path.endswith(".cu") or _MAIN.search(text))):
            return
        if known := self._roots.get((path, build)):
            yield known
        for _, root in zip(
            range(_MAX_INCLUDERS_TRIED), self._sources_above(path, build, {path}), strict=False
        ):
            yield root

    def _sources_above(self, path: str, build: BuildOptions, seen: set[str]) -> Iterator[str]:
        project, name = self._project, name_of(path)
        if path.endswith(".cu"):
            # Few are included, so only the neighbourhood is searched: opening one must stay quick.
            near = project.neighbours(path)
            files: Sequence[str] = [
                other for other in near if any(name in each for each in project.entry(other).headers)
            ]
        else:
            files = project.including(name)
        twin = name.partition(".")[0] + ".cu"
        ordered = sorted(
            files,
            key=lambda other: (not other.endswith(".cu"), name_of(other) != twin, nearness(path, other)),
        )
        for includer in (other for other in ordered if project.includes(other, path, build.include_dirs)):
            if includer in seen or len(seen) > 50:
                continue
            seen.add(includer)
            if not includer.endswith(_SOURCES):
                yield from self._sources_above(includer, build, seen)
                continue
            if includer.endswith(".cu") and not _MAIN.search(self._project.entry(includer).text):
                yield from self._sources_above(includer, build, seen)
            yield includer

    def _build(self, path: str, root: str, build: BuildOptions) -> Program:
        resolve = self._project.resolver((path, root), build.include_dirs)
        given = self._macros.get(build) or self._macros.put(
            build, [initial_macros(build, device) for device in (False, True)]
        )
        host = device = self._preprocessor.read(root, dict(given[0]), resolve, build.forced_includes)
        if not build.windows and any(each.name.lower() == "windows.h" for each in host.includes):
            # No other compiler has this header.
            return self._build(path, root, replace(build, windows=True))
        needed = wrapping_options(host, path) or demanded_options(host, path)
        if options := [x for x in needed if x not in given[1]]:
            return self._build(path, root, replace(build, defines=(*build.defines, *options)))
        if any(given[0].get(name) != given[1][name] for name in given[1].keys() & host.names):
            device = self._preprocessor.read(root, dict(given[1]), resolve, build.forced_includes)
        known = self._programs.get((path, root, build))
        if known and known.readings == (host, device):
            return known
        host_unit = Unit(host.passages, self._chunker)
        units = (host_unit, host_unit if device is host else Unit(device.passages, self._chunker))
        for unit in dict.fromkeys(units):
            unit.adopt_chunks()
        return self._programs.put(
            (path, root, build), Program(path, root, build, (host, device), units, given[1])
        )
