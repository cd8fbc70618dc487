import re

import pytest

from scripts.generate_rules_page import PAGE, page
from tests.support.rules import assert_compiles, expect, fixed, needs_nvcc, report
from warplens_rules.checks.engine import all_rules, manual

STATIC_RULES = [name for name, rule in all_rules().items() if not rule.from_compiler]


def example(rule, heading):
    block = re.search(rf"^## {heading}\n.*?^```cuda\n(.*?)^```", manual(rule), re.S | re.M)
    assert block, f"the manual of {rule} needs a cuda block under '## {heading}'"
    return block[1]


def test_the_rules_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run scripts/generate_rules_page.py"


@pytest.mark.parametrize("rule", all_rules())
def test_a_manual_starts_with_a_summary_and_its_causes_exist(rule):
    summary, blank, *_ = manual(rule).splitlines()
    assert summary.endswith(".")
    assert not blank
    assert set(all_rules()[rule].consequence_of) <= set(all_rules())


@pytest.mark.parametrize("rule", STATIC_RULES)
def test_the_example_is_found_and_its_fix_is_described(rule):
    text = example(rule, "Example")
    findings = report(text, rule).findings or report(text, rule, solves=True).findings
    assert findings
    if any(finding.fixes for finding in findings):
        assert re.search(r"^## Fix\n.*safe", manual(rule), re.S | re.M | re.I)
        assert len(report(fixed(example(rule, "Example"), rule), rule).findings) < len(findings)


@pytest.mark.parametrize("rule", STATIC_RULES)
def test_the_advice_is_quiet_and_has_no_other_bug(rule):
    advice = example(rule, "Instead")
    expect(advice, rule)
    findings = report(advice).findings
    assert [
        each for each in findings if each.category == "bug" and each.severity in ("error", "warning")
    ] == []


@needs_nvcc
@pytest.mark.parametrize("rule", all_rules())
def test_the_advice_and_the_fixed_example_compile(rule):
    texts = [example(rule, "Instead")]
    findings = report(example(rule, "Example"), rule).findings
    if findings and all(finding.fixes for finding in findings):
        texts.append(fixed(example(rule, "Example"), rule))
    # A fix often gives the very text of the advice.
    for text in dict.fromkeys(texts):
        assert_compiles(text)
