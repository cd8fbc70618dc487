"""The host's variables that outlive a call, and how long their first values can be trusted."""

from __future__ import annotations

import re

from warplens_rules.interpret.compile.code import Code
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import DEVICE_STORAGE, Machine
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.types import NO_RANK, Type
from warplens_rules.semantics.class_traits import needs_destruction
from warplens_rules.semantics.entities import Instance, Static
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.semantics.world import World
from warplens_rules.values.host_records import Allocation
from warplens_rules.values.memory import Memory, Space
from warplens_rules.values.value import ZERO, Ref, Value, number

_RUNS_NO_CODE = re.compile(
    r"\s*(?:(?:typedef|using|template|extern|enum|friend|static_assert)\b"
    r"|(?:(?:static|const)\s+)*(?:bool|char|short|int|long|unsigned|float|double)\b[^({]*;)"
)


class Globals:
    def __init__(self, m: Machine, root: ir.Function) -> None:
        self.m, self._root = m, root
        self.symbols: list[Allocation] = []
        # Whether the root is `main`, before which only initialisers have changed the globals.
        self.from_start = root.name == "main"
        self._unseen_code_ran = False
        # What the functions of this unit that were not followed can name.
        self._within_reach: set[ir.Chunk] = set()
        self._of_other_units: list[Memory] = []

    def static(self, static: Static) -> Ref:
        variable, scope = static
        program = scope.world.program
        key = (variable.qualified_name, scope.struct, "static" in variable.specifiers and program.root)
        if key not in self.m.statics:
            type_ = resolve_type(variable.type, scope)
            self.m.statics[key] = Ref(type_, None)
            if variable.specifiers & DEVICE_STORAGE:
                self.m.statics[key] = self._symbol(variable, type_).whole()
            elif (
                self._is_fresh(program)
                and "extern" not in variable.specifiers
                and not self._may_be_set(variable)
                and not _is_set_before_main(variable, scope.world)
            ):
                self.m.statics[key] = self._at_start(self.m.initialised_static(variable, scope), program)
            else:
                self.m.statics[key] = self._from_elsewhere(variable, type_, program)
        return self.m.statics[key]

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        key, program = (variable, f.scope), f.scope.world.program
        if key not in self.m.statics:
            if self._is_fresh(program) or (initial and type_.rank != NO_RANK and _is_set_once(variable, f)):
                cleanups = len(f.cleanups)
                ref = self.m.declare_object(variable, type_, initial, None, f)
                self.m.statics[key] = self._at_start(ref, program)
                del f.cleanups[cleanups:]
            else:
                self.m.statics[key] = self._from_elsewhere(variable, type_, program)
        return self.m.statics[key]

    def _is_fresh(self, program: Program) -> bool:
        """Whether all of the unit's code that has run so far was followed."""
        return self.from_start and (not self._unseen_code_ran or program.owns(self._root))

    def _may_be_set(self, variable: ir.Variable) -> bool:
        """Whether a global that starts as zero or null may have been set by code that was not followed."""
        reached = "static" not in variable.specifiers or variable.at.chunk in self._within_reach
        return self._unseen_code_ran and reached and _starts_unset(variable)

    def ran_unseen(self, callee: Instance | None = None) -> None:
        """A function of the program has run unseen."""
        self._unseen_code_ran = True
        if callee and callee.function.lower_body and self.from_start:
            self._within_reach.update(callee.scope.world.program.dependencies(callee.function, False))
        for other in self._of_other_units if callee else ():
            self.m.forget(other, 0)
        for ref in self.m.statics.values() if self.from_start else ():
            memory = ref.memory
            if memory is None or memory.fill is not ZERO or not isinstance(memory.node, ir.Variable):
                continue
            if self._may_be_set(memory.node) and all(number(x) == 0 for x in memory.slots.values()):
                self.m.forget(memory, 0)

    def destroy_all(self, f: Frame) -> None:
        for ref in reversed([*self.m.statics.values()]):
            memory = ref.memory
            if (
                self.m.mask
                and memory
                and memory.node
                and memory.space == "host"
                and needs_destruction(ref.type)
            ):
                self.m.destroy(ref, memory.node, f)

    def _at_start(self, ref: Ref, program: Program) -> Ref:
        assert ref.memory is not None
        ref.memory.born, ref.memory.fill = 0, ref.memory.fill or ZERO
        if not program.owns(self._root):
            self._of_other_units.append(ref.memory)
        return ref

    def _from_elsewhere(self, variable: ir.Variable, type_: Type, program: Program) -> Ref:
        memory = Memory(variable.name, "host", type_.size, type_, variable)
        memory.foreign = True
        if not program.owns(self._root):
            self._of_other_units.append(memory)
        return memory.whole()

    def _symbol(self, variable: ir.Variable, type_: Type) -> Allocation:
        space: Space = "constant" if "__constant__" in variable.specifiers else "global"
        memory = Allocation(
            variable.name,
            "managed" if "__managed__" in variable.specifiers else space,
            type_.size,
            type_,
            variable,
        )
        memory.symbol, memory.fill = variable, Value(type_, None)
        self.symbols.append(memory)
        return memory


def _is_set_once(variable: ir.Variable, f: Frame) -> bool:
    """Whether a static keeps its first value: its function only computes with it or launches with it."""
    readers = (ir.Binary, ir.KernelCall, ir.Index, ir.Conditional, ir.If, ir.Cast, ir.Return)
    return f.function is not None and all(
        isinstance(node, readers) or getattr(node, "value", getattr(node, "initial", None)) is child
        for node in f.function.walk()
        for child in node.children()
        if isinstance(child, ir.Name) and child.identifier == variable.name
    )


def _starts_unset(variable: ir.Variable) -> bool:
    initial = variable.initial
    unset = initial is None or isinstance(initial, ir.Null) or getattr(initial, "value", None) == 0
    return unset and not variable.arguments


def _is_set_before_main(variable: ir.Variable, world: World) -> bool:
    """Whether the constructor or initialiser of another global in its file leads to code that names it."""
    program, own = world.program, variable.at.chunk
    cache, key = world.scope().cache, ("initialisers", own.path)
    if key not in cache:
        cache[key] = [
            (each, _named_by_code(each, program))
            for chunk in program.chunks()
            if chunk.path == own.path and not chunk.is_function and not _RUNS_NO_CODE.match(chunk.head)
            for each in chunk.declarations
            if isinstance(each, ir.Variable) and _may_run_code(each, program)
        ]
    return any(other is not variable and variable.name in named for other, named in cache[key])


def _may_run_code(variable: ir.Variable, program: Program) -> bool:
    if variable.specifiers & DEVICE_STORAGE:
        return False
    if variable.initial and "(" in variable.initial.text:
        return True
    if any(isinstance(each, ir.Struct) for each in getattr(variable.at.chunk, "declarations", ())):
        return True
    if not isinstance(variable.type, ir.NamedType):
        return False
    name = variable.type.text.partition("<")[0].rpartition("::")[2].rpartition(" ")[2]
    return any(isinstance(each, ir.Struct) for each in program.declarations(name))


def _named_by_code(variable: ir.Variable, program: Program) -> frozenset[str]:
    chunks = program.dependencies(variable, False)
    code = (x for x in chunks if "{" in x.text or (x is variable.at.chunk and "&" in x.text))
    return frozenset().union(*(chunk.identifiers for chunk in code))


def is_host_constant(memory: Memory) -> bool:
    """Device code may name such a constant, but can't follow the host's pointer to it."""
    declaration = memory.node if memory.space == "literal" else None
    return isinstance(declaration, ir.Variable) and not declaration.specifiers & DEVICE_STORAGE
