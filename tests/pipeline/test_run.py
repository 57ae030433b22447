import os

import pytest

from envbuild.run.data import CHECK_SCRIPT
from tests.support.common import container_output, envbuild


@pytest.fixture
def run(cpu_build, tmp_path):
    (here := tmp_path / "my work, 点云").mkdir()

    def run(*argv, **options):
        return envbuild("run", "cpu-pt200", "--out", cpu_build.out, *argv, cwd=here, **options)

    run.here = here
    return run


@pytest.mark.parametrize("engine", ["docker", "host"])
def test_a_command_runs_here_as_this_user(run, request, engine):
    if engine == "docker":
        request.getfixturevalue("docker_client")
    code = "import sys, knn_cuda; open('made', 'w').write(input()); print(sys.argv[1:]); exit(5)"
    argv = ["--engine", engine, "--", "python", "-c", code, "--json", "$HOME"]
    assert run(*argv, input="typed", expect=5).stdout == "['--json', '$HOME']\n"
    made = run.here / "made"
    assert (made.read_text(), made.stat().st_uid) == ("typed", os.getuid())


@pytest.mark.usefixtures("docker_client")
def test_a_dataloader_has_enough_shared_memory(run):
    lines = run("--", "python", "/opt/envbuild/smoke.py").stdout.splitlines()
    assert [line for line in lines if line.startswith("dataloader") and "passed" in line]


@pytest.mark.usefixtures("docker_client")
def test_data_is_checked_from_inside_first(run, tmp_path):
    data, elsewhere = tmp_path / "data", tmp_path / "elsewhere"

    def refusal(expect=1):
        return run("--data", data, "--", "touch", "ran", expect=expect).stderr

    assert "no such folder" in refusal(2)
    (data / "train").mkdir(parents=True)
    assert "holds no file" in run("--data", data, "--", "true").stderr
    (data / "train/cloud.ply").symlink_to(elsewhere / "cloud.ply")
    assert "which does not exist" in refusal()
    elsewhere.mkdir()
    (elsewhere / "cloud.ply").write_text("points")
    assert f"Add --data {elsewhere}" in refusal()
    assert not (run.here / "ran").exists()
    both = ["--data", data, "--data", elsewhere]
    assert run(*both, "--", "cat", data / "train/cloud.ply").stdout == "points"


def test_an_unreadable_file_is_named(cpu_build, docker_client, tmp_path):
    """As a stranger, because root reads anything."""
    tmp_path.chmod(0o755)
    (tmp_path / "cloud.ply").touch(mode=0o600)
    output = container_output(
        docker_client,
        cpu_build.report["image"],
        ["python", "-c", CHECK_SCRIPT.read_text(), '{"data": ["/data"], "mounts": ["/data"]}'],
        user="54321",
        volumes={str(tmp_path): {"bind": "/data", "mode": "ro"}},
    )
    assert b'"unreadable", "/data/cloud.ply"' in output
