"""Builds the way PyTorch3D's installation notes say that it does."""

import os

import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

if os.getenv("FORCE_CUDA") == "1" or (torch.cuda.is_available() and CUDA_HOME):
    nvcc = ["-std=c++17", *filter(None, os.getenv("NVCC_FLAGS", "").split(" "))]
    if "CC" in os.environ:
        nvcc.append(f"-ccbin={os.environ['CC']}")
    extension = CUDAExtension(
        "habits._C",
        ["csrc/module.cpp", "csrc/total.cu"],
        define_macros=[("WITH_CUDA", None), ("THRUST_IGNORE_CUB_VERSION_CHECK", None)],
        extra_compile_args={"cxx": ["-std=c++17"], "nvcc": nvcc},
    )
else:
    extension = CppExtension("habits._C", ["csrc/module.cpp"], extra_compile_args=["-std=c++17"])

setup(
    name="habits",
    version="1.0",
    packages=["habits"],
    install_requires=["iopath"],
    ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension},
)
