"""Chooses values for a kernel that stands alone, which keep to what it assumes and asserts."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from warplens_rules.analysis.options import Options
from warplens_rules.model.assume_comments import SHAPES
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.nearest import nearest
from warplens_rules.values.sums import conjuncts
from warplens_rules.values.terms import Term, built_in, constant, term


def _stated(options: Options) -> dict[Term, int]:
    shapes = zip(SHAPES, (options.block, options.grid), strict=True)
    return {built_in(name, "xyz"[at]): size for name, shape in shapes for at, size in enumerate(shape or ())}


def asserted(summary: Summary, options: Options) -> list[Term]:
    """What the kernel asserts of its arguments. A shape that is guessed is fitted by trying."""
    # A keystroke does not load the solver's code.
    from warplens_rules.solve.inquiry import preconditions

    stated = _stated(options)
    tests = (test for each in preconditions(summary) for test in conjuncts(each.holds))
    return [test for test in tests if all(x in stated for x in test.parts if x.op == "size")]


def meeting(
    wanted: Mapping[str, int], conditions: Sequence[Term], kept: Collection[str], options: Options
) -> dict[str, int] | None:
    """Values near the wanted ones; or the solver's, where it takes 0, a negative number or a rare one."""
    stated = _stated(options)
    values = nearest(wanted, conditions, [*kept, *(each.label for each in stated)])
    if values is not None or not options.solves:
        return values
    from warplens_rules.solve.answers import Model
    from warplens_rules.solve.inquiry import ask

    model = ask([*conditions, *(term("==", None, x, constant(size)) for x, size in stated.items())])
    if not isinstance(model, Model):
        return None
    symbols = {name: x for each in conditions for name, x in symbols_in(each).items() if name in wanted}
    return {**wanted, **{name: model.value(each) for name, each in symbols.items()}}
