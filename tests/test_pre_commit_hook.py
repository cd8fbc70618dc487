"""The hook of `.pre-commit-hooks.yaml`, run by pre-commit itself. Needs no network."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import write
from tests.support.sources import REMOVED

clientlib = pytest.importorskip("pre_commit.clientlib")

CHECKOUT = Path(__file__).parents[1]
CLEAN = "__global__ void clear(float *x, int n) { if (threadIdx.x < n) x[threadIdx.x] = 0; }\n"


@pytest.fixture
def pre_commit(tmp_path):
    """Stages files and runs the hook on them, with any keys that a user's configuration overrides."""
    project = tmp_path / "project"
    [hook] = clientlib.load_manifest(CHECKOUT / ".pre-commit-hooks.yaml")
    assert hook["language"] == "python"
    # Inside a hook, git's variables would lead to the developer's own repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["PRE_COMMIT_HOME"] = str(tmp_path / "home")
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"

    def run(files, **overrides):
        # `python` would download the dependencies; `system` takes the Warplens of this environment.
        config = {"repos": [{"repo": "local", "hooks": [hook | {"language": "system"} | overrides]}]}
        write(project, files | {".pre-commit-config.yaml": json.dumps(config)})
        for words in (("init", "--quiet"), ("add", ".")):
            subprocess.run(["git", *words], cwd=project, env=environment, check=True)
        command = [sys.executable, "-m", "pre_commit", "run", "--color=never"]
        done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def test_it_passes_clean_cuda_and_takes_no_other_files(pre_commit):
    status, output = pre_commit({"clean.cu": CLEAN, "saxpy.cu.txt": REMOVED})
    assert status == 0 and "Passed" in output, output


def test_it_reports_each_buggy_file_in_one_run(pre_commit):
    buggy = ["-dash.cu", "header.cuh", "my kernels/a b.cu", "plain.cu"]
    status, output = pre_commit(dict.fromkeys(buggy, REMOVED) | {"clean.cu": CLEAN})
    reported = [line.split(":")[0] for line in output.splitlines() if line.endswith("[removed-api]")]
    assert (status, reported) == (1, buggy), output
    assert "in 5 files" in output


def test_a_fix_stops_the_commit_until_it_is_staged(pre_commit, tmp_path):
    status, output = pre_commit({"a b.cu": REMOVED}, args=["--fix"])
    assert status == 1 and "files were modified" in output, output
    assert "cudaDeviceSynchronize" in (tmp_path / "project" / "a b.cu").read_text()
    assert pre_commit({}, args=["--fix"])[0] == 0
