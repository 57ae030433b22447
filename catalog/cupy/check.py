"""A kernel that is compiled at run time."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_kernel(device: str) -> None:
    import cupy

    square = cupy.ElementwiseKernel("int64 x", "int64 y", "y = x * x", "square")
    expect_close("the sum of squares", int(square(cupy.arange(10)).sum()), 285)
