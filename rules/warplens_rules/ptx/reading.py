"""From the text of a function's body, or of an `asm` statement, to its instructions."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from warplens_rules.library.instructions.formats import TYPES
from warplens_rules.library.instructions.integers import CARRY
from warplens_rules.library.instructions.table import Operand, Refused
from warplens_rules.model.types import DOUBLE, FLOAT, LONG, Type, extent
from warplens_rules.values.conversions import from_bits, wrapped
from warplens_rules.values.value import Value

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.S)
_STATEMENT = re.compile(r"[\s;]*(?:\.loc\s([^\n]*)|([{}])|([$%\w]+)\s*:(?!:)|([^;\s][^;]*))")
_INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[$%\w]+)\s+)?([a-z][\w.:]*)(.*)", re.S)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,])+")
_NAME = re.compile(r"[A-Za-z_$%][\w$]*(\.[xyz])?")
_VARIABLE = re.compile(r"(.*?)([$%\w]+)((?:\s*\[\s*\d*\s*\])*)\s*(?:=(.*))?", re.S)
_NUMBERED = re.compile(r"(.*?)\d+")
# Their first operand is read. An instruction whose first is an address writes no register either.
_GIVES_NOTHING = re.compile(r"(bar|barrier)\b(?!.*\.red)|(nanosleep|brx|call|bra|cp|tcgen05|stackrestore)\b")
_CARRIES = ("addc", "subc", "madc")

# A file's number, a line and a column.
Location = tuple[int, int, int]


class Variable(NamedTuple):
    """`size` is None for an array whose length is left open."""

    name: str
    space: str
    type: Type
    size: int | None
    alignment: int
    initial: str = ""


@dataclass(eq=False, slots=True)
class Instruction:
    """`operands` is None if they can't be read."""

    opcode: str
    operands: tuple[Operand, ...] | None
    guard: Operand | None = None
    # Where its source is, and then the calls through which that was inlined.
    locations: tuple[Location, ...] = ()

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def written(self) -> list[str]:
        """The registers that it sets."""
        gives = self.operands and not _GIVES_NOTHING.match(self.opcode)
        names = (
            [part.name for part in self.operands[0].parts if part.kind == "register"]
            if self.operands and gives
            else []
        )
        return [*names, CARRY.name] if ".cc" in self.opcode else names

    @property
    def read(self) -> list[str]:
        operands = self.operands or ()
        only_sets = operands and operands[0].kind != "address" and self.name != "wgmma" and self.written
        used = [*operands[bool(only_sets) :], *filter(None, [self.guard]), *[CARRY] * (self.name in _CARRIES)]
        return [each.name for each in inside(used) if each.kind == "register"]


def inside(operands: list[Operand] | tuple[Operand, ...]) -> Iterator[Operand]:
    """The operands, and all that they are made of."""
    for operand in operands:
        yield operand
        if operand.items or operand.terms:
            yield from inside((*operand.terms, *operand.items))


@dataclass
class Body:
    """A name that an inner pair of braces declares has a suffix that makes it unique."""

    instructions: list[Instruction] = field(default_factory=list)
    # The index of the instruction that follows each label.
    labels: dict[str, int] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    # The labels that an indexed branch chooses from.
    tables: dict[str, tuple[Operand, ...]] = field(default_factory=dict)


class _Scope:
    def __init__(self, parent: _Scope | None, suffix: str) -> None:
        self.parent, self.suffix = parent, suffix
        self.names: dict[str, Operand] = {}
        # For `.reg .b32 %r<9>`, by `%r`.
        self.ranges: dict[str, Type] = {}

    def declare(self, name: str, type_: Type | None = None) -> Operand:
        operand = self.names[name] = Operand("register" if type_ else "symbol", name + self.suffix, type_)
        return operand

    def find(self, name: str) -> Operand:
        if name in self.names:
            return self.names[name]
        if self.ranges and (numbered := _NUMBERED.fullmatch(name)) and numbered[1] in self.ranges:
            return self.declare(name, self.ranges[numbered[1]])
        return self.parent.find(name) if self.parent else self.declare(name)


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda match: match[1] or "", text)


def split(text: str) -> list[str]:
    """At the commas outside brackets."""
    return [piece for match in _OPERAND.findall(text) if (piece := match.strip())]


def literal(text: str) -> Value:
    """Raises ValueError for anything but a number, or sums and products of whole ones."""
    text = "".join(text.split())
    while text[:1] == "(" and text.find(")") == len(text) - 1:
        text = text[1:-1]
    if re.fullmatch(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", text):
        return from_bits(int(text[2:], 16), FLOAT if text[1] in "fF" else DOUBLE)
    if re.fullmatch(r"-?\d*(\.\d*(e[-+]?\d+)?|e[-+]?\d+)", text):
        return Value(DOUBLE, float(text))
    terms = (term.split("*") for term in re.sub(r"(?<=\w)-", "+-", text).split("+"))
    return Value(LONG, wrapped(sum(math.prod(map(_whole_number, factors)) for factors in terms), LONG))


def _whole_number(text: str) -> int:
    digits = text.rstrip("Uu")
    return int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0)


def variable(text: str) -> Variable:
    """From its declaration. Raises Refused for a type that is not known."""
    match = _VARIABLE.fullmatch(text.strip())
    words = re.findall(r"\.(\w+)", match[1]) if match else []
    type_ = next((TYPES[word] for word in words if word in TYPES), None)
    if match is None or type_ is None:
        raise Refused
    space = next(
        word for word in (*words, "") if word in ("shared", "global", "const", "local", "param", "reg", "")
    )
    lengths = [length.strip() for length in re.findall(r"\[([^\]]*)\]", match[3])]
    step = extent(type_) * next((int(word[1]) for word in words if word in ("v2", "v4")), 1)
    size = step * math.prod(map(int, lengths)) if all(lengths) else None
    # The alignment after `.ptr` is that of what a parameter points to.
    aligned = re.search(r"\.align\s+(\d+)", match[1].partition(".ptr")[0])
    return Variable(
        match[2], space, type_, size, int(aligned[1]) if aligned else step, (match[4] or "").strip()
    )


def _operand(text: str, scope: _Scope) -> Operand:
    if text == "_":
        return Operand("sink")
    if _NAME.fullmatch(text):
        return scope.find(text)
    if text[0] == "[" and text[-1] == "]":
        first, *more = split(text[1:-1])
        return _address(first, tuple(_operand(each, scope) for each in more), scope)
    if text[0] == "!":
        inner = _operand(text[1:].strip(), scope)
        return Operand(inner.kind, inner.name, inner.type, negated=True)
    if "|" in text and text[0] != "{":
        return Operand("list", items=tuple(_operand(part.strip(), scope) for part in text.split("|")))
    if text[0] == "{" or (text[0] == "(" and not re.match(r"\(\s*[-\d]", text)):
        return Operand("list", items=tuple(_operand(part, scope) for part in split(text[1:-1])))
    if "+" in text and _NAME.match(text):
        return _address(text, (), scope)
    return Operand("number", values={None: literal(text)})


def _address(text: str, items: tuple[Operand, ...], scope: _Scope) -> Operand:
    pieces = [piece.strip() for piece in re.sub(r"(?<=[\w])\s*-", "+-", text).split("+")]
    terms = tuple(scope.find(piece) for piece in pieces if _NAME.fullmatch(piece))
    offset = sum(literal(piece).data for piece in pieces if not _NAME.fullmatch(piece))
    return Operand("address", items=items, terms=terms, offset=offset)


def _declare(text: str, scope: _Scope, body: Body) -> None:
    if text.startswith(".reg"):
        match = re.fullmatch(r"\.reg\s*\.(\w+)\s+([^.]*)", text.strip())
        if match is None or match[1] not in TYPES:
            raise Refused
        for name in split(match[2]):
            if "<" in name:
                scope.ranges[name.partition("<")[0].strip()] = TYPES[match[1]]
            else:
                scope.declare(name, TYPES[match[1]])
    elif text.startswith((".shared", ".local", ".param", ".global", ".const")):
        found = variable(text)
        name = scope.declare(found.name).name
        body.variables[name] = found._replace(name=name)


class _Chains:
    """A `.loc` names only the call around it. Where that was inlined is spelled out once, at its first use.

    So of a function that is inlined twice, it is later left open which copy is meant. The one is taken that
    has most calls in common with the code before it.
    """

    def __init__(self) -> None:
        self._known: dict[Location, dict[tuple[Location, ...], None]] = {}
        self.last: tuple[Location, ...] = ()
        # Whether `last` has had no instruction yet, and so may be a link of a chain being spelled out.
        self.is_fresh = False
        self._recent: tuple[Location, ...] = ()

    def read(self, text: str) -> None:
        numbers = re.findall(r"(?<![\w$+])(\d+)\s+(\d+)\s+(\d+)", text)
        here, *around = ((int(file), int(line), int(column)) for file, line, column in numbers)
        outer: tuple[Location, ...] = ()
        if around and self.is_fresh and self.last[0] == around[0]:
            outer = self.last
        elif around:
            outer = max(reversed(self._known.get(around[0], {tuple(around): None})), key=self._likeness)
        self.last, self.is_fresh = (here, *outer), True
        self._known.setdefault(here, {})[self.last] = None
        # Line 0 marks code that belongs to no one line.
        self._recent = self.last if self.last[-1][1] else self._recent

    def _likeness(self, chain: tuple[Location, ...]) -> int:
        pairs = zip(reversed(chain), reversed(self._recent), strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0][:2] == pair[1][:2], pairs))


def read_body(text: str, registers: Mapping[str, Type]) -> Body:
    """`text` has no comments, and `registers` are declared around it. A bad declaration raises Refused."""
    body, scope, opened = Body(), _Scope(None, ""), 0
    for name, type_ in registers.items():
        scope.declare(name, type_)
    # A label may be used before it is met, so operands are read last.
    pending: list[tuple[Instruction, str, str | None, _Scope]] = []
    tables: list[tuple[str, str, _Scope]] = []
    chains, last_label = _Chains(), ""
    for location, brace, label, statement in _STATEMENT.findall(text):
        if location:
            chains.read(location)
        elif brace:
            opened += 1
            scope = _Scope(scope, f"#{opened}") if brace == "{" else scope.parent or scope
        elif label:
            body.labels[last_label := scope.declare(label).name] = len(body.instructions)
        elif statement.startswith(".branchtargets"):
            tables.append((last_label, statement.removeprefix(".branchtargets"), scope))
        elif statement.startswith("."):
            _declare(statement, scope, body)
        else:
            match = _INSTRUCTION.fullmatch(statement)
            body.instructions.append(
                Instruction(match[2] if match else statement.split()[0], None, None, chains.last)
            )
            chains.is_fresh = False
            if match:
                pending.append((body.instructions[-1], match[3], match[1], scope))
    for label, listed, scope in tables:
        body.tables[label] = tuple(map(scope.find, split(listed)))
    for instruction, listed, guard, scope in pending:
        try:
            instruction.guard = _operand(guard, scope) if guard else None
            instruction.operands = tuple(_operand(each, scope) for each in split(listed))
        except ValueError:
            continue
    return body
