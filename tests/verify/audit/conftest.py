import shutil

import pytest

from tests.support.miniature_environment import Miniature


@pytest.fixture(scope="session")
def gcc():
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")


@pytest.fixture
def mini(gcc, tmp_path):
    return Miniature(tmp_path)
