from pathlib import Path

import pytest

from tests.support.editors import REPOSITORY, run_editor

PACKAGE = REPOSITORY / "editors" / "emacs"


@pytest.fixture
def emacs(installed):
    return [installed("emacs-30.2/bin/emacs"), "-Q", "--batch"]


def test_a_working_day(emacs, project, environment):
    install = ["--eval", f'(progn (package-initialize) (package-install-file "{PACKAGE}"))']
    script = Path(__file__).with_name("emacs-session.el")
    assert "all steps passed" in run_editor([*emacs, *install, "-l", script], project, environment)


@pytest.mark.parametrize("file", sorted(PACKAGE.glob("*.el")), ids=lambda file: file.name)
def test_compiles_and_passes_checkdoc_without_a_word(emacs, file, tmp_path, environment):
    check = f"""(progn (setq byte-compile-dest-file-function (lambda (_) "{tmp_path}/out.elc"))
                       (byte-compile-file "{file}")
                       (checkdoc-file "{file}"))"""
    assert run_editor([*emacs, "-L", PACKAGE, "--eval", check], tmp_path, environment) == ""


def test_debugging_with_dape(emacs, debug_client, project, environment):
    script = Path(__file__).with_name("emacs-debugging.el")
    command = [*emacs, "-L", PACKAGE, "-L", debug_client("dape"), "-l", script]
    assert "all steps passed" in run_editor(command, project, environment)
