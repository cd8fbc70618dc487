"""One kernel and the declarations that it needs, as source text that leads back to the user's lines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import TypeAlias
from weakref import WeakKeyDictionary

from warplens_rules.model import ir
from warplens_rules.model.chunk import SourceChunk
from warplens_rules.model.program import Program
from warplens_rules.slicing.closure import Closure, trimmed
from warplens_rules.slicing.pragmas import Pragmas
from warplens_rules.syntax.extents import LINKAGE, Scopes
from warplens_rules.syntax.line_directive import line_directive
from warplens_rules.syntax.text import IDENTIFIER, words

_LINE = re.compile(r"[^\S\n]*(\S[^\n]*)")
# The optimiser keeps this, with its line.
_MARK = 'asm volatile(""); '
# The project's macros that steer headers which the front end does not read.
_HEADER_SWITCH = re.compile(r"NDEBUG|__CUDA_NO_\w+|_CG_\w+")

# Its place, its text, and the value of `#pragma pack` there.
_Line: TypeAlias = tuple[tuple[str, int], str, int | None]
# Most of a large slice is in headers, whose lines stay where they are while a kernel is edited.
_known_lines: WeakKeyDictionary[SourceChunk, tuple[str, bool, list[_Line]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Slice:
    """The project's macros are expanded in `source`, and it includes nothing."""

    source: str
    # The kernel with its namespaces and template arguments.
    name: str
    # The includes of the translation unit that the front end does not read.
    headers: tuple[str, ...]
    # Macros to define before those, as after `-D`.
    defines: tuple[str, ...]
    # The path and line, from 1, behind each line of the user's in `source`.
    lines: tuple[tuple[str, int], ...]
    chunks: tuple[SourceChunk, ...]
    # Declares the namespaces that the using-directives among the chunks name.
    preamble: str


def instance_name(kernel: ir.Function, template_arguments: Sequence[str] = ()) -> str:
    if kernel.specialises is not None:
        template_arguments = [argument.text for argument in kernel.specialises]
    if not (kernel.template or template_arguments):
        return kernel.qualified_name
    return f"{kernel.qualified_name}<{' '.join(', '.join(template_arguments).split())}>"


def slice_kernel(
    program: Program,
    kernel: ir.Function,
    template_arguments: Sequence[str] = (),
    symbols: Sequence[str] = (),
    *,
    host_code: bool = False,
    marked: bool = False,
) -> Slice:
    """`symbols` are further names to keep. With `host_code`, the host functions that it calls are kept.

    If it is `marked`, the PTX names the line of each statement that calls, however much of it is inlined.
    """
    name = instance_name(kernel, template_arguments)
    directives = program.using_directives(device=True)
    wanted = words(" ".join([name, *symbols, *(directive.code for directive in directives)]))
    needed = set(Closure(program, kernel, host_code).collect(wanted))
    namespaces = {directive: _namespace(program, directive, needed) for directive in directives}
    needed.update(directive for directive, namespace in namespaces.items() if namespace is not None)
    chunks = tuple(chunk for chunk in program.chunks(device=True) if chunk in needed)
    preamble = "".join(f"namespace {name} {{}}\n" for name in dict.fromkeys(namespaces.values()) if name)

    pieces: list[str] = [preamble]
    lines: list[tuple[str, int]] = []
    pragmas = Pragmas(program)
    for scopes, group in groupby(chunks, key=lambda chunk: chunk.scopes):
        opening, closing = scope_brackets(scopes)
        pieces.append(opening)
        following = None
        for chunk in group:
            for place, text, pack in _lines(program, chunk, host_code, _calling(chunk) if marked else ()):
                if repeated := pragmas.before(*place, pack):
                    pieces.append(repeated)
                    following = None
                pieces += (line_directive(place[1], place[0]) if place != following else "", text, "\n")
                following = (place[0], place[1] + 1 + text.count("\n"))
                lines.append(place)
        pieces.append(closing)
    pieces.append(pragmas.before(program.root, 0, None))
    switches = (
        macro for macro in program.macros.values() if macro.span and _HEADER_SWITCH.fullmatch(macro.name)
    )
    return Slice(
        source="".join(pieces),
        name=name,
        headers=tuple(dict.fromkeys(i.name for i in program.readings[True].includes if i.path is None)),
        defines=tuple(f"{macro.name}={macro.body}" for macro in switches if macro.parameters is None),
        lines=tuple(lines),
        chunks=chunks,
        preamble=preamble,
    )


def scope_brackets(scopes: Scopes) -> tuple[str, str]:
    """The lines that open the namespaces and linkage blocks around a chunk, and those that close them."""
    heads = (LINKAGE[0] if names == LINKAGE else f"namespace {'::'.join(names)}".strip() for names in scopes)
    return "".join(f"{head} {{\n" for head in heads), "}\n" * len(scopes)


def _lines(program: Program, chunk: SourceChunk, host_code: bool, marks: Sequence[int]) -> list[_Line]:
    """Blank lines are left out, so that a new comment changes nothing but the `#line` directives."""
    source = program.text(chunk.path)
    known = _known_lines.get(chunk)
    if known and known[0] is source and known[1] == host_code and not marks:
        return known[2]
    text, code, _ = trimmed(chunk, host_code)
    lines = []
    for match in _LINE.finditer(code):
        span = program.span(ir.Place(chunk, match.start(1), match.start(1) + 1))
        number = program.lines(span.path).position(span.start)[0] + 1
        cuts = [match.start(1), *(at for at in marks if match.start(1) <= at < match.end()), match.end()]
        line = _MARK.join(text[start:end] for start, end in pairwise(cuts)).rstrip()
        lines.append(((span.path, number), line, chunk.pack_at(match.start(1))))
    if not marks:
        _known_lines[chunk] = (source, host_code, lines)
    return lines


def _calling(chunk: SourceChunk) -> list[int]:
    """Where the statements with a call start. None is in a lambda or a function that may be a constant."""
    starts: list[int] = []
    functions = (each for each in chunk.declarations if isinstance(each, ir.Function) and chunk.is_function)
    pending: list[ir.Node] = [f.body.block for f in functions if f.body and "constexpr" not in f.specifiers]
    for node in pending:
        pending += (child for child in node.children() if isinstance(child, ir.Statement | ir.Case))
        for each in node.statements if isinstance(node, ir.Block | ir.Case) else ():
            if isinstance(each, ir.Evaluate | ir.Declare) and any(
                isinstance(x, ir.Call) for x in each.walk()
            ):
                starts.append(each.at.start)
    # What stands between two statements, such as an attribute or a pragma, belongs to the second.
    return sorted(at for at in starts if chunk.code[max(at - 200, 0) : at].rstrip().endswith((";", "{", "}")))


def _namespace(program: Program, directive: SourceChunk, needed: set[SourceChunk]) -> str | None:
    """The namespace to declare ahead of a using-directive, "" if there is no need, or None to drop it."""
    parts = tuple(IDENTIFIER.findall(directive.code)[2:])
    if not parts:
        return None
    if parts == ("std",) or any(
        isinstance(found, ir.Alias) for found in program.declarations(parts[0], True)
    ):
        return ""
    for chunk in program.chunks(device=True):
        if parts[-1] in chunk.scope and chunk in needed:
            return "::".join(chunk.scope[: chunk.scope.index(parts[-1]) + 1])
    # One of the project's has nothing that the kernel needs; a library's may be filled by its header.
    return (
        None if any(parts[-1] in chunk.scope for chunk in program.chunks(device=True)) else "::".join(parts)
    )
