"""What any caller of a kernel can be taken to keep to, as its own code shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from warplens_rules.analysis.proving.settings import BLOCK, GRID
from warplens_rules.model.run_request import Shape
from warplens_rules.model.types import IntType
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.solve.encoding import is_whole, powers_of_two, single_bit
from warplens_rules.solve.inquiry import Inquiry
from warplens_rules.values.events import Access
from warplens_rules.values.sums import conjuncts
from warplens_rules.values.terms import OPPOSITES, Term, built_in

_MOST_CASES = 32


def steering(summary: Summary) -> list[Term]:
    """The whole numbers that decide where a thread goes and what it accesses, each once."""

    def find() -> list[Term]:
        accesses = [*(x for x in summary.events if isinstance(x, Access)), *(x for x, _ in summary.private)]
        found = dict.fromkeys(
            [*(x.guard for x in (*summary.events, *accesses)), *(x.guard for x in summary.exits)]
        )
        found |= dict.fromkeys([*(x.offsets for x in accesses), *(x.goes_on for x in summary.loops)])
        forms = {x.label: form for x, form in (*summary.recurrences.items(), *summary.definitions.items())}
        pending = [*found]
        for each in pending:
            inner = (*each.operands, forms.get(each.label) if each.op == "carried" else None)
            for part in inner:
                if part is not None and part not in found and is_whole(part):
                    found[part] = None
                    pending.append(part)
        return pending

    return summary.kept("steering", find)


def unused_axes(summary: Summary) -> list[Term]:
    """The sizes along which the code tells no threads or blocks apart."""
    parts = set(steering(summary))

    def is_used(variable: str, axis: str) -> bool:
        is_read_whole = variable in summary.named and built_in(variable, axis) in parts
        return (
            f"{variable}.{axis}" in summary.named
            or is_read_whole
            or (axis == "x" and built_in(variable, axis) in parts)
        )

    return [
        size
        for sizes, index in ((BLOCK, "threadIdx"), (GRID, "blockIdx"))
        for size, axis in zip(sizes, "xyz", strict=True)
        if not is_used(index, axis) and not is_used(size.label[:-2], axis)
    ]


def sizes_in(summary: Summary) -> list[Term]:
    """The signed parameters that serve as a width, a divisor or an unsigned bound, their sign untested."""

    def find() -> list[Term]:
        found: dict[Term, None] = {}
        tested: set[Term] = set()
        for each in steering(summary):
            is_unsigned = isinstance(each.type, IntType) and not each.type.signed
            if each.op in OPPOSITES and (symbol := _tested_for_sign(each)):
                tested.add(symbol)
            is_product = each.op == "*" and all(x.number is None for x in each.operands)
            is_bound = is_unsigned and each.op in ("<", "<=", ">", ">=", "min", "max", "cast")
            if is_product or is_bound or each.op in ("/", "%", ">>"):
                found |= dict.fromkeys(x for operand in each.operands for x in _scalars(operand, summary))
        return [each for each in found if each not in tested and getattr(each.type, "signed", False)]

    return summary.kept("sizes", find)


def _tested_for_sign(test: Term) -> Term | None:
    for (symbol, limit), ops in ((test.operands, ("<", ">=")), (test.operands[::-1], (">", "<="))):
        if limit.number is not None and (limit.number < 0 or (limit.number == 0 and test.op in ops)):
            return symbol
    return None


def _scalars(value: Term, summary: Summary) -> Iterator[Term]:
    """The parameters and `__constant__` numbers that a value is made of, if all threads share it."""
    if value.op == "parameter" and not str(value.label).startswith("&"):
        yield value
    elif value.op == "load" and value.operands[0].number is not None:
        yield from [value] * (summary.memories[value.label].node is not None)
    elif value.op in ("+", "-", "*", "/", "cast", "<<") and not value.coordinates:
        yield from (each for operand in value.operands for each in _scalars(operand, summary))


def few_values(inquiry: Inquiry) -> tuple[Term, Sequence[int]] | None:
    """A parameter that the written conditions hold to a short range or to powers of two, with its values."""
    s, summary = inquiry.symbols, inquiry.summary
    written = (*inquiry.context.constraints, *(each.holds for each in inquiry.preconditions))
    zeros = (x.operands[0] for each in written for x in conjuncts(each) if _is_test_for_zero(x))
    powers = {symbol: powers_of_two(each) for each in zeros if (symbol := single_bit(each))}
    named = {part for each in written for part in each.parts}
    found: list[tuple[Term, Sequence[int]]] = []
    for symbol in (x for x in steering(summary) if x.op == "parameter" and x in named):
        low, high = s.algebra.real(s.value(symbol, s.first))
        if low < high and symbol in powers:
            found.append((symbol, [each for each in powers[symbol] if low <= each <= high]))
        elif 0 < high - low <= _MOST_CASES:
            found.append((symbol, range(int(low), int(high) + 1)))
    return min(found, key=lambda each: len(each[1]), default=None)


def _is_test_for_zero(test: Term) -> bool:
    return test.op == "==" and test.operands[1].number == 0


def blocks_for_arrays(summary: Summary, rank: int) -> list[Shape]:
    """The blocks that shared arrays could have been sized for, the largest first."""
    lengths: set[int] = {1 << bit for bit in range(2, 11)}
    for memory in summary.shared:
        type_ = memory.type
        while length := getattr(type_, "length", None):
            lengths.add(length)
            type_ = type_.element  # type: ignore[attr-defined]
    shapes: list[Shape] = [
        (x, x if rank > 1 else 1, x if rank > 2 else 1) for x in sorted(lengths, reverse=True)
    ]
    return [(x, y, z) for x, y, z in shapes if 32 <= x * y * z <= 1024]
