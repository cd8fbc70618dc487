"""The symbolic mode: what it does at an unknown, a branch and a load."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from warplens_rules.interpret.compile.code import Code
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.compile.statements import compile_function
from warplens_rules.interpret.flow import Action, OutOfBudget, Target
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
    PointerType,
    Type,
    extent,
)
from warplens_rules.modes import lane_hooks
from warplens_rules.modes.symbolic.log import Log
from warplens_rules.modes.symbolic.loops import Loops
from warplens_rules.modes.symbolic.paths import Paths, is_unknown, narrowed
from warplens_rules.modes.symbolic.summary import Operation, Summary
from warplens_rules.semantics.entities import Foreign, Instance
from warplens_rules.semantics.layout import scalars
from warplens_rules.semantics.signatures import parameter_types
from warplens_rules.values.arithmetic import COMPARISONS, binary
from warplens_rules.values.conversions import convert, truth
from warplens_rules.values.memory import Memory, Space
from warplens_rules.values.taint import EXCHANGED, LOADED, UNMODELLED, VARYING
from warplens_rules.values.terms import ONE, applied, built_in, constant, negated, term
from warplens_rules.values.value import NOTHING, Ref, Value, ref_at, symbolic, term_of

_PRIVATE = ("local", "literal", "proxy")
_IMPURE = EXCHANGED | LOADED | UNMODELLED | VARYING
_MOST_FIELDS = 64
_NAMELESS = term("unknown", None, label="unknown")


class SymbolicMachine(Machine):
    side = "device"
    guesses = False
    static = lane_hooks.static
    may_call = lane_hooks.may_call
    opaque_call = lane_hooks.opaque_call

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        self.mask = ONE
        self.exit = Target(self)
        self.summary = Summary()
        self.paths = Paths(self, self.summary)
        self.loops = Loops(self, self.paths, self.summary)
        self.lanes: Log = Log(self, self.summary, self.exit)

    def execute(self, instance: Instance) -> Summary:
        kernel, f = instance.function, Frame(instance.scope)
        f.function, f.returns = kernel, self.exit
        types = parameter_types(kernel, instance.scope)
        given = [
            self._argument(each.name, type_) for each, type_ in zip(kernel.parameters, types, strict=False)
        ]
        try:
            self.bind_parameters(kernel, instance, given, kernel, f)
            compile_function(kernel).body(self, f)
        except (OutOfBudget, RecursionError):
            self.mask, self.quiet = ONE, False
            self.summary.escaped.add(None)
            self.unmodelled(kernel, "it takes more operations than the analysis allows")
        if self.loops.definitions:
            self.summary.define(self.loops.definitions)
        return self.summary

    def _argument(self, name: str, type_: Type) -> Value:
        if isinstance(type_, PointerType):
            pointer = Value(type_, 0)
            memory = pointer.memory = Memory(name, "global", None, type_.target, None)
            memory.foreign = memory.may_be_null = True
            return pointer
        if not type_.is_aggregate:
            return symbolic(type_, term("parameter", type_, label=name))
        names = {each.offset: f"{name}.{each.name}" for each in getattr(type_, "fields", {}).values()}
        return _by_parts(type_, lambda at, part: self._argument(names.get(at, f"{name}+{at}"), part))

    def unmodelled(self, node: ir.Node, what: str) -> None:
        self.lanes.gap(node, what)

    # Unknowns

    def built_in(self, name: str, axis: int, node: ir.Node) -> Value:
        return symbolic(UNSIGNED, built_in(name, "xyz"[axis]))

    def foreign_value(self, name: Foreign, node: ir.Node) -> Value:
        value = lane_hooks.foreign_value(self, name, node)
        value.term = None if value.data else term("parameter", None, label=name.path)
        return value

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        value = super().foreign_field(base, name, node)
        is_private = base.memory is None or base.memory.space == "local"
        return self._function(value, f".{name}", [self.read(base, node)]) if is_private else value

    def known(self, value: Value) -> Value:
        """Names an unknown that has no term, so that its copies are known to be equal."""
        if value.data is not None or value.term or value.type.is_aggregate or value.__class__ is Ref:
            return value
        value = value.retyped(value.type)
        value.term = self.loops.unknown(value.type)
        return value

    def _function(self, result: Value, name: str, operands: list[Value]) -> Value:
        """Makes a result that has no term an uninterpreted function of its operands."""
        if result.data is None and not (result.term or result.type.is_aggregate):
            name += "".join(f" of {each.memory.name}" for each in operands if each.memory)
            result = result.retyped(result.type)
            result.term = applied("call", result.type, *map(term_of, operands), label=name)
        return self.known(result)

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        result = binary(symbol, left, right, node)
        if result.data is not None:
            return result
        if left.memory and left.memory is right.memory and symbol in COMPARISONS:
            result = symbolic(BOOL, applied(symbol, LONG, term_of(left), term_of(right)))
        result = self._function(result, symbol, [left, right])
        if right.type.__class__ is not FloatType or symbol == "/":
            self._note(node, symbol, [left, right], result)
        return result

    compare = arithmetic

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
        self.paths.leave(target, value)

    def resume(self, target: Target) -> None:
        self.paths.resume(target)

    def abort(self, node: ir.Node) -> Value:
        self.leave(self.exit)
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
            memory = Memory(variable.name, space, type_.size, type_, variable)
            self.summary.shared += [memory] * (space == "shared")
            self.statics[key] = memory.whole()
        return ref_at(self.statics[key], type_)

    def load(self, ref: Ref, node: ir.Node) -> Value:
        memory = ref.memory
        if memory is not None and memory.space in _PRIVATE:
            value = super().load(ref, node)
            is_filler = value.term and memory.fill and value.term is memory.fill.term
            return self.known(Value(ref.type, None) if is_filler else value)
        self.lanes.access(ref, node, "read")
        is_steady = memory not in self.lanes.stored and not ref.cv & VOLATILE

        def loaded(at: int, type_: Type) -> Value:
            value = Value(type_, None)
            if memory is not None and memory.space == "global" and is_steady:
                offset = applied("+", LONG, term_of(ref), constant(at)) if at else term_of(ref)
                value.term = applied("load", type_, offset, label=memory.name)
            return self.known(value)

        return _by_parts(ref.type, loaded) if ref.type.is_aggregate else loaded(0, ref.type)

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        memory = ref.memory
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
            self.lanes.stored.add(memory)

    # Calls

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        operands = [self.read(x, node) if _is_at_hand(x) else Value(x.type, None) for x in given]
        result = super().foreign_call(name, given, node, f)
        if result.data is not None or result.__class__ is Ref:
            return result
        is_pure = not result.taint & _IMPURE
        result = self._function(result, name.identifier, operands) if is_pure else self.known(result)
        self._note(node, name.identifier, operands, result)
        return result


def _is_at_hand(operand: Value) -> bool:
    """Whether reading it is no access."""
    return operand.__class__ is not Ref or (
        operand.memory is not None and operand.memory.space in _PRIVATE[:2]
    )


def _by_parts(type_: Type, make: Callable[[int, Type], Value]) -> Value:
    whole = Value(type_, {at: make(at, part) for at, part in islice(scalars(type_), _MOST_FIELDS)})
    whole.fill = Value(type_, None)
    return whole
