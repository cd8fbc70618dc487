"""Asks what the search adds to a file's findings."""

from tests.support.rules import analyse, offered
from warplens_rules.checks.fixing.edits import apply_edits

RULES = (
    *("data-race", "divergent-barrier", "out-of-bounds", "warp-mask", "uninitialized-read", "shared-size"),
    *("grid-coverage", "launch-config", "launch-assumption"),
)


def findings(text):
    return offered(text, *RULES, solves=True)


def alarms(text):
    return [f"{x.severity} {x.rule}: {x.message}" for x in findings(text) if x.severity != "information"]


def assert_alarm(text, *words):
    found = alarms(text)
    assert len(found) == 1, found
    assert all(each in found[0] for each in words), found[0]


def assert_assumes(text, words, written):
    """There is no alarm and one note, whose first fix writes that text and ends it."""
    found = findings(text)
    assert [each.severity for each in found] == ["information"], [each.message for each in found]
    assert words in found[0].message
    after = apply_edits(text, found[0].fixes[0].edits)
    assert written in after
    assert findings(after) == ()
    assert not analyse(after).kernels[0].body.damaged


def launched(body, shape="4, 64", parameters="", arguments=""):
    """A kernel with `t`, `i` and a few buffers, whose caller is out of sight."""
    both = "const int *index, const unsigned char *bytes, const float *x, float *y"
    return f"""#include <cassert>
__global__ void k({both}{parameters}) {{
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    {body}
}}
void run({both}{parameters}) {{
    k<<<{shape}>>>(index, bytes, x, y{arguments});
}}
"""
