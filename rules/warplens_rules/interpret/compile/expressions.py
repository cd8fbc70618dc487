"""Compiles expressions to closures, once for all instantiations and both evaluators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Literal
from zlib import crc32

from warplens_rules.interpret.casts import cast
from warplens_rules.interpret.compile.code import (
    Code,
    Locals,
    compile_scope,
    compile_type,
    is_plainly_scalar,
    kept_on,
    mentioned,
)
from warplens_rules.interpret.compile.conditions import conditional, logical, type_alone
from warplens_rules.interpret.compile.lambdas import compile_lambda
from warplens_rules.interpret.compile.leaves import (
    built_in_index,
    constant,
    entity,
    local_named,
    named_value,
    number,
    string,
    string_bytes,
)
from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import (
    BOOL,
    CHAR,
    CV,
    INT,
    NO_RANK,
    NULL_POINTER,
    PACKED,
    UNKNOWN,
    UNSIGNED_LONG,
    ArrayType,
    OpaqueType,
    PointerType,
    StructType,
    array_of,
    extent,
    pointer_to,
)
from warplens_rules.semantics.entities import BRACES, CALLABLE, Foreign, Overloads, Pack, unqualified
from warplens_rules.semantics.lookup import is_global, with_associated
from warplens_rules.semantics.resolve import expanded_names, pack_scopes, resolve_arguments, resolve_type
from warplens_rules.values.arithmetic import COMPARISONS, displace, unary
from warplens_rules.values.conversions import boolean
from warplens_rules.values.taint import SIZEOF, UNMODELLED
from warplens_rules.values.value import NOTHING, Ref, Value, ref_at, unknown_from

Arguments = Callable[[Interpreter, Frame], list[Value]]
# What is wanted of an assignment, besides its effect.
_Wanted = Literal["nothing", "value", "place"]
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
    ir.String,
    ir.Expansion,
}
_VECTOR_BYTES = 24
_CHANGES = (ir.Assign, ir.Step)


def is_list(braces: Value) -> bool:
    """Whether it is braces with their items, which a variable that held them may have forgotten."""
    return braces.type is BRACES and isinstance(braces.data, tuple)


def operand(node: ir.Expr, names: Locals) -> Code:
    """Code that gives a `Ref` when the expression is an lvalue."""
    return _COMPILERS[type(node)](node, names)


def standalone(node: ir.Expr) -> Code:
    """Code for an expression outside any function body, such as a default or an array's length."""
    return kept_on(node, "_code", lambda: operand(node, {}))


def place(node: ir.Expr, names: Locals) -> Code:
    """Code for an operand that is about to be written to."""
    return _conditional(node, names, True) if isinstance(node, ir.Conditional) else operand(node, names)


def effect(node: ir.Expr, names: Locals) -> Code:
    """Code whose result nobody uses."""
    if isinstance(node, ir.Binary) and node.operator == ",":
        return _comma(node, names, effect(node.right, names))
    return _change(node, names, "nothing") if isinstance(node, _CHANGES) else operand(node, names)


def value(node: ir.Expr, names: Locals, keeps_objects: bool = False) -> Code:
    """With `keeps_objects`, a struct that is an lvalue stays one, for an operator that may be overloaded."""
    kept = StructType if keeps_objects else None
    if isinstance(node, ir.Name) and isinstance(local := local_named(node, names), ir.Variable):

        def read_local(m: Interpreter, f: Frame) -> Value:
            ref = f.locals.get(local)
            if ref.__class__ is Ref and (slots := ref.slots):
                found: Value | None = slots.get(0)
                if found is not None and found.type is ref.type:
                    return found
            found = ref if isinstance(ref, Value) else m.named(ref or UNKNOWN, node, f)
            return found if found.type.__class__ is kept else m.read(found, node)

        return read_local
    if isinstance(node, ir.Binary) and node.operator != ",":
        return _binary(node, names, kept or True)
    if isinstance(node, _CHANGES):
        code = _change(node, names, "value")
    else:
        code = _conditional(node, names, False) if isinstance(node, ir.Conditional) else operand(node, names)
    if node.__class__ not in _LVALUES or (isinstance(node, ir.Member) and built_in_index(node, names)):
        return code

    def read(m: Interpreter, f: Frame) -> Value:
        result = code(m, f)
        return (
            m.read(result, node) if result.__class__ is Ref and result.type.__class__ is not kept else result
        )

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


def _elements(node: ir.Expansion, names: Locals) -> tuple[ir.Expr, Callable[[Frame], list[Frame]]]:
    """The pattern, and code for one frame for each element of the packs that it names."""
    pattern = node.pattern
    if not isinstance(pattern, ir.Expr):
        pattern = ir.Name(node.at, getattr(pattern, "parts", ()))
    packs = [names[name] for name in expanded_names(pattern) if getattr(names.get(name), "pack", False)]

    def frames(f: Frame) -> list[Frame]:
        values = {d: f.locals[d].items for d in packs if isinstance(f.locals.get(d), Pack)}
        scopes = pack_scopes(pattern, f.scope)
        found = []
        for index in range(min(map(len, values.values()), default=len(scopes))):
            # What is resolved for one element does not hold for the next, which may have another type.
            own = scopes[index] if scopes else f.scope.cache.setdefault((node, index), f.scope.child({}))
            found.append(inner := Frame(own, f.this))
            inner.locals = f.locals | {d: items[index] for d, items in values.items()}
        return found

    return pattern, frames


def _expanded(node: ir.Expansion, names: Locals) -> Arguments:
    pattern, frames = _elements(node, names)
    code = operand(pattern, names)
    return lambda m, f: [code(m, inner) for inner in frames(f)]


def _fold(node: ir.Expansion, names: Locals) -> Code:
    pattern, frames = _elements(node, names)
    element, symbol = value(pattern, names, keeps_objects=True), node.operator or ","
    start = [value(node.start, names, keeps_objects=True)] if node.start else []

    def joined(left: Code, right: Code) -> Code:
        if symbol in ("&&", "||"):
            return logical(node, left, right)
        if symbol == ",":
            return lambda m, f: (left(m, f), right(m, f))[1]
        return lambda m, f: m.operate(symbol, left(m, f), right(m, f), node, f)

    def in_frame(inner: Frame) -> Code:
        return lambda m, f: element(m, inner)

    def run(m: Interpreter, f: Frame) -> Value:
        codes = [in_frame(inner) for inner in frames(f)]
        if not codes and not start:
            return boolean(symbol == "&&") if symbol in ("&&", "||") else NOTHING
        if node.rightwards:
            return reduce(lambda right, left: joined(left, right), [*start, *reversed(codes)])(m, f)
        return reduce(joined, [*start, *codes])(m, f)

    return run


def dereference(m: Interpreter, pointer: Value, node: ir.Node, f: Frame, symbol: str = "*") -> Value:
    type_ = pointer.type
    if isinstance(type_, ArrayType):
        return ref_at(pointer, type_.element, pointer.cv & (CV | PACKED))
    if isinstance(type_, StructType):
        result = m.call_operator(symbol, [pointer], node, f)
        if result is not None and (symbol == "*" or result.type is type_):
            return result
        result = result or m.converted(pointer, None, node, f)
        return dereference(m, result, node, f, symbol) if result else Value(UNKNOWN, None, UNMODELLED)
    pointer = m.read(pointer, node)
    if isinstance(pointer.type, PointerType):
        return ref_at(pointer, pointer.type.target, pointer.type.cv)
    return pointer if type_ is CALLABLE else m.foreign_dereference(pointer, node)


def _member_base(node: ir.Member, names: Locals) -> Code:
    written = operand(node.base, names)
    base: Code = (lambda m, f: dereference(m, written(m, f), node, f, "->")) if node.arrow else written
    if node.qualifier is None:
        return base
    qualifier, type_of = node.qualifier, compile_type(node.qualifier, names)

    def as_base(m: Interpreter, f: Frame) -> Value:
        whole = base(m, f)
        whole, named = whole if isinstance(whole, Ref) else m.temporary(whole, node), type_of(m, f).type
        own = getattr(whole.type, "scope", None)
        return m.as_base(whole, resolve_type(qualifier, own) if own and named.size is None else named)

    return as_base


def _member(node: ir.Member, names: Locals) -> Code:
    if built_in := built_in_index(node, names):
        index, axis = built_in
        return lambda m, f: m.built_in(index, axis, node)
    base, name = _member_base(node, names), node.member.identifier
    return lambda m, f: m.field(base(m, f), name, node, f)


def _index(node: ir.Index, names: Locals) -> Code:
    base_of, index_of = operand(node.base, names), value(node.index, names, keeps_objects=True)
    of_field = isinstance(node.base, ir.Member)

    def run(m: Interpreter, f: Frame) -> Value:
        base, index = base_of(m, f), index_of(m, f)
        type_ = base.type
        if isinstance(type_, ArrayType):
            if base.__class__ is not Ref:
                base = m.temporary(base, node)
            element, cv = type_.element, base.cv & (CV | PACKED)
        elif isinstance(type_, PointerType):
            element, cv = type_.target, type_.cv
            if base.__class__ is Ref:
                base = m.read(base, node.base)
        else:
            return m.index_object(base, index, node, f)
        if index.data is None or index.type.__class__ is StructType:
            index = m.known(m.as_number(index, node, f))
        ref = Ref(element, None)
        ref.cv = cv
        displace(base, ref, index, element.size or extent(element))
        if element.size is None:
            ref.taint |= UNMODELLED
        elif of_field and isinstance(type_, ArrayType) and index.data is not None and (type_.length or 0) > 1:
            ref.subscript = (index, type_, node.base)
        return ref

    return run


def _call(node: ir.Call, names: Locals) -> Code:
    callee = node.callee
    if isinstance(callee, ir.Name) and callee.identifier == "offsetof" and len(node.arguments) == 2:
        return _offset_of(node, names)
    if isinstance(callee, ir.Name) and callee.identifier == "typeid" and len(node.arguments) == 1:
        return _type_id(node.arguments[0], names)
    given = arguments(node.arguments, names)
    if isinstance(callee, ir.Member):
        base, (name, written) = _member_base(callee, names), callee.member
        scope_of = compile_scope(mentioned(written, names) if written else [])

        def call_method(m: Interpreter, f: Frame) -> Value:
            explicit = None
            if written is not None and (explicit := (scope := scope_of(m, f)).cache.get(callee)) is None:
                explicit = scope.cache[callee] = resolve_arguments(written, scope)
            return m.call_method(base(m, f), name, explicit, given(m, f), node, f)

        return call_method
    target = entity(callee, names) if isinstance(callee, ir.Name) else operand(callee, names)
    # Parentheses around the name keep the arguments' namespaces out, as a qualifier does.
    is_bare = isinstance(callee, ir.Name) and len(callee.parts) == 1 and callee.at.start == node.at.start
    if not is_bare or not node.arguments or is_global(callee):
        return lambda m, f: m.call(target(m, f), given(m, f), node, f)

    def call_unqualified(m: Interpreter, f: Frame) -> Value:
        found, values = target(m, f), given(m, f)
        if found.__class__ is Foreign or (found.__class__ is Overloads and found.owner.struct is None):
            key = (node, found, *[item.type for item in values])
            found = f.scope.cache.get(key) or f.scope.cache.setdefault(
                key, _by_arguments(m, found, values, node, f)
            )
        return m.call(found, values, node, f)

    return call_unqualified


def _by_arguments(
    m: Interpreter, found: Foreign | Overloads, given: list[Value], node: ir.Node, f: Frame
) -> Any:
    types, is_foreign = [item.type for item in given], isinstance(found, Foreign)
    name = found.identifier if isinstance(found, Foreign) else found.functions[0].name
    if (
        is_foreign
        and not any(type_.takes_operators for type_ in types)
        and not f.scope.world.declarations(name)
    ):
        return found
    more = with_associated(None if isinstance(found, Foreign) else found, name, types, f.scope, node.at.chunk)
    more = more and more._replace(arguments=found.arguments or None if is_foreign else found.arguments)
    return more if more and (not is_foreign or m.chosen(more, given)) else found


def _offset_of(node: ir.Call, names: Locals) -> Code:
    written, name = node.arguments[0], node.arguments[1].text.strip()
    find = entity(written, names) if isinstance(written, ir.Name) else operand(written, names)

    def run(m: Interpreter, f: Frame) -> Value:
        struct = unqualified(find(m, f))
        field = struct.fields.get(name) if isinstance(struct, StructType) and struct.size else None
        return Value(UNSIGNED_LONG, field.offset, SIZEOF) if field else Value(UNSIGNED_LONG, None, UNMODELLED)

    return run


def _type_id(written: ir.Expr, names: Locals) -> Code:
    """A number that stands for the type, which is all that `==` needs."""
    find = entity(written, names) if isinstance(written, ir.Name) else None

    def run(m: Interpreter, f: Frame) -> Value:
        type_ = m.type_named(find(m, f), written, f) if find else UNKNOWN
        if type_.size is None or getattr(type_, "is_polymorphic", False):
            return Value(UNKNOWN, None, UNMODELLED)
        return Value(UNSIGNED_LONG, crc32(type_.name.encode()))

    return run


def _kernel_call(node: ir.KernelCall, names: Locals) -> Code:
    kernel = operand(node.callee, names)
    named = (
        entity(node.callee, names) if isinstance(node.callee, ir.Name) and not node.callee.parts[1:] else None
    )
    shape, given = arguments(node.configuration, names), arguments(node.arguments, names)

    def run(m: Interpreter, f: Frame) -> Value:
        target, sizes, values = m.read(kernel(m, f), node), shape(m, f), given(m, f)
        if target.data is None and named is not None and isinstance(found := named(m, f), Foreign):
            found = _by_arguments(m, found, values, node, f)
            target = Value(CALLABLE, found) if isinstance(found, Overloads) else target
        m.launch(target, sizes, values, node, f)
        return NOTHING

    return run


def _unary(node: ir.Unary, names: Locals) -> Code:
    symbol = node.operator
    if symbol == "*":
        pointer = operand(node.operand, names)
        return lambda m, f: dereference(m, pointer(m, f), node, f)
    if symbol == "&":
        object_ = place(node.operand, names)

        def address(m: Interpreter, f: Frame) -> Value:
            target = object_(m, f)
            if target.type.takes_operators and (result := m.call_operator("&", [target], node, f)):
                return result
            if isinstance(target, Ref):
                return target.address()
            return target if target.type is CALLABLE else unknown_from(pointer_to(target.type), target)

        return address
    inner = value(node.operand, names, keeps_objects=True)

    def run(m: Interpreter, f: Frame) -> Value:
        given = inner(m, f)
        if given.type.takes_operators and (result := m.call_operator(symbol, [given], node, f)):
            return result
        if symbol == "!":
            return m.negate(m.as_condition(given, node, f))
        if given.type.takes_operators:
            whole, given = given, m.as_number(given, node, f)
            if given.type is UNKNOWN:
                return f.scope.world.library.operator(
                    m, symbol, [m.read(whole, node)], node, f
                ) or unknown_from(whole.type, given)
        return unary(symbol, m.known(given), node)

    return run


def _change(node: ir.Assign | ir.Step, names: Locals, wanted: _Wanted = "place") -> Code:
    target = place(node.target, names)
    if isinstance(node, ir.Step):
        symbol, source = "+" if node.by > 0 else "-", constant(Value(INT, 1))
    else:
        symbol, is_move = node.operator, isinstance(node.value, ir.Call) and "move" in node.value.callee.text
        source = operand(node.value, names) if is_move else value(node.value, names, keeps_objects=True)
    gives_old = isinstance(node, ir.Step) and not node.prefix

    def overloaded(m: Interpreter, f: Frame, ref: Value, given: Value) -> Value | None:
        if not isinstance(node, ir.Step):
            return m.assign_object(symbol, ref, given, node, f)
        operands = [ref, Value(INT, 0)] if gives_old else [ref]
        return m.call_operator(symbol * 2, operands, node, f) if ref.type.takes_operators else None

    def run(m: Interpreter, f: Frame) -> Value:
        given, ref = source(m, f), target(m, f)
        type_ = ref.type
        if (
            type_.rank == NO_RANK
            or type_.takes_operators
            or given.__class__ is Ref
            or given.type.takes_operators
        ):
            if type_.__class__ is not PointerType and (result := overloaded(m, f, ref, given)):
                return result
            given = given if given.type.__class__ is StructType else m.read(given, node)
        if symbol:
            old, given = m.update(ref, symbol, given, node, f)
            if gives_old:
                return old
        else:
            if given.type is not type_:
                given = m.coerce(given, type_, node, f)
            if isinstance(ref, Ref):
                m.store(ref, given, node)
            elif ref.data is not None:
                m.unmodelled(node, "the target of an assignment can't be followed")
        return given if wanted == "nothing" else _assigned(ref, given, wanted)

    return run


def _assigned(ref: Value, stored: Value, wanted: _Wanted) -> Value:
    """What an assignment gives. Its value is at hand, and does not have to be loaded again."""
    space = ref.memory.space if ref.memory is not None and isinstance(ref, Ref) else None
    if space is None or (wanted == "value" and space != "proxy"):
        return stored
    return ref if space in ("local", "host", "proxy") else _with_value(ref, stored)


def _comma(node: ir.Binary, names: Locals, second: Code) -> Code:
    first = effect(node.left, names)

    def run(m: Interpreter, f: Frame) -> Value:
        left, right = first(m, f), second(m, f)
        return (left.type.takes_operators and m.call_operator(",", [left, right], node, f)) or right

    return run


def _binary(node: ir.Binary, names: Locals, reads: Any = None) -> Code:
    """With `reads`, the lvalue that an overload may give is read, unless `reads` is its type's class."""
    symbol = node.operator
    if symbol == ",":
        return _comma(node, names, operand(node.right, names))
    left = value(node.left, names, keeps_objects=True)
    if symbol in ("&&", "||"):
        return logical(node, left, value(node.right, names, keeps_objects=True))
    extracts = symbol == ">>" and isinstance(node.right, (ir.Name, ir.Member, ir.Index))
    right = operand(node.right, names) if extracts else value(node.right, names, keeps_objects=True)
    compares = symbol in COMPARISONS

    def of_objects(m: Interpreter, f: Frame, a: Value, b: Value) -> Value:
        result = m.operate(symbol, a, b, node, f)
        return m.read(result, node) if reads and result.type.__class__ is not reads else result

    def run(m: Interpreter, f: Frame) -> Value:
        a, b = left(m, f), right(m, f)
        if a.type.takes_operators or b.type.takes_operators:
            return of_objects(m, f, a, b)
        if a.wrap is not None or b.wrap is not None:
            m.wrapped_operand(symbol, a, b, node)
        if not compares:
            return m.arithmetic(symbol, a, b, node)
        if a.memory is not None and a.type is not b.type:
            a, b = m.comparable(a, b, node, f)
        return m.compare(symbol, a, b, node)

    def shift_or_extract(m: Interpreter, f: Frame) -> Value:
        a, b = left(m, f), right(m, f)
        if isinstance(a.type, OpaqueType) and m.private_space == "host":
            # `stream >> n` writes to its right side.
            return m.opaque_call("operator>>", [b], node)
        return of_objects(m, f, a, b if a.type.takes_operators else m.read(b, node.right))

    return shift_or_extract if extracts else run


def condition(node: ir.Expr, names: Locals) -> Code:
    code = value(node, names, keeps_objects=True)

    def run(m: Interpreter, f: Frame) -> Value:
        result = code(m, f)
        return result if result.type is BOOL and result.data is not None else m.as_condition(result, node, f)

    return run


def full_expression(code: Code, node: ir.Expr) -> Code:
    """Destroys the temporaries that it has made."""

    def run(m: Interpreter, f: Frame) -> Value:
        result = code(m, f)
        if m.temporaries:
            m.end_expression(f)
        return result

    return run if "(" in node.text or "{" in node.text else code


def _conditional(node: ir.Conditional, names: Locals, as_place: bool | None = None) -> Code:
    sides = (node.then, node.otherwise)
    if as_place is None and any(isinstance(side, (ir.Number, ir.Binary, ir.Null)) for side in sides):
        as_place = False
    operands = [
        _conditional(side, names, as_place) if isinstance(side, ir.Conditional) else operand(side, names)
        for side in sides
    ]
    types = [type_alone(side, code) for side, code in zip(sides, operands, strict=True)]
    return conditional(node, condition(node.condition, names), operands, types, as_place)


def _cast(node: ir.Cast, names: Locals) -> Code:
    type_of = compile_type(node.type, names)
    if not is_plainly_scalar(node.type):
        source = operand(node.operand, names)
        return lambda m, f: cast(m, source(m, f), type_of(m, f), node, f)
    inner = value(node.operand, names, keeps_objects=True)

    def run(m: Interpreter, f: Frame) -> Value:
        given, wanted = inner(m, f), type_of(m, f)
        if given.type.rank == NO_RANK:
            return cast(m, given, wanted, node, f)
        return m.coerce(given, wanted.type, node, f)

    return run


def _braces(node: ir.Braces, names: Locals) -> Code:
    groups = [arguments([item], names) for item in node.items] if _may_change(node.items[1:]) else None
    items = arguments(node.items, names) if groups is None else None
    type_of = compile_type(node.type, names) if node.type else None

    def run(m: Interpreter, f: Frame) -> Value:
        listed = items(m, f) if items else [_as_it_is(m, x) for group in groups or () for x in group(m, f)]
        braces = Value(BRACES, (listed, node.designators))
        return m.coerce(braces, type_of(m, f).type, node, f) if type_of else braces

    return run


def _may_change(nodes: Sequence[ir.Node]) -> bool:
    compound = (node for node in nodes if node.__class__ not in (ir.Number, ir.Name))
    return any(isinstance(inner, (*_CHANGES, ir.Call)) for node in compound for inner in node.walk())


def _as_it_is(m: Interpreter, item: Value) -> Value:
    """Braces evaluate their items in order, so a later one does not change the number in an earlier one."""
    memory = item.memory if isinstance(item, Ref) and item.data.__class__ is int else None
    held = memory.slots.get(item.data) if memory and memory.space == m.private_space else None
    return item if held is None or held.type is not item.type else _with_value(item, held)


def _with_value(ref: Value, held: Value) -> Ref:
    """The same object, but reading it gives `held`."""
    again = ref_at(ref, ref.type, ref.cv)
    again.slots = {0: held}
    return again


def _size_of(node: ir.SizeOf, names: Locals) -> Code:
    inner = node.operand
    find: Callable[[Interpreter, Frame], Any]
    if isinstance(inner, (ir.Name, ir.NamedType)):
        find = entity(inner, names)
    elif isinstance(inner, ir.TypeExpr):
        find = compile_type(inner, names)
    elif isinstance(inner, ir.String):
        text = string_bytes(inner)
        find = constant(Value(array_of(CHAR, None if text is None else len(text)), None))
    else:
        code = operand(inner, names)
        alone = type_alone(inner, code)
        find = (
            (lambda m, f: alone(m, f, UNKNOWN)) if _may_change([inner]) else lambda m, f: m.quietly(code, f)
        )

    def run(m: Interpreter, f: Frame) -> Value:
        found = find(m, f)
        if isinstance(found, Pack):
            return Value(UNSIGNED_LONG, len(found.items))
        type_ = m.type_named(found, node, f)
        if type_.size is None:
            if type_.name.startswith("std::vector<") and not type_.name.endswith(("]", "<bool>")):
                return m.measured(Value(UNSIGNED_LONG, _VECTOR_BYTES, SIZEOF), type_, node)
            return Value(UNSIGNED_LONG, None, UNMODELLED | SIZEOF)
        alignment = getattr(found, "alignment", None) or type_.alignment
        return m.measured(
            Value(UNSIGNED_LONG, type_.size if node.operator == "sizeof" else alignment, SIZEOF), type_, node
        )

    return run


def _new(node: ir.New, names: Locals) -> Code:
    type_of, count = compile_type(node.type, names), value(node.count, names) if node.count else None
    given = None if node.arguments is None else arguments(node.arguments, names)
    placement = value(node.placement[0], names) if node.placement and not count else None

    def run(m: Interpreter, f: Frame) -> Value:
        type_, where = type_of(m, f).type, placement and placement(m, f)
        values = given(m, f) if given else None
        if where is None or not isinstance(where.type, PointerType):
            return m.new(type_, count(m, f) if count else None, values, node, f)
        m.construct(ref_at(where, type_), values, node, f)
        return where.retyped(pointer_to(type_))

    return run


def _delete(node: ir.Delete, names: Locals) -> Code:
    pointer = value(node.operand, names)
    return lambda m, f: m.delete(pointer(m, f), node, f)


def _statement_expression(node: ir.StatementExpression, names: Locals) -> Code:
    visible = dict(names)
    return lambda m, f: m.run_statements(node, visible, f)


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
    ir.Null: lambda node, names: constant(Value(NULL_POINTER, 0)),
    ir.Name: named_value,
    ir.Member: _member,
    ir.Index: _index,
    ir.Call: _call,
    ir.KernelCall: _kernel_call,
    ir.Unary: _unary,
    ir.Step: _change,
    ir.Binary: _binary,
    ir.Assign: _change,
    ir.Conditional: _conditional,
    ir.Cast: _cast,
    ir.Braces: _braces,
    ir.SizeOf: _size_of,
    ir.New: _new,
    ir.Delete: _delete,
    ir.Throw: lambda node, names: lambda m, f: m.abort(node),
    ir.Lambda: lambda node, names: compile_lambda(node, names, operand),
    ir.StatementExpression: _statement_expression,
    ir.Expansion: _fold,
    ir.Unsupported: _unsupported,
}
