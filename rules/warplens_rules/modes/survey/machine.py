"""The host evaluator: follows a function through its helpers and records what it does with the GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from warplens_rules.interpret.compile.code import kept_on
from warplens_rules.interpret.flow import OutOfBudget
from warplens_rules.library.host import names
from warplens_rules.library.host.api import ApiCall
from warplens_rules.library.host.c_library import LIBRARY, check_device_algorithm, run_algorithm
from warplens_rules.library.host.containers import (
    SMART_POINTERS,
    VECTORS,
    Owner,
    Vector,
    make_owner,
    new_vector,
    owner_method,
    template_name,
    vector_method,
)
from warplens_rules.library.host.runtime import RUNTIME, DeviceProperties, device_property
from warplens_rules.library.host.standard import STANDARD, Text, length_of
from warplens_rules.library.host.torch import Sizes, Tensor, TensorMemory, tensor_method, torch_function
from warplens_rules.model import ir
from warplens_rules.model.architectures import Architecture
from warplens_rules.model.types import (
    CHAR,
    DIM3,
    INT,
    UNKNOWN,
    UNSIGNED_LONG,
    VOID,
    ArrayType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    decayed,
    is_size_type,
)
from warplens_rules.modes.sampler import Sampler, Symbol
from warplens_rules.modes.survey.asides import Aside, as_aside, ignores_success, is_plain_data
from warplens_rules.modes.survey.launches import Linker
from warplens_rules.modes.survey.objects import HostObjects
from warplens_rules.modes.survey.trace import DEFAULTED, Allocation, LostAllocation, Refused, Trace
from warplens_rules.semantics.class_traits import needs_destruction
from warplens_rules.semantics.entities import CALLABLE, Closure, Foreign, Frame, Instance, Overloads
from warplens_rules.semantics.resolve import resolve_type
from warplens_rules.values.memory import Memory
from warplens_rules.values.taint import CHOSEN, UNMODELLED
from warplens_rules.values.value import NOTHING, ZERO, Ref, Value, number, ref_at

_LONG_RECURSION = 400


class HostMachine(HostObjects):
    side = "host"

    def __init__(
        self, trace: Trace, sampler: Sampler, linker: Linker, architecture: Architecture, budget: int
    ) -> None:
        super().__init__(trace, sampler, linker, budget)
        self.architecture = architecture
        self.several_devices = False
        self._device_values: dict[str, Value] = {}
        self._running: list[ir.Function] = []
        # For each of them, the operations and the GPU activity before it.
        self._entered: list[tuple[int, int]] = []
        self._into_parameters: list[tuple[Allocation, LostAllocation]] = []

    def execute(self, root: Instance) -> Trace:
        function, scope = root.function, root.scope
        struct = scope.enclosing_struct()
        this = ref_at(self.free_value("this", PointerType(struct)), struct) if struct else None
        given: list[Value] = []
        for parameter in function.parameters:
            type_ = resolve_type(parameter.type, scope)
            if isinstance(parameter.type, ir.ReferenceTo):
                given.append(ref_at(self.free_value(parameter.name, PointerType(type_)), type_))
            else:
                given.append(self.free_value(parameter.name, decayed(type_)))
        if function.name == "main" and given:
            given[0] = Value(INT, None)
        try:
            with np.errstate(all="ignore"):
                self.invoke(root, root, given, function, this)
                if self.from_start:
                    self._destroy_globals(Frame(scope))
        except (OutOfBudget, RecursionError):
            pass
        self.trace.aborted, self.trace.inputs, self.trace.ops = self.aborted, self.sampler.inputs, self.ops
        return self.trace

    def _destroy_globals(self, f: Frame) -> None:
        for ref in reversed([*self.statics.values()]):
            memory = ref.memory
            if (
                self.mask
                and memory
                and memory.node
                and memory.space == "host"
                and needs_destruction(ref.type)
            ):
                self.destroy(ref, memory.node, f)

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        self.trace.executed.add(function)
        self._running.append(function)
        self._entered.append((self.ops, self.activity))
        result = super().run_body(function, f, outer)
        del self._running[-1], self._entered[-1]
        while self._into_parameters and self._into_parameters[-1][1].function is function:
            memory, event = self._into_parameters.pop()
            if memory.freed is None and not memory.shared and not _escapes(event.parameter, function):
                self.emit(event, event.parameter)
        return result

    def allocated_into(self, variable: Ref, memory: Allocation, node: ir.Node) -> None:
        holder = variable.memory and variable.memory.node
        function = next((x for x in reversed(self._running) if holder in x.parameters), None)
        if function and isinstance(holder, ir.Variable) and not isinstance(holder.type, ir.ReferenceTo):
            self._into_parameters.append((memory, LostAllocation(self.site(node), holder, function)))

    def elsewhere(self, prototype: Instance, given: list[Value]) -> Instance | None:
        for item in given:
            variable = item.memory if isinstance(item, Ref) and isinstance(item.data, int) else None
            memory = (variable.slots.get(item.data, item) if variable else item).memory
            if isinstance(memory, Allocation) and memory.allocator.startswith("cuda"):
                return self.linker.definition(prototype)
        return None

    def _call_named(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value:
        """A third of a program's calls only check the status of a call that has succeeded."""
        if given and given[0] is ZERO and all(map(ignores_success, overloads.functions)):
            self.trace.executed.update(overloads.functions)
            self.ops += 4
            return NOTHING
        return super()._call_named(overloads, given, node, f, this)

    def stand_in_for(self, instance: Instance, given: list[Value], node: ir.Node) -> Value | None:
        function = instance.function
        aside = as_aside(function, instance.scope.world) if self.calls else None
        if aside is Aside.OUTSIDE_INPUT or self._recurses_at_length(function):
            return self.opaque_call(f"`{function.name}`", given, node, instance)
        if (
            not aside
            or self.schedule.in_flight
            or not all(is_plain_data(x, self.short_copies) for x in given)
        ):
            return None
        for memory in self.writable(given, instance):
            self.forget(memory, 0)
        assert function.result is not None
        type_ = resolve_type(function.result, instance.scope)
        is_pointer = isinstance(type_, PointerType)
        return self.free_value(f"{function.name}(...)", type_) if is_pointer else Value(type_, None)

    def _recurses_at_length(self, function: ir.Function) -> bool:
        """Whether it is running already, and has taken long with no use of the GPU."""
        if function not in self._running:
            return False
        ops, activity = self._entered[self._running.index(function)]
        return self.ops - ops > _LONG_RECURSION and self.activity == activity

    def may_call(self, function: ir.Function) -> bool:
        return function.runs_on_host and not function.is_kernel

    def free_value(self, name: str, type_: Type) -> Value:
        if template_name(type_) == "Tensor":
            return Value(type_, Tensor(name))
        if template_name(type_) in VECTORS:
            vector = new_vector(
                self, type_, super().free_value(f"{name}.size()", UNSIGNED_LONG), self.trace.root
            )
            vector.memory.name, vector.memory.site, vector.memory.node = name, None, None
            return Value(type_, vector)
        return super().free_value(name, type_)

    def device_value(self, name: str, usual: int | None) -> Value:
        if name not in self._device_values:
            value = self._device_values[name] = Value(INT, None)
            value.origin = Symbol(name, sampled=usual is not None, usual=usual)
        return self._device_values[name]

    def passed(self, argument: Value) -> None:
        if isinstance(argument.memory, TensorMemory):
            argument.memory.tensor.measure(self, getattr(argument.type, "target", VOID))

    # Calls of what is not in sight

    def knows(self, name: str) -> bool:
        return super().knows(name) or name in RUNTIME

    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value:
        identifier = name.identifier
        if not self.mask:
            return Value(UNKNOWN, None)
        if name.owner is None and names.prints(identifier):
            return self.opaque_call(identifier, given, node)
        call = ApiCall(self, identifier, given, node, f)
        if identifier in RUNTIME:
            RUNTIME[identifier](call)
            return ZERO
        if identifier in LIBRARY and not (
            name.path.startswith("thrust") and identifier in ("malloc", "free")
        ):
            return LIBRARY[identifier](call)
        if names.requires(identifier) and given:
            condition = call.value(0)
            is_status = (
                number(condition) == 0 and isinstance(call.written(0), ir.Call) and identifier == "CHECK"
            )
            if not is_status and condition is not ZERO:
                if number(condition) == 0:
                    self.emit(Refused(self.site(node), condition.taint))
                self.require(condition, node, f)
            return NOTHING
        if identifier == "move" and len(given) == 1:
            return self.expiring(given[0])
        made = name.arguments[0] if name.arguments else None
        if identifier in ("make_unique", "make_shared") and isinstance(made, Type):
            return make_owner(self, f"{identifier.removeprefix('make_')}_ptr", made, given, node, f)
        if name.path.startswith("thrust"):
            check_device_algorithm(call)
        known = STANDARD[identifier](call, name) if identifier in STANDARD else None
        return known or run_algorithm(call) or super().foreign_call(name, given, node, f)

    def unknown_function(
        self, name: Foreign, as_type_: Type, given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        identifier = name.identifier
        if identifier in VECTORS or identifier in SMART_POINTERS:
            return self.make(as_type_, given, node, f)
        from_torch = identifier.startswith("AT_DISPATCH") or name.path.startswith(("torch::", "at::"))
        result = torch_function(self, identifier, given, node, f) if from_torch else None
        if result is not None:
            return result
        if names.gives_status(identifier):
            for item in given:
                if isinstance(item.type, PointerType):
                    self.check_alive(self.read(item, node), node)
            self._library_call(identifier, given, node)
            return ZERO
        if not name.owner and not names.is_harmless(identifier):
            self.forget_globals()
        numbers = [self.read(item, node) for item in given] if _are_sizes(given) else []
        if len(numbers) == 2 and names.rounds_up(identifier):
            total = self.arithmetic(
                "-", self.arithmetic("+", numbers[0], numbers[1], node), Value(INT, 1), node
            )
            return self.arithmetic("/", total, numbers[1], node)
        return self._library_call(name.path, given, node, identifier)

    def _library_call(self, path: str, given: list[Value], node: ir.Node, name: str = "") -> Value:
        in_flight = self.schedule.in_flight
        result = self.opaque_call(name or path, given, node)
        if names.never_waits(path) and not any(item.type is CALLABLE for item in given):
            self.schedule.in_flight = in_flight
        return result

    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value:
        name = what.strip("`")
        if names.ends_program(name):
            return self.abort(node)
        if names.gives_warp_size(name) and all(isinstance(item.type, IntType) for item in given):
            return Value(INT, 32, CHOSEN)
        if name == "operator>>":
            return self._extract(given[0], node)
        if callee is None and names.is_harmless(name) and not _lends(given):
            written = node.arguments if isinstance(node, ir.Call) else ()
            for index, item in enumerate(given):
                if item.__class__ is Ref:
                    self.read(item, written[index] if index < len(written) else node)
            result = Value(UNKNOWN, None)
        else:
            self._unseen_code(given, node, callee)
            result = super().opaque_call(what, given, node, callee)
        if isinstance(result.type, PointerType) or template_name(result.type) == "Tensor":
            return self.free_value(f"{name}(...)", result.type)
        if not isinstance(result.type, StructType):
            # What is computed from sizes is no input of its own.
            derived = _are_sizes(given)
            usual = 0 if names.gives_rank(name) else None
            result.origin = Symbol(_short_text(node), not derived, False, usual)
        return result

    def _extract(self, target: Value, node: ir.Node) -> Value:
        """`stream >> target`."""
        if isinstance(target, Ref):
            name = node.right.text if isinstance(node, ir.Binary) else node.text
            is_number = isinstance(target.type, IntType)
            self.store(
                target, self.free_value(name, target.type) if is_number else Value(target.type, None), node
            )
        return Value(UNKNOWN, None)

    def _unseen_code(self, given: list[Value], node: ir.Node, callee: Instance | None) -> None:
        """It may wait for the GPU, set the program's globals, and call the lambdas that it is given."""
        self.schedule.wait()
        if callee is not None:
            self.forget_globals(callee)
        for item in given:
            if isinstance(item.data, Closure) and item.data.function.runs_on_host:
                self._maybe_call(item, item.data.frame, node)
            elif callee is None and isinstance(item, Ref) and item.slots and not item.const:
                held = item.slots.get(0)
                if held is not None and isinstance(item.type, IntType) and held.data == 0:
                    # It may be taken by reference, to be set.
                    self.store(item, held.retyped(held.type, CHOSEN), node)

    def _maybe_call(self, closure: Value, frame: Frame, node: ir.Node) -> None:
        self.fork_unknown(Value(INT, None), node, lambda m, f: self.call(closure, [], node, f), None, frame)

    def passes_by_value(self, argument: Ref) -> bool:
        type_, memory = argument.type, argument.memory
        if isinstance(type_, PointerType) and memory is not None and isinstance(argument.data, int):
            # A pointer to nothing is of use only to a function that sets it.
            held = memory.get(argument.data, type_)
            return held is not None and held.memory is not None and not getattr(held.memory, "freed", None)
        return not isinstance(type_, (OpaqueType, StructType)) or type_ in (UNKNOWN, DIM3)

    def writable(self, given: list[Value], callee: Instance | None) -> list[Memory]:
        found = super().writable(given, callee)
        for value in [item for memory in found for item in memory.slots.values()] + given if found else given:
            inner = value.memory if value.data is None or value.data.__class__ is int else _pointed_to(value)
            if isinstance(inner, Allocation) and not isinstance(value, Ref):
                inner.filled, inner.shared = None, True
                self.short_copies.pop(inner, None)
                if inner.space == "host" and inner.fill in (None, DEFAULTED):
                    inner.fill = Value(inner.type, None)
        # A tensor's shape outlasts a call.
        return found and [m for m in found if Tensor not in [x.data.__class__ for x in m.slots.values()]]

    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value:
        held = self.held(base, node)
        data, result = held.data, None
        if isinstance(data, Vector):
            result = vector_method(self, base, data, name, given, node, f)
        elif isinstance(data, Owner):
            result = owner_method(self, base, data, name, given, node, f)
        elif isinstance(data, Tensor):
            values = [self.known(self.read(x, node)) for x in given]
            result = tensor_method(self, held, data, name, explicit, values)
        elif isinstance(data, Sizes) and name in ("operator[]", "size"):
            values = [self.known(self.read(x, node)) for x in given]
            result = tensor_method(self, held, data.tensor, "size" if given else "dim", (), values)
        elif template_name(base.type) == "string":
            result = self._string_method(held, name, node)
        elif isinstance(base.type, ArrayType) and name in ("at", "front", "back"):
            first, count = self.elements(base, node)
            last = self.arithmetic("-", count, Value(INT, 1), node)
            result = self.element(
                first, self.read(given[0], node) if given else ZERO if name == "front" else last, node, f
            )
        elif base.type.name.startswith("std::") and isinstance(base.type, OpaqueType):
            result = self._library_call(f"{base.type.name}::{name}", [*given, base], node, name)
        if result is not None and held.taint & CHOSEN and isinstance(data, (Vector, Owner)):
            # Another branch may have left another object here.
            result = ref_at(result, result.type) if isinstance(result, Ref) else result.retyped(result.type)
            result.taint |= CHOSEN
        return result or super().foreign_method(base, name, explicit, given, node, f)

    def _string_method(self, text: Value, name: str, node: ir.Node) -> Value | None:
        if name in ("size", "length"):
            return length_of(text) or Value(UNSIGNED_LONG, None)
        if name not in ("c_str", "data"):
            return None
        memory = Allocation("", "host", None, CHAR, node)
        memory.allocator, memory.site, memory.fill = "std::string", self.site(node), Value(CHAR, None)
        pointer = memory.start()
        pointer.origin = text.origin if isinstance(text.origin, Text) else None
        return pointer

    def foreign_field(self, base: Value, name: str, node: ir.Node) -> Value:
        if isinstance(self.held(base, node).data, DeviceProperties):
            return device_property(self, name)
        return Value(UNKNOWN, None, UNMODELLED)


def _are_sizes(given: list[Value]) -> bool:
    return bool(given) and is_size_type(given[-1].type) and all(is_size_type(item.type) for item in given)


def _lends(given: list[Value]) -> bool:
    return any(item.memory for item in given if item.type.__class__ is PointerType)


def _short_text(node: ir.Node) -> str:
    return kept_on(node, "_short_text", lambda: " ".join(node.text.split())[:40])


def _pointed_to(value: Value) -> Memory | None:
    data = value.data
    if isinstance(data, Tensor):
        return data.memory()
    if isinstance(data, Vector):
        return data.memory
    return data.pointer.memory if isinstance(data, Owner) else value.memory


def _escapes(parameter: ir.Variable, function: ir.Function) -> bool:
    """Whether the pointer is returned or kept in another variable."""
    for node in function.walk():
        value = node.value if isinstance(node, (ir.Assign, ir.Return)) else getattr(node, "initial", None)
        for each in value.items if isinstance(value, ir.Braces) else (value,):
            while isinstance(each, ir.Cast):
                each = each.operand
            if isinstance(each, ir.Name) and each.identifier == parameter.name:
                return True
    return False
