"""A signed `/` or `%` on an index that is never negative pays for a sign that it cannot have.

Signed division rounds towards zero, so the compiler corrects for a negative dividend unless it can rule one
out. For a power of two that makes five PTX instructions of a `%` that would be one mask, and four of a `/`
that would be one shift. For other divisors `unsigned` may be no shorter, so the finding is only a hint:
compare the PTX. A kernel that waits on memory runs as fast either way.

The rule reports a variable that comes from `threadIdx` or `blockIdx` when every value that it is given is
provably at least 0. A subtraction, a parameter, loaded data, or a pointer or reference to the variable
ends the proof. A plain `int i = ...` with no division gets no finding, only the action on request.

## Example

```cuda
__global__ void stripes(int *out)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = i % 8;
}
```

## Instead

```cuda
__global__ void stripes(int *out)
{
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = i % 8;
}
```

## Fix

Makes the variable unsigned, and keeps its width. It is safe when no use changes meaning. It is unsafe when
the variable takes part in a subtraction, meets a signed value that may be negative, or is passed to `printf`
or another function of the toolkit, and where another `#if` branch may use it or change what it meets. There
is no fix where it would choose another overload or deduce another type.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from warplens_rules.checks.changes import changes_of
from warplens_rules.checks.finding import Fix, Offer, Severity
from warplens_rules.checks.fixing.edits import fixes, quoted
from warplens_rules.checks.fixing.other_branches import may_differ, whole_expression
from warplens_rules.checks.performance.signs import Signs, is_signed
from warplens_rules.checks.performance.unsigned import Risk, one_variable, risks, specifiers, whole_statement
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, trees_in_file
from warplens_rules.model import ir
from warplens_rules.model.types import INT, IntType

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_DEEPEST = 8
_DIVIDES = re.compile("[/%]")


@dataclass(frozen=True)
class _Index:
    """`together` are the variables that the fix changes: none with no fix, several in a loop's head."""

    variable: ir.Variable
    statement: ir.Declare
    together: tuple[ir.Variable, ...]
    risk: Risk | None
    division: ir.Expr | None
    by_power_of_two: bool


def _check(analysis: Analysis) -> Iterator[Problem | Offer]:
    def matters(function: ir.Function) -> bool:
        return function.runs_on_device and (analysis.options.offers or bool(_DIVIDES.search(function.text)))

    for tree in trees_in_file(analysis, matters):
        for index in _kept_indices(analysis, tree):
            fix = _fix(analysis, tree, index)
            span = analysis.span(index.division) if index.division else None
            if span and not span.from_macro:
                severity: Severity = "information" if index.by_power_of_two else "hint"
                yield Problem(severity, span, _message(analysis, index), fixes=fix)
            if fix:
                alone = len(index.statement.declarations) == 1
                yield Offer(
                    RULE.name, analysis.span(index.statement if alone else index.variable.name_at), fix[0]
                )


def _message(analysis: Analysis, index: _Index) -> str:
    name, symbol = index.variable.name, getattr(index.division, "operator", "")
    message = (
        f"`{name}` is never negative, yet its `{symbol}` is compiled with sign handling. Make it unsigned"
    )
    if index.by_power_of_two:
        message += f", and this becomes one {'mask' if symbol == '%' else 'shift'}."
    else:
        message += " and compare the PTX: a saving is certain only for a constant power of two."
    if index.risk:
        message += f" Check {quoted(analysis, index.risk.node)}, whose meaning may change with it."
    return message


def _fix(analysis: Analysis, tree: Tree, index: _Index) -> tuple[Fix, ...]:
    if not index.together:
        return ()
    if len(index.together) == len(index.statement.declarations):
        parts = whole_statement(analysis, index.statement)
    else:
        parts = one_variable(analysis, index.statement, index.variable)
    names = " and ".join(f"`{each.name}`" for each in index.together)
    uses = (use for each in index.together for use in changes_of(tree).uses[each])
    affected = (*index.together, *(whole_expression(tree, use) for use in uses))
    # An action on request is never applied unasked, so it is spared the search.
    safe = index.division is not None and index.risk is None and not may_differ(analysis, tree, affected)
    return fixes(f"Make {names} unsigned", *parts, safe=safe)


def _kept_indices(analysis: Analysis, tree: Tree) -> list[_Index]:
    """They outlast the edits that change neither the function nor what it names."""
    kept, code = vars(tree), analysis.program.dependencies(tree.function)
    if __name__ not in kept or kept[__name__][0] != code:
        kept[__name__] = code, _indices(Signs(analysis, tree.function))
    found: list[_Index] = kept[__name__][1]
    return found


def _indices(signs: Signs) -> list[_Index]:
    statements = {
        each: statement
        for each in signs.indices
        if isinstance(statement := signs.tree.parent[each], ir.Declare)
        and is_signed(signs.typer.declared(each))
        and specifiers(statement)
    }
    divisions: dict[ir.Variable, tuple[ir.Expr, bool]] = {}
    for node, dividend, divisor in _signed_divisions(signs) if statements else ():
        variable = next((each for each in _addends(signs, dividend) if each in statements), None)
        if variable and signs.typer.declared(variable) is signs.typer.of(dividend):
            power = _is_power_of_two(signs, divisor)
            if variable not in divisions or power > divisions[variable][1]:
                divisions[variable] = node, power
    return [
        _Index(each, statement, *_change(signs, each, statement), *divisions.get(each, (None, False)))
        for each, statement in statements.items()
    ]


def _change(
    signs: Signs, variable: ir.Variable, statement: ir.Declare
) -> tuple[tuple[ir.Variable, ...], Risk | None]:
    together: tuple[ir.Variable, ...] = (variable,)
    if not isinstance(signs.tree.parent[statement], ir.Block | ir.Case):
        together = tuple(each for each in statement.declarations if isinstance(each, ir.Variable))
        if not all(map(signs.never_negative, together)):
            return (), None
    found = [risk for each in together for risk in risks(signs, each)]
    if blocking := next((each for each in found if each.may_not_compile), None):
        return (), blocking
    return together, next(iter(found), None)


def _signed_divisions(signs: Signs) -> Iterator[tuple[ir.Expr, ir.Expr, ir.Expr]]:
    """Each with its dividend and divisor."""
    operations: list[tuple[ir.Binary | ir.Assign, ir.Expr, ir.Expr]] = [
        *((each, each.left, each.right) for each in signs.tree.all(ir.Binary)),
        *((each, each.target, each.value) for each in signs.tree.all(ir.Assign)),
    ]
    for node, dividend, divisor in operations:
        if (
            node.operator in ("/", "%")
            and signs.is_natural(dividend)
            and not _shows_its_sign(signs, dividend)
        ):
            left, right = signs.typer.of(dividend), signs.typer.of(divisor)
            if isinstance(left, IntType) and isinstance(right, IntType) and divisor.text != "1":
                stays_signed = right.signed or right.size < INT.size
                if left.signed and stays_signed and right.size <= left.size:
                    yield node, dividend, divisor


def _addends(signs: Signs, node: ir.Expr) -> Iterator[ir.Variable]:
    """The variables whose type the expression takes on."""
    if isinstance(node, ir.Binary) and node.operator in ("+", "*"):
        yield from _addends(signs, node.left)
        yield from _addends(signs, node.right)
    elif variable := signs.changes.variable.get(node):
        yield variable


def _shows_its_sign(signs: Signs, node: ir.Node, depth: int = 0) -> bool:
    """Whether the compiler sees a clear top bit, as after a mask or an unsigned division."""
    if depth > _DEEPEST:
        return False
    match node:
        case ir.Number() | ir.Binary(operator="&"):
            return True
        case ir.Binary(operator="/" | "%" | ">>", left=left):
            return not is_signed(signs.typer.of(left)) or _shows_its_sign(signs, left, depth + 1)
        case ir.Binary(operator="+" | "*", left=left, right=right):
            return _shows_its_sign(signs, left, depth + 1) and _shows_its_sign(signs, right, depth + 1)
        case ir.Name() if (variable := signs.changes.variable.get(node)) and not signs.changes.writes[
            variable
        ]:
            value = variable.initial
            if value is None:
                return False
            type_ = signs.typer.of(value)
            widened = not is_signed(type_) and (type_.size or 8) < (signs.typer.declared(variable).size or 0)
            return widened or _shows_its_sign(signs, value, depth + 1)
    return False


def _is_power_of_two(signs: Signs, divisor: ir.Expr) -> bool:
    """`warpSize` does not count: PTX reads it as a value."""
    value, written = signs.typer.value(divisor), signs.tree.only_value(divisor) or divisor
    return isinstance(value, int) and value.bit_count() == 1 and "warpSize" not in written.text


RULE = Rule("signed-index", "performance", _check)
