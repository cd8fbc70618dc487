"""Makes valid code parse where the grammar fails on it. Real syntax errors stay errors."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from tree_sitter import Node

from warplens_rules.syntax.extents import angle_end, members
from warplens_rules.syntax.fragment import Fragment, parse
from warplens_rules.syntax.text import closing

_MACRO_CALL = re.compile(r"\b(?:_?[A-Z][A-Z0-9_]{2,}|va_arg|offsetof|__builtin_\w+|__is_\w+|typeid)\s*\(")
_MACRO_STATEMENT = re.compile(r"(?:[;{})]|\belse)\s*(_?[A-Z][A-Z0-9_]{2,}\b)(\s*\()?")
_AFTER_MACRO = re.compile(r"\s*(\{)|[ \t]*\n\s*[\w}]|\s+\}")
_SEPARATOR = re.compile(r"[(\[{,]")
_SPACED_LESS = re.compile(r"\b(?!template\b|\w+_cast\b|operator\b)\w+(?: +(?=< )|(?=<\w+, *\w+>\w))(<)")
_MACRO_SPECIFIER = re.compile(
    r"\b(_?[A-Z][A-Z0-9_]{2,}|_[A-Z]\w*_)\b\s*(\((?:[^()]|\([^()]*\))*\))?(?=\s*(?!const\b)[\w~])"
)
_DEFAULT_TYPE = re.compile(r"\b(?:typename|class)\s*\w*\s*=\s*")
_ANGLE_OR_COMMA = re.compile(r"[<>,(]")
_DEFAULT_BRACES = re.compile(r"=\s*(\{[^{};]*\})\s*(?=\)|,[^;{]*[){])")
_LAUNCH = re.compile(r"<<<[^;]{0,500}?>>>")
_BRACES = re.compile(r"(?<=[<,])\s*(\{[^{};]*\})")
_OPENS_ASSIGNMENT = re.compile(
    r"(?:[^\w\s>\])]|\breturn)\s*(\()(?:[^=,;()]|\([^=;()]*\)){1,200}(?<![<>!])=(?!=)"
)
_CAPTURES = re.compile(r"(?:[=(,{;]|\breturn)\s*\[([^\[\];]*)\]\s*[({\w]")
_DIRECT_CAPTURE = re.compile(r"[\[,]\s*&?\s*\w+\s*([({])")
_DIRECT_DESIGNATOR = re.compile(r"[{,]\s*\.\s*[^\W\d]\w*\s*(\{)")
_CASE_RANGE = re.compile(r"\bcase\s+([^:;]+\.\.\.[^:;]+):")
_TYPEOF = re.compile(r"\b_{0,2}typeof_{0,2}\s*\(")
_THROW_OPERAND = re.compile(r"[?:(,]\s*(throw)\b")
_OPERAND_END = re.compile(r"::|[(\[{,:;)\]}]")
_DECLTYPE_OPERAND = re.compile(r"(?:\breturn|[-=+*/%?!|^\[(,{;}]|[^:]:)\s*(decltype)\s*\(")
_OPERATOR_CALL = re.compile(
    r"(?:[;{})]|\belse|\bdo)\s*((?:\w*\s*::\s*)*operator\s*(?:\(\s*\)|\[\s*\]|[^\w\s(]+|new|delete))\s*\("
)
_TEMPLATE_DESTRUCTOR = re.compile(r"(?:\.|->|::)\s*~\s*\w+\s*(<)")
_SIZED_CAST = re.compile(r"\(\s*(unsigned|signed|long|short)\s*\((?!\s*[*&]\s*\w*\s*\)\s*[(\[])")
_SUBSTATEMENT = re.compile(r"\b(?:if(?:\s+constexpr)?|for|while)\s*(\()|\b(?:else|do)\b")
_DECLARATION = re.compile(
    r"\s*(?!(?:if|for|while|do|else|switch|try|return|goto|throw|delete|new)\b)"
    r"[\w:]++(?:\s*<[^;{}]*>)?[\s*&:]*[^\W\d][^;]*;"
)
_MAX_ARGUMENT_PARSES = 200


def parse_repaired(fragment: Fragment) -> Node:
    root = fragment.parse()
    for repair in _REPAIRS:
        if not root.has_error:
            break
        repair(fragment)
        if fragment.changed:
            root = fragment.parse()
    return root


def has_error(node: Node) -> bool:
    """The grammar misses a name in the bit field `unsigned : 0`, which needs none."""
    pending = [node] if node.has_error else []
    while pending:
        node = pending.pop()
        broken = [child for child in node.children if child.has_error]
        is_unnamed = node.is_missing and node.next_sibling and node.next_sibling.type == "bitfield_clause"
        if node.is_error or not (broken or is_unnamed):
            return True
        pending += broken
    return False


@lru_cache(maxsize=256)
def parses(declaration: str) -> bool:
    return not has_error(parse_repaired(Fragment(declaration, 0, len(declaration))))


def _overwriting(pattern: str, text: str = "") -> Callable[[Fragment], None]:
    """Puts `text`, or blanks, in place of the pattern's group."""

    def repair(fragment: Fragment) -> None:
        for match in re.finditer(pattern, fragment.code):
            fragment.patch(match.start(1) + fragment.shift, text.ljust(len(match[1])))

    return repair


def _default_braces(fragment: Fragment) -> None:
    """The grammar allows no `= {}` as a default argument, and no `{x, y}` in `<<<...>>>`."""
    code = fragment.code
    in_launches = (
        found for launch in _LAUNCH.finditer(code) for found in _BRACES.finditer(code, *launch.span())
    )
    for match in (*_DEFAULT_BRACES.finditer(code), *in_launches):
        fragment.stand_in(match.start(1) + fragment.shift, match.end(1) + fragment.shift, "0")


def _direct_initialisers(fragment: Fragment) -> None:
    """The grammar wants `=` in the capture `[n{1}]` and after the designator in `{.n{1}}`."""
    code = fragment.code
    captures = (
        found
        for listed in _CAPTURES.finditer(code)
        for found in _DIRECT_CAPTURE.finditer(code, listed.start(1) - 1, listed.end(1))
    )
    for match in (*captures, *_DIRECT_DESIGNATOR.finditer(code)):
        start, end = match.start(1), closing(code, match.start(1))
        if end > 0 and len(list(_arguments(code, start + 1, end - 1))) == 1:
            fragment.patch(start + fragment.shift, "=")
            fragment.patch(end - 1 + fragment.shift, " ")


def _extensions(fragment: Fragment) -> None:
    """GNU's `case 1 ... 3` and `typeof(x)` become a value and a type that are not known."""
    code = fragment.code
    for match in _CASE_RANGE.finditer(code):
        fragment.stand_in(match.start(1) + fragment.shift, match.end(1) + fragment.shift, "0")
    for match in _TYPEOF.finditer(code):
        if (end := closing(code, match.end() - 1)) > 0:
            fragment.patch(match.start() + fragment.shift, "_" * (end - match.start()))


def _throw_operands(fragment: Fragment) -> None:
    """The grammar has `throw` only as a statement, and not in `c ? x : throw e`."""
    code = fragment.code
    for match in _THROW_OPERAND.finditer(code):
        position = match.end()
        while (mark := _OPERAND_END.search(code, position)) and mark.group() in ("::", "(", "[", "{"):
            position = mark.end() if mark.group() == "::" else max(closing(code, mark.start()), mark.end())
        if mark:
            fragment.stand_in(match.start(1) + fragment.shift, mark.start() + fragment.shift, "0")


def _unusual_callees(fragment: Fragment) -> None:
    """`decltype(x)(y)`, `(long(x) + 1)`, `operator+(a, b);` and `p->~vector<int>()` become plain calls.

    In `decltype(x){y}` a name stands for the type.
    """
    code, shift = fragment.code, fragment.shift
    for match in _DECLTYPE_OPERAND.finditer(code):
        end = closing(code, match.end() - 1)
        following = code[end : end + 80].lstrip()[:1] if end > 0 else ""
        if following == "(":
            fragment.patch(match.start(1) + shift, "1" * len(match[1]))
        elif following == "{":
            fragment.stand_in(match.start(1) + shift, end + shift, "T")
    for match in _OPERATOR_CALL.finditer(code) if fragment.start else ():
        end = closing(code, match.end() - 1)
        if end > 0 and not re.match(r"\s*[\w{]", code[end : end + 80]):
            fragment.stand_in(match.start(1) + shift, match.end(1) + shift, "0")
    for match in _SIZED_CAST.finditer(code):
        fragment.patch(match.start(1) + shift, "1" * len(match[1]))
    for match in _TEMPLATE_DESTRUCTOR.finditer(code):
        if (end := angle_end(code, match.end())) > match.end():
            fragment.patch(match.start(1) + shift, " " * (end - match.start(1)))


def _unbraced_declarations(fragment: Fragment) -> None:
    """The grammar wants braces in `if (c) int x = f();`. An empty block stands for the declaration."""
    code = fragment.code
    for match in _SUBSTATEMENT.finditer(code):
        start = closing(code, match.start(1)) if match[1] else match.end()
        found = _DECLARATION.match(code, start) if start > 0 else None
        if found and _fails_as_body(f"if (1) {found.group()}") and not _fails_as_body(found.group()):
            braces = "{".ljust(found.end() - start - 1) + "}"
            fragment.stand_in(start + fragment.shift, found.end() + fragment.shift, braces)


def _fails_as_body(statements: str) -> bool:
    return parse(f"void f() {{ {statements} }}".encode("ascii")).has_error


def _comma_assignments(fragment: Fragment) -> None:
    """The grammar takes the start of `(a = b, c)` for a fold expression."""
    code, position = fragment.code, 0
    while match := _OPENS_ASSIGNMENT.search(code, position):
        start, position = match.start(1), match.end(1)
        end = closing(code, start, start + 4000)
        if end > 0 and ";" not in code[start:end] and len(list(_arguments(code, start + 1, end - 1))) > 1:
            fragment.stand_in(start + fragment.shift, end + fragment.shift, "0")
            position = end


def _broken_methods(fragment: Fragment) -> None:
    """A method whose head does not parse is dropped, or it would take its whole class along."""
    code = fragment.code
    for start, _, end, _ in members(code) if not fragment.start else ():
        member = code[start:end]
        if "(" in member and parse(f"struct S {{ {member} }};".encode("ascii")).has_error:
            fragment.patch(start, " " * len(member))


def _macro_specifiers(fragment: Fragment) -> None:
    """In a head, blanks the unknown macros without which it parses, as in `API_ATTR int API_CALL f()`."""
    if fragment.start:
        return
    code = fragment.code
    matches = list(_MACRO_SPECIFIER.finditer(code))
    with_arguments = [match for match in matches if match[2]]
    for chosen in [with_arguments, *([match] for match in matches[:8]), matches]:
        trial = bytearray(code, "ascii")
        for match in chosen:
            trial[match.start() : match.end()] = b" " * len(match.group())
        if chosen and not parse(bytes(trial)).has_error:
            for match in chosen:
                fragment.annotate(
                    match[1], match.start(), match.start(2) if match[2] else match.end(), match.end()
                )
            return


def _default_types(fragment: Fragment) -> None:
    """The grammar allows no `*` or `const` in the default of a type parameter."""
    code = fragment.code
    for match in _DEFAULT_TYPE.finditer(code):
        position = match.end()
        while (mark := _ANGLE_OR_COMMA.search(code, position)) and mark.group() in "<(":
            nested = angle_end(code, mark.end()) if mark.group() == "<" else closing(code, mark.start())
            position = max(nested, mark.end())
        if mark and mark.start() > match.end():
            fragment.stand_in(match.end() + fragment.shift, mark.start() + fragment.shift, "T")


def _macro_statements(fragment: Fragment) -> None:
    """`LOOP(i, n) { ... }` becomes an `if`, and a macro that brings its own semicolon gets one."""
    code, position = fragment.code, 0
    while match := _MACRO_STATEMENT.search(code, position):
        start, position = match.span(1)
        end = closing(code, match.end() - 1) if match[2] else position
        after = _AFTER_MACRO.match(code, end) if end > 0 else None
        if not after:
            continue
        if after[1] and match[2] and end - start >= len("if(0)"):
            fragment.stand_in(start + fragment.shift, end + fragment.shift, "if(0)")
        elif not after[1] and (match[2] or fragment.start):
            fragment.patch(end + fragment.shift, ";")
            code, position = fragment.code, end


def _macro_arguments(fragment: Fragment) -> None:
    """An unknown macro may take types and statements as its arguments."""
    code, budget = fragment.code, _MAX_ARGUMENT_PARSES
    for match in reversed(list(_MACRO_CALL.finditer(code))):
        end = closing(code, match.end() - 1)
        if end < 0 or not _fails(code[match.start() : end]):
            continue
        for start, stop in _arguments(code, match.end(), end - 1):
            argument = code[start:stop]
            if (budget := budget - 1) < 0:
                return
            if argument and not argument.strip():
                fragment.stand_in(start + fragment.shift, start + fragment.shift + 1, "0")
            elif argument and _fails(f"f({argument})"):
                start += len(argument) - len(argument.lstrip())
                fragment.stand_in(start + fragment.shift, start + fragment.shift + len(argument.strip()), "0")
        code = fragment.code


def _fails(call: str) -> bool:
    return parse(f"int x = {call};".encode("ascii")).has_error


def _arguments(code: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    position = start
    while mark := _SEPARATOR.search(code, position, end):
        if mark.group() != ",":
            position = max(closing(code, mark.start(), end), mark.end())
            continue
        position = mark.end()
        before = code[start : mark.start()]
        if before.count("<<<") == before.count(">>>") and not re.search(r"\w<[^<>]*$", before[-200:]):
            yield start, mark.start()
            start = position
    yield start, end


def _comparisons(fragment: Fragment) -> None:
    """The grammar takes `f(a < b, c > d)` for a template. `>` binds alike and has no such reading."""
    code = fragment.code
    offsets = [match.start(1) for match in _SPACED_LESS.finditer(code)]
    trial = bytearray(code, "ascii")
    for offset in offsets:
        trial[offset] = ord(">")
    if offsets and not parse(bytes(trial)).has_error:
        for offset in offsets:
            fragment.patch(offset + fragment.shift, ">")


_REPAIRS: tuple[Callable[[Fragment], None], ...] = (
    # `typename T::type(x)` parses without its keyword.
    _overwriting(r"(?:return|[=(,+*/?-])\s*(typename)\s+[\w:<>,\s]+[({]"),
    _overwriting(r"(?:[;{})]|\belse)\s*(typename)\s+[\w:<>,\s]+\([^;{}]*\)\s*\."),
    # nvcc lets the comma between two operands of `asm` be left out.
    _overwriting(r'"\.{1,3}"\s*\([^()]*\)\s*(\s)(?="\.{1,3}"\s*\()', ","),
    _default_braces,
    # The grammar wants a name in `f(char * = nullptr)`.
    _overwriting(r"[\w>]\s*[*&]+(?<!operator[*&])(\s)\s*=(?!=)", "_"),
    # The grammar has `.*` but no `->*`.
    _overwriting(r"(?<!operator)(?<!operator )(->)\*", " ."),
    _direct_initialisers,
    # The grammar allows no `offsetof(S, a.b)`. Under another name it is a call like any other.
    _overwriting(r"\b(o)ffsetof\b", "_"),
    _extensions,
    # The grammar allows an underlying type only after a name.
    _overwriting(r"\benum\s*(:[\w:\s]+)\{"),
    _throw_operands,
    _unusual_callees,
    _unbraced_declarations,
    _comma_assignments,
    _macro_specifiers,
    _default_types,
    _macro_statements,
    _macro_arguments,
    _comparisons,
    # The grammar ends a template's list at the `>` of `>=`. `<=` binds alike.
    _overwriting(r"(?<!>)(>)=", "<"),
    _broken_methods,
)
