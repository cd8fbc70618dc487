"""Findings for programs: JSON, counts per rule, and GitHub's annotations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from warplens.cli.common import shown
from warplens.cli.repository import in_repository
from warplens.cli.results import FileResult, Place, Result


def as_json(files: Sequence[FileResult]) -> dict[str, Any]:
    return {
        "findings": [_finding(finding) for file in files for finding in file.findings],
        "kernels": [
            {"path": shown(file.path), **asdict(kernel)} for file in files for kernel in file.kernels
        ],
        "not_analysed": [
            {**_place(gap.place), "kind": gap.kind, "name": gap.name, "reason": gap.reason}
            for file in files
            for gap in file.gaps
        ],
        "errors": [{"path": shown(file.path), "message": error} for file in files for error in file.errors],
    }


def _place(place: Place) -> dict[str, Any]:
    return {
        "path": shown(place.path),
        "line": place.line,
        "column": place.column,
        "end_line": place.end_line,
        "end_column": place.end_column,
    }


def _finding(finding: Result) -> dict[str, Any]:
    return {
        **_place(finding.place),
        "rule": finding.rule,
        "category": finding.category,
        "severity": finding.severity,
        "message": finding.message,
        "related": [{**_place(place), "message": message} for place, message in finding.related],
        "fixes": [{"title": fix.title, "safe": fix.safe} for fix in finding.fixes],
    }


def statistics(files: Sequence[FileResult]) -> list[dict[str, Any]]:
    """The most frequent rule first. `fixable` counts the findings that have a safe fix."""
    found = sorted((finding for file in files for finding in file.findings), key=lambda finding: finding.rule)
    counts = Counter((finding.rule, finding.category) for finding in found)
    fixable = Counter(finding.rule for finding in found if any(fix.safe for fix in finding.fixes))
    return [
        {"rule": rule, "category": category, "count": count, "fixable": fixable[rule]}
        for (rule, category), count in counts.most_common()
    ]


def github_annotations(files: Sequence[FileResult]) -> Iterator[str]:
    for file in files:
        for error in file.errors:
            yield _annotation("error", {"file": in_repository(file.path), "title": "warplens"}, error)
        for finding in (*file.findings, *file.unparsed):
            place = finding.place
            properties = {"file": in_repository(place.path), "line": place.line, "endLine": place.end_line}
            # GitHub drops an annotation that has columns and spans lines.
            if place.line == place.end_line:
                properties |= {"col": place.column, "endColumn": place.end_column}
            level = finding.severity if finding.severity in ("error", "warning") else "notice"
            yield _annotation(level, properties | {"title": f"warplens ({finding.rule})"}, finding.message)


def _annotation(level: str, properties: dict[str, object], message: str) -> str:
    """The job's log shows only the message, so that names the place too."""
    place = ":".join(str(properties[key]) for key in ("file", "line") if key in properties)
    listed = ",".join(f"{key}=" + _escaped(str(value), "%\r\n:,") for key, value in properties.items())
    return f"::{level} {listed}::" + _escaped(f"{place}: {message}", "%\r\n")


def _escaped(text: str, special: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in special})
