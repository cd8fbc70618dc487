"""What lasts from one launch of a program to the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.compiled.places import Places
from warplens_rules.analysis.programs.memory import Allocation
from warplens_rules.analysis.programs.modules import ProgramModule
from warplens_rules.model import ir
from warplens_rules.model.types import BUILT_IN_TYPES
from warplens_rules.modes.compiled.addresses import Windows
from warplens_rules.syntax.line_directive import read_path
from warplens_rules.values.memory import Memory
from warplens_rules.values.textures import Texture

# So many freed allocations keep their addresses to themselves, so that a use of one is known for that.
_FREED_KEPT = 256
_ELEMENTS = {
    "signed": {8: "char", 16: "short", 32: "int"},
    "unsigned": {8: "uchar", 16: "ushort", 32: "uint"},
    "float": {16: "half", 32: "float"},
}


class SimulatedGpu:
    """`analyses` are those of the program's units. What has no line of the user's stands at `main`."""

    def __init__(self, analyses: Sequence[Analysis]) -> None:
        self.analyses = analyses
        self.main = next(x for x in analyses[0].program.declarations("main") if isinstance(x, ir.Function))
        self.bytes: dict[Memory, Any] = {}
        self.textures: dict[int, Texture] = {}
        # The `__device__` and `__constant__` variables.
        self.variables: list[Allocation] = []
        self._windows = Windows()
        self._heap: set[Memory] = set()
        self._freed: list[Allocation] = []
        self._places = [Places(analysis, None) for analysis in analyses]
        self._handles = 0

    def add(self, allocation: Allocation) -> None:
        self.bytes[allocation] = allocation.data
        self._windows.place(allocation, allocation.base)

    def free(self, allocation: Allocation) -> None:
        allocation.data = self.bytes[allocation] = allocation.data[:0]
        allocation.freed, allocation.size, allocation.is_set = True, 0, None
        allocation.note_change()
        self._freed.append(allocation)
        if len(self._freed) > _FREED_KEPT:
            self.remove(self._freed.pop(0))

    def remove(self, allocation: Allocation) -> None:
        self._windows.remove(allocation)
        del self.bytes[allocation]

    def owner(self, address: int) -> Allocation | None:
        memory, _ = self._windows.owner(address, address) or (None, 0)
        return memory if isinstance(memory, Allocation) else None

    def load(self, ptx: str, home: Callable[[str, int], tuple[Allocation, bool]]) -> ProgramModule:
        """`home` is as for `ProgramModule`."""
        module = ProgramModule(ptx, cache(self._locate), home)
        module.windows, module.bytes, module.heap, module.textures = (
            self._windows,
            self.bytes,
            self._heap,
            self.textures,
        )
        return module

    def _locate(self, path: str, line: int) -> ir.Node | None:
        return next(filter(None, (places.locate(read_path(path), line) for places in self._places)), None)

    def analysis_of(self, node: ir.Node) -> Analysis | None:
        """None for the node that stands for a library's lines."""
        return None if node is self.main else next((x for x in self.analyses if x.has(node)), None)

    def where(self, node: ir.Node) -> str:
        analysis = self.analysis_of(node)
        return analysis.where(node) if analysis else "a line of a library"

    def add_texture(
        self, allocation: Allocation, kind: str, bits: int, channels: int, **how: Any
    ) -> int | None:
        """Its handle, or None for elements that it can't have. `how` are the other fields of `Texture`."""
        name = f"{_ELEMENTS.get(kind, {}).get(bits)}{channels}"
        element = BUILT_IN_TYPES.get("half" if name == "half1" else name)
        if element is None:
            return None
        self._handles += 1
        scalar = next(iter(getattr(element, "fields", {}).values()), None)
        self.textures[self._handles] = Texture(
            allocation, scalar.type if scalar and channels == 1 else element, **how
        )
        return self._handles
