"""PyPI's torch, with conda-forge's nvcc."""

import subprocess

import pytest

from envbuild.core.files import remove_tree
from tests.e2e.builds import (
    WITHOUT,
    architectures,
    assert_habits_compile,
    assert_proven,
    bundle_of,
    installed_and_audited,
    new_site,
    wheel_from,
)
from tests.support.common import REUSABLE, ROOT, envbuild_json, write_recipe
from tests.support.registry import running_registry
from tests.support.small_bundle import untar

pytestmark = pytest.mark.full

RECIPE = "cu121-pt231"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with new_site(tmp_path_factory.mktemp("cu121"), REUSABLE) as site:
        yield site


@pytest.fixture(scope="module")
def report(site):
    return site.make(RECIPE, *WITHOUT, "--locked")


def test_it_is_proven(report, tmp_path, cuobjdump):
    assert_proven(report, "fps pointnet2_ops", "import torchvision", "import torchaudio")
    wheel = wheel_from(bundle_of(report), "pointnet2_ops", tmp_path)
    expected = {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "compute_90"}
    assert architectures(wheel, tmp_path, cuobjdump) == expected


def test_the_bundle_works_without_network_and_pip_installs_its_wheels(report, tmp_path, cuobjdump):
    with installed_and_audited(report, tmp_path, cuobjdump) as prefix:
        bundle, venv = untar(bundle_of(report), tmp_path / "bundle"), tmp_path / "venv"
        subprocess.run([prefix / "bin/python", "-m", "venv", venv], check=True)
        pip = [venv / "bin/pip", "--isolated", "install", "--no-compile", "--no-index"]
        names = ["torch", "torchvision", "torchaudio", "knn_cuda", "pointnet2_ops"]
        subprocess.run([*pip, "--find-links", bundle / "wheels", *names], check=True)
        subprocess.run([venv / "bin/python", "-c", f"import {', '.join(names)}"], check=True)
    remove_tree(tmp_path)


def test_adding_tqdm_costs_under_a_hundredth(site, report, tmp_path):
    # iopath draws tqdm in, so the first recipe must do without PyTorch3D's needs altogether.
    fields = {"name": "grown", "extends": RECIPE, "packages": {"pytorch3d": False}}
    recipe = write_recipe(tmp_path / "grown.yaml", **fields)
    with running_registry(tmp_path / "registry") as registry:

        def push():
            argv = ["publish", recipe, f"{registry.host}/team/env:v1", "--out", tmp_path / "pushed"]
            return envbuild_json(*argv, env=registry.login())

        site.images.append("envbuild/grown")
        old = envbuild_json("bundle", recipe, "--out", tmp_path / "old")
        assert '"tqdm"' not in recipe.with_suffix(".lock.json").read_text()
        whole = push()["bytes_sent"]
        write_recipe(recipe, **fields, pip=["tqdm"])
        pushed = push()["bytes_sent"]
    delta = envbuild_json("bundle", recipe, "--since", bundle_of(old), "--out", tmp_path / "new")
    sizes = delta["bundle"][0]["size"], old["bundle"][0]["size"]
    print(f"pushed {pushed} of {whole} bytes; the delta has {sizes[0]} of {sizes[1]}")
    assert 0 < pushed < whole / 100
    assert sizes[0] < sizes[1] / 100


@pytest.mark.usefixtures("report")
def test_pytorch3ds_habits_compile(site, tmp_path, cuobjdump):
    assert_habits_compile(site, RECIPE, tmp_path, cuobjdump)


@pytest.mark.parametrize(
    ("variables", "said"),
    [({"FORCE_CUDA": "no"}, "without CUDA"), ({"TORCH_CUDA_ARCH_LIST": "9.0"}, "T4")],
    ids=["CPU only", "other GPU"],
)
def test_a_wheel_that_misses_the_gpus_is_a_failure(site, tmp_path, variables, said):
    entry = {"path": str(ROOT / "tests/e2e/habits"), "env": variables}
    recipe = write_recipe(tmp_path / "missed.yaml", extends=RECIPE, packages={"habits": entry})
    site.images.append("envbuild/missed-without-pytorch3d:core")
    error = envbuild_json("bundle", recipe, *WITHOUT, "--out", tmp_path, expect=1)["error"]
    assert "would not work" in error["cause"] and said in error["cause"]


def test_m3dm_is_proven_with_open3d(site):
    report = site.make("m3dm", "--locked", "--no-bundle")
    assert_proven(report, "fps pointnet2_ops", "import timm", "ply open3d", "obj open3d")


def test_the_real_torch_cluster_compiles_and_is_right(site, tmp_path):
    fields = {"python": "3.11", "cuda": "12.1", "torch": "2.3.1", "gpus": "RTX 3090"}
    recipe = write_recipe(tmp_path / "pyg.yaml", **fields, packages=["torch-cluster", "knn_cuda"])
    report = site.make(recipe, "--no-bundle")
    assert_proven(report, "knn torch_cluster", "fps torch_cluster")
    covered = {one["package"]: one["verdict"] for one in report["coverage"]}
    assert covered["torch-cluster"] == "machine code"
