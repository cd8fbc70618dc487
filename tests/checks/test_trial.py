"""Fixes that a rule might propose, good and bad, and what their trial says."""

from dataclasses import replace

import pytest

from tests.support.rules import analyse, mended
from warplens_rules.checks.engine import check
from warplens_rules.checks.finding import Edit, Fix
from warplens_rules.checks.trial import Proposal, mend, passing, tried
from warplens_rules.syntax.span import Span

TEXT = """\
__global__ void fill(float *v) { v[threadIdx.x] = 1; }
int start(float *v) { fill<<<1, 32>>>(v); return cudaGetLastError(); }
int wait() { return cudaThreadSynchronize(); }
int stop() { return cudaThreadExit(); }
"""
RENAME = ("cudaThreadSynchronize", "cudaDeviceSynchronize")


def fix_of(analysis, *changes):
    text = analysis.text(analysis.path)
    spans = (Span(analysis.path, text.index(old), text.index(old) + len(old)) for old, _ in changes)
    return Fix("t", tuple(Edit(span, new) for span, (_, new) in zip(spans, changes, strict=True)), True)


@pytest.mark.parametrize(
    ("changes", "passes"),
    [
        ([RENAME], True),
        ([("__global__", "\n\n__global__"), RENAME], True),
        ([("cudaThreadSynchronize", "cudaDeviceSynchronize(,")], False),
        ([RENAME, ("int wait()", "int wait(")], False),
        ([RENAME, ("= 1;", "= ;")], False),
        ([("int wait", "\nint wait")], False),
        ([("cudaThreadSynchronize", "0 + cudaThreadExit")], False),
        ([RENAME, ("32", "2048")], False),
    ],
)
def test_a_fix_must_parse_cure_and_raise_no_alarm_even_of_a_rule_that_is_off(changes, passes):
    analysis = analyse(TEXT)
    report = check(analysis, ["removed-api"])
    proposal = Proposal(fix_of(analysis, *changes), report.findings[0])
    assert passing(analysis, report, [proposal]) == [proposal] * passes


def test_an_old_alarm_of_a_rule_that_is_off_blocks_no_fix():
    assert "cudaThread" not in mended(TEXT.replace("32", "2048"), "removed-api")


def test_an_offer_is_tried_too():
    analysis = analyse(TEXT)
    good, bad = (Proposal(fix_of(analysis, ("32", size))) for size in ("64", "2048"))
    assert passing(analysis, check(analysis), [bad, good]) == [good]


def test_a_bad_fix_costs_the_others_of_its_batch_nothing():
    analysis = analyse("".join(f"int f{i}() {{ return cudaThreadExit(); }}\n" for i in range(7)))
    report = check(analysis)
    findings = [*report.findings]
    findings[4] = replace(findings[4], fixes=(Fix("bad", (Edit(findings[4].span, "?"),), True),))
    left = tried(analysis, replace(report, findings=tuple(findings))).findings
    assert [len(each.fixes) for each in left] == [1, 1, 1, 1, 0, 1, 1]


def test_an_idle_fix_does_not_pass_on_the_strength_of_anothers():
    analysis = analyse("int f() { return cudaThreadExit() + cudaThreadSynchronize(); }\n")
    report = check(analysis)
    both = Proposal(fix_of(analysis, ("cudaThreadExit", "cudaDeviceReset"), RENAME), report.findings[0])
    idle = Proposal(fix_of(analysis, ("int", "long")), report.findings[1])
    assert passing(analysis, report, [both, idle]) == [both]


def test_mending_ends_where_a_second_run_has_nothing_to_do_and_leaves_the_analysis_alone():
    analysis = analyse("int f() { return " + " + ".join(["cudaThreadExit()"] * 30) + "; }\n")
    before = check(analysis)
    result = mend(analysis, check, lambda proposal: True)
    assert (result.fixes, result.text.count("cudaDeviceReset")) == (30, 30)
    assert mended(result.text) == result.text
    assert check(analysis) == before


def test_a_brief_trial_still_wants_a_notes_fix_to_parse_and_cure():
    analysis = analyse("void f(float *p) { cudaFree(p); }\n")
    report = check(analysis)
    [finding] = report.findings
    bad = (fix_of(analysis, ("(p)", text)) for text in ("(p", "(p + 1)"))
    proposed = replace(report, findings=(replace(finding, fixes=(*bad, *finding.fixes)),))
    assert tried(analysis, proposed, brief=True) == report


@pytest.mark.parametrize(("size", "passes"), [("64", True), ("32", False)])
def test_the_code_for_other_gpus_is_tried_too(size, passes):
    analysis = analyse("""
__global__ void k(float *out) {
    __shared__ float s[128];
    s[threadIdx.x] = 1;
#if __CUDA_ARCH__ >= 900
    s[threadIdx.x + 32] = 2;
#endif
    out[threadIdx.x] = s[threadIdx.x];
}
void f(float *p) { k<<<1, 32>>>(p); }
""")
    assert bool(passing(analysis, check(analysis), [Proposal(fix_of(analysis, ("128", size)))])) == passes


@pytest.mark.parametrize("launch", ["k<<<1, 32>>>(v);", "GO(v)"])
def test_listing_a_launch_check_runs_no_kernel_again(launch, monkeypatch):
    macro = "#define GO(v) k<<<1, 32>>>(v);\n" * launch.startswith("GO")
    analysis = analyse(
        f"{macro}__global__ void k(int *v) {{ v[threadIdx.x] = 1; }}\nvoid f(int *v) {{ {launch} }}"
    )
    report = check(analysis, ["unchecked-launch"])
    monkeypatch.delattr("warplens_rules.analysis.runner.Runner.run")
    [finding] = tried(analysis, report).findings
    assert finding.fixes == report.findings[0].fixes != ()
