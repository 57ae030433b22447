"""A full octree of ones under a kernel of ones."""

from __future__ import annotations

from envbuild_probe.library import expect_close


def check_convolution(device: str) -> None:
    import ocnn
    import torch

    octree = ocnn.octree.Octree(2, full_depth=2, device=device)
    for depth in range(3):
        octree.octree_grow_full(depth)
    layer = ocnn.nn.OctreeConv(1, 1, kernel_size=[3]).to(device)
    torch.nn.init.ones_(layer.weights)
    sums = layer(torch.ones(64, 1, device=device), octree, 2).flatten().tolist()
    expect_close("the sums", sorted(sums), [8] * 8 + [12] * 24 + [18] * 24 + [27] * 8)
