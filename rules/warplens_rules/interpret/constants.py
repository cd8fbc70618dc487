"""Evaluates what needs no running program: constant expressions, and the types of expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import Code, declared_as
from warplens_rules.interpret.compile.expressions import standalone
from warplens_rules.interpret.flow import Action, OutOfBudget
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.machine import Machine, is_constant
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.model.types import CONST, UNKNOWN, VOID, StructType, Type
from warplens_rules.semantics.entities import DISABLED, Foreign, Instance, Qualified, Static
from warplens_rules.semantics.lookup import is_out_of_reach, member
from warplens_rules.semantics.overloads import Choice
from warplens_rules.semantics.resolve import is_all_in_sight, resolve_type
from warplens_rules.semantics.traits import foreign_constant
from warplens_rules.semantics.world import Scope, World
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.value import Ref, Value

_BUDGET = 20_000
_MOST_FORKS = 16


def new_world(program: Program, device: bool, library: object, run_assembly: object) -> World:
    world = World(program, device)
    world.run_assembly = run_assembly
    world.constants, world.library = Constants(), library
    return world


class _Unevaluated(Machine):
    """Runs code for its type alone. It changes nothing that it has not made itself."""

    def __init__(self) -> None:
        super().__init__(_BUDGET)
        self.quiet = True
        # Whether the code can't compile, and whether some of it is out of sight.
        self.is_ill_formed = self.is_unsure = False
        self._own: set[Memory | None] = set()

    def allocate(self, name: str, type_: Type, node: ir.Node | None) -> Ref:
        ref = super().allocate(name, type_, node)
        self._own.add(ref.memory)
        return ref

    def store(self, ref: Ref, value: Value, node: ir.Node) -> None:
        if ref.memory in self._own:
            super().store(ref, value, node)

    def forget(self, memory: Memory, taint: int = UNMODELLED) -> None:
        if memory in self._own:
            super().forget(memory, taint)

    def named(self, entity: Any, node: ir.Node, f: Frame) -> Value:
        self.is_ill_formed |= entity is DISABLED
        return super().named(entity, node, f)

    def field(self, base: Value, name: str, node: ir.Node, f: Frame) -> Value:
        if isinstance(base.type, StructType) and not self.calls:
            self.is_ill_formed |= is_out_of_reach(member(base.type, name), base.type, f.scope)
        return super().field(base, name, node, f)

    def call_chosen(
        self, choice: Choice, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value:
        function, scope, _ = choice.declared
        # Constructors and assignments may be called on behalf of a derived class.
        if function.result is not None and function.name != "operator=" and not self.calls:
            self.is_ill_formed |= is_out_of_reach(function, scope.enclosing_struct(), f.scope)
        return super().call_chosen(choice, given, node, f, this)

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        self.is_ill_formed |= is_all_in_sight(base.type)
        return super().foreign_method(base, name, explicit, given, node, f)

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        self.is_ill_formed |= is_all_in_sight(base.type)
        return super().foreign_field(base, name, node)

    def foreign_dereference(self, pointer: Value, node: ir.Node) -> Value:
        self.is_ill_formed |= is_all_in_sight(pointer.type)
        return super().foreign_dereference(pointer, node)

    def operate(self, symbol: str, left: Value, right: Value, node: ir.Node, f: Frame) -> Value:
        result = super().operate(symbol, left, right, node, f)
        self.is_unsure = True
        return result

    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value:
        self.is_unsure = True
        return super().opaque_call(what, given, node, callee)


class _Constant(Machine):
    """What rests on many unknown conditions is no constant, and following both sides of each is slow."""

    _forks = 0

    def fork_unknown(
        self, condition: Value, node: ir.Node, then: Action | None, otherwise: Action | None, f: Frame
    ) -> None:
        self._forks += 1
        if self._forks > _MOST_FORKS:
            raise OutOfBudget
        super().fork_unknown(condition, node, then, otherwise, f)


def _afresh(m: Machine, work: Callable[[Machine], Value]) -> Value:
    """Constants nest, through templates, so each has a machine of its own."""
    try:
        with np.errstate(all="ignore"):
            return work(m)
    except (OutOfBudget, RecursionError):
        return Value(UNKNOWN, None, UNMODELLED)


class Constants:
    def evaluate(self, expression: ir.Expr, scope: Scope) -> Value:
        code = standalone(expression)
        return _afresh(_Constant(_BUDGET), lambda m: m.read(code(m, Frame(scope)), expression))

    def unevaluated(self, code: Code, f: Frame) -> Value:
        """Only the result's type and value category mean anything."""
        m = _Unevaluated()
        found = _afresh(m, lambda m: code(m, f))
        return (
            Value(DISABLED if m.is_ill_formed else UNKNOWN, None)
            if m.is_ill_formed or (m.is_unsure and found.type is VOID)
            else found
        )

    def type_of(self, node: ir.TypeOf, scope: Scope) -> Qualified:
        struct = scope.enclosing_struct()
        found = self.unevaluated(
            standalone(node.operand), Frame(scope, Ref(struct, None) if struct else None)
        )
        return declared_as(found, isinstance(node.operand, (ir.Name, ir.Member)) and not node.parenthesised)

    def constant_ref(self, static: Static) -> Ref:
        variable, scope = static
        if variable not in scope.cache:
            scope.cache[variable] = Ref(UNKNOWN, None)
            ref = _afresh(_Constant(_BUDGET), lambda m: m.initialised_static(variable, scope))
            if isinstance(ref, Ref) and ref.memory is not None:
                ref.memory.space, ref.cv = "literal", ref.cv | CONST
                scope.cache[variable] = ref
        found: Ref = scope.cache[variable]
        return found

    def constant_value(self, static: Static) -> Value:
        if not is_constant(static.variable):
            return Value(resolve_type(static.variable.type, static.scope), None)
        return Machine(_BUDGET).read(self.constant_ref(static), static.variable)

    def foreign_constant(self, name: Foreign) -> Value | None:
        return foreign_constant(name)
