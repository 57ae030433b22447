"""knn_cuda's CUDA kernel on CPU threads. This proves its logic, and nothing of nvcc or a GPU."""

import unittest
from unittest import mock

import numpy as np
import test_knn
from emulating import SMALL_GRID, STREAM, emulated, failures_of, require_a_compiler
from knn_cuda import _kernel
from support import on_a_grid, scattered

setUpModule = require_a_compiler


class Emulated(test_knn.Neighbours, unittest.TestCase):
    edits = (SMALL_GRID,)
    # Too much for threads that take turns, or not about the kernel.
    test_every_k_of_small_clouds_with_ties_to_the_lower_index = None
    test_larger_clouds_and_other_dimensions = None
    test_chunks_that_divide_neither_clouds_nor_queries = None
    test_far_from_the_origin_a_point_is_its_own_neighbour = None
    test_autocast_and_tf32_change_nothing = None

    def setUp(self):
        search = emulated("knn_cuda", *self.edits).search
        patch = mock.patch.multiple(
            _kernel, is_wanted=lambda _: True, _launch=lambda _, *job: search(STREAM, *job)
        )
        patch.start()
        self.addCleanup(patch.stop)

    def test_each_size_of_list_with_ties_to_the_lower_index(self):
        for points, k in (
            (1, 1),
            (33, 33),
            (200, 32),
            (300, 64),
            (700, 65),
            (1100, 256),
            (1500, 512),
        ):
            with self.subTest(points=points, k=k):
                self.check(on_a_grid(2, points, 3), on_a_grid(2, 2, 3, seed=k), k)

    def test_every_tile_is_visited_once(self):
        for tiles in range(1, 14):
            self.check(scattered(1, 32 * tiles, 2), scattered(1, 1, 2), 32 * tiles)

    def test_other_dimensions(self):
        for axes in 1, 2, 4, 17:
            self.check(scattered(3, 150, axes), scattered(3, 3, axes, seed=1), 5)

    def test_more_neighbours_than_the_kernel_holds(self):
        self.check(scattered(1, 600, 3), np.zeros((1, 1, 3), np.float32), 513)


class BrokenKernels(unittest.TestCase):
    def test_a_hop_that_comes_round_too_soon(self):
        case = Emulated("test_every_tile_is_visited_once")
        self.assertEqual(failures_of(case, ("divisor == 1", "divisor >= 1")), 1)

    def test_a_bar_that_is_too_low(self):
        case = Emulated("test_other_dimensions")
        self.assertEqual(failures_of(case, ("keys[k - 1]", "keys[0]")), 1)
