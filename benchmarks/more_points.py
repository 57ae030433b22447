"""Time one operator on the CPU: `more_points.py OPERATOR POINTS`, with an environment's Python.

Prints the best seconds, and the megabytes by which the operator raised the process's peak.
"""

import resource
import sys
import timeit

import torch
from knn_cuda import KNN
from pointnet2_ops.pointnet2_utils import ball_query, furthest_point_sample

CENTRES, NEIGHBOURS = 1024, 32


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


name, points = sys.argv[1], int(sys.argv[2])
xyz = torch.rand(1, points, 3, generator=torch.Generator().manual_seed(0)).add_(0.1)
centres = xyz[:, :CENTRES].contiguous()
radius = (NEIGHBOURS / points / 4) ** (1 / 3)  # a ball that holds about that many
operators = {
    "FPS": lambda: furthest_point_sample(xyz, CENTRES),
    "KNN": lambda: KNN(NEIGHBOURS, transpose_mode=True)(xyz, centres),
    "Ball query": lambda: ball_query(radius, NEIGHBOURS, xyz, centres),
}
before = peak_megabytes()
print(min(timeit.repeat(operators[name], number=1, repeat=3)), peak_megabytes() - before)
