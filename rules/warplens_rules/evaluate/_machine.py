"""The C++ interpreter that both evaluators extend. On its own it evaluates constant expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplens_rules.evaluate._accessors import accessor_method
from warplens_rules.evaluate._arithmetic import COMPARISONS, binary, displace, unary
from warplens_rules.evaluate._calls import Calls
from warplens_rules.evaluate._code import Code, T, is_const
from warplens_rules.evaluate._conversions import convert, join
from warplens_rules.evaluate._entities import (
    CALLABLE,
    FieldOfThis,
    Foreign,
    Frame,
    Instance,
    Overloads,
    Scope,
    Static,
    Template,
)
from warplens_rules.evaluate._expressions import arguments, standalone
from warplens_rules.evaluate._flow import Action, Doubt, OutOfBudget, Possible, Target, possible
from warplens_rules.evaluate._loop_code import LoopCode
from warplens_rules.evaluate._loops import Pace, Progress
from warplens_rules.evaluate._math import call_math, is_math
from warplens_rules.evaluate._memory import Memory
from warplens_rules.evaluate._objects import methods
from warplens_rules.evaluate._resolve import as_type, resolve_type, settle
from warplens_rules.evaluate._runtime_structs import ACCESSOR, is_tuple
from warplens_rules.evaluate._taint import UNMODELLED
from warplens_rules.evaluate._traits import foreign_constant, foreign_member, foreign_type, numeric_limit
from warplens_rules.evaluate._tuples import Tie, construct_tuple
from warplens_rules.evaluate._values import NOTHING, Array, Ref, Value, both, either, ref_at, unknown_from
from warplens_rules.evaluate._world import World, member
from warplens_rules.model import _ir as ir
from warplens_rules.model._program import Program
from warplens_rules.model._types import (
    BFLOAT162,
    BOOL,
    HALF2,
    NO_RANK,
    UNKNOWN,
    UNSIGNED,
    UNSIGNED_LONG,
    VOID,
    ArrayType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    extent,
    pointer_to,
)

DEVICE_STORAGE = frozenset({"__device__", "__constant__", "__managed__", "__shared__"})
_CONSTANT_BUDGET = 20_000
# Projects keep their own table of device properties, filled in out of sight.
_WARP_SIZE = ("warp_size", "warpSize")
_PASS_THROUGH = frozenset({"move", "forward", "as_const", "__builtin_assume_aligned", "__builtin_expect"})


def new_world(program: Program, device: bool) -> World:
    world = World(program, device)
    world.constants = Machine(_CONSTANT_BUDGET)
    return world


def is_constant(variable: ir.Variable) -> bool:
    fixed = "constexpr" in variable.specifiers or is_const(variable.type)
    return fixed and (variable.initial is not None or variable.arguments is not None)


class Machine(Calls):
    __slots__ = ("cut_short", "quiet")

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        # Inside `sizeof` and the like, where nothing is really accessed.
        self.quiet = False
        self.statics: dict[Any, Ref] = {}
        # How often rounds of each loop were left out, by the calls that led to it.
        self.cut_short: dict[tuple[ir.Loop, tuple[ir.Node, ...]], int] = {}

    def run(self, code: Callable[[Any, Frame], T], f: Frame) -> T:
        return code(self, f)

    # Constant expressions

    def evaluate(self, expression: ir.Expr, scope: Scope) -> Value:
        return self._afresh(lambda m: m.read(standalone(expression)(m, Frame(scope)), expression))

    def type_of(self, expression: ir.Expr, scope: Scope) -> Type:
        return self._afresh(lambda m: standalone(expression)(m, Frame(scope))).type

    def _afresh(self, work: Callable[[Machine], Value]) -> Value:
        """Constants nest, through templates, so each has a machine of its own."""
        try:
            return work(Machine(self.budget))
        except (OutOfBudget, RecursionError):
            return Value(UNKNOWN, None, UNMODELLED)

    def constant_ref(self, static: Static) -> Ref:
        variable, scope = static
        if variable not in scope.cache:
            scope.cache[variable] = Ref(UNKNOWN, None)
            ref = self._afresh(lambda m: m.initialised_static(variable, scope))
            if isinstance(ref, Ref) and ref.memory is not None:
                ref.memory.space, ref.const = "literal", True
                scope.cache[variable] = ref
        found: Ref = scope.cache[variable]
        return found

    def constant_value(self, static: Static) -> Value:
        if not is_constant(static.variable):
            return Value(resolve_type(static.variable.type, static.scope), None)
        return self.read(self.constant_ref(static), static.variable)

    def initialised_static(self, variable: ir.Variable, scope: Scope) -> Ref:
        f, type_ = Frame(scope), resolve_type(variable.type, scope)
        initial = standalone(variable.initial) if variable.initial else None
        if type_ is UNKNOWN and initial is not None:
            return self.temporary(self.read(initial(self, f), variable), variable)
        given = None if variable.arguments is None else arguments(variable.arguments, {})
        return self.declare_object(variable, type_, initial, given, f)

    def foreign_constant(self, name: Foreign) -> Value | None:
        return foreign_constant(name)

    def quietly(self, code: Code, f: Frame) -> Value:
        quiet, self.quiet = self.quiet, True
        try:
            return code(self, f)
        finally:
            self.quiet = quiet

    # Names

    def named(self, entity: Any, node: ir.Node, f: Frame) -> Value:
        if isinstance(entity, Static):
            return self.constant_ref(entity) if is_constant(entity.variable) else self.static(entity)
        if isinstance(entity, Foreign):
            return foreign_constant(entity) or self.foreign_value(entity, node)
        if isinstance(entity, FieldOfThis):
            this = f.this or Ref(UNKNOWN, None)
            return self.field_of(
                this, getattr(this.type, "fields", {}).get(entity.field.name, entity.field), node
            )
        if isinstance(entity, Overloads):
            return Value(CALLABLE, entity)
        return entity if isinstance(entity, Value) else Value(UNKNOWN, None, UNMODELLED)

    def type_named(self, entity: Any, node: ir.Node, f: Frame) -> Type:
        if isinstance(entity, (Type, Foreign, Template)):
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

    def captured(self, value: Value, node: ir.Node) -> Ref:
        """A lambda's own copy of a value, which travels with it to the device."""
        ref = self.temporary(value, node)
        assert ref.memory is not None
        ref.memory.space = "literal"
        return ref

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
        return self.coerce(value, BOOL, node, f) if isinstance(value.type, StructType) else value

    def switch_value(self, value: Value) -> Value:
        return value

    def offer_labels(self, value: Value, labels: list[Value]) -> None:
        """Shows the values that a switch tells apart."""

    def operate(self, symbol: str, left: Value, right: Value, node: ir.Node, f: Frame) -> Value:
        """A binary operator that may be overloaded."""
        if StructType in (left.type.__class__, right.type.__class__):
            result = self.call_operator(symbol, [left, right], node, f)
            if result is not None:
                return self.read(result, node)
            if left.type is right.type and left.type in (HALF2, BFLOAT162) and symbol not in COMPARISONS:
                return call_math(self, f"operator{symbol}", [left, right], node) or unknown_from(
                    left.type, left, right
                )
            left, right = (self._as_number(side, node, f) for side in (left, right))
        return (
            self.compare(symbol, left, right, node)
            if symbol in COMPARISONS
            else self.arithmetic(symbol, left, right, node)
        )

    def _as_number(self, value: Value, node: ir.Node, f: Frame) -> Value:
        type_ = value.type
        if not isinstance(type_, StructType):
            return value
        name = (
            next((n for n in type_.scope.members if n.startswith("operator ")), None) if type_.scope else None
        )
        if name is None:
            return unknown_from(UNKNOWN, value)
        return self.read(self.call_method(value, name, None, [], node, f), node)

    def update(self, ref: Value, symbol: str, given: Value, node: ir.Node, f: Frame) -> tuple[Value, Value]:
        """`ref += given` and its kin: the old value and the new."""
        old = self.read(ref, node)
        if old.type.rank == NO_RANK or given.type.rank == NO_RANK:
            new = self.operate(symbol, old, given, node, f)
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
        """An overloaded assignment; None where the built-in one applies."""
        if isinstance(ref.data, Tie):
            ref.data.assign(self, given, node, f)
            return ref
        if not isinstance(ref.type, StructType) or not (symbol or methods(ref.type, "operator=")):
            return None
        return self.call_operator(f"{symbol}=", [ref, given], node, f)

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
            inside = member(type_, name)
            if inside is not None:
                return self.named(settle(inside), node, f)
        if name == "value" and isinstance(type_, OpaqueType):
            trait = foreign_member(Foreign(type_.identifier, type_.arguments), name)
            if isinstance(trait, Value):
                return trait
        return self.foreign_field(base, name, node)

    def element(self, first: Value, index: Value, node: ir.Node, f: Frame) -> Ref:
        type_ = first.type.target if isinstance(first.type, PointerType) else UNKNOWN
        ref = Ref(type_, None)
        displace(first, ref, self.known(index), extent(type_))
        return ref

    def elements(self, container: Value, node: ir.Node) -> tuple[Value, Value]:
        """A pointer to the first element, and the count."""
        if isinstance(container.type, ArrayType):
            array = container if isinstance(container, Ref) else self.temporary(container, node)
            return self.read(array, node), Value(UNSIGNED_LONG, container.type.length)
        return Value(pointer_to(UNKNOWN), None, UNMODELLED), Value(UNSIGNED_LONG, None)

    def index_object(self, base: Value, index: Value, node: ir.Node, f: Frame) -> Value:
        if isinstance(base.type, StructType) and not base.type.name.startswith(ACCESSOR):
            found = self.call_operator("[]", [base, index], node, f)
            if found is not None:
                return found
            base = self._as_number(self.read(base, node), node, f)
        if isinstance(base.type, PointerType):
            return self.element(base, index, node, f)
        return self.foreign_method(base, "operator[]", (), [index], node, f)

    # What the headers that are not read would define

    def knows(self, name: str) -> bool:
        return is_math(name)

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        identifier = name.identifier
        if identifier in _PASS_THROUGH and given:
            if identifier == "move" and isinstance(given[0], Ref) and given[0].memory is not None:
                given[0].memory.moved = True
            return given[0]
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
            first, second = self.load(given[0], node), self.load(given[1], node)
            self.store(given[0], second, node)
            self.store(given[1], first, node)
            return NOTHING
        if is_math(identifier):
            values = [self.known(self.read(item, node)) for item in given]
            if name.arguments and isinstance(name.arguments[0], Type):
                values = [convert(item, name.arguments[0], node) for item in values]
            result = call_math(self, identifier, values, node)
            if result is not None:
                return result
        type_ = foreign_type(name, f.scope.world)
        if not isinstance(type_, OpaqueType):
            return self.make(type_, given, node, f)
        return self.unknown_function(name, type_, given, node, f)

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
            if isinstance(item, Ref) and item.memory is not None:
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
