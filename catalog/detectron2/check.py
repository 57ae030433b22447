"""Non-maximum suppression of two equal boxes and a distant one."""

from __future__ import annotations

from envbuild_probe.library import expect_close


def check_suppression(device: str) -> None:
    import torch
    from detectron2.layers import nms_rotated

    boxes = torch.tensor([[1.0, 1, 2, 2, 0], [1, 1, 2, 2, 0], [9, 9, 2, 2, 0]], device=device)
    kept = nms_rotated(boxes, torch.tensor([0.9, 0.8, 0.7], device=device), 0.5)
    expect_close("the boxes that are kept", kept, [0, 2])
