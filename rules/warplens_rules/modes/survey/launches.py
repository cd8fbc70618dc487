"""Turns a launch on the host into one that the lane evaluator can run."""

from __future__ import annotations

from typing import Protocol

from warplens_rules.interpret.compile.code import points_to_const
from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.library.host.api import stream_of, unwrapped
from warplens_rules.library.host.host import Host
from warplens_rules.library.host.torch import TensorMemory
from warplens_rules.model import ir
from warplens_rules.model.types import CHAR, DIM3, UNSIGNED, UNSIGNED_LONG, VOID, IntType, PointerType
from warplens_rules.modes.launch import Detacher, Formulas, Launch
from warplens_rules.modes.survey.globals import Globals, is_host_constant
from warplens_rules.modes.survey.inputs import Inputs
from warplens_rules.modes.survey.replay import Replay
from warplens_rules.modes.survey.trace import Launched
from warplens_rules.semantics.class_traits import shares_when_copied
from warplens_rules.semantics.entities import Instance, Overloads, Pack, Static
from warplens_rules.semantics.world import World
from warplens_rules.values.conversions import convert
from warplens_rules.values.formulas import formula_of
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Buffer, Memory
from warplens_rules.values.origins import UNSET
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.terms import Term
from warplens_rules.values.value import ZERO, Ref, Value

_ONE = Value(UNSIGNED, 1)


class Linker(Protocol):
    """Finds the code behind a declaration, in whichever unit and reading has it."""

    def on_device(self, kernel: Instance) -> Instance: ...

    def definition(self, prototype: Instance) -> Instance | None: ...


class Launches:
    def __init__(
        self, h: Host, inputs: Inputs, globals_: Globals, linker: Linker, replay: Replay | None
    ) -> None:
        self.h, self.m, self.log, self.trace, self.sampler = h, h.m, h.log, inputs.trace, inputs.sampler
        self.globals, self.linker, self.replay, self.conditions = globals_, linker, replay, inputs.conditions

    def launch(self, kernel: Value, shape: list[Value], given: list[Value], node: ir.Node, f: Frame) -> None:
        if not self.m.mask:
            return
        overloads = kernel.data if isinstance(kernel.data, Overloads) and len(shape) > 1 else None
        chosen = self.m.chosen(overloads, given) if overloads else None
        if chosen is None or not chosen[0].function.is_kernel:
            self.m.opaque_call("a launch", given, node)
            self.log.activity += 1
            return
        instance, declared, _ = chosen
        parameters, frame = instance.function.parameters, Frame(instance.scope)
        self.m.bind_parameters(instance.function, declared, given, node, frame)
        bound = [(p, value) for p in parameters for value in self._arguments(p, frame.locals.get(p), node)]
        launch = self._detached(instance, shape, [value for _, value in bound], node, f)
        if self.replay:
            self.replay.reach(launch, self.globals.symbols)
        self.trace.launches.append(launch)
        self.log.emit(Launched(self.m.site(node), launch))
        for memory in launch.allocations:
            self.h.heap.check_alive(memory.whole(), node, launch)
        stream = stream_of(unwrapped(self.m, shape[3], node, f) if len(shape) > 3 else ZERO, f)
        self.log.issue(node, stream, launch=launch)
        read_only = {value.memory for parameter, value in bound if points_to_const(parameter.type)}
        read_only -= {value.memory for parameter, value in bound if not points_to_const(parameter.type)}
        for memory in launch.allocations:
            if memory not in read_only and memory.space not in ("constant", "literal", "host"):
                # The kernel is taken to keep the pointers that it can follow.
                pointers = {
                    at: item
                    for at, item in memory.slots.items()
                    if item.memory and item.memory.space != "host"
                }
                is_blank = isinstance(memory, Allocation) and memory.filled == 0
                self.m.forget(memory, 0)
                if is_blank and isinstance(memory, Allocation) and launch.site:
                    memory.first_written = launch.site, memory.fill
                memory.slots.update(pointers)
        for closure in (item.data for item in given if isinstance(item.data, Closure)):
            for copy in closure.frame.locals.values():
                if (
                    isinstance(copy, Ref)
                    and copy.memory
                    and copy.memory.space == "literal"
                    and shares_when_copied(copy.type)
                ):
                    self.m.destroy(copy, node, f)

    def _arguments(self, parameter: ir.Variable, bound: Ref | Pack | None, node: ir.Node) -> list[Value]:
        if bound is None:
            return []
        if isinstance(bound, Pack):
            return [self.m.load(item, node) for item in bound.items]
        value = bound.address() if isinstance(parameter.type, ir.ReferenceTo) else self.m.load(bound, node)
        if value.origin is UNSET:
            # As null, it shows whether the kernel goes through it.
            value = value.retyped(value.type)
            value.data = 0
        elif isinstance(value.origin, ir.String) and isinstance(value.type, PointerType):
            value = Memory(value.origin.text, "host", None, CHAR, value.origin).whole().address()
        return [value]

    def _detached(
        self, instance: Instance, shape: list[Value], values: list[Value], node: ir.Node, f: Frame
    ) -> Launch:
        for value in values:
            if isinstance(value.memory, TensorMemory):
                value.memory.tensor.measure(self.h, getattr(value.type, "target", VOID))
        detacher = Detacher(self.m.known, _describe)
        arguments = [detacher.value(value) for value in values]
        self._declare_managed(f)
        for symbol in self.globals.symbols:
            if symbol.slots or symbol.space == "managed":
                detacher.buffer(symbol)
        grid, block = (self._dimensions(item, node, f) for item in shape[:2])
        opted = [self.h.device.opted_in.get(name, 0) for name in (instance.function.name, None)]
        shared = self.m.known(self.m.read(shape[2], node)) if len(shape) > 2 else ZERO
        formulas = None
        if self.sampler.keeps_terms:
            formulas = Formulas(
                tuple(map(_formula, grid)),
                tuple(map(_formula, block)),
                _formula(shared),
                tuple(map(self._numbers_in, values)),
                tuple(map(_length, detacher.originals)),
                tuple(self.trace.conditions),
                self.conditions.required(),
            )
        return Launch(
            self.linker.on_device(instance),
            self.m.site(node),
            grid,
            block,
            shared,
            arguments,
            detacher.buffers,
            sample=self.trace.sample,
            inputs=self.sampler.inputs,
            forced=self.trace.forced,
            opted_in=None if None in opted else max(size or 0 for size in opted),
            path=self.log.path,
            divisors=self.trace.divisors,
            allocations=detacher.originals,
            wrapped=detacher.wrapped,
            formulas=formulas,
        )

    def _numbers_in(self, argument: Value) -> dict[int, Term]:
        parts = argument.data if argument.data.__class__ is dict else {0: argument}
        return {at: found for at, part in parts.items() if (found := _formula(self.m.known(part)))}

    def _declare_managed(self, f: Frame) -> None:
        """Any kernel may touch a `__managed__` variable, also one that the host has not named yet."""
        world = f.scope.world
        for variable in _managed_variables(world):
            self.globals.static(Static(variable, world.scope(variable.scope)))

    def _dimensions(self, given: Value, node: ir.Node, f: Frame) -> tuple[Value, ...]:
        value = self.m.known(self.m.read(given, node))
        if isinstance(value.type, IntType):
            return convert(value, UNSIGNED, node), _ONE, _ONE
        ref = self.m.temporary(self.m.coerce(value, DIM3, node, f))
        return tuple(
            self.m.known(self.m.load(self.m.part(ref, 4 * axis, UNSIGNED), node)) for axis in range(3)
        )


def _formula(value: Value) -> Term | None:
    """A value from one side of an undecided branch is only one of those that the launch may get."""
    return None if value.taint & CHOSEN else formula_of(value)


def _length(memory: Memory) -> Term | None:
    size = Value(UNSIGNED_LONG, memory.size, memory.size_taint)
    size.term = memory.size_term if isinstance(memory, Allocation) else None
    return _formula(size)


def _managed_variables(world: World) -> list[ir.Variable]:
    cache = world.scope().cache
    if "__managed__" not in cache:
        chunks = (chunk for chunk in world.program.chunks() if "__managed__" in chunk.head)
        cache["__managed__"] = [
            x for chunk in chunks for x in chunk.declarations if isinstance(x, ir.Variable)
        ]
    found: list[ir.Variable] = cache["__managed__"]
    return found


def _describe(memory: Memory, buffer: Buffer) -> dict[int, Value]:
    """Completes the snapshot of an allocation, and gives the contents that the kernel can rely on."""
    if isinstance(memory, Allocation):
        buffer.filled = memory.filled
        if memory.first_written and memory.first_written[1] is memory.fill and not memory.slots:
            buffer.only_writer = memory.first_written[0]
        buffer.symbol = memory.symbol.qualified_name if memory.symbol else None
    if is_host_constant(memory):
        buffer.space = "host"
    if buffer.space in ("host", "unknown"):
        return {}
    has_pointers = any(item.memory is not None for item in memory.slots.values())
    return memory.slots if has_pointers or memory.space in ("constant", "literal") else {}
