import os
import shutil
from pathlib import Path

import pytest

from envbuild.core.errors import EnvbuildError, InputError
from envbuild.core.files import sha256_of
from envbuild.ship.bundle.pack import write_bundle
from envbuild.ship.bundle.verify import verify_bundle
from tests.support.common import envbuild
from tests.support.small_bundle import fake_programs, flip, on_small_disk, run, snapshot

MOST = 20_000_001


@pytest.fixture
def disk(small, cache, tmp_path):
    outputs = write_bundle(small, cache, tmp_path / "my disk", split=MOST)
    assert all(sha256_of(Path(output.path)) == output.sha256 for output in outputs)
    return tmp_path / "my disk"


def test_volumes_are_the_tar_cut_up(disk, small_tar):
    volumes = sorted(disk.glob("small.tar.*"))
    assert [path.stat().st_size for path in volumes[:-1]] == [MOST, MOST]
    assert b"".join(path.read_bytes() for path in volumes) == small_tar.read_bytes()
    names = ["small.tar", "small.tar.002", "small.join.sh"]
    assert all(verify_bundle(disk / name) == verify_bundle(small_tar) for name in names)


def test_the_script_joins_volumes_from_several_disks(disk, small_folder, tmp_path):
    (tmp_path / "other").mkdir()
    shutil.move(disk / "small.tar.002", tmp_path / "other")
    join = ["sh", disk / "small.join.sh"]
    assert "small.tar.002 is missing" in run(*join, cwd=tmp_path, expect=1)
    killer = fake_programs(tmp_path / "other", mv="kill -KILL 0")
    run(*join, "other", cwd=tmp_path, env=killer, expect=-9, start_new_session=True)
    assert not (tmp_path / "small").exists()
    run(*join, "other", cwd=tmp_path)
    assert snapshot(tmp_path / "small") == snapshot(small_folder)
    assert sorted(os.listdir(tmp_path)) == ["my disk", "other", "small"]
    assert "exists" in run(*join, "other", cwd=tmp_path, expect=2)


def test_joining_needs_room(disk, tmp_path):
    script = 'cd "$0" && sh "$1/small.join.sh"; echo "exit $?, left:" $(ls -A)'
    said = on_small_disk(tmp_path / "tiny", "10m", script, disk)
    assert "not enough disk space" in said
    assert said.endswith("exit 1, left:\n")


@pytest.mark.parametrize("name", ["small.tar.001", "small.tar.003"])
def test_a_bad_volume_is_named(disk, tmp_path, name):
    for harm, word in ((flip, "damaged"), (Path.unlink, "missing")):
        harm(disk / name)
        assert f"{name} is {word}" in envbuild("verify", disk / "small.tar.002", expect=1).stderr
        assert f"{name} is {word}" in run("sh", disk / "small.join.sh", cwd=tmp_path, expect=1)
        assert os.listdir(tmp_path) == ["my disk"]


def test_without_the_script_a_missing_volume_still_shows(disk):
    (disk / "small.join.sh").unlink()
    assert not verify_bundle(disk / "small.tar").failed
    (disk / "small.tar.003").unlink()
    with pytest.raises(EnvbuildError, match="cut short"):
        verify_bundle(disk / "small.tar")
    (disk / "small.tar.001").unlink()
    with pytest.raises(EnvbuildError, match=r"small\.tar\.001 is missing"):
        verify_bundle(disk / "small.tar")


def test_too_many_volumes_are_refused(small, cache, tmp_path):
    with pytest.raises(InputError, match="the limit is 999"):
        write_bundle(small, cache, tmp_path, split=10_000)
