"""Sampling and searching on a line."""

from __future__ import annotations

from envbuild_probe.library import CPU, cpu_only, expect_close


def check_sampling(device: str) -> None:
    import torch
    from torch_points_kernels import furthest_point_sample, points_cpu

    line = torch.tensor([[[1.0 + step, 0, 0] for step in range(9)]], device=device)
    # On the CPU the public function starts at random.
    found = points_cpu.fps(line, 3, False) if device == CPU else furthest_point_sample(line, 3)
    expect_close("the samples", found, [[0, 8, 4]])


@cpu_only
def check_neighbours(device: str) -> None:
    import torch
    from torch_points_kernels import knn

    points = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]])
    expect_close("the nearest", knn(points, torch.tensor([[[2.9, 0, 0]]]), 2)[0], [[[2, 1]]])
