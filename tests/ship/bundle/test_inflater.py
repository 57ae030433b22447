"""A lock may name a faster inflater than zlib. The lock of `small` is too old to have one."""

from dataclasses import replace

import pytest

from envbuild.lock.io import read_lock
from envbuild.lock.model import IndexFile
from envbuild.ship.bundle.pack import write_bundle
from envbuild.solve.resolve.python import PythonLocker
from envbuild.store.addresses import index_file
from envbuild.store.downloads import Downloader
from tests.support.common import ROOT
from tests.support.recipes import load_plan
from tests.support.small_bundle import describe, make_wheel, run, small_lock, untar

FOR_PYTHON_39 = read_lock(ROOT / "lockfiles/cpu-pt200.lock.json")
LARGE = "lib/python3.9/site-packages/shared/large"


def install_with(inflater, path, small, cache, folder, expect=0):
    lock = small.lock.model_copy(update={"inflater": inflater})
    environment = replace(small, lock=lock, paths={**small.paths, inflater.sha256: path})
    bundle = untar(write_bundle(environment, cache, folder)[0].path, folder)
    return run("sh", bundle / "install.sh", "--no-compile", folder / "env", expect=expect)


def test_isal_gives_what_zlib_gives(small, cache, small_prefix, tmp_path):
    isal = FOR_PYTHON_39.inflater
    path = Downloader(cache).fetch(index_file(isal, FOR_PYTHON_39.python))
    install_with(isal, path, small, cache, tmp_path)
    assert (tmp_path / "env" / LARGE).read_bytes() == (small_prefix / LARGE).read_bytes()
    assert not list((tmp_path / "env").rglob("isal"))


def test_a_wrong_result_of_the_inflater_stops_the_install(small, cache, tmp_path):
    wrong = "from zlib import decompressobj, error\ndef crc32(block, start): return 0"
    path = make_wheel(tmp_path, "isal", {"isal/__init__.py": "", "isal/isal_zlib.py": wrong})
    inflater = IndexFile(**describe(path, "isal").model_dump(), index="pypi")
    assert "shared/large is damaged" in install_with(inflater, path, small, cache, tmp_path, 1)
    assert not (tmp_path / "env").exists()


@pytest.mark.parametrize(
    ("recipe", "previous", "tag"),
    [
        ("cpu-pt200", None, "cp39"),
        ("cpu-pt231", FOR_PYTHON_39, "cp311"),
        ("cpu-pt200", small_lock(), None),
    ],
    ids=["first lock", "another Python", "older lock"],
)
def test_the_locked_one_fits_the_python(cache, recipe, previous, tag):
    found = PythonLocker(load_plan(recipe), Downloader(cache), previous, {}).inflater()
    assert (found and found.file.split("-")[2]) == tag


def test_an_index_without_it_does_not_stop_locking(empty_cache, mirror, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/simple")
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    locker = PythonLocker(load_plan("cpu-pt200"), Downloader(empty_cache), None, {})
    assert locker.inflater() is None and mirror.requests
