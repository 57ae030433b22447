"""pointnet2_ops's CUDA kernels on CPU threads, through the package's own binding and Python code.

This proves the kernels' logic, barriers and launch shapes. It proves nothing of nvcc or a GPU.
"""

import functools
import mmap
import unittest
from unittest import mock

import numpy as np
import test_searches
import torch
from emulating import SMALL_GRID, STREAM, emulated, failures_of, require_a_compiler
from pointnet2_ops import _ext, _fast, _kernels
from support import on_a_grid, scattered

MAP_NORESERVE = 0x4000
WITH_REDUCTIONS = "#if __CUDA_ARCH__ >= 800", "#if 1"

setUpModule = require_a_compiler
emulated_kernels = functools.partial(emulated, "pointnet2_ops")


def run_on_stream(kernel, arrays, *sizes):
    for array in arrays:
        # Whatever the kernel fails to write must not be right by luck of the allocator.
        if array is not None and array.dtype == torch.int32:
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


class Fast(Emulated):
    edits = (SMALL_GRID,)
    most_in_registers = _fast.MOST_IN_REGISTERS

    def setUp(self):
        super().setUp()
        patch = mock.patch.multiple(
            _fast, is_wanted=lambda _: True, MOST_IN_REGISTERS=self.most_in_registers
        )
        patch.start()
        self.addCleanup(patch.stop)

    def test_more_slots_than_a_warp_has_lanes(self):
        self.check_balls(scattered(1, 300, 3), scattered(1, 5, 3, seed=1), 0.8, 70)


class FastInBuckets(Fast):
    edits = (SMALL_GRID, WITH_REDUCTIONS)
    most_in_registers = 0

    def test_many_samples_pass_over_most_buckets(self):
        for make in scattered, on_a_grid:
            self.check_sampling(make(1, 1100, 3), 130)

    def test_buckets_with_several_points_for_each_lane(self):
        two_warps = "kSamplingThreads = kWarp * kWarp", "kSamplingThreads = 2 * kWarp"
        with mock.patch.object(_ext, "_kernels", emulated_kernels(*self.edits, two_warps)):
            self.check_sampling(scattered(1, 5000, 3), 40)

    def test_the_order_keeps_near_points_together(self):
        cloud = torch.tensor(scattered(1, 4096, 3))
        ordered = cloud[0, _fast.morton_order(cloud)[0]]
        self.assertLess((ordered[1:] - ordered[:-1]).norm(dim=1).mean(), 0.2)  # unordered: 1.3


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
    def assert_caught(self, test, *edits, kind=Emulated):
        self.assertEqual(failures_of(kind(test), *edits), 1)

    def test_a_box_that_is_taken_to_be_farther_than_it_is(self):
        test, edit = (
            "test_many_samples_pass_over_most_buckets",
            ("return nearest <", "return 4 * nearest <"),
        )
        self.assert_caught(test, edit, kind=FastInBuckets)

    def test_a_barrier_that_holds_only_a_warp(self):
        self.assert_caught(
            "test_sampling_beyond_a_block", ("__syncthreads();\n", "highest_in_warp(0);\n")
        )

    def test_a_reduction_that_forgets_warps(self):
        self.assert_caught("test_sampling_within_and_beyond_a_warp", ("< warps", "< 1"))

    def test_a_grid_that_does_not_stride(self):
        self.assert_caught(
            "test_balls_empty_partly_full_and_overfull", SMALL_GRID, ("+= stride", "+= rows")
        )
