"""Compiles the declarations inside a function."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from warplens_rules.interpret.compile.code import (
    Code,
    Effect,
    Locals,
    compile_scope,
    compile_type,
    cost,
    declared_as,
    is_const,
    is_plainly_scalar,
    mentioned,
)
from warplens_rules.interpret.compile.expressions import arguments, is_list, operand, place, value
from warplens_rules.interpret.compile.leaves import entity
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import (
    CONST,
    CV,
    UNKNOWN,
    ArrayType,
    FloatType,
    IntType,
    OpaqueType,
    PointerType,
    StructType,
    pointer_to,
)
from warplens_rules.semantics.class_traits import needs_destruction
from warplens_rules.semantics.entities import BRACES, CALLABLE, Overloads, Qualified, Template
from warplens_rules.semantics.layout import parts
from warplens_rules.semantics.lookup import find_namespace
from warplens_rules.semantics.overloads import deduced_class
from warplens_rules.semantics.ranking import argument_of
from warplens_rules.semantics.resolve import settle
from warplens_rules.semantics.world import DIRECTIVES
from warplens_rules.values.value import BY_REFERENCE, BY_RVALUE_REFERENCE, RVALUE, Ref, Value

Binder = Callable[[Interpreter, Frame, Value], None]
_SCALARS = (IntType, FloatType, PointerType)


def compile_declarations(node: ir.Declare, names: Locals) -> Effect:
    """They are added to `names`."""
    steps = []
    for index, item in enumerate(node.declarations):
        if isinstance(item, ir.Variable):
            steps.append(_variable(item, names))
            if (
                not item.name
                and not item.bindings
                and isinstance(union := node.declarations[index - 1], ir.Struct)
            ):
                steps.append(_anonymous_members(item, union, names))
        elif isinstance(item, ir.UsingNamespace):
            steps.append(_directive(item, names))
        elif not isinstance(item, ir.Function):
            steps.append(_local_type(item, names))
    if len(steps) == 1:
        return steps[0]

    def run(m: Interpreter, f: Frame) -> None:
        for step in steps:
            step(m, f)

    return run


def _directive(node: ir.UsingNamespace, names: Locals) -> Effect:
    scope_of, earlier = compile_scope(mentioned([node], names)), names.get(DIRECTIVES)
    written = [part.identifier for part in node.namespace.parts]
    names[DIRECTIVES] = node

    def run(m: Interpreter, f: Frame) -> None:
        scope = scope_of(m, f)
        if node not in scope.cache:
            path = find_namespace(written, scope, node.at.chunk)
            scope.cache[node] = (path,) if path in scope.world.namespaces else ()
        # With none, names resolve in the function's own scope, as they do without the directive.
        f.locals[node] = (*((earlier and f.locals.get(earlier)) or ()), *scope.cache[node]) or None

    return run


def _local_type(node: ir.Declaration, names: Locals) -> Effect:
    scope_of, earlier = compile_scope(mentioned([node], names)), names.get(node.name)
    declared = [node, *(node.enumerators if isinstance(node, ir.Enum) and not node.scoped else ())]
    names.update({item.name: item for item in declared})

    def run(m: Interpreter, f: Frame) -> None:
        scope = scope_of(m, f)
        # An enumerator's enum is looked for in the same scope only if that is no namespace's own.
        scope = scope.cache.setdefault((node,), scope.child({})) if scope.parent is None else scope
        for item in declared:
            f.locals[item] = settle((item, scope))
        found, before = f.locals[node], f.locals.get(earlier) if earlier else None
        if isinstance(found, Overloads) and isinstance(before, Overloads):
            f.locals[node] = found._replace(others=(*found.others, before, *before.others))

    return run


def _anonymous_members(variable: ir.Variable, struct: ir.Struct, names: Locals) -> Effect:
    members = [each for each in struct.members if isinstance(each, ir.Variable)]
    names.update({each.name: each for each in members})

    def run(m: Interpreter, f: Frame) -> None:
        for each in members:
            f.locals[each] = m.field(f.locals[variable], each.name, variable, f)

    return run


def _is_auto(node: ir.TypeExpr) -> bool:
    return "auto" in node.text and any(
        isinstance(n, ir.NamedType) and n.parts[0].identifier == "auto" for n in node.walk()
    )


def _initial(node: ir.Variable, names: Locals) -> Code | None:
    written = node.initial
    if written is None:
        return None
    if isinstance(node.type, ir.ReferenceTo):
        return place(written, names)
    is_number = isinstance(written, (ir.Conditional, ir.Assign, ir.Step)) and is_plainly_scalar(node.type)
    return value(written, names, keeps_objects=True) if is_number else operand(written, names)


def _variable(node: ir.Variable, names: Locals) -> Effect:
    type_of, weight = compile_type(node.type, names), cost(node)
    fixed = CONST if "constexpr" in node.specifiers else 0
    template = (
        entity(node.type, names)
        if isinstance(node.type, ir.NamedType) and (node.initial or node.arguments)
        else None
    )
    is_deduced, outer = bool(node.bindings) or _is_auto(node.type), dict(names) if node.bindings else names
    bind = compile_binder(node, names) if is_deduced or not is_plainly_scalar(node.type) else None
    names[node.name] = node
    initial = _initial(node, outer)
    given = None if node.arguments is None else arguments(node.arguments, names)
    if node.specifiers & {"__shared__", "static", "extern"} and not (
        node.initial and (fixed or is_const(node.type))
    ):

        def declare_static(m: Interpreter, f: Frame) -> None:
            declared = type_of(m, f)
            ref = m.static_local(node, declared.type, initial, f)
            f.locals[node] = ref.seen_as(declared.cv) if declared.cv else ref

        return declare_static

    def declare(m: Interpreter, f: Frame) -> None:
        m.ops += weight
        declared = type_of(m, f)
        type_ = declared.type
        if (
            bind is not None
            and (is_deduced or declared.reference or type_ is CALLABLE)
            and (initial or given)
        ):
            listed = [initial(m, f)] if initial else given(m, f) if given else []
            bind(m, f, listed[0] if listed else Value(UNKNOWN, None))
        elif initial is not None and type_.__class__ in _SCALARS:
            ref = f.locals[node] = m.allocate(node.name, type_, node)
            first = initial(m, f)
            if first.__class__ is Ref and first.type.__class__ is not StructType:
                first = m.read(first, node.initial or node)
            ref.slots[0] = first if first.type is type_ else m.coerce(first, type_, node, f)  # type: ignore[index]
            ref.memory.grain, ref.cv = type_.size, declared.cv | fixed  # type: ignore[union-attr]
        elif type_ is UNKNOWN and template is not None and isinstance(found := template(m, f), Template):
            first = initial(m, f) if initial else Value(BRACES, (given(m, f) if given else [], ()))
            items = first.data[0] if is_list(first) else [first]
            type_ = deduced_class(found, [*map(argument_of, items)], f.scope)
            m.declare_object(node, type_, None, lambda m, f: items, f).cv = declared.cv | fixed
        else:
            m.declare_object(node, type_, initial, given, f).cv = declared.cv | fixed
        if m.temporaries:
            m.end_expression(f)

    return declare


def compile_binder(node: ir.Variable, names: Locals) -> Binder:
    """Code that declares the variable from a value. Its names are added to `names`."""
    type_of, is_auto, written = compile_type(node.type, names), _is_auto(node.type), node.initial or node
    bindings = [ir.Variable(node.at, name, node.name_at, node.type) for name in node.bindings]
    names.update({each.name: each for each in (node, *bindings) if each.name})
    is_direct = isinstance(written, ir.Braces) and "=" not in node.text[: written.at.start - node.at.start]

    def bind(m: Interpreter, f: Frame, source: Value) -> None:
        declared = type_of(m, f)
        if is_list(source) and len(source.data[0]) == 1 and (is_direct if is_auto else declared.reference):
            source = source.data[0][0]
        if is_auto:
            declared = _deduced(declared, source, node, keeps_arrays=bool(bindings))
        if declared.reference:
            ref = m.reference_to(source, declared, written, f)
            if source.__class__ is not Ref or source.memory is not ref.memory:
                m.outlast_expression(ref, f)
        else:
            ref = _copied(m, node, declared, source, is_auto, f)
        f.locals[node] = ref
        pieces = _pieces(m, ref, node) if bindings else []
        for index, binding in enumerate(bindings):
            f.locals[binding] = (
                pieces[index] if len(pieces) == len(bindings) else m.temporary(Value(UNKNOWN, None))
            )

    return bind


def _deduced(declared: Qualified, source: Value, node: ir.Variable, keeps_arrays: bool) -> Qualified:
    if isinstance(node.type, ir.NamedType) and "(" in node.type.text:
        return declared_as(source, isinstance(node.initial, (ir.Name, ir.Member)))
    type_ = source.type
    if declared.reference:
        is_lvalue = not source.cv & RVALUE
        return Qualified(type_, declared.cv | source.cv & CV, "&" if is_lvalue else "&&")
    if isinstance(type_, ArrayType) and type_.decays and not keeps_arrays:
        type_ = pointer_to(type_.element, source.cv & CV)
    if isinstance(declared.type, PointerType) and isinstance(type_, PointerType):
        type_ = pointer_to(type_.target, type_.cv | declared.type.cv)
    return Qualified(type_, declared.cv | CONST * ("constexpr" in node.specifiers))


def _copied(
    m: Interpreter, node: ir.Variable, declared: Qualified, source: Value, is_auto: bool, f: Frame
) -> Ref:
    type_, written = declared.type, node.initial or node
    if type_ is BRACES or (type_ is UNKNOWN and not is_auto):
        first = m.read(source, written)
    else:
        first = m.narrowed(m.coerce(source, type_, written, f), declared)
    ref = m.holding(node, first, written)
    ref.cv = declared.cv
    # A copy of a library's owner shares what the original holds.
    if needs_destruction(first.type) and (source is first or not isinstance(first.type, OpaqueType)):
        f.cleanups.append(ref)
    return ref


def _pieces(m: Interpreter, whole: Ref, node: ir.Variable) -> list[Value]:
    type_, cv = whole.type, whole.cv & ~(BY_REFERENCE | BY_RVALUE_REFERENCE)
    if not isinstance(type_, StructType):
        return [m.part(whole, *part) for part in islice(parts(type_), len(node.bindings) + 1)]
    # A class with a `get` may tell the library to bind that instead of its fields.
    has_get = type_.scope is not None and "get" in type_.scope.members
    return [] if has_get else [m.field_of(whole.seen_as(cv), field, node) for field in type_.fields.values()]
