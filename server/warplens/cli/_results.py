"""What `check` found, as plain data that crosses processes and that every format prints."""

from __future__ import annotations

from dataclasses import dataclass, field

from warplens_rules.checks._finding import Category, Severity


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


@dataclass
class FileResult:
    path: str
    findings: list[Result] = field(default_factory=list)
    kernels: list[KernelResult] = field(default_factory=list)
    # Why the file could not be checked or written.
    error: str | None = None
    warnings: list[str] = field(default_factory=list)
    # The text before and after the fixes, when there were any.
    rewrite: tuple[str, str] | None = None
    fix_count: int = 0
    # With --fix, the files that the findings rest on.
    inputs: frozenset[str] = frozenset()
