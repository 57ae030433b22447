"""Inputs and right answers that the checks of several libraries share.

They are for reading meshes, for sparse convolutions, and for grouping features by index.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from itertools import product
from typing import Any, Callable

from ..model import expect, expect_close

# A tetrahedron, to write to a file and read back.
VERTICES = [[0.125, 0.25, -0.5], [1.5, 0.0, 0.25], [0.0, 1.25, 0.375], [-0.25, 0.5, 1.75]]
FACES = [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]

# The sites of a 3 x 3 x 3 block. Each is the number of its cloud, then x, y and z.
BLOCK = [[0, x, y, z] for x, y, z in product(range(3), repeat=3)]

_CLOUDS, _POINTS, _CHANNELS, _GROUPS = 2, 40, 3, 10


def expect_tetrahedron(what: str, vertices: Any, faces: Any) -> None:
    """Compare a mesh with the tetrahedron by its corners, since a reader may renumber vertices."""
    corners = [[float(value) for value in vertex] for vertex in vertices]
    triangles = []
    for face in faces:
        indices = [int(index) for index in face]
        is_valid = all(0 <= index < len(corners) for index in indices)
        expect(is_valid, f"{what}: a face names a vertex that is not there")
        triangles.append([corners[index] for index in indices])
    wanted = [[VERTICES[index] for index in face] for face in FACES]
    expect_close(f"{what}: triangle", triangles, wanted)


def expect_block_sums(sites: Sequence[Sequence[int]], sums: Sequence[Sequence[float]]) -> None:
    """Check the convolution of a BLOCK of ones with a kernel of ones.

    Each site counts the neighbours that it has: 27 in the centre and 8 in a corner.
    """
    expect(sorted(map(list, sites)) == [site[1:] for site in BLOCK], "the sites have changed")
    wanted = []
    for site in sites:
        central_axes = list(site).count(1)
        wanted.append([3**central_axes * 2 ** (3 - central_axes)])
    expect_close("the sums", sums, wanted, tolerance=0.01)


def verify_selection(
    name: str, select: Callable[[Any, Any], Any], width: int, device: str, *, summed: bool = False
) -> None:
    """Check an operator that picks features by index, and the gradient that flows back through it.

    `select(features (B, C, N), indices (B, M, width))` gives (B, C, M, width). With `summed` it
    adds up each group, and gives (B, C, M, 1).
    """
    import torch

    generator = random.Random(0)
    values = _nested((_CLOUDS, _CHANNELS, _POINTS), generator.random)
    # Few enough points that some are picked twice, so their gradients must add up.
    groups = _nested((_CLOUDS, _GROUPS), lambda: generator.choices(range(0, _POINTS, 5), k=width))
    result_shape = (_CLOUDS, _CHANNELS, _GROUPS, 1 if summed else width)
    result_gradient = _nested(result_shape, generator.random)

    wanted = _nested(result_shape, float)
    wanted_gradient = _nested((_CLOUDS, _CHANNELS, _POINTS), float)
    for cloud, channel, group in product(range(_CLOUDS), range(_CHANNELS), range(_GROUPS)):
        for position, point in enumerate(groups[cloud][group]):
            slot = 0 if summed else position
            wanted[cloud][channel][group][slot] += values[cloud][channel][point]
            wanted_gradient[cloud][channel][point] += result_gradient[cloud][channel][group][slot]

    features = torch.tensor(values, device=device, requires_grad=True)
    result = select(features, torch.tensor(groups, dtype=torch.int32, device=device))
    expect_close(name, result, wanted)
    result.backward(torch.tensor(result_gradient, device=device))
    expect_close(f"{name}'s gradient", features.grad, wanted_gradient)


def _nested(shape: Sequence[int], make_item: Callable[[], Any]) -> Any:
    """Return nested lists of this shape, with a new item in each place."""
    if not shape:
        return make_item()
    return [_nested(shape[1:], make_item) for _ in range(shape[0])]
