"""`#line` directives, which lead a compiler's output back to the user's files."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

# ptxas can't read an escaped quote, and the compilers disagree on bytes outside ASCII.
_AWKWARD = re.compile(r'[^ -~]+|["%]')
_DIRECTIVE = re.compile(r"^#line .*\n", re.MULTILINE)


def line_directive(line: int, path: str) -> str:
    """`line` counts from 1."""
    return f'#line {line} "{spell_path(path)}"\n'


def spell_path(path: str) -> str:
    spelled = _AWKWARD.sub(lambda match: quote(match[0], errors="surrogateescape"), path)
    return spelled.replace("\\", "\\\\")


def read_path(spelled: str) -> str:
    """The path behind a name in a compiler's message, in PTX (which has octal escapes) or in SASS."""
    escaped = re.sub(r"\\([23][0-7]{2})", lambda match: f"%{int(match[1], 8):02X}", spelled)
    return unquote(escaped.replace("\\\\", "\\"), errors="surrogateescape")


def without_line_directives(source: str) -> str:
    return _DIRECTIVE.sub("", source)
