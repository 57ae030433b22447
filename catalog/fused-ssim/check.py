"""A picture is wholly similar to itself."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_same_picture(device: str) -> None:
    import torch
    from fused_ssim import fused_ssim

    picture = torch.rand(1, 3, 32, 32, device=device)
    expect_close("the similarity", fused_ssim(picture, picture.clone()), 1, tolerance=1e-3)
