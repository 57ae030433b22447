"""The distance between two points."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_distance(device: str) -> None:
    import torch
    from kaolin.metrics.pointcloud import chamfer_distance

    origin, far = torch.zeros(1, 1, 3, device=device), torch.tensor([[[1.0, 2, 2]]], device=device)
    expect_close("both squared distances", chamfer_distance(origin, far), [18])
