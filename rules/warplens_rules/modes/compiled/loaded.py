"""A module as a device holds it: its variables, the allocations around it, and its code, decoded once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from warplens_rules.library.instructions.table import Operand, Step, decode
from warplens_rules.model.ir import Node
from warplens_rules.model.types import UNSIGNED_CHAR, VOID, Type, array_of, extent
from warplens_rules.modes.compiled.addresses import Windows
from warplens_rules.ptx.control import Block, blocks_of
from warplens_rules.ptx.module import Function, Module, initial_bytes, source_name
from warplens_rules.ptx.reading import Instruction, Variable
from warplens_rules.values.events import Site
from warplens_rules.values.memory import Buffer, Memory, Space
from warplens_rules.values.textures import Texture

# From a path as PTX spells it, and a line from 1, to the user's code there. A library's lines have none.
Locate: TypeAlias = Callable[[str, int], Node | None]


class Action(NamedTuple):
    """`step` is None for a call, and for an instruction that is not implemented."""

    step: Step | None
    operands: tuple[Operand, ...]
    guard: Operand | None
    # None in a library's function, whose events belong to the user's call.
    site: Site | None
    dying: tuple[str, ...]
    opcode: str


@dataclass
class Code:
    function: Function
    blocks: list[Block]
    # For each block: its instructions, and its branch.
    actions: list[list[Action]]
    branches: list[Action | None]


def type_of(declared: Variable) -> Type:
    """PTX knows an array or a struct only as bytes."""
    if declared.size == extent(declared.type):
        return declared.type
    return array_of(UNSIGNED_CHAR if declared.type.size == 1 else declared.type, None)


class LoadedModule:
    """It lasts from one launch to the next. `bytes` are uint8 arrays, which launches change in place."""

    def __init__(self, ptx: str, locate: Locate) -> None:
        self.module, self._locate = Module(ptx), locate
        self.windows = Windows()
        self.bytes: dict[Memory, Any] = {}
        # By their names in PTX: the variables in global and constant memory, and the functions.
        self.symbols: dict[str, Memory] = {}
        # By their handles.
        self.textures: dict[int, Texture] = {}
        # What `malloc` has given to threads.
        self.heap: set[Memory] = set()
        self._code: dict[str, Code] = {}
        self._allocations = 0

    def add(self, memory: Memory, data: Any, address: int | None = None) -> int:
        """Gives its address. One that the caller chooses is a multiple of 256, and at least 2^32."""
        self.bytes[memory] = data
        return self.windows.place(memory, address)

    def allocate(self, name: str, data: Any, type_: Type = VOID, space: Space = "global") -> Buffer:
        buffer = Buffer(name, space, data.size, type_, None)
        self._allocations += 1
        buffer.index = -self._allocations
        self.add(buffer, data)
        return buffer

    def free(self, memory: Memory) -> None:
        self.windows.remove(memory)
        del self.bytes[memory]

    def prepare(self, name: str) -> list[str]:
        """Makes that function or variable exist, with all that it leads to. Gives the names of all."""
        needed = self.module.needed_by(name)
        new = {each: self.module.variable(each) for each in needed if each not in self.symbols}
        new = {each: declared for each, declared in new.items() if not declared or declared.space != "shared"}
        for each, declared in new.items():
            data = np.zeros(declared.size or 0 if declared else 0, np.uint8)
            space: Space = "constant" if declared and declared.space == "const" else "global"
            self.symbols[each] = self.allocate(
                source_name(each), data, type_of(declared) if declared else VOID, space
            )
        for each, declared in new.items():
            if declared and declared.initial:
                initial = initial_bytes(declared, self.address_of)
                self.bytes[self.symbols[each]][: initial.size] = initial
        return needed

    def symbol_for(self, name: str) -> Memory | None:
        """A variable in global or constant memory, by its name in PTX. None if the module has none."""
        if name not in self.symbols and self.module.variable(name):
            self.prepare(name)
        return self.symbols.get(name)

    def address_of(self, name: str) -> int:
        return self.windows.address_of(self.symbols[name])

    def code(self, name: str) -> Code:
        """Raises Refused if the function can't be read."""
        if name not in self._code:
            function = self.module.functions[name]
            blocks = blocks_of(function.body)
            sites = self._sites(function.body.instructions)

            def action(each: Instruction, dying: tuple[str, ...] = ()) -> Action:
                step = None if each.operands is None else decode(each.opcode, each.operands)
                return Action(step, each.operands or (), each.guard, sites[each], dying, each.opcode)

            actions = [list(map(action, block.instructions, block.dying)) for block in blocks]
            branches = [action(block.branch) if block.branch else None for block in blocks]
            self._code[name] = Code(function, blocks, actions, branches)
        return self._code[name]

    def _sites(self, instructions: list[Instruction]) -> dict[Instruction, Site | None]:
        """An instruction that the optimiser left without a line gets that of the one before it."""
        known: dict[Any, Site | None] = {}
        found, site, files = {}, None, self.module.files
        for each in instructions:
            if each.locations not in known:
                nodes = (self._locate(files.get(file, ""), line) for file, line, _ in each.locations if line)
                chain = [*dict.fromkeys(filter(None, nodes))]
                known[each.locations] = Site(chain[0], tuple(chain[:0:-1])) if chain else None
            found[each] = site = known[each.locations] or site
        return found
