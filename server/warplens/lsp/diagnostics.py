"""Findings are stored per source, and pushed merged."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lsprotocol import types

from warplens.lsp.documents import Document
from warplens.lsp.peer import Peer
from warplens.lsp.shift import Shift
from warplens_rules.checks.finding import Finding

_SEVERITIES = {severity.name.lower(): severity for severity in types.DiagnosticSeverity}


@dataclass
class _Batch:
    document: Document
    findings: Sequence[Finding]


@dataclass
class _Store:
    static: _Batch | None = None
    others: dict[str, _Batch] = field(default_factory=dict)
    pushed: tuple[int, list[types.Diagnostic]] | None = None


class Diagnostics:
    """Nothing is pushed for a version before its static findings are in."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._stores: dict[str, _Store] = {}

    def set(self, document: Document, source: str, findings: Iterable[Finding]) -> None:
        """Replaces what `source` said of the file. Spans are in `document`, which need not be current.

        A finding follows later edits until one touches it.
        """
        if document.uri in self._peer.documents:
            store = self._stores.setdefault(document.uri, _Store())
            store.others[source] = _Batch(document, list(findings))
            self._push(document.uri)

    def set_static(self, document: Document, findings: Sequence[Finding], *, alone: bool = False) -> None:
        """`alone` drops what the other sources said."""
        store = self._stores.setdefault(document.uri, _Store())
        store.static = _Batch(document, findings)
        if alone:
            store.others.clear()
        self._push(document.uri)

    def close(self, uri: str) -> None:
        if self._stores.pop(uri, None):
            params = types.PublishDiagnosticsParams(uri=uri, diagnostics=[])
            self._peer.text_document_publish_diagnostics(params)

    def findings(self, document: Document) -> list[Finding]:
        """All that is shown for this version."""
        store = self._stores.get(document.uri)
        if store is None or store.static is None or store.static.document is not document:
            return []
        merged = list(store.static.findings)
        ignored = document.project.ignored_rules(document.path) if store.others else frozenset()
        for batch in store.others.values():
            shift = Shift(batch.document.text, document.text)
            batch.findings = [moved for finding in batch.findings if (moved := shift.finding(finding))]
            batch.document = document
            merged += (finding for finding in batch.findings if finding.rule not in ignored)
        return merged

    def convert(self, document: Document, finding: Finding) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(location=location, message=other.message)
            for other in finding.related
            if (location := self._peer.location(other.span, document))
        ]
        return types.Diagnostic(
            range=document.range(finding.span.start, finding.span.end),
            message=finding.message,
            severity=_SEVERITIES[finding.severity],
            code=finding.rule,
            source="warplens",
            related_information=related or None,
        )

    def _push(self, uri: str) -> None:
        document, store = self._peer.documents[uri], self._stores[uri]
        if store.static is None or store.static.document is not document:
            return
        diagnostics = [self.convert(document, finding) for finding in self.findings(document)]
        if store.pushed != (document.version, diagnostics):
            store.pushed = (document.version, diagnostics)
            params = types.PublishDiagnosticsParams(
                uri=uri, version=document.version, diagnostics=diagnostics
            )
            self._peer.text_document_publish_diagnostics(params)
