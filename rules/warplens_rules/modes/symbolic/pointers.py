"""Pointers that point into one of two memories, and what is known of a pointer's address."""

from __future__ import annotations

from warplens_rules.model.types import BOOL, LONG, VOID, IntType, PointerType
from warplens_rules.modes.symbolic.arguments import is_set
from warplens_rules.values.arithmetic import COMPARISONS
from warplens_rules.values.memory import Memory
from warplens_rules.values.terms import ONE, ZERO, Term, applied, constant, negated, term
from warplens_rules.values.value import Value, symbolic, term_of


class Choice(Memory):
    """`one` where the test holds, else `other`. None is what a null pointer points into."""

    foreign = may_be_null = True

    def __init__(self, test: Term, one: Memory | None, other: Memory | None) -> None:
        super().__init__(" or ".join(each.name for each in (one, other) if each), "unknown", None, VOID, None)
        self.test, self.one, self.other = test, one, other


def can_be_chosen(pointer: Value) -> bool:
    """Where paths meet, only pointers to memory that threads share stay known."""
    if pointer.memory is None:
        return bool(pointer.data == 0)
    return pointer.memory.space in ("global", "shared", "unknown")


def sides(memory: Memory | None) -> list[tuple[Memory | None, tuple[Term, ...]]]:
    """Each memory that it may be, with the tests under which it is."""
    if not isinstance(memory, Choice):
        return [(memory, ())]
    both = ((memory.one, memory.test), (memory.other, negated(memory.test)))
    return [(inner, (test, *more)) for side, test in both for inner, more in sides(side)]


def is_not_null(pointer: Value) -> Term | None:
    def in_memory(memory: Memory | None) -> Term:
        if isinstance(memory, Choice):
            return term("?", None, memory.test, in_memory(memory.one), in_memory(memory.other))
        return ZERO if memory is None else is_set(memory.name) if memory.may_be_null else ONE

    return applied("||", None, in_memory(pointer.memory), applied("!=", LONG, term_of(pointer), ZERO))


def on_addresses(symbol: str, left: Value, right: Value) -> Value | None:
    """The result of an operator with an address among its operands, where offsets alone would mislead."""
    one, other = left.memory, right.memory
    if one is other and symbol in COMPARISONS:
        return symbolic(BOOL, applied(symbol, LONG, term_of(left), term_of(right)))
    if one is other and symbol == "-" and isinstance(left.type, PointerType) and left.type.target.size:
        distance = applied("-", LONG, term_of(left), term_of(right))
        return symbolic(LONG, applied("/", LONG, distance, constant(left.type.target.size)))
    if symbol in ("==", "!="):
        for pointer, null in ((left, right), (right, left)):
            is_open = pointer.memory and pointer.memory.may_be_null and isinstance(pointer.type, PointerType)
            if is_open and null.memory is None and null.data == 0:
                test = is_not_null(pointer)
                return symbolic(BOOL, test if symbol == "!=" else test and negated(test))
    if symbol in COMPARISONS:
        return Value(BOOL, None) if Choice in (type(one), type(other)) else None
    address = left if one else right
    if isinstance(address.type, IntType) and (symbol not in ("+", "-") or (one and other)):
        # A caller's pointer may have any alignment.
        return Value(address.type, None)
    return None
