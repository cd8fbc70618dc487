"""The C++ interpreter, put together. Each mode extends it; on its own it evaluates constant expressions."""

from __future__ import annotations

from typing import Any

from warplens_rules.interpret import calls, construction, lifetimes, objects
from warplens_rules.interpret import operators as operator_calls
from warplens_rules.interpret.compile.code import Locals, is_const, kept_on
from warplens_rules.interpret.compile.statements import (
    compile_statement_expression,
)
from warplens_rules.interpret.flow import Proxy
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.interpret.loops import Pace, Progress, run_loop
from warplens_rules.model import ir
from warplens_rules.model.types import (
    UNKNOWN,
    ArrayType,
    Type,
)
from warplens_rules.semantics.entities import (
    CALLABLE,
    FieldOfThis,
    Foreign,
    Instance,
    Overloads,
    Qualified,
    Static,
    Template,
)
from warplens_rules.semantics.resolve import as_type, resolve_qualified, resolve_type
from warplens_rules.semantics.traits import (
    foreign_constant,
)
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.value import (
    Ref,
    Value,
)

DEVICE_STORAGE = frozenset({"__device__", "__constant__", "__managed__", "__shared__"})


def is_constant(variable: ir.Variable) -> bool:
    fixed = "constexpr" in variable.specifiers or is_const(variable.type)
    return fixed and (variable.initial is not None or variable.arguments is not None)


class Machine(Interpreter):
    part = objects.part
    as_base = objects.as_base
    field_of = objects.field_of
    field = objects.field
    element = objects.element
    elements = objects.elements
    coerce = objects.coerce
    converted = objects.converted
    narrowed = objects.narrowed
    copy_of = objects.copy_of
    reference_to = objects.reference_to
    initialise = construction.initialise
    construct = construction.construct
    prvalue = lifetimes.prvalue
    taken = lifetimes.taken
    materialised = lifetimes.materialised
    place = lifetimes.place
    make = lifetimes.make
    zero = lifetimes.zero
    declare_object = lifetimes.declare_object
    initialised_static = lifetimes.initialised_static
    holding = lifetimes.holding
    captured = lifetimes.captured
    bind = lifetimes.bind
    destroy = lifetimes.destroy
    end_life = lifetimes.end_life
    end_expression = lifetimes.end_expression
    destroy_locals = lifetimes.destroy_locals
    outlast_expression = lifetimes.outlast_expression
    operators = operator_calls.operators
    call_operator = operator_calls.call_operator
    operate = operator_calls.operate
    as_number = operator_calls.as_number
    as_condition = operator_calls.as_condition
    comparable = operator_calls.comparable
    update = operator_calls.update
    assign_object = operator_calls.assign_object
    index_object = operator_calls.index_object
    call = calls.call
    call_named = calls.call_named
    chosen = calls.chosen
    call_overloads = calls.call_overloads
    call_method = calls.call_method
    whole_object = calls.whole_object
    call_chosen = calls.call_chosen
    invoke = calls.invoke
    bind_parameters = calls.bind_parameters
    run_body = calls.run_body
    returned = calls.returned
    loop = run_loop

    def named(self, entity: Any, node: ir.Node, f: Frame) -> Value:
        if isinstance(entity, Static):
            if is_constant(entity.variable):
                found: Ref = entity.scope.world.constants.constant_ref(entity)
                return found
            cv = resolve_qualified(entity.variable.type, entity.scope).cv
            return self.static(entity).seen_as(cv) if cv else self.static(entity)
        if isinstance(entity, Foreign):
            return foreign_constant(entity) or self.foreign_value(entity, node)
        if isinstance(entity, FieldOfThis):
            return self.field_of(
                self.as_base(f.this or Ref(entity.struct, None), entity.struct), entity.field, node
            )
        if isinstance(entity, Overloads):
            return Value(CALLABLE, entity)
        return entity if isinstance(entity, Value) else Value(UNKNOWN, None, UNMODELLED)

    def type_named(self, entity: Any, node: ir.Node, f: Frame) -> Type:
        if isinstance(entity, (Type, Qualified, Foreign, Template)):
            return as_type(entity, f.scope)
        return self.named(entity, node, f).type

    def run_statements(self, node: ir.StatementExpression, names: Locals, f: Frame) -> Value:
        return kept_on(node, "_code", lambda: compile_statement_expression(node, names))(self, f)

    def pace(self, progress: Progress) -> Pace:
        return Pace.GO_ON

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        found: Value = f.scope.world.library.foreign_call(self, name, given, node, f)
        return found

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        found: Value = f.scope.world.library.foreign_method(self, base, name, explicit, given, node, f)
        return found

    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value:
        for memory in self.writable(given, callee):
            self.forget(memory)
        for item in given:
            # It may have been moved from, and then has nothing left to release.
            self.taken(item)
        written = callee.function.result if callee else None
        return Value(resolve_type(written, callee.scope) if callee and written else UNKNOWN, None, UNMODELLED)

    def writable(self, given: list[Value], callee: Instance | None) -> list[Memory]:
        """What a call that can't be followed may write to: all that its arguments name or point to."""
        found: list[Memory] = []
        for index, item in enumerate(given):
            if item.memory is None and item.data.__class__ is not dict:
                continue
            declared = (
                callee.function.parameters[index].type
                if callee and index < len(callee.function.parameters)
                else None
            )
            if isinstance(declared, (ir.PointerTo, ir.ReferenceTo)) and is_const(declared.target):
                continue
            if isinstance(item.memory, Proxy):
                found += self.writable([*item.memory.behind], None)
            elif isinstance(item, Ref) and item.memory is not None:
                by_value = declared is not None and not isinstance(declared, ir.ReferenceTo)
                if isinstance(item.type, ArrayType) or not (
                    by_value or item.const or (declared is None and self.passes_by_value(item))
                ):
                    found.append(item.memory)
                item = item.memory.get(item.data, item.type) or item if item.data.__class__ is int else item
            inner = item.data.values() if item.data.__class__ is dict else (item,)
            found += [x.memory for x in inner if x.memory is not None and not isinstance(x, Ref)]
        return found
