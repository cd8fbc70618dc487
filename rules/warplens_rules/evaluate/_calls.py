"""Calls: functions, methods, operators, lambdas and constructors."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from warplens_rules.evaluate._entities import (
    CALLABLE,
    Closure,
    FieldOfThis,
    Foreign,
    Frame,
    Instance,
    Overloads,
    Pack,
    Template,
)
from warplens_rules.evaluate._expressions import standalone
from warplens_rules.evaluate._flow import Target
from warplens_rules.evaluate._objects import Objects, needs_destruction
from warplens_rules.evaluate._overloads import choose, decayed
from warplens_rules.evaluate._resolve import as_type, resolve_type
from warplens_rules.evaluate._statements import compile_function
from warplens_rules.evaluate._values import NOTHING, Ref, Value, ref_at
from warplens_rules.evaluate._world import lookup, member
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import UNKNOWN, VOID, OpaqueType, PointerType, StructType, Type

_DEEPEST_CALL = 24
# A user's overload of a built-in such as `min` or `atomicAdd` is taken only when it fits at least this well.
_CLOSE_FIT = 1


class Calls(Objects):
    # Counts the calls that convert an argument too, which `calls` does not hold.
    _depth = 0

    @abstractmethod
    def named(self, entity: Any, node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def foreign_call(self, name: Foreign, given: list[Value], node: ir.Node, f: Frame) -> Value: ...

    @abstractmethod
    def foreign_method(
        self, base: Value, name: str, explicit: tuple[Any, ...], given: list[Value], node: ir.Node, f: Frame
    ) -> Value: ...

    @abstractmethod
    def opaque_call(
        self, what: str, given: list[Value], node: ir.Node, callee: Instance | None = None
    ) -> Value:
        """A call that can't be followed. It may write through whatever it is given."""

    @abstractmethod
    def knows(self, name: str) -> bool:
        """Whether a built-in function of that name is modelled."""

    def elsewhere(self, prototype: Instance, given: list[Value]) -> Instance | None:
        """The body of a function that this translation unit only declares."""
        return None

    def call(self, callee: Any, given: list[Value], node: ir.Node, f: Frame) -> Value:
        if isinstance(callee, Foreign):
            return self.foreign_call(callee, given, node, f)
        if isinstance(callee, Overloads):
            this = self._as_base(f.this, callee.owner.struct) if callee.owner.struct and f.this else None
            return self._call_named(callee, given, node, f, this)
        if isinstance(callee, Template):
            callee = as_type(callee, f.scope) if callee.owner.primary else None
            callee = callee or UNKNOWN
        if isinstance(callee, Type):
            return self.make(callee, given, node, f)
        if not isinstance(callee, Value):
            callee = self.named(callee, node, f)
        if isinstance(callee.type, StructType):
            return self.call_method(callee, "operator()", None, given, node, f)
        target = self.read(callee, node)
        if isinstance(target.data, Closure):
            return self._call_lambda(target.data, given, node)
        if isinstance(target.data, (Overloads, Foreign)):
            return self.call(target.data, given, node, f)
        return self.foreign_method(target, "operator()", (), given, node, f)

    def make(self, type_: Type, given: list[Value], node: ir.Node, f: Frame) -> Value:
        """`T(given)`."""
        if len(given) == 1 and not isinstance(type_, (StructType, OpaqueType)):
            return self.coerce(given[0], type_, node, f)
        ref = self.allocate("a temporary", type_, node)
        self.construct(ref, given, node, f)
        return self.load(ref, node)

    def _call_named(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value:
        name = overloads.functions[0].name
        chosen = self.chosen(overloads, given, node, f)
        if this is None and self.knows(name):
            poor = (
                chosen is None or chosen[2] > _CLOSE_FIT * len(given) or chosen[0].function.lower_body is None
            )
            if poor or not self.may_call(chosen[0].function) or any(c is node for c in self.calls):  # type: ignore[index]
                return self.foreign_call(Foreign(name, overloads.arguments or ()), given, node, f)
        if chosen is None:
            return self.opaque_call(f"`{name}`", given, node)
        return self.invoke(chosen[0], chosen[1], given, node, this)

    def is_overridable(self, method: ir.Function, this: Ref | None) -> bool:
        return "virtual" in method.specifiers

    def stand_in_for(self, instance: Instance, given: list[Value], node: ir.Node) -> Value | None:
        """The result of a call that would take long to follow and tell nothing; None for any other."""
        return None

    def may_call(self, function: ir.Function) -> bool:
        return True

    def chosen(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame
    ) -> tuple[Instance, Instance, int] | None:
        types = tuple([item.type for item in given])
        key = (overloads.functions, id(overloads.arguments), types)
        cache = overloads.owner.cache
        if (kept := cache.get(key)) is None:
            # The arguments are kept so that their id stays theirs.
            kept = cache[key] = (choose(overloads, types), overloads.arguments)
        found: tuple[Instance, Instance, int] | None = kept[0]
        return found

    def call_overloads(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None = None
    ) -> Value | None:
        chosen = self.chosen(overloads, given, node, f)
        return None if chosen is None else self.invoke(chosen[0], chosen[1], given, node, this)

    def _as_base(self, this: Ref, struct: StructType) -> Ref:
        if this.type is not struct:
            for base, offset in getattr(this.type, "bases", ()):
                found = self._as_base(self.part(this, offset, base), struct)
                if found.type is struct:
                    return found
        return this

    def call_method(
        self,
        base: Value,
        name: str,
        explicit: tuple[Any, ...] | None,
        given: list[Value],
        node: ir.Node,
        f: Frame,
    ) -> Value:
        found = member(base.type, name) if isinstance(base.type, StructType) else None
        if isinstance(found, FieldOfThis):
            return self.call(self.field_of(base, found.field, node), given, node, f)
        if not isinstance(found, Overloads):
            return self.foreign_method(base, name, explicit or (), given, node, f)
        assert found.owner.struct is not None
        this = self._as_base(
            base if isinstance(base, Ref) else self.temporary(base, node), found.owner.struct
        )
        result = self.call_overloads(found._replace(arguments=explicit), given, node, f, this)
        return result or self.opaque_call(f"`{name}`", [this, *given], node)

    def call_operator(self, symbol: str, given: list[Value], node: ir.Node, f: Frame) -> Value | None:
        """A user's overloaded operator; None if there is none."""
        name, first = f"operator{symbol}", given[0]
        own = member(first.type, name) if isinstance(first.type, StructType) else None
        if isinstance(own, Overloads):
            this = first if isinstance(first, Ref) else self.temporary(first, node)
            result = self.call_overloads(own, given[1:], node, f, this) or self.call_overloads(
                own, given, node, f
            )
            if result is not None:
                return result
        free = None if symbol in ("=", "[]", "->") else lookup(f.scope.world.scope(f.scope.namespace), name)
        return self.call_overloads(free, given, node, f) if isinstance(free, Overloads) else None

    def _call_lambda(self, closure: Closure, given: list[Value], node: ir.Node) -> Value:
        frame = Frame(closure.frame.scope, closure.frame.this)
        frame.locals.update(closure.frame.locals)
        bindings = {d.name: item for d, item in frame.locals.items() if isinstance(item, Type)}
        if bindings:
            frame.scope = frame.scope.child(bindings)
        instance = Instance(closure.function, frame.scope)
        return self._enter(instance, instance, given, node, frame, closure.visible)

    def invoke(
        self, instance: Instance, declared: Instance, given: list[Value], node: ir.Node, this: Ref | None
    ) -> Value:
        if instance.function.lower_body is None:
            instance = self.elsewhere(instance, given) or instance
        return self._enter(instance, declared, given, node, Frame(instance.scope, this), None)

    def _enter(
        self, instance: Instance, declared: Instance, given: list[Value], node: ir.Node, f: Frame, outer: Any
    ) -> Value:
        function = f.function = instance.function
        if function.lower_body and (result := self.stand_in_for(instance, given, node)):
            return result
        if (
            self.is_overridable(declared.function, f.this)
            or self._depth > _DEEPEST_CALL
            or not self.may_call(function)
            # Asking for the body parses it, so this comes last.
            or function.body is None
            or function.body.damaged
        ):
            receiver = [f.this] if f.this and "const" not in function.specifiers else []
            return self.opaque_call(f"`{function.name}`", [*given, *receiver], node, declared)
        self.ops += 3
        self.check_budget()
        calls = self.calls
        self._depth += 1
        try:
            self.bind_parameters(function, declared, given, node, f)
            self.calls = (*calls, node)
            return self.run_body(function, f, outer)
        finally:
            self.calls = calls
            self._depth -= 1

    def bind_parameters(
        self, function: ir.Function, declared: Instance, given: list[Value], node: ir.Node, f: Frame
    ) -> None:
        for index, parameter in enumerate(function.parameters):
            if parameter.pack:
                by_value = not isinstance(parameter.type, ir.ReferenceTo)
                items = [self.read(item, node) if by_value else item for item in given[index:]]
                f.locals[parameter] = Pack(
                    tuple(i if isinstance(i, Ref) else self.temporary(i) for i in items)
                )
                return
            if index < len(given):
                argument = given[index]
            else:
                default = declared.function.parameters[index].initial
                argument = (
                    self.run(standalone(default), Frame(declared.scope)) if default else Value(UNKNOWN, None)
                )
            f.locals[parameter] = self.bind(parameter, argument, node, f)

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        code = compile_function(function, outer)
        constructs = (
            function.result is None and outer is None and not function.name.startswith(("~", "operator"))
        )
        if constructs and f.this is not None and isinstance(f.this.type, StructType):
            self.construct_members(f.this, code.initialisers, function, f)
        if code.result is not None:
            result: Value | None = self.returned(self.run(code.result, f), function, f)
        else:
            target = f.returns = Target(self)
            self.run(code.body, f)
            self.resume(target)
            result = target.value
        if result is None:
            type_ = VOID if function.result is None else resolve_type(function.result, f.scope)
            return NOTHING if type_ is VOID else Value(type_, None)
        if isinstance(function.result, ir.ReferenceTo) and isinstance(result.type, PointerType):
            return ref_at(result, result.type.target)
        return result

    def returned(self, result: Value, node: ir.Node, f: Frame) -> Value:
        """What `return result` hands back. A reference travels as a pointer."""
        written = f.function.result if f.function else None
        if isinstance(written, ir.ReferenceTo):
            return (result if isinstance(result, Ref) else self.temporary(result, node)).address()
        if isinstance(result, Ref) and result.memory and needs_destruction(result.type):
            # The object moves to the caller.
            result.memory.moved = result.memory.moved or any(
                ref.memory is result.memory for ref in f.cleanups
            )
        type_ = UNKNOWN if written is None else decayed(resolve_type(written, f.scope))
        if (isinstance(type_, PointerType) and type_.target is UNKNOWN) or type_ is CALLABLE:
            type_ = UNKNOWN
        return self.coerce(result, type_, node, f)
