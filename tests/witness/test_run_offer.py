"""A witness can be written as a run comment, and the CPU run then fails."""

import json

import pytest

from tests.support.rules import analyse, report
from tests.witness.support import RULES, launched
from tests.witness.test_data import BINS, GATHER
from tests.witness.test_sizes import CLEAR, MAIN, ROUNDED, sized
from warplens.cli.entry import main
from warplens_rules.checks.engine import check
from warplens_rules.checks.fixing.edits import apply_edits
from warplens_rules.checks.trial import Proposal, passing


@pytest.mark.parametrize(
    ("text", "written", "words"),
    [
        (launched(BINS % (256, 256) + "s[bytes[i]]++;"), "bytes = ones(256)", "both update"),
        (launched("for (int j = t; j < index[blockIdx.x]; j += 64) __syncthreads();"), "{3, ", "barrier"),
        (launched("__shared__ float s[32]; if (index[t] < 0) return; s[t] = 1;"), "\n//     ", "`s[32]`"),
        (sized("__shared__ float s[64]; s[n == 5 ? t + 1 : t] = 0;"), "n = 5", "`s[64]`"),
        (CLEAR % ("if (i == 0) y[0] = y[1];", ROUNDED) + MAIN, "<<<1, 256>>>(y = empty(1), n = 1)", "`y[1]`"),
        (GATHER % "1, 2, 3", "to = {1, 2, 3}", "`y[3]`"),
    ],
)
def test_the_run_shows_the_failure(text, written, words, tmp_path, capsys):
    analysis = analyse(text, solves=True)
    (offer,) = (found := check(analysis, RULES)).offers
    assert passing(analysis, found, [Proposal(offer.fix)]), "an editor would not show it"
    (path := tmp_path / "k.cu").write_text(after := apply_edits(text, offer.fix.edits))
    assert written in after
    assert main(["run", str(path), "--on", "cpu", "--format", "json"]) == 1
    assert words in json.dumps(json.loads(capsys.readouterr().out)["problems"])


def test_a_keystroke_offers_none():
    assert report(launched("y[0] = i;"), *RULES, sweep=False).offers == ()
