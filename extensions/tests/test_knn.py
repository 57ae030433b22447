import itertools
import unittest
from unittest import mock

import knn_cuda
import numpy as np
import torch
from knn_cuda import KNN, _search, knn
from support import (
    OnDevice,
    WithFastKernels,
    export_to_onnx,
    nearest,
    needs_gpu,
    needs_tracer,
    on_a_grid,
    scattered,
)


class Neighbours(OnDevice):
    def check(self, ref, query, k):
        dist, idx = KNN(k, transpose_mode=True)(self.tensor(ref), self.tensor(query))
        expected_dist, expected_idx = nearest(query, ref, k)
        self.assert_equal(idx, expected_idx)
        np.testing.assert_allclose(dist.cpu().numpy(), expected_dist, rtol=3e-7)
        self.assert_dense(dist, torch.float32)
        self.assert_dense(idx, torch.int64)

    def test_every_k_of_small_clouds_with_ties_to_the_lower_index(self):
        for points in 1, 2, 3, 7, 16, 33, 70:
            for k in range(1, points + 1):
                with self.subTest(points=points, k=k):
                    self.check(on_a_grid(2, points, 3), on_a_grid(2, 4, 3, seed=k), k)

    def test_larger_clouds_and_other_dimensions(self):
        sizes = (1024, 3, 32), (50176, 3, 128), (30001, 5, 400), (999, 1, 1), (300, 64, 20)
        for make, (points, axes, k) in itertools.product((scattered, on_a_grid), sizes):
            with self.subTest(make=make.__name__, points=points):
                self.check(make(2, points, axes), make(2, 7, axes, seed=1), k)

    def test_neighbours_that_lie_together_in_the_cloud(self):
        line = np.sort(scattered(1, 5000, 1), axis=1)
        self.check(line, line[:, [0, 2500, 4999]], 40)

    def test_chunks_that_divide_neither_clouds_nor_queries(self):
        for chunk in 1, 150, 1000, 2100:
            patched = mock.patch.multiple(_search, CPU_CHUNK=chunk, GPU_CHUNK=chunk)
            with self.subTest(chunk=chunk), patched:
                self.check(scattered(7, 50, 3), scattered(7, 11, 3, seed=1), 5)

    def test_far_from_the_origin_a_point_is_its_own_neighbour(self):
        cloud = scattered(1, 500, 3) + np.float32(4000)
        self.check(cloud, cloud, 4)
        dist, _ = KNN(1, True)(self.tensor(cloud), self.tensor(cloud))
        self.assert_equal(dist, np.zeros((1, 500, 1)))

    def test_default_layout_has_coordinates_first(self):
        ref, query = scattered(2, 40, 3), scattered(2, 6, 3, seed=1)
        dist, idx = KNN(4)(self.tensor(ref).transpose(1, 2), self.tensor(query).transpose(1, 2))
        self.assert_close(dist.transpose(1, 2), nearest(query, ref, 4)[0])
        self.assert_equal(idx.transpose(1, 2), nearest(query, ref, 4)[1])
        self.assert_dense(dist, torch.float32)
        self.assert_dense(idx, torch.int64)

    def test_unbatched_input(self):
        ref, query = scattered(10, 3), scattered(5, 3, seed=1)
        self.check(ref, query, 1)
        _, idx = knn(self.tensor(ref).t(), self.tensor(query).t(), 2)
        self.assert_equal(idx, nearest(query, ref, 2)[1].T)

    def test_other_dtypes_are_searched_as_float32(self):
        ref = on_a_grid(1, 30, 3) * 4
        for dtype in torch.float64, torch.float16, torch.bfloat16, torch.int64:
            cloud = self.tensor(ref).to(dtype)
            dist, idx = KNN(3, True)(cloud, cloud)
            self.assert_equal(idx, nearest(ref, ref, 3)[1])
            self.assert_dense(dist, torch.float32)

    def test_autocast_and_tf32_change_nothing(self):
        self.addCleanup(
            setattr, torch.backends.cuda.matmul, "allow_tf32", torch.backends.cuda.matmul.allow_tf32
        )
        torch.backends.cuda.matmul.allow_tf32 = True
        autocast = getattr(
            torch, "autocast", lambda _: torch.cuda.amp.autocast(self.device != "cpu")
        )
        with autocast(self.device):
            self.check(scattered(2, 2000, 3), scattered(2, 50, 3, seed=1), 16)

    def test_points_that_are_not_finite_come_last(self):
        ref = self.tensor([[np.nan], [2.0], [-np.inf], [1.0], [np.inf]])
        dist, idx = KNN(5, True)(ref, self.tensor([[0.0], [np.nan], [np.inf]]))
        self.assert_equal(idx, [[3, 1, 0, 2, 4], [0, 1, 2, 3, 4], [0, 1, 2, 3, 4]])
        self.assert_equal(dist, [[1, 2] + [np.inf] * 3, [np.inf] * 5, [np.inf] * 5])

    def test_padding_is_never_a_neighbour(self):
        _, idx = KNN(3, True)(self.tensor([[np.nan]] * 36 + [[1.0]]), self.tensor([[0.0]]))
        self.assert_equal(idx, [[36, 0, 1]])

    def test_empty_results(self):
        for clouds, points, queries, k in (0, 5, 4, 2), (2, 5, 0, 2), (2, 5, 4, 0), (2, 0, 4, 0):
            self.check(scattered(clouds, points, 3), scattered(clouds, queries, 3), k)

    def test_inputs_are_left_alone_and_get_no_gradient(self):
        values = scattered(1, 8, 3)
        cloud = self.tensor(values).requires_grad_()
        dist, _ = KNN(2, True)(cloud, cloud)
        self.assertFalse(dist.requires_grad)
        KNN(1)(cloud[0], cloud[0])[0].add_(1)  # autograd would refuse this on a view
        self.assert_equal(cloud, values)

    @needs_tracer
    def test_a_traced_model_searches_its_new_input(self):
        traced = torch.jit.trace(KNN(3, True), (self.tensor(scattered(1, 20, 3)),) * 2)
        cloud = scattered(1, 30, 3, seed=1)
        _, idx = traced(self.tensor(cloud), self.tensor(cloud))
        self.assert_equal(idx, nearest(cloud, cloud, 3)[1])


class OnCpu(Neighbours, unittest.TestCase):
    def test_no_buffer_grows_with_points_times_queries(self):
        self.addCleanup(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            KNN(4, True)(torch.rand(1, 20000, 3), torch.rand(1, 200, 3))
        largest = max(event.self_cpu_memory_usage for event in profile.function_events)
        self.assertTrue(0 < largest < 20000 * 200 * 4 / 8, largest)


@needs_gpu
class OnGpu(Neighbours, unittest.TestCase):
    device = "cuda"


@needs_gpu
class FastOnGpu(WithFastKernels, OnGpu):
    pass


class Interface(unittest.TestCase):
    def test_version_and_state(self):
        self.assertEqual(knn_cuda.__version__, "0.2+envbuild")
        module = KNN(3, transpose_mode=True)
        self.assertEqual((module.k, module._t, dict(module.state_dict())), (3, True, {}))

    def test_the_originals_extension_counts_from_one(self):
        points = knn_cuda._T(torch.tensor(scattered(3, 2)), True)
        _, idx = knn_cuda.load_cpp_ext("knn").knn(points, points, 1)
        self.assertEqual(idx.tolist(), [[1, 2, 3]])

    def test_mistakes_are_named(self):
        for error, text, module, ref, query in (
            (AssertionError, "batch sizes differ", KNN(1, True), (2, 9, 3), (3, 9, 3)),
            (ValueError, "k=10 neighbours among 9", KNN(10, True), (2, 9, 3), (2, 4, 3)),
            (ValueError, "k=-1", KNN(-1, True), (2, 9, 3), (2, 4, 3)),
            (ValueError, "transpose_mode=False reads", KNN(1), (10, 3), (5, 3)),
            (ValueError, "same coordinates", KNN(1, True), (9, 0), (4, 0)),
            (ValueError, "three axes, or both two", KNN(1, True), (1, 9, 3), (4, 3)),
            (TypeError, "integer", KNN(1.5, True), (9, 3), (4, 3)),
        ):
            with self.subTest(text), self.assertRaisesRegex(error, text):
                module(torch.zeros(ref), torch.zeros(query))

    def test_onnx_export_fails_rather_than_recording_constants(self):
        with self.assertRaisesRegex(RuntimeError, "has no ONNX operator"):
            export_to_onnx(KNN(1), torch.rand(1, 3, 5), torch.rand(1, 3, 2))

    def test_arrays_and_mixed_devices_are_refused(self):
        with self.assertRaisesRegex(TypeError, "ref must be a tensor, not ndarray"):
            KNN(1)(scattered(3, 3), torch.zeros(3, 3))
        with self.assertRaisesRegex(RuntimeError, "ref is on cpu, but query is on meta"):
            KNN(1)(torch.zeros(3, 3), torch.empty(3, 3, device="meta"))
