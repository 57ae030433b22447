"""Meshes: to a file and back, and to an image. Files go to the check's own folder."""

from __future__ import annotations

from typing import Any

from ..model import expect, expect_close

VERTICES = [[0.125, 0.25, -0.5], [1.5, 0.0, 0.25], [0.0, 1.25, 0.375], [-0.25, 0.5, 1.75]]
FACES = [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]


def _expect_tetrahedron(what: str, vertices: Any, faces: Any) -> None:
    """Compare triangles by their corners: a reader may number the vertices anew."""
    corners = [[float(value) for value in vertex] for vertex in vertices]
    triangles = [[int(index) for index in face] for face in faces]
    valid = all(0 <= index < len(corners) for face in triangles for index in face)
    expect(valid, f"{what}: a face names a vertex that is not there")
    got = [[corners[index] for index in face] for face in triangles]
    expect_close(f"{what}: triangle", got, [[VERTICES[i] for i in face] for face in FACES])


def check_pytorch3d_ply(device: str) -> None:
    import torch
    from pytorch3d.io import load_ply, save_ply

    for name, as_text in (("binary.ply", False), ("text.ply", True)):
        save_ply(name, torch.tensor(VERTICES), torch.tensor(FACES), ascii=as_text)
        _expect_tetrahedron(name, *load_ply(name))


def check_pytorch3d_obj(device: str) -> None:
    import torch
    from pytorch3d.io import load_obj, save_obj

    save_obj("mesh.obj", torch.tensor(VERTICES), torch.tensor(FACES))
    vertices, faces, _ = load_obj("mesh.obj", load_textures=False)
    _expect_tetrahedron("mesh.obj", vertices, faces.verts_idx)


def _open3d_round_trip(name: str, *, as_text: bool) -> None:
    import open3d

    mesh = open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(VERTICES), open3d.utility.Vector3iVector(FACES)
    )
    written = open3d.io.write_triangle_mesh(name, mesh, write_ascii=as_text)
    expect(written, f"{name} could not be written")
    read = open3d.io.read_triangle_mesh(name)
    _expect_tetrahedron(name, read.vertices, read.triangles)


def check_open3d_ply(device: str) -> None:
    _open3d_round_trip("binary.ply", as_text=False)
    _open3d_round_trip("text.ply", as_text=True)


def check_open3d_obj(device: str) -> None:
    _open3d_round_trip("mesh.obj", as_text=True)


def check_rasterizer(device: str) -> None:
    """Two overlapping triangles seen head on, so that geometry gives each pixel's face."""
    import torch
    from pytorch3d.renderer import FoVOrthographicCameras, MeshRasterizer, RasterizationSettings
    from pytorch3d.structures import Meshes

    size = 32
    # The right angle's x and y, the legs' length, and the depth. No edge meets a pixel's centre.
    triangles = [(-0.8, -0.7, 1.53, 3.0), (-0.3, -0.9, 0.98, 2.0)]
    vertices = [
        [x + dx, y + dy, z] for x, y, leg, z in triangles for dx, dy in ((0, 0), (leg, 0), (0, leg))
    ]

    def nearest(row: int, column: int) -> tuple[float, int]:
        # PyTorch3D's x points left, and its y up.
        u, v = 1 - (2 * column + 1) / size, 1 - (2 * row + 1) / size
        hits = [
            (z, face)
            for face, (x, y, leg, z) in enumerate(triangles)
            if u > x and v > y and u - x + v - y < leg
        ]
        return min(hits, default=(-1.0, -1))

    faces = torch.tensor([[[0, 1, 2], [3, 4, 5]]], device=device)
    meshes = Meshes(torch.tensor([vertices], device=device), faces)
    settings = RasterizationSettings(image_size=size, faces_per_pixel=1)
    seen = MeshRasterizer(FoVOrthographicCameras(device=device), settings)(meshes)
    pixels = [[nearest(row, column) for column in range(size)] for row in range(size)]
    for what, image, part in (("face", seen.pix_to_face, 1), ("depth", seen.zbuf, 0)):
        wanted = [[pixel[part] for pixel in row] for row in pixels]
        expect_close(f"the {what} at pixel", image[0, :, :, 0], wanted, 1e-2)
