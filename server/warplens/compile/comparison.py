"""Compares two versions of a kernel's PTX."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from itertools import count as numbers

from warplens.compile.results import KernelCode
from warplens.compile.view import kernel_view

# Virtual registers and labels, whose numbers shift with every instruction that is added.
_NUMBERED = re.compile(r"(%(?:rd|rs|rq|fd|hh|[rfph])|\$L__BB|__local_depot)(\d+(?:_\d+)?)\b")
# Beyond this, exact matching takes too long, since it is quadratic in the lines that repeat.
_EXACT_LINES = 3000


@dataclass(frozen=True)
class Comparison:
    summary: str
    before: str
    after: str

    def unified(self, before_name: str, after_name: str) -> str:
        before, after = self.before.splitlines(keepends=True), self.after.splitlines(keepends=True)
        return f"{self.summary}\n\n" + "".join(unified_diff(before, after, before_name, after_name))


def compare(before: KernelCode, after: KernelCode) -> Comparison:
    """A register keeps its number wherever the instruction that first names it is unchanged."""
    old, new = _comparable(before), _comparable(after)
    old_names = _renumbering(old, {})
    shapes = [[_NUMBERED.sub(r"\1", line) for line in lines] for lines in (old, new)]
    matcher = SequenceMatcher(None, shapes[0], shapes[1], autojunk=len(new) > _EXACT_LINES)
    kept: dict[str, str] = {}
    taken = set()
    for start, new_start, length in matcher.get_matching_blocks():
        for old_line, new_line in zip(old[start : start + length], new[new_start:], strict=False):
            for was, now in zip(_NUMBERED.finditer(old_line), _NUMBERED.finditer(new_line), strict=True):
                if now[0] not in kept and was[0] not in taken:
                    kept[now[0]] = old_names[was[0]]
                    taken.add(was[0])
    old_text, new_text = _renamed(old, old_names), _renamed(new, _renumbering(new, kept, len(old_names)))
    return Comparison(_summary(before, after), old_text, new_text)


def _comparable(code: KernelCode) -> list[str]:
    """The view without its head, its line numbers and its counts of virtual registers."""
    lines = [line.text for line in kernel_view(code, code.ptx).lines]
    body = lines[lines.index("") + 1 :]
    return [
        re.sub(r"^(// .*?):\d+:", r"\1:", line) for line in body if not re.match(r"\s*\.reg .*<\d+>", line)
    ]


def _renumbering(lines: list[str], kept: dict[str, str], highest: int = 0) -> dict[str, str]:
    names, fresh = dict(kept), numbers(highest + 1)
    for line in lines:
        for match in _NUMBERED.finditer(line):
            if match[0] not in names:
                names[match[0]] = f"{match[1]}{next(fresh)}"
    return names


def _renamed(lines: list[str], names: dict[str, str]) -> str:
    return "".join(_NUMBERED.sub(lambda match: names[match[0]], line) + "\n" for line in lines)


def _summary(before: KernelCode, after: KernelCode) -> str:
    changes = [_change("PTX instructions", before.ptx.instruction_count, after.ptx.instruction_count)]
    if before.sass and after.sass:
        changes.append(
            _change("SASS instructions", before.sass.instruction_count, after.sass.instruction_count)
        )
    if (old := before.resources) and (new := after.resources):
        changes.append(_change("registers", old.registers, new.registers))
        if old.shared != new.shared:
            changes.append(_change("bytes of shared memory", old.shared, new.shared))
        if old.spill_stores or new.spill_stores:
            changes.append(_change("bytes spilled", old.spill_stores, new.spill_stores))
    return f"{after.name} on {after.arch}: {', '.join(changes)}"


def _change(what: str, old: int, new: int) -> str:
    return f"{what} {old} (no change)" if old == new else f"{what} {old} to {new} ({new - old:+})"
