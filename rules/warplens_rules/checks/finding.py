"""What the rules report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from warplens_rules.syntax.span import Span

Category: TypeAlias = Literal["bug", "robustness", "performance"]
Severity: TypeAlias = Literal["error", "warning", "information", "hint"]


@dataclass(frozen=True)
class Edit:
    """Replaces the text at `span`, which may be empty."""

    span: Span
    text: str


@dataclass(frozen=True)
class Fix:
    title: str
    edits: tuple[Edit, ...]
    safe: bool


@dataclass(frozen=True)
class Related:
    span: Span
    message: str


@dataclass(frozen=True)
class Finding:
    """`message` is plain text with code in backticks: the cause, the witness, and what to do."""

    rule: str
    category: Category
    severity: Severity
    span: Span
    message: str
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()


@dataclass(frozen=True)
class Offer:
    """A fix with no diagnostic, shown when the user asks for actions at `span`."""

    rule: str
    span: Span
    fix: Fix


class Judgement(NamedTuple):
    """`holds_for` is the reach of a proof, such as `for all n`."""

    rule: str
    verdict: Literal["proved", "found", "sampled", "unknown"]
    holds_for: str = ""


_NOTHING_KNOWN = tuple(Judgement(x, "unknown") for x in ("data-race", "divergent-barrier", "out-of-bounds"))


@dataclass(frozen=True)
class KernelStatus:
    """`span` is that of the kernel's name. `reason` is None just when the analysis is complete."""

    name: str
    span: Span
    analysis: Literal["complete", "partial", "skipped"]
    reason: str | None
    verdicts: tuple[Judgement, ...] = _NOTHING_KNOWN
    # What the proofs rest on.
    assumes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Gap:
    """What was not analysed. `unparsed` marks GPU code that could not be read."""

    kind: Literal["kernel", "launch", "function", "macro"]
    name: str
    span: Span
    reason: str
    unparsed: bool = False

    @property
    def message(self) -> str:
        subject = "The launch of" if self.kind == "launch" else f"The {self.kind}"
        return f"{subject} `{self.name}` was not analysed: {self.reason}."


@dataclass(frozen=True)
class Report:
    """All that the rules say of one file. Every finding lies in that file; related places may not."""

    findings: tuple[Finding, ...]
    kernels: tuple[KernelStatus, ...]
    offers: tuple[Offer, ...] = ()
    # The rules named in `// warplens: ignore[...]` comments that silenced nothing.
    unused_ignores: tuple[tuple[Span, str], ...] = ()
    # One line for each rule or evaluator that crashed; the others' findings stand.
    failures: tuple[str, ...] = ()
    # Each kernel among them is also in `kernels`, as skipped.
    gaps: tuple[Gap, ...] = ()
