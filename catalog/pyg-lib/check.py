"""A matrix product with another factor for each segment."""

from __future__ import annotations

from envbuild_probe.library import expect_close


def check_segments(device: str) -> None:
    import torch
    from pyg_lib.ops import segment_matmul

    rows = torch.tensor([[1.0, 2], [3, 4], [5, 6]], device=device)
    factors = torch.stack([torch.eye(2), 2 * torch.eye(2)]).to(device)
    found = segment_matmul(rows, torch.tensor([0, 1, 3], device=device), factors)
    expect_close("the products", found, [[1, 2], [6, 8], [10, 12]], tolerance=0.01)
