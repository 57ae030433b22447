"""knn_cuda and pointnet2_ops against PyTorch3D on the CPU. Run it with an environment's Python.

Prints a JSON list. Each time is the best of several, taken in turn with the peer's.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator

import torch
from knn_cuda import KNN
from pointnet2_ops.pointnet2_utils import furthest_point_sample, gather_operation
from pytorch3d.ops import knn_points, sample_farthest_points

# Clouds, points, centres and neighbours.
PAPERS = {"M3DM": (1, 50176, 1024, 128), "Point-MAE": (128, 1024, 64, 32)}
REPEATS = 5

Operation = Callable[[], tuple]


def comparisons(clouds: int, points: int, count: int, k: int) -> Iterator[tuple]:
    # Away from the origin, near which only pointnet2_ops passes over points.
    xyz = torch.rand(clouds, points, 3, generator=torch.Generator().manual_seed(0)) + 0.1

    def our_samples() -> tuple:
        chosen = furthest_point_sample(xyz, count)
        return gather_operation(xyz.transpose(1, 2), chosen).transpose(1, 2), chosen.long()

    centres = our_samples()[0].contiguous()

    def peer_neighbours() -> tuple:
        found = knn_points(centres, xyz, K=k)
        return found.dists.sqrt(), found.idx

    yield "FPS", our_samples, lambda: sample_farthest_points(xyz, K=count)
    yield "KNN", lambda: KNN(k, transpose_mode=True)(xyz, centres), peer_neighbours


def seconds(operation: Operation, clock: Callable[[], float]) -> float:
    start = clock()
    operation()
    return clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--one-core", action="store_true", help="one thread, timed in CPU seconds")
    clock = time.perf_counter
    if parser.parse_args().one_core:
        torch.set_num_threads(1)
        clock = time.process_time

    rows = []
    for paper, sizes in PAPERS.items():
        for name, ours, peer in comparisons(*sizes):
            work = f"{name} on the CPU at {paper}'s size"
            if list(map(torch.equal, ours(), peer())) != [True, True]:
                raise SystemExit(f"{work}: the results differ from PyTorch3D's")
            times = [(seconds(ours, clock), seconds(peer, clock)) for _ in range(REPEATS)]
            rows.append(
                {
                    "work": work,
                    "peer": "PyTorch3D",
                    "ours_seconds": min(pair[0] for pair in times),
                    "peer_seconds": min(pair[1] for pair in times),
                }
            )
    print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
