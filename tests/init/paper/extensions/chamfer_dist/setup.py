import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

if torch.version.cuda:
    sources = ["chamfer.cpp", "chamfer_kernel.cu"]
    extension = CUDAExtension("chamfer", sources, define_macros=[("WITH_CUDA", None)])
else:
    extension = CppExtension("chamfer", ["chamfer.cpp"])

setup(
    name="chamfer",
    version="2.0.0",
    ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension},
)
