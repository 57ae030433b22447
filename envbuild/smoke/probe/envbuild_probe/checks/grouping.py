"""Neighbourhoods, and the gradients that flow back through them in training."""

from __future__ import annotations

import random
from typing import Any, Callable

from ..model import expect_close
from . import reference

CLOUDS, POINTS, CHANNELS, CENTRES = 2, 40, 3, 10


def check_pointnet2_ball_query(device: str) -> None:
    import torch
    from pointnet2_ops.pointnet2_utils import ball_query

    # No point lies exactly at this radius. Balls come full, part full and empty.
    radius, slots = 0.2, 8
    clouds = reference.batch(256)
    centres = [[*cloud[::32], [5.0, 5.0, 5.0]] for cloud in clouds]

    def ball(cloud: reference.Cloud, centre: reference.Point) -> list[int]:
        hits = [i for i, point in enumerate(cloud) if reference.squared(centre, point) < radius**2]
        return (hits + (hits[:1] or [0]) * slots)[:slots]

    tensors = (torch.tensor(values, device=device) for values in (clouds, centres))
    wanted = [[ball(cloud, centre) for centre in each] for cloud, each in zip(clouds, centres)]
    expect_close("the index", ball_query(radius, slots, *tensors), wanted)


def _verify_selection(
    name: str, select: Callable[[Any, Any], Any], width: int, device: str, *, summed: bool = False
) -> None:
    """`select(features (B, C, N), indices (B, M, width))` picks, or sums, features by index."""
    import torch

    source = random.Random(0)
    clouds, channels = range(CLOUDS), range(CHANNELS)
    values = [[[source.random() for _ in range(POINTS)] for _ in channels] for _ in clouds]
    # Few enough points that some are picked twice, so their gradients must add up.
    picks = [[source.choices(range(0, POINTS, 5), k=width) for _ in range(CENTRES)] for _ in clouds]
    features = torch.tensor(values, device=device, requires_grad=True)
    result = select(features, torch.tensor(picks, dtype=torch.int32, device=device))

    def picked(row: list[float], group: list[int]) -> list[float]:
        return [sum(row[i] for i in group)] if summed else [row[i] for i in group]

    wanted = [[[picked(row, group) for group in picks[b]] for row in values[b]] for b in clouds]
    expect_close(name, result, wanted)

    slopes = [[[[source.random() for _ in g] for g in row] for row in cloud] for cloud in wanted]
    result.backward(torch.tensor(slopes, device=device))
    gradient = [[[0.0] * POINTS for _ in channels] for _ in clouds]
    for b in clouds:
        for c in channels:
            for group, slope in zip(picks[b], slopes[b][c]):
                for slot, index in enumerate(group):
                    gradient[b][c][index] += slope[0 if summed else slot]
    expect_close(f"{name}'s gradient", features.grad, gradient)


def check_pointnet2_grouping(device: str) -> None:
    from pointnet2_ops import pointnet2_utils as ops

    def gather(features: Any, indices: Any) -> Any:
        return ops.gather_operation(features, indices[..., 0].contiguous()).unsqueeze(-1)

    def interpolate(features: Any, indices: Any) -> Any:
        thirds = features.new_full(indices.shape, 1 / 3)
        return 3 * ops.three_interpolate(features, indices, thirds).unsqueeze(-1)

    _verify_selection("grouping_operation", ops.grouping_operation, 4, device)
    _verify_selection("gather_operation", gather, 1, device)
    _verify_selection("three_interpolate", interpolate, 3, device, summed=True)


def check_pytorch3d_grouping(device: str) -> None:
    import torch
    from pytorch3d.ops import knn_gather, knn_points

    def group(features: Any, indices: Any) -> Any:
        return knn_gather(features.transpose(1, 2), indices.long()).permute(0, 3, 1, 2)

    _verify_selection("knn_gather", group, 4, device)

    # The distances have a backward kernel of their own, on which the chamfer loss rests.
    cloud, asked = reference.torus(POINTS), reference.torus(CENTRES, seed=1)
    queries = torch.tensor([asked], device=device, requires_grad=True)
    found = knn_points(queries, torch.tensor([cloud], device=device), K=4)
    found.dists.sum().backward()
    wanted = [
        [sum(2 * (query[axis] - cloud[i][axis]) for i in neighbours) for axis in range(3)]
        for query, neighbours in zip(asked, found.idx[0].tolist())
    ]
    expect_close("knn_points' gradient", queries.grad, [wanted])
