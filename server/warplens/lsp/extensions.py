"""What a feature plugs into: events to listen to, and providers for the requests that features share."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from lsprotocol import types

from warplens.lsp.documents import Document, Kernel, Snapshot
from warplens.lsp.markup import Section
from warplens.lsp.tasks import Tasks, contained
from warplens.project.projects import Project
from warplens_rules.checks.finding import Fix
from warplens_rules.syntax.span import Span

T = TypeVar("T")

# A provider is a plain function or a coroutine function. It runs on the event loop, so it must be quick.
Provided: TypeAlias = Iterable[T] | Awaitable[Iterable[T]]


@dataclass(frozen=True)
class Command:
    """A call of a registered command. It is given the document's `uri` and the `line`, beside `options`."""

    title: str
    name: str
    options: Mapping[str, object] = field(default_factory=dict)

    def at(self, document: Document, offset: int) -> types.Command:
        argument = {"uri": document.uri, "line": document.line(offset), **self.options}
        return types.Command(title=self.title, command=self.name, arguments=[argument] if self.name else None)


@dataclass(frozen=True)
class Target:
    """What a command is to act on. `line` counts from 0; `options` is the whole argument as sent."""

    document: Document
    line: int | None
    options: Mapping[str, Any]

    @property
    def offset(self) -> int:
        """The start of `line`."""
        return self.document.lines.offset(self.line or 0, 0)

    def kernel(self, snapshot: Snapshot) -> Kernel:
        """The kernel named by the option `kernel`, else the one at or named on `line`, else the only one."""
        here = None
        if self.line is not None:
            here = snapshot.kernel_at(self.offset)
            words = re.findall(r"\w+", self.document.lines.line_text(self.document.line(self.offset)))
            here = here or next((kernel for kernel in snapshot.kernels if kernel.name in words), None)
        name = self.options.get("kernel")
        fitting = [k for k in snapshot.kernels if name in (None, k.name, k.function.qualified_name)]
        if here is not None and here in fitting:
            return here
        if len(fitting) == 1 or (fitting and name):
            return fitting[0]
        if fitting:
            raise CommandError("Put the cursor inside a kernel first.")
        raise CommandError(f"This file has no kernel `{name}`." if name else "This file has no kernel.")


class CommandError(Exception):
    """Ends a command with this message to the user."""


@dataclass(frozen=True)
class Lens:
    """A command with an empty name makes a lens that only informs."""

    span: Span
    command: Command


@dataclass(frozen=True)
class Hint:
    offset: int
    label: str
    tooltip: str | None = None
    # Editors cut a line's hints short, so such a one comes last, or not at all where lenses are shown.
    repeats_a_lens: bool = False


@dataclass
class Providers:
    """Offsets are those of the snapshot's text; the server moves them to and from the current text."""

    hover: list[Callable[[Snapshot, int], Provided[Section]]] = field(default_factory=list)
    lenses: list[Callable[[Snapshot], Provided[Lens]]] = field(default_factory=list)
    hints: list[Callable[[Snapshot], Provided[Hint]]] = field(default_factory=list)
    # Given the selection's start and end, in a snapshot that is always current.
    actions: list[Callable[[Snapshot, int, int], Provided[Command | Fix]]] = field(default_factory=list)
    # These two see the current text of any document, views included, and need no analysis.
    text_hover: list[Callable[[Document, int], Provided[Section]]] = field(default_factory=list)
    definition: list[Callable[[Document, int], Provided[types.Location]]] = field(default_factory=list)


async def collect(providers: Iterable[Callable[..., Provided[T]]], *arguments: object) -> list[T]:
    """What all the providers give. One that crashes costs only its own part."""
    items: list[T] = []
    for provider in providers:
        with contained():
            given = provider(*arguments)
            items += await given if isinstance(given, Awaitable) else given
    return items


class Event(Generic[T]):
    """A listener that is a coroutine function runs as a task of its own."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._listeners: list[Callable[[T], object]] = []

    def listen(self, listener: Callable[[T], object]) -> None:
        self._listeners.append(listener)

    def emit(self, subject: T) -> None:
        for listener in self._listeners:
            with contained():
                self._tasks.adopt(listener(subject))


class Events:
    def __init__(self, tasks: Tasks) -> None:
        self.opened = Event[Document](tasks)
        self.changed = Event[Document](tasks)
        self.saved = Event[Document](tasks)
        self.closed = Event[Document](tasks)
        # After the static findings were pushed: on open, on edits, and when a header or a setting changed.
        self.analysed = Event[Snapshot](tasks)
        # In place of `analysed`: the file was refused, or is plain C++.
        self.not_analysed = Event[Document](tasks)
        # About each second, for those who watch files of their own.
        self.glanced = Event[None](tasks)
        self.settings_changed = Event[Project](tasks)
        # Once, however the server ends. Listeners must be plain functions: the event loop may be gone.
        self.shutdown = Event[None](tasks)
