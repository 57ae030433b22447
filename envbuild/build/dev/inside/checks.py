"""Compile something with each part of the toolchain that the environment holds, and run it.

Each check runs in a folder of its own. The sources avoid torch/extension.h, which takes minutes.
"""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from envbuild_dev import PARTS
from envbuild_probe.library import CPU, CUDA, Skipped, cpu_only, expect
from envbuild_probe.model import Outcome

_C = """
#include <Python.h>
long twice(PyObject* number) { return 2 * PyLong_AsLong(number); }
"""
_CXX = """
#include <numeric>
#include <vector>
extern "C" int total(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  return std::accumulate(numbers.begin(), numbers.end(), 0);
}
"""
# A std::string crosses into torch here, so a wrong C++ ABI shows.
_EXTENSION = """
#include <c10/core/Device.h>
extern "C" int index_of(const char* device) { return c10::Device(std::string(device)).index(); }
"""
_KERNEL = """
extern "C" __global__ void add_squares(int* total) { atomicAdd(total, threadIdx.x * threadIdx.x); }
"""
_LAUNCH = """
extern "C" int runtime_version() { return CUDART_VERSION; }
extern "C" int sum_of_squares(int count) {
  int *on_device, total = 0;
  if (cudaError_t error = cudaMalloc(&on_device, sizeof total)) return -error;
  cudaMemset(on_device, 0, sizeof total);
  add_squares<<<1, count>>>(on_device);
  if (cudaError_t error = cudaGetLastError()) return -error;
  cudaError_t error = cudaMemcpy(&total, on_device, sizeof total, cudaMemcpyDeviceToHost);
  return error ? -error : total;
}
"""


def _variable(name: str) -> str:
    """Return a variable that activation sets. Without activation, skip the check."""
    if name not in os.environ and os.getenv("CONDA_PREFIX") != sys.prefix:
        raise Skipped(f"the environment is not activated, so {name} is not set")
    expect(name in os.environ, f"{name} is not set")
    return os.environ[name]


def _compile(variable: str, name: str, source: str, *flags: str) -> str:
    """Compile a source with the compiler that `variable` names, and return the library's path."""
    Path(name).write_text(source)
    compiler = _variable(variable)
    library = os.path.abspath("built.so")
    code = subprocess.call(
        [*shlex.split(compiler), name, "-shared", "-fPIC", "-o", library, *flags]
    )
    expect(code == 0, f"{compiler} could not compile {name}")
    return library


def _load(name: str, source: str) -> Any:
    """Compile a source with torch's own builder, and load the library."""
    _variable("CXX")
    from torch.utils import cpp_extension

    Path(name).write_text(source)
    cpp_extension.load("built", [name], build_directory=os.getcwd(), is_python_module=False)
    return ctypes.CDLL(os.path.abspath("built.so"))


def _expect_equal(what: str, got: int, wanted: int) -> None:
    expect(got == wanted, f"{what} is {got}, and should be {wanted}")


def _gcc(device: str) -> None:
    """Check that gcc compiles against Python's headers."""
    library = ctypes.PyDLL(_compile("CC", "twice.c", _C, f"-I{sysconfig.get_path('include')}"))
    _expect_equal("twice 21", library.twice(ctypes.py_object(21)), 42)


def _gxx(device: str) -> None:
    """Check that g++ compiles against the standard library."""
    library = ctypes.CDLL(_compile("CXX", "total.cpp", _CXX))
    _expect_equal("the sum of 1 to 10", library.total(10), 55)


def _extension(device: str) -> None:
    """Check that torch's builder compiles against torch, with the right C++ ABI."""
    _expect_equal("the index of cuda:3", _load("index.cpp", _EXTENSION).index_of(b"cuda:3"), 3)


def _nvrtc(device: str) -> Outcome:
    """Check that NVRTC compiles a kernel with CUDA's headers, which needs no GPU."""
    home = _variable("CUDA_PATH")
    expect(os.path.isfile(f"{home}/include/nvrtc.h"), f"{home}/include has no nvrtc.h")
    nvrtc = ctypes.CDLL(f"{home}/lib64/libnvrtc.so")
    program = ctypes.c_void_p()
    source = f"#include <cuda_fp16.h>\n{_KERNEL}".encode()
    options = (ctypes.c_char_p * 1)(os.fsencode(f"-I{home}/include"))
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None)
    code = nvrtc.nvrtcCompileProgram(program, 1, options)
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    nvrtc.nvrtcGetProgramLog(program, log)
    expect(code == 0, f"NVRTC ended with {code}: {log.value.decode(errors='replace')}")
    return Outcome(reason="compiled a kernel, and did not run it")


def _nvcc(device: str) -> Outcome:
    """Check that nvcc compiles a kernel, and run it if there is a GPU."""
    architectures = _variable("TORCH_CUDA_ARCH_LIST")
    library = _load("squares.cu", f"#include <cublas_v2.h>\n{_KERNEL}{_LAUNCH}")
    if device == CUDA:
        _expect_equal("the sum of the squares below 10", library.sum_of_squares(10), 285)
        return Outcome(reason="compiled a kernel, and ran it")
    import torch

    major = int(torch.version.cuda.split(".")[0])
    _expect_equal("the major version of CUDA's headers", library.runtime_version() // 1000, major)
    return Outcome(reason=f"compiled a kernel for {architectures}, and ran only its host code")


_nvcc.devices = (CPU, CUDA)  # type: ignore[attr-defined]
if "c" in PARTS:
    check_gcc = cpu_only(_gcc)
if "c++" in PARTS:
    check_gxx = cpu_only(_gxx)
    check_extension = cpu_only(_extension)
if "cuda-headers" in PARTS:
    check_nvrtc = cpu_only(_nvrtc)
if "nvcc" in PARTS:
    check_nvcc = _nvcc
