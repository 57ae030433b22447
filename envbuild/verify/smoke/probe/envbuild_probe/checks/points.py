"""KNN and farthest-point sampling, compared with answers computed in plain Python.

Each library is brought to one form. KNN takes points (B, N, 3) and queries (B, M, 3), and gives
indices and squared distances (or None), each [B][M][k]. Sampling gives indices, [B][count].
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable

from ..model import CPU, CUDA, Outcome, expect
from . import reference

SAMPLES = 128


@dataclass(frozen=True)
class Knn:
    call: Callable[[Any, Any, int], tuple[Any, Any]]
    k: int = 16
    devices: tuple[str, ...] = (CPU, CUDA)
    # Where the operator lies, if not in the library's top module.
    imports: str | None = None


@dataclass(frozen=True)
class Fps:
    call: Callable[[Any, int], Any]
    devices: tuple[str, ...] = (CPU, CUDA)
    # False if the order of the samples is lost, and with it the way that ties were broken.
    ordered: bool = True
    imports: str | None = None


def squares_of(distances: Any) -> Any:
    return (distances * distances.abs()).tolist()  # a negative distance stays wrong


def check_knn(way: Knn, device: str) -> None:
    import torch

    clouds = reference.batch(reference.POINTS)
    # Half of the queries are points of the cloud, each its own nearest neighbour.
    queries = [cloud[::128] + reference.torus(8, seed=1) for cloud in clouds]
    tensors = [torch.tensor(values, device=device) for values in (clouds, queries)]
    indices, squares = way.call(tensors[0], tensors[1], way.k)
    for answer in filter(None, (indices, squares)):
        shape = [len(rows) for rows in answer]
        expect(shape == [len(rows) for rows in queries], "the answer has the wrong shape")
    for b, cloud in enumerate(clouds):
        for m, query in enumerate(queries[b]):
            found = None if squares is None else squares[b][m]
            what = f"cloud {b}, query {m}"
            reference.verify_neighbours(what, cloud, query, way.k, indices[b][m], found)


def check_fps(way: Fps, device: str) -> Outcome:
    import torch

    clouds = reference.batch(reference.POINTS)[: None if way.ordered else 1]
    indices = way.call(torch.tensor(clouds, device=device), SAMPLES)
    expect(len(indices) == len(clouds), "the answer has the wrong shape")
    for b, cloud in enumerate(clouds):
        reference.verify_sample(f"cloud {b}", cloud, SAMPLES, indices[b])
    return Outcome(data={"points": clouds[0], "sampled": indices[0]})
