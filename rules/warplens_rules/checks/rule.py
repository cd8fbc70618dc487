"""What a rule's file defines: its docstring is the manual page, and `RULE` names its check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from warplens_rules.checks.finding import Category, Fix, Offer, Related, Severity
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis


@dataclass(frozen=True)
class Problem:
    """A finding before the engine has given it its rule. Of several at one span, the most severe stays."""

    severity: Severity
    span: Span
    message: str
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()
    # What went wrong, such as a kernel or a buffer. See `Rule.consequence_of`.
    subjects: tuple[object, ...] = ()
    # Edits that mend nothing, and are offered where the problem is reported.
    offers: tuple[Fix, ...] = ()
    # For the debugger: what holds the `launch` that shows the problem, its `run` and its `fault`.
    witness: object = None


@dataclass(frozen=True)
class Rule:
    name: str
    category: Category
    check: Callable[[Analysis], Iterable[Problem | Offer]]
    # A problem is dropped when an error or warning of one of these rules shares a subject with it.
    consequence_of: tuple[str, ...] = ()
    # A compiler supplies its findings, so `check` yields none and its ignores never count as unused.
    from_compiler: bool = False
    # It gives no error or warning, so the trial of another rule's fix can do without it.
    only_advises: bool = False
    # The related places of a finding are more of its kind, and each takes an ignore comment of its own.
    gathers: bool = False
