"""A line's PTX and SASS on hover, and a kernel's resources in its hover, lens and inlay hint."""

from __future__ import annotations

from collections.abc import Iterator

from warplens.compile.listing import Line, SourceLine
from warplens.compile.plan import keyed
from warplens.compile.results import KernelCode
from warplens.compile.summary import count, flags_line, resources_details, resources_line, target_line
from warplens.compile.view import line_excerpt
from warplens.lsp.compiling.compilations import compilations_of
from warplens.lsp.compiling.state import KernelState
from warplens.lsp.documents import Document, Kernel, Snapshot
from warplens.lsp.extensions import Command, Hint, Lens
from warplens.lsp.markup import Code, Section
from warplens.lsp.server import Server
from warplens_rules.syntax.lines import LineIndex

_RANK = 20
_MOST_LINES = 24


def register(server: Server) -> None:
    compilations = compilations_of(server)

    def states(snapshot: Snapshot) -> Iterator[tuple[Kernel, KernelState]]:
        session = compilations.sessions.get(snapshot.document.uri)
        keys = keyed(kernel.function for kernel in snapshot.kernels)
        for key, kernel in zip(keys, snapshot.kernels, strict=True):
            if session and key in session.kernels:
                yield kernel, session.kernels[key]

    def current(snapshot: Snapshot) -> Document:
        return server.documents.get(snapshot.document.uri, snapshot.document)

    def hover(snapshot: Snapshot, offset: int) -> Iterator[Section]:
        document = snapshot.document
        for kernel, state in states(snapshot):
            if kernel.name_span.start <= offset <= kernel.name_span.end:
                yield _kernel_section(state, current(snapshot))
                return
            if kernel.span.start <= offset < kernel.span.end:
                if section := _line_section(state, document, offset, current(snapshot), is_own=True):
                    yield section
                return
        # A device function: the first kernel that has code from it, in this file or in another open one.
        sessions = sorted(compilations.sessions.items(), key=lambda item: item[0] != document.uri)
        for state in (
            state for _, session in sessions for state in session.kernels.values() if not state.is_gone
        ):
            if section := _line_section(state, document, offset, current(snapshot), is_own=False):
                yield section
                return

    def lenses(snapshot: Snapshot) -> Iterator[Lens]:
        for kernel, state in states(snapshot):
            if code := state.measured or state.code:
                yield Lens(
                    kernel.name_span,
                    Command(f"{code.arch}: {_label(state, code)}", "warplens.showPtx"),
                )
            if kernel.function.template and (len(state.plan.instances) > 1 or state.plan.instance.guessed):
                title = f"{state.plan.name} ({'guessed' if state.plan.instance.guessed else 'change'})"
                name = "warplens.pickInstantiation" if len(state.plan.instances) > 1 else ""
                yield Lens(kernel.name_span, Command(title, name))

    def hints(snapshot: Snapshot) -> Iterator[Hint]:
        lines = snapshot.document.lines
        for kernel, state in states(snapshot):
            if code := state.measured:
                line = snapshot.document.line(kernel.name_span.start)
                end = lines.line_start(line) + len(lines.line_text(line))
                yield Hint(end, _label(state, code, brief=True), target_line(code), repeats_a_lens=True)

    server.providers.hover.append(hover)
    server.providers.lenses.append(lenses)
    server.providers.hints.append(hints)
    compilations.updated.listen(lambda _: server.window.refresh())


def _label(state: KernelState, code: KernelCode, *, brief: bool = False) -> str:
    return f"{'' if code is state.fresh else '(stale) '}{resources_line(code, brief=brief)}"


def _kernel_section(state: KernelState, current: Document) -> Section:
    code, stale = state.code, state.why_stale(current)
    if code is None:
        why = f"has no PTX: {state.failure.reason}." if state.failure else "is being compiled."
        return Section(f"`{state.plan.name}` {why}", rank=_RANK)
    summary = f"{'(stale) ' if stale else ''}`{code.name}`: {resources_line(code)}"
    body = [f"Stale: {stale}."] if stale else []
    return Section(
        summary, [*body, "\n".join([*resources_details(code), target_line(code), flags_line(code)])], _RANK
    )


def _line_section(
    state: KernelState, document: Document, offset: int, current: Document, *, is_own: bool
) -> Section | None:
    code, path = state.code, document.path
    if code is None:
        return _kernel_section(state, current) if is_own and state.failure else None
    if path not in code.plan.texts:
        return None
    line: int | None = document.line(offset)
    text = document.lines.line_text(document.line(offset))
    if code.plan.texts[path] != document.text:
        line = _earlier_line(code.plan.indexes[path], document.lines, document.line(offset))
    if line is None:
        return None
    source, stale = SourceLine(path, line + 1), state.why_stale(current)
    made = {listing.language: listing.made_by(source) for listing in (code.ptx, code.sass) if listing}
    listings = {language.upper(): instructions for language, instructions in made.items() if instructions}
    if not listings:
        is_statement = is_own and not stale and source in code.plan.lines and ";" in text
        note = f"No PTX of its own on {code.arch}: the compiler removed this line or merged it into another."
        return Section(note, rank=_RANK + 30) if is_statement else None
    sizes = [count(len(lines), f"{language} instruction") for language, lines in listings.items()]
    summary = f"{'(stale) ' if stale else ''}{', '.join(sizes)} in `{code.name}` on {code.arch}"
    body: list[str | Code] = [f"Stale: {stale}."] if stale else []
    body += (_excerpt(code, language, lines, source) for language, lines in listings.items())
    return Section(summary, [*body, f"{target_line(code)}\n{flags_line(code)}"], _RANK)


def _excerpt(code: KernelCode, language: str, instructions: list[Line], source: SourceLine) -> Code:
    texts = line_excerpt(code.plan, instructions[:_MOST_LINES], source)
    if len(instructions) > _MOST_LINES:
        texts.append(f"// and {len(instructions) - _MOST_LINES} more: Show {language} has them all")
    return Code("\n".join(texts), "ptx" if language == "PTX" else "cuda-sass")


def _earlier_line(old: LineIndex, new: LineIndex, line: int) -> int | None:
    """The line of the compiled text that `line` was before the edits since; None for a new line."""
    before, after = ([index.line_text(at) for at in range(index.line_count)] for index in (old, new))
    same_start = _common_length(before, after)
    same_end = _common_length(before[same_start:][::-1], after[same_start:][::-1])
    growth = len(after) - len(before)
    if line < same_start:
        return line
    if line >= len(after) - same_end:
        return line - growth
    equal = [at for at in range(same_start, len(before) - same_end) if before[at] == after[line]]
    return min(equal, key=lambda at: abs(at - line), default=None if growth else line)


def _common_length(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))
