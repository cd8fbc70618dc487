"""A kernel's lens and hover say what is proved of it, and what stopped its analysis if anything did."""

from __future__ import annotations

from collections.abc import Iterator

from warplens.lsp.documents import Snapshot
from warplens.lsp.extensions import Command, Lens
from warplens.lsp.markup import Section
from warplens.lsp.server import Server
from warplens_rules.checks.finding import KernelStatus

_LONGEST_LENS = 90
_MEANINGS = {
    "complete": "In the launches that were tried, all code was followed and every check was decided.",
    "partial": "Bugs that depend on what was not modelled go unreported.",
    "skipped": "Races and bad accesses in this kernel go unreported.",
}
_FAULTS = {"data-race": "races", "divergent-barrier": "divergent barriers", "out-of-bounds": "overruns"}
_VERDICTS = {
    "proved": "proved impossible",
    "found": "found",
    "sampled": "none in the launches that were tried, which is no proof",
    "unknown": "not known",
}


def register(server: Server) -> None:
    server.providers.lenses.append(_lenses)
    server.providers.hover.append(_hover)


def _summary(status: KernelStatus) -> str:
    return f"Analysis {status.analysis}" + (f": {status.reason}" if status.reason else "")


def _title(status: KernelStatus) -> str:
    proved = [each for each in status.verdicts if each.verdict == "proved"]
    # That a kernel has no divergent barrier is little news.
    if not proved or proved[0].rule != "data-race":
        return _summary(status)
    *others, last = [_FAULTS[each.rule] for each in proved if each.holds_for == proved[0].holds_for]
    faults = f"{', '.join(others)} and {last}" if others else last
    count = len(status.assumes)
    given = f", on {count} assumption{'s' * (count > 1)}" if count else ""
    return f"Proved free of {faults} {proved[0].holds_for}{given}"


def _details(status: KernelStatus) -> Iterator[str]:
    yield _MEANINGS[status.analysis]
    for rule, verdict, holds_for in status.verdicts if status.analysis != "skipped" else ():
        yield f"{_FAULTS[rule].capitalize()}: {f'{_VERDICTS[verdict]} {holds_for}'.strip()}."
    if status.assumes:
        yield f"The proofs assume: {'; '.join(status.assumes)}."


def _lenses(snapshot: Snapshot) -> Iterator[Lens]:
    for status in snapshot.report.kernels:
        title = _title(status).replace("`", "")
        title = title if len(title) <= _LONGEST_LENS else title[: _LONGEST_LENS - 1] + "…"
        yield Lens(status.span, Command(title, ""))


def _hover(snapshot: Snapshot, offset: int) -> Iterator[Section]:
    for status in snapshot.report.kernels:
        if status.span.start <= offset <= status.span.end:
            yield Section(_summary(status), [*_details(status)], rank=60)
            return
