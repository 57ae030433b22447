"""The point operators on a GPU, each beside its peers in one run. `make bench-gpu` runs this.

Prints a table. Each time is the median of several calls, from the call until the GPU is idle.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import statistics
import time
from typing import Callable, Iterator
from unittest import mock

import torch
from knn_cuda import KNN
from pointnet2_ops.pointnet2_utils import ball_query, furthest_point_sample

# Clouds, points, centres, neighbours, and a radius that holds about that many.
SIZES = {
    "M3DM": (1, 50176, 1024, 128, 0.085),
    "Point-MAE": (128, 1024, 64, 32, 0.2),
    "a tenth of a scene": (1, 100_000, 1024, 32, 0.042),
    "a scene": (1, 1_000_000, 1024, 32, 0.02),
}
REHEARSAL = {"a rehearsal": (2, 300, 8, 4, 0.2)}
REPEATS = 15
HAS_CLUSTER = importlib.util.find_spec("torch_cluster") is not None

Operation = Callable[[], torch.Tensor]


def milliseconds(operation: Operation, device: str) -> float:
    times = []
    for _ in range(REPEATS + 1):
        start = time.perf_counter()
        operation()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) * 1000  # the first call loads the kernels


def comparisons(size: tuple, device: str) -> Iterator[tuple[str, Operation, dict[str, Operation]]]:
    """An operator, envbuild's call, and its peers' calls."""
    clouds, points, count, k, radius = size
    # Away from the origin, near which pointnet2_ops passes over points.
    xyz = (torch.rand(clouds, points, 3, generator=torch.Generator().manual_seed(0)) + 0.1).to(
        device
    )
    chosen = furthest_point_sample(xyz, count).long()
    centres = xyz.gather(1, chosen[..., None].expand(-1, -1, 3))
    neighbours = KNN(k, transpose_mode=True)
    knn = {"cdist and topk": lambda: torch.cdist(centres, xyz).topk(k, largest=False).indices}
    fps: dict[str, Operation] = {}
    balls: dict[str, Operation] = {}
    if HAS_CLUSTER:
        import torch_cluster

        numbers = torch.arange(clouds, device=device)
        flat = xyz.flatten(0, 1), centres.flatten(0, 1)
        batches = numbers.repeat_interleave(points), numbers.repeat_interleave(count)
        fps["torch-cluster"] = lambda: torch_cluster.fps(flat[0], batches[0], count / points, False)
        balls["torch-cluster"] = lambda: torch_cluster.radius(*flat, radius, *batches, k)
        if k <= 100:  # its limit on a GPU
            knn["torch-cluster"] = lambda: torch_cluster.knn(*flat, k, *batches)
    yield "KNN", lambda: neighbours(xyz, centres)[1], knn
    yield "FPS", lambda: furthest_point_sample(xyz, count), fps
    yield "Ball query", lambda: ball_query(radius, k, xyz, centres), balls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="a tiny size, on the CPU")
    device, sizes = ("cpu", REHEARSAL) if parser.parse_args().rehearse else ("cuda", SIZES)
    os.environ.pop("ENVBUILD_FAST_KERNELS", None)
    print("| Work | Fast kernel | Compared with | Other | Ratio |\n|---|---|---|---|---|")
    for where, size in sizes.items():
        for name, ours, peers in comparisons(size, device):
            with mock.patch.dict(os.environ, ENVBUILD_FAST_KERNELS="1"):
                found, fast = ours(), milliseconds(ours, device)
            if not torch.equal(found, ours()):
                raise SystemExit(f"{name} for {where}: the two kernels disagree")
            for peer, call in {"envbuild's plain code": ours, **peers}.items():
                other = milliseconds(call, device)
                cells = f"{fast:.3g} ms | {peer} | {other:.3g} ms | {other / fast:.3g}"
                print(f"| {name} for {where} | {cells} |", flush=True)
    if not HAS_CLUSTER:
        print("\nSkipped torch-cluster: it is not installed.")


if __name__ == "__main__":
    main()
