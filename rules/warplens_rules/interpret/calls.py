"""Calls: what one means, and running the function."""

from __future__ import annotations

from typing import Any

from warplens_rules.interpret import construction
from warplens_rules.interpret.compile.code import declared_as
from warplens_rules.interpret.compile.expressions import standalone
from warplens_rules.interpret.compile.statements import (
    compile_function,
    is_always_returned,
)
from warplens_rules.interpret.flow import Target
from warplens_rules.interpret.frames import Closure, Frame
from warplens_rules.interpret.interpreter import Interpreter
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
from warplens_rules.semantics.class_traits import (
    has_identity,
    needs_destruction,
)
from warplens_rules.semantics.entities import (
    CALLABLE,
    Foreign,
    Instance,
    Overloads,
    Pack,
    Qualified,
    Template,
)
from warplens_rules.semantics.lookup import member
from warplens_rules.semantics.overloads import Choice, choose, deduced_class, instance_for, is_one_function
from warplens_rules.semantics.ranking import Rank, argument_of
from warplens_rules.semantics.signatures import (
    default_argument,
    expanded_parameters,
    is_method,
    is_virtual,
    overrider,
    parameter_type,
    result_type,
)
from warplens_rules.semantics.translation import reads_otherwise, translate, translate_scope
from warplens_rules.values.value import (
    BY_REFERENCE,
    BY_RVALUE_REFERENCE,
    NOTHING,
    RVALUE,
    Ref,
    Value,
    ref_at,
    unknown_from,
)

_DEEPEST_CALL = 24


def _is_qualified(node: ir.Node) -> bool:
    """Whether a call names the class of its method, which makes it no virtual call."""
    callee = node.callee if isinstance(node, ir.Call) else None
    return bool(getattr(callee, "qualifier", None)) or len(getattr(callee, "parts", ())) > 1


def call(m: Interpreter, callee: Any, given: list[Value], node: ir.Node, f: Frame) -> Value:
    if isinstance(callee, Foreign):
        return m.foreign_call(callee, given, node, f)
    if isinstance(callee, Overloads):
        return m.call_named(callee, given, node, f, f.this if callee.owner.struct else None)
    if isinstance(callee, Template):
        callee = deduced_class(callee, [*map(argument_of, given)], f.scope)
    if isinstance(callee, Qualified):
        if callee.reference and given:
            return m.reference_to(given[0], callee, node, f).seen_as(callee.cv)
        callee = callee.type
    if isinstance(callee, Type):
        return m.make(callee, given, node, f)
    if not isinstance(callee, Value):
        callee = m.named(callee, node, f)
    if isinstance(callee.type, StructType):
        return m.call_method(callee, "operator()", None, given, node, f)
    target = m.read(callee, node)
    if isinstance(target.data, Closure):
        return _call_lambda(m, target.data, given, node, f)
    if isinstance(target.data, Overloads) and isinstance(callee, Ref) and not is_one_function(target.data):
        return m.opaque_call("a pointer to an overloaded function", given, node)
    if isinstance(target.data, (Overloads, Foreign)):
        return m.call(target.data, given, node, f)
    if target.type.rank != NO_RANK and given and all(item.type.rank != NO_RANK for item in given):
        return _call_guessed_functor(m, given, node)
    return m.foreign_method(target, "operator()", (), given, node, f)


def _call_guessed_functor(m: Interpreter, given: list[Value], node: ir.Node) -> Value:
    """A number is called only where it was guessed for a type. Given numbers, a functor just computes."""
    m.unmodelled(node, "no instantiation is in sight that says what this functor does")
    result = unknown_from(given[0].type, *(m.read(item, node) for item in given))
    result.garbage = None
    for memory in m.writable(given, None):
        if memory.space == m.private_space:
            m.forget(memory, 0)
    return result


def call_named(
    m: Interpreter, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
) -> Value:
    name = overloads.functions[0].name
    choice = m.chosen(overloads, given, this)
    is_built_in = overloads.owner.struct is None and f.scope.world.library.knows(m, name)
    if is_built_in and not (choice and _beats_built_in(m, choice, overloads, given, node)):
        return m.foreign_call(Foreign(name, overloads.arguments or ()), given, node, f)
    if choice is None:
        return m.opaque_call(f"`{name}`", given, node)
    return m.call_chosen(choice, given, node, f, this)


def _beats_built_in(
    m: Interpreter, choice: Choice, overloads: Overloads, given: list[Value], node: ir.Node
) -> bool:
    """Whether the user's overload of a function such as `min` or `atomicAdd` is the one that is meant."""
    function = choice.definition.function
    if function.lower_body is None or not m.may_call(function) or any(c is node for c in m.calls):
        return False
    has_object = any(item.type.__class__ is StructType for item in given)
    return choice.worst is Rank.EXACT or ((overloads.hide or has_object) and choice.worst <= Rank.USER)


def chosen(
    m: Interpreter, overloads: Overloads, given: list[Value], this: Ref | None = None
) -> Choice | None:
    key = (overloads, this and argument_of(this), *map(argument_of, given))
    cache = overloads.owner.cache
    found: Choice | None = cache.get(key)
    if found is None and key not in cache:
        found = cache[key] = choose(overloads, key[2:], key[1])  # type: ignore[arg-type]
    return found


def call_overloads(
    m: Interpreter, overloads: Overloads, given: list[Value], node: ir.Node, f: Frame, this: Ref | None = None
) -> Value | None:
    """None when no overload fits."""
    choice = m.chosen(overloads, given, this)
    return None if choice is None else m.call_chosen(choice, given, node, f, this)


def call_method(
    m: Interpreter,
    base: Value,
    name: str,
    explicit: tuple[Any, ...] | None,
    given: list[Value],
    node: ir.Node,
    f: Frame,
) -> Value:
    if name[0] == "~" and isinstance(base, Ref):
        m.destroy(m.whole_object(base) or base, node, f)
        return NOTHING
    found = member(base.type, name) if isinstance(base.type, StructType) else None
    if not isinstance(found, Overloads):
        if found is None:
            return m.foreign_method(base, name, explicit or (), given, node, f)
        this = base if isinstance(base, Ref) else m.temporary(base, node)
        return m.call(m.named(found, node, Frame(f.scope, this)), given, node, f)
    this = base if isinstance(base, Ref) else m.temporary(base, node).seen_as(RVALUE)
    found = found if explicit is None else found._replace(arguments=explicit)
    result = m.call_overloads(found, given, node, f, this)
    return result or m.opaque_call(f"`{name}`", [this, *given], node)


def whole_object(m: Interpreter, this: Ref) -> Ref | None:
    """The most derived object that `this` is part of, where that is certain."""
    memory = this.memory
    found = memory.dynamic_types.get(this.data) if memory and this.data.__class__ is int else None
    return found and moved_by(this, found[1] - this.data, found[0], this.cv)


def call_chosen(
    m: Interpreter, choice: Choice, given: list[Value], node: ir.Node, f: Frame, this: Ref | None
) -> Value:
    instance, declared, _ = choice
    struct, function = declared.scope.enclosing_struct() if this else None, declared.function
    if this is None or struct is None or not is_method(declared):
        return m.invoke(instance, declared, given, node, None)
    is_constructor = function.result is None and not function.name.startswith(("~", "operator"))
    if "default" in function.specifiers:
        return _call_defaulted(m, function, given, node, f, this, struct)
    if is_constructor and struct is not this.type:
        # An inherited constructor makes its base, and the rest gets its defaults.
        base = next(base for base, _ in getattr(this.type, "bases", ()) if derives(base, struct))
        construction.construct_members(m, this, {base: lambda: (given, node)}, node, f)
        return NOTHING
    this = m.as_base(this, struct)
    if struct.is_polymorphic and function.name[0] != "~" and is_virtual(declared) and not _is_qualified(node):
        whole = m.whole_object(this)
        found = overrider(declared, whole.type) if whole else None
        if whole is None or found is None:
            return m.opaque_call(f"`{function.name}`", [*given, this], node, declared)
        instance, this = found, m.as_base(whole, found.scope.enclosing_struct() or struct)
    cv = CONST * ("const" in function.specifiers) | VOLATILE * ("volatile" in function.specifiers)
    return m.invoke(instance, declared, given, node, this if this.cv == cv else this.seen_as(cv))


def _call_defaulted(
    m: Interpreter,
    function: ir.Function,
    given: list[Value],
    node: ir.Node,
    f: Frame,
    this: Ref,
    struct: StructType,
) -> Value:
    if function.name not in ("operator=", struct.declaration and struct.declaration.name):
        return m.opaque_call(f"`{function.name}`", given, node)
    if not given:
        construction.default_construct(m, this, node, f, zero=False)
        return NOTHING
    wanted = parameter_type(function.parameters[0], struct.scope)
    source = m.reference_to(given[0], wanted._replace(reference="&&"), node, f)
    source = source.seen_as(RVALUE if wanted.reference == "&&" else CONST)
    copy = construction.assign_parts if function.name == "operator=" else construction.copy_parts
    copy(m, this, source, node, f)
    return this


def _call_lambda(m: Interpreter, closure: Closure, given: list[Value], node: ir.Node, f: Frame) -> Value:
    function, made_in = closure.function, closure.frame
    if f.scope.world.device and not made_in.scope.world.device:
        if reads_otherwise(function, f.scope.world):
            return m.opaque_call("a lambda whose text depends on `__CUDA_ARCH__`", given, node)
        made_in = _on_device(made_in, f)
    types = {d.name: item for d, item in made_in.locals.items() if isinstance(item, (Type, Qualified))}
    key = (function, *types.values(), *map(argument_of, given))
    if (instance := made_in.scope.cache.get(key)) is None:
        scope = made_in.scope.child(types) if types else made_in.scope
        instance = made_in.scope.cache[key] = instance_for(function, [*map(argument_of, given)], scope)
    frame = Frame(instance.scope, made_in.this)
    frame.locals.update(made_in.locals)
    return _enter(m, instance, instance, given, node, frame, closure.visible)


def _on_device(made_in: Frame, f: Frame) -> Frame:
    """A lambda that the host has made calls the device's functions, for which `__CUDA_ARCH__` is defined."""

    def moved(item: Any) -> Any:
        return (
            ref_at(item, translate(item.type, f.scope), item.cv)
            if isinstance(item, Ref)
            else translate(item, f.scope)
        )

    frame = Frame(translate_scope(made_in.scope, f.scope.world), moved(made_in.this))
    frame.locals = {declaration: moved(item) for declaration, item in made_in.locals.items()}
    return frame


def invoke(
    m: Interpreter,
    instance: Instance,
    declared: Instance,
    given: list[Value],
    node: ir.Node,
    this: Ref | None,
) -> Value:
    if instance.function.lower_body is None:
        instance = m.elsewhere(instance, given) or instance
        if this is not None and (struct := instance.scope.enclosing_struct()) and struct is not this.type:
            # Each unit has its own types.
            this = ref_at(this, struct, this.cv) if struct.name == this.type.name else this
    return _enter(m, instance, declared, given, node, Frame(instance.scope, this), None)


def _enter(
    m: Interpreter,
    instance: Instance,
    declared: Instance,
    given: list[Value],
    node: ir.Node,
    f: Frame,
    outer: Any,
) -> Value:
    function = f.function = instance.function
    if m.quiet and (function.result is None or (type_ := result_type(instance)).type is not UNKNOWN):
        return NOTHING if function.result is None else _unknown_result(type_)
    if function.lower_body and (result := m.stand_in_for(instance, given, node)):
        return result
    if (
        m.depth > _DEEPEST_CALL
        or not m.may_call(function)
        # Asking for the body parses it, so this comes last.
        or function.body is None
        or function.body.damaged
    ):
        # The object must not be taken for a parameter that has a default.
        omitted = [NOTHING] * (len(function.parameters) - len(given))
        receiver = [*omitted, f.this] if f.this and "const" not in function.specifiers else []
        return m.opaque_call(f"`{function.name}`", [*given, *receiver], node, declared)
    m.ops += 3
    m.check_budget()
    calls, behind = m.calls, m.library_call
    m.depth += 1
    try:
        m.bind_parameters(function, declared, given, node, f)
        is_model = function.at.chunk in f.scope.world.modelled
        m.library_call = m.site(node) if is_model else None
        m.calls, f.older_temporaries = calls if behind else (*calls, node), len(m.temporaries)
        # A mode is told only of the user's functions.
        result = run_body(m, function, f, outer) if is_model else m.run_body(function, f, outer)
    finally:
        m.calls = calls
        m.depth -= 1
    # A run that stops inside a model still knows the call to blame.
    m.library_call = behind
    return m.materialised(result, node) if result.type.__class__ is StructType else result


def bind_parameters(
    m: Interpreter, function: ir.Function, declared: Instance, given: list[Value], node: ir.Node, f: Frame
) -> None:
    for index, parameter in enumerate(function.parameters):
        if parameter.pack:
            types = [parameter_type(*each) for each in expanded_parameters(function, f.scope)][index:]
            types += [parameter_type(parameter, f.scope)._replace(type=UNKNOWN)] * len(given)
            bound = (m.bind(parameter, *pair, node, f) for pair in zip(types, given[index:], strict=False))
            f.locals[parameter] = Pack(tuple(bound))
            return
        argument = given[index] if index < len(given) else _default_argument(m, declared, index)
        wanted = f.scope.cache.get(parameter.type)
        if wanted is None or wanted.type.is_aggregate:
            wanted = parameter_type(parameter, f.scope)
        f.locals[parameter] = m.bind(parameter, wanted, argument, node, f)


def _default_argument(m: Interpreter, declared: Instance, index: int) -> Value:
    function, scope, _ = declared
    struct = scope.enclosing_struct()
    others = (
        struct.scope.members.get(function.name, ()) if struct else scope.world.declarations(function.name)
    )
    default = default_argument(function, others, index)
    return standalone(default)(m, Frame(scope)) if default else Value(UNKNOWN, None)


def run_body(m: Interpreter, function: ir.Function, f: Frame, outer: Any = None) -> Value:
    code = compile_function(function, outer)
    constructs = function.result is None and outer is None and not function.name.startswith(("~", "operator"))
    if constructs and f.this is not None and isinstance(f.this.type, StructType):
        construction.construct_members(m, f.this, code.initialisers(m, f), function, f)
    if code.result is not None:
        result: Value | None = m.returned(code.result(m, f), function, f)
    else:
        target = f.returns = Target(m)
        code.body(m, f)
        m.resume(target)
        result = target.value
    if result is None:
        type_ = VOID if function.result is None else result_type(Instance(function, f.scope)).type
        return NOTHING if type_ is VOID else Value(type_, None)
    if f.gives_reference is not None and isinstance(result.type, PointerType):
        return ref_at(result, result.type.target, f.gives_reference)
    return result


def returned(m: Interpreter, result: Value, node: ir.Node, f: Frame) -> Value:
    """What `return result` hands back. A reference travels as a pointer."""
    function = f.function
    wanted = f.scope.cache.get(function.result) if function else Qualified(UNKNOWN)
    if wanted is None or (function and wanted.type is UNKNOWN):
        assert function is not None
        wanted = result_type(Instance(function, f.scope))
    if wanted.type is UNKNOWN and function and function.result and "(" in function.result.text:
        wanted = declared_as(result, isinstance(getattr(node, "value", None), (ir.Name, ir.Member)))
    if wanted.reference:
        ref = m.reference_to(result, Qualified(wanted.type, wanted.cv, "&&"), node, f)
        is_rvalue = wanted.reference == "&&" and (wanted.type is not UNKNOWN or result.cv & RVALUE)
        f.gives_reference = ref.cv & CV | (RVALUE if is_rvalue else 0)
        value = ref.address()
    elif wanted.type.rank != NO_RANK:
        value = m.coerce(result, wanted.type, node, f)
    else:
        value = m.taken(_returned_object(m, result, wanted.type, node, f))
    if m.temporaries:
        m.end_expression(f)
    return value


def _returned_object(m: Interpreter, result: Value, type_: Type, node: ir.Node, f: Frame) -> Value:
    is_object = result.type.rank == NO_RANK and result.type.__class__ is not PointerType
    if is_object and isinstance(result, Ref) and (variable := _own_variable(result, node, f)):
        assert f.function is not None
        is_same = type_ in (result.type, UNKNOWN) and has_identity(result.type)
        if is_same and (result.type.size is None or is_always_returned(variable, f.function)):
            # It was made in the caller's place all along.
            value = m.load(result, node)
            value.origin = result
            return value
        if isinstance(result.type, StructType):
            result = result.seen_as(result.cv | RVALUE)
        elif needs_destruction(result.type):
            m.taken(result.seen_as(RVALUE))
    type_ = decayed(type_)
    if (isinstance(type_, PointerType) and type_.target is UNKNOWN) or type_ is CALLABLE:
        type_ = UNKNOWN
    return m.coerce(result, type_, node, f)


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
