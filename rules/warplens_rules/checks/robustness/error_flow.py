"""Whether anything reads the runtime's last error after a given point.

Every doubt counts as a check: one path that reads the error is enough, and so is one caller of several,
or more callers than can be followed while typing.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from warplens_rules.checks.language import retired
from warplens_rules.checks.tree import Tree, called_name, contains, remembered, tree_of
from warplens_rules.model import ir
from warplens_rules.model.api import shipped_api
from warplens_rules.model.project import nearness
from warplens_rules.syntax.extents import find_extents
from warplens_rules.syntax.limits import Refusal
from warplens_rules.syntax.preprocessing.source import Source
from warplens_rules.syntax.text import occurrences

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis
    from warplens_rules.model.program import Program
    from warplens_rules.model.workspace import Workspace

LAST_ERROR = frozenset({"cudaGetLastError", "cudaPeekAtLastError"})

# Wrappers of widely used libraries, which need no header here.
_WELL_KNOWN = re.compile(r"getLastCudaError|\w+_KERNEL_LAUNCH_CHECK|RAFT_CHECK_CUDA")
# What the toolkit, the C library and their kin offer with no arguments, or with only a text.
_NO_WRAPPER = re.compile(
    r"(?:cublas|cudnn|nccl|nvtx|gl|MPI_|omp_)[A-Za-z]\w*|f?printf|puts|perror|getchar|system|abort|clock|rand"
    r"|remove|rename|unlink|chdir|rmdir|(?:put|unset)env"
)
_CHECK_IN_TEXT = re.compile(r"cuda(?:Get|PeekAt)LastError|getLastCudaError|KERNEL_LAUNCH_CHECK")
_MOST_OTHER_UNITS = 4
_MOST_FILES_SEARCHED = 32
_DEEPEST_HELPER = 4
# Callers are found by name, and a method called `forward` leads everywhere.
_MOST_NAMES_FOLLOWED = 16


class ErrorFlow:
    def __init__(self, workspace: Workspace, program: Program, other_units: bool = True) -> None:
        self._workspace = workspace
        self._program = program
        self._other_units: dict[str, ErrorFlow] | None = {} if other_units else None
        self._helpers: dict[str, bool] = {}
        self._callers: dict[str, bool] = {}
        self._names_left = _MOST_NAMES_FOLLOWED
        self._depth = 0

    def is_read_after(self, tree: Tree, node: ir.Node) -> bool:
        self._names_left = _MOST_NAMES_FOLLOWED
        return self._is_read_after(tree, node)

    def _is_read_after(self, tree: Tree, node: ir.Node) -> bool:
        return self.is_read_locally(tree, node) or self._is_read_by_a_caller(tree.function)

    def is_read_locally(self, tree: Tree, node: ir.Node) -> bool:
        return any(_may_follow(tree, node, check) for check in _direct_checks(tree)) or any(
            self._reads_error(tree, call) and _may_follow(tree, node, call) for call in _in_reach(tree, node)
        )

    def _reads_error(self, tree: Tree, call: ir.Call) -> bool:
        name = called_name(call)
        variable = tree.variable(call.callee)
        if variable and isinstance(variable.initial, ir.Lambda):
            inside = (each for each in tree.all(ir.Call) if contains(variable, each))
            return any(not tree.variable(each.callee) and self._reads_error(tree, each) for each in inside)
        if name in LAST_ERROR:
            # A bare call only clears the error. A macro that drops it has been switched off by the build.
            return not _is_dropped(tree, call) or self._in_macro(tree.parent[call])
        if self._helper_reads_error(name):
            return True
        if _WELL_KNOWN.fullmatch(name):
            return not self._bodies(name)
        # What is out of sight and is handed no data, as in `check_errors("copy")`, may be a wrapper.
        is_bare = isinstance(tree.parent[call], ir.Evaluate) and call.callee.text == name and not variable
        has_data = not all(isinstance(x, ir.String) or x.text.startswith("__") for x in call.arguments)
        if (
            has_data
            or not is_bare
            or _NO_WRAPPER.fullmatch(name)
            or name in shipped_api().functions
            or name in retired.FUNCTIONS
        ):
            return False
        # A method is not known by name, and a function that takes no text is hardly a check.
        is_known = self._program.declarations(name) or tree.function.scope
        return not self._bodies(name) and bool(call.arguments or not is_known)

    def _in_macro(self, node: ir.Node) -> bool:
        span = self._program.span(node)
        source = self._program.text(span.path)[span.start : span.end]
        return span.from_macro or source.split() != node.text.split()

    def _bodies(self, name: str) -> list[ir.Function]:
        """Functions and methods of that name."""
        declared = (*self._program.declarations(name), *_checking_methods(self._program))
        functions = (each for each in declared if isinstance(each, ir.Function) and each.name == name)
        return [each for each in functions if each.lower_body and not each.is_kernel]

    def _helper_reads_error(self, name: str) -> bool:
        if name not in self._helpers:
            if not name or self._depth >= _DEEPEST_HELPER:
                return False
            self._helpers[name] = False
            self._depth += 1
            bodies = self._bodies(name)
            self._helpers[name] = (
                any(map(self._body_reads_error, bodies))
                if bodies
                else self._reads_error_in_another_file(name)
            )
            self._depth -= 1
        return self._helpers[name]

    def _reads_error_in_another_file(self, name: str) -> bool:
        """For a function of which this unit has only the prototype."""
        declared = self._program.declarations(name)
        if not name.isidentifier() or not any(
            isinstance(each, ir.Function) and not each.is_kernel for each in declared
        ):
            return False
        texts = (text for _, text in self._other_files(name))
        return any(_any_checks(_bodies_of(text, name)) for text in texts)

    def _other_files(self, name: str) -> Iterator[tuple[str, str]]:
        paths = set(self._workspace.mentioning(name)).difference(self._program.files)
        for path in sorted(paths, key=partial(nearness, self._program.path))[:_MOST_FILES_SEARCHED]:
            yield path, self._workspace.reader.read(path) or ""

    def _body_reads_error(self, function: ir.Function) -> bool:
        tree = tree_of(function)
        if _direct_checks(tree) or (function.body and function.body.damaged):
            return True
        return any(self._reads_error(tree, call) for call in tree.all(ir.Call))

    def _is_read_by_a_caller(self, function: ir.Function) -> bool:
        # An operator or a destructor runs wherever its class is used.
        name = function.name if function.name.isidentifier() else "".join(function.scope[-1:])
        if name in ("", "main"):
            return False
        if name not in self._callers:
            if not self._names_left:
                return True
            self._names_left -= 1
            self._callers[name] = False
            self._callers[name] = self._is_read_after_calls(name) or self._is_read_in_another_unit(
                function, name
            )
        return self._callers[name]

    def _is_read_after_calls(self, name: str) -> bool:
        """Any mention counts as a call, since a function may be handed to a timer that runs and checks it."""
        called = False
        for caller in self._program.functions(mentioning=name):
            if name not in caller.at.chunk.identifiers or (
                caller.name == name and caller.text.count(name) == 1
            ):
                continue
            tree = tree_of(caller)
            uses: list[ir.Node] = [each for each in tree.all(ir.Name) if each.identifier == name]
            uses += [each for each in tree.all(ir.Member) if each.member.identifier == name]
            uses += [each for each in tree.all(ir.NamedType) if each.parts[-1].identifier == name]
            if (caller.body and caller.body.damaged) or any(self._is_read_after(tree, each) for each in uses):
                return True
            called = called or bool(uses)
        # An `#if` may have left out its only calls.
        text = self._program.text(self._program.path)
        return not called and _any_checks(_after_calls(text, name))

    def _is_read_in_another_unit(self, function: ir.Function, name: str) -> bool:
        private = "static" in function.specifiers and not function.scope
        if self._other_units is None or (private and function.at.chunk.path == self._program.root):
            return False
        callers = []
        for path, text in self._other_files(name):
            calls = _after_calls(text, name)
            if calls and not _bodies_of(text, name):
                # Most checks stand a few lines below the call, and finding those needs no parse.
                if _any_checks(calls):
                    return True
                callers.append(path)
        for path in callers:
            if path not in self._other_units:
                if len(self._other_units) == _MOST_OTHER_UNITS:
                    return True
                with suppress(Refusal):
                    program = self._workspace.program(path, self._program.build)
                    self._other_units[path] = ErrorFlow(self._workspace, program, other_units=False)
            if other := self._other_units.get(path):
                other._names_left = _MOST_NAMES_FOLLOWED
                if other._is_read_after_calls(name):
                    return True
        return False


@lru_cache(maxsize=_MOST_FILES_SEARCHED)
def _heads_and_bodies(text: str) -> list[tuple[str, str]]:
    """The declarations and macros of a file that is not preprocessed, so of all its `#if` branches."""
    try:
        source = Source("", text)
    except Refusal:
        return []
    cuts = [0, *(at for each in source.directives for at in (each.start, each.end)), len(text)]
    parts = [source.code[start:end] for start, end in pairwise(cuts)]
    code = "".join(parts[::2])
    extents = find_extents(code, (), code.count("{") != code.count("}")).found
    return [(code[x.start : x.body], code[x.body : x.end]) for x in extents] + [("", x) for x in parts[1::2]]


def _after_calls(text: str, name: str) -> list[str]:
    """What follows the first mention of the name in each body."""
    bodies = (body for _, body in _heads_and_bodies(text))
    return [body[at:] for body in bodies for at in islice(occurrences(body, name), 1)]


def _bodies_of(text: str, name: str) -> list[str]:
    is_named = re.compile(rf"\b{re.escape(name)}\s*\(").search
    return [body for head, body in _heads_and_bodies(text) if body and name in head and is_named(head)]


def _any_checks(texts: list[str]) -> bool:
    return any(map(_CHECK_IN_TEXT.search, texts))


@remembered
def error_flow(analysis: Analysis) -> ErrorFlow:
    return ErrorFlow(analysis.workspace, analysis.program)


@remembered
def _checking_methods(program: Program) -> list[ir.Function]:
    """Methods have no index by name, so only those that read the error themselves are known."""
    return [each for each in program.functions(mentioning="LastError") if each.scope]


@remembered
def _direct_checks(tree: Tree) -> list[ir.Expr]:
    """Those that need no look at other functions. A lone name is a macro from an unread header."""
    words = (each for each in tree.all(ir.Name) if isinstance(tree.parent[each], ir.Evaluate))
    calls = (each for each in tree.all(ir.Call) if called_name(each) in LAST_ERROR)
    return [
        *(each for each in calls if not _is_dropped(tree, each)),
        *(each for each in words if not tree.variable(each)),
    ]


def _is_dropped(tree: Tree, call: ir.Call) -> bool:
    user = tree.parent[call]
    return isinstance(user, ir.Evaluate) or (isinstance(user, ir.Cast) and user.type.text == "void")


def _in_reach(tree: Tree, node: ir.Node) -> list[ir.Call]:
    """The calls that end after the node does, or share a loop with it."""
    loops = [each for each in tree.ancestors(node) if isinstance(each, (ir.Loop, ir.RangeLoop))]
    start = (loops[-1] if loops else node).at.start
    return [call for call in tree.all(ir.Call) if call.at.end > start]


def _may_follow(tree: Tree, first: ir.Node, second: ir.Node) -> bool:
    """Whether control can pass from `first` to `second` inside their function."""
    if contains(second, first):
        return True
    inner, leaving = first, False
    for outer in tree.ancestors(first):
        together = contains(outer, second)
        if isinstance(outer, (ir.Block, ir.Case)) and not leaving:
            for statement in (each for each in outer.statements if each.at.start >= inner.at.end):
                if contains(statement, second):
                    return True
                if isinstance(statement, ir.Return) and tree.owner(statement) is tree.function:
                    return False
                if isinstance(statement, ir.Goto):
                    return True
                if leaving := isinstance(statement, ir.Break):
                    break
        elif isinstance(outer, (ir.Loop, ir.RangeLoop, ir.Switch)):
            if (
                together
                and not leaving
                and (not isinstance(outer, ir.Switch) or second.at.start > first.at.start)
            ):
                return True
            leaving = False
        elif (
            together
            and not leaving
            and second.at.start >= inner.at.end
            and inner is not getattr(outer, "then", None)
        ):
            return True
        if isinstance(outer, ir.Return) and tree.owner(outer) is tree.function:
            return False
        inner = outer
    return False
