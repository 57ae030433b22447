"""One wide red Gaussian, half opaque, on black."""

from __future__ import annotations

from typing import Any

from envbuild_probe.library import Skipped, cuda_only, expect_close

SETTINGS = {
    "image_height", "image_width", "tanfovx", "tanfovy", "bg", "scale_modifier", "viewmatrix",
    "projmatrix", "sh_degree", "campos", "prefiltered", "debug", "antialiasing",
}  # fmt: skip


@cuda_only
def check_picture(device: str) -> None:
    import diff_gaussian_rasterization as library
    import torch

    fields = getattr(getattr(library, "GaussianRasterizationSettings", None), "_fields", ["?"])
    if not SETTINGS.issuperset(fields):
        raise Skipped("this fork takes other settings")

    def tensor(values: Any) -> Any:
        return torch.tensor(values, dtype=torch.float32, device=device)

    projection = tensor([[2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 1, 1], [0, 0, -0.01, 0]])
    values: dict[str, Any] = dict.fromkeys(SETTINGS, False)
    values.update(image_height=32, image_width=32, tanfovx=0.5, tanfovy=0.5, scale_modifier=1.0)
    values.update(viewmatrix=torch.eye(4, device=device), projmatrix=projection, sh_degree=0)
    values.update(bg=tensor([0, 0, 0]), campos=tensor([0, 0, 0]))
    settings = library.GaussianRasterizationSettings(*(values[name] for name in fields))
    colours = library.GaussianRasterizer(settings)(
        means3D=tensor([[0, 0, 5]]),
        means2D=tensor([[0, 0, 0]]),
        opacities=tensor([[0.5]]),
        colors_precomp=tensor([[1, 0, 0]]),
        scales=tensor([[3, 3, 0.1]]),
        rotations=tensor([[1, 0, 0, 0]]),
    )[0]
    expect_close("the centre", colours[:3, 16, 16], [0.5, 0, 0], tolerance=0.02)
