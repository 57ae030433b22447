"""A block of ones under a kernel of ones."""

from __future__ import annotations

from envbuild_probe.library import BLOCK, CPU, Skipped, expect_block_sums


def check_convolution(device: str) -> None:
    import torch
    import torchsparse
    from torchsparse.nn import Conv3d

    batch_first = torchsparse.__version__ >= "2.1"
    if batch_first and device == CPU:
        raise Skipped("torchsparse 2.1 convolves only on a GPU")
    sites = torch.tensor(BLOCK, dtype=torch.int32, device=device).roll(0 if batch_first else -1, 1)
    layer = Conv3d(1, 1, kernel_size=3).to(device)
    torch.nn.init.ones_(layer.kernel)
    found = layer(torchsparse.SparseTensor(torch.ones(27, 1, device=device), sites))
    expect_block_sums(
        (found.C[:, 1:] if batch_first else found.C[:, :3]).tolist(), found.F.tolist()
    )
