"""What one launch of compiled code has beside its module: parameters, shared memory and the threads' own."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from warplens_rules.model.types import UNSIGNED_CHAR, UNSIGNED_LONG, VOID, array_of
from warplens_rules.modes.compiled.addresses import (
    NARROW_SHARED_SPAN,
    PRIVATE_START,
    SHARED_SPAN,
    Windows,
    shared_windows,
)
from warplens_rules.modes.compiled.loaded import LoadedModule, type_of
from warplens_rules.modes.compiled.running import Unimplemented
from warplens_rules.ptx.module import Function, source_name
from warplens_rules.ptx.reading import Variable
from warplens_rules.values.memory import Memory
from warplens_rules.values.value import Value

# The shared memory that the driver keeps for cooperative groups, and its scratch for a grid's barrier.
RESERVED, _RESERVED_BYTES, _WORKSPACE_BYTES = "%reserved_smem_offset", 1024, 16


class Parameter(NamedTuple):
    """`data` is a uint8 array. `taints` are those of its scalars, by offset."""

    data: Any
    name: str = ""
    taints: Mapping[int, int] = {}


class LaunchData:
    """`like` is shared memory as the source declares it, whose names and types say more than PTX's."""

    def __init__(
        self,
        loaded: LoadedModule,
        entry: Function,
        parameters: Sequence[Parameter],
        shared_bytes: int,
        like: Sequence[Memory],
    ) -> None:
        self.loaded, self.entry, self.shared_bytes = loaded, entry, shared_bytes
        self.private = Windows(PRIVATE_START)
        self.parameters: dict[Memory, Parameter] = {}
        self._frames: dict[tuple[str, int], dict[str, Value]] = {}
        self._workspace: int | None = None
        if [each.size for each in entry.parameters] != [each.data.size for each in parameters]:
            raise Unimplemented("parameters whose size the compiler sees otherwise")
        # By their names in PTX: the addresses of the parameters and of shared memory.
        self.symbols: dict[str, Value] = {}
        for declared, given in zip(entry.parameters, parameters, strict=True):
            memory = Memory(given.name or declared.name, "literal", declared.size, type_of(declared), None)
            self.parameters[memory] = given
            self.symbols[declared.name] = Value(UNSIGNED_LONG, self.private.place(memory))
        self.shared, self.shared_windows = self._lay_out_shared(loaded.prepare(entry.name), like)

    def _lay_out_shared(self, needed: list[str], like: Sequence[Memory]) -> tuple[list[Memory], Windows]:
        module = self.loaded.module
        functions = [module.functions[name] for name in needed if name in module.functions]
        outer = filter(
            None, map(module.variable, (name for name in needed if name not in self.loaded.symbols))
        )
        inner = (each for function in functions for each in function.body.variables.values())
        declared = [each for each in (*outer, *inner) if each.space == "shared"]
        if any(RESERVED in function.text for function in functions):
            declared.append(Variable(RESERVED, "shared", UNSIGNED_CHAR, _RESERVED_BYTES, 16))
        # All arrays of open length start at one address.
        homes = {each.name if each.size else None: self._shared(each, like) for each in reversed(declared)}
        has_descriptors = any(re.search(r"\b(wgmma|tcgen05)\.", function.text) for function in functions)
        windows = shared_windows([*homes.values()], NARROW_SHARED_SPAN if has_descriptors else SHARED_SPAN)
        for each in declared:
            address = windows.address_of(homes[each.name if each.size else None])
            self.symbols[each.name] = Value(UNSIGNED_LONG, address)
        return [*homes.values()], windows

    def _shared(self, declared: Variable, like: Sequence[Memory]) -> Memory:
        name, size = source_name(declared.name), declared.size or self.shared_bytes
        known = next((each for each in like if (each.name, each.size) == (name, size)), None)
        memory = Memory(
            name, "shared", size, known.type if known else type_of(declared), known.node if known else None
        )
        memory.size_taint = known.size_taint if known else 0
        return memory

    def frame(self, function: Function, depth: int) -> dict[str, Value]:
        """The addresses of a call's local memory, and of the parameters that it passes on."""
        if (function.name, depth) not in self._frames:
            own = (each for each in function.body.variables.values() if each.space in ("local", "param"))
            memories = {
                x.name: Memory("local memory", "local", x.size, array_of(UNSIGNED_CHAR, x.size), None)
                for x in own
            }
            addresses = {name: Value(UNSIGNED_LONG, self.private.place(x)) for name, x in memories.items()}
            self._frames[function.name, depth] = addresses
        return self._frames[function.name, depth]

    @property
    def workspace(self) -> int:
        if self._workspace is None:
            memory = self.loaded.allocate("the grid's barrier", np.zeros(_WORKSPACE_BYTES, np.uint8), VOID)
            self._workspace = self.loaded.windows.address_of(memory)
        return self._workspace
