"""One wide red Gaussian, half opaque, on black."""

from __future__ import annotations

from typing import Any

from envbuild_probe.library import Skipped, cuda_only, expect_close


@cuda_only
def check_picture(device: str) -> None:
    import gsplat
    import torch

    if not hasattr(gsplat, "rasterization"):
        raise Skipped("releases before 1.0 have another interface")

    def tensor(values: Any) -> Any:
        return torch.tensor(values, dtype=torch.float32, device=device)

    colours = gsplat.rasterization(
        means=tensor([[0, 0, 5]]),
        quats=tensor([[1, 0, 0, 0]]),
        scales=tensor([[3, 3, 0.1]]),
        opacities=tensor([0.5]),
        colors=tensor([[1, 0, 0]]),
        viewmats=torch.eye(4, device=device)[None],
        Ks=tensor([[[32, 0, 16], [0, 32, 16], [0, 0, 1]]]),
        width=32,
        height=32,
    )[0]
    expect_close("the centre", colours[0, 16, 16], [0.5, 0, 0], tolerance=0.02)
