"""Where users run the probe: without a network, as anyone, from anywhere, in a container."""

import subprocess

import pytest

from envbuild.engine.containers import DockerSandbox
from envbuild.engine.host import HostSandbox
from envbuild.engine.sandbox import METADATA
from envbuild.verify.smoke.runner import run_smoke
from tests.support.common import container_output, envbuild
from tests.support.planted_faults import only, probe_in, run_probe
from tests.support.users import require_confinement


def unshare(*flags):
    command = ["unshare", *flags]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"`{' '.join(command)}` is not permitted here")
    return command


@pytest.mark.parametrize(("kind", "status"), [("bubblewrap", "passed"), ("landlock", "skipped")])
def test_workers_and_ranks_meet_in_the_hosts_sandbox(
    cpu_prefix, roomy_shm, tmp_path, monkeypatch, kind, status
):
    require_confinement(kind)
    monkeypatch.setenv("ENVBUILD_SANDBOX", kind)
    probe, options = str(probe_in(tmp_path / "probe")), only("dataloader", "distributed")
    checks = run_smoke(HostSandbox(cpu_prefix), probe, tmp_path, tmp_path / "log", options=options)
    found = {check.name: check.status for check in checks if check.device == "cpu"}
    assert (found["dataloader"], found["distributed"]) == (status, status), checks


def test_without_any_loopback_the_two_processes_are_skipped(python, tmp_path):
    results = run_probe(python, tmp_path, *only("distributed"), through=unshare("--user", "--net"))
    assert results.code == 0
    assert results["distributed"]["status"] == "skipped"
    assert "loopback, which is down" in results["distributed"]["reason"]


def test_long_chinese_paths_in_the_c_locale(cpu_prefix, roomy_shm, tmp_path):
    deep = tmp_path / ("点云 数据" * 10)
    probe = probe_in(deep, imports={"pytorch3d": []}, commands=["python -c 'print(\"点\")'"])
    (tmp_path / "环境").symlink_to(cpu_prefix)
    variables = {"TMPDIR": str(deep), "LC_ALL": "C", "HOME": "/nonexistent"}
    results = run_probe(tmp_path / "环境/bin/python", deep, probe=probe, env=variables, cwd="/proc")
    assert results.code == 0, results.text
    assert results.names("skipped") == set()


@pytest.fixture(scope="module")
def image(docker_client, cpu_build):
    return f"envbuild/{cpu_build.name}:latest"


def test_dockers_default_shared_memory_fails_the_dataloader_alone(docker_client, image, tmp_path):
    sandbox = DockerSandbox(docker_client, image, {tmp_path: "/results"}, shm_size="64m")
    checks = run_smoke(sandbox, METADATA, tmp_path, tmp_path / "log")
    (failed,) = [check for check in checks if check.status == "failed"]
    assert failed.name == "dataloader"
    assert "free of 64 MB" in failed.reason
    assert "--shm-size=2g" in failed.reason


def test_the_dataloader_passes_under_envbuild_run(image, cpu_build, tmp_path):
    probe = ["python", f"{METADATA}/smoke.py", *only("dataloader")]
    result = envbuild("run", cpu_build.name, "--", *probe, cwd=tmp_path)
    assert "2 passed, 0 failed" in result.stdout


def test_a_stranger_passes_with_nowhere_to_write_but_shared_memory(docker_client, image):
    output = container_output(
        docker_client,
        docker_client.images.get(image).id,
        ["python", f"{METADATA}/smoke.py"],
        user="54321:54321",
        read_only=True,
        shm_size="1g",
    )
    assert b" 0 failed" in output
