"""Finds where each namespace-scope declaration starts and ends, without parsing, even in half-typed code."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from warplens_rules.syntax.text import closing

# One entry for each open brace: the names of a namespace, or `LINKAGE`.
Scopes = tuple[tuple[str, ...], ...]
LINKAGE = ('extern "C"',)

_MAX_HEAD_LINES = 40
_NEXT = re.compile(r"[^\s;@]")
_PUNCTUATION = re.compile(r"[(){};]")
_PLAIN = re.compile(r"[^(){};]*+(?:\([^(){};]*+\)[^(){};]*+)?;")
_ATTRIBUTE = re.compile(r"\[\s*\[[^{};]*?\]\s*\]|\b\w+\s*\((?:[^(){};]|\((?:[^(){};]|\([^(){};]*\))*\))*\)")
_SCOPE = re.compile(
    r'(?:(?:[A-Z_][A-Z0-9_]+\s+)*(inline\s+)?namespace\b([^{};=]{0,1000})|extern\s*"[^"]*"\s*)\{'
)
_LONE_MACRO = re.compile(r"(?:_?[A-Z][A-Z0-9_]+|_Pragma|__pragma)\s*(?=\()")
# After a macro that is a whole declaration. Not the name that it gives a type, nor the rest of its own head.
_NEXT_DECLARATION = re.compile(
    r"\s*(?!(?:const|noexcept|override|final|try)\s*[{;(]|[a-z]\w*+(?<!static_assert)\s*[(;=,\[])[\w}]"
)
_REQUIREMENTS = re.compile(r"(?:\brequires|&&|\|\|)\s*requires\s*(?:\([^{};]*\)\s*)?$")
_TEMPLATE = re.compile(r"\btemplate\s*<")
_NEW_LINE_WORD = re.compile(r"[ \t]*\n\s*(?!const\b|try\b|noexcept\b)[\w}]")
_TEMPLATE_OR_ATTRIBUTE = re.compile(
    r"template(?<!\wtemplate)\s*<|alignas\s*\(|decltype\s*\("
    r"|__(?:attribute__|declspec|align__|builtin_align__|launch_bounds__|cluster_dims__|maxnreg__)\s*\("
)
_ANGLE = re.compile(r"[<>(]")
# As in `int (*table[2])(int) = {one, two};`.
_INITIALISED_POINTERS = re.compile(r"\)\s*=\s*$")
_INITIALISED = re.compile(r"(?<![=!<>+\-*/%&|^])=(?!=)")
_TYPE_HEAD = re.compile(
    r"\s*(?:typedef\s+)?(?:struct|class|union)\s+[A-Z_][A-Z0-9_]*\s*\([^()]*\)\s*\w+[^()]*$"
)
_CLASS = re.compile(r"\b(?:struct|class|union)\b[^()=]*$")
_CONTINUES = re.compile(r"\s*(?:[,{]|catch\b)")
_INDENT = re.compile(r"[ \t]*")
_STARTER = r"(?:template\s*<|namespace\b|__global__|__device__|__host__|extern\s*\")"
_DEFINITION = (
    r"(?!(?:else|return|do|case|new|throw|if|for|while|switch)\b)"
    r"\w[\w:<>,*& \t]{0,200}[\s*&]\w[\w:]*\s*\([^;{}]{0,2000}\)\s*(?:const\s*)?\{"
)
_AFTER_TYPE = re.compile(rf"[ \t]*\n\s*(?:{_STARTER}|\w+[ \t]+[*&]*\w+\s*[\w(=])")
_OPENING = re.compile(r"template\s*<|namespace\b|extern\s*\"|(?:struct|class|enum)\s+\w+\s*[{:]|typedef\b")
_TYPED_FUNCTION = re.compile(r"\s*[\w:]+(?:<[^(){};]*>)?[\s*&]+(?:\w+[\s*&]+)*[\w:]+\s*\(")
_SPECIFIER = re.compile(
    r"\b(?:__\w+__|static|inline|constexpr|extern|const|typedef|[A-Z][A-Z0-9_]{2,})\b(?:\s*\([^()]*\))?|\"\.*\""
    r"|\[\[.*?\]\]|\brequires\b.*"
)


class Extent(NamedTuple):
    """`body` is where the first brace stands, or `end` if there is none."""

    start: int
    body: int
    end: int
    scopes: Scopes


class Extents(NamedTuple):
    """`unfinished` says that the text ends in the middle of the last declaration."""

    found: list[Extent]
    scopes: Scopes
    unfinished: bool


def find_extents(
    code: str, scopes: Scopes, unbalanced: bool, parses: Callable[[str], bool] = lambda _: False
) -> Extents:
    """`code` has no literals. Layout counts only where the file's braces are `unbalanced`, or a declaration
    is not one that `parses`."""
    found = []
    position, unfinished = 0, False
    while first := _NEXT.search(code, position):
        start = first.start()
        if code[start] == "}":
            scopes, position = scopes[:-1], start + 1
        elif opened := _SCOPE.match(code, start):
            names = () if opened[1] else _namespace_names(opened[2] or "")
            scopes, position = (*scopes, LINKAGE if opened[2] is None else names), opened.end()
        else:
            body, position, unfinished = _declaration(code, start, unbalanced, parses)
            end = start + len(code[start:position].rstrip())
            found.append(Extent(start, min(body, end), end, scopes))
    return Extents(found, scopes, unfinished)


def _namespace_names(head: str) -> tuple[str, ...]:
    """Without attributes, which may be unknown macros, and without the inline ones among nested names."""
    parts = [part.split() for part in _ATTRIBUTE.sub(" ", head).split("::")[:8]]
    return tuple(min(part, key=str.isupper) for part in parts if part and "inline" not in part)


def members(code: str) -> list[Extent]:
    """The declarations directly inside the class that `code` defines; none if it defines something else."""
    opening = code.find("{") + 1
    if not opening or not _CLASS.search(without_templates(code[: opening - 1])):
        return []
    inner = " " * opening + code[opening : code.rfind("}")]
    return find_extents(inner, (), inner.count("{") != inner.count("}")).found


def _declaration(
    code: str, start: int, unbalanced: bool, parses: Callable[[str], bool]
) -> tuple[int, int, bool]:
    macro = _LONE_MACRO.match(code, start)
    end = closing(code, macro.end(), start + 2000) if macro and "LAUNCH_BOUNDS" not in macro.group() else -1
    if end > 0 and _NEXT_DECLARATION.match(code, end):
        return end, end, False
    plain = _PLAIN.match(code, start)
    if plain and "__global__" not in plain.group():
        return plain.end(), plain.end(), False
    body, depth, position, parenthesis = len(code), 0, start, start
    while mark := _PUNCTUATION.search(code, position):
        character, at, position = mark.group(), mark.start(), mark.end()
        if character in "()":
            depth += 1 if character == "(" else -1
            parenthesis = at if character == "(" and depth == 1 else parenthesis
            continue
        if character == "{" and body == len(code) and not unbalanced:
            # A default argument, a requirement, or a lambda handed to a call: the head goes on.
            if depth > 0 and (end := closing(code, parenthesis)) > 0:
                depth, position = 0, end
                continue
            if not depth and _is_inside_head(code[start:at]) and (end := closing(code, at)) > 0:
                position = end
                continue
        cut = _abandoned_head(code, start, at, depth) if body == len(code) else None
        if cut and not _is_one_head(code[start:at], character, parses):
            return cut, cut, False
        if character != "{":
            return body, position if character == ";" else at, False
        body = min(body, at)
        position = closing(code, at)
        if unbalanced and (cut := _end_by_indentation(code, start, at, position)):
            return body, cut, False
        if position < 0:
            break
        if depth > 0:
            if _NEW_LINE_WORD.match(code, position) and (unbalanced or closing(code, parenthesis) < 0):
                return body, position, False
        elif is_function_head(code[start:body]):
            if not _CONTINUES.match(code, position):
                return body, position, False
        elif _AFTER_TYPE.match(code, position):
            declarators = _PLAIN.match(code, position)
            if not declarators or not parses(f"struct S {{}} {declarators.group()}"):
                return body, position, False
    return body, len(code), True


def _is_inside_head(head: str) -> bool:
    """Whether a brace after `head` stands in template parameters or opens requirements."""
    if "requires" in head and _REQUIREMENTS.search(head):
        return True
    opened = _TEMPLATE.search(head)
    return (
        opened is not None
        and re.search(r"=[\w\s:<>,]*$", head) is not None
        and angle_end(head + ">", opened.end()) > len(head)
    )


def _is_one_head(head: str, mark: str, parses: Callable[[str], bool]) -> bool:
    """The grammar is laxer than C++: it lets a head that was broken off run into the next."""
    bare = without_templates(head)
    return (
        head.count("__global__") <= 1
        and not re.search(r"__global__\s+(?:int|float|double|bool|struct|class|template)\b", head)
        and ("::" in bare or not re.search(r">\s*template\s*<", head))
        and parses(head + (";" if mark == ";" else "{};"))
    )


def without_templates(head: str) -> str:
    """`head` with its `template<...>` clauses and its attributes taken out."""
    pieces, position = [], 0
    while match := _TEMPLATE_OR_ATTRIBUTE.search(head, position):
        pieces.append(head[position : match.start()])
        end = angle_end(head, match.end()) if match.group().endswith("<") else closing(head, match.end() - 1)
        position = end if end > 0 else len(head)
    return " ".join((*pieces, head[position:]))


def angle_end(code: str, position: int) -> int:
    """The offset after the `>` that closes the list in which `position` stands."""
    depth = 1
    while depth and (mark := _ANGLE.search(code, position)):
        position = mark.end()
        if mark.group() == "(":
            position = max(closing(code, mark.start()), position)
        else:
            depth += 1 if mark.group() == "<" else -1
    return position


def is_function_head(head: str) -> bool:
    head = without_templates(head)
    before, parenthesis, _ = head.partition("(")
    if not parenthesis or _TYPE_HEAD.match(head):
        return False
    if re.match(r"\s*(?:struct|class)\b[^(]*(?:<|[^:]:[^:])", head) and not head.rstrip().endswith(")"):
        return False
    if _INITIALISED_POINTERS.search(head):
        return False
    return "operator" in before or not _INITIALISED.search(before)


def _indentation(code: str, position: int) -> int:
    line = code.rfind("\n", 0, position) + 1
    indent = _INDENT.match(code, line)
    assert indent
    return min(indent.end() - line, 40)


@lru_cache(maxsize=128)
def _line_pattern(indentation: int, pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\n[ \t]{{0,{indentation}}}(?:{pattern})")


def _abandoned_head(code: str, start: int, end: int, depth: int) -> int | None:
    """Where the next declaration starts, when this one breaks off before its body."""
    if code.find("\n", start, end) < 0:
        return None
    lines = _line_pattern(_indentation(code, start), r"(?=\w)").finditer(code, start, end)
    for line in islice(lines, _MAX_HEAD_LINES):
        before, rest = code[start : line.start()], code[line.end() : min(end + 1, line.end() + 2000)]
        apart = not before[before.rfind("\n") + 1 :].strip()
        if not (apart or depth > 0 or "__global__" in before or "__global__" in rest):
            continue
        if not _OPENING.match(rest) and not _TYPED_FUNCTION.match(
            _SPECIFIER.sub(" ", without_templates(rest))
        ):
            continue
        unfinished = (
            before.count("<") > before.count(">") or _SPECIFIER.sub("", without_templates(before)).strip()
        )
        # Comments and directives, which are blanks here, may part a specifier from the rest of its head.
        has_gap = apart and "   " not in before.rpartition("__global__")[2]
        doubled = ("__global__" in before and (has_gap or "__global__" in rest)) or (
            apart and _OPENING.match(rest)
        )
        if unfinished or doubled:
            return line.start()
    return None


def _end_by_indentation(code: str, start: int, opening: int, matched: int) -> int | None:
    """Where a declaration ends that lacks a closing brace or has one too many; None if it is sound."""
    indentation = _indentation(code, start)
    closer = _line_pattern(indentation, r"\};?")
    starter = _line_pattern(indentation, f"{_STARTER}|{_DEFINITION}")
    if matched > 0 and (after := _NEXT.search(code, matched)) and (last := closer.search(code, matched)):
        early = max(_indentation(code, matched - 1), _indentation(code, after.start())) > indentation
        if early and not starter.search(code, matched, last.end()):
            return last.end()
    following = starter.search(code, opening, len(code) if matched < 0 else matched)
    if not following and matched > 0:
        return None
    limit = following.start() if following else len(code)
    last = closer.search(code, opening, limit)
    return last.end() if last else limit
