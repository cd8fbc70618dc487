"""Show PTX and Show SASS: views that follow edits and lead back to the source. Also help in any PTX file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from lsprotocol import types

from warplens.compile.listing import SourceLine
from warplens.compile.ptx_help import explain
from warplens.compile.results import KernelCode
from warplens.compile.summary import NO_SASS
from warplens.compile.view import View, kernel_view
from warplens.lsp.compiling.compilations import compilations_of
from warplens.lsp.compiling.state import NO_SUCH_KERNEL
from warplens.lsp.documents import Document, Snapshot
from warplens.lsp.extensions import Command, CommandError, Target
from warplens.lsp.markup import Section
from warplens.lsp.server import Server

_Language = Literal["ptx", "sass"]
_COMMANDS: dict[_Language, str] = {"ptx": "warplens.showPtx", "sass": "warplens.showSass"}


@dataclass
class _OpenView:
    source: Document
    key: str
    language: _Language
    view: View
    code: KernelCode
    stale: str | None


def register(server: Server) -> None:
    compilations = compilations_of(server)
    views: dict[Path, _OpenView] = {}

    def write(
        document: Document, key: str, language: _Language, code: KernelCode, stale: str | None
    ) -> Path | None:
        listing = code.ptx if language == "ptx" else code.sass
        if listing is None:
            return None
        view = kernel_view(code, listing, stale)
        path = server.window.write_view(document, f"{key}.{language}", view.text)
        views[path] = _OpenView(document, key, language, view, code, stale)
        return path

    async def show(language: _Language, target: Target) -> None:
        snapshot, key = await compilations.kernel_of(target)
        document = snapshot.document
        code = await compilations.current_code(document, key, language)
        compilations.watch(snapshot)
        if (path := write(document, key, language, code, None)) is None:
            errors = [message.text for message in code.messages if message.severity == "error"]
            raise CommandError(f"The assembler refused `{code.name}`: {errors[0]}" if errors else NO_SASS)
        lines = _lines_made_by(views[path].view, SourceLine(document.path, (target.line or 0) + 1))
        again = Command("", _COMMANDS[language], {"key": key}).at(document, target.offset)
        server.protocol.notify("warplens/view", {"uri": path.as_uri(), "command": again})
        await server.window.show(path, line=lines[0] if lines else None)

    def latest(opened: _OpenView) -> tuple[KernelCode, str | None]:
        """The newest code for a view, and why that is not the source's."""
        session = compilations.sessions.get(opened.source.uri)
        if session is None or session.halted:
            return opened.code, session.halted if session else "its file was closed or renamed"
        if session.document is None:
            return opened.code, opened.stale
        if (state := session.kernels.get(opened.key)) is None or state.is_gone:
            return opened.code, NO_SUCH_KERNEL
        code = state.code if state.code and (opened.language == "ptx" or state.code.sass) else opened.code
        if state.failure:
            return code, state.why_stale(session.document)
        if code is state.fresh:
            return code, None
        return code, "the assembler refuses the code as it is now" if state.assembled else opened.stale

    def follow(uri: str) -> None:
        for opened in [opened for opened in views.values() if opened.source.uri == uri]:
            code, stale = latest(opened)
            if code is not opened.code or stale != opened.stale:
                write(opened.source, opened.key, opened.language, code, stale)

    def resume(document: Document) -> None:
        if any(opened.source.uri == document.uri for opened in views.values()):
            compilations.sessions[document.uri].is_watched = True

    def definition(document: Document, offset: int) -> Iterator[types.Location]:
        opened, line = views.get(Path(document.path)), document.line(offset)
        if opened and line < len(opened.view.lines):
            for path, number in opened.view.lines[line].origins[:1]:
                start = types.Position(line=number - 1, character=0)
                uri = next((other.uri for other in server.documents.values() if other.path == path), None)
                yield types.Location(
                    uri=uri or Path(path).as_uri(), range=types.Range(start=start, end=start)
                )

    @server.feature("warplens/viewLines")
    def view_lines(params: Any) -> list[dict[str, object]]:
        document = server.documents.get(params.textDocument.uri)
        if document is None:
            return []
        source = SourceLine(document.path, params.position.line + 1)
        showing = {path: opened for path, opened in views.items() if document.path in opened.code.plan.texts}
        return [
            {"uri": path.as_uri(), "lines": _lines_made_by(opened.view, source)}
            for path, opened in showing.items()
        ]

    async def pick_instantiation(target: Target) -> None:
        snapshot, key = await compilations.kernel_of(target)
        session = compilations.sessions[snapshot.document.uri]
        if isinstance(given := target.options.get("arguments"), str):
            session.chosen[key] = (given,)
        else:
            state = session.kernels.get(key)
            plan = (
                state.plan if state else (await compilations.current_code(snapshot.document, key, "ptx")).plan
            )
            choices = {f"<{', '.join(choice.arguments)}>": choice.arguments for choice in plan.instances}
            if len(choices) < 2:
                raise CommandError(
                    f"`{plan.name}` has no other instantiation in sight. A `run` comment can name one."
                )
            question = types.ShowMessageRequestParams(
                type=types.MessageType.Info,
                message=f"Which instantiation of {key}?",
                actions=[types.MessageActionItem(title=title) for title in choices],
            )
            answer = await server.window_show_message_request_async(question)
            if answer is None or answer.title not in choices:
                return
            session.chosen[key] = choices[answer.title]
        session.planned = None
        snapshot = await server.fresh_snapshot(snapshot.document.uri) or snapshot
        compilations.watch(snapshot)
        compilations.picked.emit(snapshot)

    def actions(snapshot: Snapshot, start: int, _end: int) -> Iterator[Command]:
        if kernel := snapshot.kernel_at(start):
            yield Command(f"Show PTX of {kernel.name}", "warplens.showPtx")
            yield Command(f"Show SASS of {kernel.name}", "warplens.showSass")
            state = compilations.state_of(snapshot, kernel)
            if state and len(state.plan.instances) > 1:
                yield Command(f"Pick the instantiation of {kernel.name}", "warplens.pickInstantiation")

    for language, name in _COMMANDS.items():
        server.add_command(name, partial(show, language))
    server.add_command("warplens.pickInstantiation", pick_instantiation)
    server.providers.actions.append(actions)
    server.providers.definition.append(definition)
    server.providers.text_hover.append(_instruction_help)
    server.events.opened.listen(resume)
    compilations.updated.listen(follow)


def _lines_made_by(view: View, source: SourceLine) -> list[int]:
    return [
        number for number, line in enumerate(view.lines) if line.is_instruction and source in line.origins
    ]


def _instruction_help(document: Document, offset: int) -> Iterator[Section]:
    if document.language == "ptx" or document.path.endswith(".ptx"):
        line = document.line(offset)
        if found := explain(document.lines.line_text(line), offset - document.lines.line_start(line)):
            yield Section(found.summary, ["\n".join(found.details)] if found.details else [])
