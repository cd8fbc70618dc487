"""Static analysis of CUDA C++: text in, findings out."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

__all__ = ["Finding", "check_source"]


class Finding(NamedTuple):
    """Lines and columns count from 1, in code points, and the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int
    rule: str
    category: str
    severity: str
    message: str


def check_source(text: str, *, arch: str = "sm_80", select: Collection[str] | None = None) -> list[Finding]:
    """Checks one CUDA source text, with all rules or those selected. It reads no file and starts no process.

    Raises ValueError for an unknown architecture or rule and for text past a limit, and RuntimeError when a
    rule fails.
    """
    from warplens_rules.analysis.analysis import Analyser
    from warplens_rules.analysis.options import Options
    from warplens_rules.checks.engine import check
    from warplens_rules.model.architectures import architecture
    from warplens_rules.model.memory_reader import MemoryReader
    from warplens_rules.model.workspace import BuildOptions, Workspace
    from warplens_rules.syntax.limits import Refusal

    arch = architecture(arch).name
    reader = MemoryReader({"source.cu": text})
    [path] = reader.files()
    try:
        analysis = Analyser(Workspace(reader)).analyse(path, BuildOptions(arch=arch), Options(arch=arch))
    except Refusal as refusal:
        raise ValueError(str(refusal)) from refusal
    report = check(analysis, select)
    if report.failures:
        raise RuntimeError("; ".join(report.failures))

    def position(offset: int) -> tuple[int, int]:
        line, column = analysis.lines(path).position(offset)
        return line + 1, column + 1

    return [
        Finding(
            *position(each.span.start),
            *position(each.span.end),
            each.rule,
            each.category,
            each.severity,
            each.message,
        )
        for each in report.findings
    ]
