"""One triangle that fills the screen."""

from __future__ import annotations

from envbuild_probe.library import cuda_only, expect_close


@cuda_only
def check_triangle(device: str) -> None:
    import nvdiffrast.torch as renderer
    import torch

    corners = torch.tensor([[[-1.0, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1]]], device=device)
    faces = torch.tensor([[0, 1, 2]], dtype=torch.int32, device=device)
    pixels = renderer.rasterize(renderer.RasterizeCudaContext(), corners, faces, [8, 8])[0]
    expect_close("each pixel's triangle", pixels[0, :, :, 3], [[1] * 8] * 8)
