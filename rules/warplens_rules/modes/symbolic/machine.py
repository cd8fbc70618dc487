"""The symbolic mode: what it does at an unknown, a branch and a load."""

from __future__ import annotations

import numpy as np

from warplens_rules.interpret.compile.code import Code
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.compile.statements import compile_function
from warplens_rules.interpret.flow import Action, OutOfBudget, Proxy, Target
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    LONG,
    UNSIGNED,
    VOLATILE,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    Type,
    extent,
)
from warplens_rules.modes import lane_hooks
from warplens_rules.modes.symbolic.arguments import Given, arguments_for
from warplens_rules.modes.symbolic.loads import Loads
from warplens_rules.modes.symbolic.log import Log
from warplens_rules.modes.symbolic.loops import Loops
from warplens_rules.modes.symbolic.paths import Paths, is_unknown, narrowed
from warplens_rules.modes.symbolic.pointers import Choice, is_not_null, on_addresses
from warplens_rules.modes.symbolic.summary import Exit, Operation, Summary
from warplens_rules.semantics.entities import Foreign, Instance
from warplens_rules.values.arithmetic import COMPARISONS, binary
from warplens_rules.values.conversions import convert, truth
from warplens_rules.values.events import THREADS, Access, AccessKind
from warplens_rules.values.memory import Memory, Space
from warplens_rules.values.taint import EXCHANGED, LOADED, UNMODELLED, VARYING
from warplens_rules.values.terms import ONE, applied, built_in, negated, term
from warplens_rules.values.value import NOTHING, Ref, Value, ref_at, symbolic, term_of

_PRIVATE = ("local", "literal", "proxy")
_IMPURE = EXCHANGED | LOADED | UNMODELLED | VARYING
# How the names of its constants start. Any other name could be a macro for anything.
_OF_THE_TOOLKIT = ("__LINE__", "__FILE__", "__NV_", "CUDART_", "cudaBoundaryMode", "cudaError", "cudaSuccess")
_SIZES = {"threadIdx": "blockDim", "blockIdx": "gridDim"}
_NAMELESS = term("unknown", None, label="unknown")


class SymbolicMachine(Machine):
    side = "device"
    guesses = False
    static = lane_hooks.static
    may_call = lane_hooks.may_call
    opaque_call = lane_hooks.opaque_call

    def __init__(self, budget: int, given: Given | None = None) -> None:
        """With `given`, the summary is one for proofs."""
        super().__init__(budget)
        self.mask = ONE
        self.exit = Target(self)
        self.given = given or Given()
        self.summary = Summary(is_for_proofs=given is not None)
        self.paths = Paths(self, self.summary)
        self.loops = Loops(self, self.paths, self.summary)
        self.lanes: Log = Log(self, self.summary, self.loops, self.exit)
        self.loads = Loads(self.summary, self.loops, self.lanes)
        self._numbers = dict(self.given.numbers)

    def execute(self, instance: Instance) -> Summary:
        kernel, f = instance.function, Frame(instance.scope)
        f.function, f.returns = kernel, self.exit
        if any(each.pack or isinstance(each.type, ir.ReferenceTo) for each in kernel.parameters):
            self._beyond_proof(kernel, "a parameter is a reference or a pack")
        try:
            arguments = arguments_for(instance, self.given, self.summary.outside)
            self.bind_parameters(kernel, instance, arguments, kernel, f)
            with np.errstate(all="ignore"):
                compile_function(kernel).body(self, f)
        except (OutOfBudget, RecursionError):
            self.mask, self.quiet = ONE, False
            self.summary.escaped.add(None)
            for log in self.summary.logs if self.summary.is_for_proofs and self.loops.rounds else ():
                # They speak of a loop that was never finished.
                log.clear()
            self.unmodelled(kernel, "it takes more operations than the analysis allows")
        if self.summary.definitions and not self.summary.is_for_proofs:
            self.summary.define()
        self.summary.operation_count = self.ops
        return self.summary

    def _beyond_proof(self, node: ir.Node, what: str) -> None:
        """What a rule about formulas may guess at."""
        if self.summary.is_for_proofs:
            self.unmodelled(node, what)

    def unmodelled(self, node: ir.Node, what: str) -> None:
        self.lanes.gap(node, what)

    # Unknowns

    def built_in(self, name: str, axis: int, node: ir.Node) -> Value:
        symbol = built_in(name, "xyz"[axis])
        if self.library_call is None and not isinstance(node, (ir.Call, ir.Asm)):
            self.summary.named.add(symbol.label if isinstance(node, ir.Member) else name)
        elif any(word in self.site(node).node.text for word in ("_index", f"id.{'xyz'[axis]}")):
            # A library's rank of a thread suits any block, while its index hands out the axes.
            self.summary.named.add(name)
        if self._numbers.get(f"{_SIZES.get(name)}.{'xyz'[axis]}") == 1:
            return Value(UNSIGNED, 0)
        size = self._numbers.get(symbol.label)
        return symbolic(UNSIGNED, symbol) if size is None else Value(UNSIGNED, size)

    def foreign_value(self, name: Foreign, node: ir.Node) -> Value:
        value = lane_hooks.foreign_value(self, name, node)
        if not value.data:
            value.term = term("parameter", None, label=name.path)
            if not name.path.startswith(_OF_THE_TOOLKIT):
                self._beyond_proof(node, f"`{name.path}` is not known")
        return value

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        self._beyond_proof(node, f"the field `{name}` is not known")
        value = super().foreign_field(base, name, node)
        is_private = base.memory is None or base.memory.space == "local"
        return self._function(value, f".{name}", [self.read(base, node)]) if is_private else value

    def foreign_construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        if any(each.memory for each in given or ()):
            self._beyond_proof(node, f"the constructor of `{ref.type.name}` can't be followed")
        super().foreign_construct(ref, given, node, f)

    def known(self, value: Value) -> Value:
        """Names an unknown that has no term, so that its copies are known to be equal."""
        if value.data is not None or value.term or value.type.is_aggregate or value.__class__ is Ref:
            return value
        value = value.retyped(value.type)
        value.term = self.loops.unknown(value.type)
        return value

    def _function(self, result: Value, name: str, operands: list[Value]) -> Value:
        """Makes a result that has no term an uninterpreted function of its operands."""
        is_placed = not any(isinstance(each.memory, Choice) for each in operands)
        if result.data is None and is_placed and not (result.term or result.type.is_aggregate):
            name += "".join(f" of {each.memory.name}" for each in operands if each.memory)
            result = result.retyped(result.type)
            result.term = applied("call", result.type, *map(term_of, operands), label=name)
        return self.known(result)

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        special = self.summary.is_for_proofs and (left.memory or right.memory)
        result = (on_addresses(symbol, left, right) if special else None) or binary(symbol, left, right, node)
        if result.data is not None:
            return result
        if left.memory and left.memory is right.memory and symbol in COMPARISONS:
            result = symbolic(BOOL, applied(symbol, LONG, term_of(left), term_of(right)))
        result = self._function(result, symbol, [left, right])
        if right.type.__class__ is not FloatType or symbol == "/":
            self._note(node, symbol, [left, right], result)
        return result

    compare = arithmetic

    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        """A type that is not in sight may hold fewer numbers."""
        result = super().coerce(given, type_, node, f)
        if self.summary.is_for_proofs and isinstance(type_, OpaqueType) and isinstance(given.type, IntType):
            return self._function(Value(type_, None), type_.name, [result])
        return result

    def _note(self, node: ir.Node, name: str, operands: list[Value], result: Value) -> None:
        if not self.quiet:
            terms = tuple([term_of(each) or _NAMELESS for each in operands])
            unit = extent(result.type.target) if isinstance(result.type, PointerType) else 1
            self.summary.operations.append(Operation(node, name, terms, result.term, unit))

    # Branches

    def as_condition(self, value: Value, node: ir.Node, f: Frame) -> Value:
        value = super().as_condition(value, node, f)
        if truth(value) is not None:
            return value
        if self.summary.is_for_proofs and value.memory and isinstance(value.type, PointerType):
            return self.known(symbolic(BOOL, is_not_null(value)))
        return self._function(convert(value, BOOL), "truth", [value]) if value.memory else self.known(value)

    def undecided(self, conjunction: bool, first: Value, second: Value) -> Value:
        return symbolic(BOOL, applied("&&" if conjunction else "||", None, term_of(first), term_of(second)))

    def either_value(self, one: Value, other: Value, decider: Value) -> Value:
        return self.paths.chosen(decider.term, one, other)

    def fork_unknown(
        self, condition: Value, node: ir.Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        if self.mask is False:
            return
        test, meeting, held = condition.term or self.loops.unknown(), Target(self), dict(self.paths.held)
        if not self.quiet:
            self.summary.operations.append(Operation(node, "if", (test,), None))
        for action, side in ((then, test), (otherwise, negated(test))):
            self.paths.restore(held)
            self.mask = narrowed(meeting.entered, side)
            if action is not None:
                action(self, f)
            self.leave(meeting)
        self.resume(meeting)

    def leave(self, target: Target, value: Value | None = None) -> None:
        if target is self.exit and self.mask is not False:
            self.summary.exits.append(Exit(len(self.summary.events), self.mask, self.loops.rounds))
        self.paths.leave(target, value)

    def resume(self, target: Target) -> None:
        self.paths.resume(target)

    def abort(self, node: ir.Node) -> Value:
        if self.mask is not False:
            self.summary.exits.append(Exit(len(self.summary.events), self.mask, self.loops.rounds, node))
        self.paths.leave(self.exit)
        return NOTHING

    def loop(self, f: Frame, code: LoopCode) -> None:
        self.loops.run(f, code)

    def destroy(self, ref: Ref, node: ir.Node, f: Frame) -> None:
        if ref.memory and any(path.time >= ref.memory.born for path in self.paths.waiting):
            self.unmodelled(node, "a destructor runs for a path that has left its block")
        super().destroy(ref, node, f)

    # Memory

    def allocate(self, name: str, type_: Type, node: ir.Node | None) -> Ref:
        """Most arrays stay unknown, and then cost branches and loops nothing."""
        ref = super().allocate(name, type_, node)
        if ref.memory and isinstance(type_, ArrayType):
            ref.memory.forget()
        return ref

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        key = "dynamic" if {"extern", "__shared__"} <= variable.specifiers else (variable, type_)
        if key not in self.statics:
            space: Space = "shared" if "__shared__" in variable.specifiers else "global"
            size = None if key == "dynamic" else type_.size
            memory = self.summary.enter(Memory(variable.name, space, size, type_, variable))
            self.summary.dynamic = memory if key == "dynamic" else self.summary.dynamic
            self.summary.shared += [memory] * (space == "shared")
            self.statics[key] = memory.whole()
        return ref_at(self.statics[key], type_)

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory = ref.memory
        if memory is None or memory.space not in _PRIVATE:
            self.lanes.access(ref, node, "read")
            return self.loads.of_shared(ref, is_volatile=bool(ref.cv & VOLATILE))
        if isinstance(memory, Proxy):
            return self.known(memory.load(self, ref, node))
        if ref.data is None and isinstance(ref.type, PointerType) and not self.summary.is_for_proofs:
            return self.loads.of_pointer_table(memory, ref, node)
        if self.summary.is_for_proofs:
            self._note_private(ref, "read", node)
            if ref.data is None:
                return self.known(self.loads.of_table(memory, ref))
        value = super().load(ref, node)
        is_filler = value.term and memory.fill and value.term is memory.fill.term
        return self.known(Value(ref.type, None) if is_filler else value)

    def _note_private(self, ref: Ref, kind: AccessKind, node: ir.Node) -> None:
        size, whole = ref.type.size, ref.memory and ref.memory.size
        is_inside = ref.data.__class__ is int and (not size or not whole or 0 <= ref.data <= whole - size)
        if not is_inside and not self.quiet and self.mask is not False:
            offset = term_of(self.known(ref.address()))
            access = Access(self.site(node), THREADS, self.mask, (), kind, ref, offset, extent(ref.type))
            self.summary.private.append((access, self.loops.rounds))

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        memory = ref.memory
        if self.summary.is_for_proofs and memory is not None and memory.space == "local":
            self._note_private(ref, "write", node)
        if memory is None or memory.space not in _PRIVATE:
            self.lanes.access(ref, node, "write", self.known(value))
        elif memory.space == "proxy":
            super().store(ref, value, node)
        elif memory.space == "local" and ref.data is not None:
            self.paths.about_to_change(memory)
            memory.put(ref.data, self.known(value), extent(value.type))
            self.paths.changed(memory, node)
        else:
            self.forget(memory)

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        if memory.space == "local" and not is_unknown(memory):
            self.summary.escaped |= {each.memory for each in memory.slots.values() if each.memory}
            self.paths.about_to_change(memory)
            memory.forget()
            self.paths.changed(memory)
        elif memory.space not in _PRIVATE:
            self.summary.escaped.add(memory)
            self.lanes.stores_to(memory)

    # Calls

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        operands = [self.read(x, node) if _is_at_hand(x) else Value(x.type, None) for x in given]
        result = super().foreign_call(name, given, node, f)
        if result.data is not None or result.__class__ is Ref:
            return result
        is_pure = not result.taint & _IMPURE
        if self.summary.is_for_proofs:
            is_pure = is_pure and not name.arguments and f.scope.world.library.is_pure(name.identifier)
        result = self._function(result, name.identifier, operands) if is_pure else self.known(result)
        self._note(node, name.identifier, operands, result)
        return result


def _is_at_hand(operand: Value) -> bool:
    """Whether reading it is no access."""
    return operand.__class__ is not Ref or (
        operand.memory is not None and operand.memory.space in _PRIVATE[:2]
    )
