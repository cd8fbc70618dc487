"""The C++ interpreter that both evaluators extend. On its own it evaluates constant expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplens_rules.interpret import construction
from warplens_rules.interpret.calls import Calls
from warplens_rules.interpret.compile.code import Code, Locals, T, is_const, kept_on
from warplens_rules.interpret.compile.expressions import arguments, standalone
from warplens_rules.interpret.compile.loop_code import LoopCode
from warplens_rules.interpret.compile.statements import compile_statement_expression
from warplens_rules.interpret.flow import Action, Doubt, Possible, Target, possible
from warplens_rules.interpret.loops import Pace, Progress
from warplens_rules.interpret.proxies import Proxy
from warplens_rules.library.accessors import accessor_method
from warplens_rules.library.math import call_math, is_math
from warplens_rules.library.tuples import Tie, construct_tuple
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BFLOAT162,
    BOOL,
    CONST,
    CV,
    HALF2,
    PACKED,
    UNKNOWN,
    UNSIGNED,
    UNSIGNED_LONG,
    VOID,
    ArrayType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    derives,
    extent,
    pointer_to,
)
from warplens_rules.semantics.class_traits import has_identity
from warplens_rules.semantics.entities import (
    CALLABLE,
    FieldOfThis,
    Foreign,
    Frame,
    Instance,
    Overloads,
    Qualified,
    Scope,
    Static,
    Template,
    qualified,
)
from warplens_rules.semantics.resolve import as_type, inside, resolve_qualified, resolve_type, settle
from warplens_rules.semantics.runtime_structs import ACCESSOR, is_tuple
from warplens_rules.semantics.traits import (
    EMPTY_TEMPLATES,
    foreign_constant,
    foreign_member,
    numeric_limit,
)
from warplens_rules.values.arithmetic import COMPARISONS, binary, displace, unary
from warplens_rules.values.conversions import convert, join
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import UNMODELLED
from warplens_rules.values.value import (
    NOTHING,
    RVALUE,
    Array,
    Ref,
    Value,
    both,
    either,
    ref_at,
    unknown_from,
)

DEVICE_STORAGE = frozenset({"__device__", "__constant__", "__managed__", "__shared__"})
# Projects keep their own table of device properties, filled in out of sight.
_WARP_SIZE = ("warp_size", "warpSize")
_PASS_THROUGH = frozenset({"move", "forward", "as_const", "__builtin_assume_aligned", "__builtin_expect"})


def is_constant(variable: ir.Variable) -> bool:
    fixed = "constexpr" in variable.specifiers or is_const(variable.type)
    return fixed and (variable.initial is not None or variable.arguments is not None)


def _constant_of(type_: Type) -> Value | None:
    """The value of a `std::integral_constant`, which lies in its type."""
    found = (
        type_.arguments[-1]
        if isinstance(type_, OpaqueType) and type_.identifier == "integral_constant" and type_.arguments
        else None
    )
    return found if isinstance(found, Value) else None


def _passed_on(function: Foreign, given: Value) -> Value:
    if not isinstance(given, Ref) or function.identifier.startswith("__"):
        return given
    as_lvalue = (
        function.identifier == "forward"
        and function.arguments
        and qualified(function.arguments[0]).reference == "&"
    )
    added = CONST if function.identifier == "as_const" else 0 if as_lvalue else RVALUE
    return given.seen_as(given.cv & (CV | PACKED) | added)


class Machine(Calls):
    __slots__ = ("cut_short",)

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        self.quiet = False
        self.statics: dict[Any, Ref] = {}
        # How often rounds of each loop were left out, by the calls that led to it.
        self.cut_short: dict[tuple[ir.Loop, tuple[ir.Node, ...]], int] = {}

    def run(self, code: Callable[[Any, Frame], T], f: Frame) -> T:
        return code(self, f)

    def run_statements(self, node: ir.StatementExpression, names: Locals, f: Frame) -> Value:
        return kept_on(node, "_code", lambda: compile_statement_expression(node, names))(self, f)

    def initialised_static(self, variable: ir.Variable, scope: Scope) -> Ref:
        f, declared = Frame(scope), resolve_qualified(variable.type, scope)
        type_ = declared.type
        initial = standalone(variable.initial) if variable.initial else None
        if type_ is UNKNOWN and initial is not None:
            return self.holding(variable, self.copy_of(initial(self, f), variable, f), variable)
        if declared.reference and initial is not None:
            return self.reference_to(initial(self, f), declared, variable, f)
        given = None if variable.arguments is None else arguments(variable.arguments, {})
        return self.declare_object(variable, type_, initial, given, f)

    def quietly(self, code: Code, f: Frame) -> Value:
        quiet, self.quiet = self.quiet, True
        try:
            return code(self, f)
        finally:
            self.quiet = quiet

    # Names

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

    def static(self, static: Static) -> Ref:
        """A variable outside any function that is no constant."""
        return Ref(resolve_type(static.variable.type, static.scope), None)

    def static_local(self, variable: ir.Variable, type_: Type, initial: Code | None, f: Frame) -> Ref:
        return Ref(type_, None)

    def foreign_value(self, name: Foreign, node: ir.Node) -> Value:
        value = Value(UNKNOWN, None, UNMODELLED)
        value.origin = name.path
        return value

    def built_in(self, name: str, axis: int, node: ir.Node) -> Value:
        """`threadIdx.x` and its kin."""
        return Value(UNSIGNED, None, UNMODELLED)

    def known(self, value: Value) -> Value:
        """The value with whatever the evaluator can say of it filled in."""
        return value

    # Operators

    def arithmetic(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        return binary(symbol, left, right, node)

    def compare(self, symbol: str, left: Value, right: Value, node: ir.Node) -> Value:
        return binary(symbol, left, right, node)

    def wrapped_operand(self, symbol: str, left: Value, right: Value, node: ir.Node) -> None:
        """Shows the operands of an operator when one of them has wrapped around."""

    def negate(self, value: Value) -> Value:
        result = unary("!", value)
        if isinstance(value.origin, Possible):
            result.origin = Possible(value.origin.fails, value.origin.holds)
        return result

    def undecided(self, conjunction: bool, first: Value, second: Value) -> Value:
        """`first && second`, or `||`, of which at least one is unknown."""
        result, one, other = unknown_from(BOOL, first, second), possible(first), possible(second)
        if conjunction:
            result.origin = Possible(both(one.holds, other.holds), either(one.fails, other.fails))
        else:
            result.origin = Possible(either(one.holds, other.holds), both(one.fails, other.fails))
        return result

    def either_value(self, one: Value, other: Value, decider: Value) -> Value:
        return join(one, other, decider.taint)

    def measured(self, size: Value, type_: Type, node: ir.Node) -> Value:
        return size

    def as_condition(self, value: Value, node: ir.Node, f: Frame) -> Value:
        if not isinstance(value.type, StructType):
            return _constant_of(value.type) or value
        return self.converted(value, BOOL, node, f, explicit=True) or unknown_from(
            BOOL, self.read(value, node)
        )

    def switch_value(self, value: Value) -> Value:
        return value

    def offer_labels(self, value: Value, labels: list[Value]) -> None:
        """Shows the values that a switch tells apart."""

    def operate(self, symbol: str, left: Value, right: Value, node: ir.Node, f: Frame) -> Value:
        """A binary operator that may be overloaded."""
        if left.type.takes_operators or right.type.takes_operators:
            result = self.call_operator(symbol, [left, right], node, f)
            if result is not None:
                return result
            if left.type is right.type and left.type in (HALF2, BFLOAT162) and symbol not in COMPARISONS:
                left, right = self.read(left, node), self.read(right, node)
                return self.vector_operator(symbol, [left, right], node) or unknown_from(
                    left.type, left, right
                )
            left, right = (self.as_number(side, node, f) for side in (left, right))
            if left.wrap is not None or right.wrap is not None:
                self.wrapped_operand(symbol, left, right, node)
        return (
            self.compare(symbol, left, right, node)
            if symbol in COMPARISONS
            else self.arithmetic(symbol, left, right, node)
        )

    def vector_operator(self, symbol: str, given: list[Value], node: ir.Node) -> Value | None:
        return call_math(self, f"operator{symbol}", given, node) if len(given) == 2 else None

    def as_number(self, value: Value, node: ir.Node, f: Frame) -> Value:
        """An operand as a built-in operator takes it."""
        if not value.type.takes_operators:
            return self.read(value, node)
        if isinstance(value.type, StructType):
            value = self.converted(value, None, node, f) or unknown_from(UNKNOWN, self.read(value, node))
        enum = getattr(value.type, "enum", None)
        return convert(self.read(value, node), enum.promoted) if enum else value

    def comparable(self, left: Value, right: Value, node: ir.Node, f: Frame) -> tuple[Value, Value]:
        """A pointer to an heir is compared as one to its base."""
        one, other = (getattr(side.type, "target", VOID) for side in (left, right))
        if one is not other and derives(other, one):
            return left, self.coerce(right, left.type, node, f)
        return (
            self.coerce(left, right.type, node, f) if one is not other and derives(one, other) else left
        ), right

    def update(self, ref: Value, symbol: str, given: Value, node: ir.Node, f: Frame) -> tuple[Value, Value]:
        """`ref += given` and its kin: the old value and the new."""
        old = self.read(ref, node)
        if old.type.takes_operators or given.type.takes_operators:
            is_vector = old.type is given.type and old.type in (HALF2, BFLOAT162)
            pair = (
                (old, given) if is_vector else (self.as_number(old, node, f), self.as_number(given, node, f))
            )
            new = self.operate(symbol, *pair, node, f)
        else:
            new = self.arithmetic(symbol, old, given, node)
        if new.type is not ref.type:
            new = self.coerce(new, ref.type, node, f)
        if isinstance(ref, Ref):
            self.store(ref, new, node)
        return old, new

    def construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        if is_tuple(ref.type):
            construct_tuple(self, ref, given, node, f)
        else:
            super().construct(ref, given, node, f)

    def assign_object(self, symbol: str, ref: Value, given: Value, node: ir.Node, f: Frame) -> Value | None:
        """An assignment to or from what is no plain number; None where the built-in one applies."""
        if isinstance(ref.data, Tie):
            ref.data.assign(self, given, node, f)
            return ref
        if symbol:
            overloadable = ref.type.takes_operators or given.type.takes_operators
            return self.call_operator(f"{symbol}=", [ref, given], node, f) if overloadable else None
        if not ref.type.is_aggregate:
            return None
        ref = ref if isinstance(ref, Ref) else self.temporary(ref, node)
        if is_tuple(ref.type) and any(field.reference for field in getattr(ref.type, "own", ())):
            Tie([self.field_of(ref, field, node) for field in ref.type.own]).assign(self, given, node, f)  # type: ignore[attr-defined]
        else:
            construction.assign(self, ref, given, node, f)
        return ref

    def field(self, base: Value, name: str, node: ir.Node, f: Frame) -> Value:
        type_ = base.type
        if isinstance(type_, StructType):
            found = type_.fields.get(name)
            if found is not None:
                value = self.field_of(base, found, node)
                unset = (
                    name in _WARP_SIZE
                    and self.private_space == "host"
                    and self.read(value, node).data is None
                )
                return Value(found.type, 32) if unset else value
            other = settle(inside(type_, name, f.scope))
            if isinstance(other, (Value, Static, Overloads)):
                return self.named(other, node, f)
        if name == "value" and isinstance(type_, OpaqueType):
            trait = foreign_member(Foreign(type_.identifier, type_.arguments), name)
            if isinstance(trait, Value):
                return trait
        return self.foreign_field(base, name, node)

    def element(self, first: Value, index: Value, node: ir.Node, f: Frame) -> Ref:
        type_ = first.type.target if isinstance(first.type, PointerType) else UNKNOWN
        ref = Ref(type_, None)
        ref.cv = getattr(first.type, "cv", 0)
        displace(first, ref, self.known(index), extent(type_))
        return ref

    def elements(self, container: Value, node: ir.Node) -> tuple[Value, Value]:
        """A pointer to the first element, and the count."""
        if isinstance(container.type, ArrayType):
            array = container if isinstance(container, Ref) else self.temporary(container, node)
            first = array.retyped(pointer_to(container.type.element, array.cv & CV))
            return first, Value(UNSIGNED_LONG, container.type.length)
        return Value(pointer_to(UNKNOWN), None, UNMODELLED), Value(UNSIGNED_LONG, None)

    def index_object(self, base: Value, index: Value, node: ir.Node, f: Frame) -> Value:
        if isinstance(base.type, StructType) and not base.type.name.startswith(ACCESSOR):
            found = self.call_operator("[]", [base, index], node, f)
            if found is not None:
                return found
            base = self.as_number(base, node, f)
        index = self.as_number(index, node, f)
        if isinstance(base.type, IntType) and isinstance(index.type, PointerType):
            base, index = index, self.read(base, node)
        if isinstance(base.type, PointerType):
            return self.element(base, index, node, f)
        return self.foreign_method(base, "operator[]", (), [index], node, f)

    # What the headers that are not read would define

    def knows(self, name: str) -> bool:
        return is_math(name)

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        identifier = name.identifier
        if identifier in _PASS_THROUGH and given:
            return _passed_on(name, given[0])
        if identifier == "declval" and name.arguments:
            type_, cv, reference, *_ = qualified(name.arguments[0])
            return Ref(type_, None).seen_as(cv | RVALUE * (reference != "&"))
        if (
            isinstance(name.owner, Foreign)
            and name.owner.identifier == "numeric_limits"
            and name.owner.arguments
        ):
            return numeric_limit(name.owner.arguments[0], identifier)
        if (
            identifier == "swap"
            and len(given) == 2
            and isinstance(given[0], Ref)
            and isinstance(given[1], Ref)
        ):
            self._swap(given[0], given[1], node, f)
            return NOTHING
        if is_math(identifier):
            values = [self.known(self.read(item, node)) for item in given]
            if name.arguments and isinstance(name.arguments[0], Type):
                values = [convert(item, name.arguments[0], node) for item in values]
            result = call_math(self, identifier, values, node)
            if result is not None:
                return result
        type_ = as_type(name, f.scope)
        if not isinstance(type_, OpaqueType):
            return self.make(type_, given, node, f)
        if type_.identifier in EMPTY_TEMPLATES:
            return Value(type_, None)
        return self.unknown_function(name, type_, given, node, f)

    def _swap(self, one: Ref, other: Ref, node: ir.Node, f: Frame) -> None:
        if not isinstance(one.type, StructType) or one.type.size is None or not has_identity(one.type):
            first, second = self.load(one, node), self.load(other, node)
            self.store(one, second, node)
            self.store(other, first, node)
            return
        kept = self.coerce(one.seen_as(RVALUE), one.type, node, f)
        construction.assign(self, one, other.seen_as(RVALUE), node, f)
        construction.assign(self, other, kept, node, f)

    def unknown_function(
        self, name: Foreign, as_type_: Type, given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        return self.opaque_call(f"`{name.path}`", given, node)

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        if isinstance(base.type, ArrayType):
            first, count = self.elements(base, node)
            known = {"size": count, "data": first, "begin": first, "end": binary("+", first, count)}
            if name in known:
                return known[name]
        if base.type.name.startswith(ACCESSOR) and isinstance(base.type, StructType):
            found = accessor_method(self, base, name, given, node)
            if found is not None:
                return found
        return self.opaque_call(f"`{name}`", [*given, base], node)

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        return Value(UNKNOWN, None, base.taint | UNMODELLED)

    def foreign_dereference(self, pointer: Value, node: ir.Node) -> Value:
        return ref_at(unknown_from(UNKNOWN, pointer), UNKNOWN)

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
                    by_value or item.const or self.passes_by_value(item)
                ):
                    found.append(item.memory)
                item = item.memory.get(item.data, item.type) or item if item.data.__class__ is int else item
            inner = item.data.values() if item.data.__class__ is dict else (item,)
            found += [x.memory for x in inner if x.memory is not None and not isinstance(x, Ref)]
        return found

    def passes_by_value(self, argument: Ref) -> bool:
        """The guess for an argument of a function whose declaration is out of sight."""
        return False

    def launch(self, kernel: Value, shape: list[Value], given: list[Value], node: ir.Node, f: Frame) -> None:
        self.opaque_call("a launch from the device", given, node)

    def new(
        self, type_: Type, count: Value | None, given: list[Value] | None, node: ir.New, f: Frame
    ) -> Value:
        self.unmodelled(node, "`new` can't be followed")
        return Value(pointer_to(type_), None, UNMODELLED)

    def delete(self, pointer: Value, node: ir.Delete, f: Frame) -> Value:
        return NOTHING

    def abort(self, node: ir.Node) -> Value:
        """The running threads end here."""
        self.mask = False
        return Value(VOID, None)

    def assembly(self, node: ir.Asm, outputs: list[Value], inputs: list[Value]) -> None:
        self.opaque_call("inline assembly", outputs, node)

    # Loops

    def loop_mark(self) -> Any:
        return None

    def pace(self, progress: Progress) -> Pace:
        return Pace.GO_ON

    def rounds_to_skip(self, rounds: Any, progress: Progress) -> Any:
        """`rounds` is negative in the lanes that have left the loop."""
        return rounds.clip(0) if rounds.__class__ is Array and rounds.ndim else max(int(rounds), 0)

    def skipped(self, mark: Any) -> None:
        """Rounds of the loop that began at `mark` were left out."""

    def landed(self, loop: LoopCode, f: Frame) -> None:
        """The counters have been moved on to the last round."""

    def rounds_may_meet(self, mark: Any) -> bool:
        """Whether a round has done something since `mark` that the next one could get in the way of."""
        return True

    def gave_up(self, loop: ir.Loop) -> None:
        """The rest of a loop was left out, its last round too."""

    def doubt_rest(self, condition: Value, node: ir.Node, until: Target) -> None:
        self.set_doubts((*self.doubts, Doubt(node, condition, until.born)))

    def repeat_unknown(self, condition: Value, node: ir.Node, round_: Action, f: Frame) -> None:
        """A loop whose condition is unknown. The second round shows what one round does to the next."""

        def twice(m: Machine, f: Frame) -> None:
            start = m.ops
            round_(m, f)
            if m.mask is not False and m.ops - start < m.budget // 64 and m.rounds_may_meet(mark):
                round_(m, f)

        mark = self.loop_mark()
        self.fork_unknown(condition, node, twice, None, f)
        self.skipped(mark)
