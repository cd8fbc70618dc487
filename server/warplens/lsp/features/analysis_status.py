"""A kernel's lens and hover say whether its analysis was complete, and if not, what stopped it."""

from __future__ import annotations

from collections.abc import Iterator

from warplens.lsp.documents import Snapshot
from warplens.lsp.extensions import Command, Lens
from warplens.lsp.markup import Section
from warplens.lsp.server import Server
from warplens_rules.checks.finding import KernelStatus

_LONGEST_LENS = 90
_MEANINGS = {
    "complete": "In the launches that were tried, all code was followed and every check was decided. "
    "That is no proof of correctness.",
    "partial": "Bugs that depend on what was not modelled go unreported.",
    "skipped": "Races and bad accesses in this kernel go unreported.",
}


def register(server: Server) -> None:
    server.providers.lenses.append(_lenses)
    server.providers.hover.append(_hover)


def _summary(status: KernelStatus) -> str:
    return f"Analysis {status.analysis}" + (f": {status.reason}" if status.reason else "")


def _lenses(snapshot: Snapshot) -> Iterator[Lens]:
    for status in snapshot.report.kernels:
        title = _summary(status).replace("`", "")
        title = title if len(title) <= _LONGEST_LENS else title[: _LONGEST_LENS - 1] + "…"
        yield Lens(status.span, Command(title, ""))


def _hover(snapshot: Snapshot, offset: int) -> Iterator[Section]:
    for status in snapshot.report.kernels:
        if status.span.start <= offset <= status.span.end:
            yield Section(_summary(status), [_MEANINGS[status.analysis]], rank=60)
            return
