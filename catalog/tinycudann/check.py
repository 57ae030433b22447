"""The first spherical harmonic is the same in every direction."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_harmonics(device: str) -> None:
    import tinycudann
    import torch

    encoding = tinycudann.Encoding(3, {"otype": "SphericalHarmonics", "degree": 1})
    found = encoding(torch.rand(4, 3, device=device))[:, 0]
    expect_close("the first harmonic", found, [0.2821] * 4, tolerance=1e-3)
