"""Queries of zero attend to all alike, and so give the mean of the values."""

from __future__ import annotations

from envbuild_probe.library import Skipped, cpu_only, cuda_only, expect, expect_close


@cpu_only
def check_kernels(device: str) -> None:
    """xformers only warns when its library does not load."""
    import torch
    from xformers import _cpp_lib

    if not torch.version.cuda:
        raise Skipped("its kernels are all for CUDA")
    failure = getattr(_cpp_lib, "_cpp_library_load_exception", None)
    expect(failure is None, f"its compiled library did not load: {failure}")


@cuda_only
def check_attention(device: str) -> None:
    import torch
    from xformers.ops import memory_efficient_attention

    values = torch.arange(4, device=device).half().view(1, 4, 1, 1).repeat(1, 1, 1, 64)
    found = memory_efficient_attention(torch.zeros_like(values), values, values)
    expect_close("the attention", found[0, :, 0, 0], [1.5] * 4, tolerance=0.01)
