"""The nearest of three numbers, by a formula that is compiled at run time."""

from __future__ import annotations

from envbuild_probe.library import expect_close


def check_search(device: str) -> None:
    import torch
    from pykeops.torch import LazyTensor

    points = LazyTensor(torch.tensor([[[0.0], [1], [3]]], device=device))
    query = LazyTensor(torch.tensor([[[2.9]], [[0.1]]], device=device))
    expect_close("the nearest", query.sqdist(points).argmin(dim=1), [[2], [0]])
