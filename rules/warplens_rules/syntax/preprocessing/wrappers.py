"""Finds the build options without which a file is empty, as under `#ifdef USE_PLUGIN`."""

from __future__ import annotations

import re

from warplens_rules.syntax.preprocessing.preprocessor import Reading

_GPU_CODE = re.compile(r"__global__|__device__|<<<")
# Names that start with an underscore are the compiler's, and stand for another one.
_OPTION = re.compile(r"[\s(]*(?:defined\b[\s(]*)?([A-Za-z]\w*)[\s)]*(?:==\s*1[\s)]*)?")
_HIP_HEADER = re.compile(r"include\s*[<\"]hip/")


def wrapping_options(reading: Reading, path: str) -> tuple[str, ...]:
    """Empty unless one branch that is left out holds all of the file's code, and only these are missing."""
    source = reading.sources.get(path)
    passes = [branches for other, branches in reading.left_out if other == path]
    if source is None or len(passes) != 1 or not passes[0]:
        return ()
    heading, end = max(passes[0], key=lambda branch: branch.end - branch.directive.start)
    if heading.keyword not in ("if", "ifdef") or not _GPU_CODE.search(source.code, heading.end, end):
        return ()
    starts = [0, *(directive.end for directive in source.directives)]
    ends = [*(directive.start for directive in source.directives), len(source.code)]
    outside = (part for part in zip(starts, ends, strict=True) if not heading.start < part[0] <= end)
    if any(source.code[first:last].strip() for first, last in outside) or _HIP_HEADER.search(source.plain):
        return ()
    for alternative in heading.rest.split("||"):
        tests = [_OPTION.fullmatch(test) for test in alternative.split("&&")]
        if all(tests):
            return tuple(test[1] for test in tests if test and test[1] not in reading.changes)
    return ()
