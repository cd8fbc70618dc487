"""The state that `#pragma pack` keeps."""

from __future__ import annotations

import re
from typing import NamedTuple

# Group 1 holds the arguments.
PACK = re.compile(r"\s*pack\s*\(([^()]*)\)")
PACK_OPERATOR = re.compile(rf'(?:_Pragma\s*\(\s*"|__pragma\s*\(){PACK.pattern}')


class Packing(NamedTuple):
    """`value` is the largest alignment of a member, or None. `saved` holds each push with its label."""

    value: int | None = None
    saved: tuple[tuple[str, int | None], ...] = ()

    def after(self, arguments: str) -> Packing:
        words = arguments.replace(",", " ").split()
        label = next((word for word in words[1:] if word.isidentifier()), "")
        value, saved = self
        if not words:
            value = None
        elif words[0] == "push":
            saved = (*saved, (label, value))
        elif words[0] == "pop" and saved:
            at = max((at for at, (name, _) in enumerate(saved) if name == label != ""), default=-1)
            value, saved = saved[at][1], saved[:at]
        if words and words[-1] in ("0", "1", "2", "4", "8", "16"):
            value = int(words[-1]) or None
        return Packing(value, saved)
