"""How a project tests a `cudaError_t`, so that a fix can do the same."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from warplens_rules.checks.finding import Edit
from warplens_rules.checks.fixing.edits import add_include
from warplens_rules.checks.tree import Tree, called_name, contains, remembered, tree_of
from warplens_rules.model import ir
from warplens_rules.syntax.span import Span

if TYPE_CHECKING:
    from warplens_rules.analysis.analysis import Analysis
    from warplens_rules.model.program import Program
    from warplens_rules.syntax.preprocessing.macros import Macro

# From widely used libraries. With their headers unread, they are trusted in a file that already uses them.
_WELL_KNOWN = (
    "C10_CUDA_CHECK",
    "AT_CUDA_CHECK",
    "checkCudaErrors",
    "RAFT_CUDA_TRY",
    "CUDF_CUDA_TRY",
    "CubDebugExit",
    "CUDA_SAFE_CALL",
    "cutilSafeCall",
)
_TORCH_HEADERS = ("torch/", "ATen/", "c10/")
_STATUS = "warplens_status"
_STATUS_TYPE = re.compile(r"\bcudaError(?:_t)?\b")
# The statuses of other libraries.
_OTHER_STATUS = re.compile(r"\b(?:\w+_SUCCESS|ncclSuccess|\w+(?:Status|Result)(?:_t)?|CUresult)\b")
_NO_THROW = re.compile(r"\bnoexcept\b(?!\s*\(\s*false)|\bthrow\s*\(\s*\)")
_GIVEN_A_STATUS = re.compile(r"\b(\w++)\s*\(\s*cuda[A-Z]\w*\s*\(")
_UNDEFINED = re.compile(r"#\s*undef\s+(\w+)")
_CALLED = re.compile(r"\b(\w++)\s*\(")
_STRING = re.compile(r'"(?:\\.|[^"\\])*"')


class Wrapper(NamedTuple):
    """A macro or function that tests the status it is given."""

    name: str
    # Where it is defined, or for one from an unread header, first used.
    place: Span | None
    # False if it may evaluate its argument twice, or not at all.
    evaluates_once: bool = True
    # Whether it returns, jumps or sets a variable of the function around it.
    needs_context: bool = False


def may_leave(tree: Tree, node: ir.Node) -> bool:
    """Whether a check at the node may throw or exit: not in a destructor or a `noexcept` function."""
    around = (each for each in tree.ancestors(node) if isinstance(each, ir.Function))
    return not any(
        each.name.startswith("~") or _NO_THROW.search(each.text.partition("{")[0]) for each in around
    )


def project_wrapper(analysis: Analysis, tree: Tree | None, offset: int) -> Wrapper | None:
    """The most used one that works at `offset`, in the function of `tree` or else in a `#define`."""
    if tree and tree.function.runs_on_device:
        return None
    text, around = analysis.text(analysis.path), analysis.span(tree.function) if tree else None
    for wrapper in _wrappers(analysis):
        if wrapper.needs_context and not (
            tree
            and around
            and not tree.all(ir.Lambda)
            and f"{wrapper.name}(" in text[around.start : around.end]
        ):
            continue
        if wrapper.place is None or _is_visible(analysis, wrapper, wrapper.place, offset):
            return wrapper
    return None


def torch_include(analysis: Analysis) -> tuple[Edit, ...] | None:
    """What C10's checks need in a PyTorch extension; None in any other file."""
    if not any(each.name.startswith(_TORCH_HEADERS) for each in analysis.program.includes):
        return None
    return add_include(
        analysis, "c10/cuda/CUDAException.h", "ATen/cuda/CUDAContext.h", "c10/cuda/CUDAGuard.h"
    )


@remembered
def _wrappers(analysis: Analysis) -> list[Wrapper]:
    program, text = analysis.program, analysis.text(analysis.path)
    used = set(_GIVEN_A_STATUS.findall(text))
    found = [*_testing_macros(program, used), *_testing_functions(program, used)]
    for name in _WELL_KNOWN:
        if (
            name in text
            and name not in program.macros
            and (use := re.search(rf"\b{name}\s*\(\s*cuda[A-Z]", text))
        ):
            found.append(Wrapper(name, Span(analysis.path, *use.span())))
    uses = Counter(_CALLED.findall(text) if len(found) > 1 else ())
    return sorted(found, key=lambda each: (not each.evaluates_once, -uses[each.name], each.name))


def _testing_macros(program: Program, used: set[str]) -> Iterator[Wrapper]:
    for name, macro in program.macros.items():
        if macro.parameters is None or len(macro.parameters) - macro.variadic > 1 or not macro.parameters:
            continue
        if "<<<" in macro.body or not _CALLED.search(macro.body):
            continue
        code = _STRING.sub('""', program.expand(f"{name}({_STATUS})"))
        if _STATUS not in code or (_OTHER_STATUS.search(code) and "cudaSuccess" not in code):
            continue
        if not (_tests_inline(code) or _hands_on(program, code, name in used or name in _WELL_KNOWN)):
            continue
        asserted = re.search(rf"\bassert\s*\([^;]*{_STATUS}", code)
        jumps = re.search(rf"\b(?:return|goto|break|continue)\b|(?:^|[;{{(])\s*\w+\s*=[\s(]*{_STATUS}", code)
        once = code.count(_STATUS) == 1 and not asserted and not _may_vanish(program, macro)
        yield Wrapper(name, macro.span, once, bool(jumps))


def _may_vanish(program: Program, macro: Macro) -> bool:
    """Whether one of its definitions, under any `#if`, does not evaluate the argument exactly once."""
    text = program.text(macro.span.path) if macro.span else ""
    definition = rf"#\s*define\s+{macro.name}\(\s*(\w*)[^)]*\)((?:\\\r?\n|[^\r\n])*)"
    for parameter, body in re.findall(definition, text):
        code = re.sub(r"#\s*\w+|//.*|/\*.*?\*/|\b(?:assert|sizeof)\b[^;]*", "", _STRING.sub("", body))
        if len(re.findall(rf"\b{parameter or '__VA_ARGS__'}\b", code)) != 1:
            return True
    return False


def _tests_inline(code: str) -> bool:
    kept = re.search(rf"(\w+)\s*[={{(][\s(]*{_STATUS}[\s)}}]*;", code)
    tested = re.search(
        rf"\b(?:if|assert|TORCH_CHECK)\s*\([^;{{]*\b(?:{_STATUS}|{kept[1] if kept else _STATUS})\b", code
    )
    return bool(tested and ("cudaSuccess" in code or _STATUS_TYPE.search(code)))


def _hands_on(program: Program, code: str, any_type: bool) -> bool:
    """Whether the status goes to a function that tests it, straight or through a variable.

    A template counts only with `any_type`: for a macro that is known to be handed a status.
    """
    kept = re.search(rf"(\w+)\s*=[\s(]*{_STATUS}", code)
    for name in re.findall(rf"(\w+)\s*\([\s(]*(?:{_STATUS}|{kept[1] if kept else _STATUS})\b", code):
        if name in _WELL_KNOWN and not program.declarations(name):
            return True
        if _is_checker_elsewhere(program, name):
            return True
        for function in program.declarations(name):
            if isinstance(function, ir.Function) and _tests_parameter(function, any_type):
                return True
    return False


def _testing_functions(program: Program, used: set[str]) -> Iterator[Wrapper]:
    """One whose body is out of sight counts if this file already hands it a call's status."""
    defined = [each for each in program.functions(mentioning="cudaError") if _tests_parameter(each, False)]
    declared = (program.declarations(name)[0] for name in used if _is_checker_elsewhere(program, name))
    for function in (*defined, *declared):
        if isinstance(function, ir.Function) and _acts_itself(function):
            free = not function.scope and not function.runs_on_device
            if free and all(each.initial for each in function.parameters[1:]):
                yield Wrapper(function.name, program.span(function))


def _acts_itself(function: ir.Function) -> bool:
    """One that gives a verdict or a text leaves the acting to its caller."""
    return function.result is not None and function.result.text in ("void", "cudaError_t", "cudaError")


def _is_checker_elsewhere(program: Program, name: str) -> bool:
    """Whether the unit has only the prototype of a function that takes a status and gives nothing."""
    declared = program.declarations(name)
    return bool(declared) and all(
        isinstance(each, ir.Function)
        and not each.lower_body
        and each.result is not None
        and each.result.text == "void"
        and any(_STATUS_TYPE.search(first.type.text) for first in each.parameters[:1])
        for each in declared
    )


def _tests_parameter(function: ir.Function, any_type: bool) -> bool:
    """Whether a condition reads the first parameter, which is a status or, with `any_type`, may be one."""
    if not function.parameters or not function.body:
        return False
    parameter = function.parameters[0]
    generic = any_type and any(each.name == parameter.type.text for each in function.template or ())
    if not generic and not _STATUS_TYPE.search(parameter.type.text):
        return False
    tree = tree_of(function)
    tests: list[ir.Node] = [each.condition for each in tree.all(ir.If)]
    tests += [each for each in tree.all(ir.Call) if called_name(each) == "assert"]
    return any(contains(test, use) for use in tree.uses(parameter) for test in tests)


def _is_visible(analysis: Analysis, wrapper: Wrapper, place: Span, offset: int) -> bool:
    text = analysis.text(analysis.path)
    if wrapper.name in _UNDEFINED.findall(text, 0, offset):
        return False
    if place.path == analysis.path:
        return place.end <= offset
    if f"{wrapper.name}(" in text[:offset]:
        return True
    includes = analysis.program.includes
    reached = {each.path for each in includes if each.span.path == analysis.path and each.span.start < offset}
    while fresh := {each.path for each in includes if each.span.path in reached} - reached:
        reached |= fresh
    return place.path in reached
