"""Sampling, grouping and interpolation, with their gradients.

B counts clouds, N their points, M queries, S neighbours and C channels.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

from pointnet2_ops import _ext


class FurthestPointSampling(Function):
    """(B, N, 3) to int32 (B, npoint). Starts at 0, then passes over points near the origin."""

    @staticmethod
    def forward(ctx: Any, xyz: Tensor, npoint: int) -> Tensor:
        chosen = _ext.furthest_point_sampling(xyz, npoint)
        ctx.mark_non_differentiable(chosen)
        return chosen

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None]:
        return None, None


class GatherOperation(Function):
    """(B, C, N) and indices (B, M) to (B, C, M)."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, idx: Tensor) -> Tensor:
        gathered = _ext.gather_points(features, idx)
        ctx.save_for_backward(idx)
        ctx.points = features.shape[2]
        return gathered

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (idx,) = ctx.saved_tensors
        return _ext.gather_points_grad(grad, idx, ctx.points), None


class ThreeNN(Function):
    """(B, M, 3) and (B, N, 3) to Euclidean distances and int32 indices, each (B, M, 3)."""

    @staticmethod
    def forward(ctx: Any, unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        squared, idx = _ext.three_nn(unknown, known)
        dist = squared.sqrt()
        ctx.mark_non_differentiable(dist, idx)
        return dist, idx

    @staticmethod
    def backward(ctx: Any, grad_dist: Tensor, grad_idx: Tensor) -> tuple[None, None]:
        return None, None


class ThreeInterpolate(Function):
    """(B, C, N), with indices and weights (B, M, 3), to the weighted sums (B, C, M)."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
        interpolated = _ext.three_interpolate(features, idx, weight)
        ctx.save_for_backward(idx, weight)
        ctx.points = features.shape[2]
        return interpolated

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor]:
        idx, weight = ctx.saved_tensors
        # Not the weights' true gradient, but the one that published models were trained with.
        zeros = torch.zeros_like(weight)
        return _ext.three_interpolate_grad(grad, idx, weight, ctx.points), None, zeros


class GroupingOperation(Function):
    """(B, C, N) and indices (B, M, S) to (B, C, M, S)."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, idx: Tensor) -> Tensor:
        grouped = _ext.group_points(features, idx)
        ctx.save_for_backward(idx)
        ctx.points = features.shape[2]
        return grouped

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (idx,) = ctx.saved_tensors
        return _ext.group_points_grad(grad, idx, ctx.points), None


class BallQuery(Function):
    """(B, N, 3) and centres (B, M, 3) to int32 (B, M, nsample): the first points inside each ball.

    Spare slots repeat the first hit, and an empty ball gives zeros.
    """

    @staticmethod
    def forward(ctx: Any, radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
        found = _ext.ball_query(new_xyz, xyz, radius, nsample)
        ctx.mark_non_differentiable(found)
        return found

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, None, None, None]:
        return None, None, None, None


furthest_point_sample = FurthestPointSampling.apply
gather_operation = GatherOperation.apply
three_nn = ThreeNN.apply
three_interpolate = ThreeInterpolate.apply
grouping_operation = GroupingOperation.apply
ball_query = BallQuery.apply


class QueryAndGroup(nn.Module):
    """Each ball's points as (B, 3 + C, M, nsample): offsets from the centre, then features."""

    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius = radius
        self.nsample = nsample
        self.use_xyz = use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        if features is None and not self.use_xyz:
            raise AssertionError("there is nothing to group: give features, or set use_xyz")
        idx = ball_query(self.radius, self.nsample, xyz, new_xyz)
        if not self.use_xyz:
            return grouping_operation(features, idx)
        offsets = grouping_operation(xyz.transpose(1, 2), idx)
        offsets -= new_xyz.transpose(1, 2).unsqueeze(3)
        if features is None:
            return offsets
        return torch.cat([offsets, grouping_operation(features, idx)], dim=1)


class GroupAll(nn.Module):
    """The whole cloud as one group, (B, 3 + C, 1, N): absolute coordinates, then features."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None
    ) -> Tensor:
        channels = xyz.transpose(1, 2)
        if features is not None:
            channels = torch.cat([channels, features], dim=1) if self.use_xyz else features
        return channels.unsqueeze(2)
