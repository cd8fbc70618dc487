"""A program's compiled code, whose variables live among its allocations."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from warplens_rules.analysis.programs.memory import Allocation
from warplens_rules.modes.compiled.loaded import LoadedModule, Locate, type_of
from warplens_rules.ptx.module import initial_bytes, source_name

_FILE_NUMBER = re.compile(r"(\.file\s+|\.loc\s+|inlined_at\s+)(\d+)")
_COMPILERS_NAME = re.compile(r"\$str(?:\$\d+)?(?![\w$])|\b__unnamed_\d+\b")
_DECLARED_ELSEWHERE = re.compile(r"^\s*\.extern\s+\.(?:global|const)\b[^;]*;", re.MULTILINE)
_FILES_A_UNIT = 100_000


class ProgramModule(LoadedModule):
    """`home` gives the allocation of a variable by its name in PTX and its size, and whether that is new."""

    def __init__(self, ptx: str, locate: Locate, home: Callable[[str, int], tuple[Allocation, bool]]) -> None:
        super().__init__(ptx, locate)
        self._home = home
        self._needed: dict[str, list[str]] = {}

    def prepare(self, name: str) -> list[str]:
        if name in self._needed:
            return self._needed[name]
        new = []
        for each in self.module.needed_by(name):
            declared = None if each in self.symbols else self.module.variable(each)
            if declared and declared.space != "shared":
                memory, is_new = self._home(each, declared.size or 0)
                memory.name, memory.type = source_name(each), type_of(declared)
                self.symbols[each] = memory
                new += [(memory, declared)] * (is_new and bool(declared.initial))
        self._needed[name] = super().prepare(name)
        for memory, declared in new:
            initial = initial_bytes(declared, self.address_of)
            memory.data[: initial.size] = initial
        return self._needed[name]

    def variable(self, name: str) -> Allocation | None:
        memory = self.symbol_for(name)
        return memory if isinstance(memory, Allocation) else None

    def shared_bytes(self, entry: str) -> int:
        """What a kernel declares with a fixed size."""
        needed, module = self.prepare(entry), self.module
        inner = (
            x
            for name in needed
            if name in module.functions
            for x in module.functions[name].body.variables.values()
        )
        declared = (*inner, *filter(None, map(module.variable, needed)))
        return sum(each.size or 0 for each in declared if each.space == "shared")


def linked(units: Sequence[str]) -> str:
    """The PTX of relocatable units as that of one."""

    def apart(number: int, text: str) -> str:
        text = _FILE_NUMBER.sub(lambda found: f"{found[1]}{int(found[2]) + number * _FILES_A_UNIT}", text)
        return _DECLARED_ELSEWHERE.sub("", _COMPILERS_NAME.sub(rf"\g<0>$unit{number}", text))

    return "\n".join(apart(number, text) for number, text in enumerate(units))
