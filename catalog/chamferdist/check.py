"""The distance between two points."""

from __future__ import annotations

from envbuild_probe.library import expect_close


def check_distance(device: str) -> None:
    import torch
    from chamferdist import ChamferDistance

    origin, far = torch.zeros(1, 1, 3, device=device), torch.tensor([[[1.0, 2, 2]]], device=device)
    expect_close("the squared distance", ChamferDistance()(origin, far), 9)
    expect_close("both ways", ChamferDistance()(origin, far, bidirectional=True), 18)
