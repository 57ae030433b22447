import shutil

import pytest


@pytest.fixture(scope="session")
def python(cpu_prefix):
    return cpu_prefix / "bin/python"


@pytest.fixture(scope="session")
def roomy_shm():
    if shutil.disk_usage("/dev/shm").free < 256 << 20:
        pytest.skip("this machine's /dev/shm is too small for the DataLoader check")
