"""Checks of libraries that cpu-pt200 lacks, and the oldest Python and torch: all real."""

import os
import shutil
import subprocess

import pytest
from uv import find_uv_bin

from envbuild.core.files import remove_tree
from envbuild.store.settings import pip_mirrors
from tests.support.planted_faults import (
    Fault,
    changed,
    expect_caught,
    only,
    overlay,
    probe_in,
    run_probe,
)

pytestmark = pytest.mark.full


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    remove_tree(tmp_path)


def wheels(python, folder, *requirements):
    """A folder for PYTHONPATH."""
    mirrors = pip_mirrors()
    install = [find_uv_bin(), "--system-certs", "--no-cache", "pip", "install", "--python", python]
    subprocess.run(
        [*install, "--default-index", mirrors.urls[0], "--target", folder, *requirements],
        env=os.environ | mirrors.transport.variables(),
        check=True,
    )
    return folder


def conda_python(folder, *specs):
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    create = ["micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, "-r", folder / "root", "-p", folder / "env", *specs], check=True)
    return folder / "env/bin/python"


def expect_passing_until_broken(python, folder, path, *rounds):
    names = {fault.check for fault in rounds[0]}
    healthy = run_probe(python, folder, *only(*names), path=path)
    assert healthy.names("passed") == {"import torch", *names}, healthy.text
    for faults in rounds:
        broken = [overlay(folder / "overlay", faults), *path]
        expect_caught(run_probe(python, folder, *only(*names), path=broken), faults)


def test_onnx(python, folder):
    site = wheels(python, folder / "site", "onnx==1.16.2", "onnxruntime==1.18.1", "numpy<2")
    runtime = changed(
        "onnx", "onnxruntime's score", "onnxruntime", "InferenceSession.run", "lambda r: [-r[0]]"
    )
    # An exporter that drops an activation.
    exporter = Fault(
        "onnx",
        "onnxruntime's score",
        "torch.nn.functional",
        "real = relu\nrelu = lambda x, **_: x if torch.onnx.is_in_onnx_export() else real(x)",
    )
    expect_passing_until_broken(python, folder, [site], [runtime], [exporter])


def test_open3d(python, folder):
    site = wheels(python, folder / "site", "open3d-cpu==0.19.0", "numpy<2")
    # This also writes the .pyc files, without which every check would compile them anew.
    warm = [python, "-c", "import open3d"]
    first = subprocess.run(warm, env={"PYTHONPATH": site}, capture_output=True, text=True)
    if "cannot open shared object file" in first.stderr:
        pytest.skip(f"Open3D lacks a system library: {first.stderr.splitlines()[-1]}")
    faults = [
        changed(
            "knn open3d",
            "should be one at",
            "open3d",
            "geometry.KDTreeFlann.search_knn_vector_3d",
            "lambda r: (r[0], list(r[1])[::-1], r[2])",
        ),
        Fault(
            "fps open3d",
            "but the farthest is",
            "open3d",
            "geometry.PointCloud.farthest_point_down_sample = "
            "lambda cloud, count: cloud.uniform_down_sample(8)",
        ),
        changed(
            "ply open3d",
            "binary.ply",
            "open3d",
            "io.read_triangle_mesh",
            "lambda mesh: mesh.translate([0.01, 0, 0])",
        ),
        Fault("obj open3d", "mesh.obj", "open3d", ""),  # from the fault above
    ]
    expect_passing_until_broken(python, folder, [site], faults)


def test_torch_cluster(folder):
    python = conda_python(folder, "python=3.11", "pytorch=2.7.1=cpu_generic*", "pytorch_cluster")
    faults = [
        changed(
            "knn torch_cluster",
            "should be one at",
            "torch_cluster",
            "knn",
            "lambda pairs: torch.stack([pairs[0], pairs[1] ^ 1])",
        ),
        changed(
            "fps torch_cluster",
            "but the farthest is",
            "torch_cluster",
            "fps",
            "lambda indices: indices.sort().values",
        ),
    ]
    expect_passing_until_broken(python, folder, [], faults)


def test_the_oldest_python_and_torch(roomy_shm, folder):
    python = conda_python(folder, "python=3.7", "pytorch=1.9.0=cpu*")
    imports = {"numpy": [], "libffi": []}
    probe = probe_in(folder / "probe", imports=imports, commands=["python -c 'import torch'"])
    results = run_probe(python, folder, probe=probe)
    assert results.code == 0, results.text
    assert results.names("skipped") == {"import libffi"}
    assert {"import numpy", "dataloader", "distributed", "memory"} <= results.names("passed")
