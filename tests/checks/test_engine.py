import pytest

import warplens_rules
from tests.support.rules import analyse, report
from warplens_rules.analysis.analysis import Cancelled
from warplens_rules.checks import catalogue, engine
from warplens_rules.checks.fixing.edits import apply_edits
from warplens_rules.checks.ignores import Ignores
from warplens_rules.checks.rule import Problem, Rule
from warplens_rules.syntax.span import Span

RULE = "removed-api"
OLD = "cudaThreadSynchronize();"


def function(*lines):
    return "void f() {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


@pytest.fixture
def run(monkeypatch):
    """Runs made-up rules on a short text."""

    def run(*rules, text="int a;\nint b;\n", **selection):
        for module in (engine, catalogue):
            monkeypatch.setattr(module, "all_rules", lambda: {rule.name: rule for rule in rules})
        return engine.check(analyse(text), **selection)

    return run


def reporting(name, *problems, **more):
    def check(analysis):
        for severity, start in problems:
            yield Problem(severity, Span(analysis.path, start, start + 1), "message", subjects=("buffer",))

    return Rule(name, "bug", check, **more)


def raising(error):
    def check(analysis):
        raise error

    return Rule("broken", "bug", check)


def test_findings_are_ordered_and_the_most_severe_at_a_place_stays(run):
    result = run(reporting("a", ("hint", 4), ("error", 4), ("warning", 0)))
    assert [(each.span.start, each.severity) for each in result.findings] == [(0, "warning"), (4, "error")]


def test_a_crash_spares_the_other_rules_but_cancelling_passes(run):
    result = run(raising(KeyError("x")), reporting("a", ("error", 0)))
    assert len(result.findings) == 1
    assert result.failures[0].startswith("broken: KeyError")
    with pytest.raises(Cancelled):
        run(raising(Cancelled()))


def test_a_consequence_is_dropped_even_if_its_cause_is_unselected_or_ignored(run):
    cause, effect = (
        reporting("cause", ("error", 0)),
        reporting("effect", ("error", 8), consequence_of=("cause",)),
    )
    assert [each.rule for each in run(cause, effect).findings] == ["cause"]
    assert run(cause, effect, select=["effect"]).findings == ()
    assert run(cause, effect, text="int a;  // warplens: ignore[cause]\n").findings == ()
    assert len(run(reporting("cause", ("hint", 0)), effect).findings) == 2


def test_an_unknown_rule_is_refused_with_the_nearest_name():
    with pytest.raises(ValueError, match="did you mean 'removed-api'"):
        report("", "removed_api")


def test_damaged_functions_and_other_files_give_no_findings():
    text = f'#include "a.h"\nvoid g() {{ {OLD} int x = ; }}\n{function(OLD)}'
    [finding] = report(text, RULE, files={"a.h": f"void h() {{ {OLD} }}"}).findings
    assert finding.span.start == text.rindex(OLD)


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        ((f"{OLD}  // warplens: ignore[data-race, removed-api] a reason",), 0),
        (("// warplens: ignore", "// a reason", OLD, OLD), 1),
        (("// warplens: ignore[removed-api]", "#define WAIT \\", OLD, "WAIT"), 0),
        (("int x;  // warplens: ignore", OLD), 1),
        (("// warplens: ignore[removed-api]", "", OLD), 1),
        ((f"{OLD}  // warplens: ignore[unchecked-call]",), 1),
        ((f"{OLD}  // warplens: ignore[rem",), 1),
        ((f'puts("// warplens: ignore"); {OLD}',), 1),
    ],
)
def test_ignore_comments(lines, count):
    assert len(report(function(*lines), RULE).findings) == count


def test_an_ignore_is_unused_only_if_its_rule_ran_or_does_not_exist():
    text = function(
        "// warplens: ignore[removed-api, double-promotion, typo]", "int x;", "// warplens: ignore", "x++;"
    )
    assert [name for _, name in report(text, RULE).unused_ignores] == [RULE, "typo"]
    assert [name for _, name in report(text).unused_ignores] == [RULE, "double-promotion", "typo", "*"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((OLD,), ("// warplens: ignore[removed-api]", OLD)),
        ((f"{OLD} // warplens: ignore[a]",), (f"{OLD} // warplens: ignore[a, removed-api]",)),
    ],
)
def test_ignore_here_writes_or_extends_a_comment(before, after):
    text = function(*before).replace("\n", "\r\n")
    fix = Ignores(analyse(text)).fix(report(text, RULE).findings[0])
    assert apply_edits(text, fix.edits) == function(*after).replace("\n", "\r\n")


def test_the_public_function_gives_plain_findings():
    [finding] = warplens_rules.check_source(function(OLD), select=[RULE])
    assert finding[:7] == (2, 5, 2, 26, RULE, "bug", "error")
    with pytest.raises(ValueError, match="unknown architecture"):
        warplens_rules.check_source("", arch="sm_1")
    with pytest.raises(ValueError, match="binary"):
        warplens_rules.check_source("\x7fELF\0\1\2")
