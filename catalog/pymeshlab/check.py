"""The measures of a cube."""

from __future__ import annotations

from envbuild_probe.library import cpu_only, expect_close


@cpu_only
def check_cube(device: str) -> None:
    import pymeshlab

    meshes = pymeshlab.MeshSet()
    meshes.create_cube(size=2)
    measures = meshes.get_geometric_measures()
    expect_close("volume and area", [measures["mesh_volume"], measures["surface_area"]], [8, 24])
