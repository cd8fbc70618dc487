"""What can be typed next inside a `// warplens:` comment."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Kind

from warplens.lsp.documents import Document
from warplens.lsp.language.cursor import open_calls, parameter_name, parameter_places
from warplens.lsp.language.help import Help
from warplens.lsp.language.symbols import Scan, Symbol
from warplens_rules.checks.engine import all_rules, manual

_OPENING = re.compile(r"//[/!]?\s*warplens:")
_LONGEST_RUN_COMMENT = 50

BUFFERS = (
    Help("zeros", Kind.Function, "zeros(count)", "A buffer of zeros."),
    Help("ones", Kind.Function, "ones(count)", "A buffer of ones."),
    Help(
        "iota",
        Kind.Function,
        "iota(count)",
        "A buffer that holds 0, 1, 2 and so on; a start and a step may follow.",
    ),
    Help("full", Kind.Function, "full(count, value)", "A buffer of one value."),
    Help(
        "random",
        Kind.Function,
        "random(count)",
        "A buffer of random values, the same in every run; a range may follow.",
    ),
    Help("empty", Kind.Function, "empty(count)", "A buffer for output: the run says what stayed unwritten."),
    Help("load", Kind.Function, "load(file)", 'A buffer from a NumPy file, as in `load("x.npy")`.'),
)
_DIRECTIVES = (
    Help(
        "run",
        Kind.Keyword,
        "run <<<grid, block>>>(name = value, ...)",
        "Says how to launch the kernel below.",
    ),
    Help("expect", Kind.Keyword, "expect y[10] == 21", "Says what must hold after the run."),
    Help("assume", Kind.Keyword, "assume n % 32 == 0", "Says what every launch of the kernel keeps to."),
    Help("ignore", Kind.Keyword, "ignore[rule, ...]", "Silences rules on this line of code, or on the next."),
)
_IN_EXPECTATIONS = (
    Help("sum", Kind.Function, "sum(buffer)", "The sum of a buffer's elements."),
    Help("min", Kind.Function, "min(buffer)", "A buffer's smallest element."),
    Help("max", Kind.Function, "max(buffer)", "A buffer's largest element."),
    Help("abs", Kind.Function, "abs(value)", "The absolute value, of each element for a buffer."),
    Help("before", Kind.Function, "before(buffer)", "What a buffer held before the run."),
    Help("matmul", Kind.Function, "matmul(a, b, rows)", "The product of two matrices; `a` has so many rows."),
    Help("transpose", Kind.Function, "transpose(a, rows)", "A matrix of so many rows, column by column."),
    Help("cumsum", Kind.Function, "cumsum(buffer)", "The running sums of a buffer."),
    Help("sorted", Kind.Function, "sorted(buffer)", "A buffer's values from the smallest up."),
    Help("within", Kind.Keyword, "within 1e-4", "The tolerance of the comparison before it."),
    *(buffer for buffer in BUFFERS if buffer.name not in ("random", "empty")),
)


class Suggestion(NamedTuple):
    """`text` is what to insert, where that is more than the name."""

    help: Help
    text: str | None = None


def comment_before(document: Document, scan: Scan, offset: int) -> str | None:
    """The text from `warplens:` to the cursor. A comment goes on over `//` lines while a bracket is open."""
    lines, line = document.lines, document.line(offset)
    following = ""
    for number in range(line, max(line - _LONGEST_RUN_COMMENT, -1), -1):
        start = lines.line_start(number)
        text = document.text[start:offset] if number == line else lines.line_text(number)
        opening = _OPENING.search(text)
        if opening and scan.code[start + opening.start()] == " ":
            written = text[opening.end() :] + following
            above = written[
                : len(written) - len(document.text[lines.line_start(line) : offset].lstrip(" \t/"))
            ]
            return written if number == line or above.count("(") > above.count(")") else None
        if not text.lstrip().startswith("//"):
            return None
        following = " " + text.lstrip(" \t/") + following
    return None


def kernel_of(scan: Scan, offset: int, name: str = "") -> Symbol | None:
    """The kernel that a comment at `offset` is about: the one named, else the one around it or below it."""
    kernels = [symbol for symbol in scan.symbols if symbol.is_kernel and not symbol.is_prototype]
    named = [kernel for kernel in kernels if kernel.name == name]
    return next(iter(named or [kernel for kernel in kernels if kernel.end > offset]), None)


def suggestions(written: str, scan: Scan, offset: int) -> Iterator[Suggestion]:
    """`written` ends where the word at the cursor starts."""
    keyword, rest = re.findall(r"^\s*(\w*)(.*)", written, re.DOTALL)[0]
    named = re.match(r"\s*(?:\w+::)*(\w+)\s*<", rest)
    kernel = kernel_of(scan, offset, named[1] if named and keyword == "run" else "")
    parameters = _parameters(kernel) if kernel else []
    if not keyword:
        texts = {
            "run": _run_template(parameters) if kernel else "run ",
            "expect": "expect ",
            "assume": "assume ",
            "ignore": "ignore[",
        }
        yield from (Suggestion(directive, texts[directive.name]) for directive in _DIRECTIVES)
    elif keyword == "ignore" and "[" in rest and "]" not in rest:
        given = re.findall(r"[\w-]+", rest)
        for name, rule in all_rules().items():
            if name not in given:
                yield Suggestion(Help(name, Kind.EnumMember, rule.category, manual(name).partition("\n")[0]))
    elif keyword == "expect":
        yield from map(Suggestion, (*parameters, *_IN_EXPECTATIONS))
    elif keyword == "run" and not rest.strip():
        kernels = (symbol for symbol in scan.symbols if symbol.is_kernel)
        yield from (Suggestion(Help(each.name, Kind.Function, each.head)) for each in kernels)
    elif keyword == "run" and (calls := open_calls(rest, len(rest))):
        yield from _in_run(rest, parameters, among_arguments=calls[0].part == "launch")


def _in_run(written: str, parameters: list[Help], *, among_arguments: bool) -> Iterator[Suggestion]:
    if among_arguments and written.rstrip().endswith(("(", ",")):
        given = re.findall(r"(\w+)\s*=(?!=)", written)
        yield from (Suggestion(each, f"{each.name} = ") for each in parameters if each.name not in given)
        return
    assigned = re.search(r"(\w+)\s*=\s*$", written)
    if assigned and not any(each.name == assigned[1] and not _is_buffer(each) for each in parameters):
        yield from (Suggestion(buffer, f"{buffer.name}(") for buffer in BUFFERS)
    else:
        yield from (Suggestion(each) for each in parameters if not _is_buffer(each))


def _parameters(kernel: Symbol) -> list[Help]:
    written = [kernel.head[start:end] for start, end in parameter_places(kernel.head, kernel.name) or ()]
    return [Help(parameter_name(each), Kind.Variable, each) for each in written if parameter_name(each)]


def _is_buffer(parameter: Help) -> bool:
    return "*" in parameter.declaration or "[" in parameter.declaration


def _run_template(parameters: list[Help]) -> str:
    """A comment to edit, with one element for each thread."""

    def value(parameter: Help) -> str:
        if _is_buffer(parameter):
            return "iota(256)" if parameter.declaration.startswith("const ") else "zeros(256)"
        return "1" if re.search(r"float|double|half|bool", parameter.declaration) else "256"

    return f"run <<<1, 256>>>({', '.join(f'{each.name} = {value(each)}' for each in parameters)})"
