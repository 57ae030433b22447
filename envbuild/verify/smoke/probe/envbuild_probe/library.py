"""What a library's check.py may import. Locks hold such files, so these names never change."""

from __future__ import annotations

from typing import Any

from .checks import reference
from .checks.grouping import verify_selection
from .checks.meshes import FACES, VERTICES, expect_tetrahedron
from .checks.points import Fps, Knn, squares_of
from .checks.sparse import BLOCK, expect_block_sums
from .model import CPU, CUDA, Skipped, expect, expect_close

__all__ = [
    "BLOCK", "CPU", "CUDA", "FACES", "VERTICES", "Fps", "Knn", "Skipped", "cpu_only", "cuda_only",
    "expect", "expect_block_sums", "expect_close", "expect_tetrahedron", "reference", "squares_of",
    "verify_selection",
]  # fmt: skip


def cpu_only(check: Any) -> Any:
    check.devices = (CPU,)
    return check


def cuda_only(check: Any) -> Any:
    check.devices = (CUDA,)
    return check
