"""An installed bundle's job script starts the real torchrun on two nodes of a real Slurm."""

import os
import subprocess

import pytest

from tests.support.slurm import running_slurm

TRAIN = """
import os, torch, torch.distributed as group
group.init_process_group("gloo")
total = torch.tensor([group.get_rank() + 1])
group.all_reduce(total)
with open(f"rank-{group.get_rank()}", "w") as file:
    file.write(f"{os.environ['SLURMD_NODENAME']} {total.item()}")
"""


@pytest.mark.full
def test_the_processes_of_two_nodes_meet(cpu_prefix, tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    sbatch = ["sbatch", "--wait", "-p", "mixed", "--nodes=2", "--cpus-per-task=2", "--mem=1500M"]
    command = ["torchrun", "--nproc_per_node=2", "train.py"]
    with running_slurm() as slurm:
        env = {**os.environ, **slurm.variables, "GLOO_SOCKET_IFNAME": "lo"}
        argv = [*sbatch, cpu_prefix / "share/envbuild/job.sbatch", *command]
        result = subprocess.run(argv, cwd=tmp_path, env=env, timeout=600)
    assert result.returncode == 0, [log.read_text() for log in tmp_path.glob("*.log")]
    reports = sorted(file.read_text() for file in tmp_path.glob("rank-*"))
    assert reports == ["carded 10", "carded 10", "plain 10", "plain 10"]
