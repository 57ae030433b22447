"""The depth of a cube of side 2, seen from 3 away."""

from __future__ import annotations

from envbuild_probe.library import cpu_only, expect_close


@cpu_only
def check_depth(device: str) -> None:
    import numpy
    import pyrender
    import trimesh

    scene, pose = pyrender.Scene(), numpy.eye(4)
    pose[2, 3] = 3
    scene.add(pyrender.Mesh.from_trimesh(trimesh.creation.box([2, 2, 2])))
    scene.add(pyrender.PerspectiveCamera(yfov=1.0), pose=pose)
    depth = pyrender.OffscreenRenderer(16, 16).render(scene)[1]
    expect_close("the depth", depth[8, 8], 2, tolerance=0.01)
