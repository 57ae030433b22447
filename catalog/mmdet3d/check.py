"""A unit box holds its centre, and no distant point."""

from __future__ import annotations

from envbuild_probe.library import CUDA, Skipped, expect_close


def check_box(device: str) -> None:
    import mmdet3d
    import torch

    if mmdet3d.__version__ < "1.1":
        raise Skipped("releases before 1.1 have another interface")
    from mmdet3d.structures import LiDARInstance3DBoxes

    box = LiDARInstance3DBoxes(torch.tensor([[0.0, 0, 0, 1, 1, 1, 0]], device=device))
    expect_close("its centre", box.gravity_center, [[0, 0, 0.5]])
    if device == CUDA:
        points = torch.tensor([[0.0, 0, 0.5], [5, 5, 5]], device=device)
        expect_close("each point's box", box.points_in_boxes_part(points), [0, -1])
