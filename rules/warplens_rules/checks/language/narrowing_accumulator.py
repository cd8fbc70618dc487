"""Floating-point values summed into an integer.

Each addition to an integer drops the fraction, so a thousand terms of 0.9 sum to 0. The compiler gives no
warning. The same goes for `atomicAdd` on an integer, and for `std::accumulate` or `thrust::reduce` started
from `0`, whose type is the type of the sum. A term that is rounded or cast on purpose is not reported,
nor is one from a table that the host fills with whole numbers.

## Example

```cuda
__global__ void row_sums(const float *table, float *sums, int width)
{
    int total = 0;
    for (int k = 0; k < width; k++)
        total += table[threadIdx.x * width + k];
    sums[threadIdx.x] = total;
}
```

## Instead

```cuda
__global__ void row_sums(const float *table, float *sums, int width)
{
    float total = 0;
    for (int k = 0; k < width; k++)
        total += table[threadIdx.x * width + k];
    sums[threadIdx.x] = total;
}
```

## Fix

Gives a local accumulator the type of its terms. It is unsafe, since the result changes and the rounding may
be meant. It is not offered where an integer is required.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from warplens_rules.analysis.fitting import with_contents
from warplens_rules.checks.changes import changes_of
from warplens_rules.checks.finding import Fix, Related
from warplens_rules.checks.fixing.edits import fixes, quoted, replace
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.checks.tree import Tree, called_name, contains, tree_of, trees_in_file, typer_of
from warplens_rules.model import ir
from warplens_rules.model.types import BOOL, DOUBLE, FLOAT, UNKNOWN, FloatType, IntType, Type, extent
from warplens_rules.semantics.typer import Typer, element_type
from warplens_rules.values.conversions import from_bits
from warplens_rules.values.value import Value

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis

_INTEGER_OPERATORS = ("%", "&", "|", "^", "<<", ">>", "~")

# `s += x`, or an assignment of a sum.
_ADDS_TO = re.compile(r"[-+]=|=[^;]*?[^-+;][-+](?![-+>])")
_KEEP_WHOLE = ("pow", "exp2", "fabs", "fmin", "fmax", "min", "max")
_GIVE_WHOLE = ("ceil", "floor", "nearbyint", "rint", "round", "trunc")
_CONTENTS_BUDGET = 6_000
_VECTOR = re.compile(r"make_(?:float|double)[1-4]")


def check(analysis: Analysis) -> Iterator[Problem]:
    for tree in trees_in_file(analysis, _may_sum):
        typer = typer_of(analysis, tree.function)
        for assignment in tree.all(ir.Assign):
            if _accumulates(tree, assignment):
                yield from _sum(analysis, tree, typer, assignment)
        for call in tree.all(ir.Call):
            yield from _library_sum(analysis, tree, typer, call)


def _may_sum(function: ir.Function) -> bool:
    words, text = function.at.chunk.identifiers, function.text
    loops = not words.isdisjoint(("for", "while"))
    return bool(loops and _ADDS_TO.search(text)) or not words.isdisjoint(
        ("atomicAdd", "accumulate", "reduce")
    )


def _accumulates(tree: Tree, assignment: ir.Assign) -> bool:
    """Whether a loop adds to a target that outlives one iteration."""
    target, value = assignment.target, assignment.value
    if assignment.operator not in ("+", "-"):
        terms = [value]
        while isinstance(terms[0], ir.Binary) and terms[0].operator in ("+", "-"):
            terms[:1] = terms[0].left, terms[0].right
        if assignment.operator or len(terms) == 1 or all(term.text != target.text for term in terms):
            return False
    loop = next(
        (each for each in tree.ancestors(assignment) if isinstance(each, ir.Loop | ir.RangeLoop)), None
    )
    variable = tree.variable(target)
    return loop is not None and not (variable and contains(loop, variable))


def _sum(analysis: Analysis, tree: Tree, typer: Typer, assignment: ir.Assign) -> Iterator[Problem]:
    integer = typer.of(assignment.target)
    if not _is_integer(integer) or not _has_fraction(tree, typer, assignment.value):
        return
    if _is_whole_table(analysis, tree, assignment.value):
        return
    terms = _sum_type(typer.of(assignment.value))
    variable = tree.variable(assignment.target)
    target = quoted(analysis, assignment.target)
    yield Problem(
        "warning",
        analysis.span(assignment),
        f"{target} has type `{integer.name}`, so each `{typer.of(assignment.value).name}` that is added"
        f" loses its fraction: ten terms of 0.9 sum to 0. Make it `{terms}`, or round each term on purpose.",
        (Related(analysis.span(variable.name_at), f"{target} is declared here"),) if variable else (),
        _retype(analysis, tree, variable, terms) if variable else (),
    )


def _library_sum(analysis: Analysis, tree: Tree, typer: Typer, call: ir.Call) -> Iterator[Problem]:
    match called_name(call), call.arguments:
        case "atomicAdd", (address, term):
            integer = element_type(typer.of(address))
            if _is_integer(integer) and _has_fraction(tree, typer, term):
                yield Problem(
                    "warning",
                    analysis.span(call),
                    f"`atomicAdd` adds to a value of type `{integer.name}`, so {quoted(analysis, term)}"
                    f" loses its fraction. Keep the sum in a `{_sum_type(typer.of(term))}`.",
                )
        case "accumulate" | "reduce", (first, _, ir.Number(type="int") as start):
            terms = element_type(typer.of(first))
            if terms in (FLOAT, DOUBLE) and not typer.meanings(call.callee):
                literal = f"{start.value}.0{'f' if terms is FLOAT else ''}"
                yield Problem(
                    "warning",
                    analysis.span(start),
                    f"The sum takes the type of its start value, an `int`, so each `{terms.name}`"
                    f" that is added loses its fraction. Start from `{literal}`.",
                    fixes=fixes(f"Start from {literal}", replace(analysis, start, literal), safe=False),
                )


def _is_integer(type_: Type) -> bool:
    return isinstance(type_, IntType) and type_ is not BOOL


def _sum_type(terms: Type) -> str:
    return "double" if terms is DOUBLE else "float"


def _has_fraction(tree: Tree, typer: Typer, value: ir.Expr, follows_calls: bool = True) -> bool:
    """Whether the value is floating-point and not a whole number by construction."""
    if not isinstance(typer.of(value), FloatType):
        return False
    parts: tuple[ir.Expr, ...]
    match value:
        case ir.Number():
            return value.value % 1 != 0
        case ir.Binary(operator="+" | "-" | "*"):
            # Adding a half is a way to round.
            if any(isinstance(each, ir.Number) and each.value == 0.5 for each in value.children()):
                return value.operator == "*"
            parts = value.left, value.right
        case ir.Unary(operator="+" | "-") | ir.Cast():
            parts = (value.operand,)
        case ir.Conditional():
            parts = value.then, value.otherwise
        case ir.Call() if called_name(value).removesuffix("f") in _GIVE_WHOLE:
            return False
        case ir.Call() if follows_calls and (helper := typer.chosen(value)) and helper.body:
            inside = tree_of(helper)
            results = (each.value for each in inside.all(ir.Return) if each.value)
            own = Typer(typer.world, inside)
            # What a template returns may be anything.
            return any(own.of(each) is UNKNOWN or _has_fraction(inside, own, each, False) for each in results)
        case ir.Member() if isinstance(made := tree.only_value(value.base), ir.Call) and _VECTOR.fullmatch(
            called_name(made)
        ):
            parts = made.arguments
        case ir.Call() if called_name(value).removesuffix("f") in _KEEP_WHOLE:
            parts = value.arguments
        case ir.Name() if (given := tree.only_value(value) or _only_assigned(tree, value)) is not None:
            parts = (given,)
        case ir.Index() if (given := _just_stored(tree, value)) is not None:
            parts = (given,)
        case _:
            return True
    return any(_has_fraction(tree, typer, part, follows_calls) for part in parts)


def _just_stored(tree: Tree, element: ir.Index) -> ir.Expr | None:
    """What the array's last use before this one stores, as when counts pass through scratch memory."""
    array = tree.variable(element.base)
    earlier = [use for use in tree.uses(array) if use.at.end <= element.at.start] if array else []
    place = tree.parent[max(earlier, key=lambda use: use.at.start)] if earlier else None
    store = tree.parent[place] if isinstance(place, ir.Index) else None
    is_plain = isinstance(store, ir.Assign) and store.target is place and not store.operator
    # A literal only clears it, and what is added later may come through another name.
    return (
        store.value
        if isinstance(store, ir.Assign) and is_plain and not isinstance(store.value, ir.Number)
        else None
    )


def _is_whole_table(analysis: Analysis, tree: Tree, term: ir.Expr) -> bool:
    """Whether it is an element of a kernel's argument, which every launch fills with whole numbers."""
    kernel, table = tree.function, tree.variable(term.base) if isinstance(term, ir.Index) else None
    place = next((at for at, each in enumerate(kernel.parameters) if each is table), None)
    launches = [x for x in analysis.launches_of(kernel) if x.sample == "round"] if kernel.is_kernel else []
    if place is None or not launches:
        return False
    filled = (with_contents(analysis, each, _CONTENTS_BUDGET).arguments[place] for each in launches)
    return all(map(_points_to_whole_numbers, filled))


def _points_to_whole_numbers(pointer: Value) -> bool:
    type_, contents = element_type(pointer.type), getattr(pointer.memory, "contents", None)
    if not contents or not pointer.memory or not pointer.memory.size or type_ not in (FLOAT, DOUBLE):
        return False
    bits = contents.bits(np.arange(0, pointer.memory.size, extent(type_)), extent(type_))
    return bits is not None and not np.any(from_bits(bits, type_).data % 1)


def _only_assigned(tree: Tree, name: ir.Name) -> ir.Expr | None:
    """The value of a local that is declared without one, and then set once before this use."""
    variable, changes = tree.variable(name), changes_of(tree)
    if not variable or variable.initial or not isinstance(tree.parent[variable], ir.Declare):
        return None
    match changes.writes[variable]:
        case [ir.Assign(operator="") as only] if only.at.end <= name.at.start:
            return None if variable in changes.aliased or changes.calls[variable] else only.value
    return None


def _retype(analysis: Analysis, tree: Tree, variable: ir.Variable, terms: str) -> tuple[Fix, ...]:
    declaration = tree.parent[variable]
    alone = isinstance(declaration, ir.Declare) and len(declaration.declarations) == 1
    if not alone or not isinstance(variable.type, ir.NamedType) or variable.type.volatile:
        return ()
    for use in tree.uses(variable):
        user = next(each for each in tree.ancestors(use) if not _keeps_meaning(each))
        if isinstance(user, ir.Index | ir.Switch) or getattr(user, "operator", None) in _INTEGER_OPERATORS:
            return ()
        if isinstance(user, ir.Call) and called_name(user).endswith("printf"):
            return ()
    return fixes(f"Make {variable.name} {terms}", replace(analysis, variable.type, terms), safe=False)


def _keeps_meaning(node: ir.Node) -> bool:
    return isinstance(node, ir.Binary) and node.operator in ("+", "-", "*")


RULE = Rule("narrowing-accumulator", "bug", check)
