"""A scan that forgets nothing is a cumulative sum. The CPU has only the plain PyTorch one."""

from __future__ import annotations

from envbuild_probe.library import CPU, expect_close


def check_scan(device: str) -> None:
    import torch
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn, selective_scan_ref

    scan = selective_scan_ref if device == CPU else selective_scan_fn
    values = torch.tensor([[[1.0, 2, 3, 4]]], device=device)
    ones, no_decay = torch.ones_like(values), torch.zeros(1, 1, device=device)
    expect_close("the scan", scan(values, ones, no_decay, ones, ones), [[[1, 3, 6, 10]]])
