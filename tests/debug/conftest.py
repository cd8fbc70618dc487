import pytest

from tests.support.dap import Debuggee


@pytest.fixture(scope="session")
def _adapter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debug")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPLENS_CONFIG", str(folder / "no-user-settings.toml"))
        patch.setenv("WARPLENS_CACHE", str(folder / "cache"))
        adapter = Debuggee(folder)
    yield adapter
    adapter.close()


@pytest.fixture
def debug(_adapter, tmp_path):
    """Each test has a folder of its own, so the breakpoints of earlier ones lie in other files."""
    _adapter.folder = tmp_path
    yield _adapter
    _adapter.request("terminate")
    _adapter.event("terminated")
