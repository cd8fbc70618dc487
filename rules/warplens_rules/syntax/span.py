"""Where something stands in a file as the user wrote it."""

from __future__ import annotations

from typing import NamedTuple


class Span(NamedTuple):
    """Code-point offsets into a file's text, line ends and BOM as saved; `end` is exclusive.

    Text from a macro's argument has the span where the argument was written. Text that a macro's body
    supplied, wholly or in part, has the span of the macro's use and `from_macro` set: no fix may edit it.
    """

    path: str
    start: int
    end: int
    from_macro: bool = False
    # Where the text stands inside the `#define`, when one macro body holds all of it.
    definition: Span | None = None
