"""What stands at the cursor, and which call or launch is being typed there."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

# No call's opening bracket is looked for further back than this.
_REACH = 4000
_BRACKET = re.compile(r"<<<|>>>|[()\[\]{},;]")
_CLOSERS = {")": "(", "]": "[", "}": "{", ">>>": "<<<"}


class Word(NamedTuple):
    text: str
    start: int
    end: int


_NO_WORD = Word("", 0, 0)


class OpenCall(NamedTuple):
    """`part` is "shape" inside `<<< >>>`, and "launch" among the arguments after it."""

    callee: Word
    part: Literal["call", "shape", "launch"]
    argument: int


def word_at(code: str, offset: int) -> Word:
    """The identifier that `offset` is in or just after; it may be empty."""
    start = end = offset
    while start > max(offset - _REACH, 0) and _is_word(code[start - 1]):
        start -= 1
    while end < min(offset + _REACH, len(code)) and _is_word(code[end]):
        end += 1
    return Word(code[start:end], start, end)


def _is_word(character: str) -> bool:
    return character.isalnum() or character == "_"


def member_base(code: str, start: int) -> str | None:
    """For a name at `start` after `.` or `->`, the name before that, which is empty after a bracket."""
    before = code[max(start - 200, 0) : start].rstrip()
    for operator in (".", "->"):
        if before.endswith(operator):
            base = before.removesuffix(operator).rstrip()
            return word_at(base, len(base)).text
    return None


def qualifier(code: str, start: int) -> str | None:
    """For a name at `start` after `::`, the name before that."""
    written = re.search(r"(\w+)\s*::\s*$", code[max(start - 100, 0) : start])
    return written[1] if written else None


def open_calls(code: str, offset: int) -> list[OpenCall]:
    """The calls whose brackets are open at `offset`, innermost first."""
    opened: list[tuple[str, Word, Literal["call", "shape", "launch"]]] = []
    commas: list[int] = []
    launched, launched_end = _NO_WORD, -1
    for mark in _BRACKET.finditer(code, max(offset - _REACH, 0), offset):
        sign = mark[0]
        if sign == ",":
            if commas:
                commas[-1] += 1
        elif sign == ";":
            while opened and opened[-1][0] != "{":
                del opened[-1], commas[-1]
        elif sign in _CLOSERS:
            if opened and opened[-1][0] == _CLOSERS[sign]:
                if sign == ">>>":
                    launched, launched_end = opened[-1][1], mark.end()
                del opened[-1], commas[-1]
        else:
            if sign == "(" and launched_end >= 0 and not code[launched_end : mark.start()].strip():
                opened.append((sign, launched, "launch"))
            else:
                name = _name_before(code, mark.start()) if sign in ("(", "<<<") else _NO_WORD
                opened.append((sign, name, "shape" if sign == "<<<" else "call"))
            commas.append(0)
    calls = [OpenCall(name, part, index) for (_, name, part), index in zip(opened, commas, strict=True)]
    return [call for call in reversed(calls) if call.callee.text or call.part != "call"]


def _name_before(code: str, position: int) -> Word:
    first = max(position - 200, 0)
    end = first + len(code[first:position].rstrip())
    if not code.endswith(">", first, end):
        return word_at(code, end)
    depth = 0
    for index in reversed(range(first, end)):
        depth += (code[index] == ">") - (code[index] == "<")
        if not depth:
            return _name_before(code, index)
    return _NO_WORD


def parameter_places(declaration: str, name: str) -> list[tuple[int, int]] | None:
    """Where each parameter stands in a function's or a macro's declaration; None if it takes none at all."""
    gap = "" if declaration.startswith("#define") else r"\s*(?:<[^()]*>\s*)?"
    opening = re.search(rf"(?<!\w){re.escape(name)}{gap}\(", declaration)
    if opening is None:
        return None
    places, start, depth = [], opening.end(), 0
    for mark in re.compile(r"<<|>>(?=\s*\d)|->|[(<\[{}\]>),]").finditer(declaration, start):
        if depth == 0 and mark[0] in (",", ")"):
            written = declaration[start : mark.start()]
            if written.strip() not in ("", "void"):
                places.append((mark.start() - len(written.lstrip()), start + len(written.rstrip())))
            if mark[0] == ")":
                break
            start = mark.end()
        depth += (mark[0] in ("(", "<", "[", "{")) - (mark[0] in (")", ">", "]", "}"))
    return places


def parameter_name(parameter: str) -> str:
    plain = re.sub(r"\[.*|=.*", "", parameter).rstrip()
    return word_at(plain, len(plain)).text
