"""A keystroke's analysis skips the sweep over sampled inputs, and the sweep skips the solver.

This keeps what the later stage found in sight until it has run again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from warplens.lsp.documents import Kernel, Snapshot
from warplens.lsp.shift import Shift
from warplens_rules.checks.finding import Finding
from warplens_rules.checks.fixing.edits import apply_edits


@dataclass(frozen=True)
class SweepEffect:
    """What the last sweep added to the quick analysis, and took from it, as places in `snapshot`."""

    snapshot: Snapshot
    added: tuple[Finding, ...] = ()
    removed: tuple[Finding, ...] = ()

    @classmethod
    def between(cls, quick: Snapshot, swept: Snapshot) -> SweepEffect:
        before, after = quick.report.findings, swept.report.findings
        known, kept = {(_place(f), f.severity) for f in before}, set(map(_place, after))
        return cls(
            swept,
            added=tuple(f for f in after if (_place(f), f.severity) not in known),
            removed=tuple(f for f in before if _place(f) not in kept),
        )

    def is_in_doubt(self, quick: Snapshot) -> bool:
        """Whether the first push should wait for a new sweep: the edit may have mended a bug that it found.

        Advice is not worth the wait, and an edit inside one kernel does nothing to another's findings.
        """
        old = self.snapshot
        shift = Shift(old.document.text, quick.document.text)
        if shift.same:
            return bool(self.added or self.removed)
        edited = old.kernel_at(shift.start)
        is_contained = edited is not None and shift.old_end <= edited.span.end
        known = set(map(_place, quick.report.findings))
        return any(
            finding.severity in ("error", "warning")
            and (not is_contained or not (behind := _kernels_behind(finding, old)) or edited in behind)
            and ((moved := shift.finding(finding)) is None or _place(moved) not in known)
            for finding in self.added
        )

    def carried_to(self, quick: Snapshot) -> SweepEffect:
        """Its `snapshot` is `quick` as a sweep would probably leave it."""
        old, new = self.snapshot.document.text, quick.document.text
        shift = Shift(old, new)
        unmended = (f for f in self.added if not any(apply_edits(old, fix.edits) == new for fix in f.fixes))
        moved = filter(None, map(shift.finding, unmended))
        added = tuple(finding for finding in moved if not quick.ignores.silences(finding.rule, finding.span))
        removed = tuple(filter(None, map(shift.finding, self.removed)))
        hidden = set(map(_place, removed))
        shown = {_place(finding): finding for finding in quick.report.findings}
        for finding in added:
            # The quick analysis has the fresher words and fixes, unless the sweep knew worse.
            if _place(finding) not in shown or shown[_place(finding)].severity != finding.severity:
                shown[_place(finding)] = finding
        findings = tuple(finding for place, finding in shown.items() if place not in hidden)
        return SweepEffect(replace(quick, report=replace(quick.report, findings=findings)), added, removed)


def _kernels_behind(finding: Finding, snapshot: Snapshot) -> list[Kernel]:
    """A finding in a helper is that of the kernel whose call led to it."""
    spans = (finding.span, *(each.span for each in finding.related if each.span.path == finding.span.path))
    return [kernel for span in spans if (kernel := snapshot.kernel_at(span.start))]


def _place(finding: Finding) -> tuple[str, int, int]:
    return finding.rule, finding.span.start, finding.span.end
