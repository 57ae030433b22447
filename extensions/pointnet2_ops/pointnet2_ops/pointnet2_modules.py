"""The layers of PointNet++. Attribute names and layer order are those of existing checkpoints."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from pointnet2_ops import pointnet2_utils


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width_in, width_out in zip(mlp_spec, mlp_spec[1:]):
        layers.append(nn.Conv2d(width_in, width_out, kernel_size=1, bias=not bn))
        if bn:
            layers.append(nn.BatchNorm2d(width_out))
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class _PointnetSAModuleBase(nn.Module):
    """Set abstraction. Subclasses fill in `npoint`, and a grouper and an MLP for each scale."""

    def __init__(self) -> None:
        super().__init__()
        self.npoint = None
        self.groupers = None
        self.mlps = None

    def forward(self, xyz: Tensor, features: Tensor | None) -> tuple[Tensor | None, Tensor]:
        """(B, N, 3) and (B, C, N) to the centres (B, npoint, 3) and their features."""
        new_xyz = None
        if self.npoint is not None:
            chosen = pointnet2_utils.furthest_point_sample(xyz, self.npoint)
            centres = pointnet2_utils.gather_operation(xyz.transpose(1, 2), chosen)
            new_xyz = centres.transpose(1, 2).contiguous()

        scales = []
        for grouper, mlp in zip(self.groupers, self.mlps):
            groups = mlp(grouper(xyz, new_xyz, features))
            # Pooling gives the whole gradient to one of several equal maxima; amax would share it.
            scales.append(max_pool2d(groups, kernel_size=(1, groups.shape[3])).squeeze(3))
        return new_xyz, torch.cat(scales, dim=1)


class PointnetSAModuleMSG(_PointnetSAModuleBase):
    """Set abstraction at several radii; with `npoint=None`, of the whole cloud."""

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[float | None],
        nsamples: Sequence[int | None],
        mlps: Sequence[list[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        if not len(radii) == len(nsamples) == len(mlps):
            raise AssertionError("radii, nsamples and mlps must each have one entry per scale")
        self.npoint = npoint
        self.groupers = nn.ModuleList()
        self.mlps = nn.ModuleList()
        for radius, nsample, widths in zip(radii, nsamples, mlps):
            if npoint is None:
                self.groupers.append(pointnet2_utils.GroupAll(use_xyz))
            else:
                self.groupers.append(pointnet2_utils.QueryAndGroup(radius, nsample, use_xyz))
            if use_xyz:
                # In the caller's list: checkpoints of models that reuse one have the grown shapes.
                widths[0] += 3
            self.mlps.append(build_shared_mlp(widths, bn))


class PointnetSAModule(PointnetSAModuleMSG):
    """Set abstraction at one radius."""

    def __init__(
        self,
        mlp: list[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Feature propagation, from the `known` points to the `unknown` ones."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self,
        unknown: Tensor,
        known: Tensor | None,
        unknow_feats: Tensor | None,
        known_feats: Tensor,
    ) -> Tensor:
        """Gives (B, mlp[-1], M). With `known=None`, every point gets `known_feats`, (B, C, 1)."""
        if known is None:
            features = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            dist, idx = pointnet2_utils.three_nn(unknown, known)
            closeness = 1.0 / (dist + 1e-8)
            weight = closeness / closeness.sum(dim=2, keepdim=True)
            features = pointnet2_utils.three_interpolate(known_feats, idx, weight)
        if unknow_feats is not None:
            features = torch.cat([features, unknow_feats], dim=1)
        return self.mlp(features.unsqueeze(3)).squeeze(3)
