"""The names that a library's check.py may import. Locks hold such files, so they never change."""

from __future__ import annotations

from typing import Any

from .checks import reference
from .checks.operators import (
    BLOCK,
    FACES,
    VERTICES,
    expect_block_sums,
    expect_tetrahedron,
    verify_selection,
)
from .checks.points import Fps, Knn, squares_of
from .model import CPU, CUDA, Skipped, expect, expect_close

__all__ = [
    "BLOCK", "CPU", "CUDA", "FACES", "VERTICES", "Fps", "Knn", "Skipped", "cpu_only", "cuda_only",
    "expect", "expect_block_sums", "expect_close", "expect_tetrahedron", "reference", "squares_of",
    "verify_selection",
]  # fmt: skip


def cpu_only(check: Any) -> Any:
    """Mark a check as one that runs only on the CPU."""
    check.devices = (CPU,)
    return check


def cuda_only(check: Any) -> Any:
    """Mark a check as one that runs only on the GPU."""
    check.devices = (CUDA,)
    return check
