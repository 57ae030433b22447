"""The surface in a sphere's distance field lies at its radius."""

from __future__ import annotations

from envbuild_probe.library import expect_close


def check_sphere(device: str) -> None:
    import torch
    from torchmcubes import marching_cubes

    axis = torch.arange(17.0) - 8
    distances = torch.cartesian_prod(axis, axis, axis).norm(dim=1).view(17, 17, 17)
    radii = (marching_cubes(distances.to(device), 5.5)[0] - 8).norm(dim=1)
    expect_close("the radii", [radii.min().item(), radii.max().item()], [5.5, 5.5], tolerance=0.1)
