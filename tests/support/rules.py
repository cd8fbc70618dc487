"""Runs rules on fixtures.

A fixture marks each expected finding with a comment under its first line. Text after a colon must be part of
"severity: message":

    out[i] = 0.5 * in[i];
    //       ^^^ double-promotion: information: `0.5`

Carets that start right after the `//` also cover the two columns above it.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from textwrap import dedent

import pytest

from warplens_rules.analysis.analysis import Analyser
from warplens_rules.analysis.options import Options
from warplens_rules.checks.engine import check
from warplens_rules.checks.fixing.edits import Patch, apply_edits
from warplens_rules.checks.trial import mend, tried
from warplens_rules.model.memory_reader import MemoryReader
from warplens_rules.model.workspace import BuildOptions, Workspace

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

_MARK = re.compile(r"(?P<indent>\s*)//(?P<gap> *)(?P<carets>\^+) (?P<rule>[a-z-]+)(?:: (?P<words>.*?))?\s*")


def analyse(text, files=None, name="main.cu", **options):
    """The analysis of `text`, beside other `files` (name -> text). `options` are those of Options."""
    reader = MemoryReader({**{other: dedent(each) for other, each in (files or {}).items()}, name: text})
    chosen = Options(**options)
    return Analyser(Workspace(reader)).analyse(reader.path(name), BuildOptions(arch=chosen.arch), chosen)


def report(text, *rules, **settings):
    """The report of the given rules, or of all. Fails if one crashes."""
    result = check(analyse(text, **settings), rules or None)
    assert result.failures == ()
    return result


def offered(text, *rules, **settings):
    """The findings as a user gets them: with only the fixes that pass their trial."""
    analysis = analyse(text, **settings)
    return tried(analysis, check(analysis, rules or None)).findings


def mended(text, *rules, unsafe=False, **settings):
    """The text as `check --fix` leaves it."""
    analysis, report_of = analyse(text, **settings), lambda each: check(each, rules or None)
    return mend(analysis, report_of, lambda proposal: proposal.fix.safe or unsafe).text


def expect(fixture, *rules, **settings):
    """Asserts that the rules find just what is marked and that every fix works; returns the findings.

    The rules default to those in the marks. Name them to assert that a fixture without marks is quiet.
    """
    text, marks = _split(fixture)
    rules = rules or tuple({mark[3] for mark in marks})
    assert rules, "name the rules that must stay quiet"
    analysis = analyse(text, **settings)
    findings = report(text, *rules, **settings).findings
    assert marks or not _damaged(analysis), "a fixture with a syntax error is quiet for the wrong reason"
    lines = analysis.lines(analysis.path)
    found = {}
    for finding in findings:
        line, start = lines.position(finding.span.start)
        end_line, end = lines.position(finding.span.end)
        end = end if end_line == line else len(lines.line_text(line).rstrip())
        found[line, start, end, finding.rule] = f"{finding.severity}: {finding.message}"
    shown = "".join(
        f"\n{lines.line_text(line)}\n{' ' * start}{'^' * (end - start)} {rule}: {message}"
        for (line, start, end, rule), message in found.items()
    )
    assert sorted(found) == sorted(mark[:4] for mark in marks), f"found:{shown or ' nothing'}"
    for *key, words in marks:
        assert words in found[tuple(key)], f"{words!r} is not in {found[tuple(key)]!r}"
    for finding in findings:
        for fix in finding.fixes:
            after = apply_edits(text, fix.edits)
            assert _damaged(analyse(after, **settings)) <= _damaged(analysis), f"broken syntax:\n{after}"
            left = report(after, finding.rule, **settings).findings
            assert len(left) < sum(each.rule == finding.rule for each in findings), f"not fixed:\n{after}"
    return findings


def fixed(fixture, *rules, choice=0, **settings):
    """The fixture without its marks, after fix number `choice` of each finding, until none is left."""
    text, marks = _split(fixture)
    rules = rules or tuple({mark[3] for mark in marks})
    damaged = _damaged(analyse(text, **settings))
    for _ in range(10):
        findings = report(text, *rules, **settings).findings
        edits = Patch(each.fixes[choice] for each in findings if len(each.fixes) > choice).edits
        if not edits:
            return text
        text = apply_edits(text, edits)
        assert _damaged(analyse(text, **settings)) <= damaged, f"broken syntax:\n{text}"
    pytest.fail(f"the fixes do not converge:\n{text}")


def assert_compiles(text, files=None):
    """Compiles device and host code with nvcc. Mark the test with `needs_nvcc`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {**(files or {}), "main.cu": text}.items():
            Path(folder, name).write_text(dedent(content), encoding="utf-8")
        command = ["nvcc", "-std=c++17", "-arch=compute_80", "-ptx", "main.cu"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if missing := re.search(
        r"fatal error: ((?:cu(?:rand|blas)|torch/|ATen/|c10/)\S*): No such", result.stderr
    ):
        pytest.skip(f"needs {missing[1]}")
    assert result.returncode == 0, f"{result.stdout}{result.stderr}\n{text}"


def _damaged(analysis):
    functions = {*analysis.program.functions(), *analysis.program.functions(device=True)}
    return len({each.qualified_name for each in functions if each.body.damaged})


def _split(fixture):
    lines, marks = [], []
    if fixture.startswith("\n"):
        fixture = dedent(fixture[1:])
    for line in re.findall(r"[^\n]*\n|[^\n]+", fixture):
        if mark := _MARK.fullmatch(line):
            start = mark.start("carets") if mark["gap"] else mark.end("indent")
            marks.append((len(lines) - 1, start, mark.end("carets"), mark["rule"], mark["words"] or ""))
        else:
            lines.append(line)
    return "".join(lines), marks
