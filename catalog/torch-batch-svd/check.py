"""The singular values of a diagonal matrix."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_diagonal(device: str) -> None:
    import torch
    from torch_batch_svd import svd

    matrix = torch.diag(torch.tensor([3.0, 2, 1], device=device))
    expect_close("the singular values", svd(matrix[None])[1], [[3, 2, 1]])
