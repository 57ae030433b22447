"""Written on purpose as for torch 1.0. `envbuild port` shows what it takes to build it today."""

import glob
import os

import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

os.environ["TORCH_CUDA_ARCH_LIST"] = "3.5;5.2;6.1"

extension = CppExtension
sources = ["csrc/vision.cpp", "csrc/cpu/ops.cpp"]
macros = []
flags = {"cxx": ["-O2", "-std=c++11"]}

if torch.cuda.is_available() and CUDA_HOME is not None:
    extension = CUDAExtension
    sources += sorted(glob.glob("csrc/cuda/*.cu"))
    macros += [("WITH_CUDA", None)]
    flags["nvcc"] = [
        "-O2",
        "-std=c++11",
        "-gencode",
        "arch=compute_35,code=sm_35",
        "-gencode=arch=compute_61,code=sm_61",
    ]

setup(
    name="legacy_boxes",
    version="0.1",
    packages=["legacy_boxes"],
    ext_modules=[
        extension("legacy_boxes._C", sources, define_macros=macros, extra_compile_args=flags)
    ],
    cmdclass={"build_ext": BuildExtension},
)
