"""Each corner of a unit cube has three neighbours at distance 1."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_cube(device: str) -> None:
    import torch
    from simple_knn._C import distCUDA2

    corners = torch.cartesian_prod(*[torch.tensor([0.0, 1])] * 3).to(device)
    expect_close("the mean squared distances", distCUDA2(corners), [1] * 8)
