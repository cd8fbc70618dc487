import re
import tomllib
from pathlib import Path

import pytest

from tests.support.cli import write
from warplens.project.projects import Projects
from warplens.settings.settings import KEYS, Layer


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPLENS_CONFIG", str(tmp_path / "user.toml"))

    def load(project="", user="", editor=None, name="warplens.toml"):
        write(tmp_path, {f"repo/{name}": project, "user.toml": user})
        overrides = [Layer("the editor", editor or {}, trusted=True)]
        return Projects(overrides).of(str(tmp_path / "repo" / "src" / "a.cu"))

    return load


def test_the_editor_beats_the_project_which_beats_the_user(load):
    project = load(
        'arch = "sm_86"\nblock = 64', 'arch = "sm_75"\nblock = 32\ngrid = [2, 3]', {"arch": "sm_90"}
    )
    settings = project.settings
    assert (settings.arch, settings.block, settings.grid) == ("sm_90", (64, 1, 1), (2, 3, 1))
    assert project.origins["arch"] == "the editor"


def test_lists_add_up_and_the_later_define_wins(load, tmp_path):
    editor = {"includeDirs": ["third"], "defines": ["N=2"]}
    settings = load('include-dirs = ["inc"]\ndefines = ["N=1", "M"]', editor=editor).settings
    assert settings.include_dirs == (str(tmp_path / "repo" / "third"), str(tmp_path / "repo" / "inc"))
    assert settings.defines == ("N=2", "M")


def test_what_an_editor_leaves_unset_does_not_override(load):
    project = load('arch = "sm_86"\nselect = ["removed-api"]', editor={"arch": None, "select": [], "std": ""})
    assert (project.settings.arch, project.settings.select, project.problems) == (
        "sm_86",
        ("removed-api",),
        (),
    )


def test_pyproject_holds_settings_too(load):
    assert load('[tool.warplens]\narch = "sm_89"', name="pyproject.toml").settings.arch == "sm_89"


@pytest.mark.parametrize(
    "line",
    ['command-prefix = "ssh box"', 'toolkit = "tools"', 'run-on-save = "always"', 'remote-python = "./py"'],
)
def test_only_the_user_names_programs(load, line):
    key = line.split()[0]
    default = KEYS[key].default
    for project in (load(line), load(f"[tool.warplens]\n{line}", name="pyproject.toml")):
        assert getattr(project.settings, KEYS[key].name) == default
        assert f"`{key}`: ignored" in project.problems[0]
    assert getattr(load(user=line).settings, KEYS[key].name) != default


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('arhc = "sm_80"', "did you mean `arch`"),
        ('arch = "ampere"', "unknown architecture"),
        ('ignore = ["removed-apis"]', "did you mean removed-api"),
        ('defines = "A"', "a list of strings"),
        ('defines = ["A=1\\n#include <x>"]', "on one line"),
        ("block = [0]", "above 0"),
        ("block = true", "above 0"),
        ("code-lenses = 1", "true or false"),
        ("per-file-ignores = [1]", "a table"),
    ],
)
def test_a_wrong_setting_is_named_and_the_rest_stand(load, line, words):
    project = load(f'{line}\nstd = "c++20"')
    [problem] = project.problems
    assert f"warplens.toml: setting `{line.split()[0]}`" in problem
    assert words in problem
    assert project.settings.std == "c++20"


@pytest.mark.parametrize("place", ["project", "editor"])
def test_a_wrong_entry_is_named_and_the_others_stand(load, place):
    text = """
        ignore = ["unchecked-lanch", "data-race"]
        select = ["out-of-bonds"]
        defines = ["A=1", "2B", 3]
        per-file-ignores = { "a/**" = ["removed-apis", "out-of-bounds"], "b/**" = "all" }
    """
    project = load(text) if place == "project" else load(editor=tomllib.loads(text))
    settings = project.settings
    assert (settings.ignore, settings.select, settings.defines) == (("data-race",), None, ("A=1",))
    assert settings.per_file_ignores == (("a/**", ("out-of-bounds",)),)
    slips = ("unchecked-lanch", "out-of-bonds", "2B", "strings", "removed-apis", "strings")
    assert all(slip in problem for slip, problem in zip(slips, project.problems, strict=True))


def test_a_command_with_a_wrong_word_is_left_out_whole(load):
    assert load(user='command-prefix = ["ssh", 7, "box"]').settings.command_prefix == ()


def test_a_syntax_error_names_its_line(load):
    project = load('std = "c++20"\narch = sm_80')
    assert project.unreadable
    assert "line 2" in project.problems[0]


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load(b'\xef\xbb\xbf# caf\xe9\r\narch = "sm_86"\r\n').settings.arch == "sm_86"


def test_rules_are_chosen_by_category_and_by_path(load, tmp_path):
    project = load('select = ["bug"]\nper-file-ignores = { "old/" = ["removed-api"] }')
    assert "removed-api" in project.rules_for(str(tmp_path / "repo" / "a.cu"))
    assert "unchecked-launch" not in project.rules_for(str(tmp_path / "repo" / "a.cu"))
    assert "removed-api" not in project.rules_for(str(tmp_path / "repo" / "src" / "old" / "a.cu"))


def test_the_root_is_the_nearest_marked_folder(tmp_path):
    write(tmp_path, {"a/.git": "gitdir: x", "a/b/warplens.toml": "", "a/c/pyproject.toml": "[project]"})
    projects = Projects(folders=[str(tmp_path / "open")])
    roots = {"a/b/x/k.cu": "a/b", "a/c/k.cu": "a", "open/x/k.cu": "open", "lone/x/k.cu": "lone/x"}
    for file, root in roots.items():
        assert projects.of(str(tmp_path / file)).root == str(tmp_path / root)


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "settings.md").read_text()
    assert set(re.findall(r"(?m)^\| `([a-z-]+)` \|", manual)) == set(KEYS)
