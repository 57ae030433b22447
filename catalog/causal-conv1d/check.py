"""Ones under a window of four ones, and the call that copies of Mamba make."""

from __future__ import annotations

from envbuild_probe.library import Skipped, cpu_only, cuda_only, expect, expect_close


@cuda_only
def check_running_sum(device: str) -> None:
    import torch
    from causal_conv1d import causal_conv1d_fn

    sums = causal_conv1d_fn(torch.ones(1, 8, 5, device=device), torch.ones(8, 4, device=device))
    expect_close("the sums", sums[0, 0], [1, 2, 3, 4, 4])


@cpu_only
def check_mambas_call(device: str) -> None:
    """It must get as far as the compiled code, which then refuses the CPU."""
    import causal_conv1d
    import causal_conv1d_cuda
    import torch

    if causal_conv1d.__version__.startswith(("1.0.", "1.1.")):
        raise Skipped("releases before 1.2 take other arguments")
    said = ""
    try:
        values, window = torch.ones(1, 8, 5), torch.ones(8, 4)
        causal_conv1d_cuda.causal_conv1d_fwd(values, window, None, None, None, None, True)
    except RuntimeError as error:
        said = str(error)
    expect("is_cuda" in said, f"the compiled code did not ask for a GPU: {said}")
