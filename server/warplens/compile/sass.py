"""Reads one kernel out of what nvdisasm prints."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from warplens.compile.listing import Line, Listing, SourceLine
from warplens_rules.syntax.line_directive import read_path

_FILE = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_INSTRUCTION = re.compile(r"\s*(/\*[0-9a-f]{4,}\*/)\s+(.*?) *;")


def sass_listing(disassembly: str, kernel: str, rename: Callable[[str], str]) -> Listing | None:
    section = disassembly.replace("\r\n", "\n").partition(f"\n.text.{kernel}:\n")[2]
    lines: list[Line] = []
    origins: tuple[SourceLine, ...] = ()
    # An inlined instruction follows a run of comments, from its own line out to the kernel's.
    run: list[SourceLine] = []
    for raw in section.partition("\n//-----")[0].split("\n"):
        if match := _FILE.match(raw):
            run.append(SourceLine(os.path.normpath(read_path(match[1])), int(match[2])))
        elif match := _INSTRUCTION.match(raw):
            origins, run = tuple(run) or origins, []
            lines.append(Line(f"    {match[1]} {rename(match[2])};", origins, is_instruction=True))
        elif raw.endswith(":") and not raw[0].isspace():
            lines.append(Line(rename(raw)))
    return Listing.of("sass", _without_padding(lines)) if lines else None


def _without_padding(lines: list[Line]) -> list[Line]:
    """A kernel ends with a branch to itself and NOPs, none of which run."""
    while lines and (lines[-1].text.endswith(" NOP;") or not lines[-1].is_instruction):
        lines.pop()
    if len(lines) > 1 and f"BRA `({lines[-2].text.removesuffix(':')})" in lines[-1].text:
        del lines[-2:]
    return lines
