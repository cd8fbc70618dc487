"""Makes plain C++ of preprocessed CUDA: a launch becomes a call, and a kernel hands on its arguments.

The marks come from native/prelude.h. No edit adds or takes a line, so the lines stay the user's.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from warplens_rules.syntax.text import closing, without_literals

_MARK = re.compile(r"__warplens_(global|device|host)__")
_DIRECTIVE = re.compile(r"^#.*", re.MULTILINE)
_LAUNCH = re.compile(r"<<\s*<")
_LAUNCH_END = re.compile(r"[(\[{]|>\s*>\s*>\s*(?=\()")
_HEAD_PART = re.compile(
    r"(?:\b(__attribute__|alignas|decltype|noexcept|throw|__asm__)\s*)?\(|\boperator\s*[^\s\w(]+|[{;=]"
)
_BODY_PART = re.compile(r"[({;]")
_PARAMETER_PART = re.compile(r"<<|>=|<=|->|[<>(){}\[\],=]")
_QUALIFIERS = re.compile(r"\b(?:const|volatile|__restrict|__restrict__|struct|class|union|enum|typename)\b")
_TYPE_WORDS = {
    "void",
    "bool",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "signed",
    "unsigned",
    "auto",
}
_NAME_BEFORE = re.compile(r"(?:::\s*)?(?:\w+\s*(?:::|\.|->)\s*)*\w+\s*\Z")

_Edit = tuple[int, int, str]


class NeedsNvcc(Exception):
    """`str()` names what does."""


def as_host_code(text: str) -> str:
    code = _DIRECTIVE.sub(lambda line: " " * len(line[0]), without_literals(text))
    pieces, position = list[str](), 0
    for start, end, new in sorted([*_bodies(code), *_launches(code)], key=lambda edit: edit[:2]):
        if start >= position:
            kept = (line if line.startswith("#") else "" for line in text[start:end].split("\n"))
            pieces += (text[position:start], new, "\n".join(kept))
            position = end
    return _MARK.sub("", "".join([*pieces, text[position:]]))


def _bodies(code: str) -> Iterator[_Edit]:
    position = 0
    while mark := _MARK.search(code, position):
        if code[: mark.start()][-200:].rstrip().endswith("]") and not code[: mark.start()][
            -200:
        ].rstrip().endswith("]]"):
            raise NeedsNvcc("a `__device__` lambda")
        position = mark.end()
        part = _HEAD_PART.search(code, position)
        while part and (part[1] or part[0].startswith("operator")):
            part = _HEAD_PART.search(code, _after(code, part.end() - 1) if part[1] else part.end())
        if part is None or part[0] != "(":
            continue
        opening, position = part.start(), _after(code, part.start())
        start = max(code.rfind(end, 0, mark.start()) for end in ";{}")
        head = code[start:opening]
        spaces = set(_MARK.findall(head))
        if "host" in spaces or re.search(r"\bconstexpr\b", head) or not (body := _body(code, position)):
            continue
        if "global" in spaces:
            names, edits = _parameters(code, opening + 1, position - 1)
            yield from edits
            yield body[0] + 1, body[1] - 1, f"__warplens_launch({', '.join(names)});"
        else:
            yield body[0] + 1, body[1] - 1, "__builtin_trap();"
        position = body[1]


def _after(code: str, opening: int) -> int:
    end = closing(code, opening)
    return end if end > 0 else len(code)


def _body(code: str, position: int) -> tuple[int, int] | None:
    """That of the function whose parameters end here. A constructor's initialisers are passed over."""
    start = position
    while (part := _BODY_PART.search(code, position)) and part[0] != ";":
        position = _after(code, part.start())
        before = code[start : part.start()].rstrip()
        is_initialiser = re.search(r"(?<!:):(?!:)", before) and not before.endswith((")", "}", "..."))
        if part[0] == "{" and not is_initialiser:
            return part.start(), position
    return None


def _parameters(code: str, start: int, end: int) -> tuple[list[str], list[_Edit]]:
    """Their names, and the edits that name those which have none."""
    names, edits = list[str](), list[_Edit]()
    for first, last in _declarators(code, start, end):
        text = _QUALIFIERS.sub(lambda word: " " * len(word[0]), code[first:last])
        if text.strip() in ("", "void"):
            continue
        found = re.search(r"\(\s*[*&]\s*(\w+)\s*\)", text) or re.search(
            r"[\w>*&.]\s*\b(\w+)\s*(?:\[.*\]\s*)?\Z", text, re.DOTALL
        )
        name = found[1] if found and found[1] not in _TYPE_WORDS else f"__warplens_{len(names)}"
        if not found or name != found[1]:
            edits.append((last, last, f" {name}"))
        names.append(name + "..." * bool(re.search(r"\.\.\.\s*\w*\s*\Z", text)))
    return names, edits


def _declarators(code: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Each parameter, less its default."""
    depth, default = 0, None
    for mark in _PARAMETER_PART.finditer(code, start, end):
        depth += (mark[0] in ("<", "(", "{", "[")) - (mark[0] in (">", ")", "}", "]"))
        if mark[0] == "=" and not depth:
            default = default or mark.start()
        elif mark[0] == "," and not depth:
            yield start, default or mark.start()
            start, default = mark.end(), None
    yield start, default or end


def _launches(code: str) -> Iterator[_Edit]:
    """`k<<<shape>>>(x)` becomes `(push(shape) ? (void)0 : k(x))`, with the kernel's name moved."""
    for launch in _LAUNCH.finditer(code):
        end = _LAUNCH_END.search(code, launch.end())
        while end and end[0] in "([{":
            end = _LAUNCH_END.search(code, _after(code, end.start()))
        if end is None or code[: launch.start()][-40:].rstrip().endswith("operator"):
            continue
        start, last = _callee(code, launch.start()), _after(code, end.end())
        yield start, launch.end(), "(__cudaPushCallConfiguration("
        yield end.start(), end.end(), f") ? (void)0 : {' '.join(code[start : launch.start()].split())}"
        yield last, last, ")"


def _callee(code: str, end: int) -> int:
    """Where the name, or the expression, that ends here starts."""
    while True:
        while end and code[end - 1].isspace():
            end -= 1
        if (last := code[end - 1 : end]) not in (">", "]", ")"):
            name = _NAME_BEFORE.search(code, max(end - 400, 0), end)
            return name.start() if name else end
        depth, opening = 0, "<[("[">])".index(last)]
        for end in range(end - 1, -1, -1):  # noqa: B020
            depth += (code[end] == last) - (code[end] == opening)
            if not depth:
                break
        if last == ")":
            return end
