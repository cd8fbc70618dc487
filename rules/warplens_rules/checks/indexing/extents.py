"""Finds rows and columns that are joined into one index, or split from it, with the wrong extent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace as replace_fields
from itertools import permutations
from math import prod
from typing import NamedTuple

from warplens_rules.analysis.launch_view import BufferView
from warplens_rules.analysis.made_up import dimensions
from warplens_rules.checks.fixing.edits import fixes, quoted, replace, source_text
from warplens_rules.checks.indexing.configuration import Configuration, Threads, axis_of
from warplens_rules.checks.indexing.formulas import Access, Formula, Indices
from warplens_rules.checks.rule import Problem
from warplens_rules.checks.tree import remembered
from warplens_rules.judge.facts import OutOfBounds, Race
from warplens_rules.model import ir
from warplens_rules.model.types import PointerType
from warplens_rules.values.sums import is_linear, origin, plus, stride, times, upper_bound
from warplens_rules.values.terms import ZERO, Term


class _Flattening(NamedTuple):
    formula: Formula
    access: Access
    row: Term
    rows: Term
    column: Term
    columns: Term


@remembered
def _flattenings(indices: Indices) -> list[_Flattening]:
    """Those whose stride is the row's own limit. They are right for square data."""
    found = []
    for access in indices.accesses:
        bounds = [bound for guard in access.guards if (bound := upper_bound(guard))]
        for (row, rows), (column, columns) in permutations(bounds if access.formulas else (), 2):
            if rows == columns or not row.coordinates.isdisjoint(column.coordinates):
                continue
            flat = plus(times(row, rows), column)
            # A third guard, as on a triangle, may keep the column short.
            guards = sum(not each.coordinates.isdisjoint(column.coordinates) for each in access.guards)
            if guards == 1 and origin(flat) is ZERO:
                matching = (each for each in access.formulas if each.value == flat)
                found += [_Flattening(each, access, row, rows, column, columns) for each in matching]
    return found


def wrong_extents(indices: Indices, configuration: Configuration) -> Iterator[Problem]:
    analysis = configuration.analysis
    for each in _flattenings(indices):
        rows, columns = (configuration.number(limit, arguments=True) for limit in (each.rows, each.columns))
        if rows and columns and rows != columns and _goes_wrong(each, configuration, rows, columns):
            node = each.formula.node
            wrong = next((one for one in node.walk() if indices.values.get(one) is each.rows), None)
            spellings = (one for one, value in indices.values.items() if value == each.columns)
            right = next((one for one in spellings if one.at.chunk is node.at.chunk), None)
            name = (
                source_text(analysis, right) if isinstance(right, ir.Name | ir.Number | ir.Member) else None
            )
            yield configuration.problem(
                "warning",
                node,
                _message(
                    configuration, each.formula, each.access, rows, columns, f"`{name}`" if name else "that"
                ),
                fixes(f"Use `{name}`", replace(analysis, wrong, name), safe=False) if wrong and name else (),
            )


def unguarded_extents(indices: Indices, configuration: Configuration) -> Iterator[Problem]:
    """With one thread per element and no guards, the launch shows how many rows and columns there are."""
    for formula, access in _unguarded(indices):
        index, length = formula.value, _length(configuration, access.memory.name)
        extents = _extents(access, configuration)
        if length != prod(extents.values()):
            continue
        strides = {each: configuration.number(stride(index, each), arguments=True) for each in extents}
        axes = {each: each.label if each.op == "round" else axis_of(each) for each in extents}
        for axis in {*axes.values()}:
            down = {each: step for each, step in strides.items() if axes[each] == axis}
            across = {each: step for each, step in strides.items() if axes[each] != axis}
            rows, columns = (prod(map(extents.__getitem__, each)) for each in (down, across))
            if 1 < rows != columns > 1 and _counts(down, rows, extents) and _counts(across, 1, extents):
                message = _message(configuration, formula, access, rows, columns, "that")
                if "round" not in index.kinds:
                    message = _with_crossed_grid(indices, configuration, access, message)
                yield configuration.problem("warning", formula.node, message)


def _extents(access: Access, configuration: Configuration) -> dict[Term, int]:
    """How many values each coordinate of the index takes; 0 for a loop whose length is not known."""
    limits = dict(filter(None, map(upper_bound, access.guards)))
    return {
        each: configuration.extent(each)
        if each.op != "round"
        else configuration.number(limits.get(each, ZERO), arguments=True) or 0
        for each in access.index.coordinates
    }


def _with_crossed_grid(indices: Indices, configuration: Configuration, access: Access, message: str) -> str:
    """The formula may be right and the grid's axes swapped. The kernel's other accesses may tell which."""
    analysis, kernel = configuration.analysis, configuration.kernel
    (across, down, deep), (width, height, _) = configuration.grid, configuration.block
    x, y = across * width, down * height
    node = configuration.launch and configuration.launch.node
    outcomes = (each for each in analysis.outcomes(kernel) if each.run.grid == configuration.grid)
    seen = next((each for each in outcomes if (each.launch.site and each.launch.site.node) is node), None)
    if seen is None or x % height or y % width:
        return message
    crossed = replace_fields(seen.launch, grid=dimensions((y // width, x // height, deep)))
    if any(isinstance(each, OutOfBounds | Race) for each in analysis.runner.run(crossed).faults):
        return message
    advice = f"size the grid's x for {y} and its y for {x}"
    suspect = {each.memory.name for _, each in _unguarded(indices) if each.index == access.index}
    overrun = {each.memory for each in seen.run.of(OutOfBounds)}
    others = [
        parameter.name
        for parameter, value in zip(kernel.parameters, seen.launch.arguments, strict=False)
        if value.memory in overrun and parameter.name not in suspect
    ]
    if not others:
        return f"{message[:-1]}, or, if the grid's axes are swapped, {advice}."
    return (
        f"The grid's axes are swapped: it spans {x} along x and {y} along y, but the rows of "
        f"`{access.memory.name}` are laid out for the reverse, and `{others[0]}` is overrun. "
        f"To mend both, {advice}."
    )


@remembered
def _unguarded(indices: Indices) -> list[tuple[Formula, Access]]:
    return [
        (formula, access)
        for access in indices.accesses
        for formula in access.formulas
        if formula.value == access.index and is_linear(access.index)
        if all(each.is_uniform or _only_ends(each, access.index) for each in access.guards)
    ]


def _only_ends(guard: Term, index: Term) -> bool:
    """Whether it bounds the whole index, or the rounds of a loop."""
    bounded = (upper_bound(guard) or (ZERO,))[0]
    return bounded == index or bounded.op == "round"


def _counts(strides: dict[Term, int | None], step: int, extents: dict[Term, int]) -> bool:
    """Whether the coordinates together count from 0 in steps of `step`."""
    for coordinate in sorted(strides, key=lambda each: strides[each] or 0):
        if extents[coordinate] > 1 and strides[coordinate] != step:
            return False
        step *= extents[coordinate]
    return True


def wrong_splits(indices: Indices, configuration: Configuration) -> Iterator[Problem]:
    for node, divisor, modulus in _splits(indices):
        first, second = (configuration.number(each, arguments=True) or 0 for each in (divisor, modulus))
        if 1 < first != second > 1:
            effect = f"0 and {second} both give (0, 0)" if second < first else f"no index gives (0, {first})"
            yield configuration.problem(
                "warning",
                node,
                f"{quoted(configuration.analysis, node)} divides by {first}, but the remainder is taken by "
                f"{second}: {effect} as row and column. Use the length of a row for both.",
            )


@remembered
def _splits(indices: Indices) -> list[tuple[ir.Node, Term, Term]]:
    """`i / a` with `i % b`, where `i < a * b` and nothing else divides `i`."""
    divisions: dict[Term, dict[tuple[str, Term], ir.Node]] = defaultdict(dict)
    for node, value in indices.divisions:
        divisions[value.operands[0]].setdefault((value.op, value.operands[1]), node)
    bounds = (
        {upper_bound(guard) for access in indices.accesses for guard in access.guards} if divisions else set()
    )
    return [
        (found[one], one[1], other[1])
        for index, found in divisions.items()
        if len(found) == 2
        for one, other in permutations(found)
        if (one[0], other[0]) == ("/", "%")
        and one[1] != other[1]
        and (index, times(one[1], other[1])) in bounds
    ]


def _message(
    configuration: Configuration, formula: Formula, access: Access, rows: int, columns: int, right: str
) -> str:
    if columns < rows:
        effect = f"no row and column give {columns}"
    else:
        effect = f"row 0, column {rows} and row 1, column 0 both give {rows}"
    return (
        f"{quoted(configuration.analysis, formula.node)} multiplies the row by the number of rows ({rows}), "
        f"but a row of `{access.memory.name}` has {columns} elements: {effect}. Multiply by {right}."
    )


def _goes_wrong(flattening: _Flattening, configuration: Configuration, rows: int, columns: int) -> bool:
    """The first columns of a square matrix are indexed in the same way, so the buffer's size decides."""
    row, column = flattening.row, flattening.column
    last = {each: configuration.extent(each) - 1 for each in row.coordinates | column.coordinates}
    threads = Threads(configuration, last, arguments=True)
    if not (threads.knows(row) and threads.knows(column) and rows > 1 and threads.values(row) > 0):
        return False
    length = _length(configuration, flattening.access.memory.name)
    if length is None:
        by_threads = "round" not in row.kinds | column.kinds
        if columns < rows or not (flattening.access.writes and by_threads):
            return False
    elif length < rows * columns or length >= rows * rows > rows * columns:
        return False
    return bool(columns < rows or threads.values(column) >= rows)


def _length(configuration: Configuration, buffer: str) -> int | None:
    parameters = configuration.launch.parameters if configuration.launch else ()
    type_ = next((each.type for each in parameters if each.name == buffer), None)
    view = configuration.arguments.get(buffer)
    if isinstance(view, BufferView) and view.size and isinstance(type_, PointerType) and type_.target.size:
        return view.size // type_.target.size
    return None
