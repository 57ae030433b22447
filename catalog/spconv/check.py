"""A block of ones under a kernel of ones."""

from __future__ import annotations

from envbuild_probe.library import BLOCK, CPU, expect, expect_block_sums


def check_convolution(device: str) -> None:
    import torch
    from spconv.core_cc.csrc.sparse.all import SpconvOps
    from spconv.pytorch import ConvAlgo, SparseConvTensor, SubMConv3d

    expect(device == CPU or not SpconvOps.is_cpu_only_build(), "this spconv is built for the CPU")
    sites = torch.tensor(BLOCK, dtype=torch.int32, device=device)
    algorithm = ConvAlgo.Native if device == CPU else None
    layer = SubMConv3d(1, 1, 3, bias=False, algo=algorithm).to(device)
    torch.nn.init.ones_(layer.weight)
    found = layer(SparseConvTensor(torch.ones(27, 1, device=device), sites, [3, 3, 3], 1))
    expect_block_sums(found.indices[:, 1:].tolist(), found.features.tolist())
