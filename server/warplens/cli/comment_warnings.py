"""What `check` says of run and expect comments that can't be read. They are no findings, and fail nothing."""

from __future__ import annotations

from collections.abc import Iterator

from warplens.cli.common import shown
from warplens_rules.analysis.analysis import Analysis
from warplens_rules.model.run_comments import comment_errors


def comment_warnings(analysis: Analysis) -> Iterator[str]:
    """A broken run comment gives the rules no launch, so silence would pass for a check of that launch."""
    for error in comment_errors(analysis.program, analysis.constant):
        line = analysis.lines(error.span.path).position(error.span.start)[0] + 1
        yield f"{shown(error.span.path)}:{line}: run-comment: {error}"
