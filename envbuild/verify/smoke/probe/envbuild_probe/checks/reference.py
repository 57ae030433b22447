"""Point clouds and the right answers for them, in plain Python.

An answer is judged by its distances, never by its indices, so any way to break a tie passes.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import List

from ..model import expect

Point = List[float]
Cloud = List[Point]

POINTS = 1024
# On squared distances. Coordinates are multiples of 1/1024, so float32 holds them exactly.
TOLERANCE = 2e-5


def squared(a: Point, b: Point) -> float:
    """Return the squared distance between two points."""
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2


def torus(count: int, seed: int = 0) -> Cloud:
    """Return random points on a torus.

    The hole keeps them away from the origin, where pointnet2_ops never samples.
    """
    generator = random.Random(seed)
    cloud = []
    for _ in range(count):
        around, across = generator.uniform(0, math.tau), generator.uniform(0, math.tau)
        radius = 0.7 + 0.25 * math.cos(across)
        point = (radius * math.cos(around), radius * math.sin(around), 0.25 * math.sin(across))
        cloud.append([round(value * 1024) / 1024 for value in point])
    return cloud


def grid(count: int) -> Cloud:
    """Return a cloud full of ties: points are evenly spaced, and the last 8 repeat the first."""
    cells = [index % (count - 8) for index in range(count)]
    return [[(1 + cell % 8) / 16, (1 + cell // 8 % 8) / 16, cell // 64 / 16] for cell in cells]


def batch(count: int) -> list[Cloud]:
    """Return two clouds of this size: one without ties, and one full of them."""
    return [torus(count), grid(count)]


def _expect_indices(what: str, indices: Sequence[int], count: int, cloud: Cloud) -> None:
    expect(len(indices) == count, f"{what}: {len(indices)} indices, and {count} were asked for")
    for index in indices:
        valid = isinstance(index, int) and 0 <= index < len(cloud)
        expect(valid, f"{what}: {index!r} is no index among {len(cloud)} points")
    expect(len(set(indices)) == count, f"{what}: a point is given twice")


def verify_neighbours(
    what: str, cloud: Cloud, query: Point, k: int, indices: list[int], squares: Point | None
) -> None:
    """Check that the indices are the k nearest neighbours of the query.

    If the squared distances (`squares`) are given, the nearest neighbour must come first.
    """
    _expect_indices(what, indices, k, cloud)
    distances = [squared(query, point) for point in cloud]
    if squares is None:
        indices = sorted(indices, key=distances.__getitem__)
    else:
        expect(len(squares) == k, f"{what}: {len(squares)} distances for {k} neighbours")
    for rank, (index, best) in enumerate(zip(indices, sorted(distances))):
        actual = f"{math.sqrt(distances[index]):.4f}"
        expect(
            distances[index] - best <= TOLERANCE,
            f"{what}: neighbour {rank} is point {index}, at {actual}, "
            f"but should be one at {math.sqrt(best):.4f}",
        )
        if squares is not None:
            expect(
                abs(squares[rank] - distances[index]) <= TOLERANCE,
                f"{what}: point {index} lies at {actual}, "
                f"but is said to lie at {math.sqrt(abs(squares[rank])):.4f}",
            )


def verify_sample(what: str, cloud: Cloud, count: int, indices: list[int]) -> None:
    """Check that the sample starts at point 0, and always takes the farthest point next."""
    _expect_indices(what, indices, count, cloud)
    expect(indices[0] == 0, f"{what}: sampling starts at point {indices[0]}, and should at 0")
    gaps = [math.inf] * len(cloud)
    for step in range(1, count):
        last, index = cloud[indices[step - 1]], indices[step]
        gaps = [min(gap, squared(last, point)) for gap, point in zip(gaps, cloud)]
        widest = max(gaps)
        expect(
            widest - gaps[index] <= TOLERANCE,
            f"{what}: sample {step} is point {index}, {math.sqrt(gaps[index]):.4f} from those "
            f"before it, but the farthest is {math.sqrt(widest):.4f} away",
        )


def in_sampling_order(cloud: Cloud, indices: list[int]) -> list[int]:
    """Put a sample that a library gives as a set in order. The cloud must be free of ties."""
    gaps = dict.fromkeys(sorted(indices), math.inf)
    ordered: list[int] = []
    while gaps:
        farthest = max(gaps, key=gaps.__getitem__)
        ordered.append(farthest)
        del gaps[farthest]
        gaps = {i: min(gap, squared(cloud[farthest], cloud[i])) for i, gap in gaps.items()}
    return ordered
