"""Splits a command line into words, by the rules of the system that it was written for."""

from __future__ import annotations

import re
import shlex
import sys

_WINDOWS_COMMAND = re.compile(
    r"""^\s*(?:"[^"]*|\S*)\.exe\b|(?:^|[\s"@]|[-/]I)[a-z]:\\|^\s*cl\s""", re.IGNORECASE
)
_WINDOWS_PIECE = re.compile(r'(\\*)("+)|(\s+)|\\+|[^\\"\s]+')


def is_for_windows(command: str) -> bool:
    """A database that was written on Windows may be read from Linux, as under WSL."""
    return sys.platform == "win32" or bool(_WINDOWS_COMMAND.search(command))


def split_command(command: str, *, windows: bool) -> list[str]:
    """Raises ValueError for an unclosed quote, which Windows allows."""
    return _split_as_windows(command) if windows else shlex.split(command)


def _split_as_windows(command: str) -> list[str]:
    """As Microsoft's C runtime does: only `"` quotes, and a backslash is special only before one."""
    words: list[list[str]] = []
    quoted = in_word = False
    for piece in _WINDOWS_PIECE.finditer(command):
        if piece[3] and not quoted:
            in_word = False
            continue
        if not in_word:
            words.append([])
            in_word = True
        if not piece[2]:
            words[-1].append(piece[0])
            continue
        slashes, escaped = divmod(len(piece[1]), 2)
        words[-1].append("\\" * slashes + '"' * escaped)
        quotes = len(piece[2]) - escaped
        while quotes:
            if quoted and quotes > 1:
                words[-1].append('"')
                quotes -= 2
            else:
                quoted, quotes = not quoted, quotes - 1
    return ["".join(word) for word in words]
