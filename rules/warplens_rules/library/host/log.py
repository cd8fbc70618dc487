"""Where the host writes down what it does: records for the rules, and events for the judge."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from warplens_rules.interpret.interpreter import Interpreter
from warplens_rules.model import ir
from warplens_rules.model.types import extent
from warplens_rules.values.events import HOST, Access, Agent, Complete, Event, Gap, Issue, Reach, Wait
from warplens_rules.values.host_records import (
    Context,
    DeadStream,
    Marker,
    Range,
    Record,
    Stream,
    Work,
    is_within,
)
from warplens_rules.values.taint import CHOSEN
from warplens_rules.values.value import Value


class Log:
    """A stream or a marker that is None is unknown."""

    def __init__(self, m: Interpreter, records: list[Record], judge: Callable[[Event], list[Record]]) -> None:
        self.m = m
        self.context: Context = ()
        # How much has been done with the GPU.
        self.activity = 0
        # Work that a graph captures does not run yet.
        self.capturing = False
        # How often code that is not followed has run.
        self.gaps = 0
        self._records = records
        self._judge = judge
        self._seen: set[Any] = set()

    @property
    def path(self) -> int:
        """What the conditions on the way here depend on."""
        return self.m.path | (CHOSEN if self.context else 0)

    def certainly_after(self, context: Context) -> bool:
        return is_within(self.context, context)

    def emit(self, record: Record, once: Any = None) -> None:
        key = (type(record), record.site, once)
        if self.m.mask and not self.m.quiet and (once is None or key not in self._seen):
            self._seen.add(key)
            record.path, record.context = self.path, self.context
            self._records.append(record)

    def _write(self, kind: Callable[..., Event], node: ir.Node, agent: Agent, *details: Any) -> None:
        for found in self._judge(kind(self.m.site(node), agent, True, self.context, *details)):
            self.emit(found)

    def access(self, ref: Value, offset: int | None, node: ir.Node, writes: bool) -> None:
        if not self.m.quiet:
            self._write(Access, node, HOST, "write" if writes else "read", ref, offset, extent(ref.type))

    def issue(self, node: ir.Node, stream: Stream | None, *ranges: Range, launch: Any = None) -> None:
        self.activity += 1
        self.check_stream(stream, node)
        if not self.capturing:
            work = Work(self.m.site(node), stream, self.context, launch, list(ranges))
            self._write(Issue, node, HOST, stream, work)

    def mark(self, node: ir.Node, stream: Stream | None, marker: Marker | None) -> None:
        self._write(Complete, node, stream, marker)

    def make_wait(self, node: ir.Node, stream: Stream | None, marker: Marker | None) -> None:
        self._write(Wait, node, stream, marker)

    def wait(self, node: ir.Node, awaited: Stream | Marker | str | None) -> None:
        if awaited is None:
            self.gap(node, "it is not known which work this waits for")
        else:
            self._write(Wait, node, HOST, awaited)

    def gap(self, node: ir.Node, reason: str) -> None:
        """Code that is not followed, and that may have waited for the GPU."""
        self.gaps += 1
        self._write(Gap, node, HOST, reason, Reach.SYSTEM)

    def check_stream(self, stream: Stream | None, node: ir.Node) -> None:
        if stream and stream.destroyed and self.certainly_after(stream.destroyed[1]):
            self.emit(DeadStream(self.m.site(node), stream.destroyed[0]), stream)
