"""Offers to debug a kernel or a finding. The editor starts the adapter with the launch that it is sent."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from warplens.compile.plan import keyed
from warplens.lsp.compiling.compilations import compilations_of
from warplens.lsp.documents import Document, Kernel, Snapshot
from warplens.lsp.extensions import Command, CommandError, Target
from warplens.lsp.running.views import Record
from warplens.lsp.server import Server
from warplens_rules.checks.engine import all_rules
from warplens_rules.checks.finding import Finding

_RUN = "run"
# The failures of a run that lie inside the kernel's execution.
_DEBUGGABLE = frozenset(
    {"out-of-bounds", "fault", "assert", "race", "barrier", "uninitialized", "deadlock", "timeout"}
    | {"expectation", "unstable", "sanitizer"}
)
_THREAD = re.compile(r"hread \(([\d,]+)\)(?: of block \(([\d,]+)\))?")
_MAIN = re.compile(r"\bmain\s*\(")

Records = Mapping[str, Mapping[str, Record]]


def register(server: Server, records: Records) -> None:
    debugging = _Debugging(server, records)
    server.add_command("warplens.debug", partial(debugging.start, debugging.of_kernel))
    server.add_command("warplens.debugInProgram", partial(debugging.start, debugging.in_program))
    server.add_command("warplens.debugFinding", partial(debugging.start, debugging.at_finding))
    server.providers.actions.append(debugging.actions)


class _Debugging:
    def __init__(self, server: Server, records: Records) -> None:
        self._server, self._records = server, records

    def actions(self, snapshot: Snapshot, start: int, end: int) -> Iterator[Command]:
        if not self._has_debugger:
            return
        for rule, finding in {each.rule: each for each in self._findings(snapshot, start, end)}.items():
            options = {"finding": rule, "line": snapshot.document.line(finding.span.start)}
            yield Command(
                f"Debug this ({'failed run' if rule == _RUN else rule})", "warplens.debugFinding", options
            )
        if kernel := snapshot.kernel_at(start):
            named = {"kernel": kernel.function.qualified_name}
            yield Command(f"Debug `{kernel.name}`", "warplens.debug", named)
            if _MAIN.search(snapshot.document.text):
                yield Command(
                    f"Debug `{kernel.name}` with the program's data", "warplens.debugInProgram", named
                )

    async def start(self, choose: Callable[[Snapshot, Target], dict[str, object]], target: Target) -> None:
        document = target.document
        if not self._has_debugger:
            raise CommandError("Have this editor's debugger start `warplens debug`; see docs/debugging.md.")
        if (snapshot := await self._server.fresh_snapshot(document.uri)) is None:
            raise CommandError("This file could not be analysed, so nothing in it can be debugged.")
        for other in self._server.documents.values():
            if other.path in snapshot.program.files and not other.is_saved():
                raise CommandError(f"Save {other.path} first: the debugger reads files from the disk.")
        launch = choose(snapshot, target)
        layers = self._server.configuration.projects.overrides
        settings = {name: value for layer in layers for name, value in layer.values.items()}
        launch |= {"type": "warplens", "request": "launch", "name": "Warplens", "program": document.path}
        self._server.protocol.notify("warplens/debug", launch | ({"settings": settings} if settings else {}))

    @property
    def _has_debugger(self) -> bool:
        offered = self._server.supports("experimental")
        return isinstance(offered, dict) and bool(offered.get("warplensDebug"))

    def of_kernel(self, snapshot: Snapshot, target: Target) -> dict[str, object]:
        kernel, document = target.kernel(snapshot), snapshot.document
        is_here = target.line is not None and snapshot.kernel_at(target.offset) is kernel
        line = target.line if is_here and target.line is not None else document.line(kernel.name_span.start)
        is_on_comment = line < document.line(kernel.span.start)
        template = {} if is_on_comment else self._template(snapshot, kernel)
        return {"kernel": kernel.function.qualified_name, "line": line + 1, "stopOnEntry": "auto", **template}

    def in_program(self, snapshot: Snapshot, target: Target) -> dict[str, object]:
        return self.of_kernel(snapshot, target) | {"programLaunch": 1}

    def _template(self, snapshot: Snapshot, kernel: Kernel) -> dict[str, object]:
        """The instantiation that the user has picked."""
        session = compilations_of(self._server).sessions.get(snapshot.document.uri)
        keys = keyed([each.function for each in snapshot.kernels])
        key = next(key for key, function in keys.items() if function is kernel.function)
        chosen = session.chosen.get(key) if session else None
        return {"template": list(chosen)} if chosen else {}

    def at_finding(self, snapshot: Snapshot, target: Target) -> dict[str, object]:
        here = self._findings(snapshot, target.offset, target.offset)
        finding = next((each for each in here if target.options.get("finding") in (None, each.rule)), None)
        if finding is None:
            raise CommandError("Put the cursor on a finding in a kernel, or on the failure of a run.")
        document = snapshot.document
        if finding.rule != _RUN or (record := self._failed_run(document, finding)) is None:
            return {"finding": finding.rule, "line": document.line(finding.span.start) + 1}
        if stopped_at := record.result.stopped_at:
            named = _THREAD.search(finding.message)
            witness = {"thread": named[1], "block": named[2] or "0"} if named else {}
            launch = {"kernel": stopped_at[0], "programLaunch": stopped_at[1], **witness}
            return {"finding": _RUN, "line": document.line(finding.span.start) + 1, **launch}
        order = record.order
        kernels = [each for each in snapshot.kernels if each.function.qualified_name == order.kernel]
        kernel = kernels[min(order.overload, len(kernels) - 1)]
        which = self._template(snapshot, kernel) if order.comment is None else {"comment": order.comment + 1}
        return {
            "finding": _RUN,
            "kernel": order.kernel,
            "line": document.line(kernel.name_span.start) + 1,
            **which,
        }

    def _findings(self, snapshot: Snapshot, start: int, end: int) -> list[Finding]:
        """Those on the lines that a run can show."""
        document = snapshot.document

        def has_run(finding: Finding) -> bool:
            if finding.rule == _RUN:
                return self._failed_run(document, finding) is not None
            places = (finding.span, *(each.span for each in finding.related))
            is_in_kernel = any(x.path == document.path and snapshot.kernel_at(x.start) for x in places)
            rule = all_rules().get(finding.rule)
            is_fault = finding.category == "bug" or finding.rule == "launch-assumption"
            return is_in_kernel and is_fault and rule is not None and not rule.from_compiler

        shown = self._server.diagnostics.findings(document)
        return [each for each in shown if document.shares_a_line(each.span, start, end) and has_run(each)]

    def _failed_run(self, document: Document, finding: Finding) -> Record | None:
        for record in self._records[document.uri].values():
            failures = (each for each in record.result.failures if each.kind in _DEBUGGABLE)
            has_launch = record.result.launch or record.result.stopped_at
            if has_launch and any(each.message in finding.message for each in failures):
                return record
        return None
