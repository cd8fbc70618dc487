"""Reads a toolkit's C headers into the API table: names and signatures only."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from pycparser import c_ast, c_generator, c_parser

from warplens_rules.model.api import HEADERS

_TYPES_FROM_ELSEWHERE = "size_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t uintptr_t dim3 uint3"

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.S)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)(.*)$", re.M)
_DECORATION = re.compile(
    r"\b(?:__dv|__align__|alignas|_Alignas|__CUDA_DEPRECATED_MSG)\s*\((?:[^()]|\([^()]*\))*\)"
    r"|\b(?:__host__|__device__|__device_builtin__|__cudart_builtin__|__CUDA_DEPRECATED"
    r"|CUDARTAPI\w*|CUDAAPI|CUDA_CB|CUDART_CB|__inline__)\b"
)
_DEPRECATED = re.compile(r"__CUDA_DEPRECATED\b[^;(]*?(\w+)\s*\(")
_SYNONYM = re.compile(r"^#define[ \t]+(\w+)[ \t]+(\w+)[ \t]*$", re.M)
_PASTED_NAME = re.compile(r"\b_CONCAT_OUTER\((\w+), *(\w+)\)")
_FLAG = re.compile(r"^[ \t]*#[ \t]*define[ \t]+((?:cuda[A-Z]|CU_)\w+)[ \t]+[(\d]", re.M)


def read_headers(read: Callable[[str], str | None]) -> str:
    """The table as JSON, one entry on each line. `read` gives the text of a header in `HEADERS`.

    Raises ValueError when a header is missing or is not the C that toolkits have had so far.
    """
    texts = []
    for name in HEADERS:
        if (text := read(name)) is None:
            raise ValueError(f"the toolkit has no {name}")
        texts.append(_COMMENT.sub(" ", text.replace("\r\n", "\n")).replace("\\\n", " "))
    source = "\n".join(texts)
    if not (version := re.search(r"#\s*define\s+CUDART_VERSION\s+(\d+)", source)):
        raise ValueError("cuda_runtime_api.h defines no CUDART_VERSION")
    code = "".join(_as_plain_c(source))
    code = _PASTED_NAME.sub(r"\1\2", code)
    defined = set(re.findall(r"\}\s*(\w+)\s*;", code))
    synonyms = [name for name, meaning in _SYNONYM.findall(source) if meaning in defined]
    typedefs = "".join(f"typedef int {name};" for name in (*_TYPES_FROM_ELSEWHERE.split(), *synonyms))
    try:
        declarations = c_parser.CParser().parse(typedefs + _DECORATION.sub(" ", code)).ext
    except c_parser.ParseError as error:
        raise ValueError(f"can't parse the toolkit's headers: {error}") from error
    deprecated = set(_DEPRECATED.findall(code))
    functions = {
        each.name: [_spelling(each.type.type), list(_parameters(each.type)), each.name in deprecated]
        for each in declarations
        if isinstance(each, c_ast.Decl) and isinstance(each.type, c_ast.FuncDecl)
    }
    sections = {
        "version": json.dumps([int(version[1]) // 1000, int(version[1]) % 1000 // 10]),
        "functions": _entries(functions),
        "enums": _entries(dict(_enums(declarations))),
        "flags": json.dumps(sorted(set(_FLAG.findall(source))), indent=0),
    }
    return "{\n" + ",\n".join(f'"{name}": {text}' for name, text in sections.items()) + "\n}\n"


def _entries(entries: dict[str, Any]) -> str:
    return "{\n" + ",\n".join(f'"{name}": {json.dumps(entries[name])}' for name in sorted(entries)) + "\n}"


def _as_plain_c(source: str) -> Iterator[str]:
    """The text that a C compiler with no macros set would read.

    Macros stay unexpanded, or `cuMemAlloc` would be listed as `cuMemAlloc_v2`.
    """
    # For each open conditional: whether this branch is read, and whether an earlier one was.
    branches: list[tuple[bool, bool]] = []
    position = 0
    for directive in _DIRECTIVE.finditer(source):
        if all(reading for reading, _ in branches):
            yield source[position : directive.start()]
        position = directive.end()
        keyword, condition = directive.groups()
        if keyword.startswith("if"):
            branches.append((_holds(keyword, condition), False))
        elif keyword in ("elif", "else") and branches:
            taken = any(branches.pop())
            branches.append((not taken and (keyword == "else" or _holds(keyword, condition)), taken))
        elif keyword == "endif" and branches:
            branches.pop()
    yield source[position:]


def _holds(keyword: str, condition: str) -> bool:
    """The headers test only for the absence of a macro, for its presence, and for the API's own version."""
    if keyword != "if" and keyword != "elif":
        return keyword == "ifndef"
    return any(
        all(re.match(r"[\s(]*(?:!|\w*API_VERSION\s*>)", term) for term in alternative.split("&&"))
        for alternative in condition.split("||")
    )


def _parameters(function: Any) -> Iterator[tuple[str, str]]:
    for parameter in function.args.params if function.args else ():
        if isinstance(parameter, c_ast.EllipsisParam):
            yield "", "..."
        elif (spelling := _spelling(parameter.type)) != "void":
            yield parameter.name or "", spelling


def _spelling(type_: Any) -> str:
    """As C++ writes the type, without `struct` and `enum`."""
    named = type_
    while not isinstance(named, c_ast.TypeDecl):
        named = named.type
    named.declname = None
    text = c_generator.CGenerator().visit(c_ast.Typename(None, [], None, type_))
    return re.sub(r"\b(?:struct|enum) ", "", text).strip()


def _enums(declarations: list[Any]) -> Iterator[tuple[str, str]]:
    """Each enum under the name that signatures use: its typedef where it has one."""
    enums: dict[str, Any] = {}
    for declaration in declarations:
        typedef = isinstance(declaration, c_ast.Typedef)
        enum = declaration.type.type if typedef else getattr(declaration, "type", None)
        if isinstance(enum, c_ast.Enum) and (values := enum.values or enums.pop(enum.name, None)):
            enums[declaration.name if typedef else enum.name] = values
    for name, values in enums.items():
        if name:
            yield name, " ".join(each.name for each in values.enumerators)
