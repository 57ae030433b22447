"""What only a real GPU can show: streams, devices, graphs and the limits of a grid."""

import unittest

import torch
from knn_cuda import KNN
from pointnet2_ops.pointnet2_utils import ball_query, furthest_point_sample, three_nn
from support import WithFastKernels, needs_gpu, needs_two_gpus, scattered


def all_searches(xyz):
    return [
        furthest_point_sample(xyz, 3),
        ball_query(0.5, 2, xyz, xyz),
        three_nn(xyz, xyz)[1],
        KNN(2, transpose_mode=True)(xyz, xyz)[1],
    ]


@needs_gpu
class OnGpu(unittest.TestCase):
    xyz = torch.tensor(scattered(4, 1500, 3))

    def assert_as_on_the_cpu(self, results, xyz):
        for result, expected in zip(results, all_searches(xyz)):
            self.assertTrue(torch.equal(result.cpu(), expected))

    def test_kernels_wait_for_earlier_work_on_the_current_stream(self):
        ready, late = self.xyz.cuda(), torch.zeros_like(self.xyz, device="cuda")
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            all_searches(ready)  # first launches and allocations synchronise, and would hide it
            torch.cuda._sleep(200_000_000)
            results = all_searches(late.copy_(ready))
        torch.cuda.synchronize()
        self.assert_as_on_the_cpu(results, self.xyz)

    @unittest.skipUnless(hasattr(torch.cuda, "graph"), "this torch has no CUDA graphs")
    def test_searches_can_be_captured_in_a_graph(self):
        static = torch.rand_like(self.xyz, device="cuda")
        all_searches(static)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = all_searches(static)
        static.copy_(self.xyz)
        graph.replay()
        self.assert_as_on_the_cpu(results, self.xyz)

    def test_more_clouds_and_queries_than_a_grid_has_blocks_and_threads(self):
        xyz = torch.tensor(scattered(2_200_000, 4, 3))
        self.assert_as_on_the_cpu(all_searches(xyz.cuda()), xyz)

    def test_memory_is_given_back(self):
        xyz = self.xyz.cuda()
        before = torch.cuda.memory_allocated()
        all_searches(xyz)
        self.assertLessEqual(torch.cuda.memory_allocated(), before)

    @needs_two_gpus
    def test_tensors_on_another_device_than_the_current_one(self):
        with torch.cuda.device(0):
            results = all_searches(self.xyz.to("cuda:1"))
            self.assertEqual(torch.cuda.current_device(), 0)
        self.assertEqual({result.device.index for result in results}, {1})
        self.assert_as_on_the_cpu(results, self.xyz)


class FastOnGpu(WithFastKernels, OnGpu):
    def test_a_large_cloud_can_be_sampled_in_a_graph(self):
        xyz = torch.tensor(scattered(2, 20000, 3))
        static, graph = torch.rand_like(xyz, device="cuda"), torch.cuda.CUDAGraph()
        furthest_point_sample(static, 50)
        with torch.cuda.graph(graph):
            chosen = furthest_point_sample(static, 50)
        static.copy_(xyz)
        graph.replay()
        self.assertTrue(torch.equal(chosen.cpu(), furthest_point_sample(xyz, 50)))
