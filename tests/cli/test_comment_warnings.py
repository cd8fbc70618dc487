from tests.support.cli import warplens, write
from warplens.cli.comment_warnings import comment_warnings
from warplens.project.checker import Checker
from warplens.project.projects import Projects

COMMENTS = """\
// warplens: run <<<1, 32>>>(y = empty(32))
// warplens: run <<<1, 32>>>(y = empty(m))
// warplens: expect y[0] ==
__global__ void fill(int *y) { y[threadIdx.x] = 1; }
// warplens: run gone<<<1, 1>>>()
"""


def test_each_malformed_comment_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"a.cu": COMMENTS})
    path = str(tmp_path / "a.cu")
    assert list(comment_warnings(Checker(Projects().of(path)).analyse(path))) == [
        "a.cu:2: run-comment: `m` is not an argument, a macro or a constant",
        "a.cu:3: run-comment: `y[0] ==` is not an expression",
        "a.cu:5: run-comment: this file defines no kernel named `gone`",
    ]


def test_a_warning_that_quotes_a_file_does_not_drive_the_terminal(tmp_path):
    write(tmp_path, {"a.cu": COMMENTS, "warplens.toml": '"x\\u001b[2J" = 1\n'})
    assert "setting `x [2J`" in warplens(tmp_path, "check").stderr


def test_check_names_them_and_fails_nothing(tmp_path):
    write(tmp_path, {"a.cu": COMMENTS})
    done = warplens(tmp_path, "check", "--format", "json")
    assert (done.returncode, done.stderr.count("run-comment")) == (0, 3)
    assert "warplens: a.cu:2: run-comment: `m` is not" in done.stderr
