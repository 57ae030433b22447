"""The search itself, in torch's own kernels and in chunks of bounded memory."""

from __future__ import annotations

import torch
from torch import Tensor


def nearest(ref: Tensor, query: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """float32 (B, D, N) and (B, D, M) to distances and indices, each (B, M, k)."""
    clouds, _, points = ref.shape
    queries = query.shape[2]
    keys = ref.new_empty((clouds, queries, k), dtype=torch.int64)
    rows = max(1, 2**22 // max(1, points))
    index = torch.arange(points, device=ref.device)
    for cloud in range(clouds):
        for row in range(0, queries, rows):
            pairs = zip(ref[cloud], query[cloud, :, row : row + rows])
            squared = sum((one - other.unsqueeze(1)).square_() for one, other in pairs)
            ranked = squared.view(torch.int32).long() * 2**32 + index
            keys[cloud, row : row + rows] = ranked.topk(k, largest=False).values
    return (keys >> 32).int().view(torch.float32).sqrt(), keys & (2**32 - 1)
