"""Argument checks. The kernels trust their input, so nothing may reach them unchecked.

Failures are RuntimeError, as they are in the original package.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

import torch
from torch import Tensor

LARGEST_INDEX = 2**31 - 1


class Kind(NamedTuple):
    dtypes: tuple[torch.dtype, ...]
    wanted: str


COORDINATES = Kind((torch.float32,), "float32: convert it with .float()")
VALUES = Kind(
    (torch.float32, torch.float64, torch.float16, torch.bfloat16),
    "floating-point: convert it with .float()",
)
INDICES = Kind((torch.int32, torch.int64), "int32 or int64: convert it with .int()")


def check_tensors(**arguments: tuple[Tensor, str, Kind]) -> None:
    """Hold tensors to their kinds, to one device, and to shapes such as "BN3".

    A letter stands for the same size wherever it appears.
    """
    sizes: dict[str, tuple[int, str]] = {}
    first_name, (first, _, _) = next(iter(arguments.items()))
    for name, (tensor, axes, kind) in arguments.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.dtype not in kind.dtypes:
            raise RuntimeError(f"{name} is {tensor.dtype}, but must be {kind.wanted}")
        if tensor.device != first.device:
            raise RuntimeError(
                f"{name} is on {tensor.device}, but {first_name} is on {first.device}"
            )
        shape = tuple(map(int, tensor.shape))
        if len(shape) != len(axes) or (axes[-1] == "3" and shape[-1] != 3):
            raise RuntimeError(f"{name} has shape {shape}, but must be ({', '.join(axes)})")
        for axis, size in zip(axes, shape):
            known, source = sizes.setdefault(axis, (size, name))
            if size != known:
                raise RuntimeError(f"{axis} is {size} in {name}, but {known} in {source}")


def check_count(name: str, value: int) -> int:
    count = operator.index(value)
    if not 0 <= count <= LARGEST_INDEX:
        raise RuntimeError(f"{name} is {count}, but must be from 0 to {LARGEST_INDEX}")
    return count
