"""Puts readable names in place of mangled ones."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

_MANGLED = re.compile(r"(?<![A-Za-z0-9_])_Z\w+?(?=_param_\d+\b|\W|$)")


def short_name(demangled: str) -> str:
    """`k<float>` for `void k<float>(float*)`, and `tile` for that kernel's own variable `tile`."""
    depth, start, end = 0, 0, len(demangled)
    for index, character in enumerate(demangled):
        if depth == 0 and character == "(":
            end = index
        elif depth == 0 and character == " " and index < end:
            start = index + 1
        elif depth == 0 and demangled.startswith("::", index) and index > end:
            start, end = index + 2, len(demangled)
        depth += (character in "<(") - (character in ">)")
    return demangled[start:end]


def readable(text: str, demangled: Mapping[str, str], kernel: str, parameters: Sequence[str]) -> str:
    """`kernel` is the mangled name of the kernel whose `parameters` these are."""

    def parameter(match: re.Match[str]) -> str:
        index = int(match[1])
        return (parameters[index] if index < len(parameters) else "") or f"param_{index}"

    text = re.sub(rf"{re.escape(kernel)}_param_(\d+)\b", parameter, text)
    return _MANGLED.sub(lambda match: short_name(demangled.get(match[0], match[0])), text)
