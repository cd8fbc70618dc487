"""Real editors, as `make test-editors` installs them, on a copy of the example project."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.editors import REPOSITORY

STRIPES = """\
__global__ void stripes(int *out)
{
    int i = blockIdx.x * 256 + threadIdx.x;
    out[i] = i % 8;
}

void paint(int *out) { stripes<<<4, 256>>>(out); }
"""


HALVES = """\
// warplens: run <<<2, 32>>>(x = iota(64), y = empty(64))
__global__ void halves(const int *x, int *y)
{
    __shared__ int tile[32];
    int i = blockIdx.x * 32 + threadIdx.x;
    tile[threadIdx.x] = x[i];
    __syncthreads();
    int mirrored = tile[31 - threadIdx.x];
    y[i + 1] = mirrored;
}
"""


@pytest.fixture(scope="session")
def home():
    return Path(os.environ.get("WARPLENS_TEST_EDITORS", Path.home() / ".cache" / "warplens-editor-tests"))


@pytest.fixture
def debug_client(home, project):
    """Gives the checkout of an editor's debugger plugin, and writes a kernel to debug."""
    (project / "halves.cu").write_text(HALVES)

    def find(name):
        if not (home / name).exists():
            pytest.skip(f"no package registry of ours has {name}: clone it into {home}")
        return home / name

    return find


@pytest.fixture(scope="session")
def installed(home):
    """Gives the path of a part of the installation, which CI must not lack."""

    def find(part):
        if not (home / part).exists():
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"{part} is missing: run `make test-editors`")
        return home / part

    return find


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    shutil.copy(REPOSITORY / "examples" / "saxpy.cu", folder)
    (folder / "warplens.toml").write_text('run-on = "cpu"\narch = "sm_80"\n')
    (folder / "size.h").write_text("#define TILE 64\n")
    (folder / "stage.h").write_text(
        '#include "size.h"\n__global__ void stage() { __shared__ int t[TILE]; t[threadIdx.x] = 1; }\n'
    )
    (folder / "launch.cu").write_text('#include "stage.h"\nvoid launch() { stage<<<1, 64>>>(); }\n')
    (folder / "stripes.cu").write_text(STRIPES)
    return folder


@pytest.fixture
def environment(tmp_path):
    """A new user, who has the server on PATH."""
    (tmp_path / "home").mkdir()
    kept = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return kept | {"HOME": str(tmp_path / "home"), "PATH": path}
