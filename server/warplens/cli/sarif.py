"""Findings in SARIF 2.1.0, as code scanning services take them."""

from __future__ import annotations

import hashlib
import os
import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from warplens.cli.baseline import code_of
from warplens.cli.repository import in_repository, repository_root
from warplens.cli.results import NOT_ANALYSED, FileResult, Place, Remedy, Result
from warplens.settings.selection import categories, manual, summary

_LONGEST_DESCRIPTION = 1024
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def as_sarif(files: Sequence[FileResult]) -> dict[str, Any]:
    found = [finding for file in files for finding in (*file.findings, *file.unparsed)]
    rules = sorted({finding.rule for finding in found})
    seen: Counter[str] = Counter()
    failures = [
        {"level": "error", "message": _message(error), "locations": [_file_location(file.path)]}
        for file in files
        for error in file.errors
    ]
    gaps = [
        {"level": "note", "message": _message(gap.message), "locations": [_location(gap.place)]}
        for file in files
        for gap in file.gaps
    ]
    root = repository_root(files[0].path) if files else Path.cwd()
    run = {
        "tool": {
            "driver": {"name": "warplens", "version": version("warplens"), "rules": [*map(_rule, rules)]}
        },
        "columnKind": "unicodeCodePoints",
        "originalUriBaseIds": {"%SRCROOT%": {"uri": root.as_uri().rstrip("/") + "/"}},
        "invocations": [{"executionSuccessful": not failures, "toolExecutionNotifications": failures + gaps}],
        "results": [_result(finding, rules.index(finding.rule), seen) for finding in found],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(name: str) -> dict[str, Any]:
    if name == NOT_ANALYSED:
        texts = {"text": "Warplens could not read this code, so no rule has checked it."}
        return {"id": name, "shortDescription": texts, "fullDescription": texts, "help": texts}
    return {
        "id": name,
        "shortDescription": {"text": summary(name)},
        "fullDescription": {"text": _description(name)},
        "help": {"text": manual(name), "markdown": manual(name)},
        "properties": {"tags": [categories()[name]]},
    }


def _description(name: str) -> str:
    """The manual's prose, within the length that GitHub takes."""
    return textwrap.shorten(manual(name).partition("\n## ")[0], _LONGEST_DESCRIPTION, placeholder=" ...")


def _result(finding: Result, rule_index: int, seen: Counter[str]) -> dict[str, Any]:
    identity = "\0".join(
        (in_repository(finding.place.path), finding.rule, finding.function, code_of(finding))
    )
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]
    seen[digest] += 1
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity if finding.severity in ("error", "warning") else "note",
        "message": _message(finding.message),
        "locations": [_location(finding.place)],
        "relatedLocations": [
            {"id": index, **_location(place), "message": _message(message)}
            for index, (place, message) in enumerate(finding.related)
        ],
        "partialFingerprints": {"warplens/v1": f"{digest}:{seen[digest]}"},
        "fixes": [_fix(fix, finding.place.path) for fix in dict.fromkeys(finding.fixes) if fix.edits],
    }


def _fix(fix: Remedy, path: str) -> dict[str, Any]:
    replacements = [
        {"deletedRegion": _region(place), "insertedContent": {"text": text}} for place, text in fix.edits
    ]
    return {
        "description": _message(fix.title),
        "artifactChanges": [{"artifactLocation": _artifact(path), "replacements": replacements}],
        "properties": {"safe": fix.safe},
    }


def _message(text: str) -> dict[str, str]:
    """In SARIF `[text](target)` is a link, even in plain text."""
    return {"text": re.sub(r"\](?=\()", "] ", text)}


def _artifact(path: str) -> dict[str, str]:
    if Path(in_repository(path)).is_absolute():
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(in_repository(path))), "uriBaseId": "%SRCROOT%"}


def _file_location(path: str) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": _artifact(path)}}


def _location(place: Place) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": _artifact(place.path), "region": _region(place)}}


def _region(place: Place) -> dict[str, int]:
    return {
        "startLine": place.line,
        "startColumn": place.column,
        "endLine": place.end_line,
        "endColumn": place.end_column,
    }
