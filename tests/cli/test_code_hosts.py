"""SARIF and annotations, as GitHub reads them."""

import json

from tests.support.cli import warplens, write

WRONG = "__global__ void k() {}\nvoid go() { k<<<1, 2048>>>(); }\n"


def test_paths_start_at_the_repositorys_root_from_any_folder(tmp_path):
    write(tmp_path, {"repo/.git/HEAD": "", "repo/src/a.cu": WRONG})
    for folder in (tmp_path / "repo/src", tmp_path):
        words = ("check", str(tmp_path / "repo/src"), "--select", "launch-config", "--format")
        [run] = json.loads(warplens(folder, *words, "sarif").stdout)["runs"]
        assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "src/a.cu"
        assert run["originalUriBaseIds"]["%SRCROOT%"]["uri"] == (tmp_path / "repo").as_uri() + "/"
        assert 40 < len(run["tool"]["driver"]["rules"][0]["fullDescription"]["text"]) <= 1024
        annotation = warplens(folder, *words, "github").stdout
        assert annotation.startswith("::error file=src/a.cu,line=2,")
        assert ")::src/a.cu:2: " in annotation


def test_code_that_was_not_read_is_shown(tmp_path):
    write(tmp_path, {"a.cu": "__global__ void k(int *p) { *p = = 1 +; }\n"})
    [run] = json.loads(warplens(tmp_path, "check", "--format", "sarif").stdout)["runs"]
    assert [result["ruleId"] for result in run["results"]] == ["not-analysed"]
    assert "(not-analysed)::a.cu:1: " in warplens(tmp_path, "check", "--format", "github").stdout
