"""Show torch a GPU that is really the CPU.

Every tensor stays in ordinary memory. `places` remembers which ones count as being on the GPU,
`operations` sends each call of torch to the CPU and refuses what CUDA would refuse, and the other
modules stand in for the rest of torch's CUDA interface. `activate` imports nothing heavy, so a
process that never imports torch pays nothing.
"""

from __future__ import annotations

import os
import sys
from types import ModuleType

from .hooks import after_import

# torch function modes, which see every call, came with this release.
OLDEST_TORCH = (1, 13)


def activate() -> None:
    """Fake the GPU from the moment that torch is imported, or at once if it already is."""
    # TorchScript and torch.compile would run past the stand-ins, which are Python.
    os.environ["PYTORCH_JIT"] = "0"
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    after_import("torch", _install)


def _install(torch: ModuleType) -> None:
    major, minor = torch.__version__.split(".")[:2]
    if (int(major), int(minor)) < OLDEST_TORCH:
        sys.exit(
            f"error: the fake GPU needs torch 1.13 or later, and this is {torch.__version__}\n"
            "  fix: Name a newer torch in the recipe, or run on a real GPU."
        )
    from . import checkpoints, cuda_api, kernels, operations, parallel

    for part in (cuda_api, checkpoints, parallel, kernels, operations):
        part.install()
