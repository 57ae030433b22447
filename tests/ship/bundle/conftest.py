import os
import shutil
from pathlib import Path

import pytest

from envbuild.ship.bundle.pack import write_bundle
from envbuild.store.cache import open_cache
from tests.support.small_bundle import run, small_environment, untar


def pytest_itemcollected(item):
    """The cache is for real downloads, and every bundle that installs rests on it."""
    if "cache" in item.fixturenames:
        item.add_marker(pytest.mark.heavy)


@pytest.fixture(scope="session")
def cache():
    with open_cache() as opened:
        yield opened


@pytest.fixture(scope="session")
def small(cache, tmp_path_factory):
    return small_environment(cache, tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="session")
def small_tar(small, cache, tmp_path_factory):
    (output,) = write_bundle(small, cache, tmp_path_factory.mktemp("out"))
    return Path(output.path)


@pytest.fixture(scope="session")
def small_folder(small_tar, tmp_path_factory):
    """In a place that a file:// address could not name as it is."""
    return untar(small_tar, tmp_path_factory.mktemp("unpacked") / "U 盘 #1")


@pytest.fixture
def folder_copy(small_folder, tmp_path):
    return Path(shutil.copytree(small_folder, tmp_path / "copy", copy_function=os.link))


@pytest.fixture(scope="session")
def small_prefix(small_folder, tmp_path_factory):
    """Installed with none of the user's variables. Do not change it."""
    prefix = tmp_path_factory.mktemp("prefix") / "环境"
    run("env", "-i", "PATH=/usr/bin:/bin", "sh", small_folder / "install.sh", prefix)
    return prefix
