"""A block of ones under a kernel of ones."""

from __future__ import annotations

from envbuild_probe.library import BLOCK, expect_block_sums


def check_convolution(device: str) -> None:
    import MinkowskiEngine as engine
    import torch

    sites = torch.tensor(BLOCK, dtype=torch.int32, device=device)
    layer = engine.MinkowskiConvolution(1, 1, kernel_size=3, dimension=3).to(device)
    torch.nn.init.ones_(layer.kernel)
    found = layer(engine.SparseTensor(torch.ones(27, 1, device=device), sites))
    expect_block_sums(found.C[:, 1:].tolist(), found.F.tolist())
