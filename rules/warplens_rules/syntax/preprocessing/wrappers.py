"""Finds the build options without which a file is empty, as under `#ifdef USE_PLUGIN`, or is refused."""

from __future__ import annotations

import re
from itertools import pairwise

from warplens_rules.syntax.preprocessing.preprocessor import LeftOut, Reading
from warplens_rules.syntax.preprocessing.source import Source

_GPU_CODE = re.compile(r"__global__|__device__|<<<")
_DEVICE_FUNCTION = re.compile(r"__device__[^;{}()]*?\b(\w+)\s*\(")
# Names that start with an underscore are the compiler's, and stand for another one.
_OPTION = re.compile(r"[\s(]*(?:defined\b[\s(]*)?([A-Za-z]\w*)[\s)]*(?:==\s*1[\s)]*)?")
_OTHER_VENDOR = re.compile(r"(?:^|_)(?:HIP|ROCM|SYCL|OPENCL)(?:_|$)")
_HIP_HEADER = re.compile(r"include\s*[<\"]hip/")


def wrapping_options(reading: Reading, path: str) -> list[str]:
    """Those around all of the file at `path`, or of a header whose device functions that file names."""
    for other, branches in reading.left_out:
        source = reading.sources[other]
        branch = max(branches, key=lambda each: each.end - each.directive.start, default=None)
        if branch is None or not _is_whole(source, branch) or not reading.leaving_out(other, branch.end - 1):
            continue
        code = source.code[branch.directive.end : branch.end]
        is_needed = (
            _GPU_CODE.search(code)
            if other == path
            else _is_used(code, reading.sources.get(path), reading.names)
        )
        found = [name for name in _options(branch.directive.rest) if name not in reading.changes]
        if found and is_needed and not _HIP_HEADER.search(source.plain):
            return found
    return []


def demanded_options(reading: Reading, path: str) -> list[str]:
    """The option that leads past an `#error` which is taken in the file at `path`, to the other branch."""
    source = reading.sources.get(path)
    if source is None:
        return []
    for test, refusal, rest in zip(*(source.directives[at:] for at in range(3)), strict=False):
        is_demand = (test.keyword, refusal.keyword, rest.keyword) == ("ifndef", "error", "else")
        if is_demand and not reading.leaving_out(path, refusal.start):
            options = [name for name in _options(test.rest) if name not in reading.changes]
            if options and not _OTHER_VENDOR.search(options[0]):
                return options
    refusals = {
        first.start
        for first, second in pairwise(source.directives)
        if (first.keyword, second.keyword) == ("else", "error")
        and not reading.leaving_out(path, second.start)
    }
    choices: list[str] = []
    for heading, end in (each for other, found in reading.left_out if other == path for each in found):
        if heading.keyword in ("if", "ifdef", "elif"):
            options = [name for name in _options(heading.rest) if name not in reading.changes]
            if heading.keyword != "elif" or not choices:
                choices = [] if any(map(_OTHER_VENDOR.search, options)) else options
            if choices and end in refusals:
                return choices
    return []


def _is_whole(source: Source, branch: LeftOut) -> bool:
    heading, end = branch
    starts = [0, *(directive.end for directive in source.directives)]
    ends = [*(directive.start for directive in source.directives), len(source.code)]
    outside = (part for part in zip(starts, ends, strict=True) if not heading.start < part[0] <= end)
    return heading.keyword in ("if", "ifdef") and not any(source.code[a:b].strip() for a, b in outside)


def _is_used(code: str, user: Source | None, used: set[str]) -> bool:
    """`used` are the names in the code that is read."""
    return user is not None and any(
        name in used and f"{name}(" in user.code for name in _DEVICE_FUNCTION.findall(code)
    )


def _options(condition: str) -> list[str]:
    for alternative in condition.split("||"):
        tests = [_OPTION.fullmatch(test) for test in alternative.split("&&")]
        if all(tests):
            return [test[1] for test in tests if test]
    return []
