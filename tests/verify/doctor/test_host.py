"""A script stands in for nvidia-smi, so that these run without a GPU."""

import subprocess
import sys

import pytest

from envbuild.engine.nvidia import local_gpus
from envbuild.init.run import init
from envbuild.verify.doctor.containers import check_docker, judge_runtime
from envbuild.verify.doctor.host import check_host, judge_disk
from envbuild.verify.doctor.loader import check_library_path, check_preload
from tests.support.common import envbuild, envbuild_json


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A host with no Docker, whose only programs are those written here."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("envbuild.engine.nvidia._MOUNTED", str(tmp_path))

    def write(name, output="", code=0):
        (tmp_path / name).write_text(f"#!/bin/sh\necho '{output}'\nexit {code}\n")
        (tmp_path / name).chmod(0o755)

    return write


def named(name):
    return [(check.status, check.reason) for check in check_host() if check.name == name]


def test_without_a_gpu_nothing_about_it_passes(programs):
    assert local_gpus() == ()
    statuses = {check.name: check.status for check in check_host()}
    assert {statuses[name] for name in ("driver", "gpu", "docker", "gpu runtime")} == {"skipped"}


def test_gpus_and_what_their_driver_runs(programs):
    rows = ["NVIDIA GeForce RTX 4090, 535.104.05"] * 2 + ["NVIDIA Z9, 535.104.05"]
    programs("nvidia-smi", "\n".join(["WARNING: infoROM is corrupted", *rows]))
    assert [f"{gpu.name}, {gpu.driver}" for gpu in local_gpus()] == rows
    assert named("driver") == [
        ("passed", "535.104.05: machine code up to CUDA 12.9, PTX up to CUDA 12.2")
    ]
    known, unknown = named("gpu")
    assert known == ("passed", "2 x NVIDIA GeForce RTX 4090: sm_89, known from CUDA 11.8")
    assert unknown[0] == "warning"


def test_a_name_that_the_table_lacks_is_known_by_its_capability(programs):
    rows = ["NVIDIA Z9, 580.65.06, 8.9", "NVIDIA TITAN X, 580.65.06, 6.1", "T4, 580.65.06, [N/A]"]
    programs("nvidia-smi", "\n".join(rows))
    assert [str(gpu.identify()) for gpu in local_gpus()] == ["sm_89", "sm_61", "T4 (sm_75)"]
    assert named("gpu")[0] == ("passed", "1 x NVIDIA Z9: sm_89, known from CUDA 11.8")


def test_the_capability_outranks_the_table(programs):
    programs("nvidia-smi", "Tesla T4, 580.65.06, 7.5\nNVIDIA A100, 580.65.06, 8.6")
    assert [str(gpu.identify()) for gpu in local_gpus()] == ["T4 (sm_75)", "sm_86"]


def test_an_old_driver_is_asked_again_without_the_capability(programs, tmp_path):
    programs("nvidia-smi")
    (tmp_path / "nvidia-smi").write_text(
        """#!/bin/sh
        case $1 in
          *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
          *) echo 'Tesla T4, 470.82.01' ;;
        esac"""
    )
    assert [(gpu.identify().sm, gpu.driver) for gpu in local_gpus()] == [(75, "470.82.01")]


def test_init_writes_the_capability_of_a_gpu_that_the_table_lacks(programs, tmp_path):
    programs("nvidia-smi", "NVIDIA Z9, 580.65.06, 8.9")
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/requirements.txt").write_text("torch==2.3.1\n")
    assert init(tmp_path / "paper").gpus == ("sm_89",)


@pytest.mark.parametrize(("visible", "hidden"), [("1", True), ("", True), ("0,1", False)])
def test_a_hidden_gpu(programs, monkeypatch, visible, hidden):
    programs("nvidia-smi", "Tesla T4, 550.54.14")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert any("hides" in reason for _, reason in named("gpu")) == hidden


def test_a_driver_too_old_for_any_cuda_fails(programs):
    programs("nvidia-smi", "Tesla K80, 390.12")
    assert named("driver")[0][0] == "failed"


@pytest.mark.heavy
def test_a_broken_driver_fails_the_command(programs):
    programs("nvidia-smi", "Failed to initialize NVML: Driver/library version mismatch", 18)
    assert local_gpus() == ()
    assert "fix for driver: Reboot" in envbuild("doctor", expect=1).stdout


def test_a_stopped_docker_is_a_warning(programs):
    programs("docker")
    assert [check.status for check in check_docker(has_gpu=True)] == ["warning", "skipped"]


def test_a_real_docker_passes(docker_client):
    check, _ = check_docker(has_gpu=False)
    assert check.status == "passed"
    assert check.reason.startswith(docker_client.version()["Version"])


def test_each_way_to_give_a_container_the_gpu(programs, tmp_path):
    def status(**info):
        return judge_runtime(info, has_gpu=True).status

    assert status(Runtimes={"runc": {}}, CDISpecDirs=[str(tmp_path)]) == "failed"
    assert status(Runtimes={"nvidia": {}}) == "passed"
    (tmp_path / "nvidia.yaml").touch()
    assert status(CDISpecDirs=[str(tmp_path)]) == "passed"
    programs("nvidia-container-runtime-hook")
    assert status() == "passed"
    assert status(DockerRootDir="/var/snap/docker/common") == "failed"


@pytest.mark.parametrize(("free", "status"), [(1e9, "failed"), (1e10, "warning"), (1e11, "passed")])
def test_disk_space(tmp_path, free, status):
    assert judge_disk(tmp_path, free, writable=True).status == status


@pytest.mark.heavy
def test_a_cache_that_cannot_be_made_fails(programs, tmp_path):
    (tmp_path / "file").touch()
    checks = envbuild_json("doctor", env={"ENVBUILD_CACHE": tmp_path / "file/cache"}, expect=1)
    assert [check["name"] for check in checks["checks"] if check["status"] == "failed"] == ["disk"]


@pytest.mark.parametrize(
    ("file", "status"),
    [
        ("lib64/libnvJitLink.so.12", "warning"),
        ("stubs/libcuda.so.1", "failed"),
        ("compat/libcuda.so.1", "warning"),
        ("nvidia/libcuda.so.1", "passed"),
        ("mpi/libmpi.so", "passed"),
    ],
)
def test_the_library_path(tmp_path, file, status):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).touch()
    [check] = check_library_path(f"{tmp_path}/absent:{(tmp_path / file).parent}")
    assert check.status == status


def test_preloads(tmp_path):
    assert [check.status for check in check_preload("libjemalloc.so.2")] == ["passed"]
    shadow, gone = check_preload(f"libjemalloc.so libstdc++.so.6:{tmp_path}/gone.so")
    assert "libstdc++" in shadow.reason
    assert "does not exist" in gone.reason


def test_it_imports_without_fcntl():
    code = "import sys; sys.modules['fcntl'] = None; import envbuild.verify.doctor.host"
    subprocess.run([sys.executable, "-c", code], check=True)
