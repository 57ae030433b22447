import json
import shlex
import subprocess
import tarfile

import pytest

from envbuild.core.files import sha256_of
from envbuild.store.cache import open_cache
from envbuild.store.place import cache_root
from tests.support.bundle_installs import assert_equals_image
from tests.support.common import (
    WITHOUT_WHEELS,
    envbuild,
    envbuild_json,
    link_cache,
    make_in_process,
    remove_images,
    statuses,
)
from tests.support.recipes import load_plan
from tests.support.registry import free_port


def test_cpu_pt200_is_proven_through_every_library(cpu_build):
    report = cpu_build.report
    assert report == json.loads((cpu_build.out / "cpu-pt200.report.json").read_text())
    assert set(statuses(report).values()) == {"passed"}
    assert {"knn knn_cuda", "knn pytorch3d", "fps pointnet2_ops", "fps pytorch3d"} <= {
        *statuses(report)
    }
    assert set(statuses(report, "cuda").values()) == {"skipped"}
    assert report["bundle"][0]["sha256"] == sha256_of(cpu_build.bundle)


def test_the_installed_bundle_equals_the_image(cpu_build, cpu_prefix):
    environment = make_in_process("cpu-pt200", cpu_build.out, prepare_only=True)
    with open_cache() as cache:
        assert_equals_image(environment, cache, cpu_prefix)


def test_nothing_is_done_twice_unless_an_output_is_gone(variant, tmp_path):
    argv = ["make", variant(), "--no-bundle", "--out", tmp_path / "out"]
    envbuild(*argv)
    again = envbuild(*argv).stderr
    assert "is up to date" in again and "..." not in again
    next((tmp_path / "out").glob("*.json")).unlink()
    assert "smoke test ..." in envbuild(*argv).stderr


def test_without_docker_the_host_compiles_the_same_bytes(variant, answer, no_docker, tmp_path):
    check = "python -c 'import answer; assert answer.value == 42'"
    recipe = variant(packages={"answer": {"path": "answer"}}, smoke=[check])
    # A new source, so that nothing is in the cache.
    (answer / "note.txt").write_text(str(tmp_path) + recipe.name)
    result = envbuild("make", recipe, "--out", tmp_path / "out", "--json", env=no_docker)
    report = json.loads(result.stdout)
    assert "Docker does not answer" in result.stderr and "compile answer" in result.stderr
    assert (report["engine"], report["image"]) == ("host", None)
    assert statuses(report)["command 1"] == statuses(report)["import answer"] == "passed"

    other = {"ENVBUILD_CACHE": link_cache(cache_root(), tmp_path / "cache", WITHOUT_WHEELS)}
    again = envbuild_json("bundle", recipe, "--out", tmp_path / "again", env=other)
    assert again["bundle"][0]["sha256"] == report["bundle"][0]["sha256"]


@pytest.mark.parametrize("flag", ["--engine=docker", "--dockerfile"])
def test_what_needs_docker_says_so(no_docker, flag):
    assert "needs Docker" in envbuild("make", "cpu-pt200", flag, env=no_docker, expect=1).stderr


def test_require_gpu_fails_what_would_be_skipped(variant, tmp_path):
    argv = ["make", variant(), "--no-bundle", "--require-gpu", "--out", tmp_path]
    report = envbuild_json(*argv, expect=1)
    assert report["status"] == statuses(report, "cuda")["gpu"] == "failed"


def test_an_unreachable_pytorch3d_stops_make_before_any_download(tmp_path):
    source = next(one for one in load_plan("cu118-pt231").sources if one.name == "pytorch3d")
    blocked = {
        "GIT_CONFIG_COUNT": 1,
        "GIT_CONFIG_KEY_0": f"url.git://127.0.0.1:{free_port()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": source.address,
        "ENVBUILD_CACHE": tmp_path / "cache",
    }
    said = envbuild("make", "cu118-pt231", env=blocked, expect=1, cwd=tmp_path).stderr
    assert source.archive in said and source.commit in source.archive
    assert "envbuild make cu118-pt231 --source pytorch3d=PATH\n" in said
    assert "envbuild make cu118-pt231 --without pytorch3d\n" in said
    assert not list(tmp_path.glob("cache/files/*"))


def test_without_shows_in_the_name_and_keeps_the_lock(variant, tmp_path):
    recipe = variant(packages=["knn_cuda", "pointnet2_ops"])
    envbuild("lock", recipe)
    argv = ["bundle", recipe, "--locked", "--without", "PointNet2_ops", "--out", tmp_path / "out"]
    path = envbuild_json(*argv)["bundle"][0]["path"]
    assert path.endswith(f"{recipe.stem}-without-pointnet2-ops.tar")
    with tarfile.open(path) as bundle:
        wheels = " ".join(name for name in bundle.getnames() if "/wheels/" in name)
    assert "pointnet2_ops" not in wheels and "knn_cuda" in wheels
    assert "Its packages are" in envbuild("make", recipe, "--without", "knn", expect=2).stderr


def test_a_stale_lock_is_noticed_and_locking_again_keeps_the_other_pins(variant, tmp_path):
    lock = (recipe := variant()).with_suffix(".lock.json")
    assert "there is no lock" in envbuild("make", recipe, "--locked", expect=1).stderr
    envbuild("lock", recipe)
    before = json.loads(lock.read_text())
    variant(pip=["tomli==2.0.1"])
    assert "--files DIR" in envbuild("make", recipe, "--offline", expect=1).stderr
    envbuild("lock", recipe)
    after = json.loads(lock.read_text())
    assert [wheel["name"] for wheel in after["wheels"] if wheel not in before["wheels"]] == [
        "tomli"
    ]
    assert {key for key in after if after[key] != before[key]} == {"recipe", "wheels", "imports"}


def test_conda_gives_way_to_what_a_wheel_needs(real_variant):
    recipe = real_variant(pip=["scipy==1.9.3"])  # which needs numpy<1.26
    envbuild("lock", recipe)
    conda = json.loads(recipe.with_suffix(".lock.json").read_text())["conda"]
    assert next(one["version"] for one in conda if one["name"] == "numpy") < "1.26"


def test_a_package_that_no_index_has_leaves_no_lock(variant):
    recipe = variant(pip=["tomli==0.0.99"])
    assert "tomli==0.0.99" in envbuild("lock", recipe, expect=1).stderr
    assert not recipe.with_suffix(".lock.json").exists()


def test_render_writes_what_a_plain_docker_build_takes(variant, docker_client, tmp_path):
    recipe = variant(env={"GREETING": "it's $HOME"})
    files = envbuild_json("render", recipe, "--out", tmp_path)["files"]
    folder = tmp_path / recipe.stem
    assert str(folder / "Dockerfile") in files
    named = [
        shlex.split(line)[1]
        for line in (folder / "Dockerfile").read_text().splitlines()
        if line.startswith("ADD")
    ]
    assert {folder / name for name in named} == set(folder.glob("layers/*"))


@pytest.mark.full
def test_the_rendered_dockerfile_builds_and_passes(variant, docker_client, tmp_path):
    recipe = variant()
    envbuild("render", recipe, "--out", tmp_path)
    tag = f"envbuild-test/{recipe.stem}"
    subprocess.run(["docker", "build", "-q", "-t", tag, tmp_path / recipe.stem], check=True)
    try:
        assert statuses(envbuild_json("smoke", tag))["import numpy"] == "passed"
    finally:
        remove_images(tag)


@pytest.mark.full
def test_a_base_of_ones_own(variant, base_image, tmp_path):
    report = envbuild_json("make", variant(base=base_image), "--no-bundle", "--out", tmp_path)
    assert statuses(report)["import numpy"] == "passed"
    assert "Debian base" not in [layer["name"] for layer in report["layers"]]


def test_render_keeps_what_the_user_edited_unless_forced(variant, lab):
    variant()
    lab("render")
    job, dockerfile = (lab.out / lab.name / name for name in ("job.sbatch", "Dockerfile"))
    job.write_text("mine")
    variant(env={"STEP": "two"})
    assert "job.sbatch has your edits" in lab("render").stderr
    assert job.read_text() == "mine" and "STEP" in dockerfile.read_text()

    (dockerfile.parent / ".rendered.json").unlink()  # nothing then shows whose file it is
    variant(env={"STEP": "three"})
    assert "--force" in lab("render", expect=2).stderr
    assert "two" in dockerfile.read_text()

    dockerfile.write_text("FROM mine")
    variant(env={"STEP": "four"})
    assert "--force" in lab("render", expect=2).stderr
    assert dockerfile.read_text() == "FROM mine"
    lab("render", "--force")
    assert "#SBATCH" in job.read_text() and "four" in dockerfile.read_text()


@pytest.mark.full
def test_the_host_engine_takes_a_cache_with_a_space_until_it_must_compile(variant, answer, lab):
    cache = {"ENVBUILD_CACHE": link_cache(cache_root(), lab.folder / "my cache", WITHOUT_WHEELS)}
    variant()
    assert lab.make("--engine=host", env=cache)["status"] == "passed"
    variant(packages={"answer": {"path": "answer"}})
    assert "cannot hold a space" in lab("make", "--engine=host", env=cache, expect=1).stderr
