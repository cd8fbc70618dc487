"""The table of PTX instructions, and all that a definition may ask of the code that it runs in.

A definition is called once for each place where its instruction is written, with the `Form`. It gives the
function that runs the instruction for all active lanes:

    @instruction("popc")
    def _count(form: Form) -> Step:
        type_ = form.type()
        return lambda op: op.give(0, of_integers(UNSIGNED, np.bitwise_count, op.value(1, type_)))
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypeVar

from warplens_rules.interpret.frames import Frame
from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.library.instructions.formats import TYPES, as_type, element_type, unpacked, vector
from warplens_rules.library.lanes import Lanes
from warplens_rules.library.table import Call, entries
from warplens_rules.model.ir import Node
from warplens_rules.model.types import LONG, FloatType, StructType, Type
from warplens_rules.semantics.entities import Foreign
from warplens_rules.values.arithmetic import displace, unary
from warplens_rules.values.conversions import convert, spoiled_by
from warplens_rules.values.textures import Texture
from warplens_rules.values.value import Value

T = TypeVar("T")
_SPACES = "global shared shared::cta shared::cluster local const param param::entry param::func"


class Refused(Exception):
    """This form of the instruction is not implemented."""


@dataclass(eq=False, slots=True)
class Operand:
    """A `list` is `{a, b}`, `(a, b)` or `a|p`, and a `sink` is `_`.

    An `address` is `[a + b + 8, c, {d, e}]`: the sum of its `terms` and its `offset`, and further `items`.
    """

    kind: Literal["register", "symbol", "number", "list", "address", "sink"]
    name: str = ""
    # A register's declared type.
    type: Type | None = None
    negated: bool = False
    items: tuple[Operand, ...] = ()
    terms: tuple[Operand, ...] = ()
    offset: int = 0
    # A number: as it is written under None, and as each type that it was read in.
    values: dict[Type | None, Value] = field(default_factory=dict)

    def number_as(self, type_: Type | None) -> Value:
        found = self.values.get(type_)
        if found is None:
            assert type_ is not None
            cast = convert if isinstance(type_, FloatType) else as_type
            found = self.values[type_] = cast(self.values[None], type_)
        return found

    @property
    def parts(self) -> tuple[Operand, ...]:
        return self.items if self.kind == "list" else (self,)


class Form:
    """An instruction as written. One with a modifier that its definition never asked about is refused."""

    def __init__(self, name: str, modifiers: Sequence[str], operands: tuple[Operand, ...]) -> None:
        # The name under which the definition was entered, and the words after it.
        self.name, self.modifiers, self.operands = name, modifiers, operands
        self.unread = list(modifiers)

    def words(self, pattern: str) -> list[str]:
        """The modifiers, in order, that one of these regular expressions matches. Spaces part them."""
        matches = re.compile("|".join(pattern.split())).fullmatch
        self.unread = [word for word in self.unread if not matches(word)]
        return [word for word in self.modifiers if matches(word)]

    def word(self, pattern: str, default: str = "") -> str:
        return next(iter(self.words(pattern)), default)

    def has(self, pattern: str) -> bool:
        return bool(self.words(pattern))

    def pick(self, meanings: Mapping[str, T], default: T | None = None) -> T:
        found = meanings.get(self.word(" ".join(meanings)), default)
        if found is None:
            raise Refused
        return found

    def types(self) -> list[Type]:
        return [TYPES[word] for word in self.words(" ".join(TYPES))]

    def type(self) -> Type:
        (only,) = self.types()
        return only

    def space(self) -> str:
        """`global`, `shared`, `shared::cluster`, `local`, `const`, `param`, or nothing if it is generic."""
        return self.word(_SPACES).removesuffix("::cta").removesuffix("::entry").removesuffix("::func")

    def takes(self, *counts: int) -> None:
        if len(self.operands) not in counts:
            raise Refused


class Op(ABC):
    """The running instruction. Its operands are counted from 0, as written, results included.

    `m.mask` holds the lanes that its guard admits. Values may be unknown, as they may for a primitive.
    """

    __slots__ = ("f", "lanes", "m", "node", "operands")
    m: Interpreter
    lanes: Lanes
    f: Frame
    # The place for its events.
    node: Node
    operands: tuple[Operand, ...]

    @abstractmethod
    def held(self, operand: Operand) -> Value:
        """What a register holds, or what a symbol stands for, in any type."""

    @abstractmethod
    def write(self, operand: Operand, value: Value) -> None:
        """The active lanes set a register. A narrower integer is extended by its own sign."""

    @abstractmethod
    def pointer(self, address: Value, space: str = "") -> Value:
        """The allocation and the offset that a number points to, for `ref_at`.

        Ask before any event: if lanes point into several allocations, the instruction starts again for each.
        """

    def texture(self, handle: Value) -> Texture:
        """Only compiled code has any."""
        raise Refused

    def read(self, operand: Operand, type_: Type | None = None) -> Value:
        if operand.kind == "number":
            return operand.number_as(type_)
        value = self.held(operand)
        if operand.negated:
            value = unary("!", value)
        return value if value.type is type_ or type_ is None else as_type(value, type_)

    def value(self, index: int, type_: Type | None = None) -> Value:
        return self.read(self.operands[index], type_)

    def values(self, index: int, type_: Type | None = None) -> list[Value]:
        return [self.read(part, type_) for part in self.operands[index].parts]

    def address(self, index: int, space: str = "") -> Value:
        """The `pointer` for an operand in square brackets."""
        operand = self.operands[index]
        if operand.kind != "address":
            raise Refused
        total = self.read(operand.terms[0]) if operand.terms else Value(LONG, 0)
        return self.displaced(total, [self.read(term) for term in operand.terms[1:]], operand.offset, space)

    def displaced(self, base: Value, more: list[Value], offset: int, space: str) -> Value:
        for steps in [*more, Value(LONG, offset)] if offset else more:
            start, base = base, Value(base.type, None)
            displace(start, base, steps, 1)
        return self.pointer(base, space)

    def give(self, index: int, *values: Value) -> None:
        """One value for each register of that operand. A further one, as for an absent `|p`, is dropped."""
        for part, value in zip(self.operands[index].parts, values, strict=False):
            if part.kind != "sink":
                self.write(part, value)

    def primitive(self, name: str, *given: Value) -> Value:
        """Calls CUDA's function of that name, whose meaning the instruction shares."""
        call = Call(self.m, Foreign(name), list(given), self.node, self.f)
        for entry in entries(name):
            if "device" in entry.where and (result := entry.run(call)) is not None:
                return result
        raise Refused


Step: TypeAlias = Callable[[Op], object]
# It gives None for a form that is not its own, which then goes to the next definition of that name.
Definition: TypeAlias = Callable[[Form], Step | None]
_DEFINITIONS: dict[str, list[Definition]] = {}


def instruction(names: str) -> Callable[[Definition], Definition]:
    """A name may take in the first modifiers, as `cp.async.bulk` does. The longest that fits comes first."""

    def enter(define: Definition) -> Definition:
        for name in names.split():
            _DEFINITIONS.setdefault(name, []).append(define)
        return define

    return enter


def decode(opcode: str, operands: tuple[Operand, ...]) -> Step | None:
    """None if the instruction is not implemented. A definition may also fail on a half-typed one."""
    words = opcode.split(".")
    for length in range(len(words), 0, -1):
        for define in _DEFINITIONS.get(name := ".".join(words[:length]), ()):
            form = Form(name, words[length:], operands)
            try:
                step = define(form)
            except (Refused, ValueError, IndexError, KeyError):
                continue
            if step is not None and not form.unread:
                return step
    return None


def computing(form: Form, apply: Callable[..., Value], *types: Type | None) -> Step:
    """The first operand becomes a function of the others, which are read in those types."""
    form.takes(1 + len(types))
    target, sources = form.operands[0], list(zip(form.operands[1:], types, strict=True))
    if target.kind != "register":
        raise Refused

    def run(op: Op) -> None:
        given = [op.read(operand, type_) for operand, type_ in sources]
        op.write(target, spoiled_by(apply(*given), *given))

    return run


def by_element(type_: Type, apply: Callable[..., Value]) -> Callable[..., Value]:
    """A function on numbers, for a type that may hold two."""
    if not isinstance(type_, StructType):
        return apply
    part = element_type(type_)

    def run(*given: Value) -> Value:
        columns = zip(*(unpacked(item, part) for item in given), strict=True)
        return vector([spoiled_by(apply(*column), *column) for column in columns], type_)

    return run
