import pytest

from tests.support.runs import Bench, need_gpu
from warplens.run.runner import Runner
from warplens.settings.settings import Settings


@pytest.fixture(scope="session")
def runner():
    with Runner(Settings(run_timeout=60)) as shared:
        yield shared


@pytest.fixture
def cpu(runner, tmp_path):
    return Bench(runner, tmp_path, "cpu")


@pytest.fixture
def gpu(runner, tmp_path):
    need_gpu()
    return Bench(runner, tmp_path, "gpu")


@pytest.fixture(params=["cpu", "gpu"])
def bench(request):
    return request.getfixturevalue(request.param)
