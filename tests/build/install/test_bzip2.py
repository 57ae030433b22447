"""A .tar.bz2 that envbuild unpacks for micromamba gives what micromamba alone would."""

import pytest

from envbuild.build.install import conda_archives
from envbuild.build.install.conda import install_conda
from envbuild.core.errors import EnvbuildError
from envbuild.core.trees import content_sha256
from envbuild.lock.io import read_lock
from envbuild.store.addresses import conda_file
from envbuild.store.cache import open_cache
from envbuild.store.downloads import Downloader
from envbuild.store.micromamba import unpack_micromamba
from tests.support.small_bundle import PLACEHOLDER, flip, make_conda_package
from tests.support.tiny import LOCK

pytestmark = pytest.mark.heavy
FILES = {"lib/data": b"data" * 500_000, "bin/where": PLACEHOLDER.encode(), "lib/link": "data"}


@pytest.fixture
def install(tmp_path):
    tool = read_lock(LOCK).micromamba
    with open_cache() as cache:
        archive = Downloader(cache).fetch(conda_file(tool))
        micromamba = unpack_micromamba(cache, archive, tool.sha256)

    def installing(package, path, folder):
        (scratch := tmp_path / folder).mkdir()
        return install_conda([package], {package.sha256: path}, micromamba, scratch, "/opt/env")

    return installing


def test_the_files_and_the_record_are_the_same(install, tmp_path, monkeypatch):
    package, path = make_conda_package(tmp_path, "old", FILES)
    plainly = install(package, path, "plainly")
    monkeypatch.setattr(conda_archives, "WORTH_REPACKING", 0)
    quickly = install(package, path, "quickly")
    assert (tmp_path / "quickly/files" / package.file).stat().st_size > 2_000_000
    assert content_sha256(quickly) == content_sha256(plainly)


def test_a_damaged_download_is_refused(install, tmp_path, monkeypatch):
    package, path = make_conda_package(tmp_path, "old", FILES)
    monkeypatch.setattr(conda_archives, "WORTH_REPACKING", 0)
    flip(path)
    with pytest.raises(EnvbuildError, match="no longer has its locked hash"):
        install(package, path, "quickly")
