"""Gives the inquiry for a setting. It lasts, with its answers, for as long as its summary does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplens_rules.analysis.preconditions import Preconditions
from warplens_rules.analysis.proving.natural import sizes_in
from warplens_rules.analysis.proving.settings import BLOCK, Setting
from warplens_rules.analysis.summaries import summary_of
from warplens_rules.modes.symbolic.summary import Summary
from warplens_rules.solve.algebra.polynomials import as_number
from warplens_rules.solve.context import Context
from warplens_rules.solve.inquiry import Inquiry
from warplens_rules.syntax.recent import Recent
from warplens_rules.values.formulas import symbols_in
from warplens_rules.values.terms import ZERO, Term, constant, substitution, term
from warplens_rules.values.value import number

_KEPT = 8


class Inquiries:
    """Those of one kernel."""

    def __init__(self, written: Preconditions, cancelled: Callable[[], bool] | None) -> None:
        self.written, self._cancelled = written, cancelled
        self._found: dict[Setting, Inquiry] = {}

    def summary(self, setting: Setting) -> Summary:
        return summary_of(setting.launch, self._cancelled, setting.given)

    def of(self, setting: Setting) -> Inquiry:
        if setting not in self._found:
            inquiry, given = self._inquiry(self.summary(setting), setting), setting.given
            # A loop that halves a constant is run round by round, which makes its questions linear.
            s = inquiry.symbols
            numbers = ((x.label, as_number(s.value(x, s.first))) for x in (*BLOCK, *_halved(inquiry)))
            fixed = dict(given.numbers) | {name: value for name, value in numbers if value is not None}
            if len(fixed) > len(given.numbers) and inquiry.is_satisfiable:
                given = given._replace(numbers=tuple(fixed.items()))
                inquiry = self._inquiry(summary_of(setting.launch, self._cancelled, given), setting, inquiry)
            self._found[setting] = inquiry
        return self._found[setting]

    def _inquiry(self, summary: Summary, setting: Setting, general: Inquiry | None = None) -> Inquiry:
        context = setting.context
        if general is None:
            values = dict(context.values)
            sizes = [x for x in sizes_in(summary) if x not in values or values[x].number is None]
            natural = [term(">=", None, each, ZERO) for each in sizes]
            constraints = (*context.constraints, *natural, *self._written(setting))
            context = context._replace(constraints=constraints, distinct=tuple(sorted(self.written.distinct)))
        else:
            asserted = (each.holds for each in general.preconditions)
            context = general.context._replace(constraints=(*general.context.constraints, *asserted))
        kept = summary.kept("inquiries", lambda: Recent[Context, Inquiry](_KEPT))
        inquiry = kept.get(context) or kept.put(context, Inquiry(summary, context))
        inquiry.cancelled, inquiry.general = self._cancelled, general
        return inquiry

    def _written(self, setting: Setting) -> list[Term]:
        """The comments' conditions may speak of template parameters."""
        launch, terms = setting.launch, self.written.terms
        names = (each.name for each in launch.kernel.template or ())
        arguments: dict[str, Any] = dict(zip(names, launch.instance.arguments, strict=False))
        symbols = {name: x for each in terms for name, x in symbols_in(each).items() if name in arguments}
        numbers = {
            x: number(arguments[name]) for name, x in symbols.items() if hasattr(arguments[name], "data")
        }
        return [*map(substitution({x: constant(n) for x, n in numbers.items() if isinstance(n, int)}), terms)]


def _halved(inquiry: Inquiry) -> list[Term]:
    """The parameters that decide the length of a loop which halves or doubles."""
    tests = [(loop.goes_on, loop.rounds) for loop in inquiry.summary.loops if loop.scales]
    return [each for each in inquiry.symbols.levels.sources(tests) if each.op == "parameter"]
