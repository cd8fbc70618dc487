"""What an unknown value is, in terms of the thread's position, the kernel's arguments and what it loads.

A term stands for a plain number. An operator converts its operands to its `type` and wraps its result into
it, but for a test, which gives 0 or 1. With no type, nothing wraps. A pointer's term is its byte offset.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from warplens_rules.model.types import UNSIGNED, Type
from warplens_rules.syntax.cached import cached_property

# The `op` of each symbol. The first three tell apart the times that code is run.
#   thread, block   `threadIdx.x` and `blockIdx.x`, and their kin
#   round           counts the rounds of a loop from 0
#   size            `blockDim.x`, `gridDim.x` and their kin
#   parameter       any other value that all threads share
#   unknown         may differ between any two threads, and between the rounds that are its operands
#   carried         an unknown that is its first operand in round 0 of its second
# Besides C++'s operators there are `number`, `cast`, `?`, `min`, `max`, and uninterpreted functions:
#   call            of its operands alone
#   load            of its offset, as long as the kernel does not store to that memory
# A summary for proofs has one more, and there a `round` means its loop's last one once that has ended:
#   common          of its operands, and of the block
COORDINATES = frozenset({"thread", "block", "round"})
SYMBOLS = COORDINATES | {"size", "parameter", "unknown", "carried"}
OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
# No index comes near these, while `s = s * s` doubles in size each time.
_LARGEST, _DEEPEST = 2000, 200

# A term lasts as long as something else refers to it, so edits leave none behind.
_interned: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()
_serials = count()


class Term:
    """Made by `term`, so that `is` compares them. `size` counts the nodes that it has when written out."""

    def __init__(self, op: str, type_: Type | None, operands: tuple[Term, ...], label: Any) -> None:
        self.op, self.type, self.operands, self.label = op, type_, operands, label
        self.serial = next(_serials)
        size = depth = 0
        for operand in operands:
            size += operand.size
            if operand.depth > depth:
                depth = operand.depth
        self.size: int = size + 1
        self.depth: int = depth + 1

    @cached_property
    def parts(self) -> frozenset[Term]:
        """Itself and all that it is made of."""
        return frozenset([self]).union(*[operand.parts for operand in self.operands])

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset([self.op]).union(*[operand.kinds for operand in self.operands])

    @cached_property
    def coordinates(self) -> frozenset[Term]:
        own = frozenset([self] if self.op in COORDINATES else ())
        return own.union(*[operand.coordinates for operand in self.operands])

    @property
    def is_uniform(self) -> bool:
        return not self.coordinates and "unknown" not in self.kinds

    @property
    def number(self) -> int | None:
        return self.label if self.op == "number" and self.label.__class__ is int else None

    def __repr__(self) -> str:
        inner = [repr(operand) for operand in self.operands]
        if self.op == "number" or self.op in SYMBOLS:
            return str(self.label)
        if self.op == "sum":
            products = (
                [str(times)] * (times != 1 or not each) + [*map(repr, each)] for each, times in self.label
            )
            return f"({' + '.join(sorted(' * '.join(each) for each in products))})"
        if self.op == "cast":
            return f"({self.type}){inner[0]}"
        if self.op == "?":
            return "({} ? {} : {})".format(*inner)
        if self.op.isalpha():
            return f"{self.label or self.op}({', '.join(inner)})"
        return f"({f' {self.op} '.join(inner)})"


def term(op: str, type_: Type | None, *operands: Term, label: Any = None) -> Term:
    key = (op, type_, operands, label)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Term(op, type_, operands, label)
    return found


@lru_cache(maxsize=1024)
def constant(value: int) -> Term:
    return term("number", None, label=value)


ZERO, ONE = constant(0), constant(1)


@cache
def built_in(variable: str, axis: str) -> Term:
    op = {"threadIdx": "thread", "blockIdx": "block"}.get(variable, "size")
    return term(op, UNSIGNED, label=f"{variable}.{axis}")


def applied(op: str, type_: Type | None, *operands: Term | None, label: Any = None) -> Term | None:
    """None if an operand has no term, or if the result would be too large to be of use."""
    if None in operands:
        return None
    found = term(op, type_, *operands, label=label)  # type: ignore[arg-type]
    return found if found.size <= _LARGEST and found.depth <= _DEEPEST else None


def negated(test: Term) -> Term:
    """That a float is not less than another does not make it greater or equal."""
    if test.op in OPPOSITES and (test.op in ("==", "!=") or hasattr(test.type, "bits")):
        return term(OPPOSITES[test.op], test.type, *test.operands)
    if test.op in ("&&", "||"):
        return term("||" if test.op == "&&" else "&&", None, *map(negated, test.operands))
    return term("==", None, test, ZERO)


def substitution(definitions: dict[Term, Term]) -> Callable[[Term], Term]:
    """Replaces symbols by their definitions, which may use each other."""
    done: dict[Term, Term] = {}

    def replaced(old: Term) -> Term:
        if not old.operands:
            return replaced(definitions[old]) if old in definitions else old
        if old not in done:
            if old in definitions:
                done[old] = replaced(definitions[old])
            else:
                operands = tuple([replaced(each) for each in old.operands])
                done[old] = (
                    old if operands == old.operands else term(old.op, old.type, *operands, label=old.label)
                )
        return done[old]

    return replaced
