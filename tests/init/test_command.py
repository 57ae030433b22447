"""The command, and the whole way from a paper's repository to its code running."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import docker
import pytest

from tests.support.common import envbuild, envbuild_json

PAPER = Path(__file__).with_name("paper")


def test_the_paper(tmp_path):
    folder = shutil.copytree(PAPER, tmp_path / "论文 code")
    shown = envbuild("init", "--gpu", "rtx3090", cwd=folder).stdout
    assert "README.md:16: note: knn-cuda is envbuild's own copy" in shown
    assert shown.endswith("wrote envbuild.yaml: torch 1.13.1, CUDA 11.7, Python 3.8\n")
    text = (folder / "envbuild.yaml").read_text()
    assert "  chamfer: {path: ./extensions/chamfer_dist, port: true}  # extensions/" in text
    assert envbuild_json("check", folder)["findings"] == []


def test_none_of_the_repositorys_code_runs(tmp_path):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    for name in ("train.py", "setup.py", "conftest.py"):
        (tmp_path / name).write_text(f"{mark}import tqdm\nsetup(name='a')\n")
    (tmp_path / "install.sh").write_text(f"touch {tmp_path}/ran\npip install einops\n")
    envbuild("init", tmp_path, "--gpu", "cpu")
    text = (tmp_path / "envbuild.yaml").read_text()
    assert "- tqdm" in text and "- einops" in text
    assert not (tmp_path / "ran").exists()


def test_the_gpu_and_the_driver_come_from_nvidia_smi(tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\n" + "echo 'NVIDIA GeForce RTX 4090, 535.54.03'\n" * 2)
    program.chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    written = envbuild_json("init", tmp_path, env=env)
    assert (written["gpus"], written["cuda"][:3]) == (["RTX 4090"], "12.")
    assert "\ndriver: 535.54.03\n" in (tmp_path / "envbuild.yaml").read_text()
    assert envbuild_json("init", tmp_path, "--gpu", "T4", "--force", env=env)["gpus"] == ["T4"]
    assert "driver:" not in (tmp_path / "envbuild.yaml").read_text()


def test_a_recipe_is_replaced_only_by_force_and_then_by_the_same_text(tmp_path):
    recipe = shutil.copytree(PAPER, tmp_path / "paper") / "envbuild.yaml"
    envbuild("init", recipe.parent, "--gpu", "cpu")
    first = recipe.read_text()
    recipe.write_text("torch: 2.3.1\n")
    assert "--force" in envbuild("init", recipe.parent, "--gpu", "cpu", expect=2).stderr
    assert recipe.read_text() == "torch: 2.3.1\n"
    envbuild("init", recipe.parent, "--gpu", "cpu", "--force")
    assert recipe.read_text() == first


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing"], 2, "not a folder"),
        (["--gpu", "Voodoo"], 2, "Voodoo"),
        (["--gpu", "T4", "--driver", "12.2"], 2, "not a driver's version"),
        (["--gpu", "RTX 5060", "--driver", "470.82"], 1, "no build of torch serves"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, arguments, status, message):
    assert message in envbuild("init", *arguments, cwd=tmp_path, expect=status).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def paper(tmp_path, gpu):
    """A copy of the paper's repository. The image that is named for it goes afterwards."""
    name = f"init-test-{gpu.lower()}"
    yield shutil.copytree(PAPER, tmp_path / name)
    with suppress(docker.errors.DockerException):
        docker.from_env().images.remove(f"envbuild/{name}")


@pytest.mark.full
@pytest.mark.parametrize("gpu", ["cpu", "A100"])
def test_init_make_and_run_lead_to_the_papers_code_running(paper, gpu):
    assert bool(envbuild_json("init", "--gpu", gpu, cwd=paper)["cuda"]) == (gpu != "cpu")
    envbuild("make", ".", cwd=paper)
    shown = envbuild("run", ".", "--", "python", "main.py", cwd=paper, input="").stdout
    assert json.loads(shown) == {
        "centres": [1, 512, 256],
        "neighbours": [[0, 1], [9, 8], [8, 7]],
        "chamfer": 6,  # each way, a step of 1 along three axes
        "image": [3, 2, 4],
    }
