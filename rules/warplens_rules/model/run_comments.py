"""Reads `// warplens: run`, `expect` and `assume` comments, and finds the kernel that each is about."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from warplens_rules.model.assume_comments import check_condition
from warplens_rules.model.comment_values import STRING, BadValue, Values, parse
from warplens_rules.model.ir import Function
from warplens_rules.model.run_request import ArgumentRequest, RunRequest, Shape
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.model.program import Program

Constant: TypeAlias = Callable[[str], int | float | None]

_LONGEST_COMMENT, _LONGEST_CONDITION = 20_000, 400
_KEYWORDS = ("run", "expect", "assume", "ignore")
_KEYWORD = re.compile(r"warplens\s*:\s*(run|expect|assume)\b")
_CONTINUATION = re.compile(r"\s*//(?!\s*warplens\s*:\s*(?:run|expect|assume|ignore)\b)(?:\s*warplens\s*:)?")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_PUNCTUATION = re.compile(rf"{STRING}|[()\[\]{{}},]")
_HEAD = re.compile(r"\s*([\w:]*)\s*(?:<(?!<)(.*?)>\s*)?<<<(.*)>>>\s*(?:\((.*)\))?[\s;]*", re.DOTALL)
_NAMED = re.compile(r"\s*([A-Za-z_][\w:]*)\s*=(?!=)")
_TOLERANCE = re.compile(rf"{STRING}|\b(within)\b")
_FORM = "write it as `run <<<grid, block>>>(name = value, ...)`"


class CommentError(Exception):
    def __init__(self, span: Span, message: str) -> None:
        super().__init__(message)
        self.span = span


class _Text(NamedTuple):
    """A part of a comment, with the offset in the file at which it starts."""

    path: str
    start: int
    text: str

    def cut(self, start: int, end: int | None = None) -> _Text:
        return _Text(self.path, self.start + start, self.text[start:end])

    @property
    def span(self) -> Span:
        start = self.start + len(self.text) - len(self.text.lstrip())
        if start == self.start + len(self.text):
            return Span(self.path, self.start - 1, self.start + len(self.text))
        return Span(self.path, start, self.start + len(self.text.rstrip()))

    def split(self) -> list[_Text]:
        """The parts between the commas that no bracket encloses."""
        parts, start, depth = [], 0, 0
        for match in _PUNCTUATION.finditer(self.text):
            depth += (match[0] in ("(", "[", "{")) - (match[0] in (")", "]", "}"))
            if match[0] == "," and depth == 0:
                parts.append(self.cut(start, match.start()))
                start = match.end()
        return [*parts, self.cut(start)] if self.text[start:].strip() else parts


@dataclass(frozen=True)
class Expectation:
    """`condition` and `tolerance` are trees for `Values`. `run` is the span of the run comment that it
    follows, or None when it holds for every run of the kernel."""

    span: Span
    text: str
    condition: Any
    tolerance: Any
    in_percent: bool
    run: Span | None


class Assumption(NamedTuple):
    span: Span
    text: str
    condition: Any


@dataclass
class KernelComments:
    runs: list[RunRequest] = field(default_factory=list)
    expectations: list[Expectation] = field(default_factory=list)
    errors: list[CommentError] = field(default_factory=list)


def run_requests(program: Program, kernel: Function, constant: Constant) -> list[RunRequest]:
    """The kernel's well-formed run comments."""
    return kernel_comments(program, kernel, constant).runs


def kernel_comments(
    program: Program, kernel: Function, constant: Constant, given: Mapping[str, ArgumentRequest] | None = None
) -> KernelComments:
    """All that the comments say of one kernel. Values in `given` replace those of the same name."""
    found = KernelComments()
    run, path = None, program.span(kernel.name_at).path
    for error, is_for_run in _unknown_comments(program, path):
        if is_for_run and (owner := _owner(program, error.span, "")) and owner.name_at == kernel.name_at:
            found.errors.append(error)
    for owner, keyword, span, body in _comments(program, path):
        if owner is None or owner.name_at != kernel.name_at or keyword == "assume":
            continue
        try:
            if len(body.text) > _LONGEST_COMMENT:
                message = f'a comment holds at most {_LONGEST_COMMENT} characters; use `load("x.npy")`'
                raise CommentError(span, message)
            if keyword == "run":
                run = span
                found.runs.append(_RunReader(program, kernel, constant, given or {}).read(span, body))
            else:
                found.expectations.append(_expectation(program, span, body, run))
        except CommentError as error:
            found.errors.append(error)
    return found


def kernel_assumptions(program: Program, kernel: Function, constant: Constant) -> list[Assumption]:
    """The kernel's well-formed `assume` comments."""
    path = program.span(kernel.name_at).path
    if not any("assume" in comment.text for comment in program.comments(path)):
        return []
    own = (
        _assumption(program, owner, constant, span, body)
        for owner, keyword, span, body in _comments(program, path)
        if keyword == "assume" and owner and owner.name_at == kernel.name_at
    )
    return [each for each in own if isinstance(each, Assumption)]


def _assumption(
    program: Program, kernel: Function, constant: Constant, span: Span, body: _Text
) -> Assumption | CommentError:
    if len(body.text) > _LONGEST_CONDITION:
        return CommentError(span, f"an assumption holds at most {_LONGEST_CONDITION} characters")
    try:
        condition = _tree(program, body)
        check_condition(condition, kernel, constant)
    except CommentError as error:
        return error
    except BadValue as error:
        return CommentError(body.span, str(error))
    return Assumption(span, " ".join(body.text.split()).removesuffix(";"), condition)


def comment_errors(program: Program, constant: Constant) -> list[CommentError]:
    """What is wrong with the comments of the program's own file."""
    errors = []
    kernels: dict[Function, None] = {}
    for owner, keyword, span, body in _comments(program, program.path):
        if owner and keyword == "assume":
            read = _assumption(program, owner, constant, span, body)
            errors += [read] if isinstance(read, CommentError) else []
        elif owner:
            kernels[owner] = None
        elif keyword == "run" and (name := _kernel_name(body)):
            errors.append(CommentError(span, f"this file defines no kernel named `{name}`"))
        else:
            errors.append(CommentError(span, f"this `{keyword}` comment must stand just above a kernel"))
    errors += [error for error, _ in _unknown_comments(program, program.path)]
    for kernel in kernels:
        errors += kernel_comments(program, kernel, constant).errors
    return sorted({(x.span, str(x)): x for x in errors}.values(), key=lambda error: error.span.start)


def _unknown_comments(program: Program, path: str) -> Iterator[tuple[CommentError, bool]]:
    """Each with whether it looks meant for a run: a misspelt `expect` would pass for one that holds."""
    for span, text in program.source(path).near_misses:
        message = f"`{text}` is not read; start the comment with `// warplens:`"
        yield CommentError(span, message), not text.lower().endswith(("ignore", "assume"))
    continued = [span for _, _, span, _ in _comments(program, path)]
    for span, text in program.comments(path):
        word = re.match(r"[\w-]*", text)
        if word and word[0] not in _KEYWORDS and not any(x.start < span.start < x.end for x in continued):
            close = get_close_matches(word[0].lower(), _KEYWORDS, n=1)
            advice = f"did you mean `{close[0]}`?" if close else "write `run`, `expect`, `assume` or `ignore`"
            error = CommentError(span, f"`warplens: {word[0]}` means nothing; {advice}")
            yield error, close in (["run"], ["expect"])


def _comments(program: Program, path: str) -> Iterator[tuple[Function | None, str, Span, _Text]]:
    """Each comment's kernel, keyword, span, and text after the keyword."""
    source = program.text(path)
    named: Function | None = None
    previous_end = 0
    for comment in program.comments(path):
        keyword = _KEYWORD.search(source, comment.span.start, comment.span.end)
        if keyword is None or not comment.text.lstrip().startswith(keyword[1]):
            continue
        body = _Text(path, keyword.end(), _continued(source, keyword.end(), comment.span.end))
        span = Span(path, comment.span.start, body.start + len(body.text.rstrip()))
        if keyword[1] == "run" or source[previous_end : span.start].strip():
            named = None
        previous_end = max(span.end, comment.span.end)
        name = _kernel_name(body) if keyword[1] == "run" else ""
        owner = named or _owner(program, span, name)
        named = owner if name else named
        yield owner, keyword[1], span, body


def _continued(source: str, start: int, end: int) -> str:
    """A comment goes on over the next `//` lines while a bracket is open. Blanks replace their marks."""
    text = source[start:end].removesuffix("*/")
    while len(text) <= _LONGEST_COMMENT and _open_brackets(text) > 0:
        mark = _CONTINUATION.match(source, start + len(text))
        rest = mark and _REST_OF_LINE.match(source, mark.end())
        if not mark or not rest:
            break
        text += " " * len(mark[0]) + rest[0]
    remark = next((m for m in re.finditer(rf"{STRING}|//", text) if m[0] == "//"), None)
    return text[: remark.start()] if remark else text


def _open_brackets(text: str) -> int:
    marks = _PUNCTUATION.findall(text)
    return sum(map(marks.count, "([{")) - sum(map(marks.count, ")]}"))


def _kernel_name(body: _Text) -> str:
    name = re.match(r"\s*([A-Za-z_][\w:]*)\s*<", body.text)
    return name[1] if name else ""


def _owner(program: Program, comment: Span, name: str) -> Function | None:
    """The kernel of that name; with no name, the kernel that holds the comment or is declared next."""
    kernels = [(program.span(kernel), kernel) for kernel in program.kernels]
    if name:
        kernels = [pair for pair in kernels if f"::{pair[1].qualified_name}".endswith(f"::{name}")]
    kernels = [pair for pair in kernels if pair[0].path == comment.path]
    following = next((pair for pair in kernels if pair[0].end > comment.start), None)
    if name or following is None:
        return next((pair[1] for pair in (following, *kernels) if pair and name), None)
    between = program.text(comment.path)[comment.end : following[0].start]
    code = re.sub(r"//[^\r\n]*|/\*.*?\*/", "", between, flags=re.DOTALL)
    return None if ";" in code or "}" in code else following[1]


def _expectation(program: Program, span: Span, body: _Text, run: Span | None) -> Expectation:
    within = next((match for match in _TOLERANCE.finditer(body.text) if match[1]), None)
    condition = _tree(program, body.cut(0, within.start() if within else None))
    number = body.text.rstrip().removesuffix("%")
    tolerance = _tree(program, body.cut(within.end(), len(number))) if within else None
    in_percent = number != body.text.rstrip()
    return Expectation(span, " ".join(body.text.split()), condition, tolerance, in_percent, run)


def _tree(program: Program, part: _Text, replacements: Mapping[str, str] | None = None) -> Any:
    text = part.text.strip().removesuffix(";")
    if replacements:
        text = re.sub(rf"{STRING}|\w+", lambda word: replacements.get(word[0], word[0]), text)
    try:
        return parse(program.expand(text))
    except BadValue as error:
        raise CommentError(part.span, str(error)) from None


class _RunReader:
    """Evaluates one run comment. Its values may name each other, in any order."""

    def __init__(
        self, program: Program, kernel: Function, constant: Constant, given: Mapping[str, ArgumentRequest]
    ) -> None:
        self._program = program
        self._kernel = kernel
        self._constant = constant
        self._given = given
        self._written: dict[str, _Text] = {}
        self._known: dict[str, ArgumentRequest | None] = {}
        self._used: set[str] = set()
        self._template: dict[str, str] = {}
        self._values = Values(self._lookup)

    def read(self, span: Span, body: _Text) -> RunRequest:
        head = _HEAD.fullmatch(body.text) if body.text.count("<<<") == 1 else None
        if head is None:
            raise CommentError(span, _FORM)
        template, launch, arguments = (body.cut(*head.span(i)) if head[i] else None for i in (2, 3, 4))
        template_arguments = self._template_arguments(template)
        names = self._collect(arguments.split() if arguments else [])
        parts = launch.split() if launch else []
        if not 2 <= len(parts) <= 4:
            raise CommentError(span, f"`<<<...>>>` takes a grid, a block and optional shared bytes; {_FORM}")
        grid, block = self._shape(parts[0]), self._shape(parts[1])
        shared_bytes = self._size(parts[2], self._value(parts[2])) if len(parts) > 2 else 0
        values = {name: self._argument(name) for name in self._written}
        parameters = [parameter.name for parameter in self._kernel.parameters]
        for name, place in names.items():
            declared = self._program.declarations(name.rpartition("::")[2], device=True)
            if name not in parameters and name not in self._used and not declared:
                listed = ", ".join(f"`{parameter}`" for parameter in parameters if parameter) or "none"
                message = f"`{self._kernel.name}` has no parameter `{name}`; it has {listed}"
                raise CommentError(place, message)
        return RunRequest(span, template_arguments, grid, block, shared_bytes, values)

    def _template_arguments(self, written: _Text | None) -> tuple[str, ...]:
        if written is None:
            return ()
        arguments: list[str] = []
        for part in written.split():
            if (
                arguments
                and arguments[-1].count("<") > arguments[-1].count(">")
                and "<<" not in arguments[-1]
            ):
                arguments[-1] += f", {part.text.strip()}"
            else:
                arguments.append(part.text.strip())
        parameters = self._kernel.template or ()
        if len(arguments) > len(parameters) and not any(parameter.pack for parameter in parameters):
            message = (
                f"`{self._kernel.name}` takes {len(parameters)} template arguments, not {len(arguments)}"
            )
            raise CommentError(written.span, message)
        # They are pasted into generated source, where they must stay template arguments.
        if not all(re.fullmatch(r"(?:[\w\s:<>,*+\-%()&|.]|/(?![/*]))+", argument) for argument in arguments):
            raise CommentError(written.span, "a template argument must be a type or a constant")
        arguments = [" ".join(self._program.expand(argument).split()) for argument in arguments]
        for parameter, argument in zip(parameters, arguments, strict=False):
            self._template[parameter.name] = f"({argument})" if parameter.type else argument
        return tuple(arguments)

    def _collect(self, parts: list[_Text]) -> dict[str, Span]:
        """Notes each value's text, and returns where the names were written."""
        names = {}
        for position, part in enumerate(parts):
            if named := _NAMED.match(part.text):
                name, value = named[1], part.cut(named.end())
                names[name] = part.cut(*named.span(1)).span
            elif position < len(self._kernel.parameters) and not names:
                name, value = self._kernel.parameters[position].name or f"#{position + 1}", part
            else:
                raise CommentError(part.span, "this value has no parameter; write it as `name = value`")
            if name in self._written:
                raise CommentError(part.span, f"`{name}` is given twice")
            self._written[name] = value
        return names

    def _lookup(self, name: str) -> Any:
        self._used.add(name)
        return self._argument(name) if name in self._written else self._constant(name)

    def _argument(self, name: str) -> ArgumentRequest:
        if name not in self._known:
            self._known[name] = None
            value = self._value(self._written[name])
            if _holds_text(value):
                message = 'a string is no argument; `load("x.npy")` reads a file'
                raise CommentError(self._written[name].span, message)
            self._known[name] = self._given.get(name, value)
        known = self._known[name]
        if known is None:
            known = self._constant(name)
        if known is None:
            raise CommentError(self._written[name].span, f"the value of `{name}` depends on itself")
        return known

    def _value(self, part: _Text) -> Any:
        try:
            return self._values.of(_tree(self._program, part, self._template))
        except BadValue as error:
            raise CommentError(part.span, str(error)) from None

    def _shape(self, part: _Text) -> Shape:
        value = self._value(part)
        sizes = [self._size(part, size) for size in (value if isinstance(value, tuple) else (value,))]
        if not 1 <= len(sizes) <= 3:
            raise CommentError(part.span, "a shape has one to three sizes, as in `dim3(16, 16)`")
        x, y, z = [*sizes, 1, 1][:3]
        return x, y, z

    def _size(self, part: _Text, value: Any) -> int:
        try:
            size = self._values.integer(value)
        except BadValue as error:
            raise CommentError(part.span, str(error)) from None
        if not 0 <= size < 1 << 32:
            raise CommentError(part.span, f"{size} is out of range for a launch")
        return size


def _holds_text(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, tuple) and any(map(_holds_text, value)))
