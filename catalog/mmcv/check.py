"""Non-maximum suppression of two equal boxes and a distant one."""

from __future__ import annotations

from importlib.util import find_spec

from envbuild_probe.library import Skipped, expect_close


def check_suppression(device: str) -> None:
    import torch

    if not find_spec("mmcv._ext"):
        raise Skipped("this mmcv is one without operators")
    from mmcv.ops import nms

    boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2], [9, 9, 11, 11]], device=device)
    kept = nms(boxes, torch.tensor([0.9, 0.8, 0.7], device=device), 0.5)[1]
    expect_close("the boxes that are kept", kept, [0, 2])
