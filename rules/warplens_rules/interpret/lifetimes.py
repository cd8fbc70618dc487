"""Where objects live: variables, parameters and temporaries, from their making to their destruction."""

from __future__ import annotations

from warplens_rules.interpret import construction
from warplens_rules.interpret.compile.code import Code, kept_on
from warplens_rules.interpret.compile.expressions import Arguments, arguments, standalone
from warplens_rules.interpret.compile.lambdas import copy_of_lambda
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.interpret.proxies import moved_by
from warplens_rules.model import ir
from warplens_rules.model.types import (
    NO_RANK,
    UNKNOWN,
    VOID,
    ArrayType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    extent,
)
from warplens_rules.semantics.class_traits import (
    destructor,
    has_identity,
    needs_destruction,
)
from warplens_rules.semantics.entities import CALLABLE, Qualified
from warplens_rules.semantics.layout import is_empty
from warplens_rules.semantics.resolve import resolve_qualified
from warplens_rules.semantics.world import Scope
from warplens_rules.values.conversions import from_bits
from warplens_rules.values.value import (
    RVALUE,
    ZERO,
    Ref,
    Value,
)


def prvalue(m: Interpreter, ref: Ref, node: ir.Node) -> Value:
    """The value of an object just made. It ends with the expression unless something takes it."""
    value = m.load(ref, node)
    if ref.type.__class__ is StructType and has_identity(ref.type):
        value.origin = ref
        if needs_destruction(ref.type):
            m.temporaries.append(ref)
    return value


def taken(m: Interpreter, value: Value) -> Value:
    """An rvalue that something has taken over is not destroyed where it was."""
    home = value if isinstance(value, Ref) and value.cv & RVALUE else value.origin
    if isinstance(home, Ref) and home.memory is not None:
        home.memory.moved = True
    return value


def materialised(m: Interpreter, value: Value, node: ir.Node) -> Value:
    """Gives a place of its own to a value that a function or one side of a `?:` has handed over."""
    if value.type.__class__ is not StructType or value.__class__ is Ref or not has_identity(value.type):
        return value
    ref = m.allocate("a temporary", value.type, node)
    m.place(ref, value, node)
    return m.prvalue(ref, node)


def place(m: Interpreter, ref: Ref, value: Value, node: ir.Node) -> None:
    """Makes `ref` the very object that `value` was made as, with its pointers into itself."""
    home = value.origin
    if isinstance(home, Ref) and value.data.__class__ is dict:
        inner = {
            at: moved_by(ref, item.data, VOID).retyped(item.type)
            for at, item in value.data.items()
            if item.memory is home.memory and item.data.__class__ is int
        }
        value = m.taken(value).retyped(value.type)
        value.data = value.data | inner
    if not is_empty(value.type):
        m.store(ref, value, node)
    if value.type.is_aggregate:
        construction.mark_dynamic_types(m, ref)


def make(m: Interpreter, type_: Type, given: list[Value], node: ir.Node, f: Frame) -> Value:
    """`T(given)`."""
    if len(given) == 1 and not isinstance(type_, (StructType, OpaqueType)):
        explicit = m.converted(given[0], type_, node, f, explicit=True)
        return explicit or m.coerce(given[0], type_, node, f)
    ref = m.allocate("a temporary", type_, node)
    m.construct(ref, given, node, f)
    return m.prvalue(ref, node)


def zero(m: Interpreter, ref: Ref, node: ir.Node) -> None:
    zeros = Value(ref.type, {})
    zeros.fill = ZERO
    if not is_empty(ref.type):
        m.store(ref, zeros if ref.type.is_aggregate else from_bits(0, ref.type), node)


def declare_object(
    m: Interpreter, node: ir.Variable, type_: Type, initial: Code | None, given: Arguments | None, f: Frame
) -> Ref:
    ref: Ref = m.allocate(node.name, type_, node)
    f.locals[node] = ref
    first = initial(m, f) if initial else None
    # A length that is written but not known is not that of the list.
    if first is not None and isinstance(node.type, ir.ArrayOf) and node.type.length is None:
        ref = f.locals[node] = m.allocate(node.name, construction.sized_for(type_, first), node)
    if first is not None:
        m.initialise(ref, first, node, f)
    else:
        m.construct(ref, given(m, f) if given else None, node, f)
    if needs_destruction(type_) and (not isinstance(first, Ref) or not isinstance(type_, OpaqueType)):
        f.cleanups.append(ref)
    return ref


def initialised_static(m: Interpreter, variable: ir.Variable, scope: Scope) -> Ref:
    f, declared = Frame(scope), resolve_qualified(variable.type, scope)
    type_ = declared.type
    initial = standalone(variable.initial) if variable.initial else None
    if type_ is UNKNOWN and initial is not None:
        return m.holding(variable, m.copy_of(initial(m, f), variable, f), variable)
    if declared.reference and initial is not None:
        return m.reference_to(initial(m, f), declared, variable, f)
    given = None if variable.arguments is None else arguments(variable.arguments, {})
    return m.declare_object(variable, type_, initial, given, f)


def holding(m: Interpreter, declaration: ir.Declaration, value: Value, node: ir.Node) -> Ref:
    """A new variable that takes over a value."""
    ref = m.allocate(declaration.name, value.type, declaration)
    assert ref.memory is not None
    if value.origin.__class__ is Ref:
        m.place(ref, value, node)
    else:
        ref.memory.put(0, value, value.type.size or extent(value.type))
    return ref


def captured(
    m: Interpreter, source: Value, declaration: ir.Node, node: ir.Node, f: Frame, mutable: bool
) -> Ref:
    """A lambda's own copy of a value."""
    is_array = isinstance(source.type, ArrayType) and isinstance(source, Ref)
    value = m.coerce(source, source.type, node, f) if is_array else m.copy_of(source, node, f)
    ref = m.allocate(getattr(declaration, "name", "this"), value.type, declaration)
    assert ref.memory is not None
    ref.memory.put(0, m.taken(value), extent(value.type))
    if m.private_space == "host" and not mutable:
        # It travels with the lambda to the device, unlike a constant that the host declares.
        ref.memory.space, ref.memory.node = "literal", node
    return ref


def bind(
    m: Interpreter, parameter: ir.Variable, wanted: Qualified, given: Value, node: ir.Node, f: Frame
) -> Ref:
    """The object that a parameter names during a call."""
    if wanted.reference:
        return m.reference_to(given, wanted, node, f)
    type_ = wanted.type
    is_alike = given.type is type_ and (
        given.__class__ is not Ref or type_.rank != NO_RANK or type_.__class__ is PointerType
    )
    value = m.read(given, node) if is_alike else given
    if not is_alike or value.type is not type_:
        value = m.coerce(value, type_, node, f)
    if value.type is CALLABLE:
        travelled = given.__class__ is not Ref and m.private_space != "host" and not m.calls
        value = m.narrowed(copy_of_lambda(m, value, node, f) if travelled else value, wanted)
    if value.origin.__class__ is Ref:
        # The caller destroys it, at the end of its expression.
        home = m.temporary(value, node)
        assert home.memory is not None
        home.memory.name, home.memory.node = (
            parameter.name,
            node if isinstance(node, ir.KernelCall) else parameter,
        )
        return home.seen_as(wanted.cv)
    ref = m.holding(parameter, value, node)
    ref.cv = wanted.cv
    return ref


def destroy(m: Interpreter, ref: Ref, node: ir.Node, f: Frame) -> None:
    type_ = ref.type
    if isinstance(type_, StructType) and type_.is_polymorphic:
        construction.mark_as(m, ref)
    if found := destructor(type_):
        m.call_overloads(found, [], node, f, ref.seen_as(0))
    for part in reversed(construction.held_parts(m, ref, needs_destruction, node)):
        m.destroy(part, node, f)


def end_life(m: Interpreter, ref: Ref, f: Frame) -> None:
    """For the lanes that made it, also those that are on their way to a `return` or a `break`."""
    memory = ref.memory
    if memory is not None and memory.node is not None and not memory.moved:
        mask, m.mask = m.mask, memory.mask
        made = memory.node
        is_named = isinstance(made, (ir.Variable, ir.KernelCall))
        m.destroy(ref, made if is_named else kept_on(made, "_temporary", lambda: ir.Temporary(made.at)), f)
        m.mask = mask


def end_expression(m: Interpreter, f: Frame) -> None:
    while len(m.temporaries) > f.older_temporaries:
        m.end_life(m.temporaries.pop(), f)


def destroy_locals(m: Interpreter, f: Frame, keep: int) -> None:
    """Runs the destructors at the end of a block."""
    while len(f.cleanups) > keep:
        m.end_life(f.cleanups.pop(), f)


def outlast_expression(m: Interpreter, ref: Ref, f: Frame) -> None:
    """A temporary that a reference is bound to lasts as long as the reference."""
    for temporary in m.temporaries[f.older_temporaries :]:
        if temporary.memory is ref.memory:
            m.temporaries.remove(temporary)
            f.cleanups.append(temporary)
