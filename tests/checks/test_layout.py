"""Valid code gives the same result in any layout and under any names.

The test takes a seeded sample. `python -m tests.checks.test_layout [FILE...]` tries all, or these files.
"""

import random
import re
import sys
from bisect import bisect_right
from pathlib import Path

import pytest

from tests.support.rules import analyse
from warplens_rules.checks.engine import check_with_gaps
from warplens_rules.model import ir
from warplens_rules.syntax.preprocessing.macros import TOKEN
from warplens_rules.syntax.preprocessing.source import Source

CASES = sorted((Path(__file__).parents[1] / "cases").glob("*/*.cu"))
GAPS = {
    "one token a line": ["\n"],
    "few lines": [" "],
    "tight": [""],
    "blank lines": ["\n\n", " ", " "],
    "comments": [" /* } */ ", " // {\n", "\n/* a\n} /* b */\n", " ", " "],
    "ragged": ["", " ", "\n", "\n        ", "\t", "\r\n  "],
}
CHANGES = (*GAPS, "renamed")


def tokens_of(text):
    """A directive is one token."""
    source, found, position = Source("case.cu", text), [], 0
    for directive in source.directives:
        found += [match[2] for match in TOKEN.finditer(source.plain, position, directive.start)]
        found.append(source.plain[directive.start : directive.end])
        position = directive.end
    return found + [match[2] for match in TOKEN.finditer(source.plain, position)]


def laid_out(tokens, gaps, chooser):
    """The text, and where each token starts."""
    text, starts, last = "", [], ""
    for token in tokens:
        gap = chooser.choice(gaps)
        if "#" in (token[0], last[:1]):
            gap = "\n"
        elif not gap and not set("()[]{},;") & {last, token} and is_word(last[-1:]) == is_word(token[0]):
            gap = " "
        starts.append(len(text) + len(gap))
        text, last = text + gap + token, token
    return text + "\n", starts


def is_word(character):
    return bool(re.match(r"[\w\"']", character))


def renamed(tokens, text, chooser):
    """Variables and functions get meaningless names, unless a library may have the name too."""
    declarations = analyse(text).program.all_declarations()
    nodes = [node for declaration in declarations for node in declaration.walk()]
    names = {x.name for x in nodes if isinstance(x, ir.Variable) or getattr(x, "lower_body", None)}
    names -= {x.name for x in nodes if isinstance(x, ir.Struct)} | {"main", "min", "max", "operator"}
    names -= set(re.findall(r"(?:\.|->|::)\s*(\w+)", text)) | set(re.findall(r"\w+(?= *##)", text))
    chosen = sorted(name for name in names if name.isidentifier())
    chooser.shuffle(chosen)
    new = {name: f"q{number}z" for number, name in enumerate(chosen)}
    pattern = re.compile(r'include.*|"(?:\\.|[^"])*"|\'.\'|\w+')
    return [pattern.sub(lambda word: new.get(word[0], word[0]), token) for token in tokens]


def result_of(text, starts):
    analysis = analyse(text, offers=False)
    report = check_with_gaps(analysis)
    assert report.failures == ()
    return {
        *((bisect_right(starts, x.span.start), x.rule, x.severity) for x in report.findings),
        *((bisect_right(starts, x.span.start), "kernel", x.analysis) for x in report.kernels),
        *((bisect_right(starts, x.span.start), "gap", x.kind) for x in report.gaps),
    }


def differences(case, changes):
    """For each change that alters the result: its name, what went and what came."""
    text, chooser = case.read_text(encoding="utf-8"), random.Random(case.name)
    tokens, plain = tokens_of(text), Source("case.cu", text).plain
    starts = []
    for token in tokens:
        starts.append(plain.index(token, starts[-1] + len(tokens[len(starts) - 1]) if starts else 0))
    expected = result_of(plain, starts)
    for change in changes:
        changed = renamed(tokens, plain, chooser) if change == "renamed" else tokens
        found = result_of(*laid_out(changed, GAPS.get(change, [" "]), chooser))
        if found != expected:
            yield change, sorted(expected - found), sorted(found - expected)


@pytest.mark.parametrize("change", CHANGES)
def test_the_result_stays(change):
    for case in random.Random(change).sample(CASES, 10):
        assert list(differences(case, [change])) == [], case.name


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or CASES):
        for difference in differences(path, CHANGES):
            print(path.name, *difference, flush=True)
