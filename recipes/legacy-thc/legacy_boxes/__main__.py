"""Check the operators against values that are known, on each device that is present."""

import torch

from legacy_boxes import nms, roi_align

for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 3], [3, 3, 7, 5]], device=device)
    kept = nms(boxes, torch.tensor([0.5, 0.9, 0.1], device=device), 0.5)
    assert kept.tolist() == [1, 2], kept

    # On the plane x + 8 y, bilinear sampling is exact.
    plane = torch.arange(64.0, dtype=torch.double, device=device).view(1, 8, 8).requires_grad_()
    cells = roi_align(plane, boxes[2:].double(), 2)
    assert cells.tolist() == [[[[32, 34], [40, 42]]]], cells
    assert torch.autograd.gradcheck(roi_align, (plane, boxes.double(), (2, 3)), nondet_tol=1e-9)
    print(f"NMS and ROIAlign are right on {device}")
