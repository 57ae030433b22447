import os
import runpy

from setuptools import setup


def with_kernel():
    """Only with FORCE_CUDA=1. Without it the package is plain Python, and works the same."""
    if os.environ.get("FORCE_CUDA") != "1" or not os.path.isdir("csrc"):
        return {}
    from torch.utils.cpp_extension import BuildExtension, CUDAExtension

    # No fused multiplication and addition: the kernel then rounds as torch's operators do.
    flags = {"cxx": ["-O2", "-g0"], "nvcc": ["-O3", "--fmad=false"]}
    sources = ["csrc/module.cpp", "csrc/search.cu"]
    kernel = CUDAExtension("knn_cuda._compiled", sources, extra_compile_args=flags)
    return {"ext_modules": [kernel], "cmdclass": {"build_ext": BuildExtension}}


# Not in pyproject.toml: no way of stating a licence there suits both old and new setuptools.
setup(
    name="knn_cuda",
    version=runpy.run_path("knn_cuda/_version.py")["__version__"],
    description="Exact k nearest neighbours for CUDA and CPU, with the API of KNN_CUDA 0.2",
    license="MIT",
    license_files=["LICENSE"],
    python_requires=">=3.7",
    install_requires=["torch>=1.9"],
    packages=["knn_cuda"],
    **with_kernel(),
)
