import pytest

from tests.support.cuobjdump import install_cuobjdump


@pytest.fixture(scope="session")
def cuobjdump(tmp_path_factory):
    return install_cuobjdump(tmp_path_factory.mktemp("cuobjdump") / "env")
