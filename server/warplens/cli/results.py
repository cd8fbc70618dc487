"""What `check` found, as plain data that crosses processes and that every format prints."""

from __future__ import annotations

from dataclasses import dataclass, field

from warplens_rules.checks.finding import Category, Severity

NOT_ANALYSED = "not-analysed"


@dataclass(frozen=True)
class Place:
    """Lines and columns count from 1, in code points; the end is exclusive. `source` is the first line."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    source: str


@dataclass(frozen=True)
class Remedy:
    title: str
    safe: bool
    edits: tuple[tuple[Place, str], ...]


@dataclass(frozen=True)
class Result:
    """`function` is the one that holds the place, or empty."""

    rule: str
    category: Category
    severity: Severity
    place: Place
    function: str
    message: str
    related: tuple[tuple[Place, str], ...]
    fixes: tuple[Remedy, ...]


@dataclass(frozen=True)
class KernelResult:
    name: str
    line: int
    analysis: str
    reason: str | None
    verdicts: dict[str, str]
    assumes: list[str]


@dataclass(frozen=True)
class GapResult:
    kind: str
    name: str
    place: Place
    reason: str
    message: str


@dataclass
class FileResult:
    path: str
    findings: list[Result] = field(default_factory=list)
    kernels: list[KernelResult] = field(default_factory=list)
    gaps: list[GapResult] = field(default_factory=list)
    # The gaps that fail the check as a warning does, and that a baseline can accept.
    unparsed: list[Result] = field(default_factory=list)
    # The parts of Warplens that crashed on it. What the others found stands.
    failures: list[str] = field(default_factory=list)
    is_other_language: bool = False
    # Why the file could not be checked or written.
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    # The text before and after the fixes, when there were any.
    rewrite: tuple[str, str] | None = None
    fix_count: int = 0
    # With --fix, the files that the findings rest on.
    inputs: frozenset[str] = frozenset()

    @property
    def errors(self) -> list[str]:
        """Each gives exit status 2."""
        return [*filter(None, [self.error]), *self.failures]
