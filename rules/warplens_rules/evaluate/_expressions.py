"""Compiles expressions to closures, once for all instantiations and both evaluators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from warplens_rules.evaluate._arithmetic import COMPARISONS, common_type, displace, unary
from warplens_rules.evaluate._code import (
    Code,
    Locals,
    compile_scope,
    compile_type,
    kept_on,
    mentioned,
)
from warplens_rules.evaluate._conditions import conditional, logical
from warplens_rules.evaluate._conversions import boolean, convert
from warplens_rules.evaluate._entities import CALLABLE, Closure, Frame, Pack
from warplens_rules.evaluate._leaves import (
    built_in_index,
    constant,
    entity,
    local_named,
    named_value,
    number,
    string,
)
from warplens_rules.evaluate._resolve import resolve_arguments
from warplens_rules.evaluate._taint import SIZEOF, UNMODELLED
from warplens_rules.evaluate._values import NOTHING, Ref, Value, ref_at, unknown_from
from warplens_rules.model import _ir as ir
from warplens_rules.model._types import (
    BOOL,
    BUILT_IN_TYPES,
    INT,
    UNKNOWN,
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

if TYPE_CHECKING:
    from warplens_rules.evaluate._machine import Machine

# Braces that wait for the type that they initialise. The data is the items and their designators.
BRACES = OpaqueType("{...}", "{...}")
Arguments = Callable[["Machine", Frame], list[Value]]
_LVALUES = {
    ir.Name,
    ir.Member,
    ir.Index,
    ir.Call,
    ir.Unary,
    ir.Conditional,
    ir.Cast,
    ir.Assign,
    ir.Step,
    ir.Binary,
}
_VECTOR_BYTES = 24
_OBJECTS = (StructType, OpaqueType)


def is_list(braces: Value) -> bool:
    """Whether it is braces with their items, which a variable that held them may have forgotten."""
    return braces.type is BRACES and isinstance(braces.data, tuple)


def operand(node: ir.Expr, names: Locals) -> Code:
    """Code that gives a `Ref` when the expression is an lvalue."""
    return _COMPILERS[type(node)](node, names)


def standalone(node: ir.Expr) -> Code:
    """Code for an expression outside any function body, such as a default or an array's length."""
    return kept_on(node, "_code", lambda: operand(node, {}))


def value(node: ir.Expr, names: Locals) -> Code:
    if isinstance(node, ir.Name) and isinstance(local := local_named(node, names), ir.Variable):

        def read_local(m: Machine, f: Frame) -> Value:
            ref = f.locals.get(local)
            if ref.__class__ is Ref and (slots := ref.slots):
                found: Value | None = slots.get(0)
                if found is not None and found.type is ref.type:
                    return found
            return m.read(ref if isinstance(ref, Value) else m.named(ref or UNKNOWN, node, f), node)

        return read_local
    code = operand(node, names)
    if (
        node.__class__ not in _LVALUES
        or (isinstance(node, ir.Binary) and node.operator not in (",", "<<", ">>"))
        or (isinstance(node, ir.Member) and built_in_index(node, names))
    ):
        return code

    def read(m: Machine, f: Frame) -> Value:
        result = code(m, f)
        return m.read(result, node) if result.__class__ is Ref else result

    return read


def arguments(nodes: Sequence[ir.Expr], names: Locals) -> Arguments:
    if ir.Expansion not in map(type, nodes) or not any(map(_is_pack_expansion, nodes)):
        match [operand(node, names) for node in nodes]:
            case [only]:
                return lambda m, f: [only(m, f)]
            case [first, second]:
                return lambda m, f: [first(m, f), second(m, f)]
            case [first, second, third]:
                return lambda m, f: [first(m, f), second(m, f), third(m, f)]
            case [first, second, third, fourth]:
                return lambda m, f: [first(m, f), second(m, f), third(m, f), fourth(m, f)]
            case codes:
                return lambda m, f: [code(m, f) for code in codes]
    groups = [
        _expanded(node, names) if isinstance(node, ir.Expansion) else arguments([node], names)
        for node in nodes
    ]
    return lambda m, f: [item for group in groups for item in group(m, f)]


def _is_pack_expansion(node: ir.Expr) -> bool:
    return isinstance(node, ir.Expansion) and node.operator is None


def _expanded(node: ir.Expansion, names: Locals) -> Arguments:
    pattern = (
        node.pattern
        if isinstance(node.pattern, ir.Expr)
        else ir.Name(node.at, getattr(node.pattern, "parts", ()))
    )
    code = operand(pattern, names)
    packs = [d for d in mentioned([pattern], names) if getattr(d, "pack", False)]
    identifiers = {n.parts[0].identifier for n in pattern.walk() if isinstance(n, (ir.Name, ir.NamedType))}

    def run(m: Machine, f: Frame) -> list[Value]:
        values = {d: f.locals[d].items for d in packs if isinstance(f.locals.get(d), Pack)}
        types = {n: b.items for n, b in f.scope.bindings.items() if isinstance(b, Pack) and n in identifiers}
        results = []
        for i in range(min(map(len, (*values.values(), *types.values())), default=0)):
            inner = Frame(f.scope.child({n: items[i] for n, items in types.items()}), f.this)
            inner.locals = f.locals | {d: items[i] for d, items in values.items()}
            results.append(code(m, inner))
        return results

    return run


def _fold(node: ir.Expansion, names: Locals) -> Code:
    items, start = _expanded(node, names), arguments([node.start] if node.start else [], names)
    symbol = node.operator or ","

    def run(m: Machine, f: Frame) -> Value:
        values = [m.read(item, node) for item in (*start(m, f), *items(m, f))]
        if symbol in ("&&", "||"):
            truths = [convert(item, BOOL) for item in values]
            return reduce(lambda a, b: m.arithmetic(symbol[0], a, b, node), truths, boolean(symbol == "&&"))
        if not values or symbol == ",":
            return NOTHING
        return reduce(lambda a, b: m.operate(symbol, a, b, node, f), values)

    return run


def dereference(m: Machine, pointer: Value, node: ir.Node, f: Frame, symbol: str = "*") -> Value:
    type_ = pointer.type
    if isinstance(type_, ArrayType):
        return ref_at(pointer, type_.element)
    if isinstance(type_, StructType):
        result = m.call_operator(symbol, [pointer], node, f) or Value(UNKNOWN, None, UNMODELLED)
        return (
            dereference(m, result, node, f, symbol) if symbol == "->" and result.type is not type_ else result
        )
    pointer = m.read(pointer, node)
    if isinstance(pointer.type, PointerType):
        return ref_at(pointer, pointer.type.target)
    return pointer if type_ is CALLABLE else m.foreign_dereference(pointer, node)


def _member_base(node: ir.Member, names: Locals) -> Code:
    base = operand(node.base, names)
    return (lambda m, f: dereference(m, base(m, f), node, f, "->")) if node.arrow else base


def _member(node: ir.Member, names: Locals) -> Code:
    if built_in := built_in_index(node, names):
        index, axis = built_in
        return lambda m, f: m.built_in(index, axis, node)
    base, name = _member_base(node, names), node.member.identifier
    return lambda m, f: m.field(base(m, f), name, node, f)


def _index(node: ir.Index, names: Locals) -> Code:
    base_of, index_of = operand(node.base, names), value(node.index, names)
    of_field = isinstance(node.base, ir.Member)

    def run(m: Machine, f: Frame) -> Value:
        base, index = base_of(m, f), index_of(m, f)
        type_ = base.type
        if isinstance(type_, ArrayType):
            element = type_.element
            if base.__class__ is not Ref:
                base = m.temporary(base, node)
        elif isinstance(type_, PointerType):
            element = type_.target
            if base.__class__ is Ref:
                base = m.read(base, node.base)
        else:
            return m.index_object(base, index, node, f)
        ref = Ref(element, None)
        displace(
            base, ref, index if index.data is not None else m.known(index), element.size or extent(element)
        )
        if element.size is None:
            ref.taint |= UNMODELLED
        elif of_field and isinstance(type_, ArrayType) and index.data is not None and (type_.length or 0) > 1:
            ref.subscript = (index, type_, node.base)
        return ref

    return run


def _call(node: ir.Call, names: Locals) -> Code:
    given, callee = arguments(node.arguments, names), node.callee
    if isinstance(callee, ir.Member):
        base, (name, written) = _member_base(callee, names), callee.member
        scope_of = compile_scope(mentioned(written or (), names))

        def call_method(m: Machine, f: Frame) -> Value:
            explicit = None if written is None else resolve_arguments(written, scope_of(m, f))
            return m.call_method(base(m, f), name, explicit, given(m, f), node, f)

        return call_method
    target = entity(callee, names) if isinstance(callee, ir.Name) else operand(callee, names)
    return lambda m, f: m.call(target(m, f), given(m, f), node, f)


def _kernel_call(node: ir.KernelCall, names: Locals) -> Code:
    kernel = operand(node.callee, names)
    shape, given = arguments(node.configuration, names), arguments(node.arguments, names)

    def run(m: Machine, f: Frame) -> Value:
        m.launch(m.read(kernel(m, f), node), shape(m, f), given(m, f), node, f)
        return NOTHING

    return run


def _unary(node: ir.Unary, names: Locals) -> Code:
    symbol = node.operator
    if symbol == "*":
        pointer = operand(node.operand, names)
        return lambda m, f: dereference(m, pointer(m, f), node, f)
    if symbol == "&":
        place = operand(node.operand, names)

        def address(m: Machine, f: Frame) -> Value:
            target = place(m, f)
            if isinstance(target, Ref):
                return target.address()
            return target if target.type is CALLABLE else unknown_from(pointer_to(target.type), target)

        return address
    inner = value(node.operand, names)

    def run(m: Machine, f: Frame) -> Value:
        given = inner(m, f)
        if symbol == "!":
            return m.negate(m.as_condition(given, node, f))
        if isinstance(given.type, StructType):
            return m.call_operator(symbol, [given], node, f) or unknown_from(given.type, given)
        return unary(symbol, m.known(given), node)

    return run


def _step(node: ir.Step, names: Locals) -> Code:
    target, one = operand(node.target, names), Value(INT, 1)
    symbol = "+" if node.by > 0 else "-"

    def run(m: Machine, f: Frame) -> Value:
        ref = target(m, f)
        if isinstance(ref.type, StructType):
            return m.call_operator(symbol * 2, [ref] if node.prefix else [ref, one], node, f) or ref
        old, new = m.update(ref, symbol, one, node, f)
        return new if node.prefix else old

    return run


def _assign(node: ir.Assign, names: Locals) -> Code:
    target, source, symbol = operand(node.target, names), value(node.value, names), node.operator
    is_move = isinstance(node.value, ir.Call) and node.value.callee.text.startswith("std::move")
    moved = operand(node.value, names) if is_move else None

    def run(m: Machine, f: Frame) -> Value:
        given, ref = (moved or source)(m, f), target(m, f)
        if ref.type.__class__ in _OBJECTS:
            result = m.assign_object(symbol, ref, given, node, f)
            if result is not None:
                return result
        if moved:
            given = m.read(given, node)
        if symbol:
            return m.update(ref, symbol, given, node, f)[1]
        if given.type is not ref.type:
            given = m.coerce(given, ref.type, node, f)
        if isinstance(ref, Ref):
            m.store(ref, given, node)
        return given

    return run


def _binary(node: ir.Binary, names: Locals) -> Code:
    symbol = node.operator
    if symbol in ("&&", "||"):
        return logical(node, condition(node.left, names), condition(node.right, names))
    if symbol == ",":
        first, second = operand(node.left, names), operand(node.right, names)
        return lambda m, f: (first(m, f), second(m, f))[1]
    left = value(node.left, names)
    if symbol == ">>" and isinstance(node.right, (ir.Name, ir.Member, ir.Index)):
        return _shift_or_extract(node, left, operand(node.right, names))
    right, compares = value(node.right, names), symbol in COMPARISONS

    def run(m: Machine, f: Frame) -> Value:
        a, b = left(m, f), right(m, f)
        if a.type.__class__ is StructType or b.type.__class__ is StructType:
            return m.operate(symbol, a, b, node, f)
        if a.wrap is not None or b.wrap is not None:
            m.wrapped_operand(symbol, a, b, node)
        return m.compare(symbol, a, b, node) if compares else m.arithmetic(symbol, a, b, node)

    return run


def _shift_or_extract(node: ir.Binary, left: Code, right: Code) -> Code:
    def run(m: Machine, f: Frame) -> Value:
        a, b = left(m, f), right(m, f)
        if isinstance(a.type, OpaqueType) and m.private_space == "host":
            # `stream >> n` writes to its right side.
            return m.opaque_call("operator>>", [b], node)
        return m.operate(">>", a, m.read(b, node.right), node, f)

    return run


def condition(node: ir.Expr, names: Locals) -> Code:
    code = value(node, names)

    def run(m: Machine, f: Frame) -> Value:
        result = code(m, f)
        return result if result.type is BOOL and result.data is not None else m.as_condition(result, node, f)

    return run


def _arithmetic_type(node: ir.Expr, names: Locals) -> Callable[[Machine, Frame], Type]:
    """The type of the side of a `?:` that is not run, as far as its names, literals and casts tell."""
    match node:
        case ir.Cast():
            return compile_type(node.type, names)
        case ir.Name() | ir.Number() | ir.Member(base=ir.Name(), arrow=False):
            code = operand(node, names)
            return lambda m, f: m.quietly(code, f).type
        case ir.Unary(operator="+" | "-" | "~", operand=only) | ir.Binary(operator="<<" | ">>", left=only):
            left, right = only, only
        case ir.Binary(operator="+" | "-" | "*" | "/" | "%" | "&" | "|" | "^"):
            left, right = node.left, node.right
        case ir.Conditional():
            left, right = node.then, node.otherwise
        case ir.Binary(operator=symbol) | ir.Unary(operator=symbol) if symbol in (
            *COMPARISONS,
            "&&",
            "||",
            "!",
        ):
            return lambda m, f: BUILT_IN_TYPES["bool"]
        case _:
            return lambda m, f: UNKNOWN
    one = _arithmetic_type(left, names)
    if left is right:
        return lambda m, f: common_type(one(m, f), BUILT_IN_TYPES["int"])
    two = _arithmetic_type(right, names)
    return lambda m, f: common_type(one(m, f), two(m, f))


def _conditional(node: ir.Conditional, names: Locals) -> Code:
    test = condition(node.condition, names)
    operands = (operand(node.then, names), operand(node.otherwise, names))
    sides = (value(node.then, names), value(node.otherwise, names))
    types = (_arithmetic_type(node.then, names), _arithmetic_type(node.otherwise, names))
    return conditional(node, test, operands, sides, types)


def _cast(node: ir.Cast, names: Locals) -> Code:
    type_of = compile_type(node.type, names)
    if isinstance(node.type, ir.ReferenceTo):
        place = operand(node.operand, names)

        def reinterpret(m: Machine, f: Frame) -> Value:
            source = place(m, f)
            return ref_at(source if isinstance(source, Ref) else m.temporary(source, node), type_of(m, f))

        return reinterpret
    inner = value(node.operand, names)
    return lambda m, f: m.coerce(inner(m, f), type_of(m, f), node, f)


def _braces(node: ir.Braces, names: Locals) -> Code:
    items = arguments(node.items, names)
    type_of = compile_type(node.type, names) if node.type else None

    def run(m: Machine, f: Frame) -> Value:
        braces = Value(BRACES, (items(m, f), node.designators))
        return m.coerce(braces, type_of(m, f), node, f) if type_of else braces

    return run


def _size_of(node: ir.SizeOf, names: Locals) -> Code:
    inner = node.operand
    find: Callable[[Machine, Frame], Any]
    if isinstance(inner, (ir.Name, ir.NamedType)):
        find = entity(inner, names)
    elif isinstance(inner, ir.TypeExpr):
        find = compile_type(inner, names)
    else:
        code = operand(inner, names)

        def find(m: Machine, f: Frame) -> Any:
            return m.quietly(code, f)

    def run(m: Machine, f: Frame) -> Value:
        found = find(m, f)
        if isinstance(found, Pack):
            return Value(UNSIGNED_LONG, len(found.items))
        type_ = m.type_named(found, node, f)
        if type_.size is None:
            if type_.name.startswith("std::vector<") and not type_.name.endswith(("]", "<bool>")):
                return m.measured(Value(UNSIGNED_LONG, _VECTOR_BYTES, SIZEOF), type_, node)
            return Value(UNSIGNED_LONG, None, UNMODELLED | SIZEOF)
        result = Value(UNSIGNED_LONG, type_.size if node.operator == "sizeof" else type_.alignment, SIZEOF)
        return m.measured(result, type_, node)

    return run


def _new(node: ir.New, names: Locals) -> Code:
    type_of, count = compile_type(node.type, names), value(node.count, names) if node.count else None
    given = None if node.arguments is None else arguments(node.arguments, names)
    return lambda m, f: m.new(
        type_of(m, f), count(m, f) if count else None, given(m, f) if given else None, node, f
    )


def _delete(node: ir.Delete, names: Locals) -> Code:
    pointer = value(node.operand, names)
    return lambda m, f: m.delete(pointer(m, f), node, f)


def _lambda(node: ir.Lambda, names: Locals) -> Code:
    captures = [(v, value(v.initial, names)) for v in node.captures if v.initial]
    visible = names | {variable.name: variable for variable, _ in captures}
    used = mentioned([node.function], names)
    # A lambda that the host makes for the device can capture by value only.
    on_device = node.function.runs_on_device

    def run(m: Machine, f: Frame) -> Value:
        captured, travels = Frame(f.scope, f.this), on_device and m.private_space == "host"
        for declaration in used:
            local = f.locals.get(declaration)
            if isinstance(local, Ref) and (
                travels or (node.copies and not isinstance(local.type, ArrayType))
            ):
                local = m.captured(m.load(local, node), node)
            captured.locals[declaration] = local
        for variable, initial in captures:
            captured.locals[variable] = m.captured(initial(m, f), node)
        return Value(CALLABLE, Closure(node.function, visible, captured))

    return run


def _unsupported(node: ir.Unsupported, names: Locals) -> Code:
    used = mentioned_in_text(node, names)
    return lambda m, f: m.opaque_call(
        node.what, [f.locals[d] for d in used if isinstance(f.locals.get(d), Ref)], node
    )


def mentioned_in_text(node: ir.Node, names: Locals) -> list[ir.Declaration]:
    return [declaration for name, declaration in names.items() if name and name in node.text]


_COMPILERS: dict[type, Callable[[Any, Locals], Code]] = {
    ir.Number: number,
    ir.String: string,
    ir.Null: lambda node, names: constant(Value(pointer_to(VOID), 0)),
    ir.Name: named_value,
    ir.Member: _member,
    ir.Index: _index,
    ir.Call: _call,
    ir.KernelCall: _kernel_call,
    ir.Unary: _unary,
    ir.Step: _step,
    ir.Binary: _binary,
    ir.Assign: _assign,
    ir.Conditional: _conditional,
    ir.Cast: _cast,
    ir.Braces: _braces,
    ir.SizeOf: _size_of,
    ir.New: _new,
    ir.Delete: _delete,
    ir.Throw: lambda node, names: lambda m, f: m.abort(node),
    ir.Lambda: _lambda,
    ir.Expansion: _fold,
    ir.Unsupported: _unsupported,
}
