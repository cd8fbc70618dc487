"""Arithmetic on integers, and the instructions on their bits. Those on floats pass by."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from warplens_rules.library.instructions.formats import (
    SIGNED_OF,
    UNSIGNED_OF,
    as_type,
    element_type,
    of_integers,
)
from warplens_rules.library.instructions.table import (
    Form,
    Op,
    Operand,
    Refused,
    Step,
    by_element,
    computing,
    instruction,
)
from warplens_rules.model.types import BOOL, INT, LONG, UNSIGNED, IntType, Type
from warplens_rules.values.arithmetic import binary, unary
from warplens_rules.values.conversions import convert, spoiled_by, wrapped
from warplens_rules.values.value import Value

# The flag that `.cc` sets. No register can have this name.
CARRY = Operand("register", "the carry", UNSIGNED)
_SIGNS = {"add": "+", "sub": "-", "addc": "+", "subc": "-", "and": "&", "or": "|", "xor": "^"}
_WORD = 0xFFFFFFFF


def _integer_type(form: Form) -> IntType:
    type_ = form.type()
    if not isinstance(type_, IntType):
        raise Refused
    return type_


def _operator(symbol: str, type_: Type) -> Callable[[Value, Value], Value]:
    return lambda a, b: convert(binary(symbol, a, b), type_)


def _twice_as_wide(type_: IntType) -> IntType:
    return (SIGNED_OF if type_.signed else UNSIGNED_OF)[2 * type_.size]


def _bits(a: Any, type_: IntType) -> Any:
    return (a & (1 << type_.bits) - 1 if type_.size < 8 else a).astype(np.uint64)


def _ones(count: Any) -> Any:
    return (np.int64(1) << count) - 1


def clamped(value: Value, type_: IntType) -> Value:
    """The nearest number that the type holds."""
    source = value.type
    assert isinstance(source, IntType)
    low, high = max(type_.lowest, source.lowest), min(type_.highest, source.highest, LONG.highest)
    if source.highest > LONG.highest:
        return of_integers(type_, lambda a: np.where(a < 0, high, np.minimum(a, high)), value)
    return of_integers(type_, lambda a: np.clip(a, low, high), value)


def _saturated(symbol: str, a: Value, b: Value) -> Value:
    return clamped(binary(symbol, convert(a, LONG), b), INT)


def _with_carry(form: Form, symbol: str, type_: IntType, product: Callable[..., Value] | None = None) -> Step:
    form.takes(4 if product else 3)
    takes, gives, whole = form.name.endswith("c"), form.has("cc"), UNSIGNED_OF[type_.size]

    def run(op: Op) -> None:
        *first, b = (op.read(operand, type_) for operand in op.operands[1:])
        a, b = convert(product(*first) if product else first[0], whole), convert(b, whole)
        carry = op.read(CARRY, whole) if takes else Value(whole, 0)
        part = binary(symbol, a, b)
        total = binary(symbol, part, carry)
        if gives:
            passed = "<" if symbol == "+" else ">"
            op.write(CARRY, binary("|", binary(passed, part, a), binary(passed, total, part)))
        op.give(0, spoiled_by(convert(total, type_), a, b))

    return run


@instruction("add sub addc subc")
def _sum(form: Form) -> Step | None:
    type_, symbol = form.type(), _SIGNS[form.name]
    part = element_type(type_)
    if not isinstance(part, IntType):
        return None
    if form.name.endswith("c") or "cc" in form.modifiers:
        return _with_carry(form, symbol, part)
    apply = partial(_saturated, symbol) if type_ is INT and form.has("sat") else _operator(symbol, part)
    return computing(form, by_element(type_, apply), type_, type_)


def _high_half_of_64(signed: bool, a: Any, b: Any) -> Any:
    (a_high, a_low), (b_high, b_low) = (np.divmod(x.astype(np.uint64), np.uint64(1 << 32)) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    high = a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & _WORD) >> 32)
    return high.astype(np.int64) - ((a < 0) * b + (b < 0) * a if signed else 0)


def _product(form: Form, type_: IntType) -> tuple[Callable[[Value, Value], Value], IntType]:
    half = form.word("lo hi wide")
    if form.name.endswith("24"):

        def narrow(a: Any) -> Any:
            return a << 40 >> 40 if type_.signed else a & 0xFFFFFF

        return partial(of_integers, type_, lambda a, b: narrow(a) * narrow(b) >> 16 * (half == "hi")), type_
    if half == "lo":
        return _operator("*", type_), type_
    if half == "hi" and type_.size == 8:
        return partial(of_integers, type_, partial(_high_half_of_64, type_.signed)), type_
    wide, shift = _twice_as_wide(type_), Value(INT, type_.bits)

    def whole(a: Value, b: Value) -> Value:
        return convert(binary("*", convert(a, wide), convert(b, wide)), wide)

    if half == "wide":
        return whole, wide
    return (lambda a, b: convert(binary(">>", whole(a, b), shift), type_)), type_


@instruction("mul mad madc mul24 mad24")
def _multiply(form: Form) -> Step:
    type_ = _integer_type(form)
    product, result = _product(form, type_)
    if form.name.startswith("mul"):
        return computing(form, product, type_, type_)
    if form.name == "madc" or "cc" in form.modifiers:
        return _with_carry(form, "+", type_, product)
    add = partial(_saturated, "+") if result is INT and form.has("sat") else _operator("+", result)
    return computing(form, lambda a, b, c: add(product(a, b), c), type_, type_, result)


@instruction("div rem")
def _divide(form: Form) -> Step:
    form.takes(3)
    type_, symbol = _integer_type(form), "/" if form.name == "div" else "%"
    # The mode decides what comes of a division by zero.
    return lambda op: op.give(
        0, convert(op.m.arithmetic(symbol, op.value(1, type_), op.value(2, type_), op.node), type_)
    )


def _extreme(name: str, type_: IntType, a: Value, b: Value) -> Value:
    pick = np.minimum if name == "min" else np.maximum
    if type_.highest > LONG.highest:
        return of_integers(type_, lambda x, y: pick(_bits(x, type_), _bits(y, type_)), a, b)
    return of_integers(type_, pick, a, b)


@instruction("min max")
def _least_or_greatest(form: Form) -> Step | None:
    type_ = form.type()
    if not isinstance(part := element_type(type_), IntType):
        return None
    pick = partial(_extreme, form.name, part)
    apply = (lambda a, b: _extreme("max", part, pick(a, b), Value(part, 0))) if form.has("relu") else pick
    return computing(form, by_element(type_, apply), type_, type_)


@instruction("neg abs not cnot")
def _unary(form: Form) -> Step:
    type_ = _integer_type(form)
    if form.name == "abs":
        return computing(form, partial(of_integers, type_, np.abs), type_)
    symbol = "-" if form.name == "neg" else "!" if form.name == "cnot" or type_ is BOOL else "~"
    return computing(form, lambda a: convert(unary(symbol, a), type_), type_)


@instruction("sad")
def _distance(form: Form) -> Step:
    type_ = _integer_type(form)

    def apply(a: Value, b: Value, c: Value) -> Value:
        distance = binary("-", _extreme("max", type_, a, b), _extreme("min", type_, a, b))
        return convert(binary("+", distance, c), type_)

    return computing(form, apply, type_, type_, type_)


@instruction("and or xor")
def _logic(form: Form) -> Step:
    type_, symbol = _integer_type(form), _SIGNS[form.name]
    if type_ is BOOL:
        return computing(form, lambda a, b: binary(symbol, a, b).retyped(BOOL), BOOL, BOOL)
    return computing(form, _operator(symbol, type_), type_, type_)


@instruction("shl shr")
def _shift(form: Form) -> Step:
    type_ = _integer_type(form)
    # An index is mostly signed, and the bits that come of it are the same.
    type_ = SIGNED_OF[type_.size] if form.name == "shl" else type_
    return computing(form, _operator("<<" if form.name == "shl" else ">>", type_), type_, UNSIGNED)


def _length(bits: Any) -> Any:
    return np.bitwise_count(reduce(lambda x, shift: x | x >> shift, (1, 2, 4, 8, 16, 32), bits)).astype(
        np.int64
    )


def _reversed(bits: Any, width: int) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        low = np.uint64((2**64 - 1) // (2**shift + 1))
        bits = (bits & low) << shift | bits >> shift & low
    return bits >> 64 - width


@instruction("popc clz brev bfind")
def _count(form: Form) -> Step:
    type_, from_top = _integer_type(form), form.name == "bfind" and form.has("shiftamt")

    def highest(a: Any) -> Any:
        length = _length(_bits(np.where(a < 0, ~a, a) if type_.signed else a, type_))
        return np.where(length, type_.bits - length if from_top else length - 1, -1)

    meanings: dict[str, Callable[[Any], Any]] = {
        "popc": lambda a: np.bitwise_count(_bits(a, type_)),
        "clz": lambda a: type_.bits - _length(_bits(a, type_)),
        "brev": lambda a: _reversed(_bits(a, type_), type_.bits),
        "bfind": highest,
    }
    result = type_ if form.name == "brev" else UNSIGNED
    return computing(form, partial(of_integers, result, meanings[form.name]), type_)


@instruction("fns")
def _nth_set(form: Form) -> Step:
    def find(mask: int, base: int, offset: int) -> int:
        places = range(base, 32) if offset > 0 else range(base, -1 if offset else base - 1, -1)
        return [*(at for at in places if mask >> at & 1), *[-1] * 33][min(max(abs(offset), 1), 33) - 1]

    apply = partial(of_integers, _integer_type(form), np.vectorize(find, otypes=[np.int64]))
    types = (UNSIGNED, UNSIGNED, INT)
    return computing(form, lambda mask, base, n: apply(mask, binary("&", base, Value(INT, 31)), n), *types)


@instruction("bfe")
def _extract(form: Form) -> Step:
    type_ = _integer_type(form)

    def field(a: Any, start: Any, length: Any) -> Any:
        start, length = start & 255, np.minimum(length & 255, 64)
        if not type_.signed:
            return (_bits(a, type_) >> start.astype(np.uint64)).astype(np.int64) & _ones(length)
        return np.where(length, a >> start << 64 - length >> 64 - length, 0)

    return computing(form, partial(of_integers, type_, field), type_, UNSIGNED, UNSIGNED)


@instruction("bfi")
def _insert(form: Form) -> Step:
    def insert(a: Any, b: Any, start: Any, length: Any) -> Any:
        field = _ones(length & 255) << (start & 255)
        return b & ~field | a << (start & 255) & field

    type_ = _integer_type(form)
    return computing(form, partial(of_integers, type_, insert), type_, type_, UNSIGNED, UNSIGNED)


def _limit(form: Form) -> Callable[[Any], Any]:
    return form.pick({"clamp": lambda count: np.minimum(count, 32), "wrap": lambda count: count & 31})


@instruction("bmsk szext")
def _mask(form: Form) -> Step:
    type_, limit = _integer_type(form), _limit(form)

    def apply(a: Any, b: Any) -> Any:
        if form.name == "bmsk":
            return _ones(limit(b)) << limit(a)
        return a << 64 - limit(b) >> 64 - limit(b) if type_.signed else a & _ones(limit(b))

    return computing(form, partial(of_integers, type_, apply), type_, UNSIGNED)


@instruction("shf")
def _funnel(form: Form) -> Step:
    type_, limit, left = _integer_type(form), _limit(form), form.pick({"l": True, "r": False})

    def apply(low: Any, high: Any, count: Any) -> Any:
        return (high << 32 | low) >> (32 - limit(count) if left else limit(count))

    return computing(form, partial(of_integers, type_, apply), type_, type_, UNSIGNED)


@instruction("lop3")
def _table(form: Form) -> Step:
    def apply(a: Any, b: Any, c: Any, table: Any) -> Any:
        rows = (row for row in range(8) if int(table.max()) >> row & 1)
        chosen = ((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)
        return reduce(np.bitwise_or, chosen, a & 0)

    type_ = _integer_type(form)
    return computing(form, partial(of_integers, type_, apply), type_, type_, type_, UNSIGNED)


# For each mode of `prmt`, the selectors that the lowest two bits of its operand stand for.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@instruction("prmt")
def _permute(form: Form) -> Step:
    type_, mode = _integer_type(form), form.pick(_PERMUTATIONS, ())

    def apply(low: Any, high: Any, selectors: Any) -> Any:
        selectors, pool, result = np.array(mode)[selectors & 3] if mode else selectors, high << 32 | low, 0
        for place in range(4):
            selector = selectors >> 4 * place
            byte = pool >> 8 * (selector & 7) & 255
            result = result | np.where(selector & 8, (byte >> 7) * 255, byte) << 8 * place
        return result

    return computing(form, partial(of_integers, type_, apply), type_, type_, type_)


def _pieces(word: Any, bits: int, like: Type) -> list[Any]:
    part = (SIGNED_OF if like is INT else UNSIGNED_OF)[bits // 8]
    return [wrapped(word >> shift, part) for shift in range(0, 32, bits)]


@instruction("dp4a dp2a")
def _dot(form: Form) -> Step:
    first, second = form.types()
    bits, skipped = (8, 0) if form.name == "dp4a" else (16, form.pick({"lo": 0, "hi": 2}))

    def apply(a: Any, b: Any, c: Any) -> Any:
        return c + sum(map(np.multiply, _pieces(a, bits, first), _pieces(b, 8, second)[skipped:]))

    return computing(form, partial(of_integers, UNSIGNED, apply), UNSIGNED, UNSIGNED, UNSIGNED)


_VIDEO: dict[str, Callable[[Any, Any], Any]] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vavrg": lambda a, b: a + b + (a + b >= 0) >> 1,
    "vabsdiff": lambda a, b: abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
}
_ORDERS = {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater}


@instruction(" ".join(f"{name}{count}" for name in (*_VIDEO, "vset") for count in (2, 4)))
def _video(form: Form) -> Step:
    """On each byte or half of a word. An operand that selects among those is not read as a register."""
    *result, first, second = form.types()
    bits, sums = 32 // int(form.name[-1]), form.has("add")
    combine = _VIDEO.get(form.name[:-1]) or form.pick({**_ORDERS, "ge": np.greater_equal})
    part = (SIGNED_OF if result == [INT] else UNSIGNED_OF)[bits // 8] if form.has("sat") else None

    def apply(a: Any, b: Any, c: Any) -> Any:
        pairs = zip(_pieces(a, bits, first), _pieces(b, bits, second), strict=True)
        results = [combine(*pair).astype(np.int64) for pair in pairs]
        results = [np.clip(x, part.lowest, part.highest) for x in results] if part else results
        return (
            c + sum(results) if sums else sum((x & _ones(bits)) << bits * at for at, x in enumerate(results))
        )

    return computing(form, partial(of_integers, UNSIGNED, apply), UNSIGNED, UNSIGNED, UNSIGNED)


@instruction("cvt.pack.sat")
def _pack(form: Form) -> Step:
    part, *_ = form.types()
    if not isinstance(part, IntType) or part.size > 2:
        raise Refused

    def apply(a: Value, b: Value, *rest: Value) -> Value:
        high, low = (as_type(clamped(x, part), UNSIGNED_OF[part.size]) for x in (a, b))
        return of_integers(UNSIGNED, lambda x, y, c=0: c << 16 | x << part.bits | y, high, low, *rest)

    return computing(form, apply, *[INT] * (len(form.operands) - 1))
