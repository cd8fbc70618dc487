"""The source as a debugger needs it: where statements stand, and what the user types."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import PurePath

from warplens_rules.analysis.analysis import Analysis
from warplens_rules.analysis.following.instantiations import parsed
from warplens_rules.interpret.compile.steps import is_step
from warplens_rules.model import ir
from warplens_rules.model.program import Program
from warplens_rules.modes.stepping.inspector import CannotShow
from warplens_rules.modes.stepping.positions import Location, own_text
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.span import Span

_LONGEST_EXPRESSION = 2000


class Source:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.locate = cache(self._locate)

    def _locate(self, node: ir.Node) -> Location | None:
        """A kernel stands for its closing brace. None for code that is in no file."""
        if not self.analysis.has(node):
            return None
        chunk, start, end = node.at
        if isinstance(node, ir.Function) and node.body:
            end = node.body.block.at.end
            start = end - 1
        span = self.analysis.span(ir.Place(chunk, start, end))
        return Location(span.path, *self.analysis.lines(span.path).position(span.start, "utf-16"))

    def where(self, location: Location) -> str:
        """`line 7`, or `util.h:7` in another file."""
        name = "line " if location.path == self.analysis.path else f"{PurePath(location.path).name}:"
        return f"{name}{location.line + 1}"

    def line_text(self, location: Location) -> str:
        return self.analysis.lines(location.path).line_text(location.line).strip()


def stopping_line(program: Program, path: str, line: int, kernel: Span | None) -> int:
    """That of the statement which holds the line, or else of the next. Raises `CannotShow`.

    `kernel` is where the name of the one that is debugged stands, if that is settled.
    """

    def lines(place: ir.Place) -> range:
        span, index = program.span(place), program.lines(path)
        first, last = (index.position(offset)[0] for offset in (span.start, span.end))
        return range(first, last + 1) if span.path == path else range(0)

    outer = (each for each in program.functions(True, path) if line in lines(each.at))
    around = [x for each in outer for x in each.walk() if isinstance(x, ir.Function) and line in lines(x.at)]
    function = next((x for x in around if x.runs_on_device or "constexpr" in x.specifiers), None)
    if function is None or function.body is None:
        raise CannotShow("Only device code is debugged." if around else "This line is in no function.")
    if function.is_kernel and kernel not in (None, program.span(function.name_at)):
        raise CannotShow(f"`{function.name}` is not the kernel that is being debugged.")
    nodes = function.body.block.walk()
    tests = [each.condition for each in nodes if isinstance(each, ir.Loop) and each.condition]
    steps = [found for each in (*filter(is_step, nodes), *tests) if (found := lines(own_text(each)))]
    starts = sorted(
        {each.start for each in steps}.union(lines(function.at)[-1:] if function.is_kernel else ())
    )
    if not starts:
        raise CannotShow(f"`{function.name}` has no statement.")
    holder = max((each.start for each in steps if line in each), default=None)
    return starts[min(bisect_left(starts, line), len(starts) - 1)] if holder is None else holder


def expression(program: Program, text: str) -> ir.Expr:
    """With the program's macros. Raises `CannotShow`."""
    text = text.strip()
    if len(text) > _LONGEST_EXPRESSION:
        raise CannotShow(f"An expression may have {_LONGEST_EXPRESSION} characters.")
    try:
        code = program.expand(text.removesuffix(";"))
        node = _parsed(f"({code}\n)") if code.strip() and not re.search(r";|^\s*#", code, re.M) else None
    except Refusal as refusal:
        raise CannotShow(str(refusal)) from None
    if node is None or not _is_whole(node, code):
        raise CannotShow(f"`{text}` is no C++ expression.")
    if odd := next((each for each in node.walk() if isinstance(each, ir.Unsupported)), None):
        raise CannotShow(f"`{text}` can't be read: it has {odd.what}.")
    if isinstance(node, ir.Assign | ir.Step):
        raise CannotShow(f"`{text}` would change the run. To compare, write `==`.")
    return node


_parsed = lru_cache(maxsize=256)(parsed)


def _is_whole(node: ir.Expr, code: str) -> bool:
    """The parser mends what it can: it leaves text out, and makes up empty names."""
    depths = list(accumulate((each == "(") - (each == ")") for each in code))
    names = (
        x.member if isinstance(x, ir.Member) else x for x in node.walk() if isinstance(x, ir.Name | ir.Member)
    )
    written, read = (re.sub(r"[\s()]", "", each) for each in (code, node.text))
    return written == read and min(depths) >= 0 == depths[-1] and all(each.identifier for each in names)
