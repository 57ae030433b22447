"""--source with a git mirror, with another release, and with conda-forge's build."""

import shutil
import subprocess

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.lock.io import read_lock
from tests.support.common import commit_all, envbuild_json, make_in_process, write_files
from tests.support.tiny import setup_script


def write_package(folder, *requires):
    setup = setup_script(
        f"name='ops', version='1', py_modules=['ops'], install_requires={requires}"
    )
    return write_files(folder, {"setup.py": setup, "ops.py": ""})


def prepare(lab, *sources):
    return make_in_process(lab.recipe, lab.out, sources=sources, prepare_only=True)


def test_a_mirror_serves_the_locked_commit_while_the_repository_is_gone(lab, tmp_path):
    repository = commit_all(write_package(tmp_path / "repository"), "v1")
    commit_all(write_files(repository, {"unique": lab.name}), "v2")  # unknown to the cache
    lab.write(packages={"ops": {"git": repository.as_uri(), "rev": "v2"}})
    mirror = tmp_path / "mirror.git"
    subprocess.run(["git", "clone", "-q", "--bare", repository, mirror], check=True)
    shutil.rmtree(repository)

    with pytest.raises(EnvbuildError, match="cannot be reached") as blocked:
        prepare(lab)
    assert blocked.value.where.file == str(lab.recipe) and "ops=ADDRESS" in blocked.value.fix
    assert [file.name for file in prepare(lab, f"ops={mirror}").built] == ["ops"]
    commit = subprocess.check_output(["git", "-C", mirror, "rev-parse", "v2"], text=True)
    assert read_lock(lab.lock).sources[0].commit == commit.strip()
    assert "mirror.git" not in lab.lock.read_text()


def test_another_release_brings_its_requirements_and_the_lock_stays(lab, tmp_path):
    write_package(tmp_path / "new")
    write_package(tmp_path / "old", "tomli==2.0.1", "torch<1", "pywin32; os_name == 'nt'")
    lab.write(packages={"ops": {"path": "new"}})
    lab("lock")
    before = lab.lock.read_bytes()
    wheels = {
        wheel.name: wheel.version for wheel in prepare(lab, f"ops={tmp_path}/old").lock.wheels
    }
    locked = {wheel.name: wheel.version for wheel in read_lock(lab.lock).wheels}
    assert wheels == locked | {"tomli": "2.0.1"}
    assert lab.lock.read_bytes() == before


def test_the_source_of_another_package_is_refused(lab, tmp_path):
    repository = commit_all(write_package(tmp_path / "repository"), "v1")
    lab.write(
        {"other/setup.py": setup_script("name='drops'")}, packages={"ops": {"git": str(repository)}}
    )
    with pytest.raises(EnvbuildError, match="nothing in it is called ops"):
        prepare(lab, f"ops={tmp_path}/other")


@pytest.mark.parametrize("start", ["pytorch3d=", "pytorch3d=git+", ""])
def test_a_mirrors_secrets_reach_no_message_and_the_advice_replaces_it(tmp_path, start):
    source = f"{start}http://bob:hunter2@127.0.0.1:9/Zq9xK2mP7vL4nR8tW3yB/p3d.git"
    argv = ("make", "cu118-pt231", "--source", source, "--offline", "--engine=host")
    options = {"cwd": tmp_path, "env": {"ENVBUILD_CACHE": tmp_path / "cache"}}
    error = envbuild_json(*argv, expect=1 if start else 2, **options)["error"]
    assert "127.0.0.1:9/***/p3d.git" in error["cause"] and "127.0.0.1" not in error["fix"]
    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("recipe", "source", "flags", "cause"),
    [
        ("cu121-pt231", "pytorch3d=conda-forge", (), "need its own torch"),
        ("cu118-pt231", "pytorch3d=conda-forge", ("--offline",), "--offline forbids"),
        ("cu118-pt231", "knn_cuda=https://example.invalid/knn.git", (), "not come from git"),
        ("cu118-pt231", "pytorch3d=https://example.invalid/v0.7.8.zip", (), "a git repository's"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, recipe, source, flags, cause):
    argv = ("make", recipe, "--source", source, "--engine=host", *flags)
    options = {"cwd": tmp_path, "env": {"ENVBUILD_CACHE": tmp_path / "cache"}}
    assert cause in envbuild_json(*argv, expect=1 if flags else 2, **options)["error"]["cause"]
