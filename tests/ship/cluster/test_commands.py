"""`make --slurm`, `smoke --slurm` and the rendered script, on a real Slurm."""

import subprocess

import pytest

from envbuild.core.platform import Platform
from envbuild.ship.cluster.files import cluster_files
from tests.support.common import envbuild, envbuild_json
from tests.support.images import variant_of_cpu_pt200

MATRIX = "matrix:\n  env: [{CELL: a}, {CELL: b}]\n"


@pytest.mark.parametrize("option", ["--locked", "--offline"])
def test_the_login_node_says_that_a_cell_has_no_lock(slurm, tmp_path, option):
    (tmp_path / "unlocked.yaml").write_text(f"cuda: cpu\n{MATRIX}")
    results = envbuild_json("make", "unlocked.yaml", "--slurm", option, expect=1, cwd=tmp_path)
    assert [(result["name"], result["error"]["file"]) for result in results] == [
        (name, str(tmp_path / f"{name}.lock.json"))
        for name in ("unlocked-env-cell-a", "unlocked-env-cell-b")
    ]
    assert not (tmp_path / "dist/slurm").exists()  # no job was sent


def test_smoke_of_a_target_that_no_node_finds_is_bad_input(slurm, tmp_path):
    result = envbuild("smoke", "no-such-thing", "--slurm", expect=2, cwd=tmp_path)
    assert "is neither a file nor a shipped recipe" in result.stderr


def test_slurm_takes_the_rendered_script(slurm, tmp_path):
    (tmp_path / "job.sbatch").write_text(
        cluster_files("demo", None, Platform.X86_64, [])["job.sbatch"]
    )
    (tmp_path / "demo.sif").touch()
    # Stands in for `apptainer exec`, which many hosts do not permit.
    (tmp_path / "apptainer").write_text('#!/bin/sh\necho "$SLURM_CPUS_PER_TASK $*"\n')
    (tmp_path / "apptainer").chmod(0o755)
    script = 'PATH=$PWD:$PATH sbatch --wait --mem=100M job.sbatch python "a b.py"'
    subprocess.run(["sh", "-c", script], cwd=tmp_path, check=True)
    (log,) = tmp_path.glob("demo-*.log")
    assert log.read_text().splitlines()[-1].startswith("4 exec --bind ")
    assert log.read_text().endswith("demo.sif python a b.py\n")


@pytest.mark.full
def test_a_matrix_is_built_on_slurm(slurm, cpu_build, tmp_path):
    with variant_of_cpu_pt200(tmp_path / "pair.yaml", MATRIX) as names:
        reports = envbuild_json("make", "pair.yaml", "--slurm", "--offline", cwd=tmp_path)
    assert [(one["name"], one["status"]) for one in reports] == [(n, "passed") for n in names]
    assert all((tmp_path / "dist" / f"{name}.tar").exists() for name in names)
    logs = [path.read_text() for path in tmp_path.glob("dist/slurm/*/*_log.out")]
    assert len(logs) == 2 and all("smoke test" in log for log in logs)


@pytest.mark.full
def test_smoke_finds_the_node_whose_gpu_is_missing(slurm, cpu_prefix, tmp_path):
    argv = ["smoke", cpu_prefix, "--slurm", "--partition", "mixed"]
    nodes = envbuild_json(*argv, expect=1, cwd=tmp_path)["nodes"]
    assert nodes.keys() == {"carded", "broken"}
    assert [(check["name"], check["status"]) for check in nodes["broken"]] == [("job", "skipped")]
    statuses = {(check["name"], check["device"]): check["status"] for check in nodes["carded"]}
    assert statuses["gpu", "cuda"] == "failed"
    assert statuses["convolution", "cpu"] == "passed"
