import unittest

import torch
from knn_cuda import KNN
from pointnet2_ops.pointnet2_modules import PointnetFPModule, PointnetSAModule
from support import scattered


@unittest.skipUnless(hasattr(torch, "compile"), "this torch has no torch.compile")
class UnderTorchCompile(unittest.TestCase):
    def test_results_are_those_of_the_plain_model(self):
        down, up = PointnetSAModule([0, 8], 4, 0.5, 3).eval(), PointnetFPModule([8]).eval()
        neighbours = KNN(3, transpose_mode=True)

        def model(xyz):
            centres, features = down(xyz, None)
            dist, idx = neighbours(xyz, centres)
            return (dist, idx, up(xyz, centres, None, features))

        compiled = torch.compile(model, backend="aot_eager")  # the default needs a C++ compiler
        for seed in range(2):
            xyz = torch.tensor(scattered(2, 50, 3, seed=seed))
            for result, expected in zip(compiled(xyz), model(xyz)):
                torch.testing.assert_close(result, expected)
