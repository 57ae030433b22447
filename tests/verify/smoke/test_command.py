"""`envbuild smoke`, on each kind of target."""

import io
import sys
import tarfile

import pytest

from tests.support.common import envbuild, envbuild_json, write_files
from tests.support.planted_faults import Fault, overlay, probe_in

NO_DOCKER = {"DOCKER_HOST": "unix:///nonexistent/docker.sock"}


def statuses(result, device="cpu"):
    return {c["name"]: c["status"] for c in result["checks"] if c["device"] == device}


@pytest.fixture
def bare_prefix(tmp_path):
    """A Python without torch."""
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/python").symlink_to(sys.executable)
    return tmp_path / "env"


def test_an_installed_prefix(cpu_prefix, roomy_shm):
    result = envbuild_json("smoke", cpu_prefix)
    assert (result["status"], statuses(result)["knn knn_cuda"]) == ("passed", "passed")


def test_anyones_prefix_gets_the_builders_probe_and_a_failure_keeps_its_log(bare_prefix, tmp_path):
    cache = tmp_path / "cache"
    result = envbuild("smoke", "env", expect=1, cwd=tmp_path, env={"ENVBUILD_CACHE": cache})
    assert "No module named 'torch'" in result.stdout
    assert "no probe of its own" in result.stderr
    (log,) = (cache / "logs").iterdir()
    assert str(log) in result.stderr


def test_a_prefix_is_activated_and_held_to_its_own_spec(bare_prefix):
    probe_in(bare_prefix / "share/envbuild", commands=['test "$MARK" = set'])
    write_files(bare_prefix, {"bin/activate": "export MARK=set"})
    assert statuses(envbuild_json("smoke", bare_prefix, expect=1))["command 1"] == "passed"


def test_a_name_means_its_image_and_require_gpu_reaches_the_probe(docker_client, cpu_build):
    arguments = ("smoke", cpu_build.name, "--require-gpu", "--out", "nowhere")
    result = envbuild_json(*arguments, expect=1)
    assert set(statuses(result).values()) == {"passed"}
    assert set(statuses(result, "cuda").values()) == {"failed"}


@pytest.mark.full
def test_without_docker_a_recipe_means_its_bundle(cpu_build, roomy_shm):
    result = envbuild("smoke", cpu_build.name, "--out", cpu_build.out, env=NO_DOCKER)
    assert f"smoke test of {cpu_build.bundle}" in result.stderr
    assert "knn knn_cuda" in result.stdout


def test_anyones_image_with_a_wrong_knn_fails(docker_client, cpu_build, tmp_path):
    wrong = "KNN.forward = changing(KNN.forward, lambda r: (r[0], r[1].flip(1)))"
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(overlay(tmp_path / "site", [Fault("", "", "knn_cuda", wrong)]), "planted")
    base = docker_client.images.get(f"envbuild/{cpu_build.name}:latest")
    container = docker_client.containers.create(base.id, ["rm", "-r", "/opt/envbuild"])
    try:
        container.put_archive("/", archive.getvalue())
        container.start()
        container.wait()
        image = container.commit(changes="ENV PYTHONPATH=/planted")
    finally:
        container.remove(force=True)
    try:
        found = statuses(envbuild_json("smoke", image.id, expect=1))
    finally:
        image.remove()
    assert [name for name in found if found[name] != "passed"] == ["knn knn_cuda"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["cpu-pt200"], "cpu-pt200 is not built"),
        (["cpu-pt200"], "dist has: cpu-pt200-without-x."),
        (["no-such-thing"], "nor is it a bundle"),
        (["missing.tar"], "nor is it a bundle"),
        (["x" * 5000], "nor is it a bundle"),
        ([""], "nor is it a bundle"),
        (["notes.txt"], "notes.txt"),
        (["broken.yaml"], "broken.yaml:1"),
        (["cpu-pt200", "--partition", "gpu"], "without --slurm"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_targets_exit_2(tmp_path, arguments, says):
    files = {"notes.txt": "hello", "broken.yaml": "torhc: 1", "dist/cpu-pt200-without-x.tar": ""}
    write_files(tmp_path, files)
    assert says in envbuild("smoke", *arguments, expect=2, cwd=tmp_path, env=NO_DOCKER).stderr


@pytest.mark.parametrize("name", ["No Such/../Image", "envbuild-test/none:1", "a__-b"])
def test_docker_is_not_blamed_for_a_bad_name(docker_client, tmp_path, name):
    assert "Docker has no such image" in envbuild("smoke", name, expect=2, cwd=tmp_path).stderr
