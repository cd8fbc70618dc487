"""What a launch needs besides its arguments: the kernel behind a pointer, and the constants that it reads."""

from __future__ import annotations

from typing import Protocol

from warplens_rules.interpret.frames import Frame
from warplens_rules.model import ir
from warplens_rules.model.types import LONG, UNKNOWN, UNSIGNED_LONG, extent
from warplens_rules.modes.constants import constants_of
from warplens_rules.modes.survey.launches import Launches, Linker
from warplens_rules.modes.survey.memory import Accesses
from warplens_rules.modes.survey.set_up import SetUp
from warplens_rules.semantics.entities import CALLABLE, Instance, Overloads
from warplens_rules.semantics.world import World
from warplens_rules.values.origins import Symbol
from warplens_rules.values.value import Value


class Surroundings(Linker, Protocol):
    """What the rest of the program tells of a function."""

    # Whether there is time to read other units for what only makes a result more exact.
    is_thorough: bool
    set_ups: dict[ir.Function, SetUp]

    def pointed_to(self, world: World, parameters: int) -> Instance | None:
        """The unit's only kernel with that many parameters whose address is taken."""


class Kernels:
    def __init__(self, accesses: Accesses, launches: Launches, surroundings: Surroundings) -> None:
        self.m, self.accesses, self.launches, self.surroundings = accesses.m, accesses, launches, surroundings

    def launch(self, kernel: Value, shape: list[Value], given: list[Value], node: ir.Node, f: Frame) -> None:
        is_pointer = kernel.type is CALLABLE and not isinstance(kernel.data, Overloads)
        if is_pointer and (only := self.surroundings.pointed_to(f.scope.world, len(given))):
            home = only.scope.world.scope(only.scope.namespace)
            kernel = Value(CALLABLE, Overloads((only.function,), home, only.arguments or None))
        if isinstance(kernel.data, Overloads) and not self.accesses.replay:
            for function in kernel.data.functions:
                self._free_constants(function, kernel.data.owner.world)
        if isinstance(kernel.data, Overloads) and self.m.chosen(kernel.data, given) is None:
            given = self._with_pointers(kernel.data, given)
        self.launches.launch(kernel, shape, given, node, f)

    def _with_pointers(self, kernel: Overloads, given: list[Value]) -> list[Value]:
        """What a library gave was taken for a size when an offset was added. The kernel knows better."""
        found = list(given)
        for function in (each for each in kernel.functions if len(each.parameters) == len(given)):
            for index, parameter in enumerate(function.parameters):
                if isinstance(parameter.type, ir.PointerTo) and given[index].type in (LONG, UNSIGNED_LONG):
                    found[index] = Value(UNKNOWN, None)
                    found[index].origin = Symbol(parameter.name)
        return found

    def _free_constants(self, kernel: ir.Function, world: World) -> None:
        for static, _, scalars in constants_of(kernel, world):
            memory = self.m.static(static).memory
            assert memory is not None
            for at, name, type_ in scalars:
                held = memory.get(at, type_)
                if held is None or (held.data is None and not isinstance(held.origin, Symbol)):
                    self.accesses.paths.remember(memory)
                    memory.put(at, self.accesses.free_value(name, type_), extent(type_))
