"""The nine operators under the names and argument orders of the original's compiled module.

Searches run in the compiled kernels. Gathering and interpolation are torch's own.
"""

from __future__ import annotations

from typing import Callable

import torch
from torch import Tensor

from pointnet2_ops import _fast, _kernels  # after torch, which loads the CUDA runtime
from pointnet2_ops._checks import COORDINATES, INDICES, VALUES, check_count, check_tensors


def furthest_point_sampling(xyz: Tensor, npoint: int) -> Tensor:
    check_tensors(xyz=(xyz, "BN3", COORDINATES))
    clouds, points = xyz.shape[0], check_count("the number of points", xyz.shape[1])
    npoint = check_count("npoint", npoint)
    chosen = xyz.new_empty((clouds, npoint), dtype=torch.int32)
    if chosen.numel() > 0:
        if points == 0:
            raise RuntimeError(f"cannot sample {npoint} points from clouds that have none")
        if _fast.is_wanted(xyz):
            kernel, arrays = _kernels.fast_sampling, _fast.sampling_arrays(xyz)
        else:
            kernel = _kernels.furthest_point_sampling
            arrays = xyz.transpose(1, 2).contiguous(), xyz.new_empty((clouds, points))
        _run(kernel, (*arrays, chosen), clouds, points, npoint)
    return chosen


def ball_query(new_xyz: Tensor, xyz: Tensor, radius: float, nsample: int) -> Tensor:
    check_tensors(xyz=(xyz, "BN3", COORDINATES), new_xyz=(new_xyz, "BM3", COORDINATES))
    clouds, queries, _ = new_xyz.shape
    points = check_count("the number of points", xyz.shape[1])
    nsample = check_count("nsample", nsample)
    found = xyz.new_empty((clouds, queries, nsample), dtype=torch.int32)
    if found.numel() > 0:
        arrays = xyz.contiguous(), new_xyz.contiguous(), found
        kernel = _kernels.fast_ball_query if _fast.is_wanted(xyz) else _kernels.ball_query
        _run(kernel, arrays, clouds, points, queries, nsample, radius)
    return found


def three_nn(unknown: Tensor, known: Tensor) -> list[Tensor]:
    """Squared distances, and indices."""
    check_tensors(unknown=(unknown, "BM3", COORDINATES), known=(known, "BN3", COORDINATES))
    clouds, queries, _ = unknown.shape
    points = check_count("the number of points", known.shape[1])
    squared = known.new_empty(unknown.shape)
    found = known.new_empty(unknown.shape, dtype=torch.int32)
    if found.numel() > 0:
        arrays = known.contiguous(), unknown.contiguous(), squared, found
        _run(_kernels.three_nn, arrays, clouds, points, queries)
    return [squared, found]


def gather_points(features: Tensor, idx: Tensor) -> Tensor:
    check_tensors(features=(features, "BCN", VALUES), idx=(idx, "BM", INDICES))
    return features.gather(2, _for_each_channel(idx, features))


def gather_points_grad(grad: Tensor, idx: Tensor, n: int) -> Tensor:
    check_tensors(grad=(grad, "BCM", VALUES), idx=(idx, "BM", INDICES))
    total = grad.new_zeros((*grad.shape[:2], n))
    return total.scatter_add_(2, _for_each_channel(idx, grad), grad)


def group_points(features: Tensor, idx: Tensor) -> Tensor:
    check_tensors(features=(features, "BCN", VALUES), idx=(idx, "BMS", INDICES))
    # Gathered in its final shape: autograd would forbid callers to change a view in place.
    for_each_group = features.unsqueeze(2).expand(-1, -1, idx.shape[1], -1)
    return for_each_group.gather(3, _for_each_channel(idx, features))


def group_points_grad(grad: Tensor, idx: Tensor, n: int) -> Tensor:
    check_tensors(grad=(grad, "BCMS", VALUES), idx=(idx, "BMS", INDICES))
    return gather_points_grad(grad.flatten(2), idx.flatten(1), n)


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    check_tensors(
        features=(features, "BCN", VALUES),
        idx=(idx, "BM3", INDICES),
        weight=(weight, "BM3", VALUES),
    )

    def term(rank: int) -> Tensor:
        return gather_points(features, idx[:, :, rank]) * weight[:, None, :, rank].contiguous()

    return term(0).add_(term(1)).add_(term(2))


def three_interpolate_grad(grad: Tensor, idx: Tensor, weight: Tensor, n: int) -> Tensor:
    check_tensors(
        grad=(grad, "BCM", VALUES), idx=(idx, "BM3", INDICES), weight=(weight, "BM3", VALUES)
    )

    def term(rank: int) -> Tensor:
        return gather_points_grad(grad * weight[:, None, :, rank].contiguous(), idx[:, :, rank], n)

    return term(0).add_(term(1)).add_(term(2))


def _for_each_channel(idx: Tensor, features: Tensor) -> Tensor:
    """(B, ...) to (B, C, ...), without copying it C times."""
    return idx.long().unsqueeze(1).expand(-1, features.shape[1], *idx.shape[1:])


def _run(kernel: Callable[..., None], arrays: tuple, *sizes: float) -> None:
    if torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
        # The exporter cannot see the kernel, and would record its output as uninitialised memory.
        raise RuntimeError(f"{kernel.__name__} has no ONNX operator: compute it outside the model")
    device = arrays[0].device
    if device.type == "cpu":
        kernel(torch.get_num_threads(), None, *arrays, *sizes)
    elif device.type == "cuda":
        # torch allocated the temporary arrays for this stream, so they outlive the kernel.
        with torch.cuda.device(device):
            kernel(0, torch.cuda.current_stream(device).cuda_stream, *arrays, *sizes)
    else:
        raise RuntimeError(f"{kernel.__name__} runs on CPU and CUDA tensors, not on {device.type}")
