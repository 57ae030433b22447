"""The field's libraries from their names alone: built, audited, imported, and checked."""

import pytest

from tests.e2e.builds import new_site
from tests.support.common import statuses, write_recipe

pytestmark = pytest.mark.full

OLD = {"python": "3.10", "torch": "2.0.1"}
MIDDLE = {"python": "3.11", "torch": "2.4.1"}
NEW = {"python": "3.11", "torch": "2.8.0"}
# By library, the check that must pass on a CPU. The others' checks are all for a GPU.
READY = {
    "spconv": "convolution spconv",
    "xformers": "kernels xformers",
    "cupy": "import cupy",
    "faiss-gpu": "search faiss",
    "warp-lang": "kernel warp",
    "ocnn": "convolution ocnn",
    "pymeshlab": "cube pymeshlab",
    "open3d": "import open3d",
    "pycolmap": "projection pycolmap",
    "pyrender": "depth pyrender",
    "pykeops": "search pykeops",
    "fpsample": "sampling fpsample",
    "torch-geometric": "import torch-geometric",
    "timm": "import timm",
}
SMALL = {
    "chamferdist": "distance chamferdist",
    "torch-points-kernels": "sampling torch_points_kernels",
    "nerfacc": "weights nerfacc",
    "gsplat": "import gsplat",
    "causal-conv1d": "mambas-call causal_conv1d",
    "mamba-ssm": "scan mamba_ssm",
}
MINKOWSKI = {"MinkowskiEngine": "convolution MinkowskiEngine"}
MMDET3D = {"mmcv": "suppression mmcv", "mmdet3d": "box mmdet3d"}


def proven(folder, checks, **fields):
    fields = {"gpus": "A100", "packages": list(checks), **fields}
    with new_site(folder / "site", ("files", "objects")) as site:
        report = site.make(write_recipe(folder / "libraries.yaml", **fields), "--no-bundle")
    assert report["status"] == "passed"
    on_cpu = statuses(report)
    assert {check: on_cpu.get(check) for check in checks.values()} == dict.fromkeys(
        checks.values(), "passed"
    )
    return report


@pytest.mark.parametrize("torch", [OLD, NEW], ids=["torch 2.0", "torch 2.8"])
def test_the_ready_wheels_work(tmp_path, torch):
    proven(tmp_path, READY, **torch)


@pytest.mark.parametrize(
    ("checks", "torch"),
    [(SMALL, MIDDLE), (MINKOWSKI, OLD), (MINKOWSKI, NEW), (MMDET3D, MIDDLE)],
    ids=["six small ones", "MinkowskiEngine on CUDA 11", "MinkowskiEngine on CUDA 12.8", "mmcv"],
)
def test_the_sources_compile_with_cuda(tmp_path, checks, torch):
    report = proven(tmp_path, checks, **torch)
    with_code = {one["package"] for one in report["coverage"] if one["verdict"] == "machine code"}
    assert {name.lower() for name in checks} - {"mmdet3d"} <= with_code


def test_mmdet3d_takes_the_mmcv_of_conda_forge(tmp_path):
    # 1.2.0 pins an open3d that has no wheel for this Python.
    fields = {"python": "3.11", "torch": "2.0.0", "torch_from": "conda-forge", "gpus": "cpu"}
    proven(tmp_path, MMDET3D, **fields, conda=["mmcv"], packages=["mmdet3d==1.1.1"])
