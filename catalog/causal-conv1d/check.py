"""Ones under a window of four ones."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_running_sum(device: str) -> None:
    import torch
    from causal_conv1d import causal_conv1d_fn

    sums = causal_conv1d_fn(torch.ones(1, 8, 5, device=device), torch.ones(8, 4, device=device))
    expect_close("the sums", sums[0, 0], [1, 2, 3, 4, 4])
