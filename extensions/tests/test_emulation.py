"""csrc/cuda.cu on CPU threads, through the package's own binding and Python code.

This proves the kernels' logic, barriers and launch shapes. It proves nothing of nvcc or a GPU.
"""

import functools
import importlib.util
import mmap
import re
import shutil
import subprocess
import sysconfig
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import test_searches
import torch
from pointnet2_ops import _ext, _kernels
from support import scattered

HERE = Path(__file__).resolve().parent
CSRC = HERE.parent / "pointnet2_ops" / "csrc"
PYTHON_HEADERS = Path(sysconfig.get_paths()["include"])
STREAM = 0x1234567890  # kStream in emulation/cuda_runtime.h
MAP_NORESERVE = 0x4000

# Few enough blocks that small input already takes each one round its loop again.
SMALL_GRID = "kMostBlocks = 65535", "kMostBlocks = 2"


def setUpModule():
    global folder
    if not shutil.which("g++"):
        raise unittest.SkipTest("g++ is not installed")
    if not (PYTHON_HEADERS / "Python.h").exists():
        raise unittest.SkipTest("Python's headers are not installed")
    folder = Path(tempfile.mkdtemp())
    compile_("-c", CSRC / "module.cpp", CSRC / "cpu.cpp")


def tearDownModule():
    shutil.rmtree(folder)


def compile_(*arguments):
    flags = ["-std=c++17", "-fPIC", "-pthread", "-ffp-contract=off", "-DWITH_CUDA"]
    flags += [f"-I{path}" for path in (HERE / "emulation", CSRC, PYTHON_HEADERS)]
    subprocess.run(["g++", *flags, *map(str, arguments)], cwd=folder, check=True)


@functools.lru_cache(maxsize=None)
def emulated_kernels(*edits):
    source = (CSRC / "cuda.cu").read_text()
    for old, new in edits:
        if source.count(old) != 1:
            raise LookupError(f"cuda.cu must hold {old!r} exactly once")
        source = source.replace(old, new)
    own = Path(tempfile.mkdtemp(dir=folder))
    (own / "cuda.cpp").write_text(re.sub(r"(\w+)<<<(.+)>>>\(", r"launch(\1, \2, ", source))
    # Each build keeps its own globals, and its own C++ library: the environment's may be too old.
    private = "-static-libstdc++", "-Wl,--exclude-libs,ALL", "-fno-gnu-unique"
    compile_("-shared", *private, own / "cuda.cpp", "module.o", "cpu.o", "-o", own / "kernels.so")
    spec = importlib.util.spec_from_file_location("_kernels", own / "kernels.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_on_stream(kernel, arrays, *sizes):
    for array in arrays:
        # Whatever the kernel fails to write must not be right by luck of the allocator.
        if array.dtype == torch.int32:
            array.fill_(-7)
    kernel(0, STREAM, *arrays, *sizes)


class Emulated(test_searches.Searches, unittest.TestCase):
    edits = ()

    def setUp(self):
        patch = mock.patch.multiple(
            _ext, _kernels=emulated_kernels(*self.edits), _run=run_on_stream
        )
        patch.start()
        self.addCleanup(patch.stop)


class EmulatedOnASmallGrid(Emulated):
    edits = (SMALL_GRID,)


class Launches(unittest.TestCase):
    def test_a_failed_launch_raises_and_the_next_one_works(self):
        xyz, found = torch.tensor(scattered(1, 4, 3)), torch.zeros(1, 4, 1, dtype=torch.int32)
        job = xyz, xyz, found, 1, 4, 4, 1, 1e-3
        with self.assertRaisesRegex(RuntimeError, "CUDA error.*invalid resource handle"):
            emulated_kernels().ball_query(0, STREAM + 1, *job)
        emulated_kernels().ball_query(0, STREAM, *job)
        self.assertEqual(found.flatten().tolist(), [0, 1, 2, 3])

    def test_offsets_beyond_32_bits(self):
        points = 2**30
        try:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
            untouched = mmap.mmap(-1, 3 * points * 12, flags)  # only pages in use take memory
        except OSError:
            self.skipTest("the system refuses 36 GiB of address space")
        xyz = torch.from_numpy(np.frombuffer(untouched, np.float32)).view(3, points, 3)
        for cloud in range(3):
            xyz[cloud, : cloud + 1] = 9
        for kernels, stream in (_kernels, None), (emulated_kernels(), STREAM):
            found = torch.zeros(3, dtype=torch.int32)
            kernels.ball_query(1, stream, xyz, torch.zeros(3, 3), found, 3, points, 1, 1, 1.0)
            self.assertEqual(found.tolist(), [1, 2, 3])


class BrokenKernels(unittest.TestCase):
    def assert_caught(self, test, *edits):
        case = Emulated(test)
        case.edits = edits
        result = case.run(unittest.TestResult())
        self.assertEqual(result.errors, [])
        self.assertEqual(len(result.failures), 1)

    def test_a_barrier_that_holds_only_a_warp(self):
        self.assert_caught(
            "test_sampling_beyond_a_block", ("__syncthreads();", "highest_in_warp(0);")
        )

    def test_a_reduction_that_forgets_warps(self):
        self.assert_caught("test_sampling_within_and_beyond_a_warp", ("< warps", "< 1"))

    def test_a_grid_that_does_not_stride(self):
        self.assert_caught(
            "test_balls_empty_partly_full_and_overfull", SMALL_GRID, ("+= stride", "+= rows")
        )
