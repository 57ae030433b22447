import os

import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

if torch.cuda.is_available() or os.getenv("FORCE_CUDA") == "1":
    sources = ["csrc/module.cpp", "csrc/squares.cu"]
    extension = CUDAExtension("squares._C", sources, libraries=["cusparse"])
else:
    extension = CppExtension("squares._C", ["csrc/module.cpp"])
setup(
    name="squares",
    version="1",
    packages=["squares"],
    ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension},
)
