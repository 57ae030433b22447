"""A mesh to write to a file and read back."""

from __future__ import annotations

from typing import Any

from ..model import expect, expect_close

VERTICES = [[0.125, 0.25, -0.5], [1.5, 0.0, 0.25], [0.0, 1.25, 0.375], [-0.25, 0.5, 1.75]]
FACES = [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]


def expect_tetrahedron(what: str, vertices: Any, faces: Any) -> None:
    """Compare triangles by their corners: a reader may number the vertices anew."""
    corners = [[float(value) for value in vertex] for vertex in vertices]
    triangles = [[int(index) for index in face] for face in faces]
    valid = all(0 <= index < len(corners) for face in triangles for index in face)
    expect(valid, f"{what}: a face names a vertex that is not there")
    got = [[corners[index] for index in face] for face in triangles]
    expect_close(f"{what}: triangle", got, [[VERTICES[i] for i in face] for face in FACES])
