import os

import pytest

from warplens.project.toolkit_api import toolkit_api
from warplens_rules.model.api import HEADERS, shipped_api

RUNTIME = "#define CUDART_VERSION 14000\ntypedef int cudaError_t;\ncudaError_t cudaFuture(int flags);\n"


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPLENS_CACHE", str(tmp_path / "cache"))
    home = tmp_path / "cuda"
    for name in ("bin/nvcc.exe" if os.name == "nt" else "bin/nvcc", *(f"include/{each}" for each in HEADERS)):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(RUNTIME if name.endswith("cuda_runtime_api.h") else "")
    return home


def load(home):
    toolkit_api.cache_clear()
    return toolkit_api(str(home))


def test_the_table_comes_from_the_toolkit_and_is_kept_until_a_header_changes(toolkit):
    assert list(load(toolkit).functions) == ["cudaFuture"]
    [kept] = (toolkit.parent / "cache" / "api").iterdir()
    kept.write_text(kept.read_text().replace("cudaFuture", "cudaKept"))
    assert list(load(toolkit).functions) == ["cudaKept"]
    kept.write_text("{")
    assert list(load(toolkit).functions) == ["cudaFuture"]
    (toolkit / "include" / "cuda.h").write_text("int cuMore(void);")
    assert list(load(toolkit).functions) == ["cuMore", "cudaFuture"]


def test_the_shipped_table_stands_in_for_a_missing_or_unreadable_toolkit(toolkit):
    assert load(toolkit / "nowhere") is shipped_api()
    (toolkit / "include" / "cuda.h").write_text("class NotC {};")
    assert load(toolkit) is shipped_api()
