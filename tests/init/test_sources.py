"""Which source of packages is followed, and what is left out because no code can reach it."""

import subprocess

import pytest

from envbuild.core.errors import EnvbuildError
from envbuild.init.recipe_file import RecipeFile
from envbuild.init.run import init
from envbuild.lock.io import read_lock
from envbuild.pipeline.auto_init import ensure_recipe
from envbuild.pipeline.remarks import recorded_findings
from envbuild.solve.plan.check import check_recipe
from tests.init.repositories import setup_py
from tests.support.common import commit_all, request_for, write_files, write_recipe
from tests.support.tiny import LOCK

OLD_ENVIRONMENT = "dependencies: [python=3.9, pytorch=1.10, suitesparse, {pip: [roads==1.0]}]"
COMMIT = "0123456789abcdef0123456789abcdef01234567"


def readme(*commands, after=""):
    return "# Toy\n## Install\n```\n" + "\n".join(commands) + f"\n```\n{after}"


@pytest.mark.parametrize(
    ("torch", "after"),
    [
        ("torch==2.7.0", ""),
        ("torch", "<!-- the old way\n```\nconda env create -f environment.yml\n``` -->"),
    ],
    ids=["contradicted", "commented out"],
)
def test_a_stale_file_is_set_aside_whole(initialised, torch, after):
    files = {
        "README.md": readme("pip install -r requirements.txt", after=after),
        "environment.yml": OLD_ENVIRONMENT,
        "requirements.txt": f"{torch}\nscipy==1.15.2",
        "train.py": "import torch, scipy, roads",
    }
    result = initialised(files, "H100")
    assert result.recipe["torch"] >= "2.1" and result.recipe["python"] != "3.9"
    assert result.pip == ["roads", "scipy==1.15.2"]
    assert "suitesparse" not in result.text
    assert [departure["at"] for departure in result.recipe["departures"]] == ["environment.yml"]


def test_the_torch_of_the_live_install_section_is_kept(initialised):
    after = "<!--\n```\nconda env create -f environment.yml\n```\n-->"
    files = {
        "README.md": readme("pip install -r requirements.txt", after=after),
        "environment.yml": OLD_ENVIRONMENT,
        "requirements.txt": "torch==2.6.0",
    }
    assert initialised(files, "H100").recipe["torch"] == "2.6.0"


def test_files_that_agree_are_joined(initialised):
    files = {"environment.yml": OLD_ENVIRONMENT, "requirements.txt": "torch>=1.8\neinops"}
    assert initialised(files, "V100").pip == ["einops", "roads==1.0"]


def test_a_folded_tip_does_not_choose_cuda(initialised):
    tip = "pip install torch --index-url https://download.pytorch.org/whl/cu118"
    after = f"<details>\n<summary>Troubleshooting</summary>\n\n```\n{tip}\n```\n</details>\n\n"
    notes = readme("pip install torch==2.2.2", after=f"{after}```\npip install einops\n```")
    result = initialised({"README.md": f"Needs CUDA 12.1.\n{notes}"}, "H100")
    assert (result.recipe["cuda"], result.pip) == ("12.1", ["einops"])


def test_a_range_of_pythons_leaves_the_choice_to_a_wheel(initialised):
    wheel = "https://example.org/toyconv-1.0+cu124-cp312-cp312-linux_x86_64.whl"
    notes = readme("pip install torch==2.5.1", f"pip install {wheel}")
    files = {"README.md": f"Python 3.10\u20133.12\n{notes}", "train.py": "import toyconv"}
    result = initialised(files, "H100")
    assert (result.recipe["python"], result.packages) == ("3.12", {"toyconv": {"url": wheel}})
    assert result.written.findings == []
    assert initialised({"README.md": "Python 3.8-3.10, torch 2.1"}).recipe["python"] == "3.10"


def test_a_dockerfile_gives_versions_through_arguments_and_its_variables(initialised):
    dockerfile = """\
        ARG TORCH="1.12.0"
        ARG CUDA=11.3
        FROM pytorch/pytorch:${TORCH}-cuda$CUDA-cudnn8-devel
        ENV DEBIAN_FRONTEND=noninteractive PYOPENGL_PLATFORM=egl
        ENV LAB_KEY hunter2
        """
    result = initialised({"Dockerfile": dockerfile}, "A100")
    assert result.versions[:2] == ("1.12.0", "11.3")
    assert result.recipe["env"] == {"PYOPENGL_PLATFORM": "egl"}
    assert [(one.code, one.line) for one in result.findings] == [("left-out", 5)]
    assert "hunter2" not in result.text


def test_a_guessed_torch_is_reported_with_the_lines_that_were_not_understood(initialised):
    files = {"README.md": readme("$PIP einops"), "ci/versions.cfg": "\ntorch_version = 1.13"}
    findings = initialised(files).written.findings
    [guess] = [finding for finding in findings if finding.code == "guessed"]
    assert guess.severity == "warning"
    assert guess.cause.endswith("README.md:4, ci/versions.cfg:2")
    assert not initialised({"requirements.txt": "torch>=2"}).said("guessed")


def test_the_library_that_drags_torch_forward_is_named(initialised):
    files = {"requirements.txt": "torch==1.9.0\nfaiss-gpu==1.7.2", "main.py": "import faiss"}
    assert "without faiss-gpu, torch 2.1.2" in initialised(files, "H100").said("changed")


def test_only_what_some_file_imports_or_needs_is_compiled(initialised):
    files = {
        "requirements.txt": "torch==2.1.2\nkaolin\npytorch3d\ntorch-sparse\ntorch-geometric",
        "train.py": "import torch, torch_geometric",
        "models/by_name.py": "import plugin_ops",
        "ops/plugin/setup.py": setup_py("plugin", "plugin_ops"),
        "ops/spare/setup.py": setup_py("spare", "spare_ops"),
        "ops/test_all.py": "import spare_ops",
    }
    result = initialised(files, "H100")
    assert set(result.packages) == {"plugin", "torch-sparse"}
    left_out = {(one.file, one.line) for one in result.findings if one.code == "left-out"}
    assert left_out == {("requirements.txt", 2), ("requirements.txt", 3), ("ops/spare/setup.py", 3)}


def test_a_fork_is_not_joined_by_its_original(initialised):
    fork = "git+https://example.org/someone/diff-gaussian-rasterization-depth"
    files = {"requirements.txt": fork, "train.py": "import diff_gaussian_rasterization"}
    assert list(initialised(files).packages) == ["diff-gaussian-rasterization-depth"]


def test_of_two_packages_with_one_module_one_is_kept(initialised, tmp_path):
    both = ["opencv-python==4.8.1.78", "opencv-python-headless==4.9.0.80"]
    result = initialised({"requirements.txt": "\n".join(both)})
    assert result.pip == both[:1]
    assert [departure["at"] for departure in result.recipe["departures"]] == ["requirements.txt:2"]
    write_recipe(tmp_path / "both.yaml", torch="2.3.1", pip=both)
    [verdict] = check_recipe(str(tmp_path / "both.yaml"))
    assert verdict.ok and "two-builds" in [finding.code for finding in verdict.findings]


def test_a_freeze_keeps_the_versions_in_its_wheels_and_finds_the_catalogs_builds(initialised):
    freeze = """\
        numpy @ file:///home/conda/numpy_17/work/dist/numpy-1.26.4-cp311-cp311-linux_x86_64.whl#sha256=ab
        pointnet2-ops @ file:///home/me/Pointnet2/pointnet2_ops_lib
        torch==2.3.1
        """
    result = initialised({"requirements.txt": freeze, "train.py": "import numpy"})
    assert (result.recipe["python"], result.pip) == ("3.11", ["numpy==1.26.4"])
    assert list(result.packages) == ["pointnet2-ops"]


def clone_without_submodule(folder, requirements):
    modules = '[submodule "core"]\n\tpath = toycore\n\turl = ../toycore.git\n'
    code = "from toycore.nets import Net"
    write_files(
        folder, {".gitmodules": modules, "requirements.txt": requirements, "train.py": code}
    )
    commit_all(folder, "v1")
    (folder / "toycore").mkdir()
    for command in (
        "remote add origin https://example.org/lab/paper.git",
        f"update-index --add --cacheinfo 160000,{COMMIT},toycore",
        "-c user.name=a -c user.email=a@example.org commit -qm submodule",
    ):
        subprocess.run(["git", "-C", folder, *command.split()], check=True)


def test_an_empty_submodule_that_is_installed_comes_from_its_recorded_commit(tmp_path):
    clone_without_submodule(tmp_path, "torch==2.1.2\n./toycore")
    written = init(tmp_path, gpus=["H100"])
    source = f'toycore: {{git: "https://example.org/lab/toycore.git", rev: "{COMMIT}"'
    assert source in written.file.read_text()
    assert written.findings == []


def test_an_empty_submodule_that_a_main_script_imports_stops_init(tmp_path):
    clone_without_submodule(tmp_path, "torch==2.1.2")
    with pytest.raises(EnvbuildError) as raised:
        init(tmp_path, gpus=["H100"])
    assert "git submodule update --init --recursive" in raised.value.fix
    assert str(raised.value.where) == ".gitmodules:2"
    assert not (tmp_path / "envbuild.yaml").exists()


@pytest.mark.parametrize(
    "unseen",
    [
        {".gitmodules": '[submodule "mesh"]\n\tpath = lib/mesh'},
        {"README.md": readme("pip install git+https://example.org/lab/boxes")},
    ],
)
def test_code_that_cannot_be_read_keeps_the_libraries_that_its_authors_list(initialised, unseen):
    files = {"requirements.txt": "torch==2.1.2\nkaolin", "train.py": "import torch, boxes"}
    assert "kaolin" in initialised(files | unseen).packages


def test_what_a_main_script_starts_is_needed_too(initialised):
    sweep = """\
        import os
        os.system("wget %s; unzip %s" % (url, "toy.zip"))
        command = f"SEED={seed} python -u score.py --full"
        os.system(command)
        # os.system("python plot.py")
        """
    files = {
        "README.md": "```\npython sweep.py\n```",
        "sweep.py": sweep,
        "score.py": "import lpips\nif __name__ == '__main__':\n    lpips.LPIPS(net='vgg')",
        "plot.py": "import seaborn\nif __name__ == '__main__':\n    pass",
    }
    result = initialised(files)
    assert result.recipe["assets"] == [{"torchvision": "vgg16"}]
    assert result.recipe["apt"] == ["unzip", "wget"]
    assert "plot.py:1 (optional)" in result.text and "score.py:1 (optional)" not in result.text
    assert [departure["at"] for departure in result.recipe["departures"]] == ["sweep.py:2"]


def test_a_download_of_a_started_script_that_no_asset_covers_reaches_the_build(initialised):
    files = {
        "README.md": "```\npython all.py\n```",
        "all.py": "import os\nos.system('python rate.py')",
        "rate.py": "import sys, timm\ntimm.create_model(sys.argv[1], pretrained=True)",
    }
    recipe = initialised(files).written.file
    findings = recorded_findings(request_for(recipe, recipe.parent), read_lock(LOCK))
    assert [(found.kind, found.file, found.line) for found in findings] == [
        ("departure", "rate.py", 2)
    ]


def test_a_recipe_that_is_written_for_another_gpu_keeps_its_rehearsal(initialised):
    file = initialised({"requirements.txt": "torch==2.3.1"}, "A100").written.file
    RecipeFile.read(file).with_list("rehearse", ["python train.py"], "kept").save()
    ensure_recipe(str(file.parent), ["H100"], None, writes=True, offline=True)
    again = RecipeFile.read(file)
    assert [gpu.name for gpu in again.recipe.gpus] == ["H100"]
    assert again.recipe.rehearse == ("python train.py",) and again.is_unedited()
