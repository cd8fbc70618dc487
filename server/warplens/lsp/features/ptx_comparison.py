"""Compare PTX: with the saved file, or with what a quick fix would make of the kernel."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from warplens.compile.comparison import compare
from warplens.lsp.compiling.compilations import compilations_of
from warplens.lsp.documents import Document, Snapshot
from warplens.lsp.extensions import Command, CommandError, Target
from warplens.lsp.server import Server
from warplens.project.files import read_text
from warplens_rules.checks.finding import Edit, Fix
from warplens_rules.checks.fixing.edits import apply_edits
from warplens_rules.syntax.span import Span

_STALE = "// Stale: the code or its flags have changed since this comparison\n"


def register(server: Server) -> None:
    compilations = compilations_of(server)

    numbers = count(1)
    # By document: what its comparisons were made of, and the files that show the newer side.
    current: dict[str, dict[str, tuple[Snapshot, str]]] = {}

    def write_newer(snapshot: Snapshot, name: str, text: str) -> Path:
        current.setdefault(snapshot.document.uri, {})[name] = (snapshot, text)
        return server.window.write_view(snapshot.document, name, text)

    def mark_stale(document: Document) -> None:
        now, shown = server.snapshot(document.uri), current.get(document.uri, {})
        for name, (then, text) in list(shown.items()):
            if now is None or (now.document.text, now.surroundings) != (
                then.document.text,
                then.surroundings,
            ):
                del shown[name]
                server.window.write_view(document, name, _STALE + text)

    async def compare_ptx(target: Target) -> None:
        snapshot, key = await compilations.kernel_of(target)
        document = snapshot.document
        if "edits" in target.options:
            versions = {"now": document, "fixed": _fixed(document, target)}
        else:
            versions = {"saved": _saved(document), "now": document}
        # Both are compiled alike, as slices where they can be, so that only the edit makes a difference.
        before, after = [
            await compilations.compile_now(version, key, "sass", saved=label == "saved")
            for label, version in versions.items()
        ]
        comparison = await asyncio.to_thread(compare, before, after)
        old, new = (f"{key}.{label}.ptx" for label in versions)
        experimental = server.client_capabilities.experimental
        if isinstance(experimental, dict) and experimental.get("warplensShowDiff"):
            # VS Code keeps the first title of a pair of files.
            number = next(numbers)
            sides = {
                "before": server.window.write_view(document, f"{number}.{old}", comparison.before).as_uri(),
                "after": write_newer(snapshot, f"{number}.{new}", comparison.after).as_uri(),
            }
            server.protocol.notify("warplens/showDiff", sides | {"title": comparison.summary})
        else:
            await server.window.show(write_newer(snapshot, f"{key}.diff", comparison.unified(old, new)))
        server.window.tell(comparison.summary)

    def actions(snapshot: Snapshot, start: int, end: int) -> Iterator[Command]:
        document, kernel = snapshot.document, snapshot.kernel_at(start)
        session = compilations.sessions.get(document.uri)
        if session is None:
            return
        if kernel:
            yield Command(f"Compare PTX of {kernel.name} with the saved file", "warplens.comparePtx")
        if kernel or session.users_of(document, start):
            for fix in _fixes_at(server, snapshot, start, end):
                edits = [[edit.span.start, edit.span.end, edit.text] for edit in fix.edits]
                options = {"edits": edits, "version": document.version}
                yield Command(f"Compare PTX with the fix: {fix.title}", "warplens.comparePtx", options)

    server.add_command("warplens.comparePtx", compare_ptx)
    server.providers.actions.append(actions)
    server.events.analysed.listen(lambda snapshot: mark_stale(snapshot.document))
    server.events.not_analysed.listen(mark_stale)
    server.events.closed.listen(mark_stale)


def _fixes_at(server: Server, snapshot: Snapshot, start: int, end: int) -> list[Fix]:
    document = snapshot.document
    offered = [
        (finding.span, fix) for finding in server.diagnostics.findings(document) for fix in finding.fixes
    ]
    offered += ((offer.span, offer.fix) for offer in snapshot.report.offers)
    return list(dict.fromkeys(fix for span, fix in offered if document.shares_a_line(span, start, end)))


def _saved(document: Document) -> Document:
    text = read_text(document.path)
    if text is None:
        raise CommandError("This file has not been saved yet.")
    return replace(document, text=text)


def _fixed(document: Document, target: Target) -> Document:
    if target.options.get("version") != document.version:
        raise CommandError("The file has changed since that fix was offered.")
    edits = [Edit(Span(document.path, start, end), text) for start, end, text in target.options["edits"]]
    return replace(document, text=apply_edits(document.text, edits))
