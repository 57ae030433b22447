"""Compare KNN and farthest-point sampling with answers computed in plain Python.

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
    """A library's search for neighbours, as `call(points, queries, k)`."""

    call: Callable[[Any, Any, int], tuple[Any, Any]]
    k: int = 16
    devices: tuple[str, ...] = (CPU, CUDA)
    # Where the operator lies, if not in the library's top module.
    imports: str | None = None


@dataclass(frozen=True)
class Fps:
    """A library's farthest-point sampling, as `call(points, count)`."""

    call: Callable[[Any, int], Any]
    devices: tuple[str, ...] = (CPU, CUDA)
    # False if the order of the samples is lost, and with it the way that ties were broken.
    ordered: bool = True
    imports: str | None = None


def squares_of(distances: Any) -> Any:
    """Return the squares of a tensor's distances, as lists."""
    return (distances * distances.abs()).tolist()  # a negative distance stays wrong


def check_knn(operator: Knn, device: str) -> None:
    """Check the neighbours of each query, and their distances if the library gives them."""
    import torch

    clouds = reference.batch(reference.POINTS)
    # Half of the queries are points of the cloud, each its own nearest neighbour.
    queries = [cloud[::128] + reference.torus(8, seed=1) for cloud in clouds]
    indices, squares = operator.call(
        torch.tensor(clouds, device=device), torch.tensor(queries, device=device), operator.k
    )
    for answer in (indices, squares):
        if answer:
            shape = [len(rows) for rows in answer]
            expect(shape == [len(rows) for rows in queries], "the answer has the wrong shape")
    for number, cloud in enumerate(clouds):
        for row, query in enumerate(queries[number]):
            what = f"cloud {number}, query {row}"
            neighbours = indices[number][row]
            distances = None if squares is None else squares[number][row]
            reference.verify_neighbours(what, cloud, query, operator.k, neighbours, distances)


def check_fps(operator: Fps, device: str) -> Outcome:
    """Check each sample. The outcome holds the first cloud and its sample, for the report."""
    import torch

    clouds = reference.batch(reference.POINTS)
    if not operator.ordered:
        clouds = clouds[:1]  # the one without ties
    indices = operator.call(torch.tensor(clouds, device=device), SAMPLES)
    expect(len(indices) == len(clouds), "the answer has the wrong shape")
    for number, cloud in enumerate(clouds):
        reference.verify_sample(f"cloud {number}", cloud, SAMPLES, indices[number])
    return Outcome(data={"points": clouds[0], "sampled": indices[0]})
