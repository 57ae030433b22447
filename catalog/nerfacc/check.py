"""The weights of two samples on one ray."""

from __future__ import annotations

from envbuild_probe.library import CPU, Skipped, expect_close


def check_weights(device: str) -> None:
    import nerfacc
    import torch

    if nerfacc.__version__ < "0.5":
        raise Skipped("releases before 0.5 have another interface")
    alphas = torch.tensor([0.5, 0.5], device=device)
    if device == CPU:  # only the kernels take packed rays
        weights = nerfacc.render_weight_from_alpha(alphas[None])[0][0]
    else:
        rays = torch.tensor([[0, 2]], device=device)
        weights = nerfacc.render_weight_from_alpha(alphas, packed_info=rays)[0]
    expect_close("the weights", weights, [0.5, 0.25])
