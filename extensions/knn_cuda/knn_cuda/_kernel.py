"""The search in one CUDA kernel. It gives exactly what _search.py gives."""

from __future__ import annotations

import os
from importlib import import_module

import torch
from torch import Tensor

MOST_NEIGHBOURS = 512
_MOST_POINTS = 2**31 - 1


def is_wanted(ref: Tensor) -> bool:
    """It has not yet passed its tests on a GPU, so it runs only on request."""
    return ref.is_cuda and os.environ.get("ENVBUILD_FAST_KERNELS") == "1"


def can_find(ref: Tensor, k: int, transpose_mode: bool) -> bool:
    points = ref.shape[1 if transpose_mode else 2]
    return is_wanted(ref) and k <= MOST_NEIGHBOURS and points <= _MOST_POINTS


def nearest(ref: Tensor, query: Tensor, k: int, transpose_mode: bool) -> tuple[Tensor, Tensor]:
    """Takes float32 batches, and gives its results, in the layout that `KNN` describes."""
    points, parts = (1, 2) if transpose_mode else (2, 1)
    clouds, queries = query.shape[0], query.shape[points]
    shape = (clouds, queries, k) if transpose_mode else (clouds, k, queries)
    dist, idx = ref.new_empty(shape), ref.new_empty(shape, dtype=torch.int64)
    if dist.numel() > 0:
        addresses = [array.data_ptr() for array in (ref, query, dist, idx)]
        strides = (
            (one.stride(0), one.stride(points), one.stride(parts)) for one in (ref, query, dist)
        )
        sizes = clouds, ref.shape[points], queries, ref.shape[parts], k
        _launch(ref.device, tuple(addresses), *strides, *sizes)
    return dist, idx


def _launch(device: torch.device, *job: object) -> None:
    try:
        compiled = import_module("knn_cuda._compiled")
    except ModuleNotFoundError:
        raise RuntimeError(
            "ENVBUILD_FAST_KERNELS is set, but knn_cuda was built without nvcc. "
            "Unset it, or build knn_cuda again with FORCE_CUDA=1."
        ) from None
    with torch.cuda.device(device):
        compiled.search(torch.cuda.current_stream(device).cuda_stream, *job)
