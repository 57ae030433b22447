"""Exact k nearest neighbours of CUDA and CPU tensors.

B counts clouds, N their reference points, M their queries and D the coordinates.
"""

from __future__ import annotations

import operator
from types import SimpleNamespace

from torch import Tensor, nn

from knn_cuda import _kernel
from knn_cuda._opaque import call_opaquely
from knn_cuda._search import nearest
from knn_cuda._version import __version__

__all__ = ["KNN", "__version__", "knn"]


class KNN(nn.Module):
    """Gives Euclidean distances and int64 indices, nearest first, without a gradient.

    (B, D, N) and (B, D, M) give (B, k, M). With `transpose_mode`, (B, N, D) and (B, M, D) give
    (B, M, k). The batch axis may be left out of both.
    """

    def __init__(self, k: int, transpose_mode: bool = False) -> None:
        super().__init__()
        self.k = k
        self._t = transpose_mode

    def forward(self, ref: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        return call_opaquely(_neighbours, ref, query, self.k, self._t)

    def extra_repr(self) -> str:
        return f"k={self.k}, transpose_mode={self._t}"


def knn(ref: Tensor, query: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """(D, N) and (D, M) to distances and indices, each (k, M)."""
    return call_opaquely(_neighbours, ref, query, k, False)


def _neighbours(ref: Tensor, query: Tensor, k: int, transpose_mode: bool) -> tuple[Tensor, Tensor]:
    k = operator.index(k)
    _check(ref, query, k, transpose_mode)
    batched = ref.dim() == 3
    ref, query = ref.float(), query.float()
    if not batched:
        ref, query = ref.unsqueeze(0), query.unsqueeze(0)
    if _kernel.can_find(ref, k, transpose_mode):
        dist, idx = _kernel.nearest(ref, query, k, transpose_mode)
    elif transpose_mode:
        dist, idx = nearest(ref.transpose(1, 2), query.transpose(1, 2), k)
    else:
        dist, idx = (found.transpose(1, 2).contiguous() for found in nearest(ref, query, k))
    return (dist, idx) if batched else (dist.squeeze_(0), idx.squeeze_(0))


def _check(ref: Tensor, query: Tensor, k: int, transpose_mode: bool) -> None:
    for name, tensor in ("ref", ref), ("query", query):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.is_complex():
            raise TypeError(f"{name} is {tensor.dtype}, but coordinates must be real")
    if ref.device != query.device:
        raise RuntimeError(f"ref is on {ref.device}, but query is on {query.device}")

    points, coordinates = (-2, -1) if transpose_mode else (-1, -2)
    layout = "points, coordinates" if transpose_mode else "coordinates, points"
    given = (
        f"ref is {tuple(ref.shape)} and query is {tuple(query.shape)}, "
        f"which transpose_mode={transpose_mode} reads as ([batch,] {layout})"
    )
    if ref.dim() != query.dim() or ref.dim() not in (2, 3):
        raise ValueError(f"both inputs must have three axes, or both two: {given}")
    if ref.shape[:-2] != query.shape[:-2]:
        raise AssertionError(f"the batch sizes differ: {given}")  # the original's type
    if ref.shape[coordinates] != query.shape[coordinates] or ref.shape[coordinates] == 0:
        raise ValueError(f"both inputs must have the same coordinates, one or more: {given}")
    if not 0 <= k <= ref.shape[points]:
        raise ValueError(f"cannot find k={k} neighbours among {ref.shape[points]} points: {given}")


# The original's internals, for code that was copied from it.


def _knn_from_one(ref: Tensor, query: Tensor, k: int) -> list[Tensor]:
    dist, idx = knn(ref, query, k)
    return [dist, idx + 1]


_knn = SimpleNamespace(knn=_knn_from_one)


def load_cpp_ext(ext_name: str) -> SimpleNamespace:
    """Compiles nothing."""
    return _knn


def _T(t: Tensor, mode: bool = False) -> Tensor:
    return t.transpose(0, 1).contiguous() if mode else t
