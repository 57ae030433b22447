"""When the faster CUDA kernels run, and what they are given."""

from __future__ import annotations

import os

from torch import Tensor

# What one block's registers hold. A larger cloud is cut into buckets.
MOST_IN_REGISTERS = 8192

_CELLS = 1024  # along each axis: three times ten bits make a code
# Shifts and masks that put two zeros before each of ten bits.
_SPREADING = (16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)


def is_wanted(tensor: Tensor) -> bool:
    """They have not yet passed their tests on a GPU, so they run only on request."""
    return tensor.is_cuda and os.environ.get("ENVBUILD_FAST_KERNELS") == "1"


def sampling_arrays(xyz: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The clouds, and for large ones an order and room for the ordered points."""
    if xyz.shape[1] <= MOST_IN_REGISTERS:
        return xyz.contiguous(), None, None
    return xyz.contiguous(), morton_order(xyz.detach()), xyz.new_empty((*xyz.shape[:2], 4))


def morton_order(xyz: Tensor) -> Tensor:
    """Indices along a curve that keeps near points together. Only speed depends on it."""
    finite = xyz.nan_to_num(0.0, 0.0, 0.0)
    offsets = finite - finite.amin(1, keepdim=True)
    cells = (offsets / offsets.amax((1, 2), keepdim=True) * (_CELLS - 1)).nan_to_num(0.0).int()
    for shift, mask in _SPREADING:
        cells = (cells | cells << shift) & mask
    x, y, z = cells.unbind(2)
    return (x | y << 1 | z << 2).argsort(1).contiguous()
