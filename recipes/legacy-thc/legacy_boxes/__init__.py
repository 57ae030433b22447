"""Non-maximum suppression and ROIAlign. Boxes are rows of x1, y1, x2, y2."""

import torch
from torch._six import container_abcs

from legacy_boxes import _C

nms = _C.nms


class _ROIAlign(torch.autograd.Function):
    @staticmethod
    def forward(ctx, image, boxes, height, width):
        ctx.save_for_backward(boxes)
        ctx.size = image.shape[1:]
        return _C.roi_align(image, boxes, height, width)

    @staticmethod
    def backward(ctx, grad):
        return _C.roi_align_backward(grad, *ctx.saved_tensors, *ctx.size), None, None, None


def roi_align(image, boxes, size):
    """Sample a (C, H, W) image at the centre of each cell of each box: (boxes, C, *size)."""
    if isinstance(size, torch._six.int_classes):
        size = (size, size)
    if not isinstance(size, container_abcs.Sequence):
        raise TypeError("size must be a number or a pair")
    return _ROIAlign.apply(image, boxes, *size)
