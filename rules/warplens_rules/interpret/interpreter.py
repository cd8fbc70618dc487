"""All that compiled code may ask of the machine that runs it.

The hooks come first: a mode overrides those where it has a policy. The rest is C++ itself, which `Machine`
takes from the modules that the headings name.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from warplens_rules.interpret.flow import Action, Flow, Possible, Target, possible
from warplens_rules.interpret.frames import Frame
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    UNKNOWN,
    UNSIGNED,
    VOID,
    Field,
    Type,
    pointer_to,
)
from warplens_rules.semantics.entities import Foreign, Instance, Overloads, Qualified, Static
from warplens_rules.semantics.overloads import (
    Choice,
)
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.semantics.world import Scope
from warplens_rules.values.arithmetic import binary, unary
from warplens_rules.values.events import Doubt
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import LOST, UNMODELLED
from warplens_rules.values.value import (
    NOTHING,
    Array,
    Ref,
    Value,
    both,
    either,
    ref_at,
    unknown_from,
)

T = TypeVar("T")


class Interpreter(Flow, ABC):
    __slots__ = ("cut_short", "depth", "quiet", "statics", "temporaries")
    # Which of the library's primitives run: `host`, `device`, or only those that need neither.
    side = "constant"
    # On the device: the `Lanes` through which primitives reach the mode.
    lanes: Any
    # On the host: likewise its `Host`.
    host: Any

    def __init__(self, budget: int) -> None:
        super().__init__(budget)
        # Inside `sizeof` and the like, where nothing is really accessed or called.
        self.quiet = False
        # Counts the calls that convert an argument too, which `calls` does not hold.
        self.depth = 0
        # The objects to destroy at the end of the running expressions.
        self.temporaries: list[Ref] = []
        self.statics: dict[Any, Ref] = {}
        # How often rounds of each loop were left out, by the calls that led to it.
        self.cut_short: dict[tuple[ir.Loop, tuple[ir.Node, ...]], int] = {}

    def quietly(self, code: Callable[[Any, Frame], Value], f: Frame) -> Value:
        quiet, self.quiet = self.quiet, True
        try:
            return code(self, f)
        finally:
            self.quiet = quiet

    def forget_written(self, start: int, kept: Any, taint: int = 0) -> None:
        for memory in list(self.written):
            if memory.born < start and memory not in kept:
                # What is made of unwritten memory after one round still is after many.
                spoiled = {at: v for at, v in memory.slots.items() if v.garbage is not None}
                self.forget(memory, taint | self.path | LOST)
                memory.slots.update(spoiled)

    def reach(self, node: ir.Node, names: dict[str, ir.Declaration], f: Frame) -> None:
        """The lanes are about to run `node`, in a function that `make_steppable` has compiled."""

    # Hooks for names

    def static(self, static: Static) -> Ref:
        """A variable outside any function that is no constant."""
        return Ref(resolve_type(static.variable.type, static.scope), None)

    def static_local(
        self, variable: ir.Variable, type_: Type, initial: Callable[[Any, Frame], Value] | None, f: Frame
    ) -> Ref:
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

    # Hooks for operators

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

    def measured(self, size: Value, type_: Type, node: ir.Node) -> Value:
        return size

    def switch_value(self, value: Value) -> Value:
        return value

    def offer_labels(self, value: Value, labels: list[Value]) -> None:
        """Shows the values that a switch tells apart."""

    # Hooks for what is out of sight

    def elsewhere(self, prototype: Instance, given: list[Value]) -> Instance | None:
        """The body of a function that this translation unit only declares."""
        world = prototype.scope.world
        found: Instance | None = world.link(prototype) if world.link and self.side == "device" else None
        return found

    def stand_in_for(self, instance: Instance, given: list[Value], node: ir.Node) -> Value | None:
        """The result of a call that would take long to follow and tell nothing; None for any other."""
        return None

    def may_call(self, function: ir.Function) -> bool:
        return True

    def unknown_function(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        return self.opaque_call(f"`{name.path}`", given, node)

    def foreign_construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None:
        self.store(ref, unknown_from(ref.type, *(self.read(item, node) for item in given or ())), node)

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        return Value(UNKNOWN, None, base.taint | UNMODELLED)

    def foreign_dereference(self, pointer: Value, node: ir.Node) -> Value:
        return ref_at(unknown_from(UNKNOWN, pointer), UNKNOWN)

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

    # Hooks for loops

    def loop_mark(self) -> Any:
        return None

    def skipped(self, mark: Any) -> None:
        """Rounds of the loop that began at `mark` were left out."""

    def rounds_may_meet(self, mark: Any) -> bool:
        """Whether a round has done something since `mark` that the next one could get in the way of."""
        return True

    def gave_up(self, loop: ir.Loop) -> None:
        """The rest of a loop was left out, its last round too."""

    def doubt_rest(self, condition: Value, node: ir.Node, until: Target) -> None:
        self.set_doubts((*self.doubts, Doubt(node, condition, until.born)))

    def repeat_unknown(self, condition: Value, node: ir.Node, round_: Action, f: Frame) -> None:
        """A loop whose condition is unknown. The second round shows what one round does to the next."""

        def twice(m: Interpreter, f: Frame) -> None:
            start = m.ops
            round_(m, f)
            if m.mask is not False and m.ops - start < m.budget // 64 and m.rounds_may_meet(mark):
                round_(m, f)

        mark = self.loop_mark()
        self.fork_unknown(condition, node, twice, None, f)
        self.skipped(mark)

    def rounds_to_skip(self, rounds: Any, progress: Any) -> Any:
        """`rounds` is negative in the lanes that have left the loop."""
        return rounds.clip(0) if rounds.__class__ is Array and rounds.ndim else max(int(rounds), 0)

    def landed(self, loop: Any, f: Frame) -> None:
        """The counters have been moved on to the last round."""

    @abstractmethod
    def loop(self, f: Frame, code: Any) -> None: ...

    @abstractmethod
    def pace(self, progress: Any) -> Any: ...

    # machine.py

    @abstractmethod
    def writable(self, given: list[Value], callee: Instance | None) -> list[Memory]: ...

    @abstractmethod
    def named(self, entity: Any, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def type_named(self, entity: Any, node: ir.Node, f: Frame) -> Type: ...

    @abstractmethod
    def run_statements(
        self, node: ir.StatementExpression, names: dict[str, ir.Declaration], f: Frame
    ) -> Value: ...

    @abstractmethod
    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value: ...

    @abstractmethod
    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value: ...

    # objects.py

    @abstractmethod
    def part(self, whole: Value, offset: int, type_: Type) -> Ref: ...

    @abstractmethod
    def as_base(self, whole: Ref, base: Type) -> Ref: ...

    @abstractmethod
    def field_of(self, base: Value, field: Field, node: ir.Node) -> Value: ...

    @abstractmethod
    def field(self, base: Value, name: str, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def element(self, first: Value, index: Value, node: ir.Node, f: Frame) -> Ref: ...

    @abstractmethod
    def elements(self, container: Value, node: ir.Node) -> tuple[Value, Value]: ...

    @abstractmethod
    def coerce(self, given: Value, type_: Type, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def converted(
        self, given: Value, type_: Type | None, node: ir.Node, f: Frame, explicit: bool = False
    ) -> Value | None: ...

    @abstractmethod
    def narrowed(self, value: Value, wanted: Qualified) -> Value: ...

    @abstractmethod
    def copy_of(self, source: Value, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def reference_to(self, given: Value, wanted: Qualified, node: ir.Node, f: Frame) -> Ref: ...

    # construction.py

    @abstractmethod
    def initialise(self, ref: Ref, given: Value, node: ir.Node, f: Frame) -> None: ...

    @abstractmethod
    def construct(self, ref: Ref, given: list[Value] | None, node: ir.Node, f: Frame) -> None: ...

    # lifetimes.py

    @abstractmethod
    def prvalue(self, ref: Ref, node: ir.Node) -> Value: ...

    @abstractmethod
    def taken(self, value: Value) -> Value: ...

    @abstractmethod
    def materialised(self, value: Value, node: ir.Node) -> Value: ...

    @abstractmethod
    def place(self, ref: Ref, value: Value, node: ir.Node) -> None: ...

    @abstractmethod
    def make(self, type_: Type, given: list[Value], node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def zero(self, ref: Ref, node: ir.Node) -> None: ...

    @abstractmethod
    def declare_object(
        self,
        node: ir.Variable,
        type_: Type,
        initial: Callable[[Any, Frame], Value] | None,
        given: Callable[[Any, Frame], list[Value]] | None,
        f: Frame,
    ) -> Ref: ...

    @abstractmethod
    def initialised_static(self, variable: ir.Variable, scope: Scope) -> Ref: ...

    @abstractmethod
    def holding(self, declaration: ir.Declaration, value: Value, node: ir.Node) -> Ref: ...

    @abstractmethod
    def captured(
        self, source: Value, declaration: ir.Node, node: ir.Node, f: Frame, mutable: bool
    ) -> Ref: ...

    @abstractmethod
    def bind(
        self, parameter: ir.Variable, wanted: Qualified, given: Value, node: ir.Node, f: Frame
    ) -> Ref: ...

    @abstractmethod
    def destroy(self, ref: Ref, node: ir.Node, f: Frame) -> None: ...

    @abstractmethod
    def end_life(self, ref: Ref, f: Frame) -> None: ...

    @abstractmethod
    def end_expression(self, f: Frame) -> None: ...

    @abstractmethod
    def destroy_locals(self, f: Frame, keep: int) -> None: ...

    @abstractmethod
    def outlast_expression(self, ref: Ref, f: Frame) -> None: ...

    # operators.py

    @abstractmethod
    def operators(
        self, symbol: str, given: list[Value], node: ir.Node, f: Frame
    ) -> tuple[Overloads | None, Overloads | None]: ...

    @abstractmethod
    def call_operator(self, symbol: str, given: list[Value], node: ir.Node, f: Frame) -> Value | None: ...

    @abstractmethod
    def operate(self, symbol: str, left: Value, right: Value, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def as_number(self, value: Value, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def as_condition(self, value: Value, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def comparable(self, left: Value, right: Value, node: ir.Node, f: Frame) -> tuple[Value, Value]: ...

    @abstractmethod
    def update(
        self, ref: Value, symbol: str, given: Value, node: ir.Node, f: Frame
    ) -> tuple[Value, Value]: ...

    @abstractmethod
    def assign_object(
        self, symbol: str, ref: Value, given: Value, node: ir.Node, f: Frame
    ) -> Value | None: ...

    @abstractmethod
    def index_object(self, base: Value, index: Value, node: ir.Node, f: Frame) -> Value: ...

    # calls.py

    @abstractmethod
    def call(self, callee: Any, given: list[Value], node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def call_named(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value: ...

    @abstractmethod
    def chosen(self, overloads: Overloads, given: list[Value], this: Ref | None = None) -> Choice | None: ...

    @abstractmethod
    def call_overloads(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None = None
    ) -> Value | None: ...

    @abstractmethod
    def call_method(
        self,
        base: Value,
        name: str,
        explicit: tuple[Any, ...] | None,
        given: list[Value],
        node: ir.Node,
        f: Frame,
    ) -> Value: ...

    @abstractmethod
    def whole_object(self, this: Ref) -> Ref | None: ...

    @abstractmethod
    def call_chosen(
        self, choice: Choice, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value: ...

    @abstractmethod
    def invoke(
        self, instance: Instance, declared: Instance, given: list[Value], node: ir.Node, this: Ref | None
    ) -> Value: ...

    @abstractmethod
    def bind_parameters(
        self, function: ir.Function, declared: Instance, given: list[Value], node: ir.Node, f: Frame
    ) -> None: ...

    @abstractmethod
    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value: ...

    @abstractmethod
    def returned(self, result: Value, node: ir.Node, f: Frame) -> Value: ...
