"""Calls: functions, methods, operators, lambdas and constructors."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from warplens_rules.interpret import construction
from warplens_rules.interpret.compile.code import declared_as
from warplens_rules.interpret.compile.expressions import standalone
from warplens_rules.interpret.compile.statements import compile_function, is_always_returned
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.objects import Objects
from warplens_rules.interpret.proxies import moved_by
from warplens_rules.model import ir
from warplens_rules.model.types import (
    CONST,
    CV,
    NO_RANK,
    UNKNOWN,
    VOID,
    VOLATILE,
    PointerType,
    StructType,
    Type,
    decayed,
    derives,
)
from warplens_rules.semantics.class_traits import has_identity, needs_destruction
from warplens_rules.semantics.entities import (
    CALLABLE,
    Closure,
    Foreign,
    Frame,
    Instance,
    Overloads,
    Pack,
    Qualified,
    Template,
)
from warplens_rules.semantics.lookup import lookup, member, with_associated
from warplens_rules.semantics.overloads import (
    Choice,
    choose,
    choose_operator,
    deduced_class,
    default_argument,
    expanded_parameters,
    instance_for,
    is_method,
    is_one_function,
    is_virtual,
    overrider,
    parameter_type,
    result_type,
)
from warplens_rules.semantics.ranking import Rank, argument_of
from warplens_rules.values.value import (
    BY_REFERENCE,
    BY_RVALUE_REFERENCE,
    NOTHING,
    RVALUE,
    Ref,
    Value,
    ref_at,
)

_DEEPEST_CALL = 24
_MEMBERS_ONLY = ("=", "[]", "->", "()")


def _is_qualified(node: ir.Node) -> bool:
    """Whether a call names the class of its method, which makes it no virtual call."""
    callee = node.callee if isinstance(node, ir.Call) else None
    return bool(getattr(callee, "qualifier", None)) or len(getattr(callee, "parts", ())) > 1


class Calls(Objects):
    # Counts the calls that convert an argument too, which `calls` does not hold.
    _depth = 0
    # Inside `sizeof` and the like, where nothing is really accessed or called.
    quiet = False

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

    def stand_in_for(self, instance: Instance, given: list[Value], node: ir.Node) -> Value | None:
        """The result of a call that would take long to follow and tell nothing; None for any other."""
        return None

    def may_call(self, function: ir.Function) -> bool:
        return True

    # What a call means

    def call(self, callee: Any, given: list[Value], node: ir.Node, f: Frame) -> Value:
        if isinstance(callee, Foreign):
            return self.foreign_call(callee, given, node, f)
        if isinstance(callee, Overloads):
            return self._call_named(callee, given, node, f, f.this if callee.owner.struct else None)
        if isinstance(callee, Template):
            callee = deduced_class(callee, [*map(argument_of, given)], f.scope)
        if isinstance(callee, Qualified):
            if callee.reference and given:
                return self.reference_to(given[0], callee, node, f).seen_as(callee.cv)
            callee = callee.type
        if isinstance(callee, Type):
            return self.make(callee, given, node, f)
        if not isinstance(callee, Value):
            callee = self.named(callee, node, f)
        if isinstance(callee.type, StructType):
            return self.call_method(callee, "operator()", None, given, node, f)
        target = self.read(callee, node)
        if isinstance(target.data, Closure):
            return self._call_lambda(target.data, given, node)
        if (
            isinstance(target.data, Overloads)
            and isinstance(callee, Ref)
            and not is_one_function(target.data)
        ):
            return self.opaque_call("a pointer to an overloaded function", given, node)
        if isinstance(target.data, (Overloads, Foreign)):
            return self.call(target.data, given, node, f)
        return self.foreign_method(target, "operator()", (), given, node, f)

    def _call_named(
        self, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value:
        name = overloads.functions[0].name
        choice = self.chosen(overloads, given, this)
        is_built_in = overloads.owner.struct is None and self.knows(name)
        if is_built_in and not (choice and self._beats_built_in(choice, overloads, given, node)):
            return self.foreign_call(Foreign(name, overloads.arguments or ()), given, node, f)
        if choice is None:
            return self.opaque_call(f"`{name}`", given, node)
        return self.call_chosen(choice, given, node, f, this)

    def _beats_built_in(
        self, choice: Choice, overloads: Overloads, given: list[Value], node: ir.Node
    ) -> bool:
        """Whether the user's overload of a function such as `min` or `atomicAdd` is the one that is meant."""
        function = choice.definition.function
        if function.lower_body is None or not self.may_call(function) or any(c is node for c in self.calls):
            return False
        has_object = any(item.type.__class__ is StructType for item in given)
        return choice.worst is Rank.EXACT or ((overloads.hide or has_object) and choice.worst <= Rank.USER)

    def chosen(self, overloads: Overloads, given: list[Value], this: Ref | None = None) -> Choice | None:
        key = (overloads, this and argument_of(this), *map(argument_of, given))
        cache = overloads.owner.cache
        found: Choice | None = cache.get(key)
        if found is None and key not in cache:
            found = cache[key] = choose(overloads, key[2:], key[1])  # type: ignore[arg-type]
        return found

    def call_method(
        self,
        base: Value,
        name: str,
        explicit: tuple[Any, ...] | None,
        given: list[Value],
        node: ir.Node,
        f: Frame,
    ) -> Value:
        if name[0] == "~" and isinstance(base, Ref):
            self.destroy(self.whole_object(base) or base, node, f)
            return NOTHING
        found = member(base.type, name) if isinstance(base.type, StructType) else None
        if not isinstance(found, Overloads):
            if found is None:
                return self.foreign_method(base, name, explicit or (), given, node, f)
            this = base if isinstance(base, Ref) else self.temporary(base, node)
            return self.call(self.named(found, node, Frame(f.scope, this)), given, node, f)
        this = base if isinstance(base, Ref) else self.temporary(base, node).seen_as(RVALUE)
        found = found if explicit is None else found._replace(arguments=explicit)
        result = self.call_overloads(found, given, node, f, this)
        return result or self.opaque_call(f"`{name}`", [this, *given], node)

    def operators(
        self, symbol: str, given: list[Value], node: ir.Node, f: Frame
    ) -> tuple[Overloads | None, Overloads | None]:
        """The first operand's own overloads of an operator, and the free ones."""
        name, types = f"operator{symbol}", [item.type for item in given]
        key = (name, node.at.chunk, *types)
        found: tuple[Overloads | None, Overloads | None] | None = f.scope.cache.get(key)
        if found is None:
            own = member(types[0], name) if isinstance(types[0], StructType) else None
            free = None
            if symbol not in _MEMBERS_ONLY:
                free = lookup(f.scope.outside_classes(), name, node.at.chunk)
                free = with_associated(
                    free if isinstance(free, Overloads) else None, name, types, f.scope, node.at.chunk
                )
            found = f.scope.cache[key] = (own if isinstance(own, Overloads) else None, free)
        return found

    def call_operator(self, symbol: str, given: list[Value], node: ir.Node, f: Frame) -> Value | None:
        """A user's overloaded operator; None if there is none."""
        own, free = self.operators(symbol, given, node, f)
        if own is None and free is None:
            return None
        key = (own, free, *map(argument_of, given))
        if (choice := f.scope.cache.get(key)) is None:
            choice = f.scope.cache[key] = choose_operator(own, free, key[2:])  # type: ignore[arg-type]
        if not isinstance(choice, Choice):
            return self.opaque_call(f"`operator{symbol}`", given, node) if choice else None
        if not is_method(choice.declared):
            return self.call_chosen(choice, given, node, f, None)
        this = given[0] if isinstance(given[0], Ref) else self.temporary(given[0], node)
        return self.call_chosen(choice, given[1:], node, f, this)

    def whole_object(self, this: Ref) -> Ref | None:
        """The most derived object that `this` is part of, where that is certain."""
        memory = this.memory
        found = memory.dynamic_types.get(this.data) if memory and this.data.__class__ is int else None
        return found and moved_by(this, found[1] - this.data, found[0], this.cv)

    def call_chosen(
        self, choice: Choice, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
    ) -> Value:
        instance, declared, _ = choice
        struct, function = declared.scope.enclosing_struct(), declared.function
        if this is None or struct is None or not is_method(declared):
            return self.invoke(instance, declared, given, node, None)
        is_constructor = function.result is None and not function.name.startswith(("~", "operator"))
        if "default" in function.specifiers:
            return self._call_defaulted(function, given, node, f, this, struct)
        if is_constructor and struct is not this.type:
            # An inherited constructor makes its base, and the rest gets its defaults.
            base = next(base for base, _ in getattr(this.type, "bases", ()) if derives(base, struct))
            construction.construct_members(self, this, {base: lambda: (given, node)}, node, f)
            return NOTHING
        this = self.as_base(this, struct)
        if (
            struct.is_polymorphic
            and function.name[0] != "~"
            and is_virtual(declared)
            and not _is_qualified(node)
        ):
            whole = self.whole_object(this)
            found = overrider(declared, whole.type) if whole else None
            if whole is None or found is None:
                return self.opaque_call(f"`{function.name}`", [*given, this], node, declared)
            instance, this = found, self.as_base(whole, found.scope.enclosing_struct() or struct)
        cv = CONST * ("const" in function.specifiers) | VOLATILE * ("volatile" in function.specifiers)
        return self.invoke(instance, declared, given, node, this if this.cv == cv else this.seen_as(cv))

    def _call_defaulted(
        self,
        function: ir.Function,
        given: list[Value],
        node: ir.Node,
        f: Frame,
        this: Ref,
        struct: StructType,
    ) -> Value:
        if function.name not in ("operator=", struct.declaration and struct.declaration.name):
            return self.opaque_call(f"`{function.name}`", given, node)
        if not given:
            construction.default_construct(self, this, node, f, zero=not isinstance(node, ir.Variable))
            return NOTHING
        wanted = parameter_type(function.parameters[0], struct.scope)
        source = self.reference_to(given[0], wanted._replace(reference="&&"), node, f)
        source = source.seen_as(RVALUE if wanted.reference == "&&" else CONST)
        copy = construction.assign_parts if function.name == "operator=" else construction.copy_parts
        copy(self, this, source, node, f)
        return this

    # Running a function

    def _call_lambda(self, closure: Closure, given: list[Value], node: ir.Node) -> Value:
        function, made_in = closure.function, closure.frame
        types = {d.name: item for d, item in made_in.locals.items() if isinstance(item, (Type, Qualified))}
        key = (function, *types.values(), *map(argument_of, given))
        if (instance := made_in.scope.cache.get(key)) is None:
            scope = made_in.scope.child(types) if types else made_in.scope
            instance = made_in.scope.cache[key] = instance_for(function, [*map(argument_of, given)], scope)
        frame = Frame(instance.scope, made_in.this)
        frame.locals.update(made_in.locals)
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
        if self.quiet and (function.result is None or (type_ := result_type(instance)).type is not UNKNOWN):
            return NOTHING if function.result is None else _unknown_result(type_)
        if function.lower_body and (result := self.stand_in_for(instance, given, node)):
            return result
        if (
            self._depth > _DEEPEST_CALL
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
            self.calls, f.older_temporaries = (*calls, node), len(self.temporaries)
            result = self.run_body(function, f, outer)
        finally:
            self.calls = calls
            self._depth -= 1
        return self.materialised(result, node) if result.type.__class__ is StructType else result

    def bind_parameters(
        self, function: ir.Function, declared: Instance, given: list[Value], node: ir.Node, f: Frame
    ) -> None:
        for index, parameter in enumerate(function.parameters):
            if parameter.pack:
                types = [parameter_type(*each) for each in expanded_parameters(function, f.scope)][index:]
                types += [parameter_type(parameter, f.scope)._replace(type=UNKNOWN)] * len(given)
                bound = (
                    self.bind(parameter, *pair, node, f) for pair in zip(types, given[index:], strict=False)
                )
                f.locals[parameter] = Pack(tuple(bound))
                return
            argument = given[index] if index < len(given) else self._default_argument(declared, index)
            f.locals[parameter] = self.bind(parameter, parameter_type(parameter, f.scope), argument, node, f)

    def _default_argument(self, declared: Instance, index: int) -> Value:
        function, scope, _ = declared
        struct = scope.enclosing_struct()
        others = (
            struct.scope.members.get(function.name, ()) if struct else scope.world.declarations(function.name)
        )
        default = default_argument(function, others, index)
        return self.run(standalone(default), Frame(scope)) if default else Value(UNKNOWN, None)

    def run_body(self, function: ir.Function, f: Frame, outer: Any = None) -> Value:
        code = compile_function(function, outer)
        constructs = (
            function.result is None and outer is None and not function.name.startswith(("~", "operator"))
        )
        if constructs and f.this is not None and isinstance(f.this.type, StructType):
            construction.construct_members(self, f.this, self.run(code.initialisers, f), function, f)
        if code.result is not None:
            result: Value | None = self.returned(self.run(code.result, f), function, f)
        else:
            target = f.returns = Target(self)
            self.run(code.body, f)
            self.resume(target)
            result = target.value
        if result is None:
            type_ = VOID if function.result is None else result_type(Instance(function, f.scope)).type
            return NOTHING if type_ is VOID else Value(type_, None)
        if f.gives_reference is not None and isinstance(result.type, PointerType):
            return ref_at(result, result.type.target, f.gives_reference)
        return result

    def returned(self, result: Value, node: ir.Node, f: Frame) -> Value:
        """What `return result` hands back. A reference travels as a pointer."""
        function = f.function
        wanted = result_type(Instance(function, f.scope)) if function else Qualified(UNKNOWN)
        if wanted.type is UNKNOWN and function and function.result and "(" in function.result.text:
            wanted = declared_as(result, isinstance(getattr(node, "value", None), (ir.Name, ir.Member)))
        if wanted.reference:
            ref = self.reference_to(result, wanted._replace(cv=wanted.cv, reference="&&"), node, f)
            is_rvalue = wanted.reference == "&&" and (wanted.type is not UNKNOWN or result.cv & RVALUE)
            f.gives_reference = ref.cv & CV | (RVALUE if is_rvalue else 0)
            value = ref.address()
        else:
            value = self.taken(self._returned_object(result, wanted.type, node, f))
        if self.temporaries:
            self.end_expression(f)
        return value

    def _returned_object(self, result: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
        is_object = result.type.rank == NO_RANK and result.type.__class__ is not PointerType
        if is_object and isinstance(result, Ref) and (variable := _own_variable(result, node, f)):
            assert f.function is not None
            is_same = type_ in (result.type, UNKNOWN) and has_identity(result.type)
            if is_same and (result.type.size is None or is_always_returned(variable, f.function)):
                # It was made in the caller's place all along.
                value = self.load(result, node)
                value.origin = result
                return value
            if isinstance(result.type, StructType):
                result = result.seen_as(result.cv | RVALUE)
            elif needs_destruction(result.type):
                self.taken(result.seen_as(RVALUE))
        type_ = decayed(type_)
        if (isinstance(type_, PointerType) and type_.target is UNKNOWN) or type_ is CALLABLE:
            type_ = UNKNOWN
        return self.coerce(result, type_, node, f)


def _own_variable(result: Ref, node: ir.Node, f: Frame) -> ir.Declaration | None:
    """The function's own variable or parameter that a `return` names, and so moves from."""
    written = node.body.block.statements[0] if isinstance(node, ir.Function) and node.body else node
    if not isinstance(getattr(written, "value", None), ir.Name) or result.cv & (
        BY_REFERENCE | BY_RVALUE_REFERENCE
    ):
        return None
    own = (
        d for d, local in f.locals.items() if local is result and result.memory and result.memory.node is d
    )
    return next((d for d in own if not d.specifiers & {"static", "__shared__"}), None)


def _unknown_result(type_: Qualified) -> Value:
    if not type_.reference:
        return Value(type_.type, None)
    return Ref(type_.type, None).seen_as(type_.cv | RVALUE * (type_.reference == "&&"))
