import compileall

import pytest


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE each server, worker and command would compile all the source again."""
    if not hasattr(config, "workerinput"):
        for folder in ("rules", "server"):
            compileall.compile_dir(config.rootpath / folder, quiet=2)


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch, tmp_path_factory):
    """Keeps the developer's own settings and cache out of the tests."""
    base = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("WARPLENS_CONFIG", str(base / "no-user-settings.toml"))
    monkeypatch.setenv("WARPLENS_CACHE", str(base / "cache"))


@pytest.fixture
async def start_editor(tmp_path):
    """Starts servers whose project is `tmp_path`. A test fails if one of them logged a crash."""
    from tests.support.lsp import Editor

    editors = []

    async def start(**options):
        editors.append(await Editor.start(tmp_path, **options))
        return editors[-1]

    yield start
    for started in editors:
        await started.stop()
    for started in editors:
        assert "Traceback" not in started.log, started.log


@pytest.fixture
async def editor(start_editor):
    return await start_editor()
