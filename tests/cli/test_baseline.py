import json

import pytest

from tests.support.cli import findings, warplens, write
from tests.support.sources import NARROWING, REMOVED

FLAG = ("--baseline", "known.json")


@pytest.fixture
def project(tmp_path):
    write(tmp_path, {"src/a.cu": REMOVED + NARROWING, "src/b.cu": REMOVED})
    done = warplens(tmp_path, "check", *FLAG, "--update-baseline")
    assert (done.returncode, "Wrote 3 findings" in done.stderr) == (0, True)
    return tmp_path


def accepted(project):
    return [
        (entry["path"], entry["rule"]) for entry in json.loads((project / FLAG[1]).read_text())["accepted"]
    ]


def test_it_survives_moves_reformatting_renames_and_another_folder(project):
    moved = "\n\n" + NARROWING.replace("    ", "\t").replace("in[k];", "in[k];  // sums") + REMOVED
    write(project, {"src/a.cu": moved.replace("\n", "\r\n"), "src/b.cu": REMOVED.replace("wait", "finish")})
    assert warplens(project / "src", "check", "--baseline", "../known.json").returncode == 0


def test_a_new_copy_of_an_accepted_line_is_the_one_reported(project):
    write(project, {"src/b.cu": REMOVED.replace("wait", "new_wait") + REMOVED})
    assert [(finding["path"], finding["line"]) for finding in findings(project, *FLAG)] == [("src/b.cu", 3)]


def test_entries_that_are_no_longer_needed_are_counted_and_dropped(project):
    write(project, {"src/a.cu": NARROWING})
    assert "No longer needed in the baseline: 1 finding" in warplens(project, "check", *FLAG).stderr
    warplens(project, "check", "src/a.cu", *FLAG, "--update-baseline", "--select", "removed-api")
    assert accepted(project) == [("src/a.cu", "narrowing-accumulator"), ("src/b.cu", "removed-api")]


def test_another_file_is_not_taken_for_a_baseline_or_overwritten(project):
    done = warplens(project, "check", "--update-baseline", "--baseline", "src/b.cu")
    assert (done.returncode, "not a Warplens baseline" in done.stderr) == (2, True)
    assert (project / "src" / "b.cu").read_text() == REMOVED


def test_a_missing_baseline_is_an_error_and_is_not_written(project):
    done = warplens(project, "check", "--fix", "--baseline", "new.json")
    assert (done.returncode, "--update-baseline writes it" in done.stderr) == (2, True)
    assert not (project / "new.json").exists() and (project / "src" / "b.cu").read_text() == REMOVED


def test_a_kernel_that_does_not_parse_can_be_accepted_and_is_still_named(project):
    write(project, {"src/c.cu": "__global__ void k() { int i = 1 }"})
    assert warplens(project, "check", *FLAG).returncode == 1
    warplens(project, "check", *FLAG, "--update-baseline")
    done = warplens(project, "check", *FLAG)
    assert (done.returncode, "src/c.cu:1: The kernel `k` was not analysed" in done.stdout) == (0, True)
