"""The choice between running, skipping and failing. A CPU torch plays a CUDA build's part."""

import pytest

from tests.support.planted_faults import Fault, only, overlay, probe_in, run_probe

CUDA_BUILD = Fault("", "", "torch.version", "cuda = '11.7'")
# What the original knn_cuda and pointnet2_ops do without a GPU.
ORIGINALS = [
    Fault("", "", "knn_cuda", "assert False, 'torch.cuda.is_available() is False.'"),
    Fault(
        "",
        "",
        "pointnet2_ops.pointnet2_utils",
        "def furthest_point_sample(*_): raise RuntimeError('CPU not supported')",
    ),
]


def test_require_gpu_fails_the_gpu_checks_alone(python, tmp_path):
    results = run_probe(python, tmp_path, "--require-gpu", *only("matmul"))
    assert results.code == 1
    assert results.names("failed", "cuda") == {"gpu", "matmul"}
    assert results.names("passed") == {"import torch", "matmul"}
    assert "--require-gpu, but torch is built for the CPU only" in results.text


def test_a_gpu_that_is_seen_but_does_not_work_fails(python, tmp_path):
    seen = Fault("", "", "torch.cuda", "is_available = lambda: True")
    path = [overlay(tmp_path, [CUDA_BUILD, seen])]
    results = run_probe(python, tmp_path, *only("matmul"), path=path)
    assert results.code == 1
    assert results.names("failed", "cuda") == {"gpu"}
    assert results["matmul", "cuda"]["reason"] == "`gpu` failed"


def test_a_slim_environment_names_the_gpu_that_it_lacks(python, tmp_path):
    code = "is_available = lambda: True; get_device_capability = lambda: (8, 6)"
    path = [overlay(tmp_path, [CUDA_BUILD, Fault("", "", "torch.cuda", code)])]
    probe = probe_in(tmp_path / "probe", slim_for=[90])
    results = run_probe(python, tmp_path, *only("gpu"), probe=probe, path=path)
    assert "has code only for sm_90. This GPU is sm_86" in results["gpu", "cuda"]["reason"]


def test_an_old_driver_is_the_reason_for_skipping(python, tmp_path):
    code = "is_available = lambda: warnings.warn('The NVIDIA driver is too old. Update it.')"
    path = [overlay(tmp_path, [CUDA_BUILD, Fault("", "", "torch.cuda", code)])]
    results = run_probe(python, tmp_path, *only("gpu"), path=path)
    assert results.code == 0
    assert results["gpu", "cuda"]["reason"] == "torch sees no GPU (The NVIDIA driver is too old)"


@pytest.mark.parametrize(("build", "status"), [([CUDA_BUILD], "skipped"), ([], "failed")])
def test_packages_for_cuda_alone_are_excused_only_in_a_cuda_build(python, tmp_path, build, status):
    path = [overlay(tmp_path, [*build, *ORIGINALS])]
    chosen = only("knn-cuda", "fps pointnet2_ops", "latency")
    results = run_probe(python, tmp_path, *chosen, path=path)
    assert results.names(status) == {"import knn-cuda", "knn knn_cuda", "fps pointnet2_ops"}
    assert results["latency"]["status"] == "passed"


def test_a_cpu_torch_fails_a_cuda_recipe(python, tmp_path):
    results = run_probe(python, tmp_path, probe=probe_in(tmp_path, cuda="11.8"))
    assert results.names("failed") == {"import torch"}
    assert "the recipe asks for CUDA 11.8" in results["import torch"]["reason"]
