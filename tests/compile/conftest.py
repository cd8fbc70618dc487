import pytest

from warplens.compile.service import Compilers
from warplens.settings.settings import Settings


@pytest.fixture(scope="package")
def compilers():
    with Compilers(Settings()) as shared:
        yield shared
