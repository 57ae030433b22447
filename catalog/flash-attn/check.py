"""Queries of zero attend to all alike, and so give the mean of the values."""

from __future__ import annotations

from envbuild_probe.library import Skipped, cuda_only, expect_close


@cuda_only
def check_attention(device: str) -> None:
    import torch
    from flash_attn import flash_attn_func

    if torch.cuda.get_device_capability() < (8, 0):
        raise Skipped("flash-attn needs sm_80 or later")
    values = torch.arange(4, device=device).half().view(1, 4, 1, 1).repeat(1, 1, 1, 64)
    found = flash_attn_func(torch.zeros_like(values), values, values)
    expect_close("the attention", found[0, :, 0, 0], [1.5] * 4, tolerance=0.01)
