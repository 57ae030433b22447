import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from envbuild.core.errors import InputError
from envbuild.store import upkeep
from envbuild.store.cache import open_cache
from tests.support.common import envbuild, envbuild_json

SHA256 = hashlib.sha256(b"content").hexdigest()


def fill(folder):
    (folder / "file").write_text("content")
    (folder / "tree/deep").mkdir(parents=True)
    (folder / "tree/deep/leaf").write_text("leaf")


def download(folder):
    (folder / "file").write_text("content")


def never(_):
    raise AssertionError("the entry was made again")


def test_an_entry_is_made_once_among_many_runs(empty_cache):
    made = []

    def run(_):
        with open_cache(empty_cache.root) as cache:
            return cache.entry("things", "key", lambda folder: made.append(fill(folder)))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(run, range(8)))) == len(made) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "file").write_text("cut"),
        lambda entry: (entry / "file").unlink(),
        lambda entry: (entry / "tree/deep/leaf").unlink(),
        lambda entry: (entry / "tree/deep/leaf").write_text(""),
        lambda entry: (entry / ".entry.json").write_text("{"),
    ],
)
def test_a_damaged_entry_is_made_again(empty_cache, damage):
    damage(empty_cache.entry("things", "key", fill))
    entry = empty_cache.entry("things", "key", fill)
    assert (entry / "file").read_text() == "content"
    assert (entry / "tree/deep/leaf").read_text() == "leaf"


def test_a_download_survives_being_copied_with_new_times(empty_cache):
    os.utime(empty_cache.entry("files", SHA256, download) / "file", (1, 1))
    assert (empty_cache.entry("files", SHA256, never) / "file").exists()


@pytest.mark.heavy
def test_verify_finds_a_flipped_byte_that_kept_its_size_and_time(empty_cache):
    variables = {"ENVBUILD_CACHE": empty_cache.root}
    file = empty_cache.entry("files", SHA256, download) / "file"
    assert "no damage" in envbuild("cache", "verify", env=variables).stdout
    before = file.stat()
    file.write_text("cOntent")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert envbuild_json("cache", "verify", env=variables, expect=1)["damaged"] == [
        str(file.parent)
    ]
    assert not file.exists()


def test_a_killed_run_leaves_no_entry_and_is_cleared_by_the_next(tmp_path):
    script = """
import os, pathlib, sys
from envbuild.store.cache import open_cache
with open_cache(pathlib.Path(sys.argv[1])) as cache:
    cache.entry("things", "key", lambda f: ((f / "half").touch(), os.kill(os.getpid(), 9)))
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
    assert list(tmp_path.rglob("half")) and not (tmp_path / "things/key").exists()
    with open_cache(tmp_path) as cache:
        assert (cache.entry("things", "key", fill) / "file").exists()
    assert not list(tmp_path.rglob("half"))


@pytest.mark.heavy
def test_prune_removes_nothing_in_use(empty_cache):
    variables = {"ENVBUILD_CACHE": empty_cache.root}
    with open_cache(empty_cache.root) as finished:
        idle = finished.entry("things", "idle", fill)
        used = finished.entry("things", "used", fill)
    empty_cache.entry("things", "used", never)
    (partial := empty_cache.folder("partial") / "growing").touch()
    assert envbuild_json("cache", "prune", env=variables)["size"] == 0
    assert envbuild_json("cache", "prune", "--all", env=variables)["size"] > 0
    assert (idle.exists(), used.exists(), partial.exists()) == (False, True, True)


def test_prune_goes_by_the_last_use(tmp_path):
    with open_cache(tmp_path) as cache:
        for key in ("old", "old but used"):
            os.utime(cache.entry("things", key, fill), (1, 1))
        cache.entry("things", "old but used", never)
    with open_cache(tmp_path) as cache:
        upkeep.prune(cache, 30)
    assert [path.name for path in tmp_path.glob("things/*")] == ["old but used"]


def test_a_folder_of_other_things_is_not_adopted(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(InputError, match="not envbuild's"), open_cache(tmp_path):
        pass
