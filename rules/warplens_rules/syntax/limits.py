"""The limits on input, and the refusal of what lies past them. docs/limits.md states the same figures."""

from __future__ import annotations

from array import array
from itertools import accumulate

from warplens_rules.syntax.span import Span

MAX_FILE_SIZE = 8 * 1024 * 1024
MAX_UNIT_SIZE = 32 * 1024 * 1024
MAX_INCLUDE_DEPTH = 64
MAX_INCLUDES = 20_000
MAX_NESTING = 256
MAX_MACRO_NESTING = 100
MAX_MACRO_TOKENS = 250_000
MAX_UNIT_MACRO_TOKENS = 2_000_000

_BRACKETS = b"([{)]}"
_DEPTH_STEPS = bytes.maketrans(_BRACKETS, b"\x01\x01\x01\xff\xff\xff")
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in _BRACKETS)


class Refusal(Exception):
    """Input that is not analysed. `str()` gives the message for the user."""

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message)
        self.span = span


def refuse_unless_source(path: str, text: str) -> None:
    if len(text) > MAX_FILE_SIZE:
        raise Refusal(f"{path} is larger than the limit of {MAX_FILE_SIZE >> 20} MiB")
    head = text[:200]
    if head.startswith(("\udcff\udcfe", "\udcfe\udcff")) or (
        {"\0"} in (set(head[::2]), set(head[1::2])) and (head.strip("\0"))
    ):
        raise Refusal(f"{path} is encoded as UTF-16; save it as UTF-8")
    if "\0" in text:
        raise Refusal(f"{path} is a binary file, not source text")


def nests_too_deeply(code: str) -> bool:
    steps = array("b", code.encode("ascii", "ignore").translate(_DEPTH_STEPS, _OTHER_BYTES))
    return max(accumulate(steps), default=0) > MAX_NESTING
