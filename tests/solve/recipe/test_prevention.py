"""Failures that people report, each stopped by `check` or by what locking is asked for."""

import pytest
from packaging.requirements import Requirement

from envbuild.knowledge.compat.versions import numbers
from envbuild.lock.provided import provided_by
from envbuild.solve.plan.locks import plan_with_lock
from envbuild.solve.recipe.loader import shipped_recipes
from tests.support.recipes import codes, load_plan, plan, refusal, verdict

LOCKED = [name for name in shipped_recipes() if plan_with_lock(load_plan(name).cell).lock]


def test_torch_version_abi():
    """One torch, from one place, and PyTorch3D made for that one."""
    planned = plan("torch: 2.3.1\ncuda: 11.8\npip: [torch, pytorch3d]")
    assert "pytorch 2.3.1.* cuda118*" in planned.conda
    assert not [line for line in (*planned.pip, *planned.torch_index) if "torch" in line]
    assert [source.name for source in planned.sources] == ["pytorch3d"]
    assert "Use the key `torch`" in refusal("torch: 2.3.1\nconda: [pytorch]").fix


def test_torch_lacks_gpu_arch():
    assert codes(verdict("torch: 2.6\ncuda: 12.4\ngpus: RTX 5090")) == [
        ("torch-lacks-gpu-arch", "error")
    ]
    assert not verdict("torch: 2.7\ntorch_from: pypi\ngpus: RTX 5090").ok
    assert codes(verdict("torch: 2.7\ncuda: 12.8\ngpus: RTX 5090")) == []


def test_nvcc_too_old_for_gpu():
    """An nvcc is never handed an architecture that it, or torch's builder, does not know."""
    image = "cuda: 11.7\ntoolchain: example.com/cuda:11.7"
    assert plan(f"torch: 2.0.0\ngpus: RTX 4090\n{image}").architectures == ("8.6+PTX",)
    assert plan("torch: 1.13.1\ngpus: RTX 4090").architectures == ("8.6+PTX",)
    found = verdict("torch: 2.8\nnvcc: 12.4\ngpus: [A100, RTX 5090]\npointnet2_ops:")
    assert (found.architectures, codes(found)) == (
        ("8.0+PTX",),
        [("extension-ptx-only", "warning")],
    )
    assert "first nvcc that knows it is 12.8" in found.findings[0].fix


def test_extension_lacks_gpu_arch():
    text = "torch: 2.3.1\ngpus: T4\npointnet2_ops:"
    assert codes(verdict(text, gpus=["V100"])) == [("extension-lacks-gpu-arch", "error")]
    assert codes(verdict(text, gpus=["A100"])) == [("extension-ptx-only", "warning")]


def test_empty_and_outdated_arch_lists():
    assert plan("torch: 2.11").architectures == ("7.5", "8.0", "8.6", "9.0", "10.0", "12.0+PTX")


def test_built_without_gpu_support():
    assert plan("torch: 2.3.1\npytorch3d:").sources[0].env == {"FORCE_CUDA": "1"}
    assert "FORCE_CUDA" not in plan("torch: 2.3.1+cpu\npytorch3d:").sources[0].env


def test_cuda13_template_visibility():
    flags = plan("cuda: 13.0\npytorch3d:").sources[0].env["NVCC_FLAGS"]
    assert "-static-global-template-stub=false" in flags.split()


def test_nvcc_torch_mismatch():
    assert codes(verdict("torch: 2.3.1\nnvcc: 11.8")) == [("nvcc-torch-mismatch", "error")]
    chosen = [plan(f"cuda: {cuda}\npointnet2_ops:").toolchain.nvcc for cuda in (10.2, 11.3, 12.4)]
    assert chosen == [None, "11.8", "12.4"]


def test_the_gcc_installs_beside_conda_forges_nvcc():
    """Its packages for CUDA 12.4 refuse gcc 13, although nvcc itself takes it."""
    assert "gxx_linux-64 11.*" in plan("cuda: 12.4\npointnet2_ops:").toolchain.conda


def test_gcc_too_new():
    assert codes(verdict("torch: 2.3.1\ngcc: 13")) == [("gcc-too-new", "error")]
    assert "gxx_linux-64 11.*" in plan("cuda: 11.8\npointnet2_ops:").toolchain.conda


def test_nvcc_gcc12_pybind11_bug():
    assert "gxx_linux-64 11.*" in plan("torch: 2.3.1\npointnet2_ops:").toolchain.conda
    assert codes(verdict("torch: 2.3.1\ngcc: 12")) == [("nvcc-gcc12-pybind11-bug", "warning")]


def test_missing_cuda_headers():
    needed = {"libcusparse-dev", "libcublas-dev", "libcusolver-dev", "cuda-cudart-dev", "cuda-cccl"}
    assert needed <= set(plan("cuda: 12.1\npointnet2_ops:").toolchain.conda)
    assert "nvidia-cuda-dev" in plan("cuda: 11.8\npointnet2_ops:").toolchain.debian


@pytest.mark.parametrize("line", ["pytorch3d", "pytorch3d==0.7.8"])
def test_missing_cuda_runtime_lib_and_package_not_on_index(line):
    """The index has only old wheels of PyTorch3D, built for CUDA 10.1, and is never asked."""
    planned = plan(f"python: 3.8\ntorch: 2.3.1\npip: [{line}]")
    assert not [one for one in planned.pip if "pytorch3d" in one]
    assert (planned.sources[0].kind, len(planned.sources[0].commit)) == ("git", 40)


def test_cpu_torch_installed():
    assert "pytorch 2.3.1.* cuda118*" in plan("torch: 2.3.1\ncuda: 11.8").conda
    pins = plan("torch: 2.3.1+cu118\ntorch_from: pytorch\ntorchvision:").torch_index
    assert pins == ("torch==2.3.1+cu118", "torchvision==0.18.1+cu118")
    assert "means cuda cpu" in refusal("cuda: 11.8\npip: [torchvision==0.18.1+cpu]").cause
    assert "does not go under" in refusal("conda: [cpuonly]").cause


def test_upstream_file_gone():
    dead = (
        "https://github.com/unlimblue/KNN_CUDA/releases/download/0.2/KNN_CUDA-0.2-py3-none-any.whl"
    )
    found = verdict(f"pip: ['{dead}']")
    assert codes(found) == [("upstream-file-gone", "error")]
    assert plan(f"packages: {{{found.findings[0].fix.split('`')[1]}}}").sources[0].kind == "shipped"


@pytest.mark.parametrize(
    ("old", "new", "bound", "beyond"),
    [
        ("torch: 2.2.2", "torch: 2.3.0", "numpy<2", "pip: [numpy>=2]"),
        ("torch: 2.2.2", "torch: 2.3.0", "numpy<2", "conda: [numpy=2]"),
        ("open3d: 0.18.0", "open3d: 0.19.0", "numpy<2", "pip: [numpy==2.1.0]"),
        ("torch: 2.0.0+cpu", "torch: 2.4.1+cpu", "mkl<2024.1", "conda: [mkl=2024.1]"),
        ("torch: 2.0.1", "torch: 2.3.1", "setuptools<70", "pip: [setuptools>=70]"),
    ],
)
def test_numpy2_abi_mkl_too_new_and_setuptools_too_new(old, new, bound, beyond):
    assert bound in plan(old).constraints
    assert codes(verdict(f"{old}\n{beyond}")) == [("bound-conflict", "error")]
    assert bound not in plan(new).constraints
    assert verdict(f"{new}\n{beyond}").ok


def test_missing_system_lib():
    assert "libgl1" in plan("pip: [open3d]").apt
    assert "libglib2.0-0" in plan("pip: [opencv-python]").apt


def test_offline_set_incomplete():
    assert {"fvcore", "iopath"} <= set(plan("torch: 2.3.1\npytorch3d: 0.7.7").pip)
    assert "fvcore" not in plan("torch: 2.3.1\npytorch3d: 0.7.8").pip
    assert "fvcore" in plan("torch: 2.3.1\npytorch3d: ./checkout").pip


def test_libstdcxx_too_old():
    assert "libstdcxx-ng >=14" in plan("torch: 2.8\ngcc: 14").conda


def test_glibc_too_old():
    assert codes(verdict("torch: 2.7\nglibc: 2.17")) == [("glibc-too-old", "error")]
    text = "glibc: 2.17\npip: [open3d]\npointnet2_ops:"
    assert codes(verdict(text)) == [("glibc-holds-package-back", "warning")]
    planned = plan(text)
    assert planned.glibc == "2.17"
    assert "numpy<2" in planned.constraints
    assert "sysroot_linux-64 2.17.*" in planned.toolchain.conda


def test_a_new_glibc_takes_conda_forges_early_torch():
    assert verdict("torch: 2.3.1\ntorch_from: conda-forge\ncuda: 11.8\nglibc: 2.41").ok


def test_driver_too_old():
    text = "torch: 2.1.2\ncuda: 12.1"
    found = verdict(text, driver="470.82.01")
    assert codes(found) == [("driver-too-old", "error")]
    assert "CUDA 11.8" in found.findings[0].fix
    assert verdict(text, driver="525").ok


def test_ptx_newer_than_driver():
    text = "torch: 2.3.1\ngpus: T4\npointnet2_ops:"
    assert codes(verdict(text, gpus=["RTX 3090"], driver="525.85"))[0] == (
        "ptx-newer-than-driver",
        "error",
    )
    assert verdict(text, gpus=["RTX 3090"], driver="530.30.02").ok
    assert verdict(text, driver="525.85").findings == []


def test_nvrtc_too_old_for_gpu():
    found = verdict("torch: 1.12.0+cu113\ngpus: RTX 4090")
    assert codes(found) == [("nvrtc-too-old-for-gpu", "warning")]
    assert verdict("torch: 2.4.1+cu118\ntorch_from: pytorch\ngpus: RTX 4090").findings == []


@pytest.mark.parametrize("name", LOCKED)
def test_the_shipped_locks_keep_these_promises(name):
    planned = load_plan(name)
    lock = plan_with_lock(planned.cell).lock
    torches = [one for one in (*lock.conda, *lock.wheels) if one.name in ("torch", "pytorch")]
    assert [numbers(one.version) for one in torches] == [numbers(planned.torch)]
    if torches[0].name == "pytorch":
        assert (f"cuda{planned.cuda.replace('.', '')}" if planned.cuda else "cpu") in torches[
            0
        ].file
    versions = {one.name: one.version for one in (*lock.conda, *lock.wheels)}
    for bound in map(Requirement, planned.constraints):
        assert bound.name not in versions or versions[bound.name] in bound.specifier
    present = {*versions, *provided_by(lock.conda), *(one.name for one in lock.sources)}
    assert {Requirement(line).name for line in planned.pip} <= present
    assert set(planned.apt) <= {one.name for one in (*lock.base, *lock.apt)}
    assert not [one for one in lock.wheels if one.name == "pytorch3d"]
    for compiler in (one for one in lock.toolchain.conda if one.name == "gxx_linux-64"):
        assert numbers(versions["libstdcxx-ng"])[0] >= numbers(compiler.version)[0]


@pytest.mark.parametrize(
    ("python", "asked", "glibc"),
    [("3.12", "open3d", "2.35"), ("3.12", "open3d==0.19", "2.31"), ("3.8", "open3d", "2.31")],
)
def test_glibc_is_raised_only_for_an_open3d_that_needs_it(python, asked, glibc):
    assert plan(f"python: '{python}'\ntorch: 2.3.1\npip: [{asked}]").glibc == glibc
