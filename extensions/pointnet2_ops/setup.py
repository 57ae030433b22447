import os
import runpy

import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

MODULE = "pointnet2_ops._kernels"
SOURCES = ["csrc/module.cpp", "csrc/cpu.cpp"]
CUDA_SOURCES = ["csrc/cuda.cu", "csrc/fast.cu"]
HEADERS = ["csrc/jobs.h", "csrc/gpu.cuh"]

# Neither compiler may fuse a multiplication with an addition: CPU and GPU then round alike and
# choose the same points. The C++ standard and the architectures are left to torch.
FLAGS = {
    "cxx": ["-O3", "-g0", "-ffp-contract=off", "-pthread"],
    "nvcc": ["-O3", "--fmad=false"],
}


def kernels():
    options = {"depends": HEADERS, "extra_compile_args": FLAGS, "extra_link_args": ["-pthread"]}
    if os.environ.get("FORCE_CUDA") != "1" and not torch.cuda.is_available():
        return CppExtension(MODULE, SOURCES, **options)
    if torch.version.cuda is None:
        raise SystemExit(f"FORCE_CUDA=1 is set, but torch {torch.__version__} has no CUDA.")
    if CUDA_HOME is None:
        raise SystemExit("No CUDA toolkit was found. Set CUDA_HOME to the one that holds bin/nvcc.")
    return CUDAExtension(
        MODULE, SOURCES + CUDA_SOURCES, define_macros=[("WITH_CUDA", None)], **options
    )


setup(
    name="pointnet2_ops",
    version=runpy.run_path("pointnet2_ops/_version.py")["__version__"],
    description="The PointNet++ operators for CUDA and CPU, with the API of pointnet2_ops 3.0.0",
    license="MIT",
    license_files=["LICENSE"],
    python_requires=">=3.7",
    install_requires=["torch>=1.9"],
    packages=["pointnet2_ops"],
    ext_modules=[kernels()],
    cmdclass={"build_ext": BuildExtension},
)
